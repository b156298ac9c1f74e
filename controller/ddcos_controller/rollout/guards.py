"""Changes that would harm hosts without anyone's having asked for that."""

from collections import defaultdict
from collections.abc import Iterator

from ddcos.errors import Refused
from ddcos.fabric.planner import Fabric
from ddcos.fabric.routing import route_tables
from ddcos.gnmi.client import GnmiClient
from ddcos.wording import counted, routing_table
from ddcos_controller.revisions import Revisions
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.telemetry.reading import Connect, ask, bare, read_states
from ddcos_controller.telemetry.state import PORTS
from ddcos_controller.telemetry.view import UP


def require_routes_stay(old: Fabric, new: Fabric) -> None:
    """A route that names no tenant keeps the table that it was set in, wherever its port goes."""
    if (old.intent.tenants, old.intent.ports) == (new.intent.tenants, new.intent.ports):
        return
    tables = zip(new.intent.routes, route_tables(new.intent, new.names), strict=True)
    unnamed = {(route.prefix, table) for route, table in tables if not route.tenant}
    for box in new.boxes:
        was = {(way.prefix, way.port): way.tenant for way in old.routes(box)}
        for way in new.routes(box):
            table = was.get((way.prefix, way.port), way.tenant)
            if table != way.tenant and (way.prefix, way.tenant) in unnamed:
                raise Refused(
                    f"{box}:{way.port} cannot move to {routing_table(way.tenant)}, because the route to "
                    f"{way.prefix} in {routing_table(table)} leaves by it; first remove that route or give "
                    f"it another port, or in a file move it too with 'tenant: {way.tenant or 'default'}'"
                )


def lost_isolation(old: Fabric, new: Fabric) -> Iterator[str]:
    """Each tenant that would end, or lose ports."""
    lanes = {(port.box, port.cage, port.channel): port.tenant for port in new.all_host_ports()}
    leaving = defaultdict(list)
    for port in old.all_host_ports():
        if port.tenant and lanes.get((port.box, port.cage, port.channel)) != port.tenant:
            leaving[port.tenant].append(str(port.endpoint))
    staying = {tenant.name for tenant in new.intent.tenants}
    for tenant in old.intent.tenants:
        if tenant.name not in staying:
            yield f"it would end the tenant {tenant.name}"
        elif ports := leaving[tenant.name]:
            yield f"it would take {as_selectors(ports)} out of the tenant {tenant.name}"


async def renumbering(connect: Connect, old: Fabric, new: Fabric) -> list[str]:
    """If a pool changes under hosts that have carrier, or that may have."""
    was, now = old.intent.hosts, new.intent.hosts
    families = [
        name for name in ("ipv4", "ipv6") if getattr(was, f"{name}_pool") != getattr(now, f"{name}_pool")
    ]
    renumbered = defaultdict(list)
    for port in old.all_host_ports() if families else ():
        after = new.host_ports(port.box).get(port.name) if port.box in new.boxes else None
        if after and any(getattr(port, name) not in (None, getattr(after, name)) for name in families):
            renumbered[port.box].append(port.name)
    answers = await read_states(connect, renumbered, *PORTS)
    live = sum(
        name in state.ports and state.ports[name].oper_status == UP
        for box, state in answers.found.items()
        for name in renumbered[box]
    )
    unknown = sum(len(renumbered[box]) for box in answers.missing)
    if not (live or unknown):
        return []
    pools = " and ".join(f"hosts.{name}-pool" for name in families)
    unseen = f", and {counted(unknown, 'port')} on boxes that do not answer" if unknown else ""
    return [f"the change of {pools} would renumber {counted(live, 'live host')}{unseen}"]


async def require_tenants_unused(
    connect: Connect, revisions: Revisions, new: Fabric, overwrite: bool
) -> None:
    """Ports of one tenant name reach each other, so a new tenant must not meet one that a box still has."""
    current = revisions.current
    fresh = {tenant.name for tenant in new.intent.tenants}
    fresh -= {tenant.name for tenant in current.intent.tenants} if current else set()
    if not fresh:
        return

    async def members(_: str, client: GnmiClient) -> dict[str, str]:
        tenants = bare(await client.get("/ddcos-tenant:tenants", data_type="config") or {})
        if fresh.isdisjoint(bare(each)["name"] for each in tenants.get("tenant", ())):
            return {}
        ports = map(
            bare, bare(await client.get("/ietf-interfaces:interfaces", data_type="config"))["interface"]
        )
        return {port["name"]: port["tenant"] for port in ports if "tenant" in port}

    answers = await ask(connect, [box.name for box in new.topology.ncps], members)
    if overwrite:  # which puts right every box that answers
        answers.found.clear()
    for box in answers.missing:
        if (held := revisions.ledger.lagging.get(box)) and await revisions.find_header(held):
            plan = (await revisions.load(held)).plan
            ports = plan.host_ports(box) if box in plan.boxes else {}
            answers.found[box] = {name: port.tenant for name, port in ports.items()}
    for box, tenants in answers.found.items():
        planned = {name: port.tenant for name, port in new.host_ports(box).items()}
        for name in fresh:
            if left := [port for port, tenant in tenants.items() if tenant == name != planned.get(port)]:
                fix = "wait until it has caught up" if box in answers.missing else "see 'ddcos drift'"
                raise Refused(
                    f"{box}:{as_selectors(left)} is still in an earlier tenant {name}, which the new one "
                    f"would join; choose another name, or {fix}"
                )
