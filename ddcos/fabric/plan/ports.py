"""Host ports: applies the intent's settings and `tenants`, and gives each port its ids and addresses."""

import copy
from collections.abc import Mapping
from ipaddress import ip_interface, ip_network
from typing import Any, NamedTuple

from ddcos.base.wording import quoted
from ddcos.documents.problems import Malformed, Unbuildable, at
from ddcos.fabric.intent.model import Intent, PortIntent
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.intent.values import NO_ADDRESS
from ddcos.fabric.plan.places import Lane, Place, Socket
from ddcos.fabric.plan.port_layout import PortLayout
from ddcos.fabric.plan.rail_pools import RailPools
from ddcos.fabric.plan.topology import PlannedBox, Topology
from ddcos.fabric.qos.headroom import LinkParameters
from ddcos.sdk.tables import DEFAULT_VRF

_LAYOUT_KEYS = frozenset({"select", "speed", "breakout", "host", "ipv4_pool", "ipv6_pool"})
_FAMILIES = ("ipv4", "ipv6")


class Addresses(NamedTuple):
    """The two ends of a host port's subnet, as canonical text."""

    ncp: str
    host: str
    prefix_length: int

    @property
    def ncp_interface(self) -> str:
        return f"{self.ncp}/{self.prefix_length}"

    @property
    def host_interface(self) -> str:
        return f"{self.host}/{self.prefix_length}"


class PlannedPort(NamedTuple):
    box: str
    name: str
    cage: int
    channel: int
    channels: int
    speed_gbps: int
    mtu: int
    cable_length_m: float
    system_port: int
    tenant: str
    """`DEFAULT_VRF` for none."""
    ipv4: Addresses | None
    ipv6: Addresses | None
    host: str | None
    enabled: bool | None
    """None, like `description`, where the intent does not say."""
    description: str | None

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.box, self.name)

    @property
    def wire(self) -> LinkParameters:
        return LinkParameters(self.speed_gbps, self.mtu, self.cable_length_m)


class LinkSettings(NamedTuple):
    """What the intent says about a fabric port."""

    enabled: bool | None = None
    description: str | None = None


