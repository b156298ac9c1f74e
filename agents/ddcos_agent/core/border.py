"""An NCP's BGP: it relays peers' packets to a speaker, imports their routes, and decides what is announced.

Prefixes are announced only while the fabric is usable. A drain first marks them GRACEFUL_SHUTDOWN (RFC 8326),
then withdraws them, and only then lets the NCP leave the fabric. On its return, other NCPs send nothing by it
until its peers have had time to learn the way back.

After a restart the fabric keeps this NCP's old routes until each peer that was there has sent them again.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ddcos.packets import bgp, ethernet, ip
from ddcos.packets.ethernet import Frame, MalformedPacket
from ddcos.sdk.events import HostFrame
from ddcos.sdk.fib import locate_prefix
from ddcos.sdk.tables import FibKey, NextHop
from ddcos_agent.core.bgp.received import PageId, TooManyPrefixes
from ddcos_agent.core.bgp.session import BgpSession
from ddcos_agent.core.bgp.speaking import (
    FeedClosed,
    FeedData,
    FeedOpened,
    Relayed,
    SessionChanged,
    SessionKey,
    SessionPlan,
    SpeakerPlan,
    too_many_prefixes,
)
from ddcos_agent.core.bgp.views import LearnedView, SessionState, SessionView
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.l3.neighbors import NeighborTable
from ddcos_agent.core.paths import LAST_RANK, Protocol, RoutePath
from ddcos_agent.core.routing.own import OwnRoutes
from ddcos_agent.core.views import AlarmKind

QUIET_S = 0.04
LONGEST_BATCH_S = 1.0
"""Routes go to the RIB when the feeds pause, and at least so often."""
FLOOD_PAGES = 250
MOST_PATIENCE = 5
"""Both waits grow with the pages that are waiting, since a table in random order touches each many times."""
COME_UP_S = 5.0
"""A new session has so long before it is an alarm, or after a restart before its old routes are given up."""
RELEARN_S = 60.0
"""The longest wait for End-of-RIB."""
LEAVING_S = 2.0
WITHDRAWN_S = 1.0
RETURNING_S = 1.0
"""How long peers have to act on each step of a drain, and on its end."""

_AGGREGATE = RoutePath(Protocol.BGP, None, LAST_RANK)
"""Discards what is announced but unused, which a default route would send back to the peer."""
_PORT_DOWN, _PORT_DISABLED = "the port is down", "the port is disabled"
_NO_ANSWER = "it does not answer; check its address, AS and secret"
_BGP_PORT, _BFD_PORT = bgp.PORT.to_bytes(2), bgp.BFD_PORT.to_bytes(2)

_Family = tuple[str, int]
"""A tenant, and the bits in an address."""


class Border:
    def __init__(
        self,
        context: Context,
        config: BoxConfig,
        routes: OwnRoutes,
        neighbors: NeighborTable,
        inherited: frozenset[NextHop] | None,
    ) -> None:
        """`inherited` has the neighbours that the chip was found with, and is None after a cold start."""
        self._context = context
        self._routes = routes
        self._neighbors = neighbors
        self.restarted = inherited is not None
        self._sessions: dict[SessionKey, BgpSession] = {}
        self._removed: dict[SessionKey, BgpSession] = {}
        """The speaker's goodbye to each of these is still relayed."""
        self._families: dict[_Family, list[BgpSession]] = {}
        self._aggregates: dict[_Family, dict[PageId, int]] = {}
        self._changed: defaultdict[_Family, set[PageId]] = defaultdict(set)
        self._alarms: set[str] = set()
        self._started_s = context.now_s
        self._drained_s = -NEVER if config.drained else NEVER
        self._first_change_s = self._batch_s = self._review_s = NEVER
        self._connected = self.restarted
        self._linked_s = NEVER
        self._announcing_s = -NEVER if self.restarted else NEVER
        self.plan: SpeakerPlan | None = None
        """A new object whenever it changes."""
        self.for_speaker: list[Relayed] = []
        self._awaited: list[BgpSession] = []
        self.configure(config)
        self._awaited = [each for each in self._sessions.values() if each.next_hop in (inherited or ())]
        routes.learning = bool(self._awaited)

    def handlers(self) -> dict[type, Callable[[Any], None]]:
        return {
            Relayed: self._send,
            SessionChanged: self._session_changed,
            FeedOpened: self._feed_opened,
            FeedData: self._feed,
            FeedClosed: self._feed_closed,
        }

    def configure(self, config: BoxConfig) -> None:
        self._config, now_s = config, self._context.now_s
        self._drained_s = min(self._drained_s, now_s) if config.drained else NEVER
        if not (config.bgp or self._sessions):
            return
        old, self._sessions = self._sessions, {}
        for peer in config.bgp.peers if config.bgp else ():
            assert config.bgp
            port, subnet = config.ports.get(peer.port), self._neighbors.subnet(peer.port, peer.address)
            if port and subnet:
                key, local = (
                    SessionKey(peer.port, peer.address),
                    f"{subnet.own}/{subnet.prefix.split('/')[1]}",
                )
                session = BgpSession(config.bgp, peer, port, local, now_s)
                if key in old and old[key].identity == session.identity:
                    session = old.pop(key)
                    session.configure(config.bgp, peer, port)
                self._sessions[key] = session
        for session in old.values():
            session.close_feed()
            self._changed[session.port.vrf, session.address_bits] |= session.routes.changed
        self._removed = old or self._removed
        self._families = {}
        for session in self._sessions.values():
            self._families.setdefault((session.port.vrf, session.address_bits), []).append(session)
        self._find_aggregates()
        self._batch_s = now_s
        self._review_soon()

    def _find_aggregates(self) -> None:
        old, self._aggregates = self._aggregates, {}
        for family, sessions in self._families.items():
            pages = self._aggregates[family] = {}
            for prefix in {prefix for session in sessions for prefix in session.peer.announces}:
                key, bit = locate_prefix(family[0], prefix)
                if key.length:
                    page_id = key.page << 8 | key.length
                    pages[page_id] = pages.get(page_id, 0) | 1 << bit
        for family in old.keys() | self._aggregates.keys():
            differing = old.get(family, {}).items() ^ self._aggregates.get(family, {}).items()
            self._changed[family].update(page_id for page_id, _ in differing)

    def port_changed(self, port: str) -> None:
        if any(key.port == port for key in self._sessions):
            self._review_soon()

    def _review_soon(self) -> None:
        """Something has happened that the plan, the alarms or the wait for old routes may depend on."""
        if self._sessions or self.plan:
            self._review_s, self._context.dirty = self._context.now_s, True

    # Packets

    def relays(self, punted: HostFrame) -> bool:
        """Takes the frame if it is BGP or BFD from a peer on its port. Nothing else reaches a speaker."""
        if not self._sessions or int.from_bytes(punted.frame[12:14]) not in (ethernet.IPV4, ethernet.IPV6):
            return False
        packet = punted.frame[ethernet.HEADER_BYTES :]
        try:
            header = ip.IpHeader.parse(packet)
        except MalformedPacket:
            return False
        key = SessionKey(punted.port, ip.address_text(header.source))
        session = self._sessions.get(key)
        if not session or header.destination != session.local_bytes or not _is_bgp(session, header, packet):
            return False
        if key.port in self._context.ports_up:
            if not self._neighbors.mac_of(*key):
                self._neighbors.probe(*key)
            self.for_speaker.append(Relayed(key, packet[: header.total_bytes]))
            self._context.dirty = True
        return True

    def _send(self, relayed: Relayed) -> None:
        key, packet = relayed
        session = self._sessions.get(key) or self._removed.get(key)
        if not session or key.port not in self._context.ports_up:
            return
        if not _is_bgp(session, ip.IpHeader.parse(packet), packet):
            return
        if mac := self._neighbors.mac_of(*key):
            ethertype = ethernet.IPV4 if session.address_bits == 32 else ethernet.IPV6
            frame = Frame(mac, self._config.router_mac, ethertype, packet)
            self._context.outbox.append(HostFrame(key.port, frame.encode()))
            self._context.dirty = True
        else:
            self._neighbors.probe(*key)

    # What the speaker says

    def _heeded(self, key: SessionKey) -> BgpSession | None:
        session = self._sessions.get(key)
        allowed = session and session.barred_until_s is None and key.port in self._context.ports_up
        return session if allowed else None

    def _session_changed(self, change: SessionChanged) -> None:
        if session := self._heeded(change.key):
            if change.peer_lost:
                self._neighbors.lose(*change.key)
            session.enter(change.state, self._context.now_s)
            session.modelled = change.modelled
            if change.error == too_many_prefixes(session.peer.max_prefixes):
                session.offence = change.error
            session.error = "" if change.state is SessionState.ESTABLISHED else change.error or session.error
            self._review_soon()

    def _feed_opened(self, opened: FeedOpened) -> None:
        if session := self._heeded(opened.key):
            session.feeding = True
            session.routes.restart(opened.path_ids)

    def _feed(self, fed: FeedData) -> None:
        session = self._heeded(fed.key)
        if not session or not session.feeding:
            return
        try:
            session.routes.feed(fed.data, session.peer.max_prefixes)
        except TooManyPrefixes:
            self._bar_for_limit(session)
        except MalformedPacket as error:
            session.bar(f"the peer sent rubbish: {error}", self._context.now_s)
        if session.barred_until_s is not None or session in self._awaited:
            self._review_soon()
        self._batch()

    def _bar_for_limit(self, session: BgpSession) -> None:
        session.bar(too_many_prefixes(session.peer.max_prefixes), self._context.now_s)

    def _feed_closed(self, closed: FeedClosed) -> None:
        if session := self._heeded(closed.key):
            session.close_feed()
            self._review_soon()

    def _batch(self) -> None:
        now_s, self._context.dirty = self._context.now_s, True
        waiting = sum(len(session.routes.changed) for session in self._sessions.values())
        patience = min(1 + waiting / FLOOD_PAGES, MOST_PATIENCE)
        self._first_change_s = min(self._first_change_s, now_s)
        if self._batch_s > now_s:
            self._batch_s = min(now_s + patience * QUIET_S, self._first_change_s + patience * LONGEST_BATCH_S)

    # Turns

    @property
    def due_s(self) -> float:
        return min(self._batch_s, self._review_s)

    @property
    def busy(self) -> bool:
        starting = bool(self._awaited) and self._context.now_s < self._started_s + COME_UP_S
        return (
            self._batch_s != NEVER
            or starting
            or self.holds_drain()
            or (self.returning and self._announcing_s != NEVER)
        )

    def holds_drain(self) -> bool:
        leaving = self._drained_s <= self._context.now_s < self._drained_s + LEAVING_S + WITHDRAWN_S
        return leaving and self._has_listeners

    @property
    def returning(self) -> bool:
        """A peer may have no route back to the fabric."""
        return self._context.now_s < self._announcing_s + RETURNING_S and self._has_listeners

    @property
    def _has_listeners(self) -> bool:
        sessions = self._sessions.values()
        return any(each.state is SessionState.ESTABLISHED and each.peer.announces for each in sessions)

    def process(self, linked: bool, informed: bool) -> None:
        """Announcing begins once the NCP has fabric links and others' records, and ends with the links."""
        now_s = self._context.now_s
        self._linked_s = min(self._linked_s, now_s) if linked else NEVER
        # A directory that is never at rest must not keep the NCP silent.
        connected = linked and (self._connected or informed or now_s > self._linked_s + COME_UP_S)
        if connected != self._connected:
            self._connected = connected
            self._review_soon()
        if self._review_s <= now_s:
            self._review(now_s)
        if self._batch_s <= now_s:
            self._import()

    def _import(self) -> None:
        self._first_change_s = self._batch_s = NEVER
        changed, self._changed = self._changed, defaultdict(set)
        for family, sessions in self._families.items():
            for session in sessions:
                changed[family] |= session.routes.changed
                session.routes.changed = set()
        learn = self._routes.learn
        for family, page_ids in changed.items():
            sessions, aggregates = self._families.get(family, []), self._aggregates.get(family, {})
            vrf, address_bits = family
            for page_id in page_ids:
                paths = {_AGGREGATE: aggregates[page_id]} if page_id in aggregates else {}
                for session in sessions:
                    session.offer(page_id, paths)
                learn(FibKey(vrf, address_bits, page_id & 0xFF, page_id >> 8), paths)
        self._context.changes.bgp = True

    def _review(self, now_s: float) -> None:
        deadlines = [self._started_s + COME_UP_S, self._started_s + RELEARN_S] if self._awaited else []
        deadlines += self._drained_s + LEAVING_S, self._drained_s + LEAVING_S + WITHDRAWN_S
        for key, session in self._sessions.items():
            if session.barred_until_s is not None and session.barred_until_s <= now_s:
                session.barred_until_s = None
            if session.routes.count > session.peer.max_prefixes:
                self._bar_for_limit(session)
            if key.port not in self._context.ports_up:
                session.enter(SessionState.IDLE, now_s)
                session.close_feed()
                session.error = _PORT_DOWN if session.port.enabled else _PORT_DISABLED
            elif session.error in (_PORT_DOWN, _PORT_DISABLED):
                session.error = ""
            if session.routes.changed and not session.feeding:
                # A dead next hop leaves every chip's groups first; rewriting its routes would hold that up.
                alive = key.port in self._context.ports_up and self._neighbors.mac_of(*key)
                self._batch_s = min(self._batch_s, now_s if alive else now_s + LONGEST_BATCH_S)
            if session.state is SessionState.ESTABLISHED and now_s >= session.since_s + COME_UP_S:
                session.offence = ""
            if session.state is not SessionState.ESTABLISHED or session.offence:
                deadlines += session.since_s + COME_UP_S, session.barred_until_s or NEVER
        self._await_routes(now_s)
        self._make_plan(now_s)
        self._raise_alarms(now_s)
        deadlines.append(self._announcing_s + RETURNING_S)
        self._review_s = min((each for each in deadlines if each > now_s), default=NEVER)
        self._context.changes.bgp = True

    def _await_routes(self, now_s: float) -> None:
        if self._awaited:
            self._awaited = [
                each
                for each in self._awaited
                if each in self._sessions.values()
                and not each.routes.complete
                and now_s < self._started_s + (RELEARN_S if each.feeding else COME_UP_S)
            ]
            if not self._awaited:
                self._import()
                self._routes.learning = False

    def _make_plan(self, now_s: float) -> None:
        config, plan = self._config, None
        announcing = self._connected and now_s < self._drained_s + LEAVING_S
        self._announcing_s = min(self._announcing_s, now_s) if announcing else NEVER
        if config.bgp and self._sessions:
            sessions = {
                key: SessionPlan(
                    each.peer,
                    each.port.vrf,
                    each.local,
                    each.port.mtu,
                    enabled=self._heeded(key) is not None,
                    announces=each.peer.announces if announcing else (),
                    leaving=announcing and config.drained,
                )
                for key, each in self._sessions.items()
            }
            router_id = config.plan.inband_address(config.switch_id)
            plan = SpeakerPlan(config.bgp.asn, router_id, config.timers.grace_s, sessions)
        if plan != self.plan:
            self.plan = plan

    def _raise_alarms(self, now_s: float) -> None:
        down: defaultdict[str, list[str]] = defaultdict(list)
        for key, session in self._sessions.items():
            meant = session.port.enabled and not self._config.drained
            overdue = session.drops or session.barred_until_s or now_s >= session.since_s + COME_UP_S
            if meant and (session.offence or (overdue and session.state is not SessionState.ESTABLISHED)):
                reason = session.error or session.offence or _NO_ANSWER
                down[f"{self._config.slot.name}:{key.port}"].append(
                    f"the BGP session with {key.peer} (AS {session.peer.asn}) is down: {reason}"
                )
        for resource in sorted(self._alarms - down.keys()):
            self._context.clear_alarm(AlarmKind.BGP_DOWN, resource)
        for resource, texts in down.items():
            self._context.raise_alarm(AlarmKind.BGP_DOWN, resource, "; ".join(texts))
        self._alarms = set(down)

    # Views

    def sessions(self) -> list[SessionView]:
        plans = self.plan.sessions if self.plan else {}
        return [
            SessionView(
                *key,
                each.port.vrf,
                each.peer.asn,
                each.state,
                each.since_s + self._context.stalled_s,
                each.received,
                each.accepted,
                len(plans[key].announces) if key in plans and each.state is SessionState.ESTABLISHED else 0,
                each.drops,
                each.error,
                each.modelled,
            )
            for key, each in self._sessions.items()
        ]

    def learned(self) -> list[LearnedView]:
        return [view for session in self._sessions.values() for view in session.learned()]


def _is_bgp(session: BgpSession, header: ip.IpHeader, packet: bytes) -> bool:
    ports = b"" if header.fragment else packet[header.header_bytes : header.total_bytes][:4]
    if header.protocol == ip.TCP:
        return _BGP_PORT in (ports[:2], ports[2:])
    return header.protocol == ip.UDP and session.peer.bfd and ports[2:] == _BFD_PORT
