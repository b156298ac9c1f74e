"""The conversation with each peer over link messages: proof of identity, link reports and adverts."""

import operator

from ddcos.base.masks import members
from ddcos.sdk.events import LinkMessage
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.fabric.adverts import Advert, read_advert
from ddcos_agent.core.fabric.links import Links
from ddcos_agent.core.fabric.wiring import LinkBundle
from ddcos_agent.core.inband.session import Freshness, PeerSession
from ddcos_agent.core.inband.wire import HELLO, KEY_REFUSALS, DecodeError, Hello, LinkReport, keyring

_NOTHING_AMISS = LinkReport()


class Adjacency(PeerSession):
    __slots__ = ("advert", "bundle", "guessed", "report", "told", "wanted")

    def __init__(self, bundle: LinkBundle, now_s: float) -> None:
        super().__init__(bundle.switch_id, now_s)
        self.bundle = bundle
        self.advert: Advert | None = None
        self.guessed = False
        """The advert was rebuilt from the chip after a restart, and the peer has not confirmed it."""
        self.told: Advert | None = None
        self.report: LinkReport | None = None
        self.wanted: LinkSet = 0
        """The links on which the peer waits for proof."""


class Adjacencies:
    def __init__(self, context: Context, links: Links, config: BoxConfig, incarnation: int) -> None:
        self._context = context
        self._links = links
        self._incarnation = incarnation
        self._config = config
        self._own = config.switch_id
        self._keyring = keyring(config.keys)
        self.all: list[Adjacency] = []
        self.by_link: dict[int, Adjacency] = {}
        self._far_links: dict[int, int] = {}
        """The peer's number for each planned link."""
        self.gained = self.lost = False
        """Some peer's advert got better, or worse. Reachability clears these."""
        self._outgoing: dict[Adjacency, bool] = {}
        """Who is sent a message in this turn, and whether it asks for an answer."""
        self._waiting: dict[Adjacency, None] = {}
        self._identified: LinkSet = 0
        self._working: LinkSet = 0
        self._reported = (0, 0, 0, 0, 0)
        self._suspect: LinkSet = 0
        self.due_s = NEVER

    def configure(self, config: BoxConfig, bundles: list[LinkBundle]) -> None:
        links = self._links
        if not set(config.keys) & set(self._config.keys):
            links.on("rekeyed", links.authenticated)
        rekeyed = config.keys != self._config.keys
        self._config, self._keyring = config, keyring(config.keys)
        self._far_links = {link: each.expected.link for link, each in config.links.items() if each.expected}
        old = {peer.switch_id: peer for peer in self.all}
        self.all = []
        for bundle in bundles:
            peer = old.pop(bundle.switch_id, None) or Adjacency(bundle, self._context.now_s)
            peer.bundle = bundle
            self.all.append(peer)
            self._hear_report(peer, peer.report)
            if rekeyed:
                self._ask(peer)
        for peer in old.values():
            self._outgoing.pop(peer, None)
            self._waiting.pop(peer, None)
        self.by_link = {link: each for each in self.all for link in members(each.bundle.links)}

    @property
    def busy(self) -> bool:
        return any(peer.attempts < peer.PATIENCE for peer in self._waiting)

    def tell(self, peer: Adjacency, advert: Advert) -> None:
        if advert != peer.told:
            peer.told = advert
            self._outgoing.setdefault(peer, False)

    def link_changed(self, link: int) -> None:
        """The link was lost or found, perhaps both within one turn."""
        self._identified &= ~(1 << link)
        self._suspect &= ~(1 << link)
        peer = self.by_link.get(link)
        if peer and not peer.bundle.links & self._links.authenticated:
            peer.advert, peer.guessed = None, False
            peer.heard_s = self._context.now_s

    def receive(self, packet: LinkMessage) -> None:
        context, links, bit = self._context, self._links, 1 << packet.link
        context.counters.messages_received += 1
        if not links.identified & bit:
            context.counters.refuse("unexpected-link")
            return
        peer = self.by_link[packet.link]
        try:
            hello = self._keyring.open(packet.payload, HELLO)
            far = hello.source == peer.switch_id and hello.link == self._far_links[packet.link]
            if not far or hello.destination != self._own:
                raise DecodeError("misaddressed")
            self._hear(peer, bit, hello)
        except DecodeError as refusal:
            context.counters.refuse(refusal.reason)
            if refusal.reason in KEY_REFUSALS:
                self._wrong_key(peer, bit)
        if peer.owed:
            self._outgoing.setdefault(peer, False)
            context.dirty = True

    def _wrong_key(self, peer: Adjacency, bit: LinkSet) -> None:
        """One bad message does not take an authenticated link out of service; two in a row do."""
        links = self._links
        if links.wrong_key & bit:
            return
        if links.authenticated & bit and not self._suspect & bit:
            self._suspect |= bit
        else:
            links.on("bad-mac", bit)
        peer.wanted |= peer.bundle.links
        self._ask(peer)
        self._context.dirty = True

    def _hear(self, peer: Adjacency, bit: LinkSet, hello: Hello) -> None:
        context, links, bundle = self._context, self._links, peer.bundle.links
        advert = peer.advert
        if advert is None or hello.advert != advert.data:
            advert = None if hello.advert is None else read_advert(hello.advert)
        authenticated = links.authenticated & bit
        if (
            hello.incarnation != peer.incarnation
            and not authenticated
            and links.working & links.authenticated & bundle
        ):
            # A restarted agent also speaks on the links that stayed in service. One that keeps asking only
            # on others is a second box with the same id, and the established box is left alone.
            if hello.ask:
                links.on("duplicate-id", self._suspect & bit)
                self._suspect |= bit
                context.dirty = True
            raise DecodeError("unproven-incarnation")
        verdict = peer.judge(hello, context)
        if hello.report and verdict is not Freshness.OLD:
            peer.wanted |= self._own_links(peer, hello.report.unproven)
        if verdict is Freshness.UNPROVEN:
            if peer.incarnation:
                context.counters.refuse("unproven-incarnation")
            return
        if self._suspect:
            self._suspect &= ~bit
        if not authenticated:
            if verdict is Freshness.ADOPTED:
                links.on("restarted", bundle)
            links.on("hello", bit)
            if links.silent:
                links.on("peer-heard", bundle)
            context.dirty = True
        if verdict is Freshness.OLD and (hello.sequence != peer.received or bundle == bit):
            raise DecodeError("replayed")
        if hello.report != peer.report:
            self._hear_report(peer, hello.report)
            context.dirty = True
        if advert is not None and (advert != peer.advert or peer.guessed):
            if peer.guessed or (peer.advert and advert.falls_short_of(peer.advert)):
                self.lost = True
            peer.advert, peer.guessed = advert, False
            self.gained = context.dirty = True
        if peer in self._waiting and not self._awaits_answer(peer):
            del self._waiting[peer]

    def _hear_report(self, peer: Adjacency, report: LinkReport | None) -> None:
        links, others = self._links, ~peer.bundle.links
        peer.report = report
        said = report or _NOTHING_AMISS
        links.far_blocked = links.far_blocked & others | self._own_links(peer, said.blocked)
        links.far_drained = links.far_drained & others | self._own_links(peer, said.drained)
        links.far_rx_errors = links.far_rx_errors & others | self._own_links(peer, said.noisy)
        links.far_rx_silent = links.far_rx_silent & others | self._own_links(peer, said.deaf)
        links.far_lossy = links.far_lossy & others | self._own_links(peer, said.lossy)

    def _own_links(self, peer: Adjacency, far_links: tuple[int, ...]) -> LinkSet:
        own = 0
        if far_links:
            for link in members(peer.bundle.links):
                if self._far_links[link] in far_links:
                    own |= 1 << link
        return own

    def _awaits_answer(self, peer: Adjacency) -> bool:
        identified = peer.bundle.links & self._links.identified
        unheard = peer.challenge or peer.advert is None or peer.guessed
        unsigned = identified & ~self._links.authenticated
        return bool(identified and (unheard or unsigned or not peer.incarnation))

    def _ask(self, peer: Adjacency) -> None:
        peer.attempts = 0
        self._outgoing[peer] = True

    def keepalive_timer(self, interval_s: float) -> None:
        """Sends keepalives, and gives up on peers that have been silent for the grace time."""
        links, now_s = self._links, self._context.now_s
        # The peer may have lived for a whole interval after its last message.
        patience_s = interval_s + self._config.timers.grace_s
        for peer in self.all:
            silence_s = now_s - peer.heard_s
            if (
                silence_s > patience_s
                and (identified := peer.bundle.links & links.identified) & ~links.silent
            ):
                links.on("timeout", identified)
                peer.advert, peer.guessed = None, False
            if peer in self._waiting or silence_s > 1.5 * interval_s:
                self._outgoing[peer] = True
            else:
                self._outgoing.setdefault(peer, False)

    def process(self, interval_s: float) -> None:
        links, now_s = self._links, self._context.now_s
        if found := links.identified & ~self._identified:
            for link in members(found):
                self._ask(self.by_link[link])
        blocked = links.planned & ~links.identified | links.barred
        reported = (blocked, links.drained, links.rx_errors, links.rx_silent, links.lossy & links.rx_errors)
        # A message may have been lost with a link, so the peer is told everything again.
        changed = self._working & ~links.working
        if reported != self._reported:
            for difference in map(operator.xor, reported, self._reported):
                changed |= difference
        for link in members(changed & links.planned):
            self._outgoing.setdefault(self.by_link[link], False)
        self._identified, self._working, self._reported = links.identified, links.working, reported
        if self.due_s <= now_s:
            self._retry()
        if self._outgoing:
            unsigned = links.identified & ~links.authenticated
            amiss = blocked | links.drained | links.rx_errors | links.rx_silent | unsigned
            for peer, ask in self._outgoing.items():
                if peer.bundle.links & links.identified:
                    self._send(peer, ask, amiss)
                    if (ask or peer not in self._waiting) and self._awaits_answer(peer):
                        self._wait_for(peer, interval_s)
            self._outgoing.clear()
        if not self._waiting:
            self.due_s = NEVER

    def _wait_for(self, peer: Adjacency, interval_s: float) -> None:
        if peer not in self._waiting:
            self._waiting[peer] = None
            peer.attempts = 0
        # In the end the next keepalive comes sooner, and does the asking.
        peer.back_off(self._context.now_s, 1.5 * interval_s)
        self.due_s = min(self.due_s, peer.retry_s)

    def _retry(self) -> None:
        self.due_s = NEVER
        for peer in list(self._waiting):
            if not self._awaits_answer(peer):
                del self._waiting[peer]
            elif peer.retry_s <= self._context.now_s:
                self._outgoing[peer] = True
            else:
                self.due_s = min(self.due_s, peer.retry_s)

    def _send(self, peer: Adjacency, ask: bool, amiss: LinkSet) -> None:
        context, links, bundle = self._context, self._links, peer.bundle.links
        identified = bundle & links.identified
        report = None
        if bundle & amiss:
            masks = (identified & ~links.authenticated, *self._reported)
            report = LinkReport(*[tuple(members(mask & bundle)) if mask & bundle else () for mask in masks])
        carriers = self._carriers(peer, identified)
        peer.wanted = 0
        advert = peer.told.data if peer.told else None
        # The copies share one number, so that together they draw one answer.
        sequence = peer.next_sequence(context)
        for link in carriers:
            hello = Hello(
                self._own,
                peer.switch_id,
                self._incarnation,
                sequence,
                peer.challenge,
                peer.echo,
                ask,
                link,
                report,
                advert,
            )
            context.outbox.append(LinkMessage(link, self._keyring.seal(hello)))
        context.counters.messages_sent += len(carriers)

    def _carriers(self, peer: Adjacency, identified: LinkSet) -> list[int]:
        if identified.bit_count() == 1:
            return [identified.bit_length() - 1]
        links = self._links
        sound = members(identified & links.working & ~links.errored)
        if not sound or not peer.incarnation:
            return members(identified)
        carriers = members(identified & (~links.authenticated | peer.wanted))
        # Taking the links in turn keeps one bad link from silencing the peer.
        if (turn := sound[peer.sent % len(sound)]) not in carriers:
            carriers.append(turn)
        return carriers
