"""Every way to a prefix that some NCP should be offering: by the intent, its own settings, or its peers."""

import enum
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_interface
from typing import Any, NamedTuple

from ddcos.base.errors import DdcosError
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.fabric.plan.routing import family_of
from ddcos.gnmi.client import GnmiClient
from ddcos.packets.bgp import unpack_prefixes
from ddcos.packets.ethernet import MalformedPacket
from ddcos.views.bgp import LearnedPaths, SeenSession, read_learned, read_sessions
from ddcos.views.reading import bare
from ddcos_controller.assurance.verify import expected
from ddcos_controller.assurance.verify.lookup import Exit, Network, network_of


class RouteOrigin(enum.IntEnum):
    """For one prefix, the lowest wins."""

    SUBNET = 0
    STATIC = 1
    DISCARD = 2
    BGP = 3


class Offer(NamedTuple):
    box: str
    tenant: str
    origin: RouteOrigin
    port: PlannedPort | None = None
    via: str = ""
    rank: tuple[int, ...] = ()
    """The lowest wins."""

    @property
    def exit(self) -> Exit | None:
        return self.port and Exit(self.tenant, self.port.system_port, self.via)


@dataclass(slots=True)
class Peering:
    sessions: list[SeenSession] = field(default_factory=list)
    learned: list[tuple[Offer, list[Network]]] = field(default_factory=list)
    relearning: bool = False
    """After a restart, the chips rightly hold routes that its peers have not sent again yet."""


Configured = Mapping[str, list[tuple[Offer, Network]]]
"""By NCP."""


def planned_offers(plan: Fabric, box: str) -> Iterator[tuple[Offer, Network]]:
    ports = plan.host_ports(box)
    for port in ports.values():
        for each in expected.addresses(port):
            yield Offer(box, port.tenant, RouteOrigin.SUBNET, port), network_of(each.ncp_interface)
    for route in plan.routes(box):
        yield (
            Offer(box, route.tenant, RouteOrigin.STATIC, ports[route.port], route.next_hop),
            network_of(route.prefix),
        )
    for tenant, prefixes in plan.discards(box).items():
        yield from ((Offer(box, tenant, RouteOrigin.DISCARD), network_of(prefix)) for prefix in prefixes)
    for session in bgp.sessions if (bgp := plan.bgp(box)) else ():
        yield from _announced(box, session.tenant, session.announces)


def _announced(box: str, tenant: str, prefixes: Iterable[str]) -> Iterator[tuple[Offer, Network]]:
    """The unused parts of what is announced are discarded, unless there is any other route to it."""
    last = Offer(box, tenant, RouteOrigin.BGP, rank=(1,))
    return ((last, network) for network in map(network_of, prefixes) if network[2])


async def read_peering(plan: Fabric, box: str, client: GnmiClient) -> Peering:
    sessions = await read_sessions(client)
    if not sessions:
        return Peering()
    relearning = bool(await client.get("/ddcos-rib:rib/learning", data_type="state"))
    ports = plan.host_ports(box)
    learned = (each for each in await read_learned(client) if each.port in ports)
    return Peering(sessions, [learned_offer(ports[each.port], each) for each in learned], relearning)


def learned_offer(port: PlannedPort, paths: LearnedPaths) -> tuple[Offer, list[Network]]:
    bits: int = ip_address(paths.peer).max_prefixlen
    rank = -paths.local_preference, paths.as_path_length, paths.origin, paths.med
    try:
        networks = [(bits, *prefix) for prefix in unpack_prefixes(paths.prefixes, bits)]
    except MalformedPacket as error:
        raise DdcosError(f"{port.box} sent routes that cannot be read: {error}") from None
    return Offer(port.box, port.tenant, RouteOrigin.BGP, port, paths.peer, rank), networks


async def read_unplanned(plan: Fabric, box: str, client: GnmiClient) -> list[tuple[Offer, Network]]:
    """The routes in a box's own configuration that the intent does not have."""
    routing = bare(await client.get("/ietf-routing:routing", data_type="config") or {})
    found = [
        each
        for protocol in map(
            bare, routing.get("control-plane-protocols", {}).get("control-plane-protocol", ())
        )
        for family in protocol.get("static-routes", {}).values()
        for route in family.get("route", ())
        for each in _configured(plan, box, protocol.get("tenant", ""), route)
    ]
    for peer in routing.get("bgp", {}).get("peer", ()):
        if port := plan.host_ports(box).get(peer["port"]):
            found += _announced(box, port.tenant, peer.get("announce", ()))
    planned = set(planned_offers(plan, box))
    return [each for each in found if each not in planned]


def _configured(plan: Fabric, box: str, tenant: str, route: Any) -> Iterator[tuple[Offer, Network]]:
    prefix, next_hop = route["destination-prefix"], bare(route.get("next-hop", {}))
    if "special-next-hop" in next_hop:
        yield Offer(box, tenant, RouteOrigin.DISCARD), network_of(prefix)
        return
    for hop in map(bare, next_hop.get("next-hop-list", {}).get("next-hop", [next_hop])):
        for port in plan.host_ports(box).values():
            own = port.ipv6 if family_of(prefix) == "ipv6" else port.ipv4
            if own and port.tenant == tenant and hop.get("outgoing-interface", port.name) == port.name:
                via = hop.get("next-hop-address", own.host)
                if ip_address(via) in ip_interface(own.ncp_interface).network:
                    yield Offer(box, tenant, RouteOrigin.STATIC, port, via), network_of(prefix)
