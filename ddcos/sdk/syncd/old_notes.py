"""Reads the entries of the first layout, so that an agent takes over a chip without changing how it forwards.

In that layout a port was its own router interface, and each NCP had a block of routes, which the back end
merged: a subnet beats static routes, and static routes with a neighbour make ECMP.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ddcos.sdk import fib
from ddcos.sdk.tables import (
    Discard,
    FibKey,
    HostPort,
    NextHop,
    NextHopGroup,
    RouterInterface,
    Table,
    Target,
    ToGroup,
    ToInterface,
    ToNextHop,
    Write,
)

Noted = Sequence[tuple[str, Any, Any]]
"""Each entry's table, key and value, as plain JSON."""

_PORT_FIELDS = (
    *("name", "cage", "channel", "channels", "speed_gbps", "mtu", "enabled", "system_port"),
    *("vrf", "addresses", "pfc", "ecn"),
)


def upgraded(noted: Noted) -> list[Write]:
    """The entries that differ in today's layout."""
    writes = []
    vrfs = {port[0]: port[4] for port in _entries(noted, "system_ports")}
    for table, name, value in noted:
        if table == "ports":
            port = dict(zip(_PORT_FIELDS, value, strict=True))
            kept = [port[field] for field in HostPort.__struct_fields__ if field in port]
            interface = RouterInterface(name, port["vrf"], tuple(port["addresses"]))
            writes += [
                Write(Table.PORTS, name, msgspec.convert(kept, HostPort)),
                Write(Table.ROUTER_INTERFACES, name, interface),
            ]
            vrfs[port["system_port"]] = port["vrf"]
    return [*writes, *_routing(noted, vrfs)]


def _entries(noted: Noted, wanted: str) -> Iterator[Any]:
    return (entry for table, _, block in noted if table == wanted for entry in block)


def _id(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(value), digest_size=7).digest())


def _routing(noted: Noted, vrfs: dict[int, str]) -> Iterator[Write]:
    resolved = {NextHop(vrf, port, address) for vrf, address, _, port, _ in _entries(noted, "neighbors")}
    candidates: defaultdict[tuple[str, str], set[tuple[int, str | None]]] = defaultdict(set)
    for vrf, prefix, port, via in _entries(noted, "routes"):
        candidates[vrf, prefix].add((port, via))
    pages: defaultdict[FibKey, Counter[Target]] = defaultdict(Counter)
    for (vrf, prefix), routes in candidates.items():
        subnets = sorted((vrfs.get(port) != vrf, port) for port, via in routes if via is None)
        listed = (NextHop(vrf, port, via) for port, via in routes if via and vrfs.get(port) == vrf)
        hops = {_id(hop): hop for hop in sorted(listed) if hop in resolved and not subnets}
        yield from (Write(Table.NEXT_HOPS, id, hop) for id, hop in hops.items())
        target: Target = Discard()
        if subnets:
            target = ToInterface(vrf, subnets[0][1])
        elif len(hops) == 1:
            target = ToNextHop(*hops)
        elif hops:
            target = ToGroup(_id(list(hops)))
            yield Write(Table.NEXT_HOP_GROUPS, _id(list(hops)), NextHopGroup(tuple(hops)))
        key, bit = fib.locate_prefix(vrf, prefix)
        pages[key][target] |= 1 << bit
    yield from (Write(Table.FIB, key, fib.make_page(masks)) for key, masks in pages.items())
