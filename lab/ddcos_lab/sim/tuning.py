"""Searches one class's ECN and PFC thresholds, step by step, among those that the planner takes."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from ddcos.base.errors import Refused
from ddcos.cli.terminal import Report
from ddcos.documents.problems import DocumentError
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.qos.lossless import derive_thresholds
from ddcos_lab.sim.framing import first_ncp
from ddcos_lab.sim.packets import simulate
from ddcos_lab.sim.results import Result
from ddcos_lab.sim.settings import Goal, SimSettings
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.traffic import PlacedJob

LEAST_GAIN = 0.01
"""A smaller one is not worth a change."""
_CHECK_SEEDS = 3


class Tunables(NamedTuple):
    """None where the class has no such threshold."""

    ecn_min_bytes: int | None
    ecn_max_bytes: int | None
    ecn_max_percent: int | None
    xoff_bytes: int | None


class TuningTrial(msgspec.Struct):
    settings: dict[str, int]
    score_us: float | None
    """The goal's figure; None if the run never finishes."""
    drops: int


class Effects(msgspec.Struct):
    """Means over several runs. Times are the first job's; pauses and drops are the whole fabric's."""

    completion_us: float
    mean_flow_us: float
    queueing_p99_us: float
    pause_us: float
    drops: float

    def score_us(self, goal: Goal) -> float:
        if goal is Goal.DELAY and math.isfinite(self.completion_us):
            return self.queueing_p99_us
        return self.mean_flow_us if goal is Goal.FLOWS else self.completion_us


class Tuning(msgspec.Struct, kw_only=True):
    simulated: bool = True
    goal: Goal
    traffic_class: str
    before: Effects
    after: Effects
    gain: float
    """The share by which the goal's figure falls, on seeds that the search did not use."""
    fragment: dict[str, Any] | None
    """None if nothing better was found."""
    trials: list[TuningTrial]


def tune(
    fabric: Fabric,
    snapshot: Snapshot,
    jobs_for_seed: Callable[[int], Sequence[PlacedJob]],
    settings: SimSettings,
    goal: Goal,
    most_trials: int,
    report: Report,
) -> Tuning:
    """The class is the first job's."""
    jobs = jobs_for_seed(settings.seed)
    index, port = jobs[0].traffic_class, snapshot.ports[jobs[0].ports[0]]
    name = next(each.name for each in first_ncp(snapshot)[1].classes if each.index == index)
    curve = next((each for each in port.ecn if each.traffic_class == index and settings.dcqcn), None)
    xoff = next((each.xoff_bytes for each in port.pfc if each.traffic_class == index), None)
    if curve is None and xoff is None:
        raise Refused(
            f"class {name} has neither PFC nor ECN in use; choose another with class= in --workload"
        )
    best = Tunables(None, None, None, xoff)
    if curve:
        best = Tunables(curve.min_bytes, curve.max_bytes, curve.max_percent, xoff)
    total, trials, tuned = most_trials + 2 * _CHECK_SEEDS, list[TuningTrial](), snapshot

    def attempt(knobs: Tunables, candidate: Snapshot) -> tuple[int, float]:
        report("Trying thresholds", len(trials), total)
        result = simulate(candidate, jobs, settings)
        score = _effects([result]).score_us(goal)
        trials.append(TuningTrial(_keys(knobs), score if math.isfinite(score) else None, result.drops))
        return result.drops, score

    least, tried = attempt(best, snapshot), {best}
    for factor in (4.0, 2.0, math.sqrt(2)):
        improved = True
        while improved:
            improved = False
            for knobs in _neighbors(best, factor):
                if knobs in tried or len(trials) >= most_trials:
                    continue
                tried.add(knobs)
                if candidate := _with_thresholds(fabric, snapshot, name, knobs):
                    drops, score = attempt(knobs, candidate)
                    if drops <= least[0] and score < least[1] * (1 - LEAST_GAIN):
                        best, least, tuned, improved = knobs, (drops, score), candidate, True
                        break

    runs: list[list[Result]] = []
    for done in range(_CHECK_SEEDS):
        report("Checking on other seeds", most_trials + 2 * done, total)
        other = dataclasses.replace(settings, seed=settings.seed + 1 + done)
        sides = (snapshot,) if tuned is snapshot else (snapshot, tuned)
        runs.append([simulate(each, jobs_for_seed(other.seed), other) for each in sides])
    before, after = (_effects([each[side] for each in runs]) for side in (0, -1))
    if not math.isfinite(before.completion_us):
        raise Refused("the traffic never finishes with the present thresholds; 'ddcos sim' says why")
    better = after.drops <= before.drops and after.score_us(goal) < before.score_us(goal) * (1 - LEAST_GAIN)
    return Tuning(
        goal=goal,
        traffic_class=name,
        before=before,
        after=after if better else before,
        gain=1 - after.score_us(goal) / before.score_us(goal) if better else 0.0,
        fragment={"qos": _qos_with(fabric, name, best)} if better else None,
        trials=trials,
    )


