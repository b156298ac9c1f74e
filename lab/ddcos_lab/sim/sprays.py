"""Where cells go: each link's share of what its box holds for each NCP, by the reachability tables."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ddcos_lab.hardware.fabric.cells import MAX_LINKS_CROSSED
from ddcos_lab.sim.snapshot import NOWHERE, Snapshot

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Sprays:
    """Links are the directions of those in service, and a box is a chip. NCPs count from 0, in order."""

    def __init__(self, snapshot: Snapshot) -> None:
        boxes = self._boxes = snapshot.boxes
        self.ncps: Ints = np.flatnonzero([box.is_ncp for box in boxes])
        """Each NCP's box."""
        self.ncp_of_box: Ints = np.cumsum([box.is_ncp for box in boxes]) - 1
        ends = [
            (number, link, far, box.far_links[link], box.platform.fabric_speed_gbps)
            for number, box in enumerate(boxes)
            for link, far in enumerate(box.far_boxes)
            if far != NOWHERE
        ]
        columns = np.array(ends, np.int64).reshape(-1, 5).T.copy()
        self.box: Ints = columns[0]
        self.link: Ints = columns[1]
        self.far_box: Ints = columns[2]
        self.far_link: Ints = columns[3]
        self.speed_gbps: Ints = columns[4]
        self.first_link: Ints = np.searchsorted(self.box, np.arange(len(boxes) + 1))
        """Box b sends on links `first_link[b]` up to `first_link[b + 1]`."""
        self.share = np.zeros((len(ends), len(self.ncps)), np.float32)
        """By link and destination NCP."""
        self._ids = [boxes[number].switch_id for number in self.ncps]
        for number in range(len(boxes)):
            self._read_table(number)
        self._hops = self._find_hops()
        self.connected: Flags = self._find_connected()
        """By source and destination NCP: whether the source has VOQs for it, and every cell arrives."""

    def name(self, link: int) -> str:
        """The sending end."""
        return self._boxes[int(self.box[link])].link_name(int(self.link[link]))

    def load(self, offered: Floats) -> Floats:
        """What each link carries, given what each NCP sends to each NCP."""
        held = np.zeros((len(self._boxes), len(self.ncps)), np.float32)
        held[self.ncps] = offered
        loads = np.zeros(len(self.box))
        for links in self._hops:
            carried = held[self.box[links]] * self.share[links]
            loads[links] += carried.sum(axis=1, dtype=np.float64)
            held = self._sum_by(self.far_box[links], carried)
            held[self.ncps] = 0
        return loads

    def crossing(self, marked: Flags) -> Flags:
        """By source and destination NCP: whether any of their cells cross a marked link."""
        return self._expect(marked[:, None].astype(np.float32)) > 0

    def links_crossed(self) -> Ints:
        """By source and destination NCP."""
        return np.rint(self._expect(np.ones((len(self.box), 1), np.float32))).astype(np.int64)

    def _expect(self, gain: NDArray[np.float32]) -> NDArray[np.float32]:
        """The mean gain that one cell collects on its way, by source and destination NCP."""
        ahead = np.zeros((len(self._boxes), len(self.ncps)), np.float32)
        for by_far_box in reversed(self._hops):
            links = np.sort(by_far_box)
            ahead[self.ncps] = 0
            collected = (ahead[self.far_box[links]] + gain[links]) * self.share[links]
            ahead = self._sum_by(self.box[links], collected)
        return ahead[self.ncps]

    def _sum_by(self, sorted_boxes: Ints, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        sums = np.zeros((len(self._boxes), len(self.ncps)), np.float32)
        boxes, starts = np.unique(sorted_boxes, return_index=True)
        # One slice at a time is several times faster than `add.reduceat` along the first axis.
        for box, part in zip(boxes, np.split(rows, starts[1:]), strict=True):
            sums[box] = part.sum(axis=0)
        return sums

    def _read_table(self, number: int) -> None:
        box, rows = self._boxes[number], slice(self.first_link[number], self.first_link[number + 1])
        width = box.platform.chip_links
        masks = [0 if each == box.switch_id else box.reachability.get(each, 0) for each in self._ids]
        packed = np.frombuffer(b"".join(_packed(mask, width) for mask in masks), np.uint8)
        listed = np.unpackbits(packed.reshape(len(masks), -1), axis=1, bitorder="little").T[self.link[rows]]
        self.share[rows] = listed / np.maximum(listed.sum(axis=0), 1)

    def _find_hops(self) -> list[Ints]:
        """The links that can be a cell's first, second and so on, ordered by their far box."""
        reached = np.zeros((len(self._boxes), len(self.ncps)), np.float32)
        reached[self.ncps] = 1
        hops = []
        for _ in range(MAX_LINKS_CROSSED):
            links = np.flatnonzero(reached.sum(axis=1)[self.box])
            links = links[np.argsort(self.far_box[links], kind="stable")]
            if not len(links):
                break
            hops.append(links)
            reached = self._sum_by(self.far_box[links], reached[self.box[links]] * self.share[links])
            reached[self.ncps] = 0
        return hops

    def _find_connected(self) -> Flags:
        arrives = self._expect((self.far_box[:, None] == self.ncps).astype(np.float32)) > 0.9999
        known = np.array([[each in self._boxes[box].owners for each in self._ids] for box in self.ncps])
        connected: Flags = (arrives | np.eye(len(self.ncps), dtype=bool)) & known
        return connected


@lru_cache(maxsize=4096)
def _packed(mask: int, width: int) -> bytes:
    return mask.to_bytes(-(-width // 8), "little")
