"""Static routes: turns each `via` into a next hop on the NCP that owns the port."""

from functools import cache
from typing import NamedTuple

from ddcos.base.wording import routing_table, suggest
from ddcos.documents.problems import Malformed, Unbuildable, at
from ddcos.fabric.intent.model import Intent, RouteIntent
from ddcos.fabric.plan.names import Names
from ddcos.fabric.plan.ports import PlannedPort, PortTable
from ddcos.sdk.tables import DEFAULT_VRF

DEFAULT_TABLE = "default"
"""What users call the table of the ports that are in no tenant."""


class PlannedRoute(NamedTuple):
    """One way to a prefix. Several with one tenant and prefix, on any NCPs, make ECMP."""

    tenant: str
    prefix: str
    port: str
    next_hop: str


def route_tables(intent: Intent, names: Names) -> list[str]:
    """The tenant of each of a planned intent's routes."""

    @cache
    def tenant_of(via: str) -> str:
        return names.ports([via])[0].tenant

    return [_named_table(route) if route.tenant else tenant_of(route.via[0]) for route in intent.routes]


def _named_table(route: RouteIntent) -> str:
    return route.tenant if route.tenant and route.tenant != DEFAULT_TABLE else DEFAULT_VRF


def plan_routes(intent: Intent, ports: PortTable) -> dict[str, tuple[PlannedRoute, ...]]:
    """By owning NCP."""
    tenants = dict.fromkeys(tenant.name for tenant in intent.tenants)
    owned: dict[str, dict[PlannedRoute, None]] = {}

    @cache  # thousands of routes share a few next hops
    def named(name: str) -> PlannedPort:
        return ports.port(ports.lane(name))

    for position, route in enumerate(intent.routes):
        if _named_table(route) and route.tenant not in tenants:
            fix = suggest(_named_table(route), tenants) if tenants else "add it under tenants"
            reason = f"there is no tenant '{route.tenant}' for the route to {route.prefix}; {fix}"
            raise Malformed(reason, ("routes", position, "tenant"))
        with at("routes", position, "via"):
            ways = [named(name) for name in ports.names(route.via)]
            table = _named_table(route) if route.tenant else ways[0].tenant
            for port in ways:
                owned.setdefault(port.box, {})[_way(route, table, port)] = None
    return {box: tuple(routes) for box, routes in owned.items()}


def _way(route: RouteIntent, tenant: str, port: PlannedPort) -> PlannedRoute:
    if port.tenant != tenant:
        own, wanted = routing_table(port.tenant), routing_table(tenant)
        reason = f"{port.endpoint} is in {own}, but the route to {route.prefix} is in {wanted}"
        raise Unbuildable(f"{reason}; routes never cross tenants, so use ports of one")
    family, addresses = ("ipv6", port.ipv6) if ":" in route.prefix else ("ipv4", port.ipv4)
    if addresses is None:
        reason = f"{port.endpoint} has no {family} address to reach a next hop by"
        raise Unbuildable(f"{reason}; set hosts.{family}-pool, or {family} on that port")
    return PlannedRoute(tenant, route.prefix, port.name, addresses.host)
