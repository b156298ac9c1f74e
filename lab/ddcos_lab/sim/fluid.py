"""The flow-level model: max-min fair rates of endless flows over the programmed tables. Needs only numpy.

A sender is taken to slow each flow by itself, as congestion control does. So no flow is held back because
a pause meant for another stops its port; the packet engine shows that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ddcos_lab.sim.framing import Framing, framing_for
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Flags, Floats, Ints, Sprays
from ddcos_lab.sim.tenants import JoinedTenants

_TIE = 1.002
"""Limits this close to each other are reached together, which bounds the rounds of filling."""


@dataclass(frozen=True, slots=True)
class Rates:
    """Gb/s of payload, but for `link_gbps`. Port arrays follow `Snapshot.ports`."""

    flow_gbps: Floats
    """One for each flow given; for all-to-all, one for each kind of flow."""
    flow_counts: Floats
    """How many flows each of those stands for."""
    slowest_gbps: Floats
    """The slowest flow of the host on each port; infinite if it has none."""
    sent_gbps: Floats
    """From the host on each port."""
    received_gbps: Floats
    offered_gbps: Floats
    """What each port's senders would send to it if only their own ports held them back."""
    oversubscribed: Flags
    """Egress ports that are offered more than they can carry, so that VOQs for them fill."""
    held_back: Flags
    """Ingress ports that send less than they offer: they are paused or marked."""
    link_gbps: Floats
    """Cells with their headers, on each link of `FlowModel.sprays`."""
    ncp_gbps: Floats
    """By source and destination NCP."""
    stranded: int
    """Flows that have no way to their destination, and so no rate."""


@dataclass(frozen=True, slots=True)
class _Bundles:
    """Flows between groups of ports. Ports of one group are alike, so a bundle's flows share one rate."""

    group_of_port: Ints
    """-1 for a port that takes no part."""
    source: Ints
    destination: Ints
    flows: Floats
    limit_gbps: Floats


class FlowModel:
    """Build one for each snapshot, then ask as often as you like. Ports are indexes into its `ports`."""

    def __init__(self, snapshot: Snapshot, mtu: int | None = None) -> None:
        self.snapshot = snapshot
        self.sprays = Sprays(snapshot)
        ports = snapshot.ports
        self.framing: Framing = framing_for(snapshot, mtu or min((port.mtu for port in ports), default=9000))
        self._ncp = self.sprays.ncp_of_box[[port.box for port in ports]]
        self._port_gbps = np.array([self.framing.goodput_gbps(port.speed_gbps) for port in ports])
        self.tenants = JoinedTenants(snapshot)
        self._cell_ratio = self.framing.fabric_bytes / self.framing.payload_bytes

    def flows(self, sources: ArrayLike, destinations: ArrayLike, limit_gbps: ArrayLike = np.inf) -> Rates:
        source, destination = np.asarray(sources, np.int64), np.asarray(destinations, np.int64)
        limits = np.broadcast_to(np.asarray(limit_gbps, np.float64), source.shape)
        ports = np.arange(len(self._ncp))
        return self._solve(_Bundles(ports, source, destination, np.ones(len(source)), limits))

    def all_to_all(
        self,
        ports: Sequence[int] | None = None,
        limit_gbps: float = np.inf,
        rails: ArrayLike = 0,
        across_tenants: bool = False,
    ) -> Rates:
        """A flow from each port to every other of its rail and, by default, tenant. Each has the limit."""
        chosen = np.arange(len(self._ncp)) if ports is None else np.asarray(ports, np.int64)
        rail = np.broadcast_to(rails, chosen.shape)
        chosen, first = np.unique(chosen, return_index=True)
        tenant = self.tenants.of_port[chosen]
        kinds = np.stack([self._ncp[chosen], self._port_gbps[chosen], tenant, rail[first]], 1)
        kinds, groups, sizes = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
        group_of_port = np.full(len(self._ncp), -1)
        group_of_port[chosen] = groups
        team = np.unique(kinds[:, 3 if across_tenants else 2 :], axis=0, return_inverse=True)[1]
        source, destination = np.nonzero(team[:, None] == team)
        counts = sizes[source] * (sizes[destination] - (source == destination)).astype(np.float64)
        source, destination, counts = (each[counts > 0] for each in (source, destination, counts))
        return self._solve(
            _Bundles(group_of_port, source, destination, counts, np.full(len(source), limit_gbps))
        )

    def link_load(self, sources: Ints, destinations: Ints, payload: Floats) -> Floats:
        """What each link carries, with cell headers, of so much payload between these ports."""
        between_ncps = np.zeros((len(self.sprays.ncps),) * 2)
        np.add.at(between_ncps, (self._ncp[sources], self._ncp[destinations]), payload)
        return self.sprays.load(between_ncps) * self._cell_ratio

    def _solve(self, bundles: _Bundles) -> Rates:
        taking_part = np.flatnonzero(bundles.group_of_port >= 0)
        groups = bundles.group_of_port[taking_part]
        _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
        port = taking_part[first]
        ncp = self._ncp[port]
        source, destination = bundles.source, bundles.destination
        capacity = self._port_gbps[port] * sizes
        filling = _Filling(self.sprays, self._cell_ratio, bundles, ncp, capacity)
        served = self.sprays.connected[ncp[source], ncp[destination]]
        served &= self.tenants.joins(port[source], port[destination])
        rates, offers = filling.fill(served, only_senders=False), filling.fill(served, only_senders=True)

        def per_port(side: Ints, gbps: Floats) -> Floats:
            totals = np.zeros(len(self._ncp))
            totals[taking_part] = (np.bincount(side, gbps * bundles.flows, len(sizes)) / sizes)[groups]
            return totals

        sent, offered = per_port(source, rates), per_port(destination, offers)
        between_ncps = filling.between_ncps(rates)
        slowest, slowest_by_port = np.full(len(sizes), np.inf), np.full(len(self._ncp), np.inf)
        np.minimum.at(slowest, source, rates)
        slowest_by_port[taking_part] = slowest[groups]
        return Rates(
            flow_gbps=rates,
            flow_counts=bundles.flows,
            slowest_gbps=slowest_by_port,
            sent_gbps=sent,
            received_gbps=per_port(destination, rates),
            offered_gbps=offered,
            oversubscribed=offered > self._port_gbps * _TIE**2,
            held_back=per_port(source, offers) > sent * _TIE**2,
            link_gbps=self.sprays.load(between_ncps) * self._cell_ratio,
            ncp_gbps=between_ncps,
            stranded=int(bundles.flows[~served].sum()),
        )


