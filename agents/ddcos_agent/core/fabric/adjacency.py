"""The conversation with each neighbour over link messages: proof of identity, link reports and adverts."""

import operator

from ddcos.base.masks import members
from ddcos.sdk.events import LinkMessage
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.fabric.adverts import Advert, read_advert
from ddcos_agent.core.fabric.links import Links
from ddcos_agent.core.fabric.wiring import Bundle
from ddcos_agent.core.inband.session import Session, Verdict
from ddcos_agent.core.inband.wire import HELLO, KEY_REFUSALS, Hello, LinkReport, Unacceptable, keyring

_NOTHING_AMISS = LinkReport()


class Adjacency(Session):
    __slots__ = ("advert", "bundle", "guessed", "report", "told", "wanted")

    def __init__(self, bundle: Bundle, now_s: float) -> None:
        super().__init__(bundle.switch_id, now_s)
        self.bundle = bundle
        self.advert: Advert | None = None
        self.guessed = False
        """The advert was rebuilt from the chip after a restart, and the neighbour has not confirmed it."""
        self.told: Advert | None = None
        self.report: LinkReport | None = None
        self.wanted: LinkSet = 0
        """The links on which the neighbour waits for proof."""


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
        """The neighbour's number for each planned link."""
        self.gained = self.lost = False
        """Some neighbour's advert got better, or worse. Reachability clears these."""
        self._outgoing: dict[Adjacency, bool] = {}
        """Who is sent a message in this turn, and whether it asks for an answer."""
        self._waiting: dict[Adjacency, None] = {}
        self._identified: LinkSet = 0
        self._working: LinkSet = 0
        self._reported = (0, 0, 0, 0, 0)
        self._suspect: LinkSet = 0
        self.due_s = NEVER

    def configure(self, config: BoxConfig, bundles: list[Bundle]) -> None:
        links = self._links
        if not set(config.keys) & set(self._config.keys):
            links.proven = 0
        rekeyed = config.keys != self._config.keys
        self._config, self._keyring = config, keyring(config.keys)
        self._far_links = {link: each.expected.link for link, each in config.links.items() if each.expected}
        old = {neighbour.switch_id: neighbour for neighbour in self.all}
        self.all = []
        for bundle in bundles:
            neighbour = old.pop(bundle.switch_id, None) or Adjacency(bundle, self._context.now_s)
            neighbour.bundle = bundle
            self.all.append(neighbour)
            self._hear_report(neighbour, neighbour.report)
            if rekeyed:
                self._ask(neighbour)
        for neighbour in old.values():
            self._outgoing.pop(neighbour, None)
            self._waiting.pop(neighbour, None)
        self.by_link = {link: each for each in self.all for link in members(each.bundle.links)}

    @property
    def busy(self) -> bool:
        return any(neighbour.attempts < neighbour.PATIENCE for neighbour in self._waiting)

    def tell(self, neighbour: Adjacency, advert: Advert) -> None:
        if advert != neighbour.told:
            neighbour.told = advert
            self._outgoing.setdefault(neighbour, False)

    def link_changed(self, link: int) -> None:
        """The link was lost or found, perhaps both within one turn."""
        self._identified &= ~(1 << link)
        self._suspect &= ~(1 << link)
        neighbour = self.by_link.get(link)
        if neighbour and not neighbour.bundle.links & self._links.proven:
            neighbour.advert, neighbour.guessed = None, False
            neighbour.heard_s = self._context.now_s

    def receive(self, packet: LinkMessage) -> None:
        context, links, bit = self._context, self._links, 1 << packet.link
        context.tally.messages_received += 1
        if not links.identified & bit:
            context.tally.refuse("unexpected-link")
            return
        neighbour = self.by_link[packet.link]
        try:
            hello = self._keyring.open(packet.payload, HELLO)
            far = hello.source == neighbour.switch_id and hello.link == self._far_links[packet.link]
            if not far or hello.destination != self._own:
                raise Unacceptable("misaddressed")
            self._hear(neighbour, bit, hello)
        except Unacceptable as refusal:
            context.tally.refuse(refusal.reason)
            if refusal.reason in KEY_REFUSALS:
                self._wrong_key(neighbour, bit)
        if neighbour.owed:
            self._outgoing.setdefault(neighbour, False)
            context.dirty = True

    def _wrong_key(self, neighbour: Adjacency, bit: LinkSet) -> None:
        """One bad message does not take a proven link out of service; two in a row do."""
        links = self._links
        if links.wrong_key & bit:
            return
        if links.proven & bit and not self._suspect & bit:
            self._suspect |= bit
        else:
            links.proven &= ~bit
            links.wrong_key |= bit
        neighbour.wanted |= neighbour.bundle.links
        self._ask(neighbour)
        self._context.dirty = True

    def _hear(self, neighbour: Adjacency, bit: LinkSet, hello: Hello) -> None:
        context, links, bundle = self._context, self._links, neighbour.bundle.links
        advert = neighbour.advert
        if advert is None or hello.advert != advert.data:
            advert = None if hello.advert is None else read_advert(hello.advert)
        proven = links.proven & bit
        if (
            hello.incarnation != neighbour.incarnation
            and not proven
            and links.working & links.proven & bundle
        ):
            # A restarted agent also speaks on the links that stayed in service. One that keeps asking only
            # on others is a second box with the same id, and the established box is left alone.
            if hello.ask:
                links.duplicate |= self._suspect & bit
                self._suspect |= bit
                context.dirty = True
            raise Unacceptable("unproven-incarnation")
        verdict = neighbour.judge(hello, context)
        if hello.report and verdict is not Verdict.OLD:
            neighbour.wanted |= self._own_links(neighbour, hello.report.unproven)
        if verdict is Verdict.UNPROVEN:
            if neighbour.incarnation:
                context.tally.refuse("unproven-incarnation")
            return
        if self._suspect:
            self._suspect &= ~bit
        if not proven:
            if verdict is Verdict.ADOPTED:
                links.proven &= ~bundle
            links.proven |= bit
            links.wrong_key &= ~bit
            links.duplicate &= ~bit
            links.silent &= ~bundle
            context.dirty = True
        if verdict is Verdict.OLD and (hello.sequence != neighbour.received or bundle == bit):
            raise Unacceptable("replayed")
        if hello.report != neighbour.report:
            self._hear_report(neighbour, hello.report)
            context.dirty = True
        if advert is not None and (advert != neighbour.advert or neighbour.guessed):
            if neighbour.guessed or (neighbour.advert and advert.falls_short_of(neighbour.advert)):
                self.lost = True
            neighbour.advert, neighbour.guessed = advert, False
            self.gained = context.dirty = True
        if neighbour in self._waiting and not self._unsettled(neighbour):
            del self._waiting[neighbour]

    def _hear_report(self, neighbour: Adjacency, report: LinkReport | None) -> None:
        links, others = self._links, ~neighbour.bundle.links
        neighbour.report = report
        said = report or _NOTHING_AMISS
        links.far_blocked = links.far_blocked & others | self._own_links(neighbour, said.blocked)
        links.far_drained = links.far_drained & others | self._own_links(neighbour, said.drained)
        links.far_noisy = links.far_noisy & others | self._own_links(neighbour, said.noisy)
        links.far_deaf = links.far_deaf & others | self._own_links(neighbour, said.deaf)
        links.far_lossy = links.far_lossy & others | self._own_links(neighbour, said.lossy)

    def _own_links(self, neighbour: Adjacency, far_links: tuple[int, ...]) -> LinkSet:
        own = 0
        if far_links:
            for link in members(neighbour.bundle.links):
                if self._far_links[link] in far_links:
                    own |= 1 << link
        return own

    def _unsettled(self, neighbour: Adjacency) -> bool:
        identified = neighbour.bundle.links & self._links.identified
        unheard = neighbour.challenge or neighbour.advert is None or neighbour.guessed
        return bool(identified and (unheard or identified & ~self._links.proven or not neighbour.incarnation))

    def _ask(self, neighbour: Adjacency) -> None:
        neighbour.attempts = 0
        self._outgoing[neighbour] = True

    def beat(self, interval_s: float) -> None:
        """Sends keepalives, and gives up on neighbours that have been silent for the grace time."""
        links, now_s = self._links, self._context.now_s
        # The neighbour may have lived for a whole interval after its last message.
        patience_s = interval_s + self._config.timers.grace_s
        for neighbour in self.all:
            silence_s = now_s - neighbour.heard_s
            if (
                silence_s > patience_s
                and (identified := neighbour.bundle.links & links.identified) & ~links.silent
            ):
                links.proven &= ~identified
                links.silent |= identified
                neighbour.advert, neighbour.guessed = None, False
            if neighbour in self._waiting or silence_s > 1.5 * interval_s:
                self._outgoing[neighbour] = True
            else:
                self._outgoing.setdefault(neighbour, False)

    def settle(self, interval_s: float) -> None:
        links, now_s = self._links, self._context.now_s
        if found := links.identified & ~self._identified:
            for link in members(found):
                self._ask(self.by_link[link])
        blocked = (
            links.planned & ~links.identified | links.held | links.banned | links.drained & ~links.draining
        )
        reported = (blocked, links.drained, links.noisy, links.deaf, links.lossy & links.noisy)
        # A message may have been lost with a link, so the neighbour is told everything again.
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
            amiss = blocked | links.drained | links.noisy | links.deaf | links.identified & ~links.proven
            for neighbour, ask in self._outgoing.items():
                if neighbour.bundle.links & links.identified:
                    self._send(neighbour, ask, amiss)
                    if (ask or neighbour not in self._waiting) and self._unsettled(neighbour):
                        self._wait_for(neighbour, interval_s)
            self._outgoing.clear()
        if not self._waiting:
            self.due_s = NEVER

    def _wait_for(self, neighbour: Adjacency, interval_s: float) -> None:
        if neighbour not in self._waiting:
            self._waiting[neighbour] = None
            neighbour.attempts = 0
        # In the end the next keepalive comes sooner, and does the asking.
        neighbour.back_off(self._context.now_s, 1.5 * interval_s)
        self.due_s = min(self.due_s, neighbour.retry_s)

    def _retry(self) -> None:
        self.due_s = NEVER
        for neighbour in list(self._waiting):
            if not self._unsettled(neighbour):
                del self._waiting[neighbour]
            elif neighbour.retry_s <= self._context.now_s:
                self._outgoing[neighbour] = True
            else:
                self.due_s = min(self.due_s, neighbour.retry_s)

    def _send(self, neighbour: Adjacency, ask: bool, amiss: LinkSet) -> None:
        context, links, bundle = self._context, self._links, neighbour.bundle.links
        identified = bundle & links.identified
        report = None
        if bundle & amiss:
            masks = (identified & ~links.proven, *self._reported)
            report = LinkReport(*[tuple(members(mask & bundle)) if mask & bundle else () for mask in masks])
        carriers = self._carriers(neighbour, identified)
        neighbour.wanted = 0
        advert = neighbour.told.data if neighbour.told else None
        # The copies share one number, so that together they draw one answer.
        sequence = neighbour.next_sequence(context)
        for link in carriers:
            hello = Hello(
                self._own,
                neighbour.switch_id,
                self._incarnation,
                sequence,
                neighbour.challenge,
                neighbour.echo,
                ask,
                link,
                report,
                advert,
            )
            context.outbox.append(LinkMessage(link, self._keyring.seal(hello)))
        context.tally.messages_sent += len(carriers)

    def _carriers(self, neighbour: Adjacency, identified: LinkSet) -> list[int]:
        if identified.bit_count() == 1:
            return [identified.bit_length() - 1]
        links = self._links
        sound = members(identified & links.working & ~links.errored)
        if not sound or not neighbour.incarnation:
            return members(identified)
        carriers = members(identified & (~links.proven | neighbour.wanted))
        # Taking the links in turn keeps one bad link from silencing the neighbour.
        if (turn := sound[neighbour.sent % len(sound)]) not in carriers:
            carriers.append(turn)
        return carriers
