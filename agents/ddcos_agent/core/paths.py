"""Candidate routes, as NCPs tell each other of them and as the RIB ranks them."""

import enum
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple
from weakref import WeakValueDictionary

from msgspec import Meta

from ddcos.sdk.fib import locate_prefix
from ddcos.sdk.tables import NO_PORT, Entry, FibKey, NextHop

ROUTE_PARTS = 64

_Unsigned = Annotated[int, Meta(ge=0, lt=1 << 32)]


class Route(Entry, frozen=True):
    """One way to a prefix, out of one of the owner's ports. Several ways to one prefix make ECMP."""

    vrf: str
    prefix: str
    system_port: int
    via: str | None = None
    """The next hop's address, or None for the port's own subnet."""


def route_part(prefix: str) -> int:
    """The part that holds a static route, so that one change rewrites few. Subnets are in part 0."""
    return 1 + zlib.crc32(prefix.encode()) % ROUTE_PARTS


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


class RoutePath(Entry, frozen=True):
    """One way to a prefix, out of one of its owner's ports."""

    protocol: Protocol
    next_hop: NextHop | None
    """None discards. That of a subnet has no address."""
    rank: BgpRank | None = None


class InheritedPath(RoutePath, frozen=True):
    """What the chip did before a restart. It stands in for its owner's paths until they are heard again."""

    beside: tuple[NextHop, ...] = ()
    """All the next hops that shared the traffic."""


PathMasks = tuple[tuple[RoutePath, int], ...]
"""Each path with the mask of its prefixes. A prefix may have several."""


class RoutePage:
    """One NCP's paths to the prefixes of one page of the FIB. Equal ones are one object: see `route_page`."""

    __slots__ = ("__weakref__", "forwarded", "key", "learned", "next_hops", "owner", "paths", "place")

    def __init__(self, owner: int, key: FibKey, paths: PathMasks) -> None:
        self.owner = owner
        self.key = key
        self.place = key[1:]
        """Which prefixes these are, in whatever tenant."""
        self.paths = paths
        self.forwarded = self.learned = 0
        for path, mask in paths:
            self.forwarded |= mask if path.next_hop else 0
            self.learned |= mask if path.protocol is Protocol.BGP else 0
        hops = (path.next_hop for path, _ in paths if path.protocol is not Protocol.CONNECTED)
        self.next_hops = tuple(dict.fromkeys(filter(None, hops)))


_pages: WeakValueDictionary[tuple[int, FibKey, PathMasks], RoutePage] = WeakValueDictionary()


def route_page(owner: int, key: FibKey, masks: Mapping[RoutePath, int]) -> RoutePage:
    content = owner, key, tuple(sorted(masks.items(), key=_order))
    return _pages.get(content) or _pages.setdefault(content, RoutePage(*content))


def _order(item: tuple[RoutePath, int]) -> tuple[object, ...]:
    path, mask = item
    return mask, path.protocol, path.rank or (), (path.next_hop,) if path.next_hop else ()


def route_pages(owner: int, routes: Iterable[Route]) -> tuple[RoutePage, ...]:
    """Of subnets and static routes. Raises ValueError for one that has no prefix."""
    pages: defaultdict[FibKey, defaultdict[RoutePath, int]] = defaultdict(lambda: defaultdict(int))
    for route in routes:
        key, bit = locate_prefix(route.vrf, route.prefix)
        pages[key][_path(route.vrf, route.system_port, route.via)] |= 1 << bit
    return tuple(route_page(owner, key, masks) for key, masks in pages.items())


@lru_cache(maxsize=1 << 12)
def _path(vrf: str, system_port: int, via: str | None) -> RoutePath:
    if system_port == NO_PORT:
        return RoutePath(Protocol.STATIC, None)
    return RoutePath(Protocol.STATIC if via else Protocol.CONNECTED, NextHop(vrf, system_port, via or ""))
