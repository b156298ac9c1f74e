"""The one rule by which the blocks of all owners merge into a forwarding decision.

- The longest prefix wins. For one prefix, a subnet beats every static route.
- Equal static routes merge into ECMP over those whose next hop is resolved and whose owner is in reach.
- Of conflicting subnets, the lowest system port that has the neighbour wins, or else the lowest.
- A neighbour counts only on the port of the route that leads to it.

Nothing depends on the order of writes, so every chip picks the same winner, and withdrawing it promotes
the survivor. Indexes are cached by content: chips whose tables are equal share them.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from ipaddress import ip_network
from typing import Any, NamedTuple, TypeVar

from ddcos.base.cache import AgingCache
from ddcos.packets.ip import address_bytes
from ddcos.sdk import tables
from ddcos.sdk.fib import PAGE_BITS, PAGE_PREFIXES, prefix_text, targets
from ddcos.sdk.tables import (
    BlockKey,
    FibKey,
    FibPage,
    Neighbor,
    Route,
    SystemPort,
    Tables,
    Target,
    ToGroup,
    ToInterface,
    ToNextHop,
)

_K = TypeVar("_K")
_V = TypeVar("_V")
_CACHED_MERGES = 3
"""Chips mostly agree, or are a change apart. Each merge of a pod takes megabytes."""


class Prefix(NamedTuple):
    vrf: str
    address_bits: int
    length: int
    network: int
    """The prefix's leading bits alone."""


class OwnedPort(NamedTuple):
    owner: int
    port: SystemPort


class NextHop(NamedTuple):
    route: Route
    neighbor: Neighbor | None
    """None while unresolved. A packet for such an address in a subnet goes to the owner's agent."""
    owner: int | None
    """The switch id that cells are sent to. None, like `port`, when the system port is not programmed."""
    port: SystemPort | None


def block_cache(make: Callable[[_K], _V]) -> AgingCache[_K, _V]:
    """A block can take megabytes, so those that were replaced are let go within minutes."""
    return AgingCache(make, limit=8192, fewest_new=16)


@lru_cache(maxsize=1 << 14)  # one changed route has its whole block read again
def prefix_key(vrf: str, prefix: str) -> Prefix:
    network = ip_network(prefix)
    bits, length = network.max_prefixlen, network.prefixlen
    return Prefix(vrf, bits, length, int(network.network_address) >> bits - length)


@block_cache
def _route_keys(block: tuple[Route, ...]) -> tuple[Prefix, ...]:
    keys = []
    for route in block:
        if route.via is not None:
            address_bytes(route.via)
        keys.append(prefix_key(route.vrf, route.prefix))
    return tuple(keys)


@block_cache
def _neighbor_keys(block: tuple[Neighbor, ...]) -> tuple[tuple[str, bytes, int], ...]:
    return tuple((entry.vrf, address_bytes(entry.address), entry.system_port) for entry in block)


def route_keys(block: tuple[Route, ...]) -> tuple[Prefix, ...]:
    """Raises ValueError for an entry that no chip could hold."""
    return _route_keys[block]


def neighbor_keys(block: tuple[Neighbor, ...]) -> tuple[tuple[str, bytes, int], ...]:
    """Raises ValueError for an entry that no chip could hold."""
    return _neighbor_keys[block]


class _RouteIndex(NamedTuple):
    candidates: dict[Prefix, tuple[Route, ...]]
    lengths: dict[tuple[str, int], list[int]]
    """By VRF and address size, longest first."""


@lru_cache(maxsize=_CACHED_MERGES)
def _merge_routes(blocks: frozenset[tuple[Route, ...]]) -> _RouteIndex:
    candidates: dict[Prefix, tuple[Route, ...]] = {}
    for block in blocks:
        for key, route in zip(route_keys(block), block, strict=True):
            candidates[key] = (*candidates.get(key, ()), route)
    for key, routes in candidates.items():
        if len(routes) > 1:
            best = {route for route in routes if route.via is None} or set(routes)
            candidates[key] = tuple(sorted(best, key=lambda route: (route.system_port, route.via or "")))
    lengths: dict[tuple[str, int], list[int]] = {}
    for vrf, bits, length in sorted({key[:3] for key in candidates}, reverse=True):
        lengths.setdefault((vrf, bits), []).append(length)
    return _RouteIndex(candidates, lengths)


@lru_cache(maxsize=_CACHED_MERGES)
def _merge_neighbors(blocks: frozenset[tuple[Neighbor, ...]]) -> dict[tuple[str, bytes, int], Neighbor]:
    merged: dict[tuple[str, bytes, int], Neighbor] = {}
    for block in blocks:
        for key, entry in zip(neighbor_keys(block), block, strict=True):
            rival = merged.setdefault(key, entry)
            if rival is not entry and (entry.encap_index, entry.mac) < (rival.encap_index, rival.mac):
                merged[key] = entry
    return merged


@lru_cache(maxsize=_CACHED_MERGES)
def _merge_ports(blocks: frozenset[tuple[BlockKey, tuple[SystemPort, ...]]]) -> dict[int, OwnedPort]:
    lowest_last = sorted(blocks, key=lambda item: item[0], reverse=True)
    return {port.id: OwnedPort(key.owner, port) for key, block in lowest_last for port in block}