def _effects(results: Sequence[Result]) -> Effects:
    rows = [
        (
            math.inf if job.completion_us is None else job.completion_us,
            math.inf if job.completion_us is None else job.flow_completion_us.mean,
            job.queueing_delay_us.p99 if job.queueing_delay_us else 0.0,
            result.pause_us,
            result.drops,
        )
        for result in results
        for job in result.jobs[:1]
    ]
    return Effects(*map(statistics.fmean, zip(*rows, strict=True)))


def _neighbors(knobs: Tunables, factor: float) -> Iterator[Tunables]:
    low, high, percent, xoff = knobs
    for change in (factor, 1 / factor):
        if low is not None and high is not None and percent is not None:
            start, end = _scaled(low, change), _scaled(high, change)
            yield Tunables(start, end, percent, xoff and _scaled(xoff, change))
            yield Tunables(start, end, percent, xoff)
            if start < high:
                yield Tunables(start, high, percent, xoff)
            if low < end:
                yield Tunables(low, end, percent, xoff and max(xoff, end))
            yield Tunables(low, high, min(100, max(1, round(percent * change))), xoff)
        if xoff:
            yield Tunables(low, high, percent, _scaled(xoff, change))


def _scaled(size_bytes: int, factor: float) -> int:
    return max(1, round(size_bytes * factor / 1024)) * 1024


def _keys(knobs: Tunables) -> dict[str, int]:
    return {key.replace("_", "-"): value for key, value in knobs._asdict().items() if value is not None}


def _qos_with(fabric: Fabric, name: str, knobs: Tunables) -> dict[str, Any]:
    """The intent's whole `qos`, so that it can be pasted in place of the old one."""
    qos = fabric.intent.qos.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if not qos.get("classes"):
        qos = {"profile": "roce"} | qos
    entries = {entry["name"]: entry for entry in qos.get("classes", ())}
    kept = {key: value for key, value in entries.get(name, {"name": name}).items() if key != "xon-bytes"}
    return qos | {"classes": list((entries | {name: kept | _keys(knobs)}).values())}


def _with_thresholds(fabric: Fabric, snapshot: Snapshot, name: str, knobs: Tunables) -> Snapshot | None:
    """What the agents would program, by their own derivation; None if the planner refuses it."""
    try:
        changed = Fabric(parse_intent(fabric.intent.document() | {"qos": _qos_with(fabric, name, knobs)}))
    except DocumentError:
        return None
    platform, ports = changed.topology.ncp_platform, []
    for port in snapshot.ports:
        pfc, ecn = derive_thresholds(changed.qos, platform, changed.host_port(port.endpoint).wire)
        ports.append(msgspec.structs.replace(port, pfc=pfc, ecn=ecn))
    return msgspec.structs.replace(snapshot, ports=tuple(ports))
