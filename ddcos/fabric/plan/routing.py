"""Static routes: turns each `via` into a next hop on the NCP that owns the port."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from ddcos.base.shared import remade
from ddcos.base.wording import routing_table, suggest
from ddcos.documents.problems import Malformed, Unbuildable, at
from ddcos.fabric.intent.model import Intent, RouteIntent
from ddcos.fabric.plan.ports import PlannedPort, PortTable
from ddcos.sdk.tables import table_named


class PlannedRoute(NamedTuple):
    """One way to a prefix. Several with one tenant and prefix, on any NCPs, make ECMP."""

    tenant: str
    prefix: str
    port: str
    next_hop: str


class PlannedHop(NamedTuple):
    """A router on one of an NCP's ports."""

    tenant: str
    port: str
    address: str


BoxRoutes = Mapping[PlannedHop, Collection[str]]
"""The prefixes behind each next hop. Thousands of routes share a few, so most work is done once for each."""


class StaticRouting(NamedTuple):
    routes: Mapping[str, BoxRoutes]
    """By owning NCP."""
    discards: dict[str, tuple[str, ...]]
    """The prefixes that each table drops."""
    tables: Sequence[str]
    """The tenant of each of the intent's routes."""
    listed: Sequence[RouteIntent] = ()
    parts: Sequence[tuple[str, str]] = ()
    """For each of those, its prefix and a name for all else about it."""


def family_of(text: str) -> str:
    """Of an address or a prefix."""
    return "ipv6" if ":" in text else "ipv4"


def _parts(routes: Sequence[RouteIntent]) -> Iterator[tuple[str, str]]:
    for each in routes:
        yield each.prefix, sys.intern(repr((each.via, each.tenant, each.next_hop, family_of(each.prefix))))


def plan_routes(intent: Intent, ports: PortTable, like: StaticRouting | None = None) -> StaticRouting:
    """Routes that differ only in their prefix are planned together, as the first of them."""
    parts = remade(_parts, intent.routes, like.listed if like else (), like.parts if like else ())
    positions: dict[str, int] = {}
    groups: dict[str, list[str]] = {}
    for position, (prefix, kind) in enumerate(parts):
        if kind not in groups:
            positions[kind], groups[kind] = position, []
        groups[kind].append(prefix)
    tenants = dict.fromkeys(tenant.name for tenant in intent.tenants)
    owned: dict[str, dict[PlannedHop, dict[str, None]]] = {}
    dropped: dict[str, set[str]] = {}
    tables: dict[str, str] = {}
    for kind, prefixes in groups.items():
        route = intent.routes[positions[kind]]
        table = tables[kind] = table_named(route.tenant)
        with at("routes", positions[kind]):
            if table and table not in tenants:
                fix = suggest(table, tenants) if tenants else "add it under tenants"
                reason = f"there is no tenant '{route.tenant}' for the route to {route.prefix}; {fix}"
                raise Malformed(reason, ("tenant",))
            if route.drop:
                dropped.setdefault(table, set()).update(prefixes)
                continue
            ways, behind = _ways(route, ports), dict.fromkeys(prefixes)
            ports.spend((len(prefixes) - 1) * len(ways))
            table = tables[kind] = table if route.tenant else ways[0].tenant
            for port in ways:
                owned.setdefault(port.box, {}).setdefault(_hop(route, table, port), {}).update(behind)
    discards = {table: tuple(sorted(prefixes)) for table, prefixes in dropped.items()}
    return StaticRouting(owned, discards, [tables[kind] for _, kind in parts], intent.routes, parts)


def _ways(route: RouteIntent, ports: PortTable) -> list[PlannedPort]:
    with at("via"):
        ways = [ports.port(ports.lane(name)) for name in dict.fromkeys(ports.names(route.via))]
        if not ways:
            raise Malformed("name a host port, such as ncp-1-1:eth1")
    if route.next_hop and len(ways) > 1:
        reason = f"a next hop is on one port, but 'via' has {len(ways):,}"
        raise Malformed(f"{reason}; for ECMP, repeat the route with each port", ("next-hop",))
    return ways


def _hop(route: RouteIntent, tenant: str, port: PlannedPort) -> PlannedHop:
    if port.tenant != tenant:
        own, wanted = routing_table(port.tenant), routing_table(tenant)
        reason = f"{port.endpoint} is in {own}, but the route to {route.prefix} is in {wanted}"
        raise Unbuildable(f"{reason}; routes never cross tenants, so use ports of one", ("via",))
    try:
        next_hop = far_address(port, family_of(route.prefix), route.next_hop, "a next hop")
    except Unbuildable as problem:
        problem.path = ("next-hop" if route.next_hop else "via",)
        raise
    return PlannedHop(tenant, port.name, next_hop)


def far_address(port: PlannedPort, family: str, given: str | None, what: str) -> str:
    """The address of a router on a port: the one that is given, or else the host's."""
    addresses = port.ipv6 if family == "ipv6" else port.ipv4
    if addresses is None:
        reason = f"{port.endpoint} has no {family} address to reach {what} by"
        raise Unbuildable(f"{reason}; set hosts.{family}-pool, or {family} on that port")
    if given is None:
        return addresses.host
    subnet, address = ip_network(addresses.ncp_interface, strict=False), ip_address(given)
    edges = (subnet[0], subnet[-1])[: 2 if family == "ipv4" else 1] if subnet.num_addresses > 2 else ()
    if given == addresses.ncp:
        raise Unbuildable(
            f"{given} is the NCP's own address on {port.endpoint}; did you mean {addresses.host}?"
        )
    if address not in subnet or address in edges:
        reason = f"{given} is not a host in {subnet}, the {family} subnet of {port.endpoint}"
        raise Unbuildable(f"{reason}; use one such as {addresses.host}, or give the port another subnet")
    return given
