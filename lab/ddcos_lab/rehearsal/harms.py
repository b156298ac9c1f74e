"""What is worse on a twin after a change than it was before."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ddcos.base.wording import counted, natural, routing_table, some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.sdk.tables import ToGroup, ToNextHop
from ddcos_controller.assurance.verify.findings import Finding
from ddcos_controller.assurance.verify.lookup import PrefixMap, fib_entries, network_of, network_text
from ddcos_lab.rehearsal.observation import Observation
from ddcos_lab.rehearsal.outcome import Harm

_ROUNDING = 1e-9
_PREFIXES_NAMED = 3


def host_names(plan: Fabric, ends: Iterable[str]) -> str:
    ports = (plan.host_ports(box)[port] for box, port in map(Endpoint.parse, ends))
    names = sorted((not port.host, natural(name := port.host or str(port.endpoint)), name) for port in ports)
    return some([name for _, _, name in names])


def link_names(plan: Fabric, links: Iterable[Endpoint]) -> list[str]:
    """By cable, where all of one's links are among them."""
    return list(map(str, plan.topology.shortest(links)))


def new_findings(before: Observation, after: Observation) -> Iterator[Harm]:
    old = {fault for each in before.verdict.findings for fault in _faults(each)}
    return (Harm("verify", each.text) for each in after.verdict.findings if not old.issuperset(_faults(each)))


def _faults(finding: Finding) -> list[tuple[str, str]]:
    """A finding's text begins with its boxes, which may be more or fewer after the change."""
    return [(box, finding.text.partition(": ")[2]) for box in (finding.box, *finding.also_on)]


def lost_capacity(before: Observation, after: Observation) -> Iterator[Harm]:
    was, worst, floor = before.worst_pair, after.worst_pair, after.plan.intent.topology.min_capacity
    if worst and worst.ratio < min(floor, was.ratio if was else 1) - _ROUNDING:
        left = f"{worst.ratio:.3g} of its bandwidth ({worst.gbps:,.0f} Gb/s)"
        text = f"{worst.source} to {worst.destination} is left with {left}, below min-capacity {floor:g}"
        yield Harm("capacity", text)
    if spoilt := link_names(after.plan, after.spoilt_links - before.spoilt_links):
        yield Harm("errors", f"links with errors return to service, since none can be spared: {some(spoilt)}")


def lost_hosts(before: Observation, after: Observation) -> Iterator[Harm]:
    """Ports that the new intent shuts or no longer has are meant to go."""
    wanted = {str(port.endpoint) for port in after.plan.all_host_ports() if port.enabled is not False}
    if lost := (before.working_ports - after.working_ports) & wanted:
        yield Harm("hosts", f"cut off: {counted(len(lost), 'host port')}, {host_names(before.plan, lost)}")


def lost_routes(before: Observation, after: Observation) -> Iterator[Harm]:
    """By the FIB of an NCP that has the table both times. What the new intent drops is meant to go."""
    dropped = _static(before.plan) - _static(after.plan)
    both = sorted(before.serving & after.serving)
    witnesses = {
        vrf: box for box in both for vrf in after.chips[box].routing if vrf in before.chips[box].routing
    }
    alike: dict[tuple[int, str], list[str]] = {}
    for vrf, box in sorted(witnesses.items()):
        old, new = before.chips[box].routing[vrf], after.chips[box].routing[vrf]
        if not (changed := {key: page for key, page in old.items() if new.get(key) != page}):
            continue
        left = PrefixMap((net, isinstance(to, ToNextHop | ToGroup)) for net, to in fib_entries(new))
        tables = (
            vrf,
            *filter(lambda table: before.plan.sharing.joins(vrf, table), {each[0] for each in dropped}),
        )
        lost = sorted(
            network
            for network, target in fib_entries(changed)
            if isinstance(target, ToNextHop | ToGroup)
            and not any((table, network) in dropped for table in tables)
            and not ((match := left.longest(network)) and left.entries[match])
        )
        if lost:
            named = ", ".join(map(network_text, islice(lost, _PREFIXES_NAMED)))
            more = " and others" * (len(lost) > _PREFIXES_NAMED)
            alike.setdefault((len(lost), named + more), []).append(routing_table(vrf))
    for (count, named), names in alike.items():
        yield Harm("routes", f"no way is left in {some(names)} for {counted(count, 'route')}: {named}")


def _static(plan: Fabric) -> set[tuple[str, tuple[int, int, int]]]:
    return {(route.tenant, network_of(route.prefix)) for box in plan.boxes for route in plan.routes(box)}
