"""Looks at the fabric afresh, and waits until the chips have acted on a drain or on its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ddcos import readback
from ddcos.fabric.ids import Role
from ddcos.fabric.planner import Fabric
from ddcos.fabric.selectors import Endpoint
from ddcos.gnmi.client import GnmiClient
from ddcos.sdk.chip import Capability
from ddcos.sdk.tables import FabricLink, Table
from ddcos.wording import some
from ddcos_controller.operations.forecast import expected_sprays
from ddcos_controller.operations.graph import Graph, link_names
from ddcos_controller.telemetry.collector import Contact
from ddcos_controller.telemetry.reading import Connect, ask, read_states
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.state import IDENTITY, LINKS, Link
from ddcos_controller.telemetry.view import UP

_POLL_S = 0.2
_SLOWEST_POLL_S = 2.0
_PASSING = frozenset({"drained", "waiting", "damped"})
"""States that a sound link goes through on its way back into service."""


@dataclass(frozen=True, slots=True)
class Survey:
    graph: Graph
    """The links in service, less those that the plan drains, whether or not their boxes know it yet."""
    balanced: bool
    links: Mapping[Endpoint, Link]
    """At both ends of each cable, what its first-stage NCF says of it."""
    unseen: Sequence[str] = ()
    """NCPs that may be forwarding although no link of theirs is known to be in service."""

    @property
    def blind_spot(self) -> str | None:
        return f"nothing is known of the links of {some(self.unseen)}" if self.unseen else None


def may_answer(telemetry: Telemetry, name: str) -> bool:
    """A box that has not been tried yet, as after the controller's start, is worth asking."""
    box = telemetry.view.boxes.get(name)
    return box is not None and (box.live or box.contact is Contact.CONNECTING)


async def survey(telemetry: Telemetry, plan: Fabric, also: Collection[str] = ()) -> Survey:
    """Every cable has one end at a first-stage NCF, so those are read; the streams stand in for the silent.

    `also` are asked even if their streams are down, as they are just after a restart.
    """
    ncfs = [name for name, box in plan.boxes.items() if box.role is Role.NCF]
    asked = [name for name in ncfs if name in also or may_answer(telemetry, name)]
    read = await read_states(telemetry.connect, asked, *IDENTITY, *LINKS)
    view = telemetry.view
    far: dict[str, dict[int, tuple[str, int]]] = {name: {} for name in plan.boxes}
    links: dict[Endpoint, Link] = {}
    for name in ncfs:
        for port, peer in plan.topology.expected_peers(name).items():
            end = Endpoint(name, port)
            if link := read.found[name].links.get(port) if name in read.found else view.link(peer):
                links[end] = links[peer] = link
                if link.state == UP:
                    far[name][end.link], far[peer.box][peer.link] = (peer.box, peer.link), (name, end.link)
    known = [state.about.capability for state in {**view.live, **read.found}.values() if state.about.platform]
    balanced = all(Capability.PROGRAMMED_REACHABILITY in each for each in known)
    unseen = [
        box.name
        for box in plan.topology.ncps
        if not (far[box.name] or box.name in plan.drained_boxes)
        and any(end not in links for end in cabled_ends(plan, [box.name]))
    ]
    return Survey(Graph(plan, far).without(plan.drained_boxes, plan.drained_links), balanced, links, unseen)


def cabled_ends(plan: Fabric, boxes: Iterable[str]) -> list[Endpoint]:
    return [Endpoint(box, port) for box in boxes for port in plan.topology.expected_peers(box)]


async def until_none(problems: Callable[[], Awaitable[list[str]]], timeout_s: float) -> list[str]:
    """Asks until there is no problem, and gives those that are left when the time is up."""
    began = time.monotonic()
    while (found := await problems()) and (waited_s := time.monotonic() - began) < timeout_s:
        # Asking may read every box, and a reboot takes minutes: the longer the wait, the less often.
        await asyncio.sleep(min(max(_POLL_S, waited_s / 5), _SLOWEST_POLL_S, timeout_s - waited_s))
    return found


async def read_table(client: GnmiClient, table: Table) -> dict[Any, Any]:
    packed = await client.get(f"/ddcos-chip:tables/table[name={table}]/packed")
    return readback.unpack_table(table, packed) if packed else {}


async def still_carrying(connect: Connect, ends: Collection[Endpoint]) -> list[str]:
    """The ends that their own chips have not isolated."""
    boxes = dict.fromkeys(end.box for end in ends)
    read = await ask(connect, boxes, lambda _, client: read_table(client, Table.FABRIC_LINKS))
    open_links = dict.fromkeys(read.found, 0)
    for end in ends:
        if end.box in read.found and not read.found[end.box].get(end.link, FabricLink()).isolated:
            open_links[end.box] |= 1 << end.link
    problems = [
        f"{box}:{link_names(links)} may still carry cells" for box, links in open_links.items() if links
    ]
    return problems + [f"{box} does not answer: {why}" for box, why in read.missing.items()]


async def not_yet_used(
    telemetry: Telemetry, plan: Fabric, ends: Collection[Endpoint], required: Collection[Endpoint] = ()
) -> list[str]:
    """Why these ends' cables do not carry their share: one is out of service, or a table lacks a link.

    A cable with a fault is not waited for, unless its end is `required`.
    """
    own = {end.box for end in ends}
    now = await survey(telemetry, plan, own)
    problems = []
    for end in ends:
        link = now.links.get(end)
        if end.link not in now.graph.far[end.box] and (end in required or (link and link.state in _PASSING)):
            problems.append(f"{end} is {link.state}: {link.reason}" if link else f"{end} is not reported")
    if problems or not now.balanced:
        return problems
    boxes = [name for name in plan.boxes if name in own or may_answer(telemetry, name)]
    read = await ask(telemetry.connect, boxes, lambda _, client: read_table(client, Table.REACHABILITY))
    expected = await asyncio.to_thread(expected_sprays, now.graph, True)
    for name, table in read.found.items():
        for destination, links in expected[name].items():
            if lacking := links & ~table.get(destination, 0):
                ncp = plan.ids.box_name(destination)
                problems.append(f"{name} does not spray over {link_names(lacking)} towards {ncp}")
                break
    return problems
