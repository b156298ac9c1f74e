"""The fabric side of any box: its identity and links and, where the chip allows, reachability."""

from collections.abc import Callable
from dataclasses import replace

from ddcos.base.masks import SwitchSet, mask_of, members
from ddcos.sdk.chip import Capability, Description
from ddcos.sdk.events import CellsDiscarded, LinkChanged, LinkErrors, LinkMessage
from ddcos.sdk.tables import FabricLink, Identity, LinkSet, Table
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.fabric.adjacency import Adjacencies, Adjacency
from ddcos_agent.core.fabric.health import LinkHealth
from ddcos_agent.core.fabric.link_status import LinkStatus
from ddcos_agent.core.fabric.links import DEFAULT_LINK, Links
from ddcos_agent.core.fabric.reachability import Advertiser, Reachability
from ddcos_agent.core.fabric.wiring import bundles
from ddcos_agent.core.programmer import Programmer

DRAIN_S = 1.0
"""How long a drained link still carries cells, while every box that sends over it is told."""
ACTIVATION_S = 2.5
"""How long a chip may take to report that a link is active. Some are only polled, once a second."""
COLD_START_S = 60.0
WARM_START_S = 3.0
"""For this long, what is merely not up yet raises no alarm."""

_IN_SERVICE = FabricLink(isolated=False)
_DISABLED = FabricLink(enabled=False)
_STEERING = {Capability.LINK_MESSAGES, Capability.PROGRAMMED_REACHABILITY}


