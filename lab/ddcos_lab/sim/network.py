"""What the two fabrics share when they are laid out as the engine's arrays: hosts, lanes and routes.

Of H host ports in use, port h of the engine is a NIC and port H + h faces it. A fabric adds its own after.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ddcos.fabric.qos.headroom import CABLE_DELAY_S_PER_M, MAC_PHY_BYTES, peer_response_s
from ddcos.sdk.tables import EcnCurve, PfcThresholds, TrafficClass
from ddcos_lab.hardware.fabric.cells import HOP_S
from ddcos_lab.sim.engine import state
from ddcos_lab.sim.engine.state import NONE, Records
from ddcos_lab.sim.framing import first_ncp
from ddcos_lab.sim.messages import Messages
from ddcos_lab.sim.settings import SimSettings
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Flags, Ints

HOP_PS = round(HOP_S * 1e12)


def byte_ps(speed_gbps: ArrayLike) -> Ints:
    return np.asarray(np.rint(8000 / np.asarray(speed_gbps)), np.int64)


def cable_ps(length_m: ArrayLike) -> Ints:
    return np.asarray(np.rint(np.asarray(length_m) * CABLE_DELAY_S_PER_M * 1e12), np.int64)


@dataclass(frozen=True, slots=True)
class FabricLinks:
    """One direction of each cable between boxes."""

    names: Sequence[str]
    speed_gbps: Ints
    uplink_of: Ints
    """The NCP or leaf that sends on it, if that has hosts in use; else NONE."""


class Network(ABC):
    description: str
    fabric_links: FabricLinks

    def __init__(self, snapshot: Snapshot, connections: Messages, settings: SimSettings) -> None:
        """`connections` has one message of each queue pair."""
        self.settings = settings
        self.ncp, self.qos = first_ncp(snapshot)
        self.numbers, ends = np.unique(
            np.stack([connections["source"], connections["destination"]]), return_inverse=True
        )
        self.source, self.destination = ends.reshape(2, -1)
        self.hosts = [snapshot.ports[number] for number in self.numbers]
        indexes, self.pair_class = np.unique(connections["traffic_class"], return_inverse=True)
        by_index = {each.index: each for each in self.qos.classes}
        self.classes: list[TrafficClass] = [by_index[index] for index in indexes]
        self.voqs: Records = np.zeros(0, state.VOQ)
        self.links: Records = np.zeros(0, state.LINK)

        pairs: Records = np.zeros(len(connections), state.PAIR)
        self.pairs = pairs
        for name in ("voq", "sending", "receiving", "last_message", "nak_psn", "timeout_at"):
            pairs[name] = NONE
        pairs["job"], pairs["lane"] = connections["job"], self.lane(self.source)
        pairs["last_port"] = len(self.hosts) + self.destination
        speeds = np.array([host.speed_gbps for host in self.hosts], np.int64)
        cables = cable_ps([host.cable_m for host in self.hosts])
        pairs["fixed_ps"] = cables[self.source] + cables[self.destination]
        pairs["fixed_byte_ps"] = byte_ps(speeds)[self.source] + byte_ps(speeds)[self.destination]
        pairs["line_gbps"] = pairs["rate_gbps"] = pairs["target_gbps"] = speeds[self.source]
        pairs["alpha"], pairs["dcqcn"], pairs["notified_at"] = 1.0, settings.dcqcn, -(1 << 60)
        pairs["retransmits"] = settings.retransmit
        pairs["entropy"] = np.random.default_rng([settings.seed, 1]).integers(1 << 32, size=len(pairs))

    def lane(self, port: Ints) -> Ints:
        """Each queue pair's lane on a port that is given for each."""
        return port * len(self.classes) + self.pair_class

    @abstractmethod
    def fabric_bytes(self) -> Ints:
        """What each of `fabric_links` has sent."""

    def _add_ports(self, box_of_host: Ints, kind: int, own_ports: int, own_queues: int = 0) -> None:
        count, classes = len(self.hosts), len(self.classes)
        self.ports: Records = np.zeros(2 * count + own_ports, state.PORT)
        self.lanes: Records = np.zeros(len(self.ports) * classes, state.LANE)
        self.queues: Records = np.zeros(len(self.lanes) + own_queues, state.QUEUE)
        self.lanes["port"] = np.repeat(np.arange(len(self.ports)), classes)
        self.lanes["weight"] = np.tile([each.weight for each in self.classes], len(self.ports))
        nics, facing = self.ports[:count], self.ports[count : 2 * count]
        nics["kind"], nics["far_box"], nics["reverse"] = state.NIC, box_of_host, count + np.arange(count)
        facing["kind"], facing["far_box"] = kind, NONE
        nics["byte_ps"] = facing["byte_ps"] = byte_ps([host.speed_gbps for host in self.hosts])
        nics["delay_ps"] = facing["delay_ps"] = cable_ps([host.cable_m for host in self.hosts])
        for number, host in enumerate(self.hosts):
            self._obey_pauses(number, host.speed_gbps, host.pfc)

    def _obey_pauses(self, port: int, speed_gbps: int, pfc: Sequence[PfcThresholds]) -> None:
        response_s = peer_response_s(speed_gbps) + MAC_PHY_BYTES * 8 / (speed_gbps * 1e9)
        self.ports[port]["response_ps"] = round(response_s * 1e12)
        by_class = {each.traffic_class: each for each in pfc if self.settings.pfc}
        for number, each in enumerate(self.classes, port * len(self.classes)):
            if found := by_class.get(each.index):
                for name in ("xoff_bytes", "xon_bytes", "headroom_bytes"):
                    self.lanes[number][name] = getattr(found, name)

    def _queues_like(self, curves: Sequence[EcnCurve]) -> Records:
        """A queue of each class, for an egress port with these curves."""
        queues: Records = np.zeros(len(self.classes), state.QUEUE)
        by_class = {curve.traffic_class: curve for curve in curves}
        for queue, each in zip(queues, self.classes, strict=True):
            queue["limit_bytes"], queue["on_chip_bytes"] = each.limit_bytes, each.on_chip_bytes
            if curve := by_class.get(each.index):
                queue["ecn_min_bytes"], queue["ecn_max_bytes"] = curve.min_bytes, max(1, curve.max_bytes)
                queue["ecn_chance"] = curve.max_percent / 100
        return queues

    def _host_queues(self) -> Records:
        like = {curves: self._queues_like(curves) for curves in {host.ecn for host in self.hosts}}
        return np.concatenate([np.zeros(0, state.QUEUE), *(like[host.ecn] for host in self.hosts)])

    def _add_routes(self, first_link: Ints, listed: Flags, offset: int = 0) -> None:
        """`listed` is by link and destination; box b has links `first_link[b]` up to the next box's."""
        runs: list[Ints] = [np.zeros(0, np.int64)]
        places, total = [], 0
        for first, last in pairwise(first_link):
            known: dict[bytes, tuple[int, int]] = {}
            for column in np.ascontiguousarray(listed[first:last].T):
                if (key := column.tobytes()) not in known:
                    runs.append(np.flatnonzero(column) + first + offset)
                    known[key] = total, len(runs[-1])
                    total += len(runs[-1])
                places.append(known[key])
        self.routes: Records = np.zeros(len(places), state.ROUTE)
        self.routes["first"], self.routes["width"] = np.array(places, np.int64).reshape(-1, 2).T
        # Tables that all began at their first link would send in step.
        cursors = np.random.default_rng([self.settings.seed, 2]).random(len(places))
        self.routes["cursor"] = cursors * self.routes["width"]
        self.routes = self.routes.reshape(len(first_link) - 1, listed.shape[1]).T.ravel()
        self.members: Records = np.concatenate(runs).astype(np.uint32)

    def _add_boxes(self, count: int) -> None:
        self.boxes: Records = np.zeros(count, state.BOX)
        self.boxes["on_chip_limit"] = self.ncp.platform.on_chip_buffer_bytes
