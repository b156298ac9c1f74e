"""What to add to a DHCP server's configuration so that blank boxes find the controller."""

import json
from collections.abc import Sequence
from typing import Literal

from ddcos.ztp.dhcp import USER_CLASS, checked_url, encode_redirect

Server = Literal["dnsmasq", "kea"]


def snippet(server: Server, urls: Sequence[str]) -> str:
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
