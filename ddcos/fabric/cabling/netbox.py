"""Writes a fabric for NetBox's bulk import, which takes all of a file or none of it.

So every row must name exactly one device that NetBox has. Each fabric has an `ncp-1-1`, and only the site
tells them apart. Servers are the site's to enter, so their cables are written only on request.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, some
from ddcos.fabric.cabling.cables import CableRow, cable_rows
from ddcos.fabric.cabling.formats import Format
from ddcos.fabric.plan.places import HostName
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.sites import without_tag
from ddcos.platform.model import Platform
from ddcos.sheets import Column, read_table, write_csv

_INTERFACE = "dcim.interface"
_TYPES = {
    25: "25gbase-x-sfp28",
    50: "50gbase-x-sfp56",
    100: "100gbase-x-qsfp28",
    200: "200gbase-x-qsfp56",
    400: "400gbase-x-qsfpdd",
    800: "800gbase-x-osfp",
}
_KNOWN_COLUMNS = (Column("device"), Column("name", ("interface",)), Column("cable"))


class KnownInterface(NamedTuple):
    """In NetBox's own spelling, which its import insists on."""

    device: str
    name: str
    has_cable: bool


Known = dict[tuple[str, str], KnownInterface]


def read_known(data: bytes, name: str) -> Known:
    """From NetBox's export of a site's interfaces."""
    table = read_table(data, name, _KNOWN_COLUMNS, _KNOWN_COLUMNS[:2])
    if table.layout:
        raise BadInput(f"{name}: does not say which interfaces have a cable; export it with the column Cable")
    rows = (row.cells for row in table.rows)
    found = (KnownInterface(without_tag(row["device"]), row["name"], bool(row["cable"])) for row in rows)
    return {_key(each.device, each.name): each for each in found}


def export_netbox(fabric: Fabric, chosen: Format, site: str, known: Known | None) -> tuple[bytes, list[str]]:
    """The file, and what it leaves out. With `known`, it holds only what NetBox lacks and can take."""
    named = fabric.hostnames.of
    if chosen is Format.NETBOX_DEVICES:
        present = {device for device, _ in known or ()}
        header = ("name", "role", "manufacturer", "device_type", "site", "status", "description")
        devices = (
            (name, box.role.value, "Generic", box.platform.name, site, "active", _mark(name, site))
            for box in fabric.boxes.values()
            if HostName.parse(name := named(box.name)).server not in present
        )
        return write_csv(header, devices), []
    if chosen is Format.NETBOX_INTERFACES:
        interfaces = (
            (_mark(named(box), site), name, _type(fabric.boxes[box].platform, speed_gbps))
            for box, name, speed_gbps in _interfaces(fabric)
            if _key(named(box), name) not in (known or ())
        )
        return write_csv(("device.description", "name", "type"), interfaces), []
    return _cables(fabric, chosen is Format.NETBOX_HOSTS, site, known)


def _type(platform: Platform, speed_gbps: int) -> str:
    if speed_gbps == 400 and platform.cage_mode == (8, 100):
        return "400gbase-x-osfp"
    return _TYPES.get(speed_gbps, "other")


def _key(device: str, interface: str) -> tuple[str, str]:
    return HostName.parse(device).server, interface.lower()


def _mark(box: str, site: str) -> str:
    """The import of interfaces has no column for the site, but can find a device by any one field."""
    return f"{box} in {site}"


def _interfaces(fabric: Fabric) -> Iterator[tuple[str, str, int]]:
    """NetBox cables an interface only once, so each half of a split cage is one of its own."""
    for box in fabric.boxes.values():
        for port in fabric.host_ports(box.name).values():
            yield box.name, port.name, port.speed_gbps
        for end in fabric.topology.cable_ends(box.name):
            yield box.name, end.port, box.platform.fabric_port_gbps(end.port)


def _cables(fabric: Fabric, only_hosts: bool, site: str, known: Known | None) -> tuple[bytes, list[str]]:
    rows, lacking, unasked = [], [], 0
    for row in cable_rows(fabric):
        to_host = row.kind == "host"
        near, far = ((known or {}).get(_key(*end)) for end in (row[1:3], row[3:5]))
        if (only_hosts and not to_host) or (near and near.has_cable):
            continue
        if to_host and known is None and not only_hosts:
            unasked += 1
        elif (far and far.has_cable) or (to_host and not (row.b_port if known is None else far)):
            lacking.append(f"{row.b_box}:{row.b_port}".removesuffix(":"))
        else:
            row = row._replace(a_box=near.device) if near else row
            rows.append(row._replace(b_box=far.device, b_port=far.name) if far else row)
    notes = []
    if unasked:
        notes.append(
            f"left out: {counted(unasked, 'host cable')}, since one host that NetBox lacks would undo the"
            " whole import; add --known with NetBox's export of interfaces, or use --format netbox-hosts"
        )
    if lacking:
        why = (
            "the intent names no NIC"
            if known is None
            else "NetBox has no such interface, or none that is free"
        )
        notes.append(f"left out: {counted(len(lacking), 'cable')} to {some(lacking)}, as {why}")
    return _write_cables(rows, site), notes


def _write_cables(rows: Iterable[CableRow], site: str) -> bytes:
    header = [f"side_{side}_{field}" for side in "ab" for field in ("device", "type", "name")]
    lines = (
        (
            *(row.a_box, _INTERFACE, row.a_port, row.b_box, _INTERFACE, row.b_port, "connected", row.label),
            *(row.length_m and round(row.length_m, 2), "m" if row.length_m else None, site, site),
        )
        for row in rows
    )
    return write_csv(
        [*header, "status", "label", "length", "length_unit", "side_a_site", "side_b_site"], lines
    )
