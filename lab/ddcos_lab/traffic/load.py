"""Modelled traffic on one chip's counters. It costs nothing until they are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ddcos.sdk.counters import ClassCounters, Counters, LinkCounters, PortCounters, VoqCounters
from ddcos_lab.hardware.chip.drops import Drop
from ddcos_lab.sim.sprays import Floats

_K = TypeVar("_K")

_WATERMARK_S = 15.0
"""How long a past depth stays a VOQ's watermark: about as long as with real frames."""


class Rows(NamedTuple, Generic[_K]):
    keys: Sequence[_K]
    per_s: Floats
    """One row for each key."""


@dataclass(frozen=True, slots=True)
class BoxRates:
    links: Rows[int] | None = None
    """Cells in, cells out, bytes in, bytes out."""
    ports: Rows[tuple[str, int]] | None = None
    """By port and class: packets and bytes in, drops in, RoCE packets in a lossy class, packets and bytes
    out, storm drops, pause frames and nanoseconds sent."""
    voqs: Rows[tuple[int, int]] | None = None
    """By system port and class: packets, bytes, bytes of credit, drops, marks."""
    depths_bytes: dict[tuple[int, int], int] = field(default_factory=dict)


class _Meter(Generic[_K]):
    def __init__(self, columns: int) -> None:
        self._rows: dict[_K, int] = {}
        self._totals = np.zeros((0, columns))
        self._per_s = np.zeros((0, columns))
        self._since_s = 0.0

    def set(self, rates: Rows[_K] | None, now_s: float) -> None:
        rows = [self._rows.setdefault(key, len(self._rows)) for key in (rates.keys if rates else ())]
        self._totals = np.pad(self._at(now_s), ((0, len(self._rows) - len(self._totals)), (0, 0)))
        self._per_s, self._since_s = np.zeros_like(self._totals), now_s
        if rates and rows:
            self._per_s[rows] = rates.per_s

    def read(self, now_s: float) -> Iterator[tuple[_K, list[int]]]:
        return zip(self._rows, self._at(now_s).astype(np.uint64).tolist(), strict=True)

    def _at(self, now_s: float) -> Floats:
        return self._totals + self._per_s * (now_s - self._since_s)


class ModelledLoad:
    """What it has counted stays when the rates end, until the chip loses power."""

    def __init__(self, now_s: Callable[[], float]) -> None:
        self._now_s = now_s
        self._links: _Meter[int] = _Meter(4)
        self._ports: _Meter[tuple[str, int]] = _Meter(9)
        self._voqs: _Meter[tuple[int, int]] = _Meter(5)
        self._depths_bytes: dict[tuple[int, int], int] = {}
        self._earlier_bytes: dict[tuple[int, int], int] = {}
        """Watermarks from before the last change of rates, which are shown for a while yet."""
        self._changed_s = 0.0

    def set(self, rates: BoxRates) -> None:
        now_s = self._now_s()
        self._links.set(rates.links, now_s)
        self._ports.set(rates.ports, now_s)
        self._voqs.set(rates.voqs, now_s)
        self._earlier_bytes = {
            key: self._watermark(key, now_s) for key in self._depths_bytes | self._earlier_bytes
        }
        self._earlier_bytes = {key: depth for key, depth in self._earlier_bytes.items() if depth}
        self._depths_bytes, self._changed_s = rates.depths_bytes, now_s

    def add_to(self, counters: Counters) -> None:
        now_s = self._now_s()
        for index, (in_cells, out_cells, in_bytes, out_bytes) in self._links.read(now_s):
            link = counters.links.get(index) or counters.links.setdefault(index, LinkCounters())
            link.in_cells += in_cells
            link.out_cells += out_cells
            link.in_bytes += in_bytes
            link.out_bytes += out_bytes
        for (name, index), counts in self._ports.read(now_s):
            _add_port(counters, counters.ports.setdefault(name, PortCounters()), index, counts)
        self._add_voqs(counters, now_s)

    def _watermark(self, key: tuple[int, int], now_s: float) -> int:
        earlier_bytes = self._earlier_bytes.get(key, 0) if now_s - self._changed_s < _WATERMARK_S else 0
        return max(earlier_bytes, self._depths_bytes.get(key, 0))

    def _add_voqs(self, counters: Counters, now_s: float) -> None:
        voqs = {(voq.system_port, voq.traffic_class): voq for voq in counters.voqs}
        for key, (packets, size_bytes, credit_bytes, drops, marks) in self._voqs.read(now_s):
            voq = voqs.get(key) or voqs.setdefault(key, VoqCounters(*key))
            voq.packets += packets
            voq.bytes += size_bytes
            voq.credit_bytes += credit_bytes
            voq.drops += drops
            voq.ecn_marks += marks
            voq.depth_bytes += self._depths_bytes.get(key, 0)
            voq.watermark_bytes = max(voq.watermark_bytes, voq.depth_bytes, self._watermark(key, now_s))
        counters.voqs = list(voqs.values())


def _add_port(counters: Counters, port: PortCounters, index: int, counts: list[int]) -> None:
    in_packets, in_bytes, in_drops, lossy, out_packets, out_bytes, storm_drops, pauses, pause_ns = counts
    each = port.classes.setdefault(index, ClassCounters())
    for total in (port, each):
        total.in_packets += in_packets
        total.in_bytes += in_bytes
        total.out_packets += out_packets
        total.out_bytes += out_bytes
    port.in_discards += in_drops
    port.out_discards += storm_drops
    port.roce_in_lossy_packets += lossy
    each.in_drops += in_drops
    each.storm_drops += storm_drops
    each.pause_frames_sent += pauses
    each.pause_sent_ns += pause_ns
    for reason, count in ((Drop.VOQ_FULL.value, in_drops), (Drop.PFC_STORM.value, storm_drops)):
        if count:
            counters.drops[reason] = counters.drops.get(reason, 0) + count
