"""Host ports: applies the intent's `ports` and `tenants`, and gives each port its ids and addresses."""

from collections.abc import Iterator
from ipaddress import ip_interface, ip_network
from typing import Any, NamedTuple

from ddcos.fabric.flight import Wire
from ddcos.fabric.ids import Role
from ddcos.fabric.intent import Intent, PortIntent
from ddcos.fabric.platform import PortMode, parse_mode
from ddcos.fabric.port_names import host_lane
from ddcos.fabric.problems import KeyPath, Malformed, Unbuildable, at
from ddcos.fabric.selectors import Endpoint, expand
from ddcos.fabric.topology import Box, Topology
from ddcos.fabric.values import NO_ADDRESS
from ddcos.sdk.tables import DEFAULT_VRF
from ddcos.wording import quoted

MAX_SELECTED = 500_000
"""Names that all of an intent's selectors may stand for together."""

_LINK_KEYS = frozenset({"enabled", "description"})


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
    def wire(self) -> Wire:
        return Wire(self.speed_gbps, self.mtu, self.cable_length_m)


class LinkSettings(NamedTuple):
    """What the intent says about a fabric port."""

    enabled: bool | None = None
    description: str | None = None


class Lane(NamedTuple):
    """A host port's place, which a breakout does not change: `eth3` and `eth3/1` are one lane."""

    box: str
    cage: int
    channel: int


