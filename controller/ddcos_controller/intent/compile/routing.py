"""A box's static routes in `ietf-routing`: one protocol instance for each routing table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ddcos.fabric.plan.routing import PlannedRoute, family_of

_DISCARD = {"special-next-hop": "blackhole"}


def protocol_names(tenant: str) -> tuple[str, str]:
    """The intent's instances for a table's routes and discards. Those with other names are the operator's.

    An instance has one route to a prefix, and a discard may stand behind a route that can fail.
    """
    suffix = f"-{tenant}" if tenant else ""
    return f"intent{suffix}", f"intent:drop{suffix}"


def static_routing(routes: Iterable[PlannedRoute], discards: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    tables: dict[str, dict[str, list[PlannedRoute]]] = defaultdict(lambda: defaultdict(list))
    for route in sorted(routes):
        tables[route.tenant][route.prefix].append(route)
    protocols = [
        _protocol(
            protocol_names(tenant)[0], tenant, {prefix: _next_hop(ways) for prefix, ways in prefixes.items()}
        )
        for tenant, prefixes in tables.items()
    ]
    protocols += (
        _protocol(protocol_names(tenant)[1], tenant, dict.fromkeys(prefixes, _DISCARD))
        for tenant, prefixes in discards.items()
    )
    return {"control-plane-protocols": {"control-plane-protocol": protocols}} if protocols else {}


def _protocol(name: str, tenant: str, next_hops: Mapping[str, object]) -> dict[str, Any]:
    families: dict[str, dict[str, list[object]]] = {}
    for prefix, next_hop in next_hops.items():
        family = family_of(prefix)
        routes = families.setdefault(f"ietf-{family}-unicast-routing:{family}", {"route": []})["route"]
        routes.append({"destination-prefix": prefix, "next-hop": next_hop})
    protocol = {"type": "ietf-routing:static", "name": name, "static-routes": families}
    return protocol | {"ddcos-tenant:tenant": tenant} if tenant else protocol


def _next_hop(ways: Sequence[PlannedRoute]) -> dict[str, Any]:
    hops = [{"outgoing-interface": way.port, "next-hop-address": way.next_hop} for way in ways]
    if len(hops) == 1:
        return hops[0]
    return {"next-hop-list": {"next-hop": [{"index": hop["next-hop-address"], **hop} for hop in hops]}}
