"""What a run found. The field names are those of the JSON that `ddcos sim` prints."""

import math
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from ddcos_lab.sim.engine.state import NONE
from ddcos_lab.sim.messages import Messages, MessageTimes, distinct
from ddcos_lab.sim.network import FabricLinks
from ddcos_lab.sim.sprays import Floats, Ints
from ddcos_lab.sim.traffic import PlacedJob

_CURVE_POINTS = 201


class Spread(msgspec.Struct):
    mean: float = 0.0
    p50: float = 0.0
    p90: float = 0.0
    p99: float = 0.0
    max: float = 0.0

    @classmethod
    def of(cls, values: Floats) -> Self:
        if not len(values):
            return cls()
        return cls(float(values.mean()), *np.percentile(values, [50, 90, 99, 100]).tolist())


class Phase(msgspec.Struct):
    name: str
    bytes: int
    """That cross the fabric, from all hosts."""
    duration_us: float | None


class Figures(msgspec.Struct, kw_only=True):
    """Of one job, or of all together. What the flow-level model cannot know stays zero or None."""

    hosts: int
    flows: int
    bytes: int
    goodput_gbps: float
    """The mean, over the hosts that send, of a host's bytes ÷ the time until its last one arrives."""
    completion_us: float | None
    """None if it never finishes."""
    flow_completion_us: Spread
    packets: int = 0
    drops: int = 0
    ecn_marks: int = 0
    congestion_notifications: int = 0
    retransmitted: int = 0
    out_of_order: int = 0
    fixed_delay_us: float | None = None
    queueing_delay_us: Spread | None = None
    gpu_utilisation: float | None = None


class JobResult(Figures, kw_only=True):
    workload: str
    traffic_class: int
    phases: list[Phase]
    algbw_gb_per_s: float | None
    busbw_gb_per_s: float | None
    facts: dict[str, float]
    notes: list[str]


class LinkLoad(msgspec.Struct):
    link: str
    """The sending end."""
    bytes: int
    utilisation: float
    """Over the whole run."""


class ByteCounts(msgspec.Struct):
    """Payload bytes. What was sent is the sum of the rest."""

    sent: int
    delivered: int
    dropped: int
    discarded: int
    """By a NIC: out of order, or received twice."""
    stuck: int


class Curves(msgspec.Struct):
    """For the report's plots."""

    flow_completion_us: list[float] = []
    """At evenly spaced quantiles, like `queueing_delay_us`."""
    queueing_delay_us: list[float] = []
    uplink_utilisation: list[float] = []
    time_us: list[float] = []
    delivered_bytes: list[int] = []
    queued_bytes: list[int] = []
    paused_ports: list[int] = []


class Result(Figures, kw_only=True):
    simulated: bool = True
    fabric: str
    model: str
    description: str
    seed: int
    stalled: str | None = None
    """Why it never finishes."""
    pause_us: float = 0.0
    """Summed over every port that was paused, hosts' and switches' alike."""
    host_pause_us: float = 0.0
    pauses: int = 0
    deepest_queue_bytes: int = 0
    hbm_peak_bytes: int = 0
    headroom_peak_bytes: int = 0
    """The most that any one port used."""
    ledger: ByteCounts | None = None
    uplink_utilisation: Spread = msgspec.field(default_factory=Spread)
    jobs: list[JobResult] = []
    links: list[LinkLoad] = []
    host_links: list[LinkLoad] = []
    """From the fabric to each host."""
    curves: Curves = msgspec.field(default_factory=Curves)

    def add_links(self, links: FabricLinks, sent_bytes: Ints, duration_us: float) -> None:
        self.links = link_loads(links.names, sent_bytes, links.speed_gbps, duration_us)
        uplinks = _utilisation(sent_bytes, links.speed_gbps, duration_us)[links.uplink_of != NONE]
        self.uplink_utilisation, self.curves.uplink_utilisation = Spread.of(uplinks), quantiles(uplinks)

    def add_gpu_utilisation(self, compute_us: float, overlap: float) -> None:
        for each in (self, *self.jobs):
            if each.completion_us is not None:
                each.gpu_utilisation = gpu_utilisation(compute_us, each.completion_us, overlap)


def gpu_utilisation(compute_us: float, communication_us: float, overlap: float = 0.0) -> float:
    """`overlap` is the share of the compute time behind which communication can hide."""
    return compute_us / (compute_us + max(0.0, communication_us - overlap * compute_us))


