"""A box's static routes in `ietf-routing`: one protocol instance for each routing table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from ddcos.fabric.plan.routing import BoxRoutes, PlannedHop

_DISCARD = {"special-next-hop": "blackhole"}


def protocol_names(tenant: str) -> tuple[str, str]:
    """The intent's instances for a table's routes and discards. Those with other names are the operator's.

    An instance has one route to a prefix, and a discard may stand behind a route that can fail.
    """
    suffix = f"-{tenant}" if tenant else ""
    return f"intent{suffix}", f"intent:drop{suffix}"


def static_routing(routes: BoxRoutes, discards: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    protocols = [
        _protocol(protocol_names(tenant)[0], tenant, _next_hops({hop: routes[hop] for hop in hops}))
        for tenant, hops in groupby(sorted(routes), attrgetter("tenant"))
    ]
    protocols += (
        _protocol(protocol_names(tenant)[1], tenant, dict.fromkeys(prefixes, _DISCARD))
        for tenant, prefixes in sorted(discards.items())
    )
    return {"control-plane-protocols": {"control-plane-protocol": protocols}} if protocols else {}


def _protocol(name: str, tenant: str, next_hops: Mapping[str, object]) -> dict[str, Any]:
    prefixes = sorted(next_hops)
    ipv6 = [prefix for prefix in prefixes if ":" in prefix]
    ipv4 = [prefix for prefix in prefixes if ":" not in prefix] if ipv6 else prefixes
    families = {
        f"ietf-{family}-unicast-routing:{family}": {
            "route": [{"destination-prefix": prefix, "next-hop": next_hops[prefix]} for prefix in own]
        }
        for family, own in (("ipv4", ipv4), ("ipv6", ipv6))
        if own
    }
    protocol = {"type": "ietf-routing:static", "name": name, "static-routes": families}
    return protocol | {"ddcos-tenant:tenant": tenant} if tenant else protocol


def _next_hops(routes: BoxRoutes) -> dict[str, object]:
    """By prefix. Those with the same next hops share one object."""
    found: dict[str, object] = {}
    ecmp: set[str] = set()
    for hop, prefixes in routes.items():
        ecmp.update(filter(found.__contains__, prefixes) if found else ())
        found |= dict.fromkeys(prefixes, _leaves(hop))
    ways: defaultdict[str, list[PlannedHop]] = defaultdict(list)
    for hop, prefixes in routes.items() if ecmp else ():
        for prefix in ecmp.intersection(prefixes):
            ways[prefix].append(hop)
    listed = cache(_next_hop_list)
    found.update((prefix, listed(*hops)) for prefix, hops in ways.items())
    return found


def _leaves(hop: PlannedHop) -> dict[str, str]:
    return {"outgoing-interface": hop.port, "next-hop-address": hop.address}


def _next_hop_list(*hops: PlannedHop) -> dict[str, Any]:
    return {"next-hop-list": {"next-hop": [{"index": hop.address, **_leaves(hop)} for hop in hops]}}
