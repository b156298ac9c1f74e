"""`diagnose`: why some ports' traffic was slow in a past window, or that the fabric was clean, or unseen."""

import asyncio
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import datetime
from itertools import chain
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.base.durations import date
from ddcos.base.errors import BadInput
from ddcos.base.wording import some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.platform.ids import Role
from ddcos.views.optics import read_lanes
from ddcos.views.reading import ask, read_state
from ddcos.views.state import DROPS, LINK_COUNTERS, PFC, PORT_TRAFFIC, VOQS
from ddcos_controller.assurance.diagnose.cases import Case, Cases, Cause
from ddcos_controller.assurance.diagnose.causes import Causes
from ddcos_controller.assurance.diagnose.drops import DropCount, account_for_drops, drop_doubts
from ddcos_controller.assurance.diagnose.evidence import Evidence
from ddcos_controller.assurance.diagnose.ports import find_port_faults, port_doubts
from ddcos_controller.assurance.diagnose.routers import find_router_faults
from ddcos_controller.assurance.diagnose.scope import Scope
from ddcos_controller.inventory import in_order
from ddcos_controller.telemetry import alarms
from ddcos_controller.telemetry.backfill import UNREAD
from ddcos_controller.telemetry.clock import STEP_S
from ddcos_controller.telemetry.history import AlarmRecord, History
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.symptoms import Window
from ddcos_controller.telemetry.view import FabricView

MAX_FINDINGS = 200
_OPTICS_READ = 8
_UNWATCHED = (alarms.BOX_UNREACHABLE, alarms.MANAGEMENT_DOWN, alarms.BOX_MISSING, alarms.BOX_BLANK)
_FIXES = {
    Cause.CHIP_FAULT: "run 'ddcos verify'; if {0} does it again, drain it and replace it",
    Cause.PORT_DOWN: "check the host, its NIC and the cable at {0}",
    Cause.DROPS: "'ddcos trace {0} ADDRESS' shows where its host's packets stop",
    Cause.LOST_CARRIER: "check the cable and the optics at {0}, and whether its host restarted",
    Cause.NEXT_HOP_DOWN: "check the router or host on {0}; it must answer ARP and neighbour discovery",
    Cause.BGP_DOWN: "'ddcos show bgp {0}' gives the last error; check the peer, its AS and its secret",
    Cause.PAUSING_NIC: "check the NIC on {0}, its PCIe link and its driver; it cannot keep up",
    Cause.WRONG_SPEED: "give {0} the speed of its peers, or keep its host out of the job",
    Cause.WRONG_DSCP: "give the host the settings that 'ddcos host-config {0}' prints",
    Cause.WRONG_MTU: "give the host the MTU that 'ddcos host-config {0}' prints, or raise the port's",
    Cause.BIT_ERRORS: "clean or replace the fibre and the optics at {0}",
    Cause.FAILING_OPTIC: "before it loses traffic, take {0} out of service;"
    " replace the optic whose laser has faded, or else clean the fibre",
    Cause.LOST_CAPACITY: "'ddcos show links {1}' gives each link's state and history",
    Cause.INCAST: "spread or pace the senders to {0}, and check that they react to ECN",
}


class Explanation(BaseModel):
    resource: str = Field(description="A host port, a box, or a cable by the end nearer the hosts.")
    cause: Cause
    host: str | None
    related: list[str] = Field(description="A cable's far end, or the NCPs that queued for a port.")
    first: datetime
    last: datetime
    ongoing: bool = Field(
        description="Its alarm is still raised; or, of an incast, the last sample shows it."
    )
    evidence: list[str]
    fix: str


class Diagnosis(BaseModel):
    verdict: Literal["clean", "faults", "unknown"] = Field(
        description="`unknown`: nothing was found, but something was not seen; `notes` says what."
    )
    clean: bool = Field(description="Whether the verdict is `clean`.")
    findings: list[Explanation]
    drops: list[DropCount] = Field(description="What the chips on the way dropped, the most first.")
    since: datetime
    until: datetime
    host_ports: int
    missing: dict[str, str] = Field(description="Boxes that could not be read, with the reason.")
    notes: list[str]


