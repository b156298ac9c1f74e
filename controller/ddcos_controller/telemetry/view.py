"""The fabric as it stands: the plan beside what each box last said. Plain data, with no I/O."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedBox, PlannedLink, Topology
from ddcos.views.links import lost_chips
from ddcos.views.lldp import heard_name
from ddcos.views.state import UNKNOWN, UP, BoxState, LinkReading
from ddcos_controller.inventory import in_order
from ddcos_controller.telemetry.collector import StreamState, Watched

_TIER = {"ncp": 0, "ncf": 1, "spi": 2}


def link_of(one: Endpoint, other: Endpoint) -> PlannedLink:
    """The same for either order of the ends, planned or not."""
    lower, upper = sorted((one, other), key=lambda end: (_TIER.get(end.box[:3], 3), end))
    return PlannedLink(lower, upper)


@dataclass(frozen=True, slots=True)
class Outage:
    """Why a planned link is out of service."""

    state: str
    reason: str


class Wiring:
    """A plan's links, indexed once."""

    def __init__(self, plan: Fabric | None) -> None:
        self.plan = plan

    @cached_property
    def peers(self) -> Mapping[str, Mapping[str, Endpoint]]:
        """For each planned box, the far end of each cabled link."""
        return _far_ends(self.plan.topology) if self.plan else {}


@lru_cache(maxsize=2)
def _far_ends(topology: Topology) -> Mapping[str, Mapping[str, Endpoint]]:
    """Few revisions change a cable, so they share one index."""
    names = {name: name for name in topology.boxes}
    ports: dict[str, str] = {}
    return {
        name: {
            ports.setdefault(port, port): Endpoint(names[far.box], ports.setdefault(far.port, far.port))
            for port, far in topology.expected_peers(name).items()
        }
        for name in topology.boxes
    }