class _Filling:
    """Raises all rates together, and stops each flow when something that it uses is full."""

    def __init__(
        self, sprays: Sprays, cell_ratio: float, bundles: _Bundles, ncp: Ints, capacity_gbps: Floats
    ) -> None:
        self._sprays, self._bundles, self._capacity_gbps = sprays, bundles, capacity_gbps
        self._link_gbps = sprays.speed_gbps / cell_ratio
        self._pair = ncp[bundles.source] * len(sprays.ncps) + ncp[bundles.destination]

    def between_ncps(self, gbps: Floats) -> Floats:
        count = len(self._sprays.ncps)
        totals = np.bincount(self._pair, gbps * self._bundles.flows, count**2)
        return totals.astype(np.float64).reshape(count, count)

    def fill(self, served: Flags, only_senders: bool) -> Floats:
        bundles, rising = self._bundles, served.copy()
        rates = np.zeros(len(rising))
        sides = [bundles.source] if only_senders else [bundles.source, bundles.destination]
        # No link is full below this level. Stopping flows only raises it, so it is seldom worked out.
        links_safe = np.inf if only_senders else 0.0
        while rising.any():
            ceilings = bundles.limit_gbps
            for side in sides:
                ceilings = np.minimum(ceilings, self._port_levels(side, rates, rising)[side])
            level = ceilings[rising].min()
            if level > links_safe:
                link_levels = self._link_levels(rates, rising)
                links_safe = link_levels.min(initial=np.inf)
                if links_safe < level:
                    full = self._sprays.crossing(link_levels <= links_safe * _TIE).ravel()[self._pair]
                    level, ceilings = links_safe, np.where(full, links_safe, ceilings)
            stopped = rising & (ceilings <= level * _TIE)
            rates[stopped] = level
            rising &= ~stopped
        return rates

    def _port_levels(self, side: Ints, rates: Floats, rising: Flags) -> Floats:
        flows, count = self._bundles.flows, len(self._capacity_gbps)
        left = self._capacity_gbps - np.bincount(side, rates * flows, count)
        return _levels(left, np.bincount(side, rising * flows, count).astype(np.float64))

    def _link_levels(self, rates: Floats, rising: Flags) -> Floats:
        taken = self._sprays.load(self.between_ncps(rates)) if rates.any() else 0.0
        return _levels(
            self._link_gbps - taken, self._sprays.load(self.between_ncps(rising.astype(np.float64)))
        )


def _levels(left: Floats, users: Floats) -> Floats:
    levels: Floats = np.divide(np.maximum(left, 0), users, out=np.full(len(left), np.inf), where=users > 0)
    return levels