async def diagnose(
    telemetry: Telemetry,
    plan: Fabric,
    scope: Scope,
    since_unix_s: float,
    until_unix_s: float | None,
    sampled: bool = False,
) -> Diagnosis:
    """With `sampled`, boxes that stream are not asked what they have counted since their last sample."""
    unconfirmed = telemetry.unconfirmed()  # first, since asking is what dates a report that has just come
    now_s, skew_s, pace = telemetry.clock.now(), telemetry.clock.skew_s, telemetry.collector.pace
    since_s = since_unix_s - skew_s
    end_s = now_s if until_unix_s is None else min(until_unix_s - skew_s, now_s)
    if since_s > end_s + STEP_S or (until_unix_s is not None and since_unix_s > until_unix_s):
        raise BadInput(
            "the window ends before it begins; --since must be earlier than --until, and in the past"
        )
    since_s = min(since_s, end_s - 0.001)  # an empty window has no gaps, so it would pass for watched
    await telemetry.fill_history()
    samples, active = telemetry.samples(), list(map(copy, telemetry.history.active.values()))
    recorded_s = telemetry.clock.now()

    async def latest(name: str, client: GnmiClient) -> Window | None:
        paths = LINK_COUNTERS + DROPS + (PFC + VOQS + PORT_TRAFFIC if name.startswith(Role.NCP) else ())
        fresh = await read_state(client, paths)
        return telemetry.window_since(name, samples[name], fresh) if name in samples else None

    # What has been counted since each box's last sample is not in the history yet.
    recent = end_s > now_s - pace.counters_s
    names = [
        name
        for name in plan.boxes
        if ((recent and not sampled) or _silent_for(telemetry.view, name, now_s - end_s))
        and (name.startswith(Role.NCP) or scope.relies_on(name))
    ]
    read = await ask(telemetry.connect, names, latest)
    tail = [window for window in read.found.values() if window]
    evidence = await asyncio.to_thread(_gather, telemetry.history, active, tail, since_s, end_s, recorded_s)
    gaps = await asyncio.to_thread(telemetry.history.unwatched, since_s, end_s)
    view, found = telemetry.view, Cases(end_s)
    find_port_faults(found, scope, evidence, telemetry.hosts, recent)
    causes = Causes(view, plan, scope, evidence, found, 2 * pace.lag_s)
    causes.find()
    find_router_faults(found, plan, scope, evidence, 2 * pace.lag_s)
    drops = account_for_drops(found, scope, evidence, 2 * pace.lag_s)
    cases = found.in_order()
    for case in cases:
        # It has no alarm to say when it ends.
        case.ongoing |= case.cause is Cause.INCAST and case.last_s > now_s - pace.queues_s - 1
    missing = {name: why for name, why in read.missing.items() if scope.relies_on(name)}
    relied_on = [name for name in plan.boxes if scope.relies_on(name)]
    doubts, remarks = await asyncio.to_thread(_gap_notes, telemetry, gaps, relied_on)
    remarks += [f"Counters are as last sampled, up to {pace.counters_s:g} s ago."] * (recent and sampled)
    doubts += _box_doubts(scope, evidence, list(missing))
    doubts += causes.doubts(unconfirmed)
    doubts += port_doubts(scope, telemetry.hosts, recent)
    doubts += () if cases else drop_doubts(drops)
    lossy = dict.fromkeys(record.resource for record in evidence.records if record.kind == alarms.PACKET_LOSS)
    if lossy and scope.is_one_host and not cases:
        doubts.append(f"Packets were lost at {some(list(lossy))}; some may have been this host's.")
    await _add_optics(
        telemetry,
        [case for case in cases if case.cause in (Cause.BIT_ERRORS, Cause.FAILING_OPTIC)][:_OPTICS_READ],
    )
    more = f"Only the first {MAX_FINDINGS} of {len(cases):,} findings are listed; select fewer ports."
    return Diagnosis(
        verdict="faults" if cases else "unknown" if doubts else "clean",
        clean=not cases and not doubts,
        findings=[_explain(view, case, skew_s) for case in cases[:MAX_FINDINGS]],
        drops=sorted(drops, key=lambda each: -each.count)[:MAX_FINDINGS],
        since=date(since_s + skew_s),
        until=date(end_s + skew_s),
        host_ports=len(scope.ports),
        missing=missing,
        notes=doubts + remarks + [more] * (len(cases) > MAX_FINDINGS),
    )


