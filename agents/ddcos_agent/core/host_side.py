"""The host side of an NCP: its ports and their entries, its own record, and the alarms of an NCP alone."""

import math
from collections.abc import Callable
from typing import Any

from ddcos.sdk.events import HostFrame, InbandMessage, PfcStorm, PortChanged, RoutedPacket
from ddcos.sdk.tables import ROUTE_PARTS, BlockKey, Route, SystemPort, Table
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.directory.directory import Directory
from ddcos_agent.core.directory.records import Chunk, make_chunk, make_record
from ddcos_agent.core.fabric.health import capacity_floor
from ddcos_agent.core.fabric.side import FabricSide
from ddcos_agent.core.l3.lldp import LldpNeighbors
from ddcos_agent.core.l3.neighbors import NeighborTable
from ddcos_agent.core.l3.punts import PuntHandler
from ddcos_agent.core.programmer import Programmer
from ddcos_agent.core.views import AlarmKind

PUBLISH_INTERVAL_S = 1.0
FIRST_PUBLISH_S = 0.2
"""Time for the hosts to answer, so that the first record has them all."""
BATCH_S = 0.02
CAPACITY_HYSTERESIS = 0.1
"""The share of its links that an NCP must regain, beyond the floor, before its alarm clears."""


class HostSide:
    def __init__(
        self, context: Context, programmer: Programmer, config: BoxConfig, fabric: FabricSide, warm: bool
    ) -> None:
        self._context = context
        self._programmer = programmer
        self._config = config
        self._fabric = fabric
        self._own = config.switch_id
        self.directory = Directory(context, programmer, config)
        self.neighbors = NeighborTable(context, config)
        self.lldp = LldpNeighbors(context, config)
        self._punts = PuntHandler(context, programmer, self.neighbors, self.lldp)
        self._blocks: dict[tuple[Table, BlockKey], Chunk] = {}
        self._keys = [(table, BlockKey(self._own)) for table in (Table.SYSTEM_PORTS, Table.NEIGHBORS)]
        self._keys += [(Table.ROUTES, BlockKey(self._own, part)) for part in range(ROUTE_PARTS + 1)]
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
        self._program_ports()
        self._program_neighbors()
        for port in config.ports:
            self.port_changed(PortChanged(port, port in context.ports_up))

    def handlers(self) -> dict[type, Callable[[Any], None]]:
        return {
            InbandMessage: self.directory.receive,
            HostFrame: self._punts.frame,
            RoutedPacket: self._punts.routed,
            PortChanged: self.port_changed,
            PfcStorm: lambda storm: self._storm_alarm(storm.port),
        }

    def configure(self, config: BoxConfig) -> None:
        old, self._config = self._config, config
        self.directory.configure(config)
        self.neighbors.configure(config)
        self.lldp.configure(config)
        self._program_ports()
        self._program_neighbors()
        for port in old.ports.keys() - config.ports.keys():
            self._storm_alarm(port)
        self._publish_soon()

    def port_changed(self, event: PortChanged) -> None:
        self.neighbors.port_changed(event.port, event.up)
        self.lldp.port_changed(event.port, event.up)
        self._storm_alarm(event.port)

    def _program_ports(self) -> None:
        config, programmer = self._config, self._programmer
        programmer.set(Table.QOS, 0, config.qos)
        programmer.replace_table(Table.PORTS, dict(config.ports))
        ports = sorted(config.ports.values(), key=lambda port: port.system_port)
        voqs = config.plan.voqs_per_port
        system_ports = tuple(
            SystemPort(port.system_port, port.name, port.speed_gbps, port.mtu, port.vrf, voqs, port.ecn)
            for port in ports
        )
        programmer.set(Table.SYSTEM_PORTS, BlockKey(self._own), system_ports or None)
        subnets = tuple(
            Route(port.vrf, prefix, port.system_port)
            for port in ports
            for prefix in dict.fromkeys(subnet.prefix for subnet in self.neighbors.subnets[port.name])
        )
        programmer.set(Table.ROUTES, BlockKey(self._own), subnets or None)
        for part in range(1, ROUTE_PARTS + 1):
            programmer.set(Table.ROUTES, BlockKey(self._own, part), config.static_routes.get(part) or None)

    def _program_neighbors(self) -> None:
        self.neighbors.changed, self._batch_s = False, NEVER
        self._programmer.set(Table.NEIGHBORS, BlockKey(self._own), self.neighbors.entries() or None)

    def _publish_soon(self) -> None:
        if self._publish_s == NEVER:
            self._publish_s = max(self._context.now_s + BATCH_S, self._next_publish_s)

    def publish(self) -> None:
        """The record says what the chip has taken, so that peers never hear of a refused configuration."""
        if self._publish_s > self._context.now_s or not self._programmer.idle:
            return
        blocks = {}
        for block in self._keys:
            table, key = block
            if entries := self._programmer.tables[table].get(key):
                old = self._blocks.get(block)
                blocks[block] = old if old and old.entries is entries else make_chunk(table, key, entries)
        self._blocks = blocks
        record = make_record(tuple(blocks.values()))
        if self.directory.publish(record):
            self._next_publish_s = self._context.now_s + PUBLISH_INTERVAL_S
        self._publish_s, self._published = NEVER, True

    def keepalive_timer(self) -> None:
        self.directory.keepalive_timer()
        self.neighbors.keepalive_timer()
        self.lldp.keepalive_timer()

    @property
    def due_s(self) -> float:
        return min(self._batch_s, self._publish_s, self.directory.due_s, self.neighbors.due_s)

    @property
    def busy(self) -> bool:
        return self._batch_s != NEVER or self._publish_s != NEVER or self.directory.busy

    def process(self) -> None:
        now_s = self._context.now_s
        self.neighbors.process()
        if self.neighbors.changed and self._batch_s == NEVER:
            self._batch_s = now_s + BATCH_S
        if self._batch_s <= now_s:
            self._program_neighbors()
            self._publish_soon()
        failed = self._programmer.failed
        if failed or self._failing:
            failing = any(block in failed for block in self._keys)
            if self._failing and not failing:
                self._publish_soon()
            self._failing = failing
        links = self._fabric.links
        working = links.working
        if self._published:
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
