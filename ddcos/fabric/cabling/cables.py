"""The cables that a fabric should have: between boxes, and to the hosts that are named."""

from dataclasses import dataclass, field

from ddcos.fabric.planner import Fabric
from ddcos.fabric.selectors import Endpoint
from ddcos.fabric.topology import Cable


@dataclass(slots=True)
class CableList:
    fabric: list[Cable] = field(default_factory=list)
    hosts: dict[Endpoint, str] = field(default_factory=dict)
    """By host port: `HOST` or `HOST:NIC`."""
    ignored: int = 0
    """Rows about something else, such as power and console cables."""


def planned_cables(fabric: Fabric) -> CableList:
    hosts = {port.endpoint: port.host for port in fabric.all_host_ports() if port.host}
    return CableList(list(fabric.topology.cables()), hosts)
