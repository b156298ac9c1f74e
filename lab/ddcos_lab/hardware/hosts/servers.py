"""The lab's hosts and their cables: one for each planned host port."""

from collections.abc import Mapping

from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.fabric.qos.headroom import CABLE_DELAY_S_PER_M
from ddcos_lab.hardware.chip.chip import VirtualChip
from ddcos_lab.hardware.hosts.host import GatewayResolver, LabHost, LabHostConfig
from ddcos_lab.hardware.hosts.wire import HostCable


class Servers:
    def __init__(self) -> None:
        self._planned: dict[HostCable, LabHost] = {}
        """By the cable that each should be on, which after a swap is not the one that it is on."""
        self._plugged: dict[HostCable, LabHost] = {}
        self._announcers: dict[VirtualChip, GatewayResolver] = {}
        self._followed: Fabric | None = None

    def host(self, wire: HostCable) -> LabHost:
        return self._plugged[wire]

    def follow(self, fabric: Fabric, chips: Mapping[str, VirtualChip]) -> None:
        priorities = {dscp: each.index for each in fabric.qos.classes for dscp in each.dscp}
        changed = set(fabric.boxes_unlike(self._followed) if self._followed else fabric.boxes)
        self._followed = fabric
        for chip in (chips[box.name] for box in fabric.topology.ncps if box.name in chips):
            if chip.wires and chip.name not in changed:
                continue
            ports = fabric.host_ports(chip.name)
            for name in [name for name in chip.wires if name not in ports]:
                self._remove(chip.wires[name])
            behind: dict[str, list[str]] = {}
            routers: dict[str, set[str]] = {}
            for hop, prefixes in fabric.next_hops(chip.name).items():
                behind.setdefault(hop.port, []).extend(prefixes)
                routers.setdefault(hop.port, set()).add(hop.address)
            for session in bgp.sessions if (bgp := fabric.bgp(chip.name)) else ():
                routers.setdefault(session.port, set()).add(session.address)
            for name, port in ports.items():
                routed = tuple(behind.get(name, ())), frozenset(routers.get(name, ()))
                self._provide(chip, port, _config(port, priorities, *routed))

    def remove(self, chip: VirtualChip) -> None:
        for wire in list(chip.wires.values()):
            self._remove(wire)
        self._announcers.pop(chip, None)

    def swap(self, first: HostCable, second: HostCable) -> None:
        moves = (first, second.sink, self._plugged[second]), (second, first.sink, self._plugged[first])
        for wire in (first, second):
            wire.hand_to(None)
        for wire, sink, host in moves:
            self._plugged[wire] = host
            host.wire, host.announcer = wire, self._announcers[wire.chip]
            host.gateway_macs.clear()
            wire.hand_to(sink)

    def _provide(self, chip: VirtualChip, port: PlannedPort, config: LabHostConfig) -> None:
        delay_s = port.cable_length_m * CABLE_DELAY_S_PER_M * chip.world.stretch
        if wire := chip.wires.get(port.name):
            wire.delay_s = delay_s
            self._planned[wire].reconfigure(config)
            return
        wire = chip.wires[port.name] = HostCable(chip, port.name, delay_s)
        if chip not in self._announcers:
            self._announcers[chip] = GatewayResolver(chip.world)
        self._planned[wire] = self._plugged[wire] = LabHost(wire, config, self._announcers[chip])
        wire.hand_to(self._planned[wire])

    def _remove(self, wire: HostCable) -> None:
        host = self._planned.pop(wire)
        if host.wire is not wire:
            self.swap(wire, host.wire)
        host.stop_storm()
        wire.hand_to(None)
        del self._plugged[wire], wire.chip.wires[wire.name]


def _config(
    port: PlannedPort, priorities: Mapping[int, int], behind: tuple[str, ...], routers: frozenset[str]
) -> LabHostConfig:
    subnets = {version: subnet for version, subnet in ((4, port.ipv4), (6, port.ipv6)) if subnet}
    return LabHostConfig(
        mac="02:1a:" + port.system_port.to_bytes(4).hex(":"),
        addresses={version: subnet.host for version, subnet in subnets.items()},
        gateways={version: subnet.ncp for version, subnet in subnets.items()},
        priorities=priorities,
        name=port.host,
        behind=behind,
        aliases=routers - {subnet.host for subnet in subnets.values()},
    )