class PortTable(PortLayout):
    """Holds only what differs from the defaults; a box's ports are built when first asked for."""

    def __init__(self, intent: Intent, topology: Topology) -> None:
        super().__init__(intent, topology)
        self._defaults = hosts = intent.hosts
        self._built: dict[str, dict[str, PlannedPort]] = {}
        self.pools = {
            key: ip_network(pool)
            for key, pool in (("ipv4", hosts.ipv4_pool), ("ipv6", hosts.ipv6_pool))
            if pool
        }
        self.settings: dict[Lane, dict[str, Any]] = {}
        self.tenants: dict[Lane, str] = {}
        self.links: dict[Endpoint, LinkSettings] = {}
        self._assign_tenants(intent)
        self.entries, rails = intent.ports, RailPools()
        for position, (entry, places) in enumerate(zip(intent.ports, self.selected, strict=True)):
            self._apply(entry, places, position)
            for family in _FAMILIES:
                if pool := entry.pool(family):
                    with at("ports", position, f"{family}-pool"):
                        self._take_from(rails, pool, family, position)

    def wire(self, lane: Lane) -> LinkParameters:
        settings, hosts = self.settings.get(lane, {}), self._defaults
        speed_gbps = self.mode(lane.box, lane.cage).speed_gbps
        return LinkParameters(
            speed_gbps, settings.get("mtu", hosts.mtu), settings.get("cable_length_m", hosts.cable_length_m)
        )

    def of_box(self, box: str) -> dict[str, PlannedPort]:
        if box not in self._built:
            ports = (self._build(self._topology.boxes[box], lane) for lane in self.box_lanes(box))
            self._built[box] = {port.name: port for port in ports}
        return self._built[box]

    def with_tenants(self, moved: Mapping[Endpoint, str]) -> "PortTable":
        """A copy in which these ports are in these tenants."""
        table = copy.copy(self)
        table.tenants = dict(self.tenants)
        table._built = {box.name: dict(self.of_box(box.name)) for box in self._topology.ncps}
        for (box, name), tenant in moved.items():
            port = table._built[box][name] = table._built[box][name]._replace(tenant=tenant)
            table.tenants[Lane(box, port.cage, port.channel)] = tenant
        return table

    def boxes_unlike(self, other: "PortTable") -> set[str]:
        """The boxes on which two tables with one topology and the same defaults differ."""
        pairs: tuple[tuple[dict[Any, Any], dict[Any, Any]], ...] = (
            (self.modes, other.modes),
            (self.settings, other.settings),
            (self.hosts.names, other.hosts.names),
            (self.tenants, other.tenants),
            (self.links, other.links),
        )
        return {
            key[0] for ours, theirs in pairs for key in {*ours, *theirs} if ours.get(key) != theirs.get(key)
        }

    def port(self, lane: Lane) -> PlannedPort:
        return self.of_box(lane.box)[self.port_name(lane)]

    def pool_index(self, lane: Lane) -> int:
        """Every slot's first channels come first, so a fabric without breakouts packs its pool."""
        ids = self._topology.ids
        slot = self._topology.boxes[lane.box].switch_id // ids.switch_ids_per_ncp
        return ((lane.channel - 1) * ids.ncp_count + slot) * ids.host_cages + lane.cage - 1

    def _apply(self, entry: PortIntent, places: list[Place], position: int) -> None:
        values = {key: value for key, value in entry if value is not None and key not in _LAYOUT_KEYS}
        for place in places if values else ():
            if isinstance(place, Endpoint):
                self.links[place] = self.links.get(place, LinkSettings())._replace(**values)
                continue
            lanes = self.remaining_lanes(place)
            for lane in lanes:
                own = values
                # A cage's address stays with its first channel: one routing table cannot hold it twice.
                is_further = isinstance(place, Socket) and lane != lanes[0]
                if is_further and self.tenants.get(lane) == self.tenants.get(lanes[0]):
                    own = {k: v for k, v in values.items() if k not in _FAMILIES or v == NO_ADDRESS}
                self.settings.setdefault(lane, {}).update(own)
                for key in own.keys() & {*_FAMILIES, "cable_length_m"}:
                    self.origins[lane, key] = position

    def _take_from(self, rails: RailPools, pool: str, family: str, position: int) -> None:
        if getattr(self.entries[position], family):
            raise Malformed(f"this entry also has {family}; remove one of the two")
        places = (place for place in self.selected[position] if not isinstance(place, Endpoint))
        now = dict.fromkeys(lane for place in places for lane in self.remaining_lanes(place))
        then = dict.fromkeys(self.pooled[position])
        for lane, address in rails.deal(pool, list(then), [lane for lane in now if lane not in then]):
            if lane in now:
                self.settings.setdefault(lane, {})[family] = address
                self.origins[lane, family] = position

    def _assign_tenants(self, intent: Intent) -> None:
        seen = set()
        for position, tenant in enumerate(intent.tenants):
            if tenant.name in seen or tenant.name == "default":
                reason = f"there already is a routing table '{tenant.name}'; choose another name"
                raise Malformed(reason, ("tenants", position, "name"))
            seen.add(tenant.name)
            for key, selectors in (("ports", tenant.ports), ("hosts", tenant.hosts)):
                for number, selector in enumerate(selectors):
                    with at("tenants", position, key, number):
                        self._join(tenant.name, selector, only_hosts=key == "hosts")

    def _join(self, tenant: str, selector: str, only_hosts: bool) -> None:
        for place in self.places((selector,)):
            if only_hosts and not isinstance(place, Lane):
                raise Malformed(
                    f"{quoted(selector)} is not a server; put boxes and their ports under 'ports'"
                )
            for lane in self.lanes(place):
                if (owner := self.tenants.setdefault(lane, tenant)) != tenant:
                    reason = f"tenants {owner} and {tenant} overlap at {self.label(lane)}"
                    raise Unbuildable(f"{reason}; a port has one tenant, so take it out of one of them")

    def _build(self, box: PlannedBox, lane: Lane) -> PlannedPort:
        ids, settings = self._topology.ids, self.settings.get(lane, {})
        offset = ids.port_offset(lane.cage, lane.channel)
        assert offset is not None, "the planner refuses breakouts that have no system port"
        return PlannedPort(
            box.name,
            self.port_name(lane),
            lane.cage,
            lane.channel,
            self.mode(box.name, lane.cage).channels,
            *self.wire(lane),
            system_port=ids.system_ports(box.switch_id)[offset],
            tenant=self.tenants.get(lane, DEFAULT_VRF),
            ipv4=self._addresses(lane, "ipv4", settings.get("ipv4")),
            ipv6=self._addresses(lane, "ipv6", settings.get("ipv6")),
            host=self.hosts.names.get(lane),
            enabled=settings.get("enabled"),
            description=settings.get("description"),
        )

    def _addresses(self, lane: Lane, family: str, override: str | None) -> Addresses | None:
        if override == NO_ADDRESS:
            return None
        if override:
            own = ip_interface(override)
            at_top = own.ip == own.network[-1 if own.network.num_addresses == 2 else -2]
            return Addresses(str(own.ip), str(own.ip - 1 if at_top else own.ip + 1), own.network.prefixlen)
        if family not in self.pools:
            return None
        even = self.pools[family].network_address + 2 * self.pool_index(lane)
        return Addresses(str(even), str(even + 1), even.max_prefixlen - 1)
