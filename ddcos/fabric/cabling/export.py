"""Writes a fabric's cables for people (CSV, xlsx), for NetBox's bulk import, and for PTM."""

from collections.abc import Iterator
from typing import NamedTuple

from ddcos.fabric.cabling.formats import Format
from ddcos.fabric.planner import Fabric
from ddcos.fabric.port_names import fabric_port_name
from ddcos.sheets import write_csv, write_xlsx

_NETBOX_INTERFACE = "dcim.interface"
_NETBOX_TYPES = {
    25: "25gbase-x-sfp28",
    50: "50gbase-x-sfp56",
    100: "100gbase-x-qsfp28",
    200: "200gbase-x-qsfp56",
    400: "400gbase-x-qsfpdd",
}


class _Row(NamedTuple):
    label: str
    """Named after the end nearer the hosts, so growth never changes it."""
    a_box: str
    a_port: str
    b_box: str
    b_port: str
    kind: str
    speed_gbps: int
    length_m: float | None = None


def export_cables(fabric: Fabric, chosen: Format, site: str | None = None) -> bytes:
    """`site` is the NetBox site of the devices; by default the fabric's name."""
    match chosen:
        case Format.CSV:
            return write_csv(_Row._fields, _rows(fabric))
        case Format.XLSX:
            return write_xlsx(_Row._fields, _rows(fabric), "Cables")
        case Format.NETBOX:
            return _netbox_cables(fabric)
        case Format.NETBOX_DEVICES:
            header = ("name", "role", "manufacturer", "device_type", "site", "status")
            devices = (
                (box.name, box.role.value, "Generic", box.platform.name, site or fabric.name, "active")
                for box in fabric.boxes.values()
            )
            return write_csv(header, devices)
        case Format.NETBOX_INTERFACES:
            return write_csv(("device", "name", "type"), _netbox_interfaces(fabric))
        case Format.DOT:
            edges = (f"  {_node(*row[1:3])} -- {_node(*row[3:5])};\n" for row in _rows(fabric))
            return f"graph G {{\n{''.join(edges)}}}\n".encode()


def _rows(fabric: Fabric) -> Iterator[_Row]:
    speed = fabric.topology.ncp_platform.fabric_speed_gbps
    for lower, upper in fabric.topology.cables():
        yield _Row(".".join(lower), lower.box, lower.port, upper.box, upper.port, "fabric", speed)
    for port in fabric.all_host_ports():
        if port.host:
            host, _, nic = port.host.partition(":")
            label = ".".join(port.endpoint)
            yield _Row(label, port.box, port.name, host, nic, "host", port.speed_gbps, port.cable_length_m)


def _netbox_cables(fabric: Fabric) -> bytes:
    """NetBox needs an interface at each end, so a host with no NIC named is left out."""
    header = [f"side_{side}_{field}" for side in "ab" for field in ("device", "type", "name")]
    rows = (
        (
            *(row.a_box, _NETBOX_INTERFACE, row.a_port, row.b_box, _NETBOX_INTERFACE, row.b_port),
            *("connected", row.label, row.length_m and round(row.length_m, 2), "m" if row.length_m else None),
        )
        for row in _rows(fabric)
        if row.b_port
    )
    return write_csv([*header, "status", "label", "length", "length_unit"], rows)


def _netbox_interfaces(fabric: Fabric) -> Iterator[tuple[str, str, str]]:
    for box in fabric.boxes.values():
        speeds = {port.name: port.speed_gbps for port in fabric.host_ports(box.name).values()}
        fabric_ports = map(fabric_port_name, range(box.platform.fabric_ports))
        speeds |= dict.fromkeys(fabric_ports, box.platform.fabric_speed_gbps)
        yield from ((box.name, name, _NETBOX_TYPES.get(speed, "other")) for name, speed in speeds.items())


def _node(device: str, port: str) -> str:
    escaped = (part.replace("\\", "\\\\").replace('"', '\\"') for part in (device, port) if part)
    return ":".join(f'"{part}"' for part in escaped)
