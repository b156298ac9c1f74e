"""Runs jobs through the flow-level model: a job's phases one after another, all of a phase at once."""

from collections.abc import Sequence

import numpy as np

from ddcos.base.errors import Refused
from ddcos.cli.terminal import Report
from ddcos_lab.sim import results
from ddcos_lab.sim.ddc import link_names
from ddcos_lab.sim.fluid import FlowModel
from ddcos_lab.sim.framing import first_ncp
from ddcos_lab.sim.messages import Messages, MessageTimes, check_ways, cut, distinct
from ddcos_lab.sim.results import Figures, Phase, Result, Spread
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Floats
from ddcos_lab.sim.traffic import PlacedJob
from ddcos_lab.sim.workloads.collectives import spell_out_all_to_all

_DESCRIPTION = "DDC, flow-level model"
_BYTES_PER_US_AT_1G = 125
_LEAST_STEP = 0.02
"""Of the time that the flows under way have had; bandwidth that a flow frees is shared out no sooner."""


def estimate(
    snapshot: Snapshot, jobs: Sequence[PlacedJob], seed: int = 0, report: Report | None = None
) -> Result:
    model = FlowModel(snapshot, min(snapshot.ports[port].mtu for job in jobs for port in job.ports))
    if len(jobs) == 1 and jobs[0].traffic.each_pair_bytes:
        result, link_bytes = _all_to_all(model, jobs[0], seed)
    else:
        for job in jobs:
            if job.traffic.each_pair_bytes:
                spell_out_all_to_all(job.traffic, job.traffic.each_pair_bytes)
        messages = cut(jobs, first_ncp(snapshot)[1], model.framing.payload_bytes, queue_pairs=1)
        real, ncp = messages[messages["bytes"] > 0], model.sprays.ncp_of_box[[p.box for p in snapshot.ports]]
        check_ways(
            snapshot, real, model.sprays.connected[ncp[real["source"]], ncp[real["destination"]]], "DDC"
        )
        outcome, link_bytes = _play(model, messages, [job.start_us for job in jobs], report)
        result = results.summarise(jobs, messages, outcome, "ddc", "flow", _DESCRIPTION, seed)
        packets = np.bincount(
            messages["job"], -(-messages["bytes"] // model.framing.payload_bytes), len(jobs)
        )
        for each, count in zip(result.jobs, packets, strict=True):
            each.packets = int(count)
    result.packets = sum(job.packets for job in result.jobs)
    boxes = np.array([snapshot.ports[port].box for job in jobs for port in job.ports])
    result.add_links(link_names(model.sprays, boxes), link_bytes.astype(np.int64), result.completion_us or 0)
    return result


def _all_to_all(model: FlowModel, job: PlacedJob, seed: int) -> tuple[Result, Floats]:
    """The slowest flow sets the time, at the rate that it has while all are under way."""
    count, width, pair_bytes = len(job.traffic.widths), job.traffic.widths[0], job.traffic.each_pair_bytes
    rail = np.tile(np.arange(width), count)
    rates = model.all_to_all(job.ports.tolist(), job.limit_gbps / width, rail, across_tenants=True)
    if rates.stranded:
        raise Refused("some of the hosts have no way to each other; choose others with --tenant or --on")
    times_us = pair_bytes / width / (rates.flow_gbps * _BYTES_PER_US_AT_1G)
    total_bytes, duration_us = count * (count - 1) * pair_bytes, float(times_us.max())
    sample_us = np.quantile(
        times_us, np.linspace(0, 1, 1001), weights=rates.flow_counts, method="inverted_cdf"
    )
    figures = Figures(
        hosts=count,
        flows=count * (count - 1),
        bytes=total_bytes,
        goodput_gbps=float((count - 1) * width * rates.slowest_gbps[job.ports].mean()),
        completion_us=duration_us,
        flow_completion_us=Spread.of(sample_us),
        packets=count * (count - 1) * -(-pair_bytes // model.framing.payload_bytes),
    )
    result = results.overall(figures, "ddc", "flow", _DESCRIPTION, seed)
    result.completion_us = job.start_us + duration_us
    result.curves.flow_completion_us = results.quantiles(sample_us)
    result.jobs = [results.job_result(job, figures, [Phase("transfer", total_bytes, duration_us)])]
    sprays = model.sprays
    hosts = np.zeros((width, len(sprays.ncps)))
    np.add.at(hosts, (rail, sprays.ncp_of_box[[model.snapshot.ports[p].box for p in job.ports]]), 1)
    cell_bytes = pair_bytes / width * model.framing.fabric_bytes / model.framing.payload_bytes
    return result, sprays.load(hosts.T @ hosts * cell_bytes)


def _play(
    model: FlowModel, messages: Messages, job_start: list[float], report: Report | None
) -> tuple[MessageTimes, Floats]:
    first, bundle = distinct(messages, "job", "phase", "source", "destination", "stream", "delay_us")
    flows, left = messages[first], np.bincount(bundle, messages["bytes"]).astype(np.float64)
    total_bytes, link_bytes = int(left.sum()), np.zeros(len(model.sprays.box))
    posted, finished = np.full(len(flows), np.inf), np.full(len(flows), np.inf)
    now = 0.0
    while True:
        _post_next_phases(flows, job_start, posted, finished)
        timers = (left == 0) & np.isinf(finished) & np.isfinite(posted)
        finished[timers] = posted[timers]
        active = np.flatnonzero((posted <= now) & (left > 0))
        upcoming = posted[posted > now].min(initial=np.inf)
        if np.isfinite(finished).all():
            return MessageTimes(posted[bundle], finished[bundle]), link_bytes
        if timers.any():
            continue
        if not len(active):
            now = upcoming
            continue
        rates = model.flows(
            flows["source"][active], flows["destination"][active], flows["limit_gbps"][active]
        )
        speeds = rates.flow_gbps * _BYTES_PER_US_AT_1G
        needs_us = left[active] / speeds
        least_us = _LEAST_STEP * (now - posted[active].min())
        step_us = min(max(min(needs_us.min(), upcoming - now), least_us), needs_us.max())
        done = needs_us <= step_us * (1 + 1e-9)
        moved = np.where(done, left[active], speeds * step_us)
        link_bytes += model.link_load(flows["source"][active], flows["destination"][active], moved)
        left[active] -= moved
        finished[active[done]] = now + needs_us[done]
        now += step_us
        if report:
            report("Working out the flows' rates", total_bytes - int(left.sum()), total_bytes)


def _post_next_phases(flows: Messages, job_start: list[float], posted: Floats, finished: Floats) -> None:
    for job, start in enumerate(job_start):
        own = flows["job"] == job
        begun = own & np.isfinite(posted)
        if np.isfinite(finished[begun]).all() and (waiting := own & ~begun).any():
            phase = waiting & (flows["phase"] == flows["phase"][waiting].min())
            posted[phase] = np.maximum(finished[begun].max(initial=0) + flows["delay_us"][phase], start)
