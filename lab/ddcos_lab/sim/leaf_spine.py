"""Lays the baseline out for the engine: the same hosts on a two-tier leaf-spine with shortest-path routes.

Its switches take the DDC's thresholds, and have no limit on what lossless classes hold in all.
"""

import math
from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from ddcos.base.errors import BadInput
from ddcos.fabric.qos.headroom import LinkParameters, bytes_in
from ddcos.fabric.qos.lossless import HEADROOM_MARGIN
from ddcos_lab.hardware.fabric.cells import HOP_S
from ddcos_lab.sim.engine import state
from ddcos_lab.sim.engine.state import NONE
from ddcos_lab.sim.messages import Messages, check_ways
from ddcos_lab.sim.network import HOP_PS, FabricLinks, Network, byte_ps, cable_ps
from ddcos_lab.sim.settings import Balance, ClosShape, SimSettings
from ddcos_lab.sim.snapshot import NOWHERE, Snapshot
from ddcos_lab.sim.sprays import Ints

MAX_CABLES = 100_000
_FAR = 1 << 20
_BALANCING = {Balance.FLOW: "ECMP by flow", Balance.FLOWLET: "flowlets", Balance.PACKET: "packet spraying"}


class _Cable(NamedTuple):
    leaf: int
    uplink: int
    spine: int
    speed_gbps: int


class LeafSpine(Network):
    """Boxes are the leaves, then the spines. Ports from 2H on face other switches, in the order of boxes."""

    def __init__(self, snapshot: Snapshot, connections: Messages, settings: SimSettings) -> None:
        super().__init__(snapshot, connections, settings)
        host_gbps = max((host.speed_gbps for host in self.hosts), default=self.ncp.platform.host_speed_gbps)
        if settings.shape:
            leaf_of_port, cables = _regular(snapshot, settings.shape, host_gbps, self.numbers)
        else:
            leaf_of_port, cables = _mirrored(snapshot, host_gbps)
        leaf = leaf_of_port[self.numbers]
        leaves = max([int(leaf.max(initial=0)), *(cable.leaf for cable in cables)]) + 1
        self._describe(leaf, cables)

        ends = np.array(cables, np.int64).reshape(-1, 4)
        box = np.concatenate([ends[:, 0], leaves + ends[:, 2]])
        order = np.argsort(box, kind="stable")
        reverse = np.argsort(order)[(order + len(cables)) % max(1, len(box))]
        box, speed_gbps = box[order], np.tile(ends[:, 3], 2)[order]
        names = [f"leaf-{cable.leaf + 1}:up{cable.uplink + 1}" for cable in cables]
        names += [f"spine-{cable.spine + 1}>{name}" for cable, name in zip(cables, names, strict=True)]
        self.fabric_links = FabricLinks(
            [names[link] for link in order], speed_gbps, np.where(np.isin(box, leaf), box, NONE)
        )

        self._add_boxes(max(leaves, int(box.max(initial=0)) + 1))
        self.boxes["headroom_limit"] = 1 << 60
        self._add_switch_ports(leaf, box, reverse, speed_gbps)
        targets, target = np.unique(leaf, return_inverse=True)
        distance = _distances(len(self.boxes), box, box[reverse], targets)
        first_link = np.searchsorted(box, np.arange(len(self.boxes) + 1))
        self._add_routes(first_link, distance[box[reverse]] < distance[box], 2 * len(self.hosts))

        self.pairs["destination"] = target[self.destination]
        crossed = distance[leaf[self.source], target[self.destination]]
        check_ways(snapshot, connections, crossed < _FAR, "leaf-spine")
        self.pairs["fixed_ps"] += HOP_PS + crossed * (HOP_PS + cable_ps(self.ncp.cable_m))
        self.pairs["fixed_byte_ps"] += crossed * byte_ps(speed_gbps.max(initial=1))

    def fabric_bytes(self) -> Ints:
        return self.ports["sent_bytes"][2 * len(self.hosts) :]

    def _describe(self, leaf: Ints, cables: list[_Cable]) -> None:
        uplinks = max(Counter(cable.leaf for cable in cables).values(), default=0)
        speed = max((cable.speed_gbps for cable in cables), default=0)
        pairs = self.settings.queue_pairs_in_use
        self.description = (
            f"leaf-spine, {len(set(leaf))} {'leaves' if len(set(leaf)) > 1 else 'leaf'}"
            f" with up to {uplinks} × {speed}G uplinks,"
            f" {_BALANCING[self.settings.balance]}, {pairs} queue pair{'s' * (pairs > 1)} a peer"
        )

    def _add_switch_ports(self, leaf: Ints, box: Ints, reverse: Ints, speed_gbps: Ints) -> None:
        count, classes = len(self.hosts), len(self.classes)
        self._add_ports(leaf, state.SWITCH, own_ports=len(box))
        if not count:
            return
        own = self.ports[2 * count :]
        own["kind"], own["far_box"], own["reverse"] = state.SWITCH, box[reverse], 2 * count + reverse
        own["byte_ps"], own["delay_ps"] = byte_ps(speed_gbps), cable_ps(self.ncp.cable_m)
        self.ports["delay_ps"] += HOP_PS * (self.ports["far_box"] != NONE)

        model = max(self.hosts, key=lambda host: host.speed_gbps)
        thresholds = {}
        for speed in set(speed_gbps.tolist()):
            headroom = math.ceil(
                HEADROOM_MARGIN * LinkParameters(speed, model.mtu, self.ncp.cable_m).in_flight_bytes
            )
            thresholds[speed] = [msgspec.structs.replace(each, headroom_bytes=headroom) for each in model.pfc]
        for number, speed in enumerate(speed_gbps.tolist(), 2 * count):
            self._obey_pauses(number, speed, thresholds[speed])
        # Here a switch's own latency lies inside the loop of a pause.
        self.lanes["headroom_bytes"] += bytes_in(2 * HOP_S, max(model.speed_gbps, *thresholds, 0))

        self.queues[count * classes : 2 * count * classes] = self._host_queues()
        self.queues[2 * count * classes :] = np.tile(self._queues_like(model.ecn), len(box))
        self.queues["box"][count * classes :] = np.repeat(np.concatenate([leaf, box]), classes)


