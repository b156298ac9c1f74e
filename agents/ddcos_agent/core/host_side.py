"""The host side of an NCP: its ports and their entries, its own record, and the alarms of an NCP alone."""

import math
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ddcos.sdk.chip import Limits
from ddcos.sdk.events import HostFrame, InbandEcho, InbandMessage, PfcStorm, PortChanged, RoutedPacket
from ddcos.sdk.tables import BlockKey, NextHop, SystemPort, Table
from ddcos_agent.core.border import Border
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.directory.directory import Directory
from ddcos_agent.core.fabric.health import capacity_floor
from ddcos_agent.core.fabric.side import FabricSide
from ddcos_agent.core.l3.lldp import LldpNeighbors
from ddcos_agent.core.l3.neighbors import NeighborTable
from ddcos_agent.core.l3.next_hops import NextHopWatch
from ddcos_agent.core.l3.punts import PuntHandler
from ddcos_agent.core.paths import Route
from ddcos_agent.core.programmer import Programmer
from ddcos_agent.core.records.chunks import TABLES, Chunk, Kind, NcpStatus, as_next_hops, make_chunk
from ddcos_agent.core.records.record import make_record
from ddcos_agent.core.routing.router import Router
from ddcos_agent.core.views import AlarmKind

PUBLISH_INTERVAL_S = 1.0
FIRST_PUBLISH_S = 0.2
"""Time for the hosts to answer, so that the first record has them all."""
BATCH_S = 0.02
LEAVING_S = 1.0
"""How long an NCP with next hops still forwards once it is drained, while the others turn away from them."""
CAPACITY_HYSTERESIS = 0.1
"""The share of its links that an NCP must regain, beyond the floor, before its alarm clears."""


