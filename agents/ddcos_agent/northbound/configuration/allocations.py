"""Lays jobs' tenants over a box's configuration. Whatever that says, a job's port is in no other table."""

from collections.abc import Collection
from dataclasses import replace

import msgspec

from ddcos.allocated import HeldAllocation
from ddcos.sdk.tables import table_named
from ddcos_agent.core.config import BoxConfig


def allocated_ports(ports: Collection[str], allocations: Collection[HeldAllocation]) -> dict[str, str]:
    """The tenant of each. A port that has been broken out anew takes its whole cage along."""
    named = {port: each.tenant for each in allocations for port in each.port}
    cages = {port.partition("/")[0]: tenant for port, tenant in named.items() if port not in ports}
    return {port: tenant for port in ports if (tenant := named.get(port, cages.get(port.partition("/")[0])))}


def with_allocations(config: BoxConfig | None, allocations: Collection[HeldAllocation]) -> BoxConfig | None:
    if config is None or not (tenants := allocated_ports(config.ports, allocations)):
        return config
    moved = {name: msgspec.structs.replace(config.ports[name], vrf=vrf) for name, vrf in tenants.items()}
    taken = {port.system_port for port in moved.values()}
    routes = dict(config.static_routes)
    for part, block in config.static_routes.items():
        if any(route.system_port in taken for route in block):
            routes[part] = tuple(route for route in block if route.system_port not in taken)
    bgp = config.bgp
    if bgp:
        bgp = replace(bgp, peers=tuple(peer for peer in bgp.peers if peer.port not in tenants))
    return replace(
        config,
        ports={**config.ports, **moved},
        static_routes={part: block for part, block in routes.items() if block},
        uses=config.uses | {(each.tenant, table_named(used)) for each in allocations for used in each.uses},
        bgp=bgp,
    )
