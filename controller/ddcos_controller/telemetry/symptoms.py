"""Turns counters into what went wrong between two readings. A healthy fabric yields nothing."""

import enum
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import msgspec

from ddcos.fabric.qos.headroom import bytes_in
from ddcos.fabric.qos.lossless import CREDIT_LOOP_US
from ddcos.sdk.drops import Stage, drop_reason
from ddcos.views.state import BoxState, PortReading

REPORTED_VOQS = 16
"""An NCP streams only so many, its deepest."""
REMEMBERED_VOQS = 256
CONGESTED_LOOPS = 2
"""A VOQ holds up to one credit loop of traffic with no congestion at all."""


class Metric(enum.IntEnum):
    """These numbers are stored on disk."""

    PAUSED_NS = 1
    """The host paused the port."""
    STORM_DROPS = 2
    LOSSY_ROCE = 3
    CRC_ERRORS = 4
    FEC_UNCORRECTABLE = 5
    DAMAGED_FRAMES = 6
    QUEUED_BYTES = 7
    """A congested VOQ's watermark. This and the next three are about the VOQ's egress port."""
    ECN_MARKS = 8
    VOQ_DROPS = 9
    EGRESS_GBPS = 10
    HELD_BACK_NS = 11
    """The port paused its host."""
    CARRIER_LOSSES = 12
    """Of a host port. They are seen in its status."""
    OVERSIZE_FRAMES = 13
    DROPS = 14
    """Its resource is `BOX:REASON`."""
    IN_DISCARDS = 15
    OUT_DISCARDS = 16
    AUDIT_REPAIRS = 17
    """Table entries that an agent found changed. Its resource is `BOX:`."""
    SILENCE = 18
    """Nothing was heard from the box during the window. Its resource is `BOX:`."""
    BRIEF_CARRIER_LOSSES = 19
    """Counted by the box. Some may be among `CARRIER_LOSSES` too."""


_LONGEST_OF_CLASSES = (Metric.PAUSED_NS, Metric.HELD_BACK_NS)
"""Classes are paused side by side, so their sum could exceed the time that has passed."""
_COUNTER32 = 1 << 32
_port_trouble = attrgetter(
    "in_errors",
    "in_oversize_frames",
    "fec_uncorrectable",
    "brief_carrier_losses",
    "in_discards",
    "out_discards",
)
_NO_TROUBLE = _port_trouble(PortReading())

_Row = tuple[str, str]
"""A port and a class, or a reason and nothing."""


class Symptom(NamedTuple):
    resource: str
    sign: Metric
    amount: int


class Window(msgspec.Struct, array_like=True):
    """What one box counted between two samples."""

    box: str
    began_s: float
    ended_s: float
    symptoms: list[Symptom]


class _Queue(msgspec.Struct, frozen=True, gc=False):
    packets: int = 0
    ecn_marks: int = 0
    drops: int = 0
    watermark_bytes: int = 0
    depth_bytes: int = 0


_EMPTY = _Queue()


@dataclass(frozen=True, slots=True)
class Sample:
    """The counters of one box that matter to a diagnosis, at one moment."""

    counts: Mapping[tuple[_Row, Metric], int] = field(default_factory=dict)
    queues: Mapping[tuple[str, str, str], _Queue] = field(default_factory=dict)
    classes: Mapping[str, _Queue] = field(default_factory=dict)


def growth(before: int, after: int) -> int:
    """A counter that went down was cleared, or its chip restarted; it has counted from zero since."""
    return after - before if after >= before else after


def sample(state: BoxState, before: Sample, whole: bool = False) -> Sample:
    """A counter that has gone may return with all its past, so it is kept unless the state is `whole`.

    A VOQ that is no longer among the worst few is remembered for a while too.
    """
    counts = {} if whole else dict(before.counts)
    for row, sign, count in _counters(state, {name for (name, _), _ in counts}):
        if count:
            counts[row, sign] = count
        elif counts:
            counts.pop((row, sign), None)
    queues = {key: queue for key, queue in before.queues.items() if key not in state.worst_voqs}
    queues |= {
        key: _Queue(v.packets, v.ecn_marks, v.drops, v.watermark_bytes, v.depth_bytes)
        for key, v in state.worst_voqs.items()
    }
    if len(queues) > REMEMBERED_VOQS:
        queues = dict(list(queues.items())[-REMEMBERED_VOQS:])
    classes = {index: _Queue(v.packets, v.ecn_marks, v.drops) for index, v in state.voq_classes.items()}
    return Sample(counts, queues, classes if whole else {**before.classes, **classes})


