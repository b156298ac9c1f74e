"""What each NIC of a server needs: its addresses, its gateway, and the routes that keep a rail on its NIC.

An NCP drops a packet whose source address is not its port's. Linux picks the NIC by destination alone, so
each NIC gets a routing table of its own, which a rule chooses by source address. The main table only decides
for programs that have not chosen a source: it sends them out on the rail of their destination.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network
from typing import Any, NamedTuple

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, quoted
from ddcos.fabric.intent.model import HostsIntent, PortIntent
from ddcos.fabric.intent.selectors import Endpoint, expand
from ddcos.fabric.plan.names import Names
from ddcos.fabric.plan.places import HostName
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import Addresses, PlannedPort

DEFAULT_INTERFACE = "eth0"
SOURCE_RULE_PRIORITY = 10_000
ROUTED_RULE_PRIORITY = 10_001

_FIRST_TABLE = 10_000
"""Also the lowest metric: above any that DHCP or an installer gives, so a management default route wins."""
_OFF_RAIL_METRIC = 1_000_000
_EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
_INTERFACE = re.compile(r"(?!(?:lo|all|default)$)[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}")


class Family(NamedTuple):
    """A NIC's IPv4, or its IPv6."""

    version: int
    addresses: Addresses
    routes: dict[str, int]
    """The main table's prefixes through this NIC, with their metrics."""
    sources: list[str]
    """Prefixes that are routed to this NIC and not to all others, and so must leave by it too."""
    behind: list[str]
    """Prefixes that are routed to this server. Its own table must not send them back to the fabric."""

    @property
    def everywhere(self) -> str:
        return _EVERYWHERE[self.version]

    @property
    def shared_subnet(self) -> str | None:
        """The subnet, if it has room for other hosts."""
        subnet = _subnet(self.addresses)
        return str(subnet) if subnet.num_addresses > 2 else None


class NicConfig(NamedTuple):
    interface: str
    port: PlannedPort
    gateway_mac: str
    """It follows from the NCP's slot, so it outlasts the box itself, and is the same in every tenant."""
    table: int
    """It follows from the port, so NICs that are set up one at a time never share one."""
    families: tuple[Family, ...]

    @property
    def sysctls(self) -> dict[str, int]:
        """By path under /proc/sys."""
        wanted = {
            4: {
                # Answer and ask only with this NIC's own address: an NCP ignores any other.
                "arp_ignore": 1,
                "arp_announce": 2,
                # A host with a fixed gateway never asks for it, so it must tell the NCP of a new MAC.
                "arp_notify": 1,
                # Any rail may bring a packet from any other.
                "rp_filter": 2,
                "ignore_routes_with_linkdown": 1,
            },
            6: {"ndisc_notify": 1, "ignore_routes_with_linkdown": 1},
        }
        return {
            f"net/ipv{family.version}/conf/{self.interface}/{name}": value
            for family in self.families
            for name, value in wanted[family.version].items()
        }


def server_name(port: PlannedPort) -> str:
    return (port.host or "").partition(":")[0]


def _rail(port: PlannedPort) -> str:
    return (port.host or "").partition(":")[2].strip()


def server_ports(
    names: Names, selector: str, heard: Callable[[Endpoint], str | None] | None = None
) -> list[PlannedPort]:
    """The ports that a selector names, which must be those of one server."""
    if boxes := names.select([selector]).boxes:
        raise BadInput(f"{boxes[0]} is a box; name a server, or a host port such as ncp-1-1:eth1")
    ports = names.ports([selector])
    hosts = (heard(port.endpoint) if heard else port.host for port in ports)
    servers = list(dict.fromkeys(HostName.parse(host).server for host in hosts if host))
    if len(servers) > 1:
        raise BadInput(
            f"{quoted(selector)} is {len(servers):,} servers; name one, such as {quoted(servers[0])}"
        )
    return ports


def interface_names(ports: Sequence[PlannedPort], given: str = DEFAULT_INTERFACE) -> list[str]:
    """`given` lists the names in order, or as NIC=NAME. Without it, several NICs have the intent's names."""
    names = [_rail(port) for port in ports]
    if len(ports) == 1 or len(set(names)) < len(names) or not all(map(_INTERFACE.fullmatch, names)):
        names = [f"eth{number}" for number in range(len(ports))]
    if given == DEFAULT_INTERFACE:
        return names
    words = expand(given)
    nics = [_rail(port) or name for port, name in zip(ports, names, strict=True)]
    if all("=" in word for word in words):
        for nic, _, name in (word.partition("=") for word in words):
            if nic not in nics:
                raise BadInput(f"there is no NIC {quoted(nic)} to name; the NICs are {', '.join(nics)}")
            names[nics.index(nic)] = name
    elif len(words) == len(ports):
        names = words
    else:
        raise BadInput(
            f"{counted(len(words), 'interface name')} for {counted(len(ports), 'NIC')}; "
            f"give one for each of {', '.join(nics)} with commas between, or write {nics[0]}=ens1np0"
        )
    for name in names:
        if not _INTERFACE.fullmatch(name):
            raise BadInput(
                f"{quoted(name)} is not a NIC's name; use up to 15 letters, digits, '-', '_' and '.'"
            )
        if names.count(name) > 1:
            raise BadInput(f"two NICs are called {name}; give each a name of its own")
    return names