def quantiles(values: Floats) -> list[float]:
    return np.quantile(values, np.linspace(0, 1, _CURVE_POINTS)).tolist() if len(values) else []


def link_loads(
    names: Sequence[str], sent_bytes: Ints, speed_gbps: Ints, duration_us: float
) -> list[LinkLoad]:
    shares = _utilisation(sent_bytes, speed_gbps, duration_us)
    return [
        LinkLoad(*each) for each in zip(names, sent_bytes.tolist(), shares.tolist(), strict=True) if each[1]
    ]


def _utilisation(sent_bytes: Ints, speed_gbps: Ints, duration_us: float) -> Floats:
    return sent_bytes / (speed_gbps * 125.0 * (duration_us or 1))


def summarise(
    jobs: Sequence[PlacedJob],
    messages: Messages,
    outcome: MessageTimes,
    fabric: str,
    model: str,
    description: str,
    seed: int,
) -> Result:
    """Everything that follows from when the messages arrived."""
    figures, flow_times = _figures(messages, outcome)
    figures.hosts = len(
        {job.ports[first] for job in jobs for first in np.cumsum([0, *job.traffic.widths[:-1]])}
    )
    result = overall(figures, fabric, model, description, seed)
    result.curves.flow_completion_us = quantiles(flow_times)
    for number, job in enumerate(jobs):
        own = messages["job"] == number
        times = MessageTimes(outcome.posted_us[own] - job.start_us, outcome.finished_us[own] - job.start_us)
        result.jobs.append(_job_result(job, messages[own], times))
    return result


def overall(figures: Figures, fabric: str, model: str, description: str, seed: int) -> Result:
    fields = msgspec.structs.asdict(figures)
    return Result(**fields, fabric=fabric, model=model, description=description, seed=seed)


def _job_result(job: PlacedJob, messages: Messages, outcome: MessageTimes) -> JobResult:
    figures, _ = _figures(messages, outcome)
    figures.hosts = len(job.traffic.widths)
    phases = []
    for number, name in enumerate(job.traffic.phases):
        own = messages["phase"] == number
        if own.any():
            # A wait is posted when it ends, so its phase began that much earlier.
            began = np.maximum(outcome.posted_us[own] - messages["delay_us"][own], 0).min()
            duration = _known(outcome.finished_us[own].max() - began)
            phases.append(Phase(name, int(messages["bytes"][own].sum()), duration))
    return job_result(job, figures, phases)


def job_result(job: PlacedJob, figures: Figures, phases: list[Phase]) -> JobResult:
    traffic, algbw = job.traffic, None
    if traffic.buffer_bytes and figures.completion_us:
        algbw = traffic.buffer_bytes / figures.completion_us / 1e3
    return JobResult(
        **msgspec.structs.asdict(figures),
        workload=job.name,
        traffic_class=job.traffic_class,
        phases=phases,
        algbw_gb_per_s=algbw,
        busbw_gb_per_s=algbw and algbw * traffic.bus_factor,
        facts={name: np.asarray(value).item() for name, value in traffic.facts.items()},
        notes=traffic.notes,
    )


def _figures(messages: Messages, outcome: MessageTimes) -> tuple[Figures, Floats]:
    real = messages["bytes"] > 0
    sent, posted, finished = messages[real], outcome.posted_us[real], outcome.finished_us[real]
    flow_times = _spans(distinct(sent, "flow")[1], posted, finished)
    sender = distinct(sent, "job", "host")[1]
    goodputs = np.nan_to_num(np.bincount(sender, sent["bytes"]) / _spans(sender, posted, finished) / 125)
    done = flow_times[~np.isnan(flow_times)]
    figures = Figures(
        hosts=0,
        flows=len(flow_times),
        bytes=int(sent["bytes"].sum()),
        goodput_gbps=float(goodputs.mean()) if len(goodputs) else 0.0,
        completion_us=_known(outcome.finished_us.max(initial=0)),
        flow_completion_us=Spread.of(done),
    )
    return figures, done


def _spans(group: Ints, posted_us: Floats, finished_us: Floats) -> Floats:
    """From each group's first posting to its last arrival."""
    count = int(group.max(initial=-1)) + 1
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    with np.errstate(invalid="ignore"):
        np.minimum.at(first, group, posted_us)
        np.maximum.at(last, group, finished_us)
    spans: Floats = last - first
    return spans


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