def _mirrored(snapshot: Snapshot, host_gbps: int) -> tuple[Ints, list[_Cable]]:
    """Each plane becomes one spine. Links slower than the hosts are merged, so that one flow fits on one."""
    ncps = [box for box in snapshot.boxes if box.is_ncp]
    per_plane = max(
        (
            count * snapshot.boxes[far].platform.chips
            for box in ncps
            for far, count in Counter(box.far_boxes).items()
            if far != NOWHERE
        ),
        default=1,
    )
    cables = []
    for leaf, box in enumerate(ncps):
        link_gbps = box.platform.fabric_speed_gbps
        merged = -(-host_gbps // link_gbps)
        working = Counter(link // merged for link, far in enumerate(box.far_boxes) if far != NOWHERE)
        cables += [_Cable(leaf, up, up * merged // per_plane, n * link_gbps) for up, n in working.items()]
    leaf_of_box = np.cumsum([box.is_ncp for box in snapshot.boxes]) - 1
    return leaf_of_box[[port.box for port in snapshot.ports]], cables


def _regular(snapshot: Snapshot, shape: ClosShape, host_gbps: int, in_use: Ints) -> tuple[Ints, list[_Cable]]:
    leaf_hosts = shape.leaf_hosts or max(Counter(port.box for port in snapshot.ports).values())
    speed = shape.uplink_gbps or host_gbps
    spines = shape.spines or -(-leaf_hosts * host_gbps // speed)
    leaf_of_port = np.arange(len(snapshot.ports)) // leaf_hosts
    leaves = np.unique(leaf_of_port[in_use]).tolist()
    if len(leaves) * spines > MAX_CABLES:
        raise BadInput(
            f"{len(leaves):,} leaves × {spines:,} spines are over {MAX_CABLES:,} cables; use fewer --spines"
        )
    return leaf_of_port, [_Cable(leaf, spine, spine, speed) for leaf in leaves for spine in range(spines)]


def _distances(boxes: int, near: Ints, far: Ints, targets: Ints) -> Ints:
    """In links, by box and target. After a failure a shortest path may go down and up again."""
    adjacent = np.zeros((boxes, boxes), np.float32)
    adjacent[near, far] = 1
    distance = np.full((boxes, len(targets)), _FAR)
    frontier, links = np.arange(boxes)[:, None] == targets, 0
    while frontier.any():
        distance[frontier] = links
        frontier, links = (adjacent @ frontier > 0) & (distance == _FAR), links + 1
    return distance
