"""What the chips of a fabric hold at one moment, as plain values that can travel as JSON."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from ddcos.fabric.qos.headroom import CABLE_DELAY_S_PER_M
from ddcos.platform.model import Platform
from ddcos.sdk.tables import EcnCurve, LinkSet, PfcThresholds, Qos, ToInterface

if TYPE_CHECKING:
    from ddcos.fabric.plan.planner import Fabric
    from ddcos_lab.hardware import Rack
    from ddcos_lab.hardware.chip.chip import VirtualChip

NOWHERE = -1


class PortSnapshot(msgspec.Struct, frozen=True, array_like=True):
    """A host port that is up."""

    endpoint: str
    box: int
    """An index into `Snapshot.boxes`."""
    system_port: int
    speed_gbps: int
    mtu: int
    cable_m: float
    vrf: str
    pfc: tuple[PfcThresholds, ...]
    ecn: tuple[EcnCurve, ...]


class ChipSnapshot(msgspec.Struct, frozen=True, array_like=True):
    name: str
    platform: Platform
    switch_id: int
    """`NOWHERE` if the chip is off or blank."""
    far_boxes: tuple[int, ...]
    """For each fabric link, the box at its far end, or `NOWHERE` if the link is out of service."""
    far_links: tuple[int, ...]
    cable_m: float
    """The mean length of its fabric cables."""
    reachability: dict[int, LinkSet]
    owners: frozenset[int]
    """The switch ids of the NCPs for whose system ports this chip has VOQs."""
    qos: Qos | None
    number: int = 1
    """Among its box's chips."""

    def link_name(self, link: int) -> str:
        return f"{self.name.partition(':')[0]}:{self.platform.layout.chip_link_name(self.number, link)}"

    @property
    def is_ncp(self) -> bool:
        return self.platform.kind == "ncp"


class Snapshot(msgspec.Struct, frozen=True, dict=True):
    name: str
    boxes: tuple[ChipSnapshot, ...]
    ports: tuple[PortSnapshot, ...]
    """In the order of boxes, then cages, then channels."""
    intent: dict[str, Any] = {}
    """Gives users' names their meaning. No figure comes from it."""
    shared: frozenset[tuple[str, str]] = frozenset()
    """Each routing table, with each other one to whose subnets the chips give it routes."""

    @cached_property
    def plan(self) -> "Fabric":
        from ddcos.fabric.loader import parse_intent
        from ddcos.fabric.plan.planner import Fabric

        return Fabric(parse_intent(self.intent))

    def port_numbers(self) -> dict[str, int]:
        return {port.endpoint: number for number, port in enumerate(self.ports)}


def read_snapshot(rack: "Rack", fabric: "Fabric | None" = None) -> Snapshot:
    numbers = {box: number for number, box in enumerate(rack.chips)}
    chips = list(rack.chips.values())
    ports = [port for number, chip in enumerate(chips) for port in _ports(chip, number)]
    name, intent = (fabric.name, fabric.intent.document()) if fabric else ("", {})
    boxes = tuple(_box(chip, numbers) for chip in chips)
    return Snapshot(name, boxes, tuple(ports), intent, _shared(chips, ports))


def _shared(chips: list["VirtualChip"], ports: list[PortSnapshot]) -> frozenset[tuple[str, str]]:
    """Each table is read on one chip that has a port in it."""
    witnesses = {port.vrf: port.box for port in ports}
    return frozenset(
        (key.vrf, target.vrf)
        for box in (set(witnesses.values()) if len(witnesses) > 1 else ())
        for key, page in chips[box].tables.fib.items()
        if witnesses.get(key.vrf) == box
        for target, _ in page.routes
        if isinstance(target, ToInterface) and target.vrf != key.vrf
    )


def _box(chip: "VirtualChip", numbers: dict[str, int]) -> ChipSnapshot:
    fars = [end.far if chip.in_service >> end.index & 1 and not end.mute else None for end in chip.links]
    delays_s = [end.cable.delay_s for end in chip.links if end.far]
    return ChipSnapshot(
        name=chip.name,
        platform=chip.platform,
        switch_id=chip.identity.switch_id if chip.identity else NOWHERE,
        far_boxes=tuple(numbers[far.chip.name] if far else NOWHERE for far in fars),
        far_links=tuple(far.index if far else NOWHERE for far in fars),
        cable_m=_metres(chip, sum(delays_s) / max(1, len(delays_s))),
        reachability=chip.reachability(),
        owners=frozenset(key[0] for key in chip.tables.system_ports),
        qos=chip.tables.qos.get(0),
        number=chip.number,
    )


def _ports(chip: "VirtualChip", box: int) -> list[PortSnapshot]:
    entries = sorted(chip.tables.ports.values(), key=lambda entry: (entry.cage, entry.channel))
    return [
        PortSnapshot(
            f"{chip.name}:{entry.name}",
            box,
            entry.system_port,
            entry.speed_gbps,
            entry.mtu,
            _metres(chip, wire.delay_s),
            chip.tables.router_interfaces[entry.name].vrf,
            entry.pfc,
            entry.ecn,
        )
        for entry in entries
        if (wire := chip.wires.get(entry.name)) and wire.port
    ]


def _metres(chip: "VirtualChip", delay_s: float) -> float:
    return round(delay_s / chip.world.stretch / CABLE_DELAY_S_PER_M, 3)
