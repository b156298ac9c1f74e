"""Follows every link of every spray set.

A listed link must be one of the derived ones, which lead a tier up or down to a chip that has a way on. Each
such chip must list a link in turn. So by induction every cell arrives, and none can loop.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ddcos.base.masks import mask_of, members
from ddcos.base.wording import some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedChip
from ddcos.platform.ids import Role
from ddcos.sdk.tables import LinkSet, Table
from ddcos.views.graph import Graph, open_links, own_links, own_table
from ddcos.views.readback import ChipDump
from ddcos_controller.assurance.verify.findings import Fault


def link_faults(graph: Graph, chip: PlannedChip, dump: ChipDump) -> Iterator[Fault]:
    name, layout, far = chip.box.name, chip.box.layout, graph.far[chip.name]
    shut = own_links(chip) & ~mask_of(open_links(dump, chip))
    wrong = (link for link in members(shut) if link in dump.links and dump.links[link].state == "up")
    for port in layout.shortest(wrong):
        yield Fault(name, Table.FABRIC_LINKS, port, "is isolated or disabled, but should be in service")
    for link, (far_chip, far_link) in far.items():
        port, box = layout.name(link), graph.box(far_chip)
        planned = graph.plan.topology.peer(Endpoint(name, port))
        if (actual := Endpoint(box.name, box.layout.name(far_link))) != planned:
            problem = f"is in service, but is cabled to {actual} instead of {planned or 'nothing'}"
            yield Fault(name, Table.FABRIC_LINKS, port, problem)


def spray_faults(graph: Graph, chip: PlannedChip, dump: ChipDump) -> Iterator[Fault]:
    """No cell enters a chip that has no link in service, so its table does not matter."""
    name, link_names = chip.name, chip.box.layout.text
    if dump.learns or not graph.far[name]:
        return
    table, derived, boxes = own_table(chip, dump.tables.reachability), graph.derived[name], graph.plan.boxes
    meant = {
        boxes[ncp].switch_id: links & own_links(chip)
        for links, ncps in dump.meant_sprays.items()
        for ncp in ncps
        if ncp in boxes and links & own_links(chip)
    }
    problems: defaultdict[str, list[str]] = defaultdict(list)
    for ncp in sorted(table.keys() | derived.keys()):
        listed, usable = table.get(ncp, 0), derived.get(ncp, 0)
        if not listed:
            problem = f"is missing, though {link_names(usable)} would lead there"
        elif wrong := listed & ~usable:
            problem = f"lists {link_names(wrong)}: {_why_not(graph, name, dump, wrong)}"
        elif listed != (wanted := meant.get(ncp, 0)):
            problem = (
                f"lists {link_names(listed)}, but the agent chose {link_names(wanted) if wanted else 'none'}"
            )
        else:
            continue
        problems[problem].append(graph.plan.ids.box_name(ncp))
    for problem, ncps in problems.items():
        yield Fault(name, Table.REACHABILITY, some(ncps), problem)


def _why_not(graph: Graph, name: str, dump: ChipDump, links: LinkSet) -> str:
    link = members(links)[0]
    port = graph.box(name).layout.name(link)
    if link not in dump.links:
        return f"the box has no {port}"
    if link not in graph.far[name]:
        seen = dump.links[link]
        return f"{port} is out of service ({'at the far end' if seen.state == 'up' else seen.reason})"
    far = graph.far[name][link][0]
    way = "is another NCP" if graph.box(far).role is Role.NCP else "has no way there, up and then down"
    return f"{port} leads to {far}, which {way}"


def partitions(graph: Graph, ncps: Mapping[int, str]) -> Iterator[Fault]:
    """Pairs of these NCPs between which no link is in service. Each pair is told once."""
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