def plan_nics(plan: Fabric, ports: Sequence[PlannedPort], interfaces: Sequence[str]) -> list[NicConfig]:
    """Some or all NICs of one server. A NIC is set up alike whichever others are asked for with it."""
    own = {sibling for port in ports for sibling in plan.names.server_ports(port)}
    holders: dict[str, PlannedPort] = {}
    for port in ports:
        for addresses in filter(None, (port.ipv4, port.ipv6)):
            if (holder := holders.setdefault(addresses.host, port)) != port:
                raise BadInput(
                    f"{holder.endpoint} and {port.endpoint} both give this server {addresses.host}; "
                    "give one of them another subnet in the intent"
                )
    families = [_Destinations(plan, version, own) for version in (4, 6)]
    return [
        NicConfig(
            interface,
            port,
            plan.ids.router_mac(plan.boxes[port.box].switch_id),
            _FIRST_TABLE + port.system_port,
            tuple(family for each in families if (family := each.through(port))),
        )
        for port, interface in zip(ports, interfaces, strict=True)
    ]


class _Destinations:
    """The fabric's subnets of one IP version, as one server should reach them."""

    def __init__(self, plan: Fabric, version: int, own: set[PlannedPort]) -> None:
        self._version = version
        self._own = own
        self._behind: defaultdict[Any, set[PlannedPort]] = defaultdict(set)
        for port in own:
            for route in plan.routes(port.box):
                if route.port == port.name and (prefix := ip_network(route.prefix)).version == version:
                    self._behind[prefix].add(port)
        sections: Iterable[HostsIntent | PortIntent] = (plan.intent.hosts, *plan.intent.ports)
        pools = {pool for each in sections if (pool := each.ipv4_pool if version == 4 else each.ipv6_pool)}
        # Tenants come and go with jobs. A server that is wholly in one has routes that hold in any other.
        self._pools = [ip_network(pool) for pool in pools] if len({port.tenant for port in own}) == 1 else []
        self._subnets: list[tuple[PlannedPort, IPv4Network | IPv6Network, bool]] = []
        self._rails: defaultdict[Any, set[str]] = defaultdict(set)
        """Those of the ports in each pool."""
        for port in plan.all_host_ports():
            if addresses := self._addresses(port):
                subnet = _subnet(addresses)
                holding = [pool for pool in self._pools if subnet.network_address in pool]
                self._subnets.append((port, subnet, bool(holding)))
                for each in holding:
                    self._rails[each].add(_rail(port))

    def _addresses(self, port: PlannedPort) -> Addresses | None:
        return port.ipv4 if self._version == 4 else port.ipv6

    def through(self, port: PlannedPort) -> Family | None:
        addresses = self._addresses(port)
        if addresses is None:
            return None
        peers = [each for each in self._subnets if each[2] or each[0].tenant == port.tenant]
        fabric = _fewest([*self._pools, *(subnet for _, subnet, pooled in peers if not pooled)])
        rail = _rail(port) if len(self._own) > 1 else ""
        # A rail's own pool also holds the servers that come later.
        own_pools = (pool for pool, rails in self._rails.items() if rails == {rail})
        on_rail = (
            _fewest([*own_pools, *(subnet for peer, subnet, _ in peers if _rail(peer) == rail)])
            if rail
            else []
        )
        metric = _FIRST_TABLE + port.system_port
        routes = dict.fromkeys([_EVERYWHERE[self._version], *map(str, fabric)], metric + _OFF_RAIL_METRIC)
        routes |= dict.fromkeys(map(str, on_rail), metric)
        # Any NIC may send from a prefix that is routed to them all. One that holds the fabric is a border's.
        sources = [
            prefix
            for prefix, ports in self._behind.items()
            if port in ports and ports != self._own and not any(each.subnet_of(prefix) for each in fabric)
        ]
        behind = [part for prefix in _fewest(self._behind) for part in _around(prefix, fabric)]
        return Family(self._version, addresses, routes, [*map(str, _fewest(sources))], [*map(str, behind)])


def _subnet(addresses: Addresses) -> IPv4Network | IPv6Network:
    return ip_network(addresses.host_interface, strict=False)


def _fewest(networks: Iterable[Any]) -> list[Any]:
    return list(collapse_addresses(filter(None, networks)))


def _around(prefix: Any, holes: Iterable[Any]) -> list[Any]:
    """The prefix without those of the holes that lie inside it."""
    parts = [prefix]
    for hole in holes:
        parts = [
            each
            for part in parts
            for each in (part.address_exclude(hole) if hole.subnet_of(part) else [part])
        ]
    return sorted(parts)
