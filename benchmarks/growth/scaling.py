"""Turns costs at three sizes into a cost per unit at two of them, and the ratio between the two."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import psutil

from benchmarks import labs
from benchmarks.figures import Figure

_NOTE = (
    "Growth, on virtual chips: a cost 'per' box, route or subscriber is what each adds to the smallest "
    "fabric, or to none, so its ratio is 1 if the cost grows in proportion. Any other cost is a total, and "
    "its ratio is 1 if it does not grow at all."
)


class Cost(NamedTuple):
    name: str
    value: float
    unit: str
    total: bool = False
    """It is shown whole, since a size should make little difference to it."""
    ratio_at_most: float | None = None


class Sizes(NamedTuple):
    least: int
    """What is spent here is spent at any size, and would hide the growth."""
    usual: int
    tenfold: int


def cpu_ms(of: Sequence[psutil.Process], work: Callable[[], object]) -> float:
    before_s = labs.cpu_s(of)
    work()
    return 1000 * (labs.cpu_s(of) - before_s)


def growth(one: str, many: str, sizes: Sizes, costs_at: Callable[[int], Sequence[Cost]]) -> Iterator[Figure]:
    """`one` and `many` name what is counted."""
    for least, *costs in zip(*map(costs_at, sizes), strict=True):
        name, values = f"growth: {least.name}" + ("" if least.total else f" per {one}"), []
        for size, cost in zip(sizes[1:], costs, strict=True):
            values.append(cost.value if cost.total else (cost.value - least.value) / (size - sizes.least))
            yield Figure(f"{name}, {size:,} {many}", values[-1], cost.unit, note=_NOTE)
        if min(values) > 0:  # otherwise noise has swamped the cost, as the figures above show
            ratio = f"{name}, {sizes.tenfold:,} ÷ {sizes.usual:,}"
            yield Figure(ratio, values[1] / values[0], "×", at_most=least.ratio_at_most)
