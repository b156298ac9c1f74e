"""Reads the live fabric's faults and BGP routes afresh, for a twin of it. It only reads."""

import asyncio
import base64
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from ddcos.base.wording import some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.platform.ids import Role
from ddcos.sdk.chip import Capability
from ddcos.views.bgp import read_learned, read_sessions
from ddcos.views.reading import ask, read_state
from ddcos.views.state import ALARMS, IDENTITY, LINKS, PORTS, UP, BoxState, LinkReading
from ddcos_controller.assurance.verify import verify
from ddcos_controller.intent.revisions import Revision
from ddcos_controller.inventory import in_order
from ddcos_controller.maintenance.convergence import may_answer
from ddcos_controller.rollout.drift import DriftDetector
from ddcos_controller.scheduling.twin_model import Conditions, TwinPaths, TwinPeer
from ddcos_controller.telemetry.service import Telemetry

_NEIGHBORS = "/ddcos-port:hosts/neighbor[port=*][address=*]/mac"
_HARMLESS = ("system", "candidate")
"""Drift there changes no forwarding."""
_SPOILING = ("link-errors", "cells-lost")


class _SeenBox(NamedTuple):
    state: BoxState
    heard: dict[str, set[str]]
    """The addresses that answer on each port."""
    peers: list[TwinPeer]


async def read_conditions(
    telemetry: Telemetry, drifts: DriftDetector, revision: Revision, plan: Fabric
) -> Conditions:
    """`plan` is the revision's, with the jobs' tenants."""
    asked = [name for name in plan.boxes if may_answer(telemetry, name)]
    found = (await ask(telemetry.connect, asked, partial(_read_box, plan))).found
    seen = {name: box for name, box in found.items() if box.state.sees_chip and box.state.about.box == name}
    conditions = await asyncio.to_thread(_conditions, plan, seen)
    drift, verdict = await asyncio.gather(drifts.find(revision, list(seen)), verify(plan, telemetry.connect))
    conditions.verify_findings = [each.text for each in verdict.findings if each.table]
    # Ports that were shut or drained on a box show in its state, and so the twin has them.
    edits = (*drift.findings, *(each for each in drift.unmanaged if each.path.startswith("routing")))
    drifted = {each.box for each in edits if not each.path.startswith(_HARMLESS)} | drift.unreachable.keys()
    if drifted:
        conditions.unknown.append(
            f"The twin follows the intent, and {some(in_order(drifted))} may not; see 'ddcos drift'."
        )
    return conditions


async def _read_box(plan: Fabric, name: str, client: GnmiClient) -> _SeenBox:
    is_ncp = plan.boxes[name].role is Role.NCP
    box = _SeenBox(await read_state(client, (*IDENTITY, *LINKS, *ALARMS, *PORTS * is_ncp)), {}, [])
    if not is_ncp:
        return box
    for path in await client.get_all([_NEIGHBORS], data_type="state"):
        box.heard.setdefault(str(path.key("port")), set()).add(str(path.key("address")))
    sessions = [each for each in await read_sessions(client) if each.state == "established"]
    learned = await read_learned(client) if sessions else []
    for session in sessions:
        paths = [
            TwinPaths(
                local_preference=each.local_preference,
                as_path_length=each.as_path_length,
                origin=each.origin,
                med=each.med,
                nlri=base64.b64encode(each.prefixes).decode(),
            )
            for each in learned
            if (each.port, each.peer) == (session.port, session.peer)
        ]
        end, filtered = f"{name}:{session.port}", session.received - session.accepted
        box.peers.append(
            TwinPeer(port=end, address=session.peer, asn=session.asn, filtered=filtered, paths=paths)
        )
    return box


def _conditions(plan: Fabric, seen: Mapping[str, _SeenBox]) -> Conditions:
    capabilities = (box.state.about.capability for box in seen.values())
    found = Conditions(
        learning_chips=any(Capability.PROGRAMMED_REACHABILITY not in each for each in capabilities)
    )
    unread: list[str] = []
    for name in (name for name in plan.boxes if name not in seen):
        fars = [_reading(seen, far) for far in plan.topology.expected_peers(name).values()]
        dark = any(fars) and not any(far.carrier for far in fars if far)
        (found.dead_boxes if dark else unread).append(name)
    if unread:
        found.unknown.append(
            f"{some(unread)} cannot be read. The twin has their links as their neighbours see them, takes"
            " all else of them to be sound, and has none of their BGP routes."
        )
    _add_links(found, plan, seen)
    _add_ports(found, plan, seen)
    return found


def _reading(seen: Mapping[str, _SeenBox], end: Endpoint) -> LinkReading | None:
    return seen[end.box].state.links.get(end.port) if end.box in seen else None


def _add_links(found: Conditions, plan: Fabric, seen: Mapping[str, _SeenBox]) -> None:
    spoilt = {resource for box in seen.values() for kind, resource in box.state.alarms if kind in _SPOILING}
    shut = {end for end, settings in plan.links_with_settings.items() if settings.enabled is False}
    for link in plan.topology.links():
        if any(end.box in found.dead_boxes or end in shut for end in link):
            continue
        readings = [reading for end in link if (reading := _reading(seen, end))]
        states = {reading.state for reading in readings}
        drained = any(end.box in plan.drained_boxes or end in plan.drained_links for end in link)
        found.links_in_service += not drained and states <= {UP}
        if not all(reading.carrier for reading in readings):
            found.links_down.append(str(link.lower))
        elif "errors" in states or (spoilt and any(str(end) in spoilt for end in link)):
            found.links_with_errors.append(str(link.lower))
        elif states - ({UP, "drained", "waiting"} if drained else {UP}):
            found.links_down.append(str(link.lower))


def _add_ports(found: Conditions, plan: Fabric, seen: Mapping[str, _SeenBox]) -> None:
    pausing = []
    for name, box in seen.items():
        for port in plan.host_ports(name).values():
            end, reading = str(port.endpoint), box.state.ports.get(port.name)
            if reading is None or reading.oper_status != UP:
                found.ports_down += [end] * (port.enabled is not False)
            elif port.name not in box.heard:
                found.silent_ports.append(end)
        for port_name, address in set(_next_hops(plan, name)):
            if port_name in box.heard and address not in box.heard[port_name]:
                found.silent_next_hops.setdefault(f"{name}:{port_name}", []).append(address)
        bgp = plan.bgp(name)
        planned = {(f"{name}:{each.port}", each.address) for each in (bgp.sessions if bgp else ())}
        found.peers += [peer for peer in box.peers if (peer.port, peer.address) in planned]
        pausing += [resource for kind, resource in box.state.alarms if kind == "pfc-storm"]
    if pausing:
        found.unknown.append(
            f"The hosts on {some(pausing)} do not stop pausing. The twin's hosts never pause."
        )


def _next_hops(plan: Fabric, box: str) -> Iterator[tuple[str, str]]:
    return ((hop.port, hop.address) for hop in plan.next_hops(box))
