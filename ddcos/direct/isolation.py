"""The leaf that drains, and the wait until chips have isolated what it names."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from ddcos import readback
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.gnmi.client import GnmiClient
from ddcos.sdk.tables import FabricLink, Table
from ddcos.views.graph import link_names
from ddcos.views.reading import Connect, ask

_POLL_S = 0.2
_SLOWEST_POLL_S = 2.0


def drained_leaf(target: str) -> str:
    """The configuration leaf that drains `BOX` or `BOX:PORT`, on that box."""
    port = target.partition(":")[2]
    link = f"/ietf-interfaces:interfaces/interface[name={port}]/ddcos-fabric:fabric-link"
    return f"{link if port else '/ddcos-fabric:fabric'}/drained"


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
