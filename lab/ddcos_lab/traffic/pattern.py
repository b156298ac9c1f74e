"""What `lab traffic` keeps running, as a plain value."""

import enum
from dataclasses import dataclass


class PatternShape(enum.StrEnum):
    ALL_TO_ALL = "all-to-all"
    RING = "ring"
    INCAST = "incast"


@dataclass(frozen=True, slots=True)
class TrafficPattern:
    shape: PatternShape
    hosts: tuple[str, ...]
    """The endpoints that send, in the ring's order."""
    target: str | None
    """Of an incast."""
    load: float
    """What a host offers, as a share of its port's speed; in all-to-all, of the slowest port's."""
    dscp: int
