"""One rehearsal: builds the twin, looks, makes the change, looks again, and compares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import counted, natural, some
from ddcos.cli.terminal import Report
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.names import NamedTargets
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.maintenance.drain import Targets
from ddcos_controller.scheduling.twin_model import Conditions, TwinJob, TwinModel
from ddcos_lab import virtual_time
from ddcos_lab.chaos.world import NeverSettles
from ddcos_lab.rehearsal import harms
from ddcos_lab.rehearsal.job_rates import JobRates, job_rates, rails_of
from ddcos_lab.rehearsal.observation import Observation, observe
from ddcos_lab.rehearsal.outcome import Harm, JobOutlook, Rehearsal, TwinFigures
from ddcos_lab.rehearsal.twin import Twin

_NO_SLOWER = 0.005
"""The model's rates are good to a few parts in a thousand."""


@dataclass(frozen=True, slots=True)
class Scenario:
    """The file is applied first, then the drains are made, and then the failures strike."""

    file: str | None = None
    drain: Sequence[str] = ()
    fail: Sequence[str] = ()
    max_slowdown: float | None = None

    def __str__(self) -> str:
        steps = {"apply": [self.file] if self.file else [], "drain": self.drain, "fail": self.fail}
        return ", then ".join(f"{verb} {' '.join(names)}" for verb, names in steps.items() if names)

    @property
    def noun(self) -> str:
        nouns = {(False, True, False): "drain", (False, False, True): "failure"}
        return nouns.get((bool(self.file), bool(self.drain), bool(self.fail)), "change")


def rehearse(live: Fabric, model: TwinModel, scenario: Scenario, report: Report) -> Rehearsal:
    """`live` is the plan of the model's intent."""
    new = Fabric(parse_intent(model.change.intent)) if model.change else live
    new = _drained(new, scenario.drain) if scenario.drain else new
    failing = new.names.select(scenario.fail)
    _require_cabled(new, failing)

    async def play() -> tuple[Observation, list[str], Observation]:
        report("Starting the twin", 0, 0)
        async with Twin(live, model.conditions, model.jobs) as twin:
            report("Verifying the twin", 0, 0)
            before = await observe(twin)
            report("Making the change", 0, 0)
            refusals = await twin.apply(new) if new is not live else []
            if scenario.fail:
                await twin.settle()
                await twin.fail(failing)
            await twin.converge()
            report("Verifying the change", 0, 0)
            return before, refusals, await observe(twin)

    try:
        before, refusals, after = virtual_time.run(play())
    except NeverSettles as error:
        raise Refused(f"the twin does not converge, so do not make this change: it is {error}") from None
    jobs = _outlooks(model.jobs, before, after, scenario.noun)
    objections = model.change.objections if model.change else []
    findings = [
        *(Harm("objection", f"apply needs --force: {each}") for each in objections),
        *(Harm("refused", each) for each in refusals),
        *(Harm("job", job.text) for job in jobs if _too_slow(job, scenario.max_slowdown)),
        *harms.lost_capacity(before, after),
        *harms.lost_hosts(before, after),
        *harms.lost_routes(before, after),
        *harms.new_findings(before, after),
    ]
    unknown = [*model.conditions.unknown, *_unlike(model.conditions, before)]
    unknown += [job.text for job in jobs if job.effect == "unknown"]
    return Rehearsal(
        ok=not (findings or unknown),
        verdict="failed" if findings else "unknown" if unknown else "ok",
        fabric=live.name,
        revision=model.revision,
        change=str(scenario),
        findings=findings,
        jobs=jobs,
        unknown=unknown,
        notes=list(_notes(model, before, after)),
        before=_figures(before),
        after=_figures(after),
    )


def _drained(plan: Fabric, selectors: Sequence[str]) -> Fabric:
    targets = Targets.named(plan, selectors)
    _require_cabled(plan, plan.names.select(selectors))
    drained = Targets(plan.drained_boxes | targets.boxes, plan.drained_links | targets.ends)
    return Fabric(parse_intent(plan.intent.document() | {"drained": drained.names(plan)}))


def _require_cabled(plan: Fabric, targets: NamedTargets) -> None:
    """One half of a cage may be empty."""
    for port in plan.topology.shortest(targets.fabric_ports):
        if not any(map(plan.topology.peer, plan.topology.link_ends(port))):
            raise BadInput(
                f"no cable is planned at {port}; 'ddcos show links {port.box}' lists those that are"
            )


def _too_slow(job: JobOutlook, most: float | None) -> bool:
    return job.effect == "stops" or bool(most and job.slowdown and job.slowdown > most)


def _outlooks(
    jobs: Sequence[TwinJob], before: Observation, after: Observation, noun: str
) -> list[JobOutlook]:
    had, has = before.working_ports, after.working_ports
    rails = {job.id: rails_of(before.plan, job.ports, had) for job in jobs}
    lost = {job.id: had.intersection(job.ports) - has for job in jobs}
    was = job_rates(before, rails)
    # A job that stops would be started again, so the others gain nothing by its end.
    now = job_rates(after, {job: _still(own, has) for job, own in rails.items()})
    gone = [
        port
        for port in before.plan.all_host_ports()
        if str(port.endpoint) in had and str(port.endpoint) not in has
    ]
    outlooks = []
    for job in sorted(jobs, key=lambda job: natural(job.id)):
        if lost[job.id]:
            text = f"this {noun} stops job {job.id}: it loses {harms.host_names(before.plan, lost[job.id])}"
            outlooks.append(JobOutlook(job.id, "stops", None, None, text))
        elif had.isdisjoint(job.ports) or (job.id in was and not all(was[job.id])):
            text = f"the effect on job {job.id} is unknown: its servers do not all reach each other now"
            outlooks.append(JobOutlook(job.id, "unknown", None, None, text))
        elif not rails[job.id]:
            text = f"job {job.id} has only one server that works, and so no collective to slow"
            outlooks.append(JobOutlook(job.id, "runs", 1.0, 1.0, text))
        else:
            outlooks.append(_outlook(job.id, was[job.id], now[job.id], noun))
        if used := [str(port.endpoint) for port in gone if port.tenant in job.uses]:
            outlooks[
                -1
            ].text += f"; of the tenants that it uses, it loses {harms.host_names(before.plan, used)}"
    return outlooks


