"""What a chaos run holds the fabric to, and how it reports a breach."""

import enum
from typing import NamedTuple


class Invariant(enum.StrEnum):
    CABLING = "cabling"
    """Only a planned, working, undrained cable is in service, and every such cable is."""
    CONVERGENCE = "convergence"
    """Each spray set is the oracle's."""
    RECORDS = "records"
    """NCPs with a path between them hold each other's true record; a box long gone is forgotten."""
    ROUTES = "routes"
    """Each FIB is the oracle's."""
    FLOOR = "floor"
    """Links with errors are isolated, but never below the capacity floor; an NCP below it says so."""
    MONOTONIC = "monotonic"
    """No record replaces a newer one."""
    DELIVERY = "delivery"
    """Frames arrive wherever a path exists: once, whole and in order. All are accounted for."""
    ISOLATION = "isolation"
    """No packet leaves by a port of a tenant that the one by which it came in must not reach."""
    ALARMED = "alarmed"
    """While pings between sound hosts are lost for longer than a stated time, an alarm stands."""
    QUIET = "quiet"
    """A settled fabric writes nothing and sends only keepalives and digests."""
    HITLESS = "hitless"
    """An agent's restart writes nothing."""
    LIVENESS = "liveness"
    """The fabric settles, and no agent fails."""


class Violation(NamedTuple):
    invariant: Invariant
    text: str

    def __str__(self) -> str:
        return f"{self.invariant}: {self.text}"
