"""Look-ups across the routing tables, updated entry by entry, so that no change reads a whole table."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

from ddcos.packets.ip import address_bytes
from ddcos.sdk import fib
from ddcos.sdk.forwarding import OwnedPort
from ddcos.sdk.tables import (
    FibKey,
    FibPage,
    Neighbor,
    NextHop,
    Table,
    Tables,
    Target,
    ToGroup,
    ToInterface,
    ToNextHop,
)

_K = TypeVar("_K")
_V = TypeVar("_V")


def host_of(neighbor: Neighbor) -> NextHop:
    return NextHop(neighbor.vrf, neighbor.system_port, neighbor.address)


def _number(address: str | bytes) -> tuple[int, int]:
    packed = address_bytes(address) if isinstance(address, str) else address
    return 8 * len(packed), int.from_bytes(packed)


def _file(lists: dict[_K, list[_V]], key: _K, item: _V, present: bool) -> None:
    if present:
        lists.setdefault(key, []).append(item)
    elif len(lists[key]) > 1:
        lists[key].remove(item)
    else:
        del lists[key]


def _link(sets: dict[_K, set[_V]], key: _K, item: _V, present: bool) -> None:
    if present:
        sets.setdefault(key, set()).add(item)
    elif key in sets:
        sets[key].discard(item)
        if not sets[key]:
            del sets[key]


class RoutingIndex:
    """A host is known by its `NextHop`, whether or not a route uses it as one."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._ports: dict[int, list[OwnedPort]] = {}
        self._neighbors: dict[NextHop, list[Neighbor]] = {}
        self._addresses: list[tuple[int, int, NextHop]] = []
        self._lengths: defaultdict[tuple[str, int], Counter[int]] = defaultdict(Counter)
        self.hosts_on: dict[int, set[NextHop]] = {}
        """By system port, the hosts that have a neighbour."""
        self.next_hop_ids: dict[NextHop, set[int]] = {}
        self.groups_with: dict[int, set[int]] = {}
        self.pages_to: dict[Target, set[FibKey]] = {}

    def note(self, table: Table, key: Any, item: Any, present: bool) -> None:
        """An entry, or one of a block's, has come or gone. What goes must be told first."""
        if table is Table.SYSTEM_PORTS:
            _file(self._ports, item.id, OwnedPort(key.owner, item), present)
        elif table is Table.NEIGHBORS:
            self._note_neighbor(item, present)
        elif table is Table.NEXT_HOPS:
            _link(self.next_hop_ids, item, key, present)
        elif table is Table.NEXT_HOP_GROUPS:
            for member in item.members:
                _link(self.groups_with, member, key, present)
        elif table is Table.FIB:
            self._lengths[key.vrf, key.address_bits][key.length] += 1 if present else -1
            for target, _ in item.routes:
                _link(self.pages_to, target, key, present)

    def _note_neighbor(self, neighbor: Neighbor, present: bool) -> None:
        host = host_of(neighbor)
        known = host in self._neighbors
        _file(self._neighbors, host, neighbor, present)
        if known != (host in self._neighbors):
            _link(self.hosts_on, host.system_port, host, present)
            place = (*_number(host.address), host)
            if present:
                insort(self._addresses, place)
            else:
                del self._addresses[bisect_left(self._addresses, place)]

    def system_ports(self) -> list[int]:
        return list(self._ports)

    def system_port(self, id: int) -> OwnedPort | None:
        return min(self._ports.get(id, ()), key=lambda owned: owned.owner, default=None)

    def neighbor(self, host: NextHop) -> Neighbor | None:
        return min(self._neighbors.get(host, ()), key=lambda each: (each.encap_index, each.mac), default=None)

    def hosts_within(self, key: FibKey, mask: int) -> Iterator[NextHop]:
        """Those, of any tenant, whose address is in one of these prefixes of a page."""
        bits, shift, within = key.address_bits, key.address_bits - key.length, fib.page_bits(key.length)
        first, last = (
            bisect_left(self._addresses, (bits, page << within + shift)) for page in (key.page, key.page + 1)
        )
        for _, value, host in self._addresses[first:last]:
            if mask >> (value >> shift) % (1 << within) & 1:
                yield host

    def lookup(self, vrf: str, address: str | bytes) -> tuple[FibKey, Target] | tuple[None, None]:
        """The longest match, with its page."""
        bits, value = _number(address)
        for length in sorted(+self._lengths.get((vrf, bits), Counter()), reverse=True):
            key, bit = fib.locate(vrf, bits, length, value >> bits - length)
            if target := target_at(self._tables.fib.get(key), bit):
                return key, target
        return None, None

    def hosts_of(self, target: Target | None, destination: str) -> list[NextHop]:
        """Where a packet may go, resolved or not."""
        tables = self._tables
        if isinstance(target, ToInterface):
            return [NextHop(target.vrf, target.system_port, destination)]
        ids: tuple[int, ...] = (target.id,) if isinstance(target, ToNextHop) else ()
        if isinstance(target, ToGroup) and target.id in tables.next_hop_groups:
            ids = tables.next_hop_groups[target.id].members
        return [tables.next_hops[id] for id in ids if id in tables.next_hops]


def target_at(page: FibPage | None, bit: int) -> Target | None:
    return next((target for target, mask in page.routes if mask >> bit & 1), None) if page else None
