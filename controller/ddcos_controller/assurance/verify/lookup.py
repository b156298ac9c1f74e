"""`verify`'s own reading of a FIB. It shares no code with the chips' lookup, so no one bug passes both."""

from collections.abc import Iterable, Iterator, Mapping
from ipaddress import IPv4Network, IPv6Network, ip_interface
from typing import Generic, NamedTuple, TypeVar

from ddcos.sdk.fib import page_bits
from ddcos.sdk.tables import FibKey, FibPage, Tables, Target, ToGroup, ToInterface, ToNextHop

_T = TypeVar("_T")

Network = tuple[int, int, int]
"""The size of its addresses in bits, its first address, and its length."""


class Exit(NamedTuple):
    tenant: str
    system_port: int
    via: str = ""
    """Empty for a subnet."""


def network_of(text: str) -> Network:
    """Of a prefix, an interface's address, or a bare address."""
    network = ip_interface(text).network
    return network.max_prefixlen, int(network.network_address), network.prefixlen


def network_text(network: Network) -> str:
    return str((IPv4Network if network[0] == 32 else IPv6Network)(network[1:]))


class PrefixMap(Generic[_T]):
    def __init__(self, entries: Iterable[tuple[Network, _T]]) -> None:
        self.entries = dict(entries)
        self._lengths = sorted({length for _, _, length in self.entries}, reverse=True)

    def longest(self, network: Network) -> Network | None:
        """Of the entries that hold all of a network."""
        bits, first, longest = network
        for length in self._lengths:
            if length <= longest:
                around = bits, first - first % (1 << bits - length), length
                if around in self.entries:
                    return around
        return None


def fib_entries(pages: Mapping[FibKey, FibPage]) -> Iterator[tuple[Network, Target]]:
    for (_, bits, length, number), page in pages.items():
        size, first = 1 << bits - length, number << page_bits(length)
        for target, mask in page.routes:
            while mask:
                last = mask.bit_length() - 1
                mask -= 1 << last
                yield (bits, (first + last) * size, length), target


def exits(tables: Tables, target: Target) -> frozenset[Exit]:
    """None for a discard. Raises KeyError for a next hop or group that the chip lacks."""
    match target:
        case ToInterface():
            return frozenset({Exit(target.vrf, target.system_port)})
        case ToNextHop():
            hops = [tables.next_hops[target.id]]
        case ToGroup():
            hops = [tables.next_hops[member] for member in tables.next_hop_groups[target.id].members]
        case _:
            hops = []
    return frozenset(Exit(hop.vrf, hop.system_port, hop.address) for hop in hops)
