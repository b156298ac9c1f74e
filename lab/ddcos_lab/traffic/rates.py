"""Turns a pattern into the rate of every counter, by the flow-level model. It touches no chip.

Like the lab hosts' real frames, these senders ignore marks. In a lossless class, one that is held back keeps
XOFF bytes in its NCP's VOQs and is paused for the rest of its time. In a lossy class the VOQ is full, and
the excess is dropped.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ddcos.sdk.tables import TrafficClass
from ddcos_lab.sim.fluid import FlowModel, Rates
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Floats, Ints
from ddcos_lab.traffic.load import BoxRates, Rows
from ddcos_lab.traffic.pattern import PatternShape, TrafficPattern

COUNTED_VOQS = 32768
"""In the whole fabric. Six pods can use 3 million, so each NCP counts its deepest and a sample."""
_LEAST_COUNTED_VOQS = 64
_CREDIT_WAIT_S = 2e-6
_HELD = 0.99
"""A VOQ that carries less of its offer than this is congested; the model's rates are good to 0.4%."""


@dataclass(frozen=True, slots=True)
class Summary:
    """Rates are of payload, before the lab's rate scale."""

    flows: int = 0
    stranded_flows: int = 0
    offered_gbps: float = 0.0
    carried_gbps: float = 0.0
    congested: tuple[str, ...] = ()
    held_back_hosts: int = 0


@dataclass(frozen=True, slots=True)
class _Demand:
    rates: Rates
    flows: int
    offered_gbps: Floats
    """By sending port."""
    towards: Callable[[int], Floats]
    """What the hosts of one box offer to each port."""


def counter_rates(
    snapshot: Snapshot, pattern: TrafficPattern, storms: Collection[tuple[str, int]], rate_scale: float
) -> tuple[dict[str, BoxRates], Summary]:
    """`storms` are the ports and classes that the PFC watchdog is discarding."""
    numbers = snapshot.port_numbers()
    hosts = np.array([numbers[end] for end in pattern.hosts if end in numbers], np.int64)
    qos = next((box.qos for box in snapshot.boxes if box.qos), None)
    if qos is None or not len(hosts):
        return {}, Summary()
    default = next(each for each in qos.classes if each.index == 0)
    traffic_class = next((each for each in qos.classes if pattern.dscp in each.dscp), default)
    steady = _SteadyState(snapshot, traffic_class, rate_scale)
    if pattern.shape is PatternShape.ALL_TO_ALL:
        demand = steady.all_to_all(hosts, pattern.load)
    elif pattern.shape is PatternShape.RING:
        demand = steady.ring(hosts, pattern.load)
    elif pattern.target in numbers:
        demand = steady.pairs(hosts, np.full(len(hosts), numbers[pattern.target]), pattern.load)
    else:
        demand = None
    if demand is None:
        return {}, Summary(flows=len(hosts), stranded_flows=len(hosts)) if pattern.target else Summary()
    stormed = [numbers[end] for end, index in storms if index == traffic_class.index and end in numbers]
    return steady.boxes(demand, stormed), steady.summary(demand, stormed)


