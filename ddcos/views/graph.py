"""The fabric's links in service, and the reachability that follows from them: up, then down."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Protocol

from ddcos.base.masks import members
from ddcos.base.wording import ranges
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedBox, PlannedChip
from ddcos.platform.ids import Role
from ddcos.platform.port_names import FabricLayout
from ddcos.sdk.tables import LinkSet
from ddcos.views.readback import ChipDump, link_number

Sprays = Mapping[str, Mapping[int, LinkSet]]
"""For each chip, each destination NCP's switch id with the box links that its cells are sprayed over."""

TIER = {Role.NCP: 0, Role.NCF: 1, Role.SPINE: 2}


class LinkTelemetry(Protocol):
    @property
    def outages(self) -> Collection[tuple[Endpoint, Endpoint]]: ...

    @property
    def peers(self) -> Mapping[str, Mapping[str, Endpoint]]: ...


@dataclass(frozen=True)
class Graph:
    """Its nodes are chips, since no cell crosses between those of a box. Links have their boxes' numbers."""

    plan: Fabric
    far: Mapping[str, Mapping[int, tuple[str, int]]]
    """For every planned chip, each link in service with the chip and link at its far end."""

    @classmethod
    def of(cls, plan: Fabric, links: Iterable[tuple[Endpoint, Endpoint]]) -> "Graph":
        """With these links in service."""
        far: dict[str, dict[int, tuple[str, int]]] = {name: {} for name in plan.topology.chips}
        lanes = {name: _lane_chips(box) for name, box in plan.boxes.items()}
        for one, other in links:
            ours, theirs, link, far_link = lanes[one.box], lanes[other.box], one.link, other.link
            chip, far_chip = ours[link % len(ours)], theirs[far_link % len(theirs)]
            far[chip][link], far[far_chip][far_link] = (far_chip, far_link), (chip, link)
        return cls(plan, far)

    @classmethod
    def from_view(cls, view: LinkTelemetry, plan: Fabric) -> "Graph":
        """By the telemetry in memory."""
        ncfs = (name for name in view.peers if name.startswith(Role.NCF))  # every link has an end at one
        links = ((Endpoint(name, port), far) for name in ncfs for port, far in view.peers[name].items())
        return cls.of(plan, links).without(ends=[lower for lower, _ in view.outages])

    @classmethod
    def from_chips(cls, plan: Fabric, dumps: Mapping[str, ChipDump]) -> "Graph":
        """By the peers that chips see, and their isolation. An unread chip is as its neighbours see it."""
        chips = plan.topology.chips
        names = {chip.switch_id: name for name, chip in chips.items()}
        seen = {
            name: _open_links(dump, chip, names)
            for name, chip in chips.items()
            if (dump := dumps.get(chip.box.name)) and chip.number - 1 in dump.tables.identity
        }
        far: dict[str, dict[int, tuple[str, int]]] = {name: {} for name in chips}
        for name, links in seen.items():
            for link, end in links.items():
                other, far_link = end
                if other in seen:
                    if seen[other].get(far_link) == (name, link):
                        far[name][link] = end
                elif dumps[chips[name].box.name].links[link].state == "up":
                    far[name][link], far[other][far_link] = end, (name, link)
        return cls(plan, far)

    def without(self, boxes: Collection[str] = (), ends: Collection[Endpoint] = ()) -> "Graph":
        """As it would be with these boxes, and the links at these ends, out of service."""
        topology = self.plan.topology
        cut = [(topology.chip_of(end).name, end.link) for end in ends]
        cut += [
            (chip, link) for box in boxes for chip in topology.boxes[box].chips for link in self.far[chip]
        ]
        gone: defaultdict[str, set[int]] = defaultdict(set)
        for chip, link in cut:
            if far := self.far[chip].get(link):
                gone[chip].add(link)
                gone[far[0]].add(far[1])
        left = {
            chip: {link: far for link, far in self.far[chip].items() if link not in out}
            for chip, out in gone.items()
        }
        return Graph(self.plan, {**self.far, **left})

    def in_service(self, end: Endpoint) -> bool:
        return end.link in self.far[self.plan.topology.chip_of(end).name]

    @property
    def link_count(self) -> int:
        return sum(map(len, self.far.values())) // 2

    def box(self, chip: str) -> PlannedBox:
        return self.plan.topology.chips[chip].box

    def text(self, chips: Collection[str]) -> str:
        """These chips for people, by box where all of a box's are among them."""
        chosen = set(chips)
        whole = [name for name, box in self.plan.boxes.items() if chosen.issuperset(box.chips)]
        chosen.difference_update(chip for name in whole for chip in self.plan.boxes[name].chips)
        return ranges([*whole, *(chip for chip in self.far if chip in chosen)])

    def tier(self, role: Role) -> list[str]:
        return [name for name, chip in self.plan.topology.chips.items() if chip.box.role is role]

    @cached_property
    def neighbors(self) -> Mapping[str, Mapping[str, LinkSet]]:
        found: dict[str, dict[str, LinkSet]] = {name: {} for name in self.far}
        for name, links in self.far.items():
            own = found[name]
            for link, (chip, _) in links.items():
                own[chip] = own.get(chip, 0) | 1 << link
        return found

    @cached_property
    def _tiers(self) -> Mapping[str, int]:
        return {name: TIER[chip.box.role] for name, chip in self.plan.topology.chips.items()}

    def side(self, name: str, step: int) -> dict[str, LinkSet]:
        """The neighbours one tier up (1) or down (-1)."""
        tiers, tier = self._tiers, self._tiers[name] + step
        return {chip: links for chip, links in self.neighbors[name].items() if tiers[chip] == tier}

    @cached_property
    def derived(self) -> Sprays:
        """Every link by which each chip can reach each NCP. It is what chips that learn reachability hold."""
        chips = self.plan.topology.chips
        below: dict[str, int] = {}
        down: dict[str, dict[int, LinkSet]] = {}
        for name, chip in chips.items():
            down[name], below[name] = _spread(self.side(name, -1), below)
            if chip.box.role is Role.NCP:
                below[name] = 1 << chip.switch_id
        reached: dict[str, int] = {}
        sprays: dict[str, dict[int, LinkSet]] = {}
        for name in reversed(list(chips)):
            up, beyond = _spread(self.side(name, 1), reached, ~below[name])
            sprays[name], reached[name] = up | down[name], beyond | below[name]
        return sprays


