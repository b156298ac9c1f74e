"""Follows every link of every spray set.

A listed link must be one of the derived ones, which lead a tier up or down to a box that has a way on. Each
such box must list a link in turn. So by induction every cell arrives, and none can loop.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ddcos.base.masks import members
from ddcos.base.wording import some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.platform.ids import Role
from ddcos.sdk.tables import LinkSet, Table
from ddcos.views.graph import Graph, is_open, link_names
from ddcos.views.readback import ChipDump
from ddcos_controller.assurance.verify.findings import Fault


def link_faults(graph: Graph, name: str, chip: ChipDump) -> Iterator[Fault]:
    topology = graph.plan.topology
    for link, seen in chip.links.items():
        if seen.state == "up" and not is_open(chip, link):
            yield Fault(
                name, Table.FABRIC_LINKS, seen.port, "is isolated or disabled, but should be in service"
            )
        elif link in graph.far[name]:
            box, far_link = graph.far[name][link]
            far, planned = Endpoint(box, f"fab{far_link + 1}"), topology.peer(Endpoint(name, seen.port))
            if far != planned:
                problem = f"is in service, but is cabled to {far} instead of {planned or 'nothing'}"
                yield Fault(name, Table.FABRIC_LINKS, seen.port, problem)


def spray_faults(graph: Graph, name: str, chip: ChipDump) -> Iterator[Fault]:
    """No cell enters a box that has no link in service, so its table does not matter."""
    if chip.learns or not graph.far[name]:
        return
    table, derived, boxes = chip.tables.reachability, graph.derived[name], graph.plan.boxes
    meant = {
        boxes[ncp].switch_id: links
        for links, ncps in chip.meant_sprays.items()
        for ncp in ncps
        if ncp in boxes
    }
    problems: defaultdict[str, list[str]] = defaultdict(list)
    for ncp in sorted(table.keys() | derived.keys()):
        listed, usable = table.get(ncp, 0), derived.get(ncp, 0)
        if not listed:
            problem = f"is missing, though {link_names(usable)} would lead there"
        elif wrong := listed & ~usable:
            problem = f"lists {link_names(wrong)}: {_why_not(graph, name, chip, wrong)}"
        elif listed != (wanted := meant.get(ncp, 0)):
            problem = (
                f"lists {link_names(listed)}, but the agent chose {link_names(wanted) if wanted else 'none'}"
            )
        else:
            continue
        problems[problem].append(graph.plan.ids.box_name(ncp))
    for problem, ncps in problems.items():
        yield Fault(name, Table.REACHABILITY, some(ncps), problem)


def _why_not(graph: Graph, name: str, chip: ChipDump, links: LinkSet) -> str:
    link = members(links)[0]
    if link not in chip.links:
        return f"the box has no fab{link + 1}"
    if link not in graph.far[name]:
        seen = chip.links[link]
        return f"{seen.port} is out of service ({'at the far end' if seen.state == 'up' else seen.reason})"
    box = graph.far[name][link][0]
    way = "is another NCP" if graph.plan.boxes[box].role is Role.NCP else "has no way there, up and then down"
    return f"fab{link + 1} leads to {box}, which {way}"


def partitions(graph: Graph, ncps: Mapping[int, str]) -> Iterator[Fault]:
    """Pairs of these NCPs between which no cable is in service. Each pair is told once."""
    cut_off = {
        name: [far for ncp, far in ncps.items() if far != name and ncp not in graph.derived[name]]
        for name in ncps.values()
    }
    told: set[str] = set()
    for name, others in sorted(cut_off.items(), key=lambda item: -len(item[1])):
        if untold := [other for other in others if other not in told]:
            told.add(name)
            problem = f"no path is in service; 'ddcos show links {name}' gives the reasons"
            yield Fault(name, Table.REACHABILITY, some(untold), problem)
