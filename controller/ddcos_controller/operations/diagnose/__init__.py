"""`diagnose`: why some ports' traffic was slow in a past window, or that the fabric was clean."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain

from pydantic import BaseModel, Field

from ddcos.errors import BadInput
from ddcos.fabric.ids import Role
from ddcos.fabric.planner import Fabric
from ddcos.fabric.selectors import Endpoint
from ddcos.gnmi.client import GnmiClient
from ddcos.wording import some
from ddcos_controller.moments import date
from ddcos_controller.operations.diagnose.causes import Case, Cause, Causes
from ddcos_controller.operations.diagnose.evidence import Evidence
from ddcos_controller.operations.diagnose.scope import Scope
from ddcos_controller.telemetry.journal import MAX_AGE_S, Journal, Spell, Window
from ddcos_controller.telemetry.reading import ask, read_state
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.show.boxes import read_hardware
from ddcos_controller.telemetry.state import LINK_COUNTERS, PFC, PORT_TRAFFIC, VOQS
from ddcos_controller.telemetry.view import UP, FabricView

MAX_FINDINGS = 200
_OPTICS_READ = 8
_FIXES = {
    Cause.LOST_CARRIER: "check the cable and the optics at {0}, and whether its host restarted",
    Cause.PAUSING_NIC: "check the NIC on {0}, its PCIe link and its driver; it cannot keep up",
    Cause.WRONG_SPEED: "give {0} the speed of its peers, or keep its host out of the job",
    Cause.WRONG_DSCP: "give the host the settings that 'ddcos host-config {0}' prints",
    Cause.WRONG_MTU: "give the host the MTU that 'ddcos host-config {0}' prints, or raise the port's",
    Cause.BIT_ERRORS: "clean or replace the fibre and the optics at {0}",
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
    ongoing: bool = Field(description="Its alarm is still raised.")
    evidence: list[str]
    fix: str


class Diagnosis(BaseModel):
    clean: bool = Field(description="No finding, and every box that matters could be read.")
    findings: list[Explanation]
    since: datetime
    until: datetime
    host_ports: int
    missing: dict[str, str] = Field(description="Boxes that could not be read, with the reason.")
    notes: list[str]


async def diagnose(
    telemetry: Telemetry, plan: Fabric, scope: Scope, since_s: float, until_s: float | None
) -> Diagnosis:
    now_s = time.time()
    end_s = now_s if until_s is None else min(until_s, now_s)
    if since_s > end_s:
        raise BadInput(
            "the window ends before it begins; --since must be earlier than --until, and in the past"
        )
    if end_s > now_s - MAX_AGE_S:
        since_s = max(since_s, now_s - MAX_AGE_S)
    tallies, active = telemetry.tallies(), list(telemetry.journal.active.values())
    recorded_s = time.time()

    async def latest(name: str, client: GnmiClient) -> Window | None:
        paths = LINK_COUNTERS + (PFC + VOQS + PORT_TRAFFIC if name.startswith(Role.NCP) else ())
        fresh = await read_state(client, paths)
        return telemetry.window_since(name, tallies[name], fresh) if name in tallies else None

    # What has been counted since each box's last sample is not in the history yet.
    recent = end_s > now_s - telemetry.collector.pace.counters_s
    names = [
        name
        for name in plan.boxes
        if (recent or _silent_since_before(telemetry.view, name, end_s))
        and (name.startswith(Role.NCP) or scope.relies_on(name))
    ]
    read = await ask(telemetry.connect, names, latest)
    tail = [window for window in read.found.values() if window]
    evidence = await asyncio.to_thread(_gather, telemetry.journal, active, tail, since_s, end_s, recorded_s)
    gaps = await asyncio.to_thread(telemetry.journal.unwatched, since_s, end_s)
    view = telemetry.view
    cases = Causes(view, plan, scope, evidence, end_s).find()
    await _add_optics(telemetry, [case for case in cases if case.cause is Cause.BIT_ERRORS][:_OPTICS_READ])
    missing = {name: why for name, why in read.missing.items() if scope.relies_on(name)}
    notes = [
        f"This controller has no telemetry from {date(a):%F %T} to {date(b):%F %T} UTC." for a, b in gaps[-3:]
    ]
    notes += _notes(view, scope, list(missing), len(cases))
    return Diagnosis(
        clean=not cases and not missing and gaps != [(since_s, end_s)],
        findings=[_explain(view, case) for case in cases[:MAX_FINDINGS]],
        since=date(since_s),
        until=date(end_s),
        host_ports=len(scope.ports),
        missing=missing,
        notes=notes,
    )


def _silent_since_before(view: FabricView, name: str, end_s: float) -> bool:
    box = view.boxes.get(name)
    return box is not None and not box.live and (box.heard_s or 0) < end_s


def _gather(
    journal: Journal,
    active: Sequence[Spell],
    tail: Sequence[Window],
    since_s: float,
    until_s: float,
    recorded_s: float,
) -> Evidence:
    def windows() -> Iterator[Window]:
        """Those recorded since `recorded_s` are in the tail too."""
        stored = (window for window in journal.windows(since_s) if window.ended_s <= recorded_s)
        return (window for window in chain(stored, tail) if window.began_s <= until_s)

    spells = {spell.id or id(spell): spell for spell in (*active, *journal.cleared(since_s))}
    evidence = Evidence([spell for spell in spells.values() if spell.raised_s <= until_s])
    evidence.add_counters(windows())
    evidence.add_queues(windows())
    return evidence


async def _add_optics(telemetry: Telemetry, cases: Sequence[Case]) -> None:
    ends = [(case, Endpoint.parse(end)) for case in cases for end in (case.resource, *case.related)]
    parts = (await ask(telemetry.connect, {end.box for _, end in ends}, read_hardware)).found
    for case, end in ends:
        for row in parts.get(end.box, ()):
            if row.part == f"{end.port.partition('/')[0]}-optic" and "rx_power_dbm" in row.readings:
                case.evidence.append(
                    f"The optic at {end} ({row.serial}) now receives {row.readings['rx_power_dbm']:g} dBm."
                )


def _notes(view: FabricView, scope: Scope, missing: Sequence[str], cases: int) -> Iterator[str]:
    down = [
        end
        for end, planned in scope.ports.items()
        if planned.box in view.live and (port := view.live[planned.box].ports.get(planned.name))
        if port.admin_status == UP and port.oper_status != UP
    ]
    if down:
        yield f"These host ports have no carrier now: {some(down)}."
    if missing:
        yield f"These boxes cannot be read, so what they counted lately is unknown: {some(missing)}."
    if cases > MAX_FINDINGS:
        yield f"Only the first {MAX_FINDINGS} of {cases:,} findings are listed; select fewer ports."


def _explain(view: FabricView, case: Case) -> Explanation:
    box, _, port = case.resource.partition(":")
    return Explanation(
        resource=case.resource,
        cause=case.cause,
        host=view.host_name(Endpoint(box, port)),
        related=case.related,
        first=date(case.first_s),
        last=date(case.last_s),
        ongoing=case.ongoing,
        evidence=case.evidence,
        fix=_FIXES[case.cause].format(case.resource, box),
    )