class PortTable:
    """Holds only what differs from the defaults; a box's ports are built when first asked for."""

    def __init__(self, intent: Intent, topology: Topology) -> None:
        self._topology = topology
        self._hosts = hosts = intent.hosts
        self._selected = 0
        self._built: dict[str, dict[str, PlannedPort]] = {}
        self.pools = {
            key: ip_network(pool)
            for key, pool in (("ipv4", hosts.ipv4_pool), ("ipv6", hosts.ipv6_pool))
            if pool
        }
        self.modes: dict[tuple[str, int], PortMode] = {}
        self.settings: dict[Lane, dict[str, Any]] = {}
        self.origins: dict[tuple[Lane, str], int] = {}
        """Which entry of `ports` last set a lane's key."""
        self.tenants: dict[Lane, str] = {}
        self.links: dict[Endpoint, LinkSettings] = {}
        with at("hosts", "speed"):
            self.default_mode = self._supported(hosts.speed or topology.ncp_platform.host_modes[0])
        # Breakouts come first, so that an entry may name a channel wherever it stands in the list.
        for position, entry in enumerate(intent.ports):
            if entry.speed or entry.breakout:
                self._set_modes(entry, ("ports", position))
        for position, entry in enumerate(intent.ports):
            self._apply(entry, position)
        self._assign_tenants(intent)

    @property
    def count(self) -> int:
        extra = sum(mode.channels - 1 for mode in self.modes.values())
        return len(self._topology.ncps) * self._topology.ids.host_cages + extra

    def mode(self, box: str, cage: int) -> PortMode:
        return self.modes.get((box, cage), self.default_mode)

    def port_name(self, lane: Lane) -> str:
        whole = self.mode(lane.box, lane.cage).channels == 1
        return f"eth{lane.cage}" if whole else f"eth{lane.cage}/{lane.channel}"

    def label(self, lane: Lane) -> str:
        return f"{lane.box}:{self.port_name(lane)}"

    def box_lanes(self, box: str) -> Iterator[Lane]:
        for cage in range(1, self._topology.boxes[box].platform.host_ports + 1):
            for channel in range(1, self.mode(box, cage).channels + 1):
                yield Lane(box, cage, channel)

    def wire(self, lane: Lane) -> Wire:
        settings, hosts = self.settings.get(lane, {}), self._hosts
        speed_gbps = self.mode(lane.box, lane.cage).speed_gbps
        return Wire(
            speed_gbps, settings.get("mtu", hosts.mtu), settings.get("cable_length_m", hosts.cable_length_m)
        )

    def of_box(self, box: str) -> dict[str, PlannedPort]:
        if box not in self._built:
            ports = (self._build(self._topology.boxes[box], lane) for lane in self.box_lanes(box))
            self._built[box] = {port.name: port for port in ports}
        return self._built[box]

    def boxes_unlike(self, other: "PortTable") -> set[str]:
        """The boxes on which two tables with one topology and the same defaults differ."""
        pairs: tuple[tuple[dict[Any, Any], dict[Any, Any]], ...] = (
            (self.modes, other.modes),
            (self.settings, other.settings),
            (self.tenants, other.tenants),
            (self.links, other.links),
        )
        return {
            key[0] for ours, theirs in pairs for key in {*ours, *theirs} if ours.get(key) != theirs.get(key)
        }

    def port(self, lane: Lane) -> PlannedPort:
        return self.of_box(lane.box)[self.port_name(lane)]

    def names(self, selectors: tuple[str, ...]) -> list[str]:
        """Expands the intent's own selectors, against one budget for them all."""
        names: list[str] = []
        for selector in selectors:
            names += expand(selector)
            if self._selected + len(names) > MAX_SELECTED:
                raise Malformed(f"selectors stand for more than {MAX_SELECTED:,} names in all; merge entries")
        self._selected += len(names)
        return names

    def lanes(self, text: str) -> list[Lane]:
        """The ports that one endpoint names: a broken-out cage stands for its channels."""
        box, cage, channel = self._parse(text)
        channels = self.mode(box, cage).channels
        if channel is None:
            return [Lane(box, cage, each) for each in range(1, channels + 1)]
        if channels == 1:
            raise Malformed(f"{box}:eth{cage} is not broken out; write eth{cage}, or give it a breakout")
        if channel > channels:
            raise Malformed(
                f"{box}:eth{cage} has {channels} channels; use eth{cage}/1 to eth{cage}/{channels}"
            )
        return [Lane(box, cage, channel)]

    def lane(self, text: str) -> Lane:
        first, *others = self.lanes(text)
        if others:
            raise Malformed(f"{text} is broken out; use {self.label(first)} to {self.port_name(others[-1])}")
        return first

    def pool_index(self, lane: Lane) -> int:
        """Every slot's first channels come first, so a fabric without breakouts packs its pool."""
        ids = self._topology.ids
        slot = self._topology.boxes[lane.box].switch_id // ids.switch_ids_per_ncp
        return ((lane.channel - 1) * ids.ncp_count + slot) * ids.host_cages + lane.cage - 1

    def _parse(self, text: str) -> tuple[str, int, int | None]:
        end = Endpoint.parse(text)
        box = self._topology.box(end.box)
        if box.role is not Role.NCP:
            raise Malformed(f"{box.name} has no host ports, only fab1 to fab{box.platform.fabric_ports}")
        lane = host_lane(end.port)
        if lane is None or lane[0] > box.platform.host_ports:
            raise Malformed(
                f"{box.name} has no host port {quoted(end.port)}; use eth1 to eth{box.platform.host_ports}"
            )
        return box.name, lane[0], lane[1] if "/" in end.port else None

    def _supported(self, text: str) -> PortMode:
        mode, platform = parse_mode(text), self._topology.ncp_platform
        if mode not in platform.modes:
            modes = ", ".join(map(str, platform.modes))
            raise Unbuildable(f"a port of {platform.name} cannot run as {mode}; use one of: {modes}")
        return mode

    def _set_modes(self, entry: PortIntent, path: KeyPath) -> None:
        key = "breakout" if entry.breakout else "speed"
        with at(*path, key):
            mode = self._supported(getattr(entry, key))
            if entry.speed and parse_mode(entry.speed).speed_gbps != mode.speed_gbps:
                raise Malformed(f"breakout {mode} contradicts speed {entry.speed}; remove the speed")
        with at(*path, "select"):
            for name in self.names(entry.select):
                box, cage, channel = self._parse(name)
                if channel:
                    raise Malformed(f"the channels of a port share one {key}; select {box}:eth{cage}")
                self.modes[box, cage] = mode
                self.origins[Lane(box, cage, 1), "mode"] = int(path[-1])

    def _apply(self, entry: PortIntent, position: int) -> None:
        values = {key: value for key, value in entry if value is not None and key != "select"}
        lanes: list[Lane] = []
        with at("ports", position, "select"):
            for name in self.names(entry.select):
                if not Endpoint.parse(name).is_fabric:
                    lanes += self.lanes(name)
                    continue
                if values.keys() - _LINK_KEYS:
                    raise Malformed(
                        f"{quoted(name)} is a fabric port; set only enabled and description on it"
                    )
                end = self._topology.fabric_endpoint(name)
                self.links[end] = self.links.get(end, LinkSettings())._replace(**values)
        with at("ports", position, "host"):
            hosts = self.names((entry.host,)) if entry.host else []
            if len(hosts) > 1 and len(hosts) != len(lanes):
                raise Malformed(f"{len(hosts)} host names for {len(lanes)} ports; give one, or one for each")
        for number, lane in enumerate(lanes):
            settings = self.settings.setdefault(lane, {})
            settings.update(values)
            if hosts:
                settings["host"] = hosts[number % len(hosts)]
            for key in values.keys() & {"ipv4", "ipv6", "cable_length_m"}:
                self.origins[lane, key] = position

    def _assign_tenants(self, intent: Intent) -> None:
        seen = set()
        for position, tenant in enumerate(intent.tenants):
            if tenant.name in seen or tenant.name == "default":
                reason = f"there already is a routing table '{tenant.name}'; choose another name"
                raise Malformed(reason, ("tenants", position, "name"))
            seen.add(tenant.name)
            for number, selector in enumerate(tenant.ports):
                with at("tenants", position, "ports", number):
                    for lane in (lane for name in self.names((selector,)) for lane in self.lanes(name)):
                        owner = self.tenants.setdefault(lane, tenant.name)
                        if owner != tenant.name:
                            reason = f"tenants {owner} and {tenant.name} overlap at {self.label(lane)}"
                            raise Unbuildable(
                                f"{reason}; a port has one tenant, so take it out of one of them"
                            )

    def _build(self, box: Box, lane: Lane) -> PlannedPort:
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
            host=settings.get("host"),
            enabled=settings.get("enabled"),
            description=settings.get("description"),
        )

    def _addresses(self, lane: Lane, family: str, override: str | None) -> Addresses | None:
        if override == NO_ADDRESS:
            return None
        if override:
            own = ip_interface(override)
            at_top = own.network.num_addresses > 2 and own.ip + 1 == own.network[-1]
            return Addresses(str(own.ip), str(own.ip - 1 if at_top else own.ip + 1), own.network.prefixlen)
        if family not in self.pools:
            return None
        even = self.pools[family].network_address + 2 * self.pool_index(lane)
        return Addresses(str(even), str(even + 1), even.max_prefixlen - 1)
