"""Compares what the boxes see on their ports with a cable list, and says how to put it right. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.base.wording import counted, ranges, some
from ddcos.fabric.cabling.cables import CableList
from ddcos.fabric.cabling.repair import Pair, Plugs, RepairStep, repair
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.views.lldp import UNSURE_OF_NIC, HostMap, LldpCheck, LldpMatch, speaker_name
from ddcos.views.reading import Answers
from ddcos.views.state import BoxState, LinkReading
from ddcos_controller.telemetry.plugs import fabric_plugs, heard_on, host_plugs, shared_port


class CableFinding(BaseModel):
    kind: Literal["exchange", "remove", "connect", "replace", "unchecked"]
    ends: list[str] = Field(description="Endpoints; a host as HOST or HOST:NIC.")
    fix: str
    text: str = Field(description="Why.")


class CableCounts(BaseModel):
    total: int
    right: int
    wrong: int
    unknown: int


class CableCheck(BaseModel):
    ok: bool
    findings: list[CableFinding] = Field(description="To be done in this order.")
    fabric: CableCounts
    hosts: CableCounts = Field(description="Ports with a named host. A host that sends no LLDP is unknown.")
    unknown: list[str] = Field(description="The near ends of the cables of which nothing can be said.")
    missing: dict[str, str] = Field(description="Boxes that did not answer, and why.")
    warnings: list[str]


def check_cables(plan: Fabric, wanted: CableList, read: Answers[BoxState]) -> CableCheck:
    lost = {name: chips for name, state in read.found.items() if (chips := _lost_chips(plan, name, state))}
    blind = [name for name, chips in lost.items() if len(chips) == plan.boxes[name].platform.chips]
    read = Answers({name: state for name, state in read.found.items() if name not in blind}, read.missing)
    links = {
        Endpoint(box, port): link for box, state in read.found.items() for port, link in state.links.items()
    }
    plugs, one_way = fabric_plugs(plan, links, read.found)
    dead = _without_light(plan, plugs, read)
    off = {plan.topology.cable_end(end) for end, link in links.items() if link.state == "disabled"}
    off |= {end for box in (*dead, *blind) for end in plan.topology.cable_ends(box)}
    for cable in wanted.fabric:
        if not off.isdisjoint(cable):
            plugs.unknown.update(end for end in cable if end not in plugs.far)
    fabric = repair(wanted.fabric, plugs)
    roster = HostMap(wanted.hosts)
    judged, dark = _judge_hosts(roster, read.found)
    host_cables, plugged_hosts = host_plugs(roster, wanted.hosts, judged, dark)
    hosts = repair(host_cables, plugged_hosts)
    shared = {
        port: other for port, (verdict, other) in judged.items() if verdict is LldpMatch.SHARED and other
    }

    partial = dict(_partly_sound(plan, plugs, links, one_way))
    findings = [*map(_finding, fabric.steps), *_one_way(one_way, plugs), *partial.values()]
    findings += (_lost_chip(chip) for chips in lost.values() for chip in chips)
    findings += _unchecked([pair for pair in fabric.unknown if off.isdisjoint(pair)], dead, plan, read)
    findings += map(_finding, hosts.steps)
    findings += (_finding(shared_port(port, roster, speaker_name(other))) for port, other in shared.items())
    warnings = list(_warnings(plan, wanted, fabric.unlisted))
    if unsure := [str(port) for port, (verdict, _) in judged.items() if verdict is LldpMatch.UNSURE]:
        warnings.append(f"the right server is on {some(unsure)}, but {UNSURE_OF_NIC}")
    return CableCheck(
        ok=not findings,
        findings=findings,
        fabric=_counts(wanted.fabric, plugs, fabric.unknown, one_way | partial.keys()),
        hosts=_counts(host_cables, plugged_hosts, hosts.unknown, set(shared)),
        unknown=[str(near) for near, _ in (*fabric.unknown, *hosts.unknown)],
        missing=read.missing,
        warnings=warnings,
    )


def _without_light(plan: Fabric, plugs: Plugs, read: Answers[BoxState]) -> list[str]:
    """Boxes that do not answer and that no neighbour sees: their power is likelier at fault than cables."""
    return [box for box in read.missing if not any(end in plugs.far for end in plan.topology.cable_ends(box))]


def _one_way(rx_silent: set[Endpoint], plugs: Plugs) -> Iterator[CableFinding]:
    for end in sorted(rx_silent):
        far = plugs.far[end]
        yield CableFinding(
            kind="replace",
            ends=[str(end), str(far)],
            fix=f"replace the cable that is now between {end} and {far}, or its optics",
            text=f"{far} hears {end}, but {end} hears nothing",
        )


def _partly_sound(
    plan: Fabric, plugs: Plugs, links: Mapping[Endpoint, LinkReading], one_way: set[Endpoint]
) -> Iterator[tuple[Endpoint, CableFinding]]:
    """Cables that are plugged in, but of whose links some are dark, unheard or crossed."""
    topology = plan.topology
    for near, far in plugs.far.items() if topology.links_per_cage > 1 else ():
        if near > far or far in plugs.outside or near in plugs.outside or one_way & {near, far}:
            continue
        lanes = zip(topology.link_ends(near), topology.link_ends(far), strict=False)
        if bad := [one for one, other in lanes if _is_faulty(plan, links, one, other)]:
            names = ranges(end.port for end in topology.shortest(bad))
            fix = f"clean or replace the cable that is now between {near} and {far}, or its optics"
            text = f"its other links are sound, but not {near.box}:{names}"
            yield near, CableFinding(kind="replace", ends=[str(near), str(far)], fix=fix, text=text)


def _is_faulty(plan: Fabric, links: Mapping[Endpoint, LinkReading], one: Endpoint, other: Endpoint) -> bool:
    """Only if both ends report, and neither is shut. A blank box hears, but is not heard."""
    readings = links.get(one), links.get(other)
    if not all(each and each.state != "disabled" for each in readings):
        return False
    return any(
        not own.carrier or (heard_on(plan, own) != far and bool(theirs.expected_box or theirs.peer_box))
        for own, theirs, far in ((links[one], links[other], other), (links[other], links[one], one))
    )


def _lost_chips(plan: Fabric, name: str, state: BoxState) -> list[str]:
    """What a box says of a lost chip's links is history, if it says anything."""
    box = plan.boxes[name]
    if not state.sees_chip:
        return list(box.chips)
    if box.platform.chips == 1 or len(state.links) == box.platform.fabric_links:
        return []
    seen = {plan.topology.chip_of(Endpoint(name, port)).name for port in state.links}
    return [chip for chip in box.chips if chip not in seen]


