"""Static routes: turns each `via` into a next hop on the NCP that owns the port."""

from functools import cache
from typing import NamedTuple

from ddcos.fabric.intent import Intent, RouteIntent
from ddcos.fabric.ports import PlannedPort, PortTable
from ddcos.fabric.problems import Malformed, Unbuildable, at
from ddcos.wording import routing_table, suggest


class PlannedRoute(NamedTuple):
    """One way to a prefix. Several with one tenant and prefix, on any NCPs, make ECMP."""

    tenant: str
    prefix: str
    port: str
    next_hop: str


def plan_routes(intent: Intent, ports: PortTable) -> dict[str, tuple[PlannedRoute, ...]]:
    """By owning NCP."""
    tenants = dict.fromkeys(tenant.name for tenant in intent.tenants)
    owned: dict[str, dict[PlannedRoute, None]] = {}

    @cache  # thousands of routes share a few next hops
    def named(name: str) -> PlannedPort:
        return ports.port(ports.lane(name))

    for position, route in enumerate(intent.routes):
        if route.tenant and route.tenant not in tenants:
            fix = suggest(route.tenant, tenants) if tenants else "add it under tenants"
            raise Malformed(f"there is no tenant '{route.tenant}'; {fix}", ("routes", position, "tenant"))
        with at("routes", position, "via"):
            ways = [named(name) for name in ports.names(route.via)]
            for port in ways:
                owned.setdefault(port.box, {})[_way(route, route.tenant or ways[0].tenant, port)] = None
    return {box: tuple(routes) for box, routes in owned.items()}


def _way(route: RouteIntent, tenant: str, port: PlannedPort) -> PlannedRoute:
    if port.tenant != tenant:
        own, wanted = routing_table(port.tenant), routing_table(tenant)
        reason = f"{port.endpoint} is in {own}, but the route is in {wanted}"
        raise Unbuildable(f"{reason}; routes never cross tenants, so use ports of one")
    family, addresses = ("ipv6", port.ipv6) if ":" in route.prefix else ("ipv4", port.ipv4)
    if addresses is None:
        reason = f"{port.endpoint} has no {family} address to reach a next hop by"
        raise Unbuildable(f"{reason}; set hosts.{family}-pool, or {family} on that port")
    return PlannedRoute(tenant, route.prefix, port.name, addresses.host)
