"""Looks at the fabric afresh, and waits until the chips have acted on a drain or on its end."""

import asyncio
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ddcos.base.wording import some
from ddcos.direct.isolation import drained_leaf, drained_ports, read_table
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.platform.ids import Role
from ddcos.sdk.chip import Capability
from ddcos.sdk.tables import Table
from ddcos.views.graph import Graph
from ddcos.views.reading import ask, read_state, read_states
from ddcos.views.state import ALARMS, IDENTITY, LINKS, UP, BoxState, LinkReading
from ddcos_controller.assurance.forecast import expected_sprays
from ddcos_controller.telemetry.collector import StreamState
from ddcos_controller.telemetry.service import Telemetry

_PASSING = frozenset({"drained", "waiting", "damped", UP})
"""States that a sound link goes through on its way back into service."""


@dataclass(frozen=True, slots=True)
class Survey:
    graph: Graph
    """The links in service, less those that the plan drains, whether or not their boxes know it yet."""
    balanced: bool
    links: Mapping[Endpoint, LinkReading]
    """At both ends of each link, what its first-stage NCF says of it, unless the other end knows worse."""
    unseen: Sequence[str] = ()
    """NCPs that may be forwarding although no link of theirs is known to be in service."""

    @property
    def blind_spot(self) -> str | None:
        return f"nothing is known of the links of {some(self.unseen)}" if self.unseen else None


def may_answer(telemetry: Telemetry, name: str) -> bool:
    """A box that has not been tried yet, as after the controller's start, is worth asking."""
    box = telemetry.view.boxes.get(name)
    return box is not None and (box.live or box.contact is StreamState.CONNECTING)


async def survey(telemetry: Telemetry, plan: Fabric, also: Collection[str] = ()) -> Survey:
    """Every link has one end at a first-stage NCF, so those are read; the streams stand in for the silent.

    `also` are asked even if their streams are down, as they are just after a restart.
    """
    ncfs = [name for name, box in plan.boxes.items() if box.role is Role.NCF]
    asked = [name for name in ncfs if name in also or may_answer(telemetry, name)]
    read = await read_states(telemetry.connect, asked, *IDENTITY, *LINKS)
    view = telemetry.view
    known = [state.about.capability for state in {**view.live, **read.found}.values() if state.about.platform]
    balanced = all(Capability.PROGRAMMED_REACHABILITY in each for each in known)
    # Where chips learn, an end may not know that the other has isolated the link.
    others = [] if balanced else [name for name in plan.boxes if name not in ncfs]
    asked = [name for name in others if name in also or may_answer(telemetry, name)]
    far_ends = (await read_states(telemetry.connect, asked, *LINKS)).found
    links: dict[Endpoint, LinkReading] = {}
    working = []
    for name in ncfs:
        own = read.found[name].links if name in read.found else {}
        for port, peer in plan.topology.expected_peers(name).items():
            if link := own.get(port) or (
                far_ends[peer.box].links.get(peer.port) if peer.box in far_ends else view.link(peer)
            ):
                if link.state == UP and peer.box in far_ends:
                    link = far_ends[peer.box].links.get(peer.port, link)
                links[end := Endpoint(name, port)] = links[peer] = link
                if link.state == UP:
                    working.append((end, peer))
    graph = Graph.of(plan, working)
    unseen = [
        box.name
        for box in plan.topology.ncps
        if not (graph.far[box.name] or box.name in plan.drained_boxes)
        and any(end not in links for end in cabled_ends(plan, [box.name]))
    ]
    return Survey(graph.without(plan.drained_boxes, plan.drained_links), balanced, links, unseen)


def cabled_ends(plan: Fabric, boxes: Iterable[str]) -> list[Endpoint]:
    return [Endpoint(box, port) for box in boxes for port in plan.topology.expected_peers(box)]


async def read_drains(plan: Fabric, box: str, client: GnmiClient) -> set[str]:
    """The `BOX` and each `BOX:LINK` that the box's own configuration drains, whoever put that there."""
    ports = (Endpoint(box, port) for port in await drained_ports(client))
    found = {str(link) for port in ports for link in plan.topology.link_ends(port)}
    return found | {box} if await client.get(drained_leaf(box), data_type="config") else found


def drained_by(plan: Fabric, drains: Container[str], end: Endpoint) -> str | None:
    """Which of these boxes and ends keeps this end's cable out of service."""
    names = (name for each in (end, plan.topology.peer(end)) if each for name in (each.box, str(each)))
    return next((name for name in names if name in drains), None)


def boxes_at(plan: Fabric, ends: Iterable[Endpoint]) -> list[str]:
    """The boxes at both ends of these cables."""
    return list(dict.fromkeys(each.box for end in ends for each in (end, plan.topology.peer(end)) if each))


async def not_yet_used(
    telemetry: Telemetry, plan: Fabric, ends: Collection[Endpoint], required: Collection[Endpoint] = ()
) -> list[str]:
    """Why these ends' cables do not carry their share: one is out of service, or a table lacks a link.

    A cable that is drained on either box is not waited for, nor one with a fault, unless it is `required`.
    """
    own = {end.box for end in ends}
    now = await survey(telemetry, plan, own)
    out = [end for end in ends if not now.graph.in_service(end)]
    problems = [
        f"{end} is {link.state}: {link.reason}" if (link := now.links.get(end)) else f"{end} is not reported"
        for end in await _returning(telemetry, plan, out, required)
    ]
    if problems or not now.balanced:
        return problems
    boxes = [name for name in plan.boxes if name in own or may_answer(telemetry, name)]
    read = await ask(telemetry.connect, boxes, lambda _, client: read_table(client, Table.REACHABILITY))
    expected = await asyncio.to_thread(expected_sprays, now.graph, True)
    for name, chip in plan.topology.chips.items():
        table = read.found.get(chip.box.name)
        for destination, links in expected[name].items() if table is not None else ():
            if lacking := links & ~(table or {}).get(destination, 0):
                ncp = plan.ids.box_name(destination)
                problems.append(f"{name} does not spray over {chip.box.layout.text(lacking)} towards {ncp}")
                break
    return problems


async def _returning(
    telemetry: Telemetry, plan: Fabric, ends: Sequence[Endpoint], required: Collection[Endpoint]
) -> list[Endpoint]:
    """Those of these ends that are due back in service. The reason that one is not may lie at either end."""

    async def examine(box: str, client: GnmiClient) -> tuple[set[str], BoxState]:
        return await read_drains(plan, box, client), await read_state(client, (*LINKS, *ALARMS))

    own = {end.box for end in ends}
    boxes = [box for box in boxes_at(plan, ends) if box in own or may_answer(telemetry, box)]
    read = (await ask(telemetry.connect, boxes, examine)).found
    drains = {name for found, _ in read.values() for name in found}
    alarmed = {resource for _, state in read.values() for _, resource in state.alarms}

    def sound(end: Endpoint | None) -> bool:
        link = read[end.box][1].links.get(end.port) if end and end.box in read else None
        return link is not None and link.state in _PASSING and str(end) not in alarmed

    return [
        end
        for end in ends
        if not drained_by(plan, drains, end)
        and (end in required or (sound(end) and sound(plan.topology.peer(end))))
    ]
