"""The entries of a box's `/ietf-interfaces:interfaces`."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

from ddcos.base.wording import natural
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.box_plan import BoxPlan
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.fabric.plan.topology import BoxCabling
from ddcos.models import FABRIC_PORT_TYPE, HOST_PORT_TYPE

_SHORTEST_CABLE_M = 0.001
_FABRIC_LINK = "ddcos-fabric:fabric-link"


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
    entry = _entry(port) | {"ddcos-port:host-port": physical}
    for family, addresses in (("ietf-ip:ipv4", port.ipv4), ("ietf-ip:ipv6", port.ipv6)):
        if addresses:
            address = {"ip": addresses.ncp, "prefix-length": addresses.prefix_length}
            entry[family] = {"mtu": port.mtu, "address": [address]}
    if not (port.ipv4 or port.ipv6):
        entry["ietf-ip:ipv4"] = {"mtu": port.mtu}
    if port.tenant:
        entry["ddcos-tenant:tenant"] = port.tenant
    return entry


def fabric_interfaces(plan: BoxPlan) -> list[dict[str, Any]]:
    entries = _cabled(plan.cabling, plan.box.platform.fabric_ports)
    links: defaultdict[tuple[str, object], list[int]] = defaultdict(list)
    for number, settings in plan.link_settings.items():
        for setting in settings._asdict().items():
            links[setting].append(number)
    if plan.drained_links:
        links["drained", True] += plan.drained_links
    if not links:
        return list(entries.values())
    entries, layout = dict(entries), plan.box.layout
    for (leaf, value), chosen in sorted(links.items(), key=lambda item: item[0][0]):
        for port in layout.shortest(chosen) if value is not None else ():
            entry = entries.get(port) or _fabric_port(port, None)
            link = entry.get(_FABRIC_LINK, {}) | {leaf: value}
            entries[port] = entry | ({_FABRIC_LINK: link} if leaf == "drained" else {leaf: value})
    return [entries[port] for port in _in_order(*entries)]


@lru_cache(maxsize=2048)
def _cabled(cabling: BoxCabling, cages: int) -> dict[str, dict[str, Any]]:
    """Every cage, and each half that has a cable of its own."""
    peers = dict.fromkeys(f"fab{cage + 1}" for cage in range(cages)) | cabling.peers
    return {port: _fabric_port(port, peers[port]) for port in _in_order(*peers)}


@lru_cache(maxsize=16)  # the boxes of a tier have the same ports
def _in_order(*ports: str) -> list[str]:
    return sorted(ports, key=natural)


def _fabric_port(name: str, peer: Endpoint | None) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "type": FABRIC_PORT_TYPE}
    if peer:
        entry[_FABRIC_LINK] = {"expected-peer": {"box": peer.box, "port": peer.port}}
    return entry


def _entry(port: PlannedPort) -> dict[str, Any]:
    """Where the intent is silent on these two, they are left to the operator."""
    chosen = {"description": port.description, "enabled": port.enabled}
    given = {leaf: value for leaf, value in chosen.items() if value is not None}
    return {"name": port.name, "type": HOST_PORT_TYPE, **given}
