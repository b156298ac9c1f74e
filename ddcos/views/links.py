"""What a box's state says of its links: how they are named, and which belong to a chip that is lost."""

from collections.abc import Iterable

from ddcos.platform.port_names import CAGE_LANES, FabricLayout, fabric_layout
from ddcos.views.state import BoxState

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
    """Of a box with several. It says nothing of their links."""
    return {number for kind, name in state.alarms if kind in _BLINDING and (number := chip_number(name))}