class HostSide:
    def __init__(
        self,
        context: Context,
        programmer: Programmer,
        config: BoxConfig,
        limits: Limits,
        fabric: FabricSide,
        warm: bool,
    ) -> None:
        self._context = context
        self._programmer = programmer
        self._config = config
        self._fabric = fabric
        self._own = config.switch_id
        self.router = Router(context, programmer, config, limits)
        self.routes = self.router.own
        self.directory = Directory(context, programmer, self.router, config)
        self.neighbors = NeighborTable(context, config)
        self._next_hops = NextHopWatch(context, self.neighbors, config.slot.name)
        self.lldp = LldpNeighbors(context, config)
        self._punts = PuntHandler(context, programmer, self.neighbors, self.lldp)
        self._chunks: tuple[Chunk, ...] = ()
        self._status = NcpStatus()
        """As last published, like `_chunks`."""
        self._programmed: frozenset[NextHop] = frozenset()
        self._lost: frozenset[NextHop] = frozenset()
        self.drain_holds: list[Callable[[], bool]] = []
        """While one of these is true, a drained NCP stays in the fabric."""
        self._leaving_s = NEVER
        self._batch_s = NEVER
        self._publish_s = context.now_s + FIRST_PUBLISH_S
        self._next_publish_s = -NEVER
        self._published = False
        self._failing = False
        self._working = 0
        self._had_capacity = warm
        if warm:
            self.directory.inherit()
            self.neighbors.inherit(programmer.tables.neighbors.get(BlockKey(self._own), ()))
        inherited = as_next_hops(self.neighbors.entries()) if warm else None
        self.border = Border(context, config, self.routes, self.neighbors, inherited)
        self._program_ports()
        self._program_neighbors()
        for port in config.ports:
            self.port_changed(PortChanged(port, port in context.ports_up))

    def handlers(self) -> dict[type, Callable[[Any], None]]:
        return {
            InbandMessage: self.directory.receive,
            InbandEcho: self.router.ncp_watch.echoed,
            HostFrame: self._frame,
            RoutedPacket: self._punts.routed,
            PortChanged: self.port_changed,
            PfcStorm: lambda storm: self._storm_alarm(storm.port),
            **self.border.handlers(),
        }

    def _frame(self, punted: HostFrame) -> None:
        if not self.border.relays(punted):
            self._punts.frame(punted)

    def configure(self, config: BoxConfig) -> None:
        old, self._config = self._config, config
        self.router.configure(config)
        self.directory.configure(config)
        self.neighbors.configure(config)
        self.lldp.configure(config)
        self.border.configure(config)
        self._program_ports()
        self._program_neighbors()
        for port in old.ports.keys() - config.ports.keys():
            self._storm_alarm(port)
        if config.drained != old.drained:
            leaving = config.drained and self.routes.next_hops
            self._leaving_s = self._context.now_s + LEAVING_S if leaving else NEVER
        if self._published and any(
            port.vrf != old.ports.get(name, port).vrf for name, port in config.ports.items()
        ):
            # Its hosts are cut off until the others hear of it, and jobs may start one right after another.
            self._publish_s = min(self._publish_s, self._context.now_s + BATCH_S)
        self._publish_soon()

    @property
    def holds_drain(self) -> bool:
        return self._context.now_s < self._leaving_s < NEVER or self.border.holds_drain()

    def port_changed(self, event: PortChanged) -> None:
        self.neighbors.port_changed(event.port, event.up)
        self.lldp.port_changed(event.port, event.up)
        self.border.port_changed(event.port)
        self._storm_alarm(event.port)

    def _program_ports(self) -> None:
        config, programmer = self._config, self._programmer
        programmer.set(Table.QOS, 0, config.qos)
        programmer.replace_table(Table.PORTS, {name: port.host_port for name, port in config.ports.items()})
        ports = sorted(config.ports.values(), key=lambda port: port.system_port)
        voqs = config.plan.voqs_per_port
        system_ports = tuple(
            SystemPort(port.system_port, port.name, port.speed_gbps, port.mtu, port.vrf, voqs, port.ecn)
            for port in ports
        )
        programmer.set(Table.SYSTEM_PORTS, BlockKey(self._own), system_ports or None)
        peering = {peer.port for peer in config.bgp.peers} if config.bgp else set()
        interfaces = (port.interface(strict_source=port.name not in peering) for port in ports)
        programmer.replace_table(Table.ROUTER_INTERFACES, {each.port: each for each in interfaces})
        subnets = tuple(
            Route(port.vrf, prefix, port.system_port)
            for port in ports
            for prefix in dict.fromkeys(subnet.prefix for subnet in self.neighbors.subnets[port.name])
        )
        self.routes.configure(subnets, config.static_routes)

    def _program_neighbors(self) -> None:
        self.neighbors.changed, self._batch_s = False, NEVER
        entries = self.neighbors.entries()
        self._programmer.set(Table.NEIGHBORS, BlockKey(self._own), entries or None)
        self._programmed = as_next_hops(entries)
        self._next_hops.review()
        self._tell_router()

    def _tell_router(self) -> None:
        self._lost = self._next_hops.lost
        self.router.set_own_alive(self._programmed - self._lost)

    def _publish_soon(self) -> None:
        if self._publish_s == NEVER:
            self._publish_s = max(self._context.now_s + BATCH_S, self._next_publish_s)

    def publish(self) -> None:
        """The record says what the chip has taken, so that peers never hear of a refused configuration."""
        programmer, config, key = self._programmer, self._config, BlockKey(self._own)
        if self._publish_s > self._context.now_s or not programmer.idle:
            return
        blocks = ((kind, programmer.tables[TABLES[kind]]) for kind in (Kind.SYSTEM_PORTS, Kind.NEIGHBORS))
        self._chunks = (
            *(make_chunk(kind, key, table[key]) for kind, table in blocks if table.get(key)),
            *self.routes.chunks(confirmed=not self._routes_failing()),
        )
        lost, uses = tuple(sorted(self._lost)), tuple(sorted(config.uses))
        if self._offer(NcpStatus(lost, self._shunned, self.routes.learning, uses)):
            self._next_publish_s = self._context.now_s + PUBLISH_INTERVAL_S
        self._publish_s, self._published = NEVER, True

    def _offer(self, status: NcpStatus) -> bool:
        self._status, chunks = status, self._chunks
        self.routes.shunned = status.drained
        if self.routes.next_hops or status.learning or status.uses:
            chunks += (make_chunk(Kind.STATUS, BlockKey(self._own), (status,)),)
        return self.directory.publish(make_record(chunks))

    @property
    def _shunned(self) -> bool:
        """Whether other NCPs are to avoid this one's next hops."""
        return self._config.drained or self.border.returning

    def _publish_losses(self) -> None:
        """They go at once, with nothing else that has changed."""
        status = self._status
        drained = status.drained or self._shunned
        if drained != status.drained or not self._lost.issubset(status.lost):
            self._offer(replace(status, lost=tuple(sorted(self._lost.union(status.lost))), drained=drained))

    def _routes_failing(self) -> bool:
        return any(key in self.routes.unconfirmed for _, key in self._programmer.failed)

    def keepalive_timer(self) -> None:
        self.directory.keepalive_timer()
        self.neighbors.keepalive_timer()
        self.lldp.keepalive_timer()

    @property
    def due_s(self) -> float:
        parts_s = min(self.directory.due_s, self.neighbors.due_s, self._next_hops.due_s, self.router.due_s)
        return min(self._batch_s, self._publish_s, self._leaving_s, self.border.due_s, parts_s)

    @property
    def busy(self) -> bool:
        waiting = min(self._batch_s, self._publish_s, self._leaving_s) != NEVER
        return waiting or self.directory.busy or self.router.busy or self.border.busy

    def process(self) -> None:
        now_s = self._context.now_s
        if self._leaving_s <= now_s:
            self._leaving_s = NEVER
        self.border.process(bool(self._fabric.links.working), self._published and not self.directory.busy)
        if self.routes.next_hops_changed:
            self.routes.next_hops_changed = False
            self._next_hops.watch(self.routes.next_hops)
        self._next_hops.process()
        self.neighbors.process()
        if self.neighbors.changed:
            self._next_hops.review()
            self._batch_s = min(self._batch_s, now_s + BATCH_S)
        if self._batch_s <= now_s:
            self._program_neighbors()
            self._publish_soon()
        elif not self._next_hops.lost <= self._lost:
            self._tell_router()
        self.router.process(self._fabric.reach)
        failed = self._programmer.failed
        if failed or self._failing:
            own = BlockKey(self._own)
            failing = any(key == own for _, key in failed) or self._routes_failing()
            self.routes.changed |= self._failing and not failing
            self._failing = failing
        if self.routes.changed or (self._status.drained and not self._shunned):
            self.routes.changed = False
            self._publish_soon()
        links = self._fabric.links
        working = links.working
        if self._published:
            self._publish_losses()
            reach = self._fabric.reach
            if reach is None:
                # Only the chip knows who can be reached, so every slot is tried.
                self.directory.reachable(-1 if links.offered else 0)
                if working & ~self._working:
                    self.directory.probe()
            else:
                self.directory.reachable(reach)
            self.directory.process()
        self._working = working
        self._capacity_alarm(working.bit_count(), links.opening.bit_count())

    def _capacity_alarm(self, count: int, opening: int) -> None:
        context, config, planned = self._context, self._config, self._fabric.links.planned
        floor, total = capacity_floor(config.min_capacity, planned), planned.bit_count()
        if count >= floor:
            self._had_capacity = True
        if not context.alarms and count >= floor:
            return
        box = config.slot.name
        enough = min(total, floor + math.ceil(CAPACITY_HYSTERESIS * total))
        if config.drained or count >= enough:
            context.clear_alarm(AlarmKind.LOW_CAPACITY, box)
        elif (AlarmKind.LOW_CAPACITY, box) in context.alarms or (
            count + opening < floor and (self._had_capacity or not self._fabric.status.starting)
        ):
            text = f"{box} fell below {floor} of its {total} fabric links; the alarm clears at {enough}"
            context.raise_alarm(AlarmKind.LOW_CAPACITY, box, text)

    def _storm_alarm(self, port: str) -> None:
        context = self._context
        classes = context.storms.get(port)
        if classes is None:
            return
        resource = f"{self._config.slot.name}:{port}"
        if not classes or port not in self._config.ports:
            context.clear_alarm(AlarmKind.PFC_STORM, resource)
            return
        name = self.lldp.system_name(port)
        text = (
            f"the host on {resource}{f' ({name})' if name else ''} does not stop sending PFC pauses; "
            "its paused classes are discarded until it does. Check its NIC"
        )
        if (AlarmKind.PFC_STORM, resource) not in context.alarms:
            context.raise_alarm(AlarmKind.PFC_STORM, resource, text)
