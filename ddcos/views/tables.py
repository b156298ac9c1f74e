"""Views of the chips' tables, as read back."""

from collections.abc import Iterator
from typing import Any

from ddcos.base.masks import mask_of, members
from ddcos.platform.ids import chip_name
from ddcos.sdk.tables import Table
from ddcos.views.graph import Graph, Sprays, by_links
from ddcos.views.readback import ChipDump, read_chips
from ddcos.views.rows import NeighborRow, Shown, SprayRow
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
    """Every NCP holds everyone's entries, so for the whole fabric each gives only its own."""
    read = await read_chips(source.connect, source.ncps, (Table.SYSTEM_PORTS, Table.NEIGHBORS))
    rows = []
    for name, chip in read.found.items():
        ends = port_names(chip, source.whole_fabric)
        rows += [
            NeighborRow(
                box=name,
                tenant=each.vrf or None,
                address=each.address,
                mac=each.mac,
                egress=ends.get(each.system_port, f"system port {each.system_port}"),
                system_port=each.system_port,
                encap_index=each.encap_index,
            )
            for _, block in _blocks(chip, Table.NEIGHBORS, source.whole_fabric)
            for each in block
        ]
    return Shown(items=rows, missing=read.missing)


def port_names(chip: ChipDump, own_only: bool) -> dict[int, str]:
    """Each system port as an endpoint."""
    blocks = _blocks(chip, Table.SYSTEM_PORTS, own_only)
    return {port.id: f"{owner}:{port.name}" for owner, block in blocks for port in block}


def _blocks(chip: ChipDump, table: Table, own_only: bool) -> Iterator[tuple[str, tuple[Any, ...]]]:
    if identity := chip.tables.identity.get(0):
        for key in sorted(chip.tables[table]):
            if key.owner == identity.switch_id or not own_only:
                yield identity.plan.box_name(key.owner), chip.tables[table][key]
