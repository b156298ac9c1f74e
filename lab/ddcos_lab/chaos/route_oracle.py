"""What each prefix must lead to, worked out one prefix at a time. It shares no code with the agents' RIB."""

from collections import defaultdict
from collections.abc import Iterable, Set
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

Network = IPv4Network | IPv6Network
Exits = frozenset[tuple[int, str | None]]
"""System ports, each with its next hop or None for a subnet. With none, the prefix is discarded."""


class TrueRoute(NamedTuple):
    tenant: str
    prefix: Network
    protocol: str
    exit: tuple[int, str | None] | None
    """None for a drop route."""
    as_path_length: int = 0


def expected_table(
    table: str, routes: Iterable[TrueRoute], uses: Set[tuple[str, str]], alive: Set[tuple[int, str | None]]
) -> dict[Network, Exits]:
    """`uses` pairs each tenant with one that it uses."""
    routes = list(routes)
    joined = uses | {(used, user) for user, used in uses}
    routers = {route.tenant for route in routes if route.exit and route.protocol != "connected"}
    near = {far for tenant, far in joined if tenant == table}
    fenced = {far for tenant, far in joined if tenant in near & routers} - near - {table}
    seen: defaultdict[Network, list[TrueRoute]] = defaultdict(list)
    for route in routes:
        if route.tenant == table or (table, route.tenant) in uses or (route.tenant in near and route.exit):
            seen[route.prefix].append(route)
    subnets = {
        prefix for prefix, found in seen.items() if any(each.protocol == "connected" for each in found)
    }
    expected: dict[Network, Exits] = {r.prefix: frozenset() for r in routes if r.tenant in fenced and r.exit}
    for prefix, found in seen.items():
        usable = [
            each
            for each in found
            if (each.protocol == "connected" or each.exit is None or each.exit in alive)
            and not (each.protocol == "bgp" and _inside(prefix, subnets))
        ]
        if usable:
            best = min(_merit(table, each) for each in usable)
            expected[prefix] = frozenset(r.exit for r in usable if r.exit and _merit(table, r) == best)
    return expected


def _inside(prefix: Network, subnets: Set[Network]) -> bool:
    return any(prefix.supernet(new_prefix=length) in subnets for length in range(prefix.prefixlen))


def _merit(table: str, route: TrueRoute) -> tuple[int, ...]:
    subnet, learned = route.protocol == "connected", route.protocol == "bgp"
    drops = route.exit is None
    return not subnet, learned and drops, route.tenant != table, learned, drops, route.as_path_length
