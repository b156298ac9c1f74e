"""The fewest steps from the cables that are plugged in to those that should be.

The two sets of cables together form alternating paths and rings. Any exchange that puts one cable right
shortens its path or ring by one, and the last exchange of a ring puts two right; no step can do more. So
the order is free, and is used to keep an exchange within one box wherever that is possible.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ddcos.fabric.intent.selectors import Endpoint

Action = Literal["exchange", "remove", "connect"]
Pair = tuple[Endpoint, Endpoint]

_FIXES = {
    "exchange": "exchange {} and {}",
    "remove": "remove the cable between {} and {}",
    "connect": "connect {} to {}",
}


class RepairStep(NamedTuple):
    action: Action
    ends: tuple[str, str]
    why: str

    @property
    def fix(self) -> str:
        return _FIXES[self.action].format(*self.ends)


@dataclass(slots=True)
class Plugs:
    """What is in each port. A port that is neither in `far` nor `unknown` is dark."""

    far: dict[Endpoint, Endpoint] = field(default_factory=dict)
    """Both ends of every cable that has been identified."""
    unknown: set[Endpoint] = field(default_factory=set)
    outside: dict[Endpoint, str] = field(default_factory=dict)
    """Ends on equipment that is not ours, where no plug is moved, with what to call each."""

    def name(self, end: Endpoint) -> str:
        return self.outside.get(end) or str(end)

    def add_outside(self, name: str) -> Endpoint:
        """A new end, distinct from any other of the same name."""
        end = Endpoint("~outside", str(len(self.outside)))
        self.outside[end] = name
        return end

    def join(self, one: Endpoint, other: Endpoint) -> None:
        self.far[one], self.far[other] = other, one

    def is_dark(self, end: Endpoint) -> bool:
        return end not in self.far and end not in self.unknown

    def exchange(self, port: Endpoint, holder: Endpoint) -> None:
        """`holder` has an identified cable, which does not lead to `port`."""
        displaced = self.far.pop(port, None)
        self.join(port, self.far.pop(holder))
        if displaced:
            self.join(holder, displaced)
        elif port in self.unknown:
            self.unknown ^= {port, holder}


class Repair(NamedTuple):
    steps: list[RepairStep]
    """To be done in this order."""
    unknown: list[Pair]
    """Wanted cables of which nothing can be said."""
    unlisted: list[Pair]
    """Cables that touch no wanted port."""


def repair(wanted: Sequence[Pair], seen: Plugs) -> Repair:
    """Each wanted cable has the end nearer the hosts first, which is where plugs are moved by preference."""
    listed = {end for pair in wanted for end in pair}
    unlisted = [(a, b) for a, b in seen.far.items() if a < b and a not in listed and b not in listed]
    plugs = Plugs(dict(seen.far), set(seen.unknown), seen.outside)
    wrong = [pair for pair in wanted if plugs.far.get(pair[0]) != pair[1]]
    sides = wrong, [(upper, lower) for lower, upper in wrong]
    nearness: tuple[Callable[[Endpoint, Endpoint], bool], ...] = (
        lambda port, holder: port.box == holder.box,
        lambda port, holder: port.box.partition("-")[0] == holder.box.partition("-")[0],
        lambda port, holder: True,
    )
    steps = [step for near in nearness for side in sides for step in _exchanges(side, plugs, near)]
    wrong = [pair for pair in wrong if plugs.far.get(pair[0]) != pair[1]]
    settled = listed.difference(*wrong).union(*unlisted)
    for one, other in plugs.far.items():
        if one < other and one not in settled:
            steps.append(RepairStep("remove", (plugs.name(one), plugs.name(other)), "it is not in the plan"))
    unknown = []
    for one, other in wrong:
        if one in plugs.unknown and other in plugs.unknown:
            unknown.append((one, other))
        else:
            dark = plugs.is_dark(one) or plugs.is_dark(other)
            why = "there is no light: the cable is missing, loose or broken" if dark else "the plan has it"
            steps.append(RepairStep("connect", (plugs.name(one), plugs.name(other)), why))
    return Repair(steps, unknown, unlisted)


def _exchanges(
    wrong: Sequence[Pair], plugs: Plugs, near: Callable[[Endpoint, Endpoint], bool]
) -> Iterator[RepairStep]:
    for port, far in wrong:
        holder = plugs.far.get(far)
        if (
            holder
            and holder != port
            and near(port, holder)
            and plugs.outside.keys().isdisjoint((port, holder))
        ):
            why = f"the cable from {plugs.name(far)} is in {holder}, and belongs in {port}"
            first, second = sorted((port, holder), key=lambda end: (end.box, len(end.port), end.port))
            yield RepairStep(
                "exchange", (str(first), str(second)), why + ", which is dark" * plugs.is_dark(port)
            )
            plugs.exchange(port, holder)
