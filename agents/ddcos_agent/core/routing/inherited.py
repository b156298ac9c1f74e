"""Reads candidate routes back out of the FIB that an earlier agent left, for each NCP that owns some."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ddcos.sdk.tables import FibKey, NextHop, Tables, Target, ToGroup, ToInterface, ToNextHop
from ddcos_agent.core.paths import InheritedPath, Protocol, RoutePage, RoutePath, route_page
from ddcos_agent.core.routing.selection import FENCE
from ddcos_agent.core.routing.sharing import Uses

NOBODY = -1
"""The owner of discard routes, of which the chip does not say whose they are."""


class Inheritance(NamedTuple):
    pages: dict[int, list[RoutePage]]
    uses: dict[int, Uses]


def inherit(tables: Tables, owner_of: Callable[[int], int], own_uses: Uses) -> Inheritance:
    masks: defaultdict[tuple[int, FibKey], dict[RoutePath, int]] = defaultdict(dict)
    uses: defaultdict[int, set[tuple[str, str]]] = defaultdict(set)
    for key, page in tables.fib.items():
        for target, mask in page.routes:
            for path in _paths(tables, target):
                hop = path.next_hop
                owner = owner_of(hop.system_port) if hop else NOBODY
                if hop is None or hop.vrf == key.vrf:
                    masks[owner, key][path] = masks[owner, key].get(path, 0) | mask
                elif (key.vrf, hop.vrf) not in own_uses:
                    uses[owner].add((hop.vrf, key.vrf))
    pages: defaultdict[int, list[RoutePage]] = defaultdict(list)
    for (owner, key), paths in masks.items():
        pages[owner].append(route_page(owner, key, paths))
    return Inheritance(dict(pages), {owner: frozenset(pairs) for owner, pairs in uses.items()})


def _paths(tables: Tables, target: Target) -> Iterator[RoutePath]:
    if isinstance(target, ToInterface):
        yield InheritedPath(Protocol.CONNECTED, NextHop(target.vrf, target.system_port, ""))
    elif isinstance(target, ToNextHop | ToGroup):
        group = tables.next_hop_groups.get(target.id) if isinstance(target, ToGroup) else None
        hops = tuple(filter(None, map(tables.next_hops.get, group.members if group else (target.id,))))
        yield from (InheritedPath(Protocol.STATIC, hop, None, hops) for hop in hops)
    else:
        yield FENCE.path
