"""Static routes from `ietf-routing`, kept in parts so that one changed route rebuilds one part."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address, ip_interface, ip_network

from ddcos.base.wording import routing_table
from ddcos.config import NodeChange, Path, Segment, Tree, get
from ddcos.fabric.plan.routing import table_named
from ddcos.platform.ids import INBAND_NETWORK
from ddcos.sdk.tables import DEFAULT_VRF, NO_PORT
from ddcos_agent.core.paths import Route, route_part
from ddcos_agent.core.ports import PortConfig
from ddcos_agent.northbound.configuration.refusal import refusal

ROUTING = "ietf-routing:routing"
BGP = "ddcos-bgp:bgp"
TENANTS = "ddcos-tenant:tenants"
_PROTOCOLS = (Segment(ROUTING), Segment("control-plane-protocols"), Segment("control-plane-protocol"))
_FAMILIES = ("ietf-ipv4-unicast-routing:ipv4", "ietf-ipv6-unicast-routing:ipv6")
_ROUTE_DEPTH = 6
"""routing/control-plane-protocols/control-plane-protocol/static-routes/FAMILY/route"""


@dataclass(frozen=True, slots=True)
class StaticRoutes:
    parts: Mapping[int, tuple[Route, ...]] = field(default_factory=dict)
    _ways: Mapping[int, Mapping[Path, tuple[Route, ...]]] = field(default_factory=dict)
    """For each part, the ways that each of its configured routes gives."""

    def updated(
        self, tree: Tree, changes: Sequence[NodeChange], ports: Mapping[str, PortConfig]
    ) -> "StaticRoutes":
        """After these changes to the routing tree, with ports that route as they did."""
        paths = [change.path for change in changes if change.path[0].name == ROUTING]
        paths = [path for path in paths if path[1:2] != (Segment(BGP),)]
        if any(len(path) < _ROUTE_DEPTH or path[_ROUTE_DEPTH - 1].key is None for path in paths):
            return self.rebuilt(tree, ports)
        return self._with(dict(self._ways), tree, {path[:_ROUTE_DEPTH] for path in paths}, ports)

    def rebuilt(self, tree: Tree, ports: Mapping[str, PortConfig]) -> "StaticRoutes":
        return self._with({}, tree, _route_paths(tree), ports)

    def _with(
        self,
        ways: dict[int, Mapping[Path, tuple[Route, ...]]],
        tree: Tree,
        paths: Iterable[Path],
        ports: Mapping[str, PortConfig],
    ) -> "StaticRoutes":
        changed: dict[int, dict[Path, tuple[Route, ...]]] = defaultdict(dict)
        for path in paths:
            (prefix,) = path[-1].key or ()
            changed[route_part(str(prefix))][path] = _ways(tree, path, ports)
        parts = {part: self.parts[part] for part in ways}
        for part, fresh in changed.items():
            ways[part] = {path: found for path, found in {**ways.get(part, {}), **fresh}.items() if found}
            routes = tuple(sorted({route for found in ways[part].values() for route in found}, key=_order))
            parts[part] = self.parts[part] if routes == self.parts.get(part) else routes
            if not routes:
                del ways[part], parts[part]
        return StaticRoutes(parts, ways)


def used_tenants(tree: Tree) -> frozenset[tuple[str, str]]:
    """Each tenant that uses another, with that one's table."""
    tenants = tree.get(TENANTS, {}).get("tenant", {}).values()
    return frozenset((each["name"], table_named(used)) for each in tenants for used in each.get("uses", ()))


def _order(route: Route) -> tuple[str, str, int, str]:
    return route.vrf, route.prefix, route.system_port, route.via or ""


def _route_paths(tree: Tree) -> Iterator[Path]:
    for key, protocol in get(tree, _PROTOCOLS, {}).items():
        at = (*_PROTOCOLS[:-1], Segment(_PROTOCOLS[-1].name, key))
        if protocol["type"] != "ietf-routing:static":
            raise refusal(at, f"this box runs no {protocol['type']}; use ietf-routing:static, or {BGP}")
        for family in _FAMILIES:
            for prefix in protocol.get("static-routes", {}).get(family, {}).get("route", ()):
                yield (*at, Segment("static-routes"), Segment(family), Segment("route", prefix))


def _ways(tree: Tree, path: Path, ports: Mapping[str, PortConfig]) -> tuple[Route, ...]:
    route = get(tree, path)
    if route is None:
        return ()
    prefix = route["destination-prefix"]
    network = ip_network(prefix)
    if network.version == 4 and network.subnet_of(INBAND_NETWORK):
        raise refusal(path, f"{prefix} is in {INBAND_NETWORK}, which the fabric keeps for itself")
    vrf = get(tree, path[: len(_PROTOCOLS)]).get("ddcos-tenant:tenant", DEFAULT_VRF)
    next_hop = route.get("next-hop", {})
    if "special-next-hop" in next_hop:
        return (Route(vrf, prefix, NO_PORT),)
    hops = next_hop["next-hop-list"]["next-hop"].values() if "next-hop-list" in next_hop else (next_hop,)
    ways = []
    for hop in hops:
        name = hop.get("outgoing-interface")
        if name and name not in ports:
            raise refusal(path, f"a route cannot leave by {name}; name one of this box's host ports")
        if name and ports[name].vrf != vrf:
            wanted, own = routing_table(vrf), routing_table(ports[name].vrf)
            raise refusal(path, f"the route is in {wanted}, but {name} is in {own}")
        candidates = (ports[name],) if name else tuple(port for port in ports.values() if port.vrf == vrf)
        via = hop.get("next-hop-address")
        way = resolve_next_hop(candidates, network.version, via) if name or via else None
        if way is None:
            where = f"a subnet of {name}" if name else f"a subnet of a port in {routing_table(vrf)}"
            problem = f"{via} is not a host in {where}" if via else f"give a next-hop-address in {where}"
            raise refusal(path, f"the route to {prefix} has no next hop: {problem}")
        ways.append(Route(vrf, prefix, *way))
    return tuple(ways)


@lru_cache(maxsize=1024)
def resolve_next_hop(ports: tuple[PortConfig, ...], version: int, via: str | None) -> tuple[int, str] | None:
    """The system port and address of a next hop. On a /31 or /127 the address goes without saying."""
    for port in ports:
        for own in map(ip_interface, port.addresses):
            if own.version != version:
                continue
            if via is None and own.network.num_addresses == 2:
                return port.system_port, str(next(host for host in own.network if host != own.ip))
            if via and "%" not in via and ip_address(via) in own.network and ip_address(via) != own.ip:
                return port.system_port, via
    return None
