"""The fabric as the tree that schedulers understand: servers, in leaves, in pods."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field

from ddcos.base.wording import natural
from ddcos.fabric.plan.names import Names
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos_controller.scheduling.rules import servers


class ServerPlace(BaseModel):
    host: str
    leaf: str = Field(description="The NCPs that share servers, as rails do, named after the first of them.")
    pod: str = Field(description="Such as `pod-1`; that of the leaf's first NCP.")
    ncps: list[str] = Field(description="Those that this server is on.")


def places(plan: Fabric, names: Names, selectors: Sequence[str] | None) -> list[ServerPlace]:
    """By default, of every host that has a name and is no BGP peer."""
    found = _named_servers(plan, names) if selectors is None else servers(names, selectors)
    leaves: dict[str, set[str]] = {}
    for ports in found.values():
        boxes = {port.box for port in ports}
        if not boxes <= leaves.get(ports[0].box, set()):
            joined = boxes.union(*(leaves.get(box, ()) for box in boxes))
            leaves |= dict.fromkeys(joined, joined)
    first = {box: min(joined, key=natural) for box, joined in leaves.items()}
    rows = (
        ServerPlace(
            host=host,
            leaf=first[ports[0].box],
            pod=f"pod-{plan.boxes[first[ports[0].box]].slot.group}",
            ncps=sorted({port.box for port in ports}, key=natural),
        )
        for host, ports in found.items()
    )
    return sorted(rows, key=lambda row: (natural(row.leaf), natural(row.host)))


def _named_servers(plan: Fabric, names: Names) -> Mapping[str, list[PlannedPort]]:
    found: dict[str, list[PlannedPort]] = {}
    routers = set()
    for box in (box.name for box in plan.topology.ncps):
        bgp = plan.bgp(box)
        peering = {session.port for session in bgp.sessions} if bgp else set()
        for port in plan.host_ports(box).values():
            if server := names.server(port):
                found.setdefault(server, []).append(port)
                routers |= {server} if port.name in peering else set()
    return {server: ports for server, ports in found.items() if server not in routers}
