"""The cables that a fabric should have: between boxes, and to the hosts that are named."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable


@dataclass(slots=True)
class CableList:
    fabric: list[PlannedCable] = field(default_factory=list)
    hosts: dict[Endpoint, str] = field(default_factory=dict)
    """By host port: `HOST` or `HOST:NIC`."""
    ignored: int = 0
    """Rows about something else, such as power and console cables."""
    inferred: set[Endpoint] = field(default_factory=set)
    """Those of `hosts` that rest on a guess, such as how a panel is wired. No plug is moved on their word."""
    notes: list[str] = field(default_factory=list)


class CableRow(NamedTuple):
    label: str
    """Named after the end nearer the hosts, so growth never changes it."""
    a_box: str
    a_port: str
    b_box: str
    b_port: str
    kind: str
    speed_gbps: int
    length_m: float | None = None


def cable_rows(fabric: Fabric) -> Iterator[CableRow]:
    """With the boxes' host names."""
    named = fabric.hostnames.of
    for lower, upper in fabric.topology.cables():
        speed, near = (
            fabric.boxes[lower.box].platform.fabric_port_gbps(lower.port),
            (named(lower.box), lower.port),
        )
        yield CableRow(".".join(near), *near, named(upper.box), upper.port, "fabric", speed)
    for port in fabric.all_host_ports():
        if port.host:
            (host, _, nic), near = port.host.partition(":"), (named(port.box), port.name)
            yield CableRow(".".join(near), *near, host, nic, "host", port.speed_gbps, port.cable_length_m)


def planned_cables(fabric: Fabric) -> CableList:
    hosts = {port.endpoint: port.host for port in fabric.all_host_ports() if port.host}
    return CableList(list(fabric.topology.cables()), hosts)