class FabricView:
    """Its answers are worked out when first asked for; make a new view after any change of state."""

    def __init__(self, wiring: Wiring, boxes: Mapping[str, Watched]) -> None:
        self.plan = wiring.plan
        self.peers = wiring.peers
        self.boxes = boxes
        """The inventory's boxes. A planned box may be absent, and a spare one present."""

    @cached_property
    def names(self) -> list[str]:
        """The planned boxes, or before the first intent those in the inventory."""
        return list(self.plan.boxes) if self.plan else in_order(self.boxes)

    @cached_property
    def live(self) -> Mapping[str, BoxState]:
        return {name: box.state for name in self.names if (box := self.boxes.get(name)) and box.live}

    @cached_property
    def witnesses(self) -> Mapping[str, BoxState]:
        """The live boxes whose word on their links and ports is current."""
        return {name: state for name, state in self.live.items() if state.sees_chip}

    @cached_property
    def settled(self) -> bool:
        """Whether every box has been tried at least once."""
        return all(box.contact is not StreamState.CONNECTING for box in self.boxes.values())

    def link(self, end: Endpoint) -> LinkReading | None:
        """What a live box says of its end. It leaves out the links of a chip that it has lost."""
        state = self.witnesses.get(end.box)
        return state.links.get(end.port) if state else None

    def _planned(self, link: Endpoint) -> PlannedBox | None:
        """A miscabled link may name any far end."""
        box = self.plan.boxes.get(link.box) if self.plan else None
        return box if box and box.layout.link(link.port) is not None else None

    def chip(self, link: Endpoint) -> str:
        box = self._planned(link)
        return box.chips[box.layout.on_chip(link.link)[0] - 1] if box and box.platform.chips > 1 else link.box

    def cable_end(self, link: Endpoint) -> Endpoint:
        return self.plan.topology.cable_end(link) if self.plan and self._planned(link) else link

    def link_ends(self, resource: str) -> list[Endpoint]:
        """The cabled links of a box, a chip, a cage, a half or a link."""
        name, _, port = resource.partition(":")
        box, peers = self.plan.boxes.get(name) if self.plan else None, self.peers.get(name, {})
        if box is None:
            return []
        if port.startswith("fab"):
            return [
                Endpoint(name, link) for link in map(box.layout.name, box.layout.links(port)) if link in peers
            ]
        ends = (Endpoint(name, link) for link in peers)
        return [end for end in ends if not port or self.chip(end) == resource]

    def links_of(self, resource: str) -> Iterator[tuple[Endpoint, Endpoint]]:
        """Each of `link_ends` with its far end."""
        return ((end, self.peers[end.box][end.port]) for end in self.link_ends(resource))

    def link_count(self, name: str) -> int:
        """Of a box or a chip. Every cable has as many links to each chip."""
        box = name.partition(":")[0]
        chips = self.plan.boxes[box].platform.chips if self.plan and box != name else 1
        return len(self.peers.get(box, ())) // chips

    def by_box(self, chips: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Each of these chips by its own name, or by its box's if all of the box's are among them."""
        found: dict[str, tuple[str, ...]] = {}
        for chip in chips:
            box = self.plan.boxes.get(chip.partition(":")[0]) if self.plan else None
            whole = box is not None and all(each in chips for each in box.chips)
            found |= {box.name: box.chips} if box and whole else {chip: (chip,)}
        return found

    def shortest(self, links: Iterable[Endpoint]) -> list[str]:
        ends = list(links)
        known = self.plan.topology.shortest(filter(self._planned, ends)) if self.plan else []
        return list(map(str, [*known, *(end for end in ends if not self._planned(end))]))

    def far_links(self, name: str) -> Iterator[LinkReading]:
        """What the live, configured neighbours say of their links to a box."""
        for far in self.peers.get(name, {}).values():
            if (link := self.link(far)) and link.expected_box:
                yield link

    @cached_property
    def outages(self) -> Mapping[PlannedLink, Outage]:
        """Every planned link that is not known to be in service. If one end is stale, the other speaks."""
        found: dict[PlannedLink, Outage] = {}
        unknown, witnesses = Outage(UNKNOWN, "neither end is reporting"), self.witnesses
        for name, peers in self.peers.items():
            links, tier = witnesses[name].links if name in witnesses else {}, _TIER[name[:3]]
            for port, far in peers.items():
                if link := links.get(port):
                    if link.state == UP:
                        continue
                    end = Endpoint(name, port)
                    ends = PlannedLink(end, far) if tier < _TIER[far.box[:3]] else PlannedLink(far, end)
                    # An end that only waits knows less than the end that it waits for.
                    if ends not in found or found[ends].state == "waiting":
                        found[ends] = Outage(link.state, link.reason)
                elif tier < _TIER[far.box[:3]] and not (far.box in witnesses and self.link(far)):
                    found[PlannedLink(Endpoint(name, port), far)] = unknown
        return found

    @property
    def links_total(self) -> int:
        return self.plan.topology.link_count if self.plan else 0

    @property
    def links_up(self) -> int:
        return self.links_total - len(self.outages)

    @cached_property
    def cables(self) -> Mapping[str, int]:
        """How many are in each state. One with only some of its links in service is `degraded`."""
        if self.plan is None:
            return {UP: 0}
        topology, out = self.plan.topology, defaultdict(list)
        for link, outage in self.outages.items():
            out[topology.cable_end(link.lower)].append(outage.state)
        states = Counter(
            states[0] if len(states) == len(topology.boxes[end.box].layout.links(end.port)) else "degraded"
            for end, states in out.items()
        )
        return {UP: topology.cable_count - len(out), **states}

    @cached_property
    def chips_up(self) -> int:
        """Those that a live box can reach."""
        boxes = self.plan.boxes if self.plan else {}
        return sum(
            (boxes[name].platform.chips if name in boxes else 1) - len(lost_chips(state))
            for name, state in self.witnesses.items()
        )

    @cached_property
    def capacity(self) -> Mapping[str, float]:
        """For each planned box, the share of its links that is in service; absent if any is unknown."""
        lost, unsure = dict.fromkeys(self.peers, 0), set[str]()
        for (lower, upper), outage in self.outages.items():
            lost[lower.box] += 1
            lost[upper.box] += 1
            if outage.state == UNKNOWN:
                unsure.update((lower.box, upper.box))
        return {
            name: 1 - lost[name] / len(peers)
            for name, peers in self.peers.items()
            if peers and name not in unsure
        }

    def host_name(self, end: Endpoint) -> str | None:
        """The host on a port: as the intent names it, or else as it names itself by LLDP."""
        planned = (
            self.plan.host_ports(end.box).get(end.port) if self.plan and end.box in self.plan.boxes else None
        )
        if planned and planned.host:
            return planned.host
        return heard_name(self.boxes[end.box].state.speakers(end.port)) if end.box in self.boxes else None
