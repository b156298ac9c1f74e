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
        chips, tiers = self._graph.plan.topology.chips, {role: self._graph.tier(role) for role in Role}
        planes = {name: (chips[name].box.slot.number, chips[name].number) for name in tiers[Role.NCF]}
        arrived = {name: np.zeros(self._size) for name in tiers[Role.NCP]}
        for name, rates in arrived.items():
            rates[chips[name].switch_id] = np.inf
        down = {name: self._through(name, arrived) for name in tiers[Role.NCF]}
        spines = {name: self._through(name, down) for name in tiers[Role.SPINE]}
        # What a plane's spines share out meets again at that plane's NCF in the destination's pod.
        last_hop: dict[tuple[int, int], _Rates] = {}
        for name, rates in down.items():
            plane = planes[name]
            last_hop[plane] = np.maximum(last_hop.get(plane, rates), rates)
        onward = arrived | spines
        ncfs = {name: np.minimum(self._through(name, onward), last_hop[planes[name]]) for name in down}
        return np.array([self._through(name, ncfs) for name in names])

    def _through(self, name: str, onward: dict[str, _Rates]) -> _Rates:
        """A chip skips a listed link that is out of service; one that leads elsewhere loses its cells."""
        rates, neighbors = np.zeros(self._size), self._graph.neighbors[name].items()
        for listed, destinations in by_links(self._sprays[name]).items():
            used = [(chip, (links & listed).bit_count()) for chip, links in neighbors if links & listed]
            known = np.array([each for each in destinations if 0 <= each < self._size], dtype=np.intp)
            if used and all(chip in onward for chip, _ in used):
                counts = np.array([count for _, count in used])
                per_link = np.array([onward[chip][known] for chip, _ in used]) / counts[:, None]
                rates[known] = counts.sum() * np.minimum(per_link.min(axis=0), 1)
        return rates
