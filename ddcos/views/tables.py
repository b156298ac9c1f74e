"""Views of the chips' tables, as read back."""

from collections.abc import Callable, Iterator
from typing import Any

from ddcos.base.masks import mask_of, members
from ddcos.platform.ids import chip_name
from ddcos.sdk.tables import Table
from ddcos.views.graph import Graph, Sprays, by_links
from ddcos.views.readback import ChipDump, read_chips
from ddcos.views.rows import NeighborRow, RouteRow, Row, Shown, SprayRow
from ddcos.views.source import Source


async def reachability(source: Source) -> Shown[SprayRow]:
    read = await read_chips(source.connect, source.names, ())
    learners = [name for name, chip in read.found.items() if chip.learns]
    notes: list[str] = []
    derived: Sprays = {}
    if learners and source.plan:
        everyone = read if source.whole_fabric else await read_chips(source.connect, source.plan.boxes, ())
        planned = {name: chip for name, chip in everyone.found.items() if name in source.plan.boxes}
        derived = Graph.from_chips(source.plan, planned).derived
    elif learners:
        notes.append(
            "This chip learns reachability itself; only a controller with an intent can derive the table."
        )
    rows = [row for name, dump in read.found.items() for row in _spray_rows(name, dump, derived)]
    return Shown(items=rows, missing=read.missing, notes=notes)


def _spray_rows(box: str, dump: ChipDump, derived: Sprays) -> Iterator[SprayRow]:
    for index, identity in sorted(dump.tables.identity.items()):
        ids, layout = identity.plan, identity.plan.layout(identity.role)
        own = mask_of(link for link in dump.links if layout.on_chip(link)[0] == index + 1)
        table = (
            derived.get(chip_name(box, index + 1, layout.chips), {})
            if dump.learns
            else dump.tables.reachability
        )
        for links, ncps in by_links(
            {ncp: links & own for ncp, links in table.items() if links & own}
        ).items():
            yield SprayRow(
                box=box,
                chip=index + 1,
                destinations=[ids.box_name(ncp) for ncp in ncps],
                ports=layout.shortest(members(links)),
                source="derived" if dump.learns else "programmed",
            )


async def neighbors(source: Source) -> Shown[NeighborRow]:
    def row(entry: Any, **shared: Any) -> NeighborRow:
        return NeighborRow(address=entry.address, mac=entry.mac, encap_index=entry.encap_index, **shared)

    return await _blocks(source, Table.NEIGHBORS, row)


async def routes(source: Source) -> Shown[RouteRow]:
    return await _blocks(
        source, Table.ROUTES, lambda entry, **shared: RouteRow(prefix=entry.prefix, via=entry.via, **shared)
    )


async def _blocks(source: Source, table: Table, row: Callable[..., Row]) -> Shown[Row]:
    """Every NCP holds everyone's entries, so for the whole fabric each gives only its own."""
    read = await read_chips(source.connect, source.ncps, (Table.SYSTEM_PORTS, table))
    rows = [
        row(entry, box=name, tenant=entry.vrf or None, egress=egress, system_port=entry.system_port)
        for name, chip in read.found.items()
        for entry, egress in _entries(chip, table, source.whole_fabric)
    ]
    return Shown(items=rows, missing=read.missing)


def _entries(chip: ChipDump, table: Table, own_only: bool) -> Iterator[tuple[Any, str]]:
    identity = chip.tables.identity.get(0)
    if identity is None:
        return
    owners = {identity.switch_id} if own_only else {key.owner for key in chip.tables[table]}
    ends = {
        port.id: f"{identity.plan.box_name(key.owner)}:{port.name}"
        for key, block in chip.tables.system_ports.items()
        if key.owner in owners
        for port in block
    }
    for key in sorted(key for key in chip.tables[table] if key.owner in owners):
        for entry in chip.tables[table][key]:
            yield entry, ends.get(entry.system_port, f"system port {entry.system_port}")
