"""A box's static routes in `ietf-routing`: one protocol instance for each routing table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ddcos.fabric.plan.routing import PlannedRoute

PROTOCOL_NAME = "intent"
"""A tenant's instance is `intent-TENANT`. Instances with other names are the operator's."""


def static_routing(routes: Iterable[PlannedRoute]) -> dict[str, Any]:
    tables: dict[str, dict[str, list[PlannedRoute]]] = defaultdict(lambda: defaultdict(list))
    for route in sorted(routes):
        tables[route.tenant][route.prefix].append(route)
    protocols = [_protocol(tenant, prefixes) for tenant, prefixes in tables.items()]
    return {"control-plane-protocols": {"control-plane-protocol": protocols}}


def _protocol(tenant: str, prefixes: Mapping[str, Sequence[PlannedRoute]]) -> dict[str, Any]:
    families: dict[str, dict[str, list[object]]] = {}
    for prefix, ways in prefixes.items():
        family = "ipv6" if ":" in prefix else "ipv4"
        routes = families.setdefault(f"ietf-{family}-unicast-routing:{family}", {"route": []})["route"]
        routes.append({"destination-prefix": prefix, "next-hop": _next_hop(ways)})
    protocol = {"type": "ietf-routing:static", "name": PROTOCOL_NAME, "static-routes": families}
    return (
        protocol | {"name": f"{PROTOCOL_NAME}-{tenant}", "ddcos-tenant:tenant": tenant}
        if tenant
        else protocol
    )


def _next_hop(ways: Sequence[PlannedRoute]) -> dict[str, Any]:
    hops = [{"outgoing-interface": way.port, "next-hop-address": way.next_hop} for way in ways]
    if len(hops) == 1:
        return hops[0]
    return {"next-hop-list": {"next-hop": [{"index": hop["next-hop-address"], **hop} for hop in hops]}}