def _gap_notes(
    telemetry: Telemetry, gaps: Sequence[tuple[float, float]], boxes: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Doubts about the last few spans that were not watched, and remarks on those that boxes account for."""
    doubts, remarks, skew_s = [], [], telemetry.clock.skew_s
    for began_s, ended_s in gaps:
        span = f"no telemetry from {date(began_s + skew_s):%F %T} to {date(ended_s + skew_s):%F %T} UTC"
        why = telemetry.backfill.doubts(began_s, ended_s, boxes)
        if len(why.get(UNREAD, ())) == len(boxes):
            doubts.append(f"This controller has {span}.")
        elif why:
            buts = "; ".join(f"on {some(names)} {doubt}" for doubt, names in why.items())
            doubts.append(f"This controller has {span}. The boxes' logs stand in, but {buts}.")
        else:
            remarks.append(f"This controller has {span}; the boxes' logs and counters cover that time.")
    return doubts[-3:], remarks[-3:]


def _silent_for(view: FabricView, name: str, span_s: float) -> bool:
    box = view.boxes.get(name)
    return box is not None and not box.live and (box.heard_s is None or box.silent_for_s > span_s)


def _gather(
    history: History,
    active: Sequence[AlarmRecord],
    tail: Sequence[Window],
    since_s: float,
    until_s: float,
    recorded_s: float,
) -> Evidence:
    def windows() -> Iterator[Window]:
        """Those recorded since `recorded_s` are in the tail too."""
        stored = (window for window in history.windows(since_s) if window.ended_s <= recorded_s)
        return (window for window in chain(stored, tail) if window.began_s <= until_s)

    records = {
        (record.table, record.id or id(record)): record for record in (*active, *history.cleared(since_s))
    }
    evidence = Evidence([record for record in records.values() if record.raised_s <= until_s])
    evidence.add_counters(windows())
    evidence.add_queues(windows())
    return evidence


async def _add_optics(telemetry: Telemetry, cases: Sequence[Case]) -> None:
    """The dimmest of each end's own lanes: the other half of its cage may have no cable."""
    ends = [(case, Endpoint.parse(end)) for case in cases for end in (case.resource, *case.related)]
    lanes = (await ask(telemetry.connect, {end.box for _, end in ends}, read_lanes)).found
    for case, end in ends:
        ports = {link.port for link in telemetry.view.link_ends(str(end))} if end.is_fabric else {end.port}
        own = (row for row in lanes.get(end.box, ()) if row.port in ports)
        if levels := [(row.rx_dbm, row.serial) for row in own if row.rx_dbm is not None]:
            dbm, serial = min(levels)
            case.evidence.append(f"The optic at {end} ({serial}) now receives {dbm:g} dBm.")


def _box_doubts(scope: Scope, evidence: Evidence, missing: Sequence[str]) -> Iterator[str]:
    if missing:
        yield f"These boxes cannot be read, so what they counted lately is unknown: {some(missing)}."
    if crowded := in_order(evidence.crowded):
        yield f"{some(crowded)} had more congested VOQs than are reported; a mild incast may be unseen."
    records = (record for record in evidence.records if record.kind in _UNWATCHED)
    silent = {*evidence.silences, *(box for record in records for box in (record.resource, *record.affects))}
    if boxes := in_order(box for box in silent.difference(missing) if scope.relies_on(box)):
        yield f"There is no telemetry from these boxes for a part of the window: {some(boxes)}."


def _explain(view: FabricView, case: Case, skew_s: float) -> Explanation:
    box, _, port = case.resource.partition(":")
    return Explanation(
        resource=case.resource,
        cause=case.cause,
        host=case.host or view.host_name(Endpoint(box, port)),
        related=case.related,
        first=date(case.first_s + skew_s),
        last=date(case.last_s + skew_s),
        ongoing=case.ongoing,
        evidence=case.evidence,
        fix="; ".join(case.fixes) or _FIXES[case.cause].format(case.resource, box),
    )
