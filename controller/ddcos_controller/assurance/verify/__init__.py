"""`verify`: proves from the chips' tables that the ports that are up reach those they should, and no more."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.base.wording import some
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos.sdk.tables import Table
from ddcos.views.graph import Graph
from ddcos.views.readback import ChipDump, read_chips
from ddcos.views.reading import Answers, Connect, ask, read_states
from ddcos.views.state import ALARMS, PORTS, BoxState
from ddcos_controller.assurance.verify.cells import link_faults, partitions, spray_faults
from ddcos_controller.assurance.verify.coverage import (
    UnprovedPort,
    dead_routes,
    port_notes,
    session_notes,
    unproved_ports,
)
from ddcos_controller.assurance.verify.entries import EntryCheck
from ddcos_controller.assurance.verify.findings import MAX_FINDINGS, Fault, Finding, merged
from ddcos_controller.assurance.verify.lookup import network_text
from ddcos_controller.assurance.verify.offers import Configured, Peering, read_peering, read_unplanned
from ddcos_controller.assurance.verify.routes import RouteCheck

ATTEMPTS = 4
SETTLE_S = 0.7


class Verdict(BaseModel):
    ok: bool = Field(
        description="Every table was judged, and is right. That proves nothing of the ports in `unproved`."
    )
    verdict: Literal["ok", "failed", "unknown"] = Field(
        description="`unknown` if nothing is wrong in what was read, but a box that matters was not, "
        "some routes cannot be judged, or fewer than two hosts answer."
    )
    findings: list[Finding]
    omitted: int = Field(description=f"Findings beyond the first {MAX_FINDINGS:,}.")
    notes: list[str] = Field(description="What is worth knowing, but is no fault of the tables.")
    boxes_read: int
    host_ports: int = Field(description="Those that the proof covers: up, with a host that answers.")
    host_ports_total: int
    unproved: list[UnprovedPort] = Field(description="Every other host port.")
    dead_routes: list[str] = Field(description="The intent's prefixes that have no next hop left.")
    tenants: int
    shared: bool = Field(default=False, description="Some tenant uses another.")
    reachability: str = Field(description="`programmed`, or `derived` where chips learn it themselves.")


async def verify(plan: Fabric, connect: Connect) -> Verdict:
    """Boxes are not read in one instant, so findings on a fabric in motion are looked for again."""
    for attempt in range(1, ATTEMPTS + 1):
        chips = await read_chips(connect, plan.boxes)
        ncps = [box.name for box in plan.topology.ncps if box.name in chips.found]
        states = await read_states(connect, ncps, *PORTS, *ALARMS)
        peering = await ask(connect, ncps, partial(read_peering, plan))
        judged = partial(judge, plan, chips, states.found, peering)
        verdict = await asyncio.to_thread(judged, {})
        if any(finding.table == Table.FIB for finding in verdict.findings):
            # An operator may have configured routes on the boxes themselves.
            unplanned = (await ask(connect, ncps, partial(read_unplanned, plan))).found
            verdict = await asyncio.to_thread(judged, unplanned) if any(unplanned.values()) else verdict
        moving = [name for name, chip in chips.found.items() if chip.busy]
        if not (verdict.findings and moving):
            break
        if attempt < ATTEMPTS:
            await asyncio.sleep(SETTLE_S)
    else:
        verdict.notes.append(f"Still converging: {some(moving)}. Run verify again when the fabric is quiet.")
    return verdict


def judge(
    plan: Fabric,
    read: Answers[ChipDump],
    states: Mapping[str, BoxState],
    peering: Answers[Peering],
    unplanned: Configured,
) -> Verdict:
    chips = {name: chip for name, chip in read.found.items() if chip.tables.identity}
    graph = Graph.from_chips(plan, read.found)
    unproved, dead = unproved_ports(plan, chips, states), dead_routes(plan, chips)
    notes = [*port_notes(unproved), *session_notes(plan, peering.found)]
    faults = [
        Fault(name, "", "", f"its BGP state cannot be read ({why})") for name, why in peering.missing.items()
    ]
    unused: list[str] = []
    for name, box in plan.boxes.items():
        held = chips[name].tables.identity if name in chips else {}
        if not (unknown := [chip for index, chip in enumerate(box.chips) if index not in held]):
            continue
        why = "its chip has no identity: it is not configured"
        if name in read.missing:
            why = f"cannot be read ({read.missing[name]})"
        elif held:
            name, why = unknown[0], "it is lost, or has no identity"
        serves_hosts = box.role is Role.NCP and name not in plan.drained_boxes
        if serves_hosts or any(graph.far[chip] for chip in unknown):
            effect = "its hosts cannot be shown to be reachable" if serves_hosts else "cells still cross it"
            faults.append(
                Fault(name, Table.IDENTITY if name in read.found else "", "", f"{why}, and {effect}")
            )
        else:
            unused.append(name)
    serving = {
        box.switch_id: box.name
        for box in plan.topology.ncps
        if box.name in chips and box.name not in plan.drained_boxes
    }
    faults += partitions(graph, serving)
    for chip in plan.topology.chips.values():
        if (dump := chips.get(chip.box.name)) and chip.number - 1 in dump.tables.identity:
            faults += [*link_faults(graph, chip, dump), *spray_faults(graph, chip, dump)]
    peered = {name: [each.port for each in own.sessions] for name, own in peering.found.items()}
    faults += EntryCheck(plan, chips, graph.derived, peered).faults()
    configured = {name: own for name, own in peering.found.items() if name in chips}
    faults += RouteCheck(plan, chips, graph.derived, configured, unplanned).faults()
    old = [box.name for box in plan.topology.ncps if box.name in chips and not chips[box.name].has_fib]

    out = plan.topology.link_count - graph.link_count
    for text, names in (
        ("Not readable or not configured, and used by no path", unused),
        ("Routes that lead nowhere, since no next hop answers", dead),
        (
            "Routes configured on boxes, outside the intent",
            [f"{network_text(network)} on {name}" for name, own in unplanned.items() for _, network in own],
        ),
        ("Ports and routes are unknown until these NCPs are upgraded to a release with a FIB", old),
    ):
        if names:
            notes.append(f"{text}: {some(names)}.")
    if out:
        noun = "Links" if plan.topology.links_per_cage > 1 else "Cables"
        notes.append(f"{noun} out of service: {out:,} of {plan.topology.link_count:,}.")
    findings = merged(faults)
    proved = plan.host_port_count - len(unproved)
    unjudged = old or any(own.relearning for own in peering.found.values())
    failed = any(finding.table for finding in findings)
    ok = not (findings or unjudged)
    return Verdict(
        ok=ok,
        verdict="ok" if ok and proved >= 2 else "failed" if failed else "unknown",
        findings=findings[:MAX_FINDINGS],
        omitted=max(0, len(findings) - MAX_FINDINGS),
        notes=notes,
        boxes_read=len(read.found),
        host_ports=proved,
        host_ports_total=plan.host_port_count,
        unproved=unproved,
        dead_routes=dead,
        tenants=len(plan.intent.tenants),
        shared=bool(plan.sharing.uses),
        reachability="derived" if any(chip.learns for chip in chips.values()) else "programmed",
    )
