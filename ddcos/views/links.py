"""What a box's state says of its links: how they are named, and which belong to a chip that is lost."""

from collections.abc import Iterable, Mapping

from ddcos.fabric.plan.topology import PlannedBox
from ddcos.platform.port_names import CAGE_LANES, FabricLayout, fabric_layout
from ddcos.views.state import BoxState, LinkReading

_BLINDING = ("chip-lost", "agent-failed")


def naming(in_lanes: bool) -> FabricLayout:
    """A layout that names cages, halves and links rightly, but knows nothing of chips."""
    return fabric_layout("1" * (CAGE_LANES if in_lanes else 1))


def naming_of(links: Iterable[str]) -> FabricLayout:
    return naming("." in next(iter(links), ""))


def chip_number(resource: str) -> int | None:
    """Of `BOX:chip2`."""
    number = resource.partition(":chip")[2]
    return int(number) if number.isdecimal() else None


def lost_chips(state: BoxState) -> set[int]:
    """Of a box with several. What it says of their links is history."""
    return {number for kind, name in state.alarms if kind in _BLINDING and (number := chip_number(name))}


def current_links(box: PlannedBox, state: BoxState) -> Mapping[str, LinkReading]:
    """Those of which a box's word is not history."""
    if box.platform.chips == 1 or not (lost := lost_chips(state)):
        return state.links if state.sees_chip else {}
    chip_of = box.layout.on_chip
    return {
        port: link for port, link in state.links.items() if chip_of(box.layout.links(port)[0])[0] not in lost
    }
