"""Which host ports each actor has on every NCP, and the intent that the soak starts from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric

TENANT_PORTS = range(1, 9)
ROUTE_PORTS = range(9, 13)
EDITED_PORTS = range(13, 17)
SERVICE_PORT = "eth17"
"""A border router on the first two NCPs, and storage on the third."""
SERVER_PORTS = range(18, 34)
"""The clients have the three after these."""
STORAGE = "storage"
_RAILS = 8


def borders(ncps: Sequence[str]) -> list[str]:
    return [f"{ncp}:{SERVICE_PORT}" for ncp in ncps[:2]]


def servers(ncps: Sequence[str]) -> dict[str, list[str]]:
    """Each has one port on each NCP of a group."""
    groups = [ncps[first : first + _RAILS] for first in range(0, len(ncps), _RAILS)]
    rails = ([f"{ncp}:eth{port}" for ncp in group] for group in groups for port in SERVER_PORTS)
    return {f"gpu-{number:04}": ends for number, ends in enumerate(rails, 1)}


def write_intent(fabric: Path, folder: Path) -> Path:
    intent: dict[str, Any] = yaml.safe_load(fabric.read_text())
    ncps = [box.name for box in Fabric(parse_intent(intent)).topology.ncps]
    intent["ports"] = [
        *({"select": end, "ipv4": f"192.0.2.{2 * n + 1}/31"} for n, end in enumerate(borders(ncps))),
        *_named(servers(ncps)),
    ]
    intent["tenants"] = [{"name": STORAGE, "ports": [f"{ncps[2]}:{SERVICE_PORT}"]}]
    pool = intent["hosts"]["ipv4-pool"]
    peers = [{"port": end, "asn": 65100, "import": "0.0.0.0/0", "announce": pool} for end in borders(ncps)]
    intent["bgp"] = {"asn": 65000, "peers": peers}
    (file := folder / "soak.yaml").write_text(yaml.safe_dump(intent))
    return file


def _named(servers: dict[str, list[str]]) -> list[dict[str, str]]:
    """One entry for each NCP, as an operator would write them."""
    names, count, ports = list(servers), len(SERVER_PORTS), f"eth[{SERVER_PORTS[0]}-{SERVER_PORTS[-1]}]"
    return [
        {
            "select": f"{end.partition(':')[0]}:{ports}",
            "host": f"gpu-[{first + 1:04}-{first + count:04}]:nic{rail}",
        }
        for first in range(0, len(names), count)
        for rail, end in enumerate(servers[names[first]])
    ]
