"""`/ietf-interfaces:interfaces` as host ports and fabric links, checked against the platform."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from ipaddress import IPv4Interface
from itertools import pairwise
from typing import NamedTuple

from ddcos.config import DataError, Edit, Op, Path, Segment, Tree
from ddcos.fabric.qos import lossless
from ddcos.fabric.qos.classes import QosSpec
from ddcos.fabric.qos.headroom import LinkParameters
from ddcos.models import FABRIC_PORT_TYPE, HOST_PORT_TYPE
from ddcos.packets.ip import interface_address
from ddcos.platform.ids import INBAND_NETWORK, IdPlan, Role
from ddcos.platform.model import Platform, PortMode, parse_mode
from ddcos.platform.port_names import host_lane
from ddcos.sdk.events import LinkPeer
from ddcos.sdk.tables import DEFAULT_VRF
from ddcos_agent.core.config import BoxConfig, LinkConfig
from ddcos_agent.core.ports import PortConfig
from ddcos_agent.northbound.configuration.identity import planned_slot
from ddcos_agent.northbound.configuration.qos import refusing_with_arithmetic
from ddcos_agent.northbound.configuration.refusal import refusal

INTERFACES = "ietf-interfaces:interfaces"
INTERFACE_LIST: Path = (Segment(INTERFACES), Segment("interface"))

DEFAULT_MTU = 1500
DEFAULT_CABLE_LENGTH_M = 30
_IPV6_MIN_MTU = 1280
_UNSET = LinkConfig()
_FAMILIES = ("ietf-ip:ipv4", "ietf-ip:ipv6")


class Ports(NamedTuple):
    """A blank box has no ids to give its ports, and so only `wires`."""

    hosts: Mapping[str, PortConfig]
    links: Mapping[int, LinkConfig]
    wires: Mapping[str, LinkParameters]


def factory_ports(platform: Platform) -> list[Edit]:
    """The interface list of a box that nobody has configured."""
    return [Edit(Op.MERGE, INTERFACE_LIST[:1], _factory_interfaces(platform))]


@lru_cache(maxsize=16)
def _factory_interfaces(platform: Platform) -> Tree:
    types = {f"eth{cage + 1}": HOST_PORT_TYPE for cage in range(platform.host_ports)}
    types |= {f"fab{cage + 1}": FABRIC_PORT_TYPE for cage in range(platform.fabric_ports)}
    return {"interface": {(name,): {"name": name, "type": kind} for name, kind in types.items()}}


def read_ports(
    entries: Iterable[Tree], platform: Platform, box: BoxConfig | None, qos: QosSpec | None
) -> Ports:
    hosts, wires, fabric = {}, {}, []
    cages: dict[int, tuple[str, PortMode]] = {}
    thresholds: dict[LinkParameters, lossless.Thresholds] = {}
    for entry in entries:
        name = entry["name"]
        if links := platform.links(name):
            _require_type(entry, FABRIC_PORT_TYPE)
            fabric.append((links, entry))
        elif (lane := host_lane(name)) and lane[0] <= platform.host_ports:
            _require_type(entry, HOST_PORT_TYPE)
            mode = _mode(entry, lane, platform)
            other, other_mode = cages.setdefault(lane[0], (name, mode))
            if other_mode != mode:
                fix = f"give them one breakout, and remove eth{lane[0]} itself"
                raise _refusal(name, f"{other} ({other_mode}) and {name} ({mode}) share a cage; {fix}")
            wire = wires[name] = _wire(entry, mode)
            if box:
                if qos and wire not in thresholds:
                    with refusing_with_arithmetic(name):
                        thresholds[wire] = lossless.derive_thresholds(qos, platform, wire)
                hosts[name] = _host_port(entry, lane, mode, wire, box, thresholds.get(wire))
        else:
            has = [f"eth1 to eth{platform.host_ports}"] if platform.host_ports else []
            has.append(platform.layout.usage(platform.fabric_ports))
            raise _refusal(name, f"{platform.name} has no such port; it has {' and '.join(has)}")
    _check_subnets(hosts.values())
    if qos:
        with refusing_with_arithmetic():
            lossless.check_buffers(qos, platform, wires.values())
    return Ports(hosts, _links(fabric, box), wires)


def _refusal(name: str, message: str) -> DataError:
    return refusal(_path(name), message)


def _path(name: str) -> Path:
    return Segment(INTERFACES), Segment("interface", (name,))


def _require_type(entry: Tree, kind: str) -> None:
    if entry["type"] != kind:
        raise _refusal(entry["name"], f"the type of {entry['name']} is {kind}, and cannot be changed")


def _links(ports: list[tuple[range, Tree]], box: BoxConfig | None) -> dict[int, LinkConfig]:
    """A cage, a half and a link may each shut or drain a link. The narrowest says where it leads."""
    configs: dict[int, LinkConfig] = {}
    for links, entry in sorted(ports, key=lambda port: -len(port[0])):
        name, settings = entry["name"], entry.get("ddcos-fabric:fabric-link", {})
        if any(family in entry for family in _FAMILIES):
            reason = "a fabric port carries cells, and has no address or MTU; remove ipv4 and ipv6"
            raise _refusal(name, reason)
        enabled, drained = entry.get("enabled", True), settings.get("drained", False)
        far = settings.get("expected-peer")
        peers = _peers(name, len(links), far, box) if box and far else [None] * len(links)
        for link, peer in zip(links, peers, strict=True):
            wider = configs.get(link, _UNSET)
            if peer or drained or not enabled:
                wider = LinkConfig(
                    peer or wider.expected, enabled and wider.enabled, drained or wider.drained
                )
            configs[link] = wider
    return configs


def _peers(name: str, width: int, far: Tree, box: BoxConfig) -> Sequence[LinkPeer | None]:
    try:
        role, switch_ids = _planned(far["box"], box.plan)
    except DataError as error:
        raise _refusal(name, error.message) from None
    if (role is Role.NCF) == (box.slot.role is Role.NCF):
        rule = "a cable joins an NCF to an NCP or a spine"
        raise _refusal(name, f"{box.slot.name} cannot be cabled to {far['box']}; {rule}")
    layout = box.plan.layout(role)
    if len(links := layout.links(far["port"])) != width:
        rule = "a cage leads to a cage, a half to a half, and a link to a link"
        raise _refusal(name, f"{name} cannot lead to {far['box']}:{far['port']}; {rule}")
    return [LinkPeer(switch_ids[chip - 1], link) for chip, link in map(layout.on_chip, links)]


@lru_cache(maxsize=4096)
def _planned(box: str, plan: IdPlan) -> tuple[Role, list[int]]:
    slot = planned_slot(box, plan, ())
    return slot.role, [plan.switch_id(slot, chip + 1) for chip in range(plan.layout(slot.role).chips)]


def _mode(entry: Tree, lane: tuple[int, int], platform: Platform) -> PortMode:
    name, port = entry["name"], entry.get("ddcos-port:host-port", {})
    cage, channel = lane
    if "/" in name and "breakout" not in port:
        raise _refusal(name, f"{name} is part of a cage; set its host-port/breakout, such as 2x100g")
    if "/" not in name and "breakout" in port:
        raise _refusal(name, f"to break {name} out, replace it with eth{cage}/1, eth{cage}/2 and so on")
    if "breakout" in port and "speed" in port:
        raise _refusal(name, "the breakout already gives the speed; remove the speed")
    mode = parse_mode(port.get("breakout") or port.get("speed") or platform.host_modes[0])
    if mode not in platform.modes:
        modes = ", ".join(platform.host_modes)
        raise _refusal(name, f"a port of {platform.name} cannot run as {mode}; use one of: {modes}")
    if channel > mode.channels:
        raise _refusal(name, f"{mode} gives only eth{cage}/1 to eth{cage}/{mode.channels}")
    return mode


def _wire(entry: Tree, mode: PortMode) -> LinkParameters:
    mtus = [entry[family]["mtu"] for family in _FAMILIES if "mtu" in entry.get(family, ())]
    mtu = min(mtus, default=DEFAULT_MTU)
    if mtu < _IPV6_MIN_MTU and "ietf-ip:ipv6" in entry:
        raise _refusal(entry["name"], f"a port has one MTU, and IPv6 needs {_IPV6_MIN_MTU}; raise ipv4/mtu")
    length_m = entry.get("ddcos-port:host-port", {}).get("cable-length-m", DEFAULT_CABLE_LENGTH_M)
    return LinkParameters(mode.speed_gbps, mtu, float(length_m))


def _host_port(
    entry: Tree,
    lane: tuple[int, int],
    mode: PortMode,
    wire: LinkParameters,
    box: BoxConfig,
    thresholds: lossless.Thresholds | None,
) -> PortConfig:
    name, offset = entry["name"], box.plan.port_offset(*lane)
    if offset is None:
        block = f"the id plan gives each NCP {box.plan.system_ports_per_ncp} system ports"
        raise _refusal(name, f"{block}, which leaves none for {name}; use fewer channels, or a lower cage")
    addresses = (each for family in _FAMILIES for each in entry.get(family, {}).get("address", {}).values())
    return PortConfig(
        name,
        *lane,
        channels=mode.channels,
        speed_gbps=mode.speed_gbps,
        mtu=wire.mtu,
        enabled=entry.get("enabled", True),
        system_port=box.plan.system_ports(box.switch_id)[offset],
        vrf=entry.get("ddcos-tenant:tenant", DEFAULT_VRF),
        addresses=tuple(sorted(f"{each['ip']}/{each['prefix-length']}" for each in addresses)),
        pfc=thresholds.pfc if thresholds else (),
        ecn=thresholds.ecn if thresholds else (),
    )


def _check_subnets(ports: Iterable[PortConfig]) -> None:
    spans = []
    for port in ports:
        for address in port.addresses:
            try:
                spans.append((port.vrf, *_span(address), port.name, address))
            except ValueError as problem:
                raise _refusal(port.name, f"{address} {problem}; choose another address") from None
    for low, high in pairwise(sorted(spans)):
        if low[:2] == high[:2] and high[2] < low[3]:
            overlap = f"{high[5]} on {high[4]} overlaps {low[5]} on {low[4]}"
            raise _refusal(high[4], f"{overlap}; give each its own subnet, or put them in different tenants")


# Every change to a port checks all of the box's addresses; this holds those of a six-pod lab.
@lru_cache(maxsize=1 << 15)
def _span(address: str) -> tuple[int, int, int]:
    """The IP version, the subnet's first address, and the first after it. Raises ValueError if unusable."""
    own = interface_address(address)
    if own.ip.is_multicast or own.ip.is_loopback or own.ip.is_unspecified:
        raise ValueError("is not a unicast address that a port can have")
    if own.network.num_addresses == 1:
        raise ValueError("leaves no address for a host")
    if isinstance(own, IPv4Interface) and own.network.overlaps(INBAND_NETWORK):
        raise ValueError(f"overlaps {INBAND_NETWORK}, which the fabric keeps for itself")
    first = int(own.network.network_address)
    return own.version, first, first + own.network.num_addresses
