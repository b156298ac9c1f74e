"""Supplies an NCP's RIB: with every NCP's routes, with what is alive, and after a restart with the FIB."""

from collections.abc import Mapping

from ddcos.base.masks import SwitchSet, members
from ddcos.sdk.chip import Limits
from ddcos.sdk.tables import ROUTING_TABLES, NextHop
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.paths import RoutePage
from ddcos_agent.core.programmer import Programmer
from ddcos_agent.core.records.chunks import NcpStatus
from ddcos_agent.core.records.record import NO_RECORD, Record, pages_between, with_learned_routes
from ddcos_agent.core.routing.groups import NextHopGroups
from ddcos_agent.core.routing.inherited import NOBODY, inherit
from ddcos_agent.core.routing.liveness import NcpWatch
from ddcos_agent.core.routing.own import OwnRoutes
from ddcos_agent.core.routing.rib import Rib
from ddcos_agent.core.routing.sharing import SharedServices
from ddcos_agent.core.views import AlarmKind

HOLD_S = 3.0
"""A restarted agent leaves the FIB alone for so long, unless it has heard every NCP sooner."""
RETRY_S = 0.05

_NO_STATUS = NcpStatus()


class Router:
    def __init__(self, context: Context, programmer: Programmer, config: BoxConfig, limits: Limits) -> None:
        self._context = context
        self._programmer = programmer
        self._config = config
        self._limits = limits
        self._own = config.switch_id
        self._owner_of = config.plan.owner
        self._sharing = SharedServices(self._own)
        self.groups = NextHopGroups(programmer, limits, self._own, self._owner_of, self._alive)
        self.rib = Rib(programmer, self.groups, self._sharing, limits.routes)
        self.own = OwnRoutes(context, self.rib, self._own)
        self.ncp_watch = NcpWatch(context)
        self._records: dict[int, Record] = {}
        self._early: dict[int, NcpStatus] = {}
        self._own_alive: frozenset[NextHop] = frozenset()
        self._dead: SwitchSet = 0
        self._echoless: SwitchSet = 0
        """NCPs of a release whose chips turn no echo round."""
        self._changed: SwitchSet = 0
        self.unheard: dict[int, Record] = {}
        """The NCPs that are known only from the chip, with what it has of their records."""
        self._inherited: dict[int, list[RoutePage]] = {}
        self._held_s = NEVER
        self._retry_s = NEVER
        self.configure(config)

    def configure(self, config: BoxConfig) -> None:
        self._config = config
        self._sharing.set_local(frozenset(port.vrf for port in config.ports.values()))
        self._sharing.set_uses(self._own, config.uses)
        if self._held_s != NEVER:
            self._held_s = self._context.now_s

    def inherit(self, records: Mapping[int, Record]) -> None:
        """The chip has only the winners. They stand in for each NCP's routes until it is heard."""
        self._inherited, uses = inherit(self._programmer.tables, self._owner_of, self._config.uses)
        owners = {*self._inherited, *records} - {NOBODY, self._own}
        for owner in owners:
            if owner in self._config.plan.ncp_ids:
                self.unheard[owner] = records.get(owner, NO_RECORD)
                self._sharing.set_uses(owner, uses.get(owner, frozenset()))
            else:
                self._inherited.pop(owner, None)
        for pages in self._inherited.values():
            self.rib.update((), pages)
        self._held_s = self._context.now_s + HOLD_S

    def install(self, owner: int, record: Record) -> None:
        old, status = self._records.get(owner, NO_RECORD), record.status or _NO_STATUS
        new = self._records[owner] = with_learned_routes(old, record) if status.learning else record
        self.rib.update(*pages_between(old, new))
        self._sharing.set_uses(owner, frozenset(status.uses))
        bit = 1 << owner
        self._changed |= bit
        self._echoless = self._echoless & ~bit if record.status else self._echoless | bit
        if self._early or self.unheard or self._inherited:
            self._early.pop(owner, None)
            self.unheard.pop(owner, None)
            self._disinherit(owner, status.learning)

    def _disinherit(self, owner: int, learning: bool) -> None:
        pages = self._inherited.pop(owner, [])
        if learning and (kept := [page for page in pages if page.next_hops]):
            self._inherited[owner] = kept
        self.rib.update([page for page in pages if not (learning and page.next_hops)], ())

    def early_status(self, owner: int, status: NcpStatus) -> None:
        if status != self._early.get(owner):
            self._early[owner] = status
            self._changed |= 1 << owner
            self._context.dirty = True

    def set_own_alive(self, next_hops: frozenset[NextHop]) -> None:
        self._own_alive = next_hops
        self._changed |= 1 << self._own

    def _alive(self, hop: NextHop) -> bool:
        return self.death(hop) is None

    def death(self, hop: NextHop) -> str | None:
        """Why a next hop cannot be used."""
        owner = self._owner_of(hop.system_port)
        if owner == self._own:
            return None if hop in self._own_alive else "its next hop is down"
        record = self._records.get(owner) or self.unheard.get(owner, NO_RECORD)
        statuses = [each for each in (record.status, self._early.get(owner)) if each]
        if any(status.drained for status in statuses):
            return "its NCP is drained"
        if self._dead >> owner & 1:
            return "its NCP is out of reach"
        answers = record.neighbors is not None and hop in record.neighbors.next_hops
        return None if answers and all(hop not in each.lost for each in statuses) else "its next hop is down"

    @property
    def holding(self) -> bool:
        return self._held_s != NEVER

    @property
    def due_s(self) -> float:
        return min(self._held_s, self._retry_s, self.ncp_watch.due_s)

    @property
    def busy(self) -> bool:
        return min(self._held_s, self._retry_s) != NEVER or self.ncp_watch.doubtful

    def process(self, reach: SwitchSet | None) -> None:
        """`reach` is None where only the chip knows which NCPs it can reach."""
        if self._inherited:
            self._disinherit(self._own, self.own.learning)
            if not self.unheard and self._inherited.keys() == {NOBODY}:
                self._disinherit(NOBODY, learning=False)
        if self._held_s != NEVER and not self._release():
            return
        rib, groups, now_s = self.rib, self.groups, self._context.now_s
        groups.begin_round()
        self._watch(reach)
        dead = self.ncp_watch.dead if reach is None else ~reach
        changed, self._changed, self._dead = self._changed | dead ^ self._dead, 0, dead
        for owner in members(changed & groups.owners):
            rib.review(owner)
        stirred = rib.pending or changed & groups.owners
        if self._retry_s <= now_s:
            self._retry_s = NEVER
            rib.retry()
        if rib.pending:
            rib.process()
        if stirred and (groups.ungrouped or rib.crowded):
            self._retry_s = now_s + RETRY_S
        self._watch(reach)
        self._alarm()

    def _watch(self, reach: SwitchSet | None) -> None:
        if reach is None:
            self.ncp_watch.process(self.groups.owners & ~self._echoless & ~(1 << self._own))

    def _release(self) -> bool:
        if (self.unheard or self._inherited or self.own.learning) and self._held_s > self._context.now_s:
            return False
        self._held_s = NEVER
        for table in ROUTING_TABLES:
            self._programmer.replace_table(table, {})
        return True

    def _alarm(self) -> None:
        box, limits = self._config.slot.name, self._limits
        resource = f"{box}:routes"
        if self.rib.crowded or self.own.unpublished:
            text = (
                f"{box} has more learned routes than fit in its chip's {limits.routes:,} or in its record, "
                "and leaves some out. Import fewer, or lower max-prefixes"
            )
        elif self.groups.ungrouped:
            text = (
                f"{box} needs more than its chip's {limits.ecmp_groups:,} next-hop groups or their "
                f"{limits.ecmp_members:,} members, so some routes use one next hop each. "
                "Let more routes have the same next hops"
            )
        else:
            self._context.clear_alarm(AlarmKind.TABLE_FULL, resource)
            return
        self._context.raise_alarm(AlarmKind.TABLE_FULL, resource, text)
