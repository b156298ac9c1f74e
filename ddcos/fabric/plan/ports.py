"""Host ports: applies the intent's settings and `tenants`, and gives each port its ids and addresses."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from ipaddress import IPv6Address, ip_interface, ip_network
from socket import AF_INET6, inet_ntoa, inet_ntop
from typing import Any, NamedTuple

from ddcos.base.shared import shared
from ddcos.base.wording import quoted
from ddcos.documents.problems import Malformed, Unbuildable, at
from ddcos.fabric.intent.model import HostsIntent, Intent, PortIntent
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.intent.values import NO_ADDRESS
from ddcos.fabric.plan.places import Lane, Place, Socket
from ddcos.fabric.plan.port_layout import PortLayout, port_name
from ddcos.fabric.plan.rail_pools import RailPools
from ddcos.fabric.plan.topology import PlannedBox, Topology
from ddcos.fabric.qos.headroom import LinkParameters
from ddcos.platform.ids import IdPlan
from ddcos.platform.model import PortMode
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


_Setting = tuple[int, int, str, Any]
"""A cage, a channel, a key and its value."""


class _PortInputs(NamedTuple):
    box: PlannedBox
    ids: IdPlan
    defaults: HostsIntent
    default_mode: PortMode
    settings: frozenset[_Setting]


class BoxPorts:
    """One box's host ports, built when first asked for. Plans that agree on them share one of these."""

    def __init__(self, inputs: _PortInputs) -> None:
        self._inputs = inputs

    @cached_property
    def by_name(self) -> dict[str, PlannedPort]:
        """In front-panel order."""
        return {port.name: port for port in self._build()}

    @cached_property
    def tables(self) -> frozenset[str]:
        """The routing tables that have a port here."""
        box, _, _, default_mode, settings = self._inputs
        tenants = [value for _, _, key, value in settings if key == "tenant"]
        added = (value.channels - default_mode.channels for _, _, key, value in settings if key == "mode")
        count = box.platform.host_ports * default_mode.channels + sum(added)
        return frozenset([*tenants, DEFAULT_VRF] if len(tenants) < count else tenants)

    def _build(self) -> Iterator[PlannedPort]:
        box, ids, defaults, default_mode, settings = self._inputs
        lanes: defaultdict[tuple[int, int], dict[str, Any]] = defaultdict(dict)
        for cage, channel, key, value in settings:
            lanes[cage, channel][key] = value
        ipv4, ipv6 = (
            ip_network(pool).network_address.packed if pool else None
            for pool in (defaults.ipv4_pool, defaults.ipv6_pool)
        )
        for cage in range(1, box.platform.host_ports + 1):
            mode = lanes[cage, 1].get("mode", default_mode)
            for channel in range(1, mode.channels + 1):
                own, offset = lanes[cage, channel], ids.port_offset(cage, channel)
                assert offset is not None, "the planner refuses breakouts that have no system port"
                index = _pool_index(ids, box, cage, channel)
                yield PlannedPort(
                    box.name,
                    port_name(cage, channel, mode),
                    cage,
                    channel,
                    mode.channels,
                    *_wire(mode, own, defaults),
                    system_port=ids.system_ports(box.switch_id)[offset],
                    tenant=own.get("tenant", DEFAULT_VRF),
                    ipv4=_addresses(own.get("ipv4"), ipv4, index),
                    ipv6=_addresses(own.get("ipv6"), ipv6, index),
                    host=own.get("host"),
                    enabled=own.get("enabled"),
                    description=own.get("description"),
                )


_box_ports = shared(BoxPorts)


def _wire(mode: PortMode, own: Mapping[str, Any], defaults: HostsIntent) -> LinkParameters:
    return LinkParameters(
        mode.speed_gbps, own.get("mtu", defaults.mtu), own.get("cable_length_m", defaults.cable_length_m)
    )


def _pool_index(ids: IdPlan, box: PlannedBox, cage: int, channel: int) -> int:
    """Every slot's first channels come first, so a fabric without breakouts packs its pool."""
    slot = box.switch_id // ids.switch_ids_per_ncp
    return ((channel - 1) * ids.ncp_count + slot) * ids.host_cages + cage - 1


def _addresses(override: str | None, pool_start: bytes | None, index: int) -> Addresses | None:
    if override == NO_ADDRESS:
        return None
    if override:
        own = ip_interface(override)
        at_top = own.ip == own.network[-1 if own.network.num_addresses == 2 else -2]
        return Addresses(str(own.ip), str(own.ip - 1 if at_top else own.ip + 1), own.network.prefixlen)
    if pool_start is None:
        return None
    even, size = int.from_bytes(pool_start) + 2 * index, len(pool_start)
    return Addresses(_text(even.to_bytes(size)), _text((even + 1).to_bytes(size)), 8 * size - 1)


def _text(packed: bytes) -> str:
    """Ten times as quick as `ipaddress`, from which it differs only where IPv6 embeds IPv4."""
    if len(packed) == 4:
        return inet_ntoa(packed)
    return str(IPv6Address(packed)) if "." in (text := inet_ntop(AF_INET6, packed)) else text


class PortTable(PortLayout):
    """Holds only what differs from the defaults."""

    def __init__(self, intent: Intent, topology: Topology) -> None:
        super().__init__(intent, topology)
        self._defaults = hosts = intent.hosts
        self._boxes: dict[str, BoxPorts] = {}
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
        self._own_budget = self._budget

    def again(self) -> "PortTable":
        """For another plan, whose routes, peers and drains have yet to spend any names."""
        table = copy.copy(self)
        table._budget = self._own_budget
        return table

    def wire(self, lane: Lane) -> LinkParameters:
        return _wire(self.mode(lane.box, lane.cage), self.settings.get(lane, {}), self._defaults)

    def of_box(self, box: str) -> BoxPorts:
        if box not in self._boxes:
            planned, settings = self._topology.boxes[box], frozenset(self._by_box.get(box, ()))
            inputs = _PortInputs(planned, self._topology.ids, self._defaults, self.default_mode, settings)
            self._boxes[box] = _box_ports(inputs)
        return self._boxes[box]

    @cached_property
    def _by_box(self) -> Mapping[str, list[_Setting]]:
        found: defaultdict[str, list[_Setting]] = defaultdict(list)
        for (box, cage), mode in self.modes.items():
            found[box].append((cage, 1, "mode", mode))
        for key, values in (("host", self.hosts.names), ("tenant", self.tenants)):
            for (box, cage, channel), value in values.items():
                found[box].append((cage, channel, key, value))
        for (box, cage, channel), settings in self.settings.items():
            found[box] += ((cage, channel, *setting) for setting in settings.items())
        return found

    def with_tenants(self, moved: Mapping[Lane, str]) -> "PortTable":
        """A copy in which these ports are in these tenants."""
        table, boxes = copy.copy(self), {lane.box for lane in moved}
        table.tenants = self.tenants | dict(moved)
        table._boxes = {box: ports for box, ports in dict(self._boxes).items() if box not in boxes}
        vars(table).pop("_by_box", None)
        return table

    def port(self, lane: Lane) -> PlannedPort:
        return self.of_box(lane.box).by_name[self.port_name(lane)]

    def pool_index(self, lane: Lane) -> int:
        return _pool_index(self._topology.ids, self._topology.boxes[lane.box], lane.cage, lane.channel)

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
