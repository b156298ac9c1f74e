"""Adds up a time span's windows, by resource."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ddcos.sdk.drops import Stage, drop_reason
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.symptoms import REPORTED_VOQS, Metric, Window

PAUSE_NS = 10_000_000
"""A NIC that pauses for less than this between two samples is only absorbing a burst."""
WATERMARK_MEMORY_S = 20.0
"""How long a VOQ's watermark can outlast the queue."""

_QUEUE_SIGNS = (Metric.QUEUED_BYTES, Metric.ECN_MARKS, Metric.VOQ_DROPS, Metric.EGRESS_GBPS)
_PORT_SIGNS = {
    Stage.FRAME: (Metric.DAMAGED_FRAMES, Metric.OVERSIZE_FRAMES),
    Stage.INGRESS: (Metric.IN_DISCARDS,),
    Stage.BUFFER: (Metric.IN_DISCARDS,),
    Stage.EGRESS: (Metric.OUT_DISCARDS,),
}


@dataclass(slots=True)
class Total:
    first_s: float = float("inf")
    last_s: float = 0.0
    amounts: Counter[Metric] = field(default_factory=Counter)

    def add(self, window: Window, sign: Metric, amount: int) -> None:
        self.first_s, self.last_s = min(self.first_s, window.began_s), max(self.last_s, window.ended_s)
        self.amounts[sign] += amount

    def meets(self, first_s: float, last_s: float, slack_s: float) -> bool:
        return first_s - slack_s <= self.last_s and self.first_s <= last_s + slack_s


@dataclass(slots=True)
class Queues(Total):
    """The congested VOQs of one egress port."""

    ingress: set[str] = field(default_factory=set)
    deepest_bytes: int = 0
    speed_gbps: int = 0


@dataclass(slots=True)
class DropTotal(Total):
    """What one box dropped for one reason."""

    ports: dict[str, Total] = field(default_factory=lambda: defaultdict(Total))
    """The ports that discarded something meanwhile. A chip gives reasons only for itself as a whole."""


class Evidence:
    def __init__(self, records: Sequence[AlarmRecord]) -> None:
        self.records = records
        self.paused: defaultdict[str, Total] = defaultdict(Total)
        self.held_back: defaultdict[str, Total] = defaultdict(Total)
        self.misclassified: defaultdict[str, Total] = defaultdict(Total)
        self.oversize: defaultdict[str, Total] = defaultdict(Total)
        self.errors: defaultdict[str, Total] = defaultdict(Total)
        self.carrier_losses: defaultdict[str, Total] = defaultdict(Total)
        self.discards: defaultdict[str, Total] = defaultdict(Total)
        self.crowded: set[str] = set()
        """NCPs that may have had more congested VOQs than they report."""
        self.silences: defaultdict[str, Total] = defaultdict(Total)
        self.drops: defaultdict[tuple[str, str], DropTotal] = defaultdict(DropTotal)
        """By box and reason."""
        self.queues: defaultdict[str, Queues] = defaultdict(Queues)
        self.queues_behind_pause: defaultdict[str, Queues] = defaultdict(Queues)
        self._pauses: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        for record in records:
            if record.kind == "pfc-storm":
                self._pauses[record.resource].append((record.raised_s, record.cleared_s or float("inf")))

    def add_counters(self, windows: Iterable[Window]) -> None:
        """The first pass."""
        for window in windows:
            for resource, sign, amount in window.symptoms:
                if sign is Metric.STORM_DROPS or (sign is Metric.PAUSED_NS and amount >= PAUSE_NS):
                    self.paused[resource].add(window, sign, amount)
                    self._note_pause(resource, window)
                elif sign is Metric.HELD_BACK_NS:
                    self.held_back[resource].add(window, sign, amount)
                elif sign in (Metric.CARRIER_LOSSES, Metric.BRIEF_CARRIER_LOSSES):
                    self.carrier_losses[resource].add(window, sign, amount)
                elif sign is Metric.LOSSY_ROCE:
                    self.misclassified[resource].add(window, sign, amount)
                elif sign is Metric.OVERSIZE_FRAMES:
                    self.oversize[resource].add(window, sign, amount)
                elif sign in (Metric.CRC_ERRORS, Metric.FEC_UNCORRECTABLE, Metric.DAMAGED_FRAMES):
                    self.errors[resource].add(window, sign, amount)
                elif sign in (Metric.IN_DISCARDS, Metric.OUT_DISCARDS):
                    self.discards[resource].add(window, sign, amount)
                elif sign is Metric.SILENCE:
                    self.silences[window.box].add(window, sign, amount)
                elif sign is Metric.DROPS:
                    self._add_drops(window, resource.partition(":")[2], amount)

    def _add_drops(self, window: Window, reason: str, amount: int) -> None:
        drops, signs = self.drops[window.box, reason], _PORT_SIGNS.get(drop_reason(reason).stage, ())
        drops.add(window, Metric.DROPS, amount)
        ports = [each for each in window.symptoms if each.sign in signs]
        if sum(each.amount for each in ports) > amount:  # so there were other reasons too
            ports = [each for each in ports if each.amount == amount] or ports
        for port, _, discards in ports:
            drops.ports[port].add(window, Metric.DROPS, min(discards, amount))

    def _note_pause(self, resource: str, window: Window) -> None:
        spans = self._pauses[resource]
        if spans and spans[-1][0] <= window.began_s <= spans[-1][1] + 1:
            spans[-1] = spans[-1][0], max(spans[-1][1], window.ended_s)
        else:
            spans.append((window.began_s, window.ended_s))

    def add_queues(self, windows: Iterable[Window]) -> None:
        """The second pass: a queue for a port whose host was pausing is that host's doing."""
        for window in windows:
            if sum(sign is Metric.QUEUED_BYTES for _, sign, _ in window.symptoms) >= REPORTED_VOQS:
                self.crowded.add(window.box)
            marked = {resource for resource, sign, _ in window.symptoms if sign is Metric.ECN_MARKS}
            for resource, sign, amount in window.symptoms:
                if sign not in _QUEUE_SIGNS:
                    continue
                slack_s = window.ended_s - window.began_s if resource in marked else WATERMARK_MEMORY_S
                spans = self._pauses.get(resource, ())
                behind = any(
                    began <= window.ended_s + 1 and window.began_s <= ended + slack_s
                    for began, ended in spans
                )
                queues = (self.queues_behind_pause if behind else self.queues)[resource]
                queues.add(window, sign, amount)
                queues.ingress.add(window.box)
                if sign is Metric.QUEUED_BYTES:
                    queues.deepest_bytes = max(queues.deepest_bytes, amount)
                elif sign is Metric.EGRESS_GBPS:
                    queues.speed_gbps = amount
