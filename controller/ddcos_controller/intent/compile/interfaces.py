"""The entries of a box's `/ietf-interfaces:interfaces`."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import LinkSettings, PlannedPort
from ddcos.fabric.plan.topology import Topology
from ddcos.models import FABRIC_PORT_TYPE, HOST_PORT_TYPE

_SHORTEST_CABLE_M = 0.001


def decimal_text(number: float, digits: int) -> str:
    """A decimal64 in its canonical form (RFC 7950 §9.3.2)."""
    text = f"{number:.{digits}f}".rstrip("0")
    return text + "0" if text.endswith(".") else text


def host_interface(port: PlannedPort) -> dict[str, Any]:
    speed = f"{port.speed_gbps}g"
    physical = {"speed": speed} if port.channels == 1 else {"breakout": f"{port.channels}x{speed}"}
    physical["cable-length-m"] = decimal_text(max(port.cable_length_m, _SHORTEST_CABLE_M), 3)
    if port.host:
        physical["expected-host"] = port.host
    entry = _entry(port.name, HOST_PORT_TYPE, port) | {"ddcos-port:host-port": physical}
    for family, addresses in (("ietf-ip:ipv4", port.ipv4), ("ietf-ip:ipv6", port.ipv6)):
        if addresses:
            address = {"ip": addresses.ncp, "prefix-length": addresses.prefix_length}
            entry[family] = {"mtu": port.mtu, "address": [address]}
    if not (port.ipv4 or port.ipv6):
        entry["ietf-ip:ipv4"] = {"mtu": port.mtu}
    if port.tenant:
        entry["ddcos-tenant:tenant"] = port.tenant
    return entry


@dataclass(frozen=True, slots=True)
class _Cabling:
    """A topology, equal to any other that was sized from the same figures."""

    figures: object
    topology: Topology = field(compare=False)


def fabric_interfaces(fabric: Fabric, box: str) -> list[dict[str, Any]]:
    topology = fabric.topology
    figures = (fabric.intent.topology, topology.ncp_platform, topology.ncf_platform, topology.absent)
    cabling = _Cabling(figures, topology)
    entries = list(_cabled(cabling, box))
    # On SAI, isolating one end of a link stops only the cells towards that end.
    drained_ends = fabric.drained_links.union(filter(None, map(topology.peer, fabric.drained_links)))
    for end in {*fabric.links_with_settings, *drained_ends}:
        if end.box == box:
            drained = end in drained_ends
            entries[end.link] = _fabric_port(end.port, topology.peer(end), fabric.link_settings(end), drained)
    return entries


@lru_cache(maxsize=2048)
def _cabled(cabling: _Cabling, box: str) -> tuple[dict[str, Any], ...]:
    peers = cabling.topology.expected_peers(box)
    ports = (f"fab{link + 1}" for link in range(cabling.topology.boxes[box].platform.fabric_ports))
    return tuple(_fabric_port(port, peers.get(port), LinkSettings(), False) for port in ports)


def _fabric_port(name: str, peer: Endpoint | None, settings: LinkSettings, drained: bool) -> dict[str, Any]:
    link: dict[str, Any] = {"expected-peer": peer._asdict()} if peer else {}
    if drained:
        link["drained"] = True
    entry = _entry(name, FABRIC_PORT_TYPE, settings)
    return entry | {"ddcos-fabric:fabric-link": link} if link else entry


def _entry(name: str, kind: str, settings: PlannedPort | LinkSettings) -> dict[str, Any]:
    """Where the intent is silent on these two, they are left to the operator."""
    chosen = {"description": settings.description, "enabled": settings.enabled}
    return {"name": name, "type": kind} | {leaf: value for leaf, value in chosen.items() if value is not None}
