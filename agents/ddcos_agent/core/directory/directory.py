"""The directory: each NCP learns every other's record, in-band and from its owner alone.

Every message names the sender's whole record and the digest of what it holds of the receiver's. So any one
message shows both sides what is missing, and a greeting, an update, its acknowledgement and a digest are
the same thing. Each owner's ports and neighbours go into the chip as they are, and its routes into the RIB.

A record replaces the last one whole, so there are no tombstones. An update carries only the changed chunks,
and is retried until it is acknowledged. Periodic digests repair whatever is still missed.
"""

from functools import lru_cache

from ddcos.base.masks import SwitchSet, mask_of, members
from ddcos.platform.ids import ENCAP_BASE, IdPlan
from ddcos.sdk.events import InbandMessage
from ddcos.sdk.tables import InbandPort, Table
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.directory.transfer import Download, cut_pieces, pieces_since, updated_record
from ddcos_agent.core.directory.twins import Twins
from ddcos_agent.core.inband.session import Freshness, PeerSession
from ddcos_agent.core.inband.wire import KEY_REFUSALS, SYNC, DecodeError, Piece, Sync, keyring
from ddcos_agent.core.programmer import Programmer
from ddcos_agent.core.records.chunks import TABLES, Chunk, Kind, digest, make_chunk
from ddcos_agent.core.records.record import NO_RECORD, Record, checked_record, make_record, writes_between
from ddcos_agent.core.routing.router import Router
from ddcos_agent.core.views import AlarmKind, PeerState, PeerView

YIELD_S = 0.25
"""Of two NCPs that find each other at once, the lower waits this long, so that one greeting does for both."""
RETRY_SLACK_S = 0.2
"""Retries that fall due this close together share one turn."""


@lru_cache(maxsize=8)
def inband_ports(plan: IdPlan) -> dict[int, InbandPort]:
    """Every NCP slot's in-band port. The caller must not change the result."""
    return {
        ncp: InbandPort(plan.system_ports(ncp)[0], plan.inband_address(ncp), plan.router_mac(ncp), ENCAP_BASE)
        for ncp in plan.ncp_ids
    }


class DirectoryPeer(PeerSession):
    __slots__ = ("acknowledged", "download", "expired", "offered", "record", "refused", "version", "wants")

    def __init__(self, switch_id: int, now_s: float) -> None:
        super().__init__(switch_id, now_s)
        self.record = NO_RECORD
        self.version = 0
        self.download: Download | None = None
        self.refused: bytes | None = None
        """The digest of a bad record. It is acknowledged, so that it is not sent for ever, and never used."""
        self.expired = False
        self.acknowledged = b""
        self.offered = NO_RECORD
        """The last record of ours whose chunks were sent unasked."""
        self.wants: tuple[tuple[bytes, int], ...] = ()


