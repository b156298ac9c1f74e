"""The fabric's links in service, and the reachability that follows from them: up, then down."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from ddcos.base.masks import members
from ddcos.base.wording import ranges
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable
from ddcos.platform.ids import Role
from ddcos.sdk.tables import FabricLink, LinkSet
from ddcos.views.readback import ChipDump, link_number

Sprays = Mapping[str, Mapping[int, LinkSet]]
"""For each box, each destination NCP's switch id with the links that its cells are sprayed over."""

TIER = {Role.NCP: 0, Role.NCF: 1, Role.SPINE: 2}


def link_names(links: LinkSet) -> str:
    """`fab7`, or `fab[1-8,21]`."""
    return ranges(f"fab{link + 1}" for link in members(links))


class Telemetry(Protocol):
    @property
    def outages(self) -> Collection[PlannedCable]: ...

    @property
    def peers(self) -> Mapping[str, Mapping[str, Endpoint]]: ...


@dataclass(frozen=True)
class Graph:
    plan: Fabric
    far: Mapping[str, Mapping[int, tuple[str, int]]]
    """For every planned box, each link in service with the box and link at its far end."""

    @classmethod
    def from_view(cls, view: Telemetry, plan: Fabric) -> "Graph":
        """By the telemetry in memory."""
        out = {end for cable in view.outages for end in cable}
        return cls(
            plan,
            {
                name: {
                    link_number(port): (end.box, end.link) for port, end in peers.items() if end not in out
                }
                for name, peers in view.peers.items()
            },
        )

    @classmethod
    def from_chips(cls, plan: Fabric, chips: Mapping[str, ChipDump]) -> "Graph":
        """By the peers that chips see, and by their isolation. An unread box is as its neighbours see it."""
        names = {box.switch_id: name for name, box in plan.boxes.items()}
        seen = {name: _open_links(chip, names) for name, chip in chips.items()}
        far: dict[str, dict[int, tuple[str, int]]] = {name: {} for name in plan.boxes}
        for name, links in seen.items():
            for link, (box, far_link) in links.items():
                if box in seen:
                    if seen[box].get(far_link) == (name, link):
                        far[name][link] = box, far_link
                elif chips[name].links[link].state == "up":
                    far[name][link], far[box][far_link] = (box, far_link), (name, link)
        return cls(plan, far)

    def without(self, boxes: Collection[str] = (), ends: Collection[Endpoint] = ()) -> "Graph":
        """As it would be with these boxes, and the cables at these ends, out of service."""
        gone, cut = set(boxes), {(end.box, end.link) for end in ends}
        return Graph(
            self.plan,
            {
                name: {
                    link: far
                    for link, far in links.items()
                    if not (name in gone or far[0] in gone or far in cut or (name, link) in cut)
                }
                for name, links in self.far.items()
            },
        )

    @cached_property
    def neighbors(self) -> Mapping[str, Mapping[str, LinkSet]]:
        found: dict[str, dict[str, LinkSet]] = {name: {} for name in self.far}
        for name, links in self.far.items():
            for link, (box, _) in links.items():
                found[name][box] = found[name].get(box, 0) | 1 << link
        return found

    def side(self, name: str, step: int) -> dict[str, LinkSet]:
        """The neighbours one tier up (1) or down (-1)."""
        boxes = self.plan.boxes
        tier = TIER[boxes[name].role] + step
        return {box: links for box, links in self.neighbors[name].items() if TIER[boxes[box].role] == tier}

    @cached_property
    def derived(self) -> Sprays:
        """Every link by which each box can reach each NCP. It is what chips that learn reachability hold."""
        boxes = self.plan.boxes
        below: dict[str, int] = {}
        down: dict[str, dict[int, LinkSet]] = {}
        for name, box in boxes.items():
            down[name] = _spread(self.side(name, -1), below)
            below[name] = 1 << box.switch_id if box.role is Role.NCP else sum(1 << ncp for ncp in down[name])
        reached: dict[str, int] = {}
        sprays: dict[str, dict[int, LinkSet]] = {}
        for name in reversed(list(boxes)):
            sprays[name] = _spread(self.side(name, 1), reached, ~below[name]) | down[name]
            reached[name] = sum(1 << ncp for ncp in sprays[name])
        return sprays


def sprays_in_use(graph: Graph, chips: Mapping[str, ChipDump]) -> Sprays:
    """Each chip's own table where it has one to read, and otherwise the derived one."""
    return {
        name: chips[name].tables.reachability if name in chips and not chips[name].learns else derived
        for name, derived in graph.derived.items()
    }


def by_links(table: Mapping[int, LinkSet]) -> dict[LinkSet, list[int]]:
    """The destinations that share each set of links."""
    groups: defaultdict[LinkSet, list[int]] = defaultdict(list)
    for destination, links in sorted(table.items()):
        groups[links].append(destination)
    return groups


def is_open(chip: ChipDump, link: int) -> bool:
    """Whether this end's entries let the link carry data."""
    entry, identity = chip.tables.fabric_links.get(link) or FabricLink(), chip.tables.identity.get(0)
    return identity is not None and not identity.isolated and entry.enabled and not entry.isolated


def _open_links(chip: ChipDump, names: Mapping[int, str]) -> dict[int, tuple[str, int]]:
    return {
        link: (names[seen.peer_switch_id], link_number(seen.peer_port))
        for link, seen in chip.links.items()
        if seen.peer_switch_id is not None and seen.peer_switch_id in names and is_open(chip, link)
    }


def _spread(side: Mapping[str, LinkSet], reach: Mapping[str, int], wanted: int = -1) -> dict[int, LinkSet]:
    alike: defaultdict[int, LinkSet] = defaultdict(int)
    for box, links in side.items():
        alike[reach[box] & wanted] |= links
    table: dict[int, LinkSet] = {}
    for destinations, links in alike.items():
        for ncp in members(destinations):
            table[ncp] = table[ncp] | links if ncp in table else links
    return table
