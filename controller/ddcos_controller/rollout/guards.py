"""Changes that would harm hosts without anyone's having asked for that."""

from collections import defaultdict
from collections.abc import Iterator, Set

from ddcos.base.errors import Refused
from ddcos.base.wording import counted, natural, routing_table, some
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.views.reading import Connect, ask, bare, read_states
from ddcos.views.state import PORTS, UP
from ddcos_controller.intent.revisions import Revisions
from ddcos_controller.rollout.wording import as_selectors

_Member = tuple[str, str, str]
"""A tenant, and the box and name of one of its ports."""


def require_routes_stay(old: Fabric, new: Fabric) -> None:
    """A route that names no tenant keeps the table that it was set in, wherever its port goes."""
    if (old.intent.tenants, old.intent.ports) == (new.intent.tenants, new.intent.ports):
        return
    moved = [
        (box, was, hop, [prefix for prefix in prefixes if prefix in before])
        for box in new.boxes
        for was, before in old.next_hops(box).items()
        if (port := new.host_ports(box).get(was.port)) and port.tenant != was.tenant
        for hop, prefixes in new.next_hops(box).items()
        if hop.port == was.port
    ]
    tables = zip(new.intent.routes, new.route_tables, strict=True) if moved else ()
    unnamed = {(route.prefix, table) for route, table in tables if not route.tenant}
    for box, was, hop, prefixes in moved:
        for prefix in (each for each in prefixes if (each, hop.tenant) in unnamed):
            raise Refused(
                f"{box}:{hop.port} cannot move to {routing_table(hop.tenant)}, because the route to "
                f"{prefix} in {routing_table(was.tenant)} leaves by it; first remove that route or give "
                f"it another port, or in a file move it too with 'tenant: {hop.tenant or 'default'}'"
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
    for name, used in new.sharing.uses.items():
        for table in used if name in {each.name for each in old.intent.tenants} else ():
            if not old.sharing.joins(name, table):
                yield f"it would let the tenant {name} reach {routing_table(table)}"


async def moved_peers(old: Fabric, new: Fabric) -> list[str]:
    """A BGP peer is in its port's tenant, so moving the port would give its routes to another."""
    objections: dict[str, None] = {}
    for box in new.boxes:
        if (before := old.bgp(box)) and (after := new.bgp(box)):
            was = {session.port: session.tenant for session in before.sessions}
            for session in after.sessions:
                if (table := was.get(session.port, session.tenant)) != session.tenant:
                    move = f"from {routing_table(table)} to {routing_table(session.tenant)}"
                    objections[f"it would move the BGP peer on {box}:{session.port} {move}"] = None
    return list(objections)


def moved_hosts(old: Fabric, new: Fabric, tenants: Set[str]) -> Iterator[str]:
    """Hosts that would leave or enter one of these tenants by being named on another port."""
    if not tenants or old.intent.ports == new.intent.ports:
        return
    was = {port.host: port for port in old.all_host_ports() if port.host}
    stayed = {(port.host, port.box, port.cage) for port in old.all_host_ports()}
    moving = defaultdict(list)
    for port in new.all_host_ports():
        if (
            port.host in was
            and (port.host, port.box, port.cage) not in stayed
            and was[port.host].tenant != port.tenant
        ):
            for tenant in tenants & {was[port.host].tenant, port.tenant}:
                moving[tenant, "into" if tenant == port.tenant else "out of"].append(port.host)
    for (tenant, way), hosts in moving.items():
        yield f"it would move {some(hosts)} {way} the tenant {tenant}, which holds ports and not hosts"


_FAMILIES = ("ipv4", "ipv6")


async def renumbering(connect: Connect, old: Fabric, new: Fabric) -> list[str]:
    """If a pool changes under hosts that have carrier, or that may have."""
    was, now = old.intent.hosts, new.intent.hosts
    entries = (*old.intent.ports, *new.intent.ports)
    moved = [name for name in _FAMILIES if getattr(was, f"{name}_pool") != getattr(now, f"{name}_pool")]
    families = [name for name in _FAMILIES if name in moved or any(entry.pool(name) for entry in entries)]
    renumbered: defaultdict[str, set[str]] = defaultdict(set)
    pools = set()
    for box in new.boxes_unlike(old) if families else ():
        for port in old.host_ports(box).values() if box in old.boxes and box in new.boxes else ():
            after = new.host_ports(box).get(port.name)
            for name in families:
                if not after or getattr(port, name) in (None, getattr(after, name)):
                    continue
                if name in moved or (old.is_pooled(port, name) and new.is_pooled(after, name)):
                    renumbered[box].add(port.name)
                    pools.add(f"{'hosts' if name in moved else 'ports'}.{name}-pool")
    answers = await read_states(connect, renumbered, *PORTS)
    live = [
        f"{box}:{name}"
        for box, state in answers.found.items()
        for name in renumbered[box]
        if name in state.ports and state.ports[name].oper_status == UP
    ]
    unknown = sum(len(renumbered[box]) for box in answers.missing)
    if not (live or unknown):
        return []
    unseen = f", and {counted(unknown, 'port')} on boxes that do not answer" if unknown else ""
    named = f" ({some(sorted(live, key=natural))})" if live else ""
    hosts = counted(len(live), "live host")
    return [f"the change of {' and '.join(sorted(pools))} would renumber {hosts}{named}{unseen}"]


async def stray_tenants(connect: Connect, revisions: Revisions, new: Fabric, overwrite: bool) -> list[str]:
    """Ports of one tenant name reach each other, so a tenant must not grow while a box keeps others in it.

    It refuses what it can see, and returns an objection to what it cannot.
    """
    old, state = revisions.current.plan if revisions.current else None, revisions.state
    if old and (old.intent.tenants, old.intent.ports) == (new.intent.tenants, new.intent.ports):
        return []
    before, after = _members(old) if old else set(), _members(new)
    growing = {tenant for tenant, _, _ in after - before}
    fresh = growing - {tenant for tenant, _, _ in before}
    suspects = {box for tenant, box, _ in before - after if tenant in growing} | state.lagging.keys()
    asked = [box.name for box in new.topology.ncps if fresh or box.name in suspects] if growing else []

    async def read(box: str, client: GnmiClient) -> set[_Member]:
        tenants = bare(await client.get("/ddcos-tenant:tenants", data_type="config") or {})
        # An overwrite puts right every box that answers.
        if overwrite or fresh.isdisjoint(bare(each)["name"] for each in tenants.get("tenant", ())):
            return set()
        ports = bare(await client.get("/ietf-interfaces:interfaces", data_type="config"))["interface"]
        return {
            (port["tenant"], box, port["name"]) for port in map(bare, ports) if port.get("tenant") in fresh
        }

    answers = await ask(connect, asked, read)
    for box in answers.missing:
        held = state.lagging.get(box, state.current)
        if held and await revisions.find_info(held):
            answers.found[box] = {
                each for each in _members((await revisions.load(held)).plan, box) if each[0] in growing
            }
    for box, members in answers.found.items():
        if left := sorted(members - after):
            ports = as_selectors(port for tenant, _, port in left if tenant == left[0][0])
            fix = (
                f"wait until {box} answers and has caught up"
                if box in answers.missing
                else "see 'ddcos drift'"
            )
            raise Refused(
                f"{box}:{ports} is still in an earlier tenant {left[0][0]}, which the new ports would join; "
                f"choose another name, or {fix}"
            )
    unknown = as_selectors(answers.missing.keys() & state.unsure.keys())
    reason = f"{unknown} does not answer, and may have gained a tenant {some(sorted(fresh))} after the backup"
    return [reason] if unknown and fresh else []


def _members(plan: Fabric, only_box: str | None = None) -> set[_Member]:
    boxes = (
        [box.name for box in plan.topology.ncps if only_box in (None, box.name)]
        if plan.intent.tenants
        else []
    )
    return {
        (port.tenant, box, port.name)
        for box in boxes
        for port in plan.host_ports(box).values()
        if port.tenant
    }
