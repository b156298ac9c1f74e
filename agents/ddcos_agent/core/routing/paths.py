"""Candidate routes, as NCPs tell each other of them and as the RIB ranks them."""

import enum
from typing import Annotated, NamedTuple

from msgspec import Meta

from ddcos.sdk.tables import Entry, NextHop

_Unsigned = Annotated[int, Meta(ge=0, lt=1 << 32)]


class Protocol(enum.IntEnum):
    """Where a route comes from. For one prefix, the lower wins."""

    CONNECTED = 0
    STATIC = 1
    BGP = 2


class BgpRank(NamedTuple):
    """What BGP routes are compared by, in this order. MED is always compared, so order cannot matter."""

    local_preference: _Unsigned
    as_path_length: _Unsigned
    origin: _Unsigned
    med: _Unsigned


LAST_RANK = BgpRank(0, (1 << 32) - 1, 0, 0)
"""Worse than that of any route that a peer can send."""


class Path(Entry, frozen=True):
    """One way to a prefix, out of one of its owner's ports."""

    protocol: Protocol
    next_hop: NextHop | None
    """None discards. That of a subnet has no address."""
    rank: BgpRank | None = None
