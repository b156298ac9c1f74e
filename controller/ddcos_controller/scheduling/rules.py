"""Which ports a job is given, and what cannot stand beside its isolation. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ddcos.base.wording import quoted, suggest
from ddcos.documents.problems import DocumentError
from ddcos.fabric.plan.names import Names
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.sdk.tables import DEFAULT_TABLE
from ddcos_controller.assurance.selection import known_names
from ddcos_controller.scheduling.records import Allocation, with_jobs
from ddcos_controller.telemetry.host_list import host_list
from ddcos_controller.telemetry.view import FabricView


def servers(names: Names, selectors: Iterable[str]) -> dict[str, list[PlannedPort]]:
    """Each with all its ports, even if only one was named. A port with no host's name stands for itself."""
    found: dict[str, list[PlannedPort]] = {}
    for port in names.ports(selectors):
        if (server := names.server(port) or str(port.endpoint)) not in found:
            found[server] = names.server_ports(port)
    return found


def known_servers(view: FabricView, plan: Fabric, selectors: Sequence[str]) -> dict[str, list[PlannedPort]]:
    """By the intent's names, or failing that also by those that hosts send, which cost more to gather."""
    try:
        return servers(plan.names, selectors)
    except DocumentError:
        return servers(known_names(view, plan), selectors)


def by_box(ports: Iterable[PlannedPort]) -> dict[str, list[str]]:
    boxes = defaultdict(list)
    for port in dict.fromkeys(ports):
        boxes[port.box].append(port.name)
    return dict(boxes)


def planned_ports(plan: Fabric, allocation: Allocation) -> list[PlannedPort]:
    """Those that the plan still has."""
    found = (plan.host_ports(end.box).get(end.port) for end in allocation.ends() if end.box in plan.boxes)
    return [port for port in found if port]


def unknown_tenants(plan: Fabric, uses: Iterable[str]) -> Iterator[str]:
    known = [DEFAULT_TABLE, *(tenant.name for tenant in plan.intent.tenants)]
    for name in uses:
        if name not in known:
            yield f"there is no tenant {quoted(name)} to use; {suggest(name, known)}"


def rival(allocation: Allocation, others: Iterable[Allocation]) -> str | None:
    """Jobs may share a server only if neither is isolated."""
    for other in others:
        if (allocation.isolated or other.isolated) and allocation.shares_ports(other):
            shared = host_list(set(allocation.hosts) & set(other.hosts)) or "some of these ports"
            kind = "the isolated job" if other.isolated else "job"
            return (
                f"{kind} {other.id} has {shared}, and an isolated job shares no server; "
                f"if it is over, run 'ddcos allocation end {other.id}'"
            )
    return None


def conflicts(plan: Fabric, allocation: Allocation) -> Iterator[str]:
    """What in an intent claims an isolated job's ports, or would leave a part of its servers outside."""
    own, seen = set(allocation.ends()), set()
    for box, names in allocation.ports.items():
        if box not in plan.boxes:
            continue
        bgp = plan.bgp(box)
        routes = {hop.port: next(iter(prefixes)) for hop, prefixes in plan.next_hops(box).items()}
        peering = {session.port for session in bgp.sessions} if bgp else set()
        for name in names:
            port = plan.host_ports(box).get(name)
            if port is None:
                yield f"{box}:{name} is broken out another way"
                continue
            label = f"{port.host} on {port.endpoint}" if port.host else port.endpoint
            if port.tenant:
                yield f"{label} is in the tenant {port.tenant}"
            elif name in routes:
                yield f"the route to {routes[name]} leaves by {label}"
            elif name in peering:
                yield f"{label} has a BGP peer"
            elif (server := plan.names.server(port)) not in seen:
                seen.add(server)
                others = (each for each in plan.names.server_ports(port) if each.endpoint not in own)
                yield from (f"{each.host} on {each.endpoint} is outside the job" for each in others)


def ambiguity(plan: Fabric, allocations: Sequence[Allocation]) -> str | None:
    """Prefixes that the tenants which these jobs use could not tell apart."""
    try:
        if any(each.uses for each in allocations):
            with_jobs(plan, list(allocations)).check_sharing()
    except DocumentError as error:
        return error.reason
    return None
