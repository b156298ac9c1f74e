"""One configured chip: configuration, events and time go in; writes, packets and a deadline come out.

An NCF or a spine is the fabric side alone, advertising what it reaches. An NCP is the same fabric side,
advertising itself, joined to a host side: host ports, hosts and the directory.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ddcos.platform.ids import Role
from ddcos.sdk.chip import Description
from ddcos.sdk.events import (
    CellsDiscarded,
    InbandMessage,
    LinkChanged,
    LinkErrors,
    LinkMessage,
    PfcStorm,
    PortChanged,
)
from ddcos.sdk.tables import ROUTING_TABLES, Table, Tables, Write
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import Context
from ddcos_agent.core.fabric.loss_search import LossSearch
from ddcos_agent.core.fabric.probes import is_probe
from ddcos_agent.core.fabric.reachability import Origin, Transit
from ddcos_agent.core.fabric.side import FabricSide
from ddcos_agent.core.host_side import HostSide
from ddcos_agent.core.programmer import Programmer

_LEARNED_TABLES = (Table.REACHABILITY, Table.NEIGHBORS, *ROUTING_TABLES)

REMEMBERED = frozenset({LinkChanged, PortChanged, PfcStorm})


def remember(context: Context, event: object) -> None:
    """Notes what the chip says of its links and ports, which a blank box does too."""
    if isinstance(event, LinkChanged):
        context.links[event.link] = event
        context.dirty = True
    elif isinstance(event, PortChanged):
        (context.ports_up.add if event.up else context.ports_up.discard)(event.port)
        context.changes.ports.add(event.port)
        context.dirty = True
    elif isinstance(event, PfcStorm):
        classes = context.storms.setdefault(event.port, set())
        (classes.add if event.active else classes.discard)(event.traffic_class)
        context.dirty = True


class Core:
    """It starts from the chip's read-back, so that a first start and a restart are the same thing."""

    def __init__(self, context: Context, description: Description, config: BoxConfig, tables: Tables) -> None:
        self._context = context
        self.config = config
        self.programmer = programmer = Programmer(
            context, tables, config.chip_name, config.plan.box_name, config.port_name
        )
        found = tables.identity.get(0)
        warm = found is not None and (found.switch_id, found.plan) == (config.switch_id, config.plan)
        if not warm:
            for table in Table:
                programmer.replace_table(table, {})
        ncp = config.slot.role is Role.NCP
        self.fabric = fabric = FabricSide(
            context, programmer, description, config, Origin if ncp else Transit, warm
        )
        self.host_side = (
            HostSide(context, programmer, config, description.limits, fabric, warm) if ncp else None
        )
        search = None
        if ncp and not fabric.steers:
            search = LossSearch(context, programmer, config, fabric, description.fabric_links)
        self._parts = [part for part in (search, fabric, self.host_side) if part is not None]
        self.handlers: dict[type, Callable[[Any], None]] = {
            LinkChanged: fabric.link_changed,
            LinkErrors: fabric.link_errors,
            CellsDiscarded: fabric.cells_discarded,
            LinkMessage: fabric.link_message,
            **(self.host_side.handlers() if self.host_side else {}),
        }
        """What to call with each type of event, once it has been remembered."""
        if search:
            probe, other = search.prober.receive, self.handlers[InbandMessage]
            self.handlers[InbandMessage] = lambda message: (probe if is_probe(message) else other)(message)
        self._drain_held, self._fabric_drained = False, config.drained
        # Random phases keep boxes that start together from sending keepalives together.
        self._timer_wall_s = context.wall_s + config.timers.interval_s * context.fraction()
        self.audit_s = context.now_s + config.timers.audit_s * (0.5 + context.fraction() / 2)

    def continues_as(self, config: BoxConfig) -> bool:
        """A box with another slot or id plan is another box."""
        return (config.slot, config.plan) == (self.config.slot, self.config.plan)

    def configure(self, config: BoxConfig) -> None:
        self.config = config
        self._timer_wall_s = min(self._timer_wall_s, self._context.wall_s + config.timers.interval_s)
        self.audit_s = min(self.audit_s, self._context.now_s + config.timers.audit_s)
        if self.host_side:
            self.host_side.configure(config)
        self._configure_fabric()

    def _configure_fabric(self) -> None:
        """An NCP that is a way to somewhere else stays in the fabric until traffic has turned away."""
        config, host_side = self.config, self.host_side
        self._drain_held = bool(
            config.drained and not self._fabric_drained and host_side and host_side.holds_drain
        )
        self._fabric_drained = config.drained and not self._drain_held
        for part in self._parts:
            if part is not host_side:
                part.configure(replace(config, drained=False) if self._drain_held else config)

    def audit(self, actual: Tables | None) -> None:
        """None means that the chip could not be read."""
        self.audit_s = self._context.now_s + self.config.timers.audit_s
        if actual is not None:
            self.programmer.audit(actual)

    def process(self) -> None:
        """Acts on every input so far, and on whatever has fallen due."""
        context = self._context
        if self._timer_wall_s - context.stalled_s <= context.now_s:
            self._timer_wall_s = context.wall_s + self.config.timers.interval_s
            for part in self._parts:
                part.keepalive_timer()
        if self.host_side:
            self.host_side.publish()
            if self._drain_held and not self.host_side.holds_drain:
                self._configure_fabric()
        for part in self._parts:
            part.process()

    def own_changes(self) -> set[tuple[Table, Any]]:
        """The entries about to be written that follow from this box's configuration alone."""
        own = self.config.switch_id
        pages = self.host_side.routes.unconfirmed if self.host_side else ()
        return {
            (table, key)
            for table, key in self.programmer.differences()
            if key in pages or (table not in _LEARNED_TABLES and getattr(key, "owner", own) == own)
        }

    def take_writes(self) -> list[Write]:
        return self.programmer.take()

    @property
    def due_s(self) -> float:
        keepalive_s = self._timer_wall_s - self._context.stalled_s
        return min(keepalive_s, self.audit_s, self.programmer.due_s, *(part.due_s for part in self._parts))

    @property
    def busy(self) -> bool:
        return self._drain_held or self.programmer.busy or any(part.busy for part in self._parts)
