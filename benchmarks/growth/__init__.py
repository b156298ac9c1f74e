"""How CPU time and memory grow with boxes, routes and subscribers, from a usual number to ten times it."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.growth import boxes, routes, subscribers


def measure() -> Iterator[Figure]:
    yield from boxes.figures()
    yield from routes.figures()
    yield from subscribers.figures()
