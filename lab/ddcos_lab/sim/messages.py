"""Cuts the jobs' flows into messages, each on one queue pair between two ports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ddcos.base.errors import BadInput, Refused
from ddcos.sdk.tables import Qos
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Flags, Floats, Ints
from ddcos_lab.sim.tenants import JoinedTenants
from ddcos_lab.sim.traffic import JOBS_CLASS, MAX_BYTES, NO_GATE, START, PlacedJob, check_flow_count

_NUMBERS = "job flow phase host source destination traffic_class stream part bytes after into"
MESSAGE = np.dtype([*((name, "i8") for name in _NUMBERS.split()), ("delay_us", "f8"), ("limit_gbps", "f8")])
"""`host` is the sender within its job; the ends are ports. One of no bytes only takes time."""

Messages = NDArray[np.void]


@dataclass(frozen=True, slots=True)
class MessageTimes:
    """When each message was posted and when it arrived; NaN if that never happened."""

    posted_us: Floats
    finished_us: Floats


def class_of_dscp(qos: Qos, dscp: int) -> int:
    return next((each.index for each in qos.classes if dscp in each.dscp), 0)


def cut(jobs: Sequence[PlacedJob], qos: Qos, payload_bytes: int, queue_pairs: int) -> Messages:
    """Flows and gates are numbered across all jobs, and the result is ordered by the gate waited for."""
    batches, first_gate, first_flow = [], 0, 0
    for number, job in enumerate(jobs):
        batch = _cut_job(job, qos, payload_bytes, queue_pairs)
        batch["job"] = number
        batch["flow"] += first_flow
        batch["after"] += first_gate
        batch["into"] += first_gate * (batch["into"] != NO_GATE)
        first_gate, first_flow = first_gate + job.traffic.gate_count, first_flow + len(batch)
        batches.append(batch)
    messages = np.concatenate(batches)
    return messages[np.argsort(messages["after"], kind="stable")]


def _cut_job(job: PlacedJob, qos: Qos, payload_bytes: int, queue_pairs: int) -> Messages:
    flows, widths = job.traffic.flows(), np.array(job.traffic.widths)
    flows["bytes"] *= flows["source"] != flows["destination"]
    if flows["bytes"].sum(dtype=np.float64) > MAX_BYTES:
        raise BadInput(f"{job.name} would move more than {MAX_BYTES:,} bytes; use a smaller --size")
    ways = np.lcm(widths[flows["source"]], widths[flows["destination"]]) * queue_pairs
    packets = -(-flows["bytes"] // payload_bytes)
    used = np.clip(packets, 1, ways)
    check_flow_count(int(used.sum()) // 2)

    flow = np.repeat(np.arange(len(flows)), used)
    ordinal = np.arange(len(flow)) - (np.cumsum(used) - used)[flow]
    each, used, packets = flows[flow], used[flow], packets[flow]
    messages = np.zeros(len(flow), MESSAGE)
    for name in ("phase", "stream", "after", "into"):
        messages[name] = each[name]
    messages["flow"], messages["host"] = flow, each["source"]
    # Flows too short for every way begin on different ones.
    messages["part"] = part = (ordinal + flow * used) % ways[flow]
    first_port = np.cumsum(widths) - widths
    for end in ("source", "destination"):
        messages[end] = job.ports[first_port[each[end]] + part % widths[each[end]]]
    padding = (packets * payload_bytes - each["bytes"]) * (ordinal == used - 1)
    messages["bytes"] = (packets // used + (ordinal < packets % used)) * payload_bytes - padding
    share = np.maximum(messages["bytes"], 1) / np.maximum(each["bytes"], 1)
    messages["limit_gbps"] = np.minimum(each["limit_gbps"], job.limit_gbps) * share
    messages["delay_us"] = each["delay_us"] + job.start_us * (each["after"] == START)
    by_dscp = np.array([class_of_dscp(qos, dscp) for dscp in range(64)])
    messages["traffic_class"] = np.where(each["dscp"] == JOBS_CLASS, job.traffic_class, by_dscp[each["dscp"]])
    return messages


def distinct(messages: Messages, *names: str) -> tuple[Ints, Ints]:
    """The first message with each combination of these fields, and each message's combination."""
    key = np.zeros(len(messages), np.int64)
    for name in names:
        column = messages[name]
        if column.dtype.kind == "f":
            column = np.unique(column, return_inverse=True)[1]
        span = int(column.max(initial=0)) + 1
        if (int(key.max(initial=0)) + 1) * span >> 62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * span + column
    _, first, combination = np.unique(key, return_index=True, return_inverse=True)
    return first, combination


def check_ways(snapshot: Snapshot, messages: Messages, connected: Flags, fabric: str) -> None:
    """Refuses messages that would never arrive. `connected` has a flag for each."""
    apart = ~JoinedTenants(snapshot).joins(messages["source"], messages["destination"])
    for stranded, why in (
        (apart, "neither's tenant uses the other; choose one with --tenant"),
        (~connected, f"the {fabric} has no way between them; mend a fault, or leave one out with --on"),
    ):
        if stranded.any():
            first = messages[stranded][0]
            ends = (snapshot.ports[first[end]].endpoint for end in ("source", "destination"))
            raise Refused(f"the traffic cannot go from {' to '.join(ends)}: {why}")
