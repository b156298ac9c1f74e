"""Gives a chaos fabric's NCPs routes, and reads what their chips do with an address."""

from ipaddress import ip_network

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.sdk.fib import locate_prefix
from ddcos.sdk.forwarding import Forwarding
from ddcos.sdk.tables import NO_PORT, NextHop
from ddcos_agent.core.paths import BgpRank, Protocol, Route, RoutePath, route_part

A, B, C, D = (f"ncp-1-{number}" for number in range(1, 5))


def next_hop(world, end):
    box, name = Endpoint.parse(end)
    port = world.fabric.host_ports(box)[name]
    return NextHop(world.configs[box].ports[name].vrf, port.system_port, port.ipv4.host)


async def add_routes(world, end, *prefixes, drop=False):
    box, hop = Endpoint.parse(end).box, next_hop(world, end)
    parts = dict(world.configs[box].static_routes)
    for prefix in prefixes:
        route = (
            Route(hop.vrf, prefix, NO_PORT) if drop else Route(hop.vrf, prefix, hop.system_port, hop.address)
        )
        parts[route_part(prefix)] = (*parts.get(route_part(prefix), ()), route)
    return await world.reconfigure(box, static_routes=parts)


def own_routes(world, box):
    return world.agents[box]._core.host_side.routes


def learn(world, end, prefixes, rank=(100, 1, 0, 0)):
    """As BGP would, for an NCP with one peer."""
    box, hop = Endpoint.parse(end).box, next_hop(world, end)
    pages = {}
    for prefix in prefixes:
        key, bit = locate_prefix(hop.vrf, prefix)
        pages[key] = pages.get(key, 0) | 1 << bit
    for key, mask in pages.items():
        own_routes(world, box).learn(key, {RoutePath(Protocol.BGP, hop, BgpRank(*rank)): mask})
    world.agents[box]._wake.set()


def slash_24s(count):
    return [str(ip_network((0x0B000000 + 256 * number, 24))) for number in range(count)]


def exits(world, box, address, vrf=""):
    """The ports by which the box's chip sends to an address; None with no route."""
    forwarding = Forwarding(world.rack.chips[box].tables)
    match = forwarding.match(vrf, address)
    ends = {port.system_port: str(port.endpoint) for port in world.fabric.all_host_ports()}
    return match and {ends[way.system_port] for way in forwarding.ways(match.target, address)}


def writes_to(world, box):
    """A list that grows by the table of each write."""
    chip, tables = world.rack.chips[box], []
    land = chip._land
    chip._land = lambda write: tables.append(write.table) or land(write)
    return tables