class FabricSide:
    def __init__(
        self,
        context: Context,
        programmer: Programmer,
        description: Description,
        config: BoxConfig,
        advertiser: Callable[[BoxConfig, list[Adjacency]], Advertiser],
        warm: bool,
    ) -> None:
        self._context = context
        self._programmer = programmer
        self._config = config
        self._count = description.fabric_links
        self._advertiser = advertiser
        self.steers = description.capabilities >= _STEERING
        """Without link messages the chips learn reachability, and this part only isolates."""
        self.vouches: Callable[[LinkSet], bool] = lambda _: False
        """Whether every NCP has shown that it is reached over these links alone."""
        self.links = links = Links()
        self._health = LinkHealth(context, links, config)
        self.status = LinkStatus(context, links, config)
        self._adjacencies = Adjacencies(context, links, config, context.token())
        self.reachability = Reachability(context, links, self._adjacencies, programmer)
        self._drains: dict[int, float] = {}
        self._openings: dict[int, float] = {}
        self._started_s = context.now_s + (WARM_START_S if warm else COLD_START_S)
        self._written: tuple[LinkSet, LinkSet] = (0, 0)
        self._identity: Identity | None = None
        if warm:
            entries = programmer.tables.fabric_links
            links.offered = mask_of(link for link, entry in entries.items() if not entry.isolated)
        self._configure(config)
        for link, event in context.links.items():
            links.observe(event, config.links.get(link, DEFAULT_LINK).expected)
        if warm:
            links.on("hello", links.identified & links.offered)  # the last agent heard it
            self._health.put_on_probation(links.identified & links.uplinks & ~links.offered & ~links.drained)
            if self.steers:
                self.reachability.inherit(programmer.tables.reachability)
        else:
            for link in members(links.identified):
                self._health.link_found(link)
        programmer.set_many(Table.FABRIC_LINKS, programmer.keys(Table.FABRIC_LINKS), None)

    def configure(self, config: BoxConfig) -> None:
        old = self._config
        if replace(config, ports=old.ports, qos=old.qos, static_routes=old.static_routes) == old:
            return
        self._configure(config)
        for link, event in self._context.links.items():
            before, after = (each.links.get(link, DEFAULT_LINK) for each in (old, config))
            if (before.expected, before.enabled) != (after.expected, after.enabled):
                self.links.on("lost", 1 << link)
                self._adjacencies.link_changed(link)
                self.link_changed(event)

    def _configure(self, config: BoxConfig) -> None:
        links = self.links
        self._config = self._health.config = self.status.config = config
        was_drained = links.drained
        links.configure(config, self._count)
        # Chips that learn reachability move traffic off an isolated link themselves.
        graceful = links.drained & links.offered if self.steers or config.drained else 0
        self._drains = {link: until_s for link, until_s in self._drains.items() if graceful >> link & 1}
        self._drains.update(dict.fromkeys(members(graceful & ~was_drained), self._context.now_s + DRAIN_S))
        self._adjacencies.configure(config, bundles(config, self._count))
        self.reachability.configure(self._advertiser(config, self._adjacencies.all))
        self.status.stale = (1 << self._count) - 1

    @property
    def busy(self) -> bool:
        steering = self._adjacencies.busy or self.reachability.due_s != NEVER
        return steering or bool(self._drains or self._openings) or self._health.busy

    @property
    def due_s(self) -> float:
        parts_s = min(self._health.due_s, self._adjacencies.due_s, self.reachability.due_s)
        return min(parts_s, self._started_s, *self._drains.values(), *self._openings.values())

    @property
    def reach(self) -> SwitchSet | None:
        """The NCPs that cells can reach, or None where only the chip knows."""
        return self.reachability.reach if self.steers else None

    def link_changed(self, event: LinkChanged) -> None:
        links, link = self.links, event.link
        before = links.identified
        links.observe(event, self._config.links.get(link, DEFAULT_LINK).expected)
        if links.identified != before:
            (self._health.link_found if links.identified > before else self._health.link_lost)(link)
            self._adjacencies.link_changed(link)
        if not links.identified >> link & 1:
            self.status.stale |= 1 << link

    def link_errors(self, report: LinkErrors) -> None:
        self._health.errors(report)

    def cells_discarded(self, report: CellsDiscarded) -> None:
        self._health.discards(report)

    def link_message(self, message: LinkMessage) -> None:
        if self.steers:
            self._adjacencies.receive(message)

    def keepalive_timer(self) -> None:
        if self.steers:
            self._adjacencies.keepalive_timer(self._config.timers.interval_s)

    def process(self) -> None:
        links, now_s = self.links, self._context.now_s
        if not self.steers:
            if found := links.identified & ~links.authenticated:
                links.on("hello", found)
            links.unverified = links.identified & links.far_unknown
        if self._started_s <= now_s:
            self._started_s, self.status.starting = NEVER, False
            self.status.stale |= links.planned & ~links.identified
        if self._drains or links.draining:
            self._drains = {link: until_s for link, until_s in self._drains.items() if until_s > now_s}
            links.draining = mask_of(self._drains)
        if self._programmer.failed or links.unwritten:
            links.unwritten = mask_of(
                key for table, key in self._programmer.failed if table is Table.FABRIC_LINKS
            )
        self._health.process(self._needed)
        offered = links.offered
        links.decide()
        self._await_activation(links.offered & ~offered)
        self._program()
        if self.steers:
            self.reachability.process()
            self._adjacencies.process(self._config.timers.interval_s)
        self.status.process()

    def _await_activation(self, opened: LinkSet) -> None:
        links, now_s = self.links, self._context.now_s
        awaited = links.offered & links.inactive
        if self._openings or opened & awaited:
            self._openings.update(dict.fromkeys(members(opened), now_s + ACTIVATION_S))
            self._openings = {
                link: until_s
                for link, until_s in self._openings.items()
                if until_s > now_s and awaited >> link & 1
            }
            links.opening = mask_of(self._openings)

    def _needed(self, link: int, kept: LinkSet) -> bool:
        if self.steers:
            return bool(self.reachability.through(1 << link) & ~self.reachability.through(kept))
        # Nothing says what lies behind a link. But two boxes that each keep more than half of their
        # peers always have one in common.
        if self._adjacencies.by_link[link].bundle.links & kept:
            return False
        above = [each.bundle.links for each in self._adjacencies.all if each.bundle.above]
        if 2 * sum(bool(links & kept) for links in above) > len(above):
            return False
        lossy = self.links.errored | self.links.losing | self.links.on_trial
        return not (lossy >> link & 1 and self.vouches(kept))

    def _program(self) -> None:
        links, config = self.links, self._config
        isolated = config.drained and not (self.steers and links.draining)
        if self._identity is None or self._identity.isolated != isolated:
            self._identity = Identity(config.switch_id, config.slot.role, config.plan, isolated)
            self._programmer.set(Table.IDENTITY, 0, self._identity)
        offered, disabled = self._written
        for link in members(offered ^ links.offered | disabled ^ links.disabled):
            entry = (
                _IN_SERVICE
                if links.offered >> link & 1
                else _DISABLED
                if links.disabled >> link & 1
                else None
            )
            self._programmer.set(Table.FABRIC_LINKS, link, entry)
        self._written = (links.offered, links.disabled)
