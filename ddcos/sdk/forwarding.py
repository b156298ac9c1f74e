"""How a chip looks a packet up in its tables: the longest prefix, then the neighbour on that route's port.

Indexes are cached by content, so chips whose tables are equal share them.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

from ddcos.base.cache import AgingCache
from ddcos.packets.ip import address_bytes
from ddcos.sdk.fib import page_bits, prefix_text, targets
from ddcos.sdk.tables import (
    BlockKey,
    FibKey,
    FibPage,
    Neighbor,
    NextHop,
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


class OwnedPort(NamedTuple):
    owner: int
    port: SystemPort


def block_cache(make: Callable[[_K], _V]) -> AgingCache[_K, _V]:
    """A block can take megabytes, so those that were replaced are let go within minutes."""
    return AgingCache(make, limit=8192, fewest_new=16)


@block_cache
def _neighbor_keys(block: tuple[Neighbor, ...]) -> tuple[tuple[str, bytes, int], ...]:
    return tuple((entry.vrf, address_bytes(entry.address), entry.system_port) for entry in block)


def neighbor_keys(block: tuple[Neighbor, ...]) -> tuple[tuple[str, bytes, int], ...]:
    """Raises ValueError for an entry that no chip could hold."""
    return _neighbor_keys[block]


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


_PAGE_BITS = [page_bits(length) for length in range(129)]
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
            within = _PAGE_BITS[length]
            if page := fib.get(key := (vrf, bits, length, leading >> within)):
                bit = leading % (1 << within)
                if (target := _targets[page].get(bit)) is not None:
                    return Match(FibKey(*key), bit, target)
            leading >>= 1
        return None

    def ways(self, target: Target, destination: str | bytes) -> list[Way]:
        """None for a discard route, and several for ECMP, whether or not they work."""
        if isinstance(target, ToInterface):
            return [self._way(target.vrf, target.system_port, None, destination)]
        return [
            self._way(hop.vrf, hop.system_port, hop.address, hop.address) for hop in self.next_hops(target)
        ]

    def next_hops(self, target: Target) -> list[NextHop]:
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