class _SteadyState:
    def __init__(self, snapshot: Snapshot, traffic_class: TrafficClass, rate_scale: float) -> None:
        self._snapshot, self._class = snapshot, traffic_class
        self._model = FlowModel(snapshot)
        self._framing = framing = self._model.framing
        self._bytes_per_gbit = 1e9 / 8 * rate_scale
        self._packets_per_gbit = self._bytes_per_gbit / framing.payload_bytes
        ports, index = snapshot.ports, traffic_class.index
        self._box = np.array([port.box for port in ports])
        self._ncp = self._model.sprays.ncp_of_box[self._box]
        self._tenant = self._model.tenants.of_port
        self._port_gbps = np.array([framing.goodput_gbps(port.speed_gbps) for port in ports])
        pfc = (next((each for each in port.pfc if each.traffic_class == index), None) for port in ports)
        self._xoff_bytes, self._xon_bytes = np.array(
            [(p.xoff_bytes, p.xon_bytes) if p else (0, 0) for p in pfc]
        ).T

    def all_to_all(self, hosts: Ints, load: float) -> _Demand | None:
        chosen = np.bincount(hosts, minlength=len(self._box)) > 0
        peers = (np.bincount(self._tenant, chosen)[self._tenant] - 1) * chosen
        if not peers.any():
            return None
        flow_gbps = load * self._port_gbps[hosts].min() / peers.max()

        def towards(box: int) -> Floats:
            own = chosen & (self._box == box)
            senders: Floats = np.bincount(self._tenant, own)[self._tenant] - own
            return senders * chosen * float(flow_gbps)

        rates = self._model.all_to_all(hosts.tolist(), flow_gbps)
        return _Demand(rates, int(peers.sum()), peers * flow_gbps, towards)

    def ring(self, hosts: Ints, load: float) -> _Demand | None:
        """One for each tenant. It closes over hosts whose ports are down."""
        rings = defaultdict(list)
        for host in hosts:
            rings[self._tenant[host]].append(host)
        flows = [pair for ring in rings.values() if len(ring) > 1 for pair in pairwise([*ring, ring[0]])]
        if not flows:
            return None
        sources, destinations = np.array(flows).T
        return self.pairs(sources, destinations, load)

    def pairs(self, sources: Ints, destinations: Ints, load: float) -> _Demand:
        count, flow_gbps = len(self._box), load * self._port_gbps[sources]
        allowed_gbps = flow_gbps * self._model.tenants.joins(sources, destinations)

        def towards(box: int) -> Floats:
            return np.bincount(destinations, allowed_gbps * (self._box[sources] == box), count).astype(float)

        rates = self._model.flows(sources, destinations, flow_gbps)
        return _Demand(rates, len(sources), np.bincount(sources, flow_gbps, count).astype(float), towards)

    def summary(self, demand: _Demand, stormed: list[int]) -> Summary:
        rates = demand.rates
        return Summary(
            flows=demand.flows,
            stranded_flows=rates.stranded,
            offered_gbps=float(demand.offered_gbps.sum()),
            carried_gbps=float(np.delete(rates.received_gbps, stormed).sum()),
            congested=tuple(
                self._snapshot.ports[port].endpoint for port in np.flatnonzero(rates.oversubscribed)
            ),
            held_back_hosts=int(rates.held_back.sum()),
        )

    def boxes(self, demand: _Demand, stormed: list[int]) -> dict[str, BoxRates]:
        ports, links = self._ports(demand, stormed), self._links(demand.rates)
        found = {}
        for number, box in enumerate(self._snapshot.boxes):
            own = np.flatnonzero((self._box == number) & ports.any(axis=1)) if box.is_ncp else ()
            names = [
                (self._snapshot.ports[port].endpoint.partition(":")[2], self._class.index) for port in own
            ]
            used = np.flatnonzero(links[number].any(axis=1))
            found[box.name] = BoxRates(
                Rows(used.tolist(), links[number, used]),
                Rows(names, ports[own]) if names else None,
                *(self._voqs(demand, number) if names else (None, {})),
            )
        return found

    def _links(self, rates: Rates) -> Floats:
        """By box, link and column."""
        sprays, boxes = self._model.sprays, self._snapshot.boxes
        size_bytes = rates.link_gbps * self._bytes_per_gbit
        counts = np.stack([size_bytes * self._framing.cells / self._framing.fabric_bytes, size_bytes], axis=1)
        links = np.zeros((len(boxes), max(box.platform.chip_links for box in boxes), 4))
        links[sprays.far_box, sprays.far_link, 0::2] = counts
        links[sprays.box, sprays.link, 1::2] = counts
        return links

    def _ports(self, demand: _Demand, stormed: list[int]) -> Floats:
        rates, frame_bytes, lossless = demand.rates, self._framing.frame_bytes, self._class.lossless
        taken, out = rates.sent_gbps * self._packets_per_gbit, rates.received_gbps * self._packets_per_gbit
        excess = np.where(rates.held_back, demand.offered_gbps * self._packets_per_gbit - taken, 0)
        storm_drops = np.zeros_like(out)
        storm_drops[stormed], out[stormed] = out[stormed], 0
        dropped = excess * (not lossless)
        paused = _ratio(excess, taken + excess) * lossless
        # A cycle is a pause and its release: the buffer drains from XOFF to XON, and fills again.
        cycles = _ratio(paused * taken * frame_bytes, self._xoff_bytes - self._xon_bytes)
        arrived = taken + dropped
        inward = arrived, arrived * frame_bytes, dropped, arrived * (not lossless)
        return np.stack([*inward, out, out * frame_bytes, storm_drops, 2 * cycles, paused * 1e9], axis=1)

    def _voqs(self, demand: _Demand, box: int) -> tuple[Rows[tuple[int, int]], dict[tuple[int, int], int]]:
        rates, framing, sprays = demand.rates, self._framing, self._model.sprays
        ncp = sprays.ncp_of_box[box]
        offered = demand.towards(box) * sprays.connected[ncp, self._ncp]
        # The model gives totals between NCPs; within one, ports share as they do over all their senders.
        carried = offered * _ratio(rates.received_gbps, rates.offered_gbps)
        carried *= _ratio(rates.ncp_gbps[ncp], np.bincount(self._ncp, carried, len(sprays.ncps)))[self._ncp]
        excess = np.where(carried < _HELD * offered, offered - carried, 0)
        depths = np.maximum(carried * 1e9 / 8 * _CREDIT_WAIT_S, framing.frame_bytes)
        if not self._class.lossless:
            depths[excess > 0] = self._class.limit_bytes
        elif excess.any():
            depths += self._xoff_bytes[rates.held_back & (self._box == box)].sum() * excess / excess.sum()

        used = np.flatnonzero(offered)
        # Each NCP starts its sample elsewhere, so that between them they show every port.
        used = np.roll(used, -len(used) * int(ncp) // len(sprays.ncps))
        most = max(_LEAST_COUNTED_VOQS, COUNTED_VOQS // len(sprays.ncps))
        used = used[np.argsort(-(depths * (excess > 0))[used], kind="stable")[:most]]
        packets, depths = (
            carried[used] * self._packets_per_gbit,
            np.minimum(depths[used], self._class.limit_bytes),
        )
        drops = excess[used] * self._packets_per_gbit * (not self._class.lossless)
        marks = packets * [
            self._marked(port, depth) for port, depth in zip(used.tolist(), depths, strict=True)
        ]
        keys = [(self._snapshot.ports[port].system_port, self._class.index) for port in used]
        columns = packets, packets * framing.frame_bytes, packets * framing.wire_bytes, drops, marks
        return Rows(keys, np.stack(columns, axis=1)), dict(
            zip(keys, depths.astype(int).tolist(), strict=True)
        )

    def _marked(self, port: int, depth_bytes: float) -> float:
        for curve in self._snapshot.ports[port].ecn:
            if curve.traffic_class == self._class.index and depth_bytes > curve.min_bytes:
                if depth_bytes >= curve.max_bytes:
                    return 1.0
                return (
                    (depth_bytes - curve.min_bytes)
                    / (curve.max_bytes - curve.min_bytes)
                    * curve.max_percent
                    / 100
                )
        return 0.0


def _ratio(part: Floats, whole: Floats | Ints) -> Floats:
    ratio: Floats = np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
    return ratio
