"""Which of a peer's routes are imported, a page of prefixes at a time."""

from bisect import bisect_right
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

from ddcos.platform.ids import INBAND_NETWORK
from ddcos.sdk.fib import page_bits

NEVER_ROUTED = (
    *("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", str(INBAND_NETWORK)),
    *("::/96", "::ffff:0:0/96", "fe80::/10", "ff00::/8"),
)
"""Addresses that no router forwards to (RFC 6890), and those at which the agents reach each other."""


class _Cover:
    """The prefixes that lie inside any of some networks."""

    def __init__(self, prefixes: Iterable[str], address_bits: int) -> None:
        networks = (ip_network(prefix) for prefix in prefixes)
        self._networks: list[IPv4Network | IPv6Network] = sorted(
            (each for each in networks if each.max_prefixlen == address_bits),
            key=lambda each: (int(each.network_address), each.prefixlen),
        )
        self._address_bits = address_bits
        self._ranges: dict[int, list[int]] = {}

    def mask(self, length: int, page: int) -> int:
        if length not in self._ranges:
            self._ranges[length] = self._edges(length)
        edges, size = self._ranges[length], 1 << page_bits(length)
        first = page * size
        at = bisect_right(edges, first)
        # Each edge turns all the later prefixes of the page in or out.
        mask = -(at & 1)
        while at < len(edges) and edges[at] < first + size:
            mask ^= -1 << edges[at] - first
            at += 1
        return mask

    def _edges(self, length: int) -> list[int]:
        """Where each run of covered prefixes of one length begins, and where it has ended."""
        edges: list[int] = []
        for network in self._networks:
            if network.prefixlen <= length:
                first = int(network.network_address) >> self._address_bits - length
                if not edges or first >= edges[-1]:
                    edges += first, first + (1 << length - network.prefixlen)
        return edges


class ImportPolicy:
    def __init__(self, imports: Iterable[str], protected: Iterable[str], address_bits: int) -> None:
        self._imported = _Cover(imports, address_bits)
        self._refused = _Cover((*protected, *NEVER_ROUTED), address_bits)

    def allowed(self, length: int, page: int) -> int:
        """A mask of the page's prefixes, to be used with `&`: it may be negative."""
        return self._imported.mask(length, page) & ~self._refused.mask(length, page)
