"""Static routes from `ietf-routing`, kept in parts so that one changed route rebuilds one part."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import IPv4Network, ip_address, ip_interface
from itertools import chain
from operator import attrgetter

from ddcos.base.wording import routing_table
from ddcos.config import NodeChange, Path, Segment, Tree, get
from ddcos.config.data.tree import Key
from ddcos.platform.ids import INBAND_NETWORK
from ddcos.sdk.tables import DEFAULT_VRF, NO_PORT, table_named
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
_INBAND_START = f"{INBAND_NETWORK.network_address.packed[0]}."
_ORDER = attrgetter("vrf", "prefix", "system_port", "via")
"""Only a discard has no `via`, and no other route has its port."""


_Table = tuple[Key, str]
"""A protocol instance's key, and a family: one list of routes."""
_Ways = dict[tuple[_Table, str], tuple[Route, ...]]
"""The ways that each configured route gives, by its table and prefix."""


@dataclass(frozen=True, slots=True)
class StaticRoutes:
    parts: Mapping[int, tuple[Route, ...]] = field(default_factory=dict)
    _ways: Mapping[int, _Ways] = field(default_factory=dict)

    def updated(
        self, tree: Tree, changes: Sequence[NodeChange], ports: Mapping[str, PortConfig]
    ) -> "StaticRoutes":
        """After these changes to the routing tree, with ports that route as they did."""
        prefixes: defaultdict[_Table, list[Key]] = defaultdict(list)
        for path in (change.path for change in changes):
            if path[0].name == ROUTING and path[1:2] != (Segment(BGP),):
                if len(path) < _ROUTE_DEPTH or not (key := path[_ROUTE_DEPTH - 1].key):
                    return self.rebuilt(tree, ports)
                prefixes[path[2].key or (), path[4].name].append(key)
        return self._with(dict(self._ways), tree, prefixes.items(), ports)

    def rebuilt(self, tree: Tree, ports: Mapping[str, PortConfig]) -> "StaticRoutes":
        return self._with({}, tree, _tables(tree), ports)

    def _with(
        self,
        ways: dict[int, _Ways],
        tree: Tree,
        tables: Iterable[tuple[_Table, Iterable[Key]]],
        ports: Mapping[str, PortConfig],
    ) -> "StaticRoutes":
        changed: defaultdict[int, _Ways] = defaultdict(dict)
        for table, keys in tables:
            for prefix, found in _table_ways(tree, table, keys, ports):
                changed[route_part(prefix)][table, prefix] = found
        parts = {part: self.parts[part] for part in ways}
        for part, fresh in changed.items():
            ways[part] = {name: found for name, found in (ways.get(part, {}) | fresh).items() if found}
            routes = tuple(sorted(dict.fromkeys(chain.from_iterable(ways[part].values())), key=_ORDER))
            parts[part] = self.parts[part] if routes == self.parts.get(part) else routes
            if not routes:
                del ways[part], parts[part]
        return StaticRoutes(parts, ways)


def used_tenants(tree: Tree) -> frozenset[tuple[str, str]]:
    """Each tenant that uses another, with that one's table."""
    tenants = tree.get(TENANTS, {}).get("tenant", {}).values()
    return frozenset((each["name"], table_named(used)) for each in tenants for used in each.get("uses", ()))


def _protocol_path(key: Key) -> Path:
    return *_PROTOCOLS[:-1], Segment(_PROTOCOLS[-1].name, key)


def _tables(tree: Tree) -> Iterator[tuple[_Table, Iterable[Key]]]:
    for key, protocol in get(tree, _PROTOCOLS, {}).items():
        if (kind := protocol["type"]) != "ietf-routing:static":
            raise refusal(_protocol_path(key), f"this box runs no {kind}; use ietf-routing:static, or {BGP}")
        for family in _FAMILIES:
            yield (key, family), protocol.get("static-routes", {}).get(family, {}).get("route", ())


def _table_ways(
    tree: Tree, table: _Table, keys: Iterable[Key], ports: Mapping[str, PortConfig]
) -> Iterator[tuple[str, tuple[Route, ...]]]:
    """A route that is gone has none."""
    at, version = _protocol_path(table[0]), 4 if table[1] == _FAMILIES[0] else 6
    vrf = get(tree, at, {}).get("ddcos-tenant:tenant", DEFAULT_VRF)
    at = *at, Segment("static-routes"), Segment(table[1])
    routes = get(tree, at, {}).get("route", {})
    resolved: dict[object, list[tuple[int, str | None]]] = {}  # thousands of routes share a few next hops
    for key in keys:
        prefix = str(key[0])
        if (route := routes.get(key)) is None:
            yield prefix, ()
            continue
        if prefix.startswith(_INBAND_START) and IPv4Network(prefix).subnet_of(INBAND_NETWORK):
            reason = f"{prefix} is in {INBAND_NETWORK}, which the fabric keeps for itself"
            raise refusal((*at, Segment("route", key)), reason)
        next_hop = route.get("next-hop", {})
        name = None if "next-hop-list" in next_hop else (*next_hop.items(),)
        if name is None or name not in resolved:
            resolved[name] = _resolve(next_hop, (*at, Segment("route", key)), vrf, version, ports)
        yield prefix, tuple([Route(vrf, prefix, port, via) for port, via in resolved[name]])


def _resolve(
    next_hop: Tree, path: Path, vrf: str, version: int, ports: Mapping[str, PortConfig]
) -> list[tuple[int, str | None]]:
    if "special-next-hop" in next_hop:
        return [(NO_PORT, None)]
    hops = next_hop["next-hop-list"]["next-hop"].values() if "next-hop-list" in next_hop else (next_hop,)
    ways: list[tuple[int, str | None]] = []
    for hop in hops:
        name = hop.get("outgoing-interface")
        if name and name not in ports:
            raise refusal(path, f"a route cannot leave by {name}; name one of this box's host ports")
        if name and ports[name].vrf != vrf:
            wanted, own = routing_table(vrf), routing_table(ports[name].vrf)
            raise refusal(path, f"the route is in {wanted}, but {name} is in {own}")
        candidates = (ports[name],) if name else tuple(port for port in ports.values() if port.vrf == vrf)
        via = hop.get("next-hop-address")
        way = resolve_next_hop(candidates, version, via) if name or via else None
        if way is None:
            where = f"a subnet of {name}" if name else f"a subnet of a port in {routing_table(vrf)}"
            problem = f"{via} is not a host in {where}" if via else f"give a next-hop-address in {where}"
            (prefix,) = path[-1].key or ()
            raise refusal(path, f"the route to {prefix} has no next hop: {problem}")
        ways.append(way)
    return ways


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
