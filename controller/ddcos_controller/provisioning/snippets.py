"""What to add to a DHCP server's configuration, for boxes' addresses and the way to the controller."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ddcos.base.wording import some
from ddcos.fabric.plan.planner import Fabric
from ddcos.ztp.dhcp import USER_CLASS, checked_url, encode_redirect

Server = Literal["dnsmasq", "kea"]


_DNSMASQ_WORD = re.compile(r"[0-9]+[smhdw]|infinite|ignore", re.IGNORECASE)
"""What `dhcp-host` would not take for a host name."""


class Reservation(NamedTuple):
    """A box sends its serial as its client identifier, option 61, so nobody needs to know its MAC."""

    serial: str
    address: str
    hostname: str


def reservations(plan: Fabric | None, serials: Mapping[str, str]) -> tuple[list[Reservation], list[str]]:
    """For the boxes that have a management address; and warnings of those that cannot have a reservation."""
    if plan is None:
        return [], []
    found, no_serial, ipv6 = [], [], []
    for box in plan.boxes:
        if not (address := plan.topology.nameplates[box].management_address):
            continue
        if ":" in address:
            ipv6.append(box)
        elif box not in serials:
            no_serial.append(box)
        else:
            found.append(Reservation(serials[box], address, plan.hostnames.of(box)))
    reasons = (no_serial, "no serial is known; run 'ddcos ztp import FILE'"), (ipv6, "only DHCPv4 is written")
    return found, [f"no reservation for {some(boxes)}: {why}" for boxes, why in reasons if boxes]


def snippet(server: Server, urls: Sequence[str], reserved: Sequence[Reservation] = ()) -> str:
    return _options(server, urls) + (_hosts(server, reserved) if reserved else "")


def _hosts(server: Server, reserved: Sequence[Reservation]) -> str:
    if server == "dnsmasq":
        lines = []
        for serial, address, hostname in reserved:
            label = hostname.partition(".")[0]  # dnsmasq adds its own domain
            name = "" if _DNSMASQ_WORD.fullmatch(label) else f",{label}"
            client = serial.encode().hex(":") if ":" in serial else serial  # with a colon it is read as hex
            lines.append(f"dhcp-host=id:{client},{address}{name}\n")
        return "".join(lines)
    hosts = (
        json.dumps({"client-id": f"'{each.serial}'", "ip-address": each.address, "hostname": each.hostname})
        for each in reserved
    )
    listed = ",\n  ".join(hosts)
    return f'// Add these to "reservations" in the management network\'s "subnet4".\n[\n  {listed}\n]\n'


def _options(server: Server, urls: Sequence[str]) -> str:
    """Option 143 lists every URL; option 67 has room for the first."""
    urls = [checked_url(url) for url in urls]
    redirect = encode_redirect(urls)
    if server == "dnsmasq":
        return (
            "# ddcos zero-touch provisioning. Save as /etc/dnsmasq.d/ddcos.conf.\n"
            f"dhcp-userclass=set:ddcos,{USER_CLASS}\n"
            f'dhcp-option-force=tag:ddcos,67,"{urls[0]}"\n'
            f"dhcp-option-force=tag:ddcos,143,{redirect.hex(':')}\n"
        )
    blank_boxes = {
        "name": "ddcos",
        "test": f"option[77].hex == '{USER_CLASS}'",
        "option-data": [
            {"code": 67, "data": urls[0], "always-send": True},
            {"code": 143, "csv-format": False, "data": redirect.hex(), "always-send": True},
        ],
    }
    return (
        '// ddcos zero-touch provisioning. Add this to "client-classes" in "Dhcp4".\n'
        f"{json.dumps(blank_boxes, indent=2)}\n"
    )
