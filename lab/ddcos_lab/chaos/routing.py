"""Holds each chip's FIB against the oracle's, given the true routes of the NCPs that it can hear."""

from collections.abc import Iterator
from functools import lru_cache
from ipaddress import ip_interface, ip_network
from typing import TYPE_CHECKING

from ddcos.base.masks import members
from ddcos.base.wording import routing_table
from ddcos.sdk.fib import prefix_text
from ddcos.sdk.tables import NO_PORT, Tables, Target, ToGroup, ToInterface, ToNextHop
from ddcos_agent.core.bgp.config import BgpPeer
from ddcos_lab.chaos.route_oracle import Exits, Network, TrueRoute, expected_table
from ddcos_lab.chaos.violations import Invariant, Violation
from ddcos_lab.peering.peer import ModelledPeer

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric

_SHOWN = 3


def check_fibs(world: "ChaosFabric") -> Iterator[Violation]:
    """Once the grace time has passed, so that NCPs have forgotten those that they cannot hear."""
    ncps = [box.name for box in world.fabric.topology.ncps if box.name in world.agents]
    owned = {ncp: list(_true_routes(world, ncp)) for ncp in ncps}
    alive = {ncp: set(_live_next_hops(world, ncp)) for ncp in ncps}
    for box in ncps:
        heard = [owner for owner in ncps if owner == box or world.sprays(box, owner)]
        routes = [route for owner in heard for route in owned[owner]]
        uses = {pair for owner in heard for pair in world.configs[owner].uses}
        usable = {hop for owner in heard for hop in alive[owner]}
        for table in sorted({port.vrf for port in world.configs[box].ports.values()}):
            wanted, found = (
                expected_table(table, routes, uses, usable),
                _fib(world.rack.chips[box].tables, table),
            )
            for prefix in sorted({prefix for prefix, _ in wanted.items() ^ found.items()}, key=str)[:_SHOWN]:
                text = f"{box} in {routing_table(table)}: {prefix} has {_shown(found.get(prefix))}"
                yield Violation(Invariant.ROUTES, f"{text}, and should have {_shown(wanted.get(prefix))}")


@lru_cache(maxsize=1 << 14)
def _network(text: str) -> Network:
    return ip_interface(text).network


def _true_routes(world: "ChaosFabric", box: str) -> Iterator[TrueRoute]:
    config = world.configs[box]
    for port in config.ports.values():
        for address in port.addresses:
            yield TrueRoute(port.vrf, _network(address), "connected", (port.system_port, None))
    for part in config.static_routes.values():
        for route in part:
            way = None if route.system_port == NO_PORT else (route.system_port, route.via)
            yield TrueRoute(route.vrf, _network(route.prefix), "static", way)
    for peer in config.bgp.peers if config.bgp else ():
        yield from _learned(world, box, peer)


def _learned(world: "ChaosFabric", box: str, peer: BgpPeer) -> Iterator[TrueRoute]:
    config, end = world.configs[box], f"{box}:{peer.port}"
    assert config.bgp
    port, router = config.ports[peer.port], world.rack.host(end).peers.get(peer.address)
    for prefix in map(_network, peer.announces):
        if prefix.prefixlen:
            yield TrueRoute(port.vrf, prefix, "bgp", None)
    if not isinstance(router, ModelledPeer) or not world.rack.lit(end):
        return
    for (number, length), attributes in router.routes.items():
        prefix = ip_network((number.to_bytes(router.address_bits // 8), length))
        if _covered(prefix, peer.imports) and not _covered(prefix, config.bgp.protected + peer.protected):
            yield TrueRoute(
                port.vrf, prefix, "bgp", (port.system_port, peer.address), len(attributes.as_path)
            )


def _covered(prefix: Network, covers: tuple[str, ...]) -> bool:
    networks = map(_network, covers)
    return any(prefix.network_address in each and prefix.prefixlen >= each.prefixlen for each in networks)


def _live_next_hops(world: "ChaosFabric", box: str) -> Iterator[tuple[int, str | None]]:
    for port in world.configs[box].ports.values():
        if port.enabled and world.rack.lit(end := f"{box}:{port.name}"):
            host = world.rack.host(end).config
            yield from ((port.system_port, each) for each in (*host.addresses.values(), *host.aliases))


def _fib(tables: Tables, table: str) -> dict[Network, Exits]:
    return {
        _network(prefix_text(key, bit)): _exits(tables, target)
        for key, page in tables.fib.items()
        if key.vrf == table
        for target, mask in page.routes
        for bit in members(mask)
    }


def _exits(tables: Tables, target: Target) -> Exits:
    match target:
        case ToInterface():
            return frozenset([(target.system_port, None)])
        case ToNextHop():
            hops = [tables.next_hops[target.id]]
        case ToGroup():
            hops = [tables.next_hops[member] for member in tables.next_hop_groups[target.id].members]
        case _:
            hops = []
    return frozenset((hop.system_port, hop.address) for hop in hops)


def _shown(exits: Exits | None) -> str:
    if not exits:
        return "no route" if exits is None else "a discard"
    return " and ".join(sorted(via or f"the subnet of system port {port}" for port, via in exits))