def _counters(state: BoxState, counted: Container[str]) -> Iterator[tuple[_Row, Metric, int]]:
    """Nearly every row holds only zeros. It is left out, unless its port has `counted` before."""
    for row, each in state.classes.items():
        if each.pause_received_ns or each.pause_sent_ns or each.storm_drops or row[0] in counted:
            yield row, Metric.PAUSED_NS, each.pause_received_ns
            yield row, Metric.HELD_BACK_NS, each.pause_sent_ns
            yield row, Metric.STORM_DROPS, each.storm_drops
    for port, host in state.ports.items():
        if host.discontinuity_time and (_port_trouble(host) != _NO_TROUBLE or port in counted):
            row, damaged = (port, ""), (host.in_errors - host.in_oversize_frames) % _COUNTER32
            yield row, Metric.DAMAGED_FRAMES, damaged if damaged < _COUNTER32 // 2 else 0
            yield row, Metric.OVERSIZE_FRAMES, host.in_oversize_frames
            yield row, Metric.FEC_UNCORRECTABLE, host.fec_uncorrectable
            yield row, Metric.BRIEF_CARRIER_LOSSES, host.brief_carrier_losses
            yield row, Metric.IN_DISCARDS, host.in_discards
            yield row, Metric.OUT_DISCARDS, host.out_discards
    if lossy := [port for port, host in state.ports.items() if host.roce_in_lossy_packets or port in counted]:
        for port in {port for port, _ in state.classes}.intersection(lossy):
            yield (port, ""), Metric.LOSSY_ROCE, state.ports[port].roce_in_lossy_packets
    for port, link in state.link_counts.items():
        if link.crc_errors or link.fec_uncorrectable or port in counted:
            yield (port, ""), Metric.CRC_ERRORS, link.crc_errors
            yield (port, ""), Metric.FEC_UNCORRECTABLE, link.fec_uncorrectable
    for reason, drops in state.drops.items():
        # Agents probe for NCPs that are not there, so a healthy fabric loses their messages all day.
        if drop_reason(reason).stage is not Stage.MESSAGE:
            yield (reason, ""), Metric.DROPS, drops.count
    yield ("", ""), Metric.AUDIT_REPAIRS, state.about.audit_repairs


def symptoms(box: str, before: Sample, after: Sample, states: Mapping[str, BoxState]) -> Iterator[Symptom]:
    """`states` gives the speeds of egress ports."""
    found: dict[tuple[str, Metric], int] = {}
    for ((name, _), sign), grown in (
        (k, growth(before.counts.get(k, 0), n)) for k, n in after.counts.items()
    ):
        if grown:
            others = found.get((name, sign), 0)
            found[name, sign] = max(others, grown) if sign in _LONGEST_OF_CLASSES else others + grown
    yield from (Symptom(f"{box}:{name}", sign, amount) for (name, sign), amount in found.items())
    for voq, queue in after.queues.items():
        old = before.queues.get(voq, _EMPTY)
        if queue.packets == old.packets:
            continue
        egress_box, index, egress_port = voq
        port = states[egress_box].ports.get(egress_port) if egress_box in states else None
        if port is None or not port.speed:
            continue
        # A VOQ that is new among the worst may have counted long ago; its class's total says how much is new.
        was, now = before.classes.get(index, _EMPTY), after.classes.get(index, _EMPTY)
        marks = queue.ecn_marks and min(
            growth(old.ecn_marks, queue.ecn_marks), growth(was.ecn_marks, now.ecn_marks)
        )
        drops = queue.drops and min(growth(old.drops, queue.drops), growth(was.drops, now.drops))
        # A chip remembers a watermark for many samples; one that has not moved tells of an earlier burst.
        recent = drops or queue.watermark_bytes != old.watermark_bytes
        peak_bytes = queue.watermark_bytes if recent else queue.depth_bytes
        if marks or peak_bytes >= CONGESTED_LOOPS * bytes_in(CREDIT_LOOP_US / 1e6, port.speed_gbps):
            amounts = {
                Metric.QUEUED_BYTES: queue.watermark_bytes,
                Metric.ECN_MARKS: marks,
                Metric.VOQ_DROPS: drops,
                Metric.EGRESS_GBPS: port.speed_gbps,
            }
            yield from (Symptom(f"{egress_box}:{egress_port}", *item) for item in amounts.items() if item[1])
