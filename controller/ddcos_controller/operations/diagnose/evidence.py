"""Adds up a time span's windows, by resource."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ddcos_controller.telemetry.journal import Spell, Window
from ddcos_controller.telemetry.symptoms import Sign

PAUSE_NS = 10_000_000
"""A NIC that pauses for less than this between two samples is only absorbing a burst."""
WATERMARK_MEMORY_S = 20.0
"""How long a VOQ's watermark can outlast the queue."""

_QUEUE_SIGNS = (Sign.QUEUED_BYTES, Sign.ECN_MARKS, Sign.VOQ_DROPS, Sign.EGRESS_GBPS)


@dataclass(slots=True)
class Total:
    first_s: float = float("inf")
    last_s: float = 0.0
    amounts: Counter[Sign] = field(default_factory=Counter)

    def add(self, window: Window, sign: Sign, amount: int) -> None:
        self.first_s, self.last_s = min(self.first_s, window.began_s), max(self.last_s, window.ended_s)
        self.amounts[sign] += amount


@dataclass(slots=True)
class Queues(Total):
    """The congested VOQs of one egress port."""

    ingress: set[str] = field(default_factory=set)
    deepest_bytes: int = 0
    speed_gbps: int = 0


class Evidence:
    def __init__(self, spells: Sequence[Spell]) -> None:
        self.spells = spells
        self.paused: defaultdict[str, Total] = defaultdict(Total)
        self.held_back: defaultdict[str, Total] = defaultdict(Total)
        self.misclassified: defaultdict[str, Total] = defaultdict(Total)
        self.oversize: defaultdict[str, Total] = defaultdict(Total)
        self.errors: defaultdict[str, Total] = defaultdict(Total)
        self.carrier_losses: defaultdict[str, Total] = defaultdict(Total)
        self.queues: defaultdict[str, Queues] = defaultdict(Queues)
        self.queues_behind_pause: defaultdict[str, Queues] = defaultdict(Queues)
        self._pauses: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        for spell in spells:
            if spell.kind == "pfc-storm":
                self._pauses[spell.resource].append((spell.raised_s, spell.cleared_s or float("inf")))

    def add_counters(self, windows: Iterable[Window]) -> None:
        """The first pass."""
        for window in windows:
            for resource, sign, amount in window.symptoms:
                if sign is Sign.STORM_DROPS or (sign is Sign.PAUSED_NS and amount >= PAUSE_NS):
                    self.paused[resource].add(window, sign, amount)
                    self._note_pause(resource, window)
                elif sign is Sign.HELD_BACK_NS:
                    self.held_back[resource].add(window, sign, amount)
                elif sign is Sign.CARRIER_LOSSES:
                    self.carrier_losses[resource].add(window, sign, amount)
                elif sign is Sign.LOSSY_ROCE:
                    self.misclassified[resource].add(window, sign, amount)
                elif sign is Sign.OVERSIZE_FRAMES:
                    self.oversize[resource].add(window, sign, amount)
                elif sign in (Sign.CRC_ERRORS, Sign.FEC_UNCORRECTABLE, Sign.DAMAGED_FRAMES):
                    self.errors[resource].add(window, sign, amount)

    def _note_pause(self, resource: str, window: Window) -> None:
        spans = self._pauses[resource]
        if spans and spans[-1][0] <= window.began_s <= spans[-1][1] + 1:
            spans[-1] = spans[-1][0], max(spans[-1][1], window.ended_s)
        else:
            spans.append((window.began_s, window.ended_s))

    def add_queues(self, windows: Iterable[Window]) -> None:
        """The second pass: a queue for a port whose host was pausing is that host's doing."""
        for window in windows:
            marked = {resource for resource, sign, _ in window.symptoms if sign is Sign.ECN_MARKS}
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
                if sign is Sign.QUEUED_BYTES:
                    queues.deepest_bytes = max(queues.deepest_bytes, amount)
                elif sign is Sign.EGRESS_GBPS:
                    queues.speed_gbps = amount