def _still(rails: list[list[str]], working: set[str]) -> list[list[str]]:
    left = ([end for end in rail if end in working] for rail in rails)
    return [rail for rail in left if len(rail) > 1]


def _outlook(job: str, was: JobRates, now: JobRates, noun: str) -> JobOutlook:
    if not all(now):
        text = f"this {noun} stops job {job}: its servers no longer all reach each other"
        return JobOutlook(job, "stops", None, None, text)
    ratios = (old / new for old, new in zip(was, now, strict=True))
    ring, mesh = (1.0 if abs(ratio - 1) < _NO_SLOWER else round(ratio, 3) for ratio in ratios)
    if ring > 1:
        text = f"slows job {job}'s all-reduce by {ring - 1:.0%}"
    else:
        text = f"{'does not slow' if ring == 1 else 'speeds up'} job {job}'s all-reduce"
    if mesh > 1:
        text += f", {'and' if ring > 1 else 'but'} slows an all-to-all by {mesh - 1:.0%}"
    return JobOutlook(job, "runs", ring, mesh, f"this {noun} {text} (simulated)")


def _unlike(live: Conditions, twin: Observation) -> Iterator[str]:
    if twin.links_in_service != live.links_in_service:
        yield (
            f"The twin began with {counted(twin.links_in_service, 'link')} in service, and the fabric has"
            f" {live.links_in_service:,}. It may still be converging."
        )
    shared = {each.text for each in twin.verdict.findings}
    if own := [text for text in live.verify_findings if text not in shared]:
        yield f"'ddcos verify' finds faults in the fabric's chips that the twin's lack, such as {own[0]}."
    if twin.verdict.host_ports < 2:
        yield "Fewer than two hosts answer, so verify proves nothing."
    if len(twin.sessions) < (
        count := sum(peer.port.partition(":")[0] in twin.serving for peer in live.peers)
    ):
        yield f"Only {len(twin.sessions):,} of the fabric's {count:,} BGP sessions came up on the twin."


def _notes(model: TwinModel, before: Observation, after: Observation) -> Iterator[str]:
    live = model.conditions
    for label, names in (
        ("Dead already", live.dead_boxes),
        ("Drained already", before.plan.intent.drained),
        ("Links down already", harms.link_names(before.plan, map(Endpoint.parse, live.links_down))),
        ("Links with errors", harms.link_names(before.plan, map(Endpoint.parse, live.links_with_errors))),
        ("Host ports down already", live.ports_down),
        ("What verify finds before the change", [each.text for each in before.verdict.findings]),
        ("BGP sessions that are lost", sorted(before.sessions - after.sessions)),
        ("Secrets to set before apply", model.change.unset_secrets if model.change else []),
    ):
        if names:
            yield f"{label}: {some(names)}."
    ports = {str(port.endpoint) for port in before.plan.all_host_ports() if port.enabled is not False}
    wanted = {str(port.endpoint) for port in after.plan.all_host_ports() if port.enabled is not False}
    if shut := before.working_ports - wanted:
        yield f"Ports that are up, and that the file shuts or removes: {harms.host_names(before.plan, shut)}."
    if new := wanted - ports:
        yield f"It is unknown what is on {counted(len(new), 'new port')}; the twin has a host on each."
    if boxes := [name for name in after.plan.boxes if name not in before.plan.boxes]:
        yield f"It is unknown whether {some(boxes)} are racked; the twin has them cabled as planned."
    yield from _unknown_routes(live, before.plan, after.plan)


def _unknown_routes(live: Conditions, old: Fabric, new: Fabric) -> Iterator[str]:
    filtering = {(peer.port, peer.address) for peer in live.peers if peer.filtered}
    known = _sessions(old)
    for (port, address), (terms, imports) in _sessions(new).items():
        if (port, address) not in known:
            yield f"It is unknown what the new peer {address} on {port} will announce."
        elif terms != known[port, address][0]:
            yield f"It is unknown whether the peer {address} on {port} has the new AS number or secret."
        elif imports != known[port, address][1] and (port, address) in filtering:
            yield f"It is unknown which of the routes that {port} filters today it will import."


def _sessions(plan: Fabric) -> dict[tuple[str, str], tuple[object, tuple[str, ...]]]:
    """For each port and peer, what both ends must agree on, and what is imported."""
    return {
        (f"{box}:{each.port}", each.address): ((bgp.asn, each.asn, each.secret), each.imports)
        for box in plan.boxes
        if (bgp := plan.bgp(box))
        for each in bgp.sessions
    }


def _figures(seen: Observation) -> TwinFigures:
    ratio = round(seen.worst_pair.ratio, 4) if seen.worst_pair else None
    return TwinFigures(
        seen.links_in_service, len(seen.working_ports), len(seen.sessions), ratio, seen.verdict.verdict
    )
