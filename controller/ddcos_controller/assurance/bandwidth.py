"""How much one NCP can send to another when every chip sprays evenly over the links in its table."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos.views.graph import Graph, Sprays, by_links

_Rates = NDArray[np.float64]


class NcpPair(NamedTuple):
    source: str
    destination: str
    links: float
    """The rate at which the busiest link on the way is full, in links' worth; 0 when cells are lost."""
    ratio: float
    """That, as a share of an NCP's planned links."""
    gbps: float
    """That, in frames' bits: without the cells' headers."""


def worst_pair(graph: Graph, sprays: Sprays, leaving_out: Collection[str] = ()) -> NcpPair | None:
    """None for a fabric with fewer than two NCPs. `sprays` may be `graph.derived`."""
    plan = graph.plan
    ncps = [box for box in plan.topology.ncps if box.name not in leaving_out]
    if len(ncps) < 2:
        return None
    rates = _Flows(graph, sprays).from_ncps([box.name for box in ncps])[:, [box.switch_id for box in ncps]]
    np.fill_diagonal(rates, np.inf)
    source, destination = np.unravel_index(rates.argmin(), rates.shape)
    links = float(rates[source, destination])
    planned = plan.topology.ncfs_per_pod * plan.topology.links_per_ncf
    return NcpPair(
        ncps[source].name, ncps[destination].name, links, links / planned, payload_gbps(plan, links)
    )


def payload_gbps(plan: Fabric, links: float) -> float:
    ncp = plan.topology.ncp_platform
    cell_bytes = plan.qos.cell_bytes or ncp.max_cell_bytes
    return links * ncp.fabric_speed_gbps * (cell_bytes - ncp.cell_header_bytes) / cell_bytes


class _Flows:
    """Rates are arrays over destinations' switch ids."""

    def __init__(self, graph: Graph, sprays: Sprays) -> None:
        self._graph = graph
        self._sprays = sprays
        self._size = graph.plan.ids.first_ncf_id

    def from_ncps(self, names: list[str]) -> _Rates:
        boxes = self._graph.plan.boxes
        tiers = {role: [name for name, box in boxes.items() if box.role is role] for role in Role}
        arrived = {name: np.zeros(self._size) for name in tiers[Role.NCP]}
        for name, rates in arrived.items():
            rates[boxes[name].switch_id] = np.inf
        down = {name: self._through(name, arrived) for name in tiers[Role.NCF]}
        spines = {name: self._through(name, down) for name in tiers[Role.SPINE]}
        # What a plane's spines share out meets again at that plane's NCF in the destination's pod.
        last_hop: dict[int, _Rates] = {}
        for name, rates in down.items():
            plane = boxes[name].slot.number
            last_hop[plane] = np.maximum(last_hop.get(plane, rates), rates)
        onward = arrived | spines
        ncfs = {
            name: np.minimum(self._through(name, onward), last_hop[boxes[name].slot.number]) for name in down
        }
        return np.array([self._through(name, ncfs) for name in names])

    def _through(self, name: str, onward: dict[str, _Rates]) -> _Rates:
        """A chip skips a listed link that is out of service; one that leads elsewhere loses its cells."""
        rates, neighbors = np.zeros(self._size), self._graph.neighbors[name].items()
        for listed, destinations in by_links(self._sprays[name]).items():
            used = [(box, (links & listed).bit_count()) for box, links in neighbors if links & listed]
            known = [each for each in destinations if 0 <= each < self._size]
            if used and all(box in onward for box, _ in used):
                counts = np.array([count for _, count in used])
                per_link = np.array([onward[box][known] for box, _ in used]) / counts[:, None]
                rates[known] = counts.sum() * np.minimum(per_link.min(axis=0), 1)
        return rates
