"""Compares what the boxes see on their ports with a cable list, and says how to put it right. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.fabric.cabling.cables import CableList
from ddcos.fabric.cabling.repair import Pair, Plugs, Step, repair
from ddcos.fabric.planner import Fabric
from ddcos.fabric.selectors import Endpoint
from ddcos.wording import counted, some
from ddcos_controller.telemetry.reading import Answers
from ddcos_controller.telemetry.state import BoxState, Link, Lldp

_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}")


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
    links = {
        Endpoint(box, port): link for box, state in read.found.items() for port, link in state.links.items()
    }
    plugs, one_way = _fabric_plugs(plan, links, read.found)
    dead = _without_light(plan, plugs, read)
    off = {end for end, link in links.items() if link.state == "disabled"}
    off |= {end for box in dead for end in _ends(plan, box)}
    for cable in wanted.fabric:
        if not off.isdisjoint(cable):
            plugs.unknown.update(end for end in cable if end not in plugs.far)
    fabric = repair(wanted.fabric, plugs)
    host_cables, host_plugs = _host_plugs(wanted.hosts, read.found)
    hosts = repair(host_cables, host_plugs)

    findings = [*map(_finding, fabric.steps), *_one_way(one_way, plugs)]
    findings += _unchecked([pair for pair in fabric.unknown if off.isdisjoint(pair)], dead, plan, read)
    findings += map(_finding, hosts.steps)
    warnings = list(_warnings(plan, wanted, fabric.unlisted))
    return CableCheck(
        ok=not findings,
        findings=findings,
        fabric=_counts(wanted.fabric, plugs, fabric.unknown, one_way),
        hosts=_counts(host_cables, host_plugs, hosts.unknown, set()),
        unknown=[str(near) for near, _ in (*fabric.unknown, *hosts.unknown)],
        missing=read.missing,
        warnings=warnings,
    )


def _ends(plan: Fabric, box: str) -> Iterator[Endpoint]:
    return (Endpoint(box, f"fab{link + 1}") for link in range(plan.boxes[box].platform.fabric_ports))


def _fabric_plugs(
    plan: Fabric, links: Mapping[Endpoint, Link], states: Mapping[str, BoxState]
) -> tuple[Plugs, set[Endpoint]]:
    """What is plugged in, and the ends that are heard but hear nothing. One end's word is enough."""
    claims = {
        end: Endpoint(plan.ids.box_name(link.peer_switch_id), link.peer_port)
        for end, link in links.items()
        if link.carrier and link.peer_switch_id is not None
    }
    plugs, deaf = Plugs(), set()
    for end, far in claims.items():
        far_link = links.get(far)
        if far.box not in plan.boxes:
            plugs.join(end, plugs.add_outside(str(far)))
        elif far != end and claims.get(far) == end:
            plugs.join(end, far)
        elif far not in claims and far not in plugs.far and (far_link is None or far_link.carrier):
            plugs.join(end, far)
            # A blank box has no id to be heard by.
            if far_link and states[end.box].about.box:
                deaf.add(far)
        else:
            plugs.join(end, plugs.add_outside(f"a second {far}"))
    plugs.unknown.update(end for end, link in links.items() if link.carrier and end not in plugs.far)
    for box in plan.boxes.keys() - states.keys():
        plugs.unknown.update(end for end in _ends(plan, box) if end not in plugs.far)
    return plugs, deaf


def _without_light(plan: Fabric, plugs: Plugs, read: Answers[BoxState]) -> list[str]:
    """Boxes that do not answer and that no neighbour sees: their power is likelier at fault than cables."""
    return [box for box in read.missing if not any(end in plugs.far for end in _ends(plan, box))]


def _one_way(deaf: set[Endpoint], plugs: Plugs) -> Iterator[CableFinding]:
    for end in sorted(deaf):
        far = plugs.far[end]
        yield CableFinding(
            kind="replace",
            ends=[str(end), str(far)],
            fix=f"replace the cable that is now between {end} and {far}, or its optics",
            text=f"{far} hears {end}, but {end} hears nothing",
        )


def _unchecked(
    unknown: list[Pair], dead: list[str], plan: Fabric, read: Answers[BoxState]
) -> Iterator[CableFinding]:
    for box in dead:
        yield CableFinding(
            kind="unchecked",
            ends=[f"{box}:{port}" for port in plan.topology.expected_peers(box)],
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


def _host_plugs(wanted: Mapping[Endpoint, str], states: Mapping[str, BoxState]) -> tuple[list[Pair], Plugs]:
    plugs = Plugs()
    cables = [(port, plugs.add_outside(host)) for port, host in wanted.items()]
    heard = {
        Endpoint(box, port): lldp
        for box, state in states.items()
        for port, lldp in state.lldp.items()
        if lldp.system_name
    }
    unclaimed: defaultdict[str, list[Endpoint]] = defaultdict(list)
    for port, host in cables:
        if port in heard and _is_host(wanted[port], heard[port]):
            plugs.join(port, host)
        else:
            unclaimed[_machine(wanted[port])].append(host)
    for port, lldp in heard.items():
        if port not in plugs.far:
            hosts = (each for each in unclaimed[_machine(lldp.system_name)] if each not in plugs.far)
            if found := next((each for each in hosts if _is_host(plugs.name(each), lldp)), None):
                plugs.join(port, found)
            elif port in wanted:
                plugs.join(port, plugs.add_outside(f"{lldp.system_name}:{lldp.port_id}"))
    for port, host in cables:
        state = states[port.box].ports.get(port.port) if port.box in states else None
        dark = state is not None and state.admin_status == "up" and state.oper_status != "up"
        plugs.unknown.update(end for end in ((host,) if dark else (port, host)) if end not in plugs.far)
    return cables, plugs


def _machine(name: str) -> str:
    """Without its NIC or its domain: a list says `gpu-001` where the host may say `gpu-001.example.net`."""
    return name.partition(":")[0].partition(".")[0].strip().lower()


def _is_host(wanted: str, heard: Lldp) -> bool:
    """A port id that is a MAC address, as lldpd sends by default, says nothing of the NIC's name."""
    nic, port_id = wanted.partition(":")[2].strip().lower(), heard.port_id.lower()
    same_nic = not nic or nic == port_id or bool(_MAC.fullmatch(port_id) and not _MAC.fullmatch(nic))
    return same_nic and _machine(wanted) == _machine(heard.system_name)


def _finding(step: Step) -> CableFinding:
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