def own_links(chip: PlannedChip) -> LinkSet:
    """The box links that a chip has."""
    return _chip_links(chip.box.layout, chip.number, chip.box.platform.chip_links)


def own_table(chip: PlannedChip, merged: Mapping[int, LinkSet]) -> Mapping[int, LinkSet]:
    """A chip's part of its box's reachability."""
    if chip.box.platform.chips == 1:
        return merged
    return {ncp: links for ncp, listed in merged.items() if (links := listed & own_links(chip))}


def sprays_in_use(graph: Graph, dumps: Mapping[str, ChipDump]) -> Sprays:
    """Each chip's own table where it has one to read, and otherwise the derived one."""
    return {
        name: own_table(chip, dump.tables.reachability)
        if (dump := dumps.get(chip.box.name)) and not dump.learns
        else graph.derived[name]
        for name, chip in graph.plan.topology.chips.items()
    }


def by_links(table: Mapping[int, LinkSet]) -> dict[LinkSet, list[int]]:
    """The destinations that share each set of links."""
    groups: defaultdict[LinkSet, list[int]] = defaultdict(list)
    for destination, links in sorted(table.items()):
        groups[links].append(destination)
    return groups


def open_links(dump: ChipDump, chip: PlannedChip) -> list[int]:
    """Those of a chip's links on which this end's entries let data pass."""
    identity, own = dump.tables.identity.get(chip.number - 1), own_links(chip)
    entries = dump.tables.fabric_links.items() if identity and not identity.isolated else ()
    return [link for link, entry in entries if entry.enabled and not entry.isolated and own >> link & 1]


def _open_links(dump: ChipDump, chip: PlannedChip, names: Mapping[int, str]) -> dict[int, tuple[str, int]]:
    return {
        link: (names[seen.peer_switch_id], link_number(seen.peer_port))
        for link in open_links(dump, chip)
        if (seen := dump.links.get(link)) and seen.peer_switch_id is not None and seen.peer_switch_id in names
    }


@cache
def _chip_links(layout: FabricLayout, chip: int, count: int) -> LinkSet:
    return layout.box_mask(chip, (1 << count) - 1)


def _lane_chips(box: PlannedBox) -> list[str]:
    return [box.chips[int(digit) - 1] for digit in box.layout.lanes]


_members = lru_cache(maxsize=1024)(members)


def _spread(
    side: Mapping[str, LinkSet], reach: Mapping[str, int], wanted: int = -1
) -> tuple[dict[int, LinkSet], int]:
    """The links towards each NCP, and a mask of those NCPs."""
    alike: defaultdict[int, LinkSet] = defaultdict(int)
    for chip, links in side.items():
        alike[reach[chip]] |= links
    table: dict[int, LinkSet] = {}
    found = 0
    for destinations, links in alike.items():
        for ncp in _members(destinations & wanted & found):
            table[ncp] |= links
        table.update(dict.fromkeys(_members(destinations & wanted & ~found), links))
        found |= destinations & wanted
    return table, found
