"""From a cable list's file to the pairs of ends in it: ours, NetBox's formats, or `topology.dot`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ddcos.base.errors import BadInput
from ddcos.fabric.cabling.dot import is_dot, read_edges
from ddcos.sheets import Column, Row, decode, read_table
from ddcos.sheets.workbook import is_workbook

_SIDES = {"a": ("from", "source", "local"), "b": ("to", "destination", "remote")}
_STATUS = Column("status", required=False)
_CONNECTED = {"status": "connected"}
_ITEM = re.compile(r"(?>\([^()]*+\)|[^,])++")
_CIRCUIT = re.compile(r"(.+): Termination [AZ]")


class End(NamedTuple):
    """As the file has it, tags and labels included."""

    device: str
    port: str
    site: str = ""
    kind: str = ""
    """NetBox's type of termination, such as `dcim.frontport`, which only its import format has."""


class Strand(NamedTuple):
    """A cable, or one leg of a fan-out cable."""

    a: End
    b: End
    row: Row
    leg: int | None = None
    """From 0. The order of the legs is not always that of the wiring."""


def _split_columns(side: str) -> tuple[Column, ...]:
    def headings(*nouns: str) -> tuple[str, ...]:
        words = (side, f"side {side}", *_SIDES[side])
        return tuple(
            text for noun in nouns for word in words for text in (f"{word} {noun}", f"{noun} {word}")
        )

    return (
        Column(f"{side}_box", (*headings("box", "device", "switch"), f"side {side}")),
        Column(f"{side}_port", headings("port", "name", "termination", "interface")),
        Column(f"{side}_site", headings("site"), required=False),
        Column(f"side_{side}_type", required=False),
    )


_SPLIT = (*_split_columns("a"), *_split_columns("b"), _STATUS)
_JOINED = (
    *(
        Column(side, (f"end {side}", f"{side} end", f"side {side}", f"termination {side}", *words))
        for side, words in _SIDES.items()
    ),
    _STATUS,
)
_TRACED = (Column("device"), Column("interface", ("name",)), Column("connection"))
"""NetBox's interfaces and interface connections, where it has followed each cable to its end."""


def read_strands(data: bytes, name: str) -> list[Strand]:
    if not is_workbook(data) and is_dot(text := decode(data, name)):
        return [Strand(_end(row, "a"), _end(row, "b"), row) for row in read_edges(text, name)]
    layout, rows = read_table(data, name, _SPLIT, _JOINED, _TRACED)
    if layout == 0:
        return [strand for row in rows for strand in _strands(_ends(row, "a"), _ends(row, "b"), row)]
    if layout == 1:
        cells = (row.cells[side] for row in rows for side in "ab")
        if rows and not any(":" in cell and not _CIRCUIT.fullmatch(cell) for cell in cells):
            raise BadInput(f"{name}: names ports but no devices; add the columns Device A and Device B")
        return [Strand(_halves(row.cells["a"], ":"), _halves(row.cells["b"], ":"), row) for row in rows]
    return [
        strand
        for row in rows
        if (far := [_halves(each, " > ") for each in _items(row.cells["connection"]) if " > " in each])
        for strand in _strands(
            [End(row.cells["device"], row.cells["interface"])], far, row._replace(cells=_CONNECTED)
        )
    ]


def _halves(text: str, separator: str) -> End:
    device, _, port = text.partition(separator)
    return End(device.strip(), port.strip())


def _items(cell: str) -> list[str]:
    return [item.strip() for item in _ITEM.findall(cell)] if "," in cell else [cell]


def _end(row: Row, side: str) -> End:
    keys = (f"{side}_box", f"{side}_port", f"{side}_site", f"side_{side}_type")
    end = End(*(row.cells.get(key, "") for key in keys))
    if not end.device and (circuit := _CIRCUIT.fullmatch(end.port)):
        return End(f"circuit {circuit[1]}", "termination", kind="circuits.circuittermination")
    return end


def _ends(row: Row, side: str) -> list[End]:
    """NetBox joins the terminations of a fan-out cable with commas, and likewise their devices and sites."""
    whole = _end(row, side)
    if len(ports := _items(whole.port)) < 2:
        return [whole]
    devices, sites = (
        items if len(items := _items(cell)) == len(ports) else [cell] * len(ports)
        for cell in (whole.device, whole.site)
    )
    return [End(*each, whole.kind) for each in zip(devices, ports, sites, strict=True)]


def _strands(a: list[End], b: list[End], row: Row) -> Iterator[Strand]:
    count = max(len(a), len(b))
    for leg in range(count):
        yield Strand(a[leg * len(a) // count], b[leg * len(b) // count], row, leg if count > 1 else None)
