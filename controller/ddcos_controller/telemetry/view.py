"""The fabric as it stands: the plan beside what each box last said. Plain data, with no I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable, Topology
from ddcos.views.lldp import heard_name
from ddcos.views.state import UNKNOWN, UP, BoxState, LinkReading
from ddcos_controller.inventory import in_order
from ddcos_controller.telemetry.collector import StreamState, Watched

_TIER = {"ncp": 0, "ncf": 1, "spi": 2}


def cable_of(one: Endpoint, other: Endpoint) -> PlannedCable:
    """The same for either order of the ends, planned or not."""
    lower, upper = sorted((one, other), key=lambda end: (_TIER.get(end.box[:3], 3), end))
    return PlannedCable(lower, upper)


@dataclass(frozen=True, slots=True)
class Outage:
    """Why a planned cable is out of service."""

    state: str
    reason: str


class Wiring:
    """A plan's cables, indexed once."""

    def __init__(self, plan: Fabric | None) -> None:
        self.plan = plan

    @cached_property
    def peers(self) -> Mapping[str, Mapping[str, Endpoint]]:
        """For each planned box, the far end of each cabled port."""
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
        """What a live box says of its end."""
        state = self.witnesses.get(end.box)
        return state.links.get(end.port) if state else None

    def far_links(self, name: str) -> Iterator[LinkReading]:
        """What the live, configured neighbours say of their cables to a box."""
        for far in self.peers.get(name, {}).values():
            if (link := self.link(far)) and link.expected_box:
                yield link

    @cached_property
    def outages(self) -> Mapping[PlannedCable, Outage]:
        """Every planned cable that is not known to be in service. If one end is stale, the other speaks."""
        found: dict[PlannedCable, Outage] = {}
        unknown, live = Outage(UNKNOWN, "neither end is reporting"), self.witnesses
        for name, peers in self.peers.items():
            links, tier = live[name].links if name in live else None, _TIER[name[:3]]
            for port, far in peers.items():
                link = links.get(port) if links is not None else None
                if (link and link.state == UP) or (links is None and far.box in live):
                    continue
                end = Endpoint(name, port)
                cable = PlannedCable(end, far) if tier < _TIER[far.box[:3]] else PlannedCable(far, end)
                # An end that only waits knows less than the end that it waits for.
                if cable not in found or found[cable].state == "waiting":
                    found[cable] = Outage(link.state, link.reason) if link else unknown
        return found

    @property
    def links_total(self) -> int:
        return self.plan.topology.cable_count if self.plan else 0

    @property
    def links_up(self) -> int:
        return self.links_total - len(self.outages)

    @cached_property
    def capacity(self) -> Mapping[str, float]:
        """For each planned box, the share of its cables that is in service; absent if any is unknown."""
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
