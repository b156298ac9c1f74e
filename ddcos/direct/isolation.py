"""The leaf that drains, and the wait until chips have isolated what it names."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any

from ddcos import readback
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.gnmi.client import GnmiClient
from ddcos.models import FABRIC_PORT_TYPE
from ddcos.platform.port_names import FabricLayout
from ddcos.sdk.tables import FabricLink, Table
from ddcos.views.links import naming_of
from ddcos.views.reading import Connect, ask, bare

_INTERFACE = "/ietf-interfaces:interfaces/interface[name={}]"
_POLL_S = 0.2
_SLOWEST_POLL_S = 2.0


def drained_leaf(target: str) -> str:
    """The configuration leaf that drains `BOX` or `BOX:PORT`, on that box."""
    port = target.partition(":")[2]
    link = f"{_INTERFACE.format(port)}/ddcos-fabric:fabric-link"
    return f"{link if port else '/ddcos-fabric:fabric'}/drained"


async def drained_ports(client: GnmiClient) -> list[str]:
    """The cages, halves and links that a box's own configuration drains."""
    leaves = await client.get_all([drained_leaf(":*")], data_type="config")
    return [path.key_values[0] for path, drained in leaves.items() if drained]


def port_drains(ports: Iterable[str]) -> list[tuple[str, Any]]:
    """The updates that drain these. A half or a link may have no entry yet."""
    return [
        update
        for port in ports
        for update in (
            (f"{_INTERFACE.format(port)}/type", FABRIC_PORT_TYPE),
            (drained_leaf(f":{port}"), True),
        )
    ]


async def undrain_links(
    client: GnmiClient, layout: FabricLayout, links: set[int], dry_run: bool
) -> list[str]:
    """Gives those that were drained. What else a drained cage or half holds stays drained."""
    found = [port for port in await drained_ports(client) if links.intersection(layout.links(port))]
    covered = {link for port in found for link in layout.links(port)}
    if found and not dry_run:
        deletes = [await _drain_alone(client, port) for port in found]
        await client.set(delete=deletes, update=port_drains(layout.shortest(covered - links)))
    return layout.shortest(covered.intersection(links))


async def _drain_alone(client: GnmiClient, port: str) -> str:
    """The leaf, or the entry of a half or a link if that was made for it."""
    entry = bare(await client.get(_INTERFACE.format(port), data_type="config") or {})
    only = entry.keys() <= {"name", "type", "fabric-link"} and len(entry.get("fabric-link", ())) == 1
    return _INTERFACE.format(port) if only and not port[3:].isdecimal() else drained_leaf(f":{port}")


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
    layout = naming_of(end.port for end in ends)
    problems = [
        f"{box}:{layout.text(links)} may still carry cells" for box, links in open_links.items() if links
    ]
    return problems + [f"{box} does not answer: {why}" for box, why in read.missing.items()]


async def still_shunned(connect: Connect, ncps: Iterable[str]) -> list[str]:
    """Those that keep other NCPs off their next hops. An older release does not say, and is passed over."""
    read = await ask(connect, ncps, lambda _, client: client.get("/ddcos-rib:rib/shunned", data_type="state"))
    return [f"other NCPs do not route by {box} yet" for box, shunned in read.found.items() if shunned]