def _lost_chip(chip: str) -> CableFinding:
    text = "its agent cannot reach it, so its links are unseen"
    return CableFinding(kind="unchecked", ends=[chip], fix=f"bring up {chip}, then check again", text=text)


def _unchecked(
    unknown: list[Pair], dead: list[str], plan: Fabric, read: Answers[BoxState]
) -> Iterator[CableFinding]:
    for box in dead:
        yield CableFinding(
            kind="unchecked",
            ends=[f"{box}:{port}" for port in plan.topology.cabled_peers(box)],
            fix=f"power on and provision {box}, then check again",
            text=f"no neighbour sees it, and it does not answer ({read.missing[box]})",
        )
    if unknown:
        boxes = dict.fromkeys(end.box for pair in unknown for end in pair)
        mute = [box for box in boxes if box not in read.found or not read.found[box].about.box]
        yield CableFinding(
            kind="unchecked",
            ends=[str(near) for near, _ in unknown],
            fix=f"bring up {some(mute or list(boxes))}, then check again",
            text=f"neither end of {counted(len(unknown), 'cable')} can tell where it leads",
        )


def _judge_hosts(
    roster: HostMap, states: Mapping[str, BoxState]
) -> tuple[dict[Endpoint, LldpCheck], set[Endpoint]]:
    """Each port on which someone speaks, and those that are enabled but dark."""
    judged, dark = {}, set()
    for box, state in states.items():
        for name, port in state.host_ports().items():
            end = Endpoint(box, name)
            if port.admin_status == "up" and port.oper_status != "up":
                dark.add(end)
            elif speakers := state.speakers(name):
                judged[end] = roster.judge(end, speakers)
    return judged, dark


def _finding(step: RepairStep) -> CableFinding:
    return CableFinding(kind=step.action, ends=list(step.ends), fix=step.fix, text=step.why)


def _counts(wanted: Sequence[Pair], plugs: Plugs, unknown: list[Pair], faulty: set[Endpoint]) -> CableCounts:
    right = sum(plugs.far.get(near) == far and faulty.isdisjoint((near, far)) for near, far in wanted)
    wrong = len(wanted) - right - len(unknown)
    return CableCounts(total=len(wanted), right=right, wrong=wrong, unknown=len(unknown))


def _warnings(plan: Fabric, wanted: CableList, unlisted: list[Pair]) -> Iterator[str]:
    if other := [str(lower) for lower, upper in wanted.fabric if plan.topology.peer(lower) != upper]:
        yield (
            f"the list differs from the intent at {some(other)}; boxes put a link in service only where it is"
            " cabled as the intent says"
        )
    if unlisted:
        ends = [str(near) for near, _ in unlisted]
        yield f"plugged in but not listed: {counted(len(ends), 'cable')}, at {some(ends)}"
    if wanted.ignored:
        yield f"left out: {counted(wanted.ignored, 'row')} about other cables"