class Directory:
    def __init__(self, context: Context, programmer: Programmer, router: Router, config: BoxConfig) -> None:
        self._context = context
        self._router = router
        self._programmer = programmer
        self._config = config
        self._interval_s = config.timers.interval_s
        self._own = config.switch_id
        self._keyring = keyring(config.keys)
        self._incarnation = context.token()
        self._slots = mask_of(config.plan.ncp_ids) & ~(1 << self._own)
        self.record = NO_RECORD
        self._version = 0
        self._peers: dict[int, DirectoryPeer] = {}
        self._reach: SwitchSet = 0
        self._outgoing: dict[DirectoryPeer, bool] = {}
        self._waiting: dict[DirectoryPeer, None] = {}
        self._auth_failures: dict[int, float] = {}
        """When each NCP with an unknown key was last heard."""
        self._twins = Twins(context, config.plan)
        self._keepalives = 0
        self.due_s = NEVER
        programmer.replace_table(Table.INBAND_PORTS, inband_ports(config.plan))

    def configure(self, config: BoxConfig) -> None:
        if config.keys != self._config.keys:
            self._keyring = keyring(config.keys)
            self._outgoing.update(dict.fromkeys(self._peers.values(), True))
        self._config, self._interval_s = config, config.timers.interval_s

    def inherit(self) -> None:
        """Keeps each peer's entries as the chip has them, until its record arrives or the grace time ends."""
        chunks: dict[int, list[Chunk]] = {}
        for kind, table in TABLES.items():
            for key, entries in self._programmer.tables[table].items():
                if key.owner >= 0 and self._slots >> key.owner & 1 and entries:
                    chunks.setdefault(key.owner, []).append(make_chunk(kind, key, entries))
                elif key.owner != self._own:
                    self._programmer.set(table, key, None)
        records = {owner: make_record(tuple(chunks[owner])) for owner in sorted(chunks)}
        self._router.inherit(records)
        for owner in sorted(self._router.unheard):
            if owner >= 0 and self._slots >> owner & 1:
                self._peer(owner).record = records.get(owner, Record(()))

    @property
    def busy(self) -> bool:
        return any(peer.attempts < peer.PATIENCE for peer in self._waiting)

    def publish(self, record: Record) -> bool:
        if record.digest == self.record.digest:
            return False
        self.record = record
        self._version += 1
        for peer in self._peers.values():
            if peer.incarnation:
                peer.attempts = 0
                self._outgoing[peer] = True
        return True

    def say_goodbye(self) -> None:
        """Sends an empty record, once. A peer that misses it waits for the grace time."""
        self.publish(NO_RECORD)
        self.process()

    def reachable(self, reach: SwitchSet) -> None:
        """Messages go only to these NCPs. Hearing from one is never taken as a path to it."""
        reach &= self._slots
        if reach == self._reach:
            return
        gained, lost, self._reach = reach & ~self._reach, self._reach & ~reach, reach
        for switch_id in members(lost):
            self._waiting.pop(self._peers[switch_id], None)
        self._greet(gained)
        self._context.changes.directory = True

    def probe(self) -> None:
        """A path may have appeared, so whoever has not answered is asked again without delay."""
        self._greet(mask_of(peer.switch_id for peer in self._waiting))

    def _greet(self, switch_ids: SwitchSet) -> None:
        later_s = self._context.now_s + YIELD_S
        for switch_id in members(switch_ids):
            peer = self._peer(switch_id)
            peer.attempts = 0
            if switch_id < self._own or peer.owed:
                self._outgoing[peer] = True
            else:
                # It may have restarted while it was out of reach, so it is asked even if all seems well.
                peer.challenge = peer.challenge or self._context.token()
                peer.retry_s = later_s
                self._waiting[peer] = None
                self.due_s = min(self.due_s, later_s)

    def _peer(self, switch_id: int) -> DirectoryPeer:
        peer = self._peers.get(switch_id)
        if peer is None:
            peer = self._peers[switch_id] = DirectoryPeer(switch_id, self._context.now_s)
        return peer

    def receive(self, packet: InbandMessage) -> None:
        context, source = self._context, packet.switch_id
        context.counters.messages_received += 1
        if source < 0 or not self._slots >> source & 1:
            context.counters.refuse("misaddressed")
            return
        peer = self._peer(source)
        try:
            sync = self._keyring.open(packet.payload, SYNC)
            if sync.source != source or sync.destination != self._own:
                raise DecodeError("misaddressed")
            self._hear(peer, sync)
        except DecodeError as refusal:
            context.counters.refuse(refusal.reason)
            if refusal.reason in KEY_REFUSALS:
                self._auth_failures[source] = context.now_s
                self._key_alarm()
        if peer.owed:
            self._outgoing.setdefault(peer, False)
            context.dirty = True
        elif peer in self._waiting and not self._awaits_answer(peer):
            del self._waiting[peer]

    def _hear(self, peer: DirectoryPeer, sync: Sync) -> None:
        context, known = self._context, peer.incarnation
        verdict = peer.judge(sync, context)
        if verdict is Freshness.ADOPTED:
            self._twins.adopted(peer.switch_id, known, peer.incarnation)
        if verdict is Freshness.OLD:
            raise DecodeError("replayed")
        if verdict is Freshness.UNPROVEN:
            if peer.incarnation:
                raise DecodeError("unproven-incarnation")
            if sync.holds == self.record.digest:
                peer.offered = self.record
            return
        if self._auth_failures and self._auth_failures.pop(peer.switch_id, None) is not None:
            self._key_alarm()
        if verdict is Freshness.ADOPTED or peer.expired:
            peer.expired, peer.attempts = False, 0
            context.changes.directory = context.dirty = True
        peer.version = sync.version
        if sync.holds == self.record.digest:
            peer.acknowledged, peer.offered = self.record.digest, self.record
        else:
            peer.acknowledged = b""
            peer.wants = sync.wants
            if any(name in self.record.chunks for name, _ in sync.wants):
                peer.owed, peer.attempts = True, 0
            elif peer not in self._waiting:
                peer.owed = True
        if sync.manifest == peer.record.manifest:
            if peer.download or peer.switch_id in self._router.unheard:
                self._install(peer, peer.record)
            peer.download = peer.refused = None
        elif peer.refused is None or peer.refused != digest(sync.manifest):
            self._fetch(peer, sync)

    def _fetch(self, peer: DirectoryPeer, sync: Sync) -> None:
        download = peer.download
        try:
            if download is None and sync.pieces and (record := self._in_one_message(peer, sync)):
                peer.refused, peer.owed, peer.attempts = None, True, 0
                self._install(peer, record)
                return
            if download is None or download.manifest != sync.manifest:
                download = peer.download = Download(sync.manifest, peer.record, download)
                peer.refused, peer.owed = None, True
            if download.add(sync.pieces):
                peer.owed, peer.attempts = True, 0
            chunks = download.complete()
            if chunks is not None:
                peer.download = None
                self._install(peer, checked_record(chunks, self._config.plan, peer.switch_id))
            elif status := download.status():
                self._router.early_status(peer.switch_id, status)
        except DecodeError:
            peer.download, peer.refused, peer.owed = None, digest(sync.manifest), True
            raise

    def _in_one_message(self, peer: DirectoryPeer, sync: Sync) -> Record | None:
        return updated_record(peer.record, sync.manifest, sync.pieces, self._config.plan, peer.switch_id)

    def _install(self, peer: DirectoryPeer, record: Record) -> None:
        old, peer.record = peer.record, record
        for table, key, entries in writes_between(old, record):
            self._programmer.set(table, key, entries)
        self._router.install(peer.switch_id, record)
        self._context.changes.directory = self._context.dirty = True

    def _awaits_answer(self, peer: DirectoryPeer) -> bool:
        unheard = peer.challenge or not peer.incarnation or peer.expired
        return bool(unheard or peer.download or peer.acknowledged != self.record.digest)

    def keepalive_timer(self) -> None:
        """Sends this interval's share of the digests, and forgets peers silent for the grace time."""
        timers, now_s = self._config.timers, self._context.now_s
        keepalives = max(1, int(timers.digest_s / timers.interval_s))
        overdue_s = timers.digest_s + timers.interval_s
        self._keepalives += 1
        self._twins.forget_before(now_s - 2 * overdue_s)
        for turn, peer in enumerate(self._peers.values(), self._keepalives):
            silence_s = now_s - peer.heard_s
            if silence_s > overdue_s:
                if peer not in self._waiting:
                    self._outgoing[peer] = True
                # The peer may have lived for a whole interval after its last message.
                known = peer.incarnation or peer.record is not NO_RECORD
                if known and not peer.expired and silence_s > timers.digest_s + timers.grace_s:
                    peer.expired, peer.download, peer.refused = True, None, None
                    self._install(peer, NO_RECORD)
            elif turn % keepalives == 0 and peer.incarnation:
                self._outgoing.setdefault(peer, False)
        if self._auth_failures:
            since_s = now_s - overdue_s
            self._auth_failures = {
                each: heard_s for each, heard_s in self._auth_failures.items() if heard_s > since_s
            }
            self._key_alarm()

    def process(self) -> None:
        now_s = self._context.now_s
        if self.due_s <= now_s:
            self.due_s = NEVER
            for peer in list(self._waiting):
                if not self._awaits_answer(peer):
                    del self._waiting[peer]
                elif peer.retry_s <= now_s + RETRY_SLACK_S:
                    self._outgoing[peer] = True
                else:
                    self.due_s = min(self.due_s, peer.retry_s)
        if self._outgoing:
            for peer, ask in self._outgoing.items():
                if self._reach >> peer.switch_id & 1:
                    self._send(peer, ask)
            self._outgoing.clear()
        if not self._waiting:
            self.due_s = NEVER

    def _send(self, peer: DirectoryPeer, ask: bool) -> None:
        context, record = self._context, self.record
        pieces: tuple[Piece, ...] = ()
        if peer.wants:
            pieces, peer.wants = cut_pieces(record, peer.wants), ()
        elif peer.offered is not record and (peer.echo or peer.incarnation):
            # Changed chunks go unasked, once, to a peer that is known to listen.
            pieces, peer.offered = pieces_since(peer.offered, record), record
        sequence = peer.next_sequence(context)
        sync = Sync(
            self._own,
            peer.switch_id,
            self._incarnation,
            sequence,
            peer.challenge,
            peer.echo,
            ask,
            self._version,
            record.manifest,
            peer.refused or peer.record.digest,
            peer.download.wants() if peer.download else (),
            pieces,
        )
        context.outbox.append(InbandMessage(peer.switch_id, self._keyring.seal(sync)))
        context.counters.messages_sent += 1
        if not self._awaits_answer(peer):
            self._waiting.pop(peer, None)
        elif ask or peer not in self._waiting or not peer.attempts:
            if peer not in self._waiting:
                self._waiting[peer], peer.attempts = None, 0
            peer.back_off(context.now_s, self._interval_s)
            if peer.retry_s < self.due_s:
                self.due_s = peer.retry_s

    def _key_alarm(self) -> None:
        box = self._config.slot.name
        self._context.dirty = True
        if not self._auth_failures:
            self._context.clear_alarm(AlarmKind.WRONG_KEY, box)
            return
        far = self._config.plan.box_name(min(self._auth_failures))
        more = f" and {len(self._auth_failures) - 1} more" if len(self._auth_failures) > 1 else ""
        text = (
            f"{box} refuses the messages of {far}{more}, signed with another key; give all the fabric's key"
        )
        self._context.raise_alarm(AlarmKind.WRONG_KEY, box, text, far)

    def peers(self) -> list[PeerView]:
        context, timers = self._context, self._config.timers
        views = []
        for switch_id, peer in sorted(self._peers.items()):
            if not peer.incarnation and not peer.expired and peer.record is NO_RECORD:
                continue
            overdue = context.now_s - peer.heard_s > timers.digest_s + 2 * timers.interval_s
            if peer.expired:
                state = PeerState.EXPIRED
            elif not peer.incarnation or peer.refused or overdue or not self._reach >> switch_id & 1:
                state = PeerState.STALE
            else:
                state = PeerState.SYNCING if peer.download else PeerState.CURRENT
            heard_s = peer.heard_s + context.stalled_s if peer.incarnation else None
            box = self._config.plan.box_name(switch_id)
            record = peer.record
            routes = sum(chunk.routes for chunk in record.chunks.values())
            counts = record.count(Kind.SYSTEM_PORTS), record.count(Kind.NEIGHBORS), routes
            views.append(PeerView(switch_id, box, state, peer.incarnation, peer.version, heard_s, *counts))
        return views