class Rib:
    """The routing table that one chip's tables make, as they stood when this was made."""

    def __init__(self, tables: Tables) -> None:
        self._routes = _merge_routes(frozenset(tables.routes.values()))
        self._neighbors = _merge_neighbors(frozenset(tables.neighbors.values()))
        self._ports = _merge_ports(frozenset(tables.system_ports.items()))

    def system_port(self, system_port: int) -> OwnedPort | None:
        return self._ports.get(system_port)

    def routes(self) -> Iterator[tuple[Route, ...]]:
        """For each prefix, in order, its subnets or else its static routes, lowest system port first."""
        return (self._routes.candidates[key] for key in sorted(self._routes.candidates))

    def matching(self, vrf: str, address: str | bytes) -> tuple[Route, ...]:
        """The candidate routes for the longest prefix that holds an address, resolved or not."""
        packed = address_bytes(address) if isinstance(address, str) else address
        bits, value = 8 * len(packed), int.from_bytes(packed)
        for length in self._routes.lengths.get((vrf, bits), ()):
            if routes := self._routes.candidates.get(Prefix(vrf, bits, length, value >> bits - length)):
                return routes
        return ()

    def lookup(
        self, vrf: str, address: str | bytes, reaches: Callable[[int], bool] | None = None
    ) -> tuple[NextHop, ...]:
        """A packet's next hops: none without a route, several for ECMP.

        `reaches` says whether the chip has a way to a switch id; ECMP avoids the owners that it lacks.
        """
        packed = address_bytes(address) if isinstance(address, str) else address
        return self._choose(self.matching(vrf, packed), packed, reaches)

    def candidates(self, vrf: str, prefix: str) -> tuple[Route, ...]:
        """The candidate routes for exactly this prefix."""
        return self._routes.candidates.get(prefix_key(vrf, prefix), ())

    def next_hops(self, vrf: str, prefix: str) -> tuple[NextHop, ...]:
        """`lookup` for this prefix's first address, as if there were no longer prefix."""
        return self._choose(self.candidates(vrf, prefix), address_bytes(prefix.partition("/")[0]), None)

    def neighbor(self, vrf: str, address: str, system_port: int) -> Neighbor | None:
        return self._neighbors.get((vrf, address_bytes(address), system_port))

    def _choose(
        self, routes: tuple[Route, ...], packed: bytes, reaches: Callable[[int], bool] | None
    ) -> tuple[NextHop, ...]:
        hops = tuple(self._resolve(route, packed) for route in routes)
        if len(hops) <= 1:
            return hops
        usable = tuple(hop for hop in hops if hop.neighbor and hop.port) or hops
        if hops[0].route.via is None:
            return usable[:1]
        near = tuple(hop for hop in usable if reaches and hop.owner is not None and reaches(hop.owner))
        return near or usable

    def _resolve(self, route: Route, destination: bytes) -> NextHop:
        address = destination if route.via is None else address_bytes(route.via)
        neighbor = self._neighbors.get((route.vrf, address, route.system_port))
        owner, port = self._ports.get(route.system_port) or (None, None)
        return NextHop(route, neighbor, owner, port)


class Match(NamedTuple):
    key: FibKey
    bit: int
    target: Target

    @property
    def prefix(self) -> str:
        return prefix_text(self.key, self.bit)


class Way(NamedTuple):
    """Where a target sends a packet."""

    vrf: str
    system_port: int
    via: str | None
    """None in a subnet."""
    neighbor: Neighbor | None
    owner: int | None
    """The switch id that cells are sent to. None, like `port`, when the system port is not programmed."""
    port: SystemPort | None


_targets: AgingCache[FibPage, dict[int, Target]] = AgingCache(targets, limit=4096, fewest_new=64)


class Forwarding:
    """Looks up in a chip's tables. Make another after a change to their system ports or neighbours."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    @cached_property
    def _neighbors(self) -> dict[tuple[str, bytes, int], Neighbor]:
        return _merge_neighbors(frozenset(self._tables.neighbors.values()))

    @cached_property
    def _ports(self) -> dict[int, OwnedPort]:
        return _merge_ports(frozenset(self._tables.system_ports.items()))

    def system_port(self, system_port: int) -> OwnedPort | None:
        return self._ports.get(system_port)

    def neighbor(self, vrf: str, address: str | bytes, system_port: int) -> Neighbor | None:
        return self._neighbors.get((vrf, _packed(address), system_port))

    def match(self, vrf: str, address: str | bytes) -> Match | None:
        """The longest prefix that holds an address."""
        packed = _packed(address)
        bits, leading = 8 * len(packed), int.from_bytes(packed)
        fib: dict[Any, FibPage] = self._tables.fib  # a plain tuple finds the same page, and is made faster
        for length in range(bits, -1, -1):
            if page := fib.get(key := (vrf, bits, length, leading >> PAGE_BITS)):
                target = _targets[page].get(leading % PAGE_PREFIXES)
                if target is not None:
                    return Match(FibKey(*key), leading % PAGE_PREFIXES, target)
            leading >>= 1
        return None

    def ways(self, target: Target, destination: str | bytes) -> list[Way]:
        """None for a discard route, and several for ECMP, whether or not they work."""
        if isinstance(target, ToInterface):
            return [self._way(target.vrf, target.system_port, None, destination)]
        return [
            self._way(hop.vrf, hop.system_port, hop.address, hop.address) for hop in self.next_hops(target)
        ]

    def next_hops(self, target: Target) -> list[tables.NextHop]:
        held = self._tables
        if isinstance(target, ToGroup):
            group = held.next_hop_groups.get(target.id)
            members = group.members if group else ()
        else:
            members = (target.id,) if isinstance(target, ToNextHop) else ()
        return [held.next_hops[member] for member in members if member in held.next_hops]

    def _way(self, vrf: str, system_port: int, via: str | None, address: str | bytes) -> Way:
        owner, port = self._ports.get(system_port) or (None, None)
        return Way(vrf, system_port, via, self.neighbor(vrf, address, system_port), owner, port)


def _packed(address: str | bytes) -> bytes:
    return address_bytes(address) if isinstance(address, str) else address
