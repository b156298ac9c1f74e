"""The next hops, groups and FIB pages for some routes, for tests that program a chip with no agent."""

import zlib
from collections import defaultdict

from ddcos.sdk import fib
from ddcos.sdk.tables import NextHop, NextHopGroup, Table, ToGroup, ToInterface, ToNextHop, Write


def _id(entry):
    return zlib.crc32(repr(entry).encode())


def routing_writes(routes):
    """A route is a tenant, a prefix, a system port, and a next hop or None for a subnet."""
    ways = defaultdict(list)
    for vrf, prefix, system_port, via in routes:
        ways[vrf, prefix].append(NextHop(vrf, system_port, via or ""))
    next_hops, groups, pages = {}, {}, defaultdict(lambda: defaultdict(int))
    for (vrf, prefix), hops in ways.items():
        if subnets := [hop for hop in hops if not hop.address]:
            target = ToInterface(vrf, min(subnets).system_port)
        else:
            next_hops |= {_id(hop): hop for hop in hops}
            group = NextHopGroup(tuple(map(_id, sorted(hops))))
            target = ToGroup(_id(group)) if len(hops) > 1 else ToNextHop(_id(hops[0]))
            groups |= {target.id: group} if len(hops) > 1 else {}
        key, bit = fib.locate_prefix(vrf, prefix)
        pages[key][target] |= 1 << bit
    return [
        *(Write(Table.NEXT_HOPS, *entry) for entry in next_hops.items()),
        *(Write(Table.NEXT_HOP_GROUPS, *entry) for entry in groups.items()),
        *(Write(Table.FIB, key, fib.make_page(masks)) for key, masks in pages.items()),
    ]


def rerouted(tables, prefix, target, vrf=""):
    """The write that gives one prefix another target, or with None removes it."""
    key, bit = fib.locate_prefix(vrf, prefix)
    masks = {each: mask & ~(1 << bit) for each, mask in (tables.fib[key].routes if key in tables.fib else ())}
    if target is not None:
        masks[target] = masks.get(target, 0) | 1 << bit
    return Write(Table.FIB, key, fib.make_page(masks))
