"""VOQ counters cut down to what an operator can use: by class, by egress port, and the worst few."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ddcos.sdk.counters import VoqCounters
from ddcos.sdk.tables import Tables

WORST_VOQS = 16


class EgressNames:
    """Gives a system port's box and port, by the chip's tables."""

    def __init__(self, tables: Tables) -> None:
        self._plan = tables.identity[0].plan if tables.identity else None
        self._blocks = defaultdict(list)
        for key, block in tables.system_ports.items():
            self._blocks[key.owner].append(block)
        self._names: dict[int, str] = {}

    def __call__(self, system_port: int) -> tuple[str, str]:
        box = "unknown"
        if self._plan:
            owner = self._plan.owner(system_port)
            box = self._plan.box_name(owner)
            self._names |= {port.id: port.name for block in self._blocks.pop(owner, ()) for port in block}
            self._names[self._plan.system_ports(owner)[0]] = "in-band"
        return box, self._names.get(system_port) or f"system-port-{system_port}"


def worst_voqs(voqs: Iterable[VoqCounters]) -> list[VoqCounters]:
    """Those that have lately been deepest."""
    queued = (voq for voq in voqs if voq.watermark_bytes or voq.depth_bytes)
    return heapq.nlargest(WORST_VOQS, queued, key=lambda voq: (voq.watermark_bytes, voq.depth_bytes))


def class_totals(voqs: Iterable[VoqCounters], classes: Iterable[int]) -> dict[int, VoqCounters]:
    """For every class that has carried traffic, and for these `classes` in any case."""
    groups: dict[int, list[VoqCounters]] = {index: [] for index in classes}
    for voq in voqs:
        groups.setdefault(voq.traffic_class, []).append(voq)
    return {index: _total(group) for index, group in groups.items()}


def egress_totals(voqs: Iterable[VoqCounters]) -> dict[int, VoqCounters]:
    groups = defaultdict(list)
    for voq in voqs:
        groups[voq.system_port].append(voq)
    return {port: group[0] if len(group) == 1 else _total(group) for port, group in groups.items()}


def _total(voqs: Sequence[VoqCounters]) -> VoqCounters:
    """Peaks need not coincide, so a group's watermark is that of its deepest VOQ."""
    total = VoqCounters(0, 0)
    for voq in voqs:
        total.packets += voq.packets
        total.bytes += voq.bytes
        total.depth_bytes += voq.depth_bytes
        total.watermark_bytes = max(total.watermark_bytes, voq.watermark_bytes)
        total.credit_bytes += voq.credit_bytes
        total.drops += voq.drops
        total.ecn_marks += voq.ecn_marks
    return total
