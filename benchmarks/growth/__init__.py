"""How CPU time and memory grow with routes and subscribers, from a usual number to ten times it."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.growth import compiling, routes, subscribers


def measure() -> Iterator[Figure]:
    yield from compiling.figures()
    yield from routes.figures()
    yield from subscribers.figures()
