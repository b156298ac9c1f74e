"""Reads a cable list: ours, NetBox's import and export formats, or `topology.dot`."""

import re

from ddcos.errors import BadInput
from ddcos.fabric.cabling.cables import CableList
from ddcos.fabric.cabling.dot import is_dot, read_edges
from ddcos.fabric.ids import Slot
from ddcos.fabric.planner import Fabric
from ddcos.fabric.problems import Malformed
from ddcos.fabric.selectors import Endpoint
from ddcos.fabric.topology import Cable
from ddcos.sheets import Column, Row, decode, read_table, refuse_rows
from ddcos.sheets.workbook import is_workbook
from ddcos.wording import quoted

_SIDES = {"a": ("from", "source", "local"), "b": ("to", "destination", "remote")}
_STATUS = Column("status", required=False)
_FOREIGN_PORT = re.compile(
    r"(mgmt|management|ma[0-9]|eth0$|con|serial|ps|power|usb|bmc|ipmi).*", re.IGNORECASE
)
_LABEL = re.compile(r" \(.*\)$")
"""NetBox shows an interface that has a label as `fab1 (label)`."""


def _split_columns(side: str) -> tuple[Column, Column]:
    def headings(*nouns: str) -> tuple[str, ...]:
        words = (side, f"side {side}", *_SIDES[side])
        return tuple(
            text for noun in nouns for word in words for text in (f"{word} {noun}", f"{noun} {word}")
        )

    return (
        Column(f"{side}_box", (*headings("box", "device", "switch"), f"side {side}")),
        Column(f"{side}_port", headings("port", "name", "termination", "interface")),
    )


_SPLIT = (*_split_columns("a"), *_split_columns("b"), _STATUS)
_JOINED = (
    *(
        Column(side, (f"end {side}", f"{side} end", f"side {side}", f"termination {side}", *words))
        for side, words in _SIDES.items()
    ),
    _STATUS,
)


def read_cables(data: bytes, name: str, fabric: Fabric) -> CableList:
    """Raises `BadInput` that names the bad rows. `fabric` says which boxes and ports exist."""
    reader, problems = _Reader(fabric), []
    for row in _rows(data, name):
        try:
            reader.add(row)
        except Malformed as problem:
            problems.append((row, problem.reason))
    refuse_rows(problems)
    if not (reader.cables.fabric or reader.cables.hosts):
        example = fabric.topology.ncps[0].name
        raise BadInput(f"{name}: lists no cable of this fabric; its boxes have names such as {example}")
    return reader.cables


def _rows(data: bytes, name: str) -> list[Row]:
    if not is_workbook(data) and is_dot(text := decode(data, name)):
        return list(read_edges(text, name))
    layout, rows = read_table(data, name, _SPLIT, _JOINED)
    if layout == 0:
        return rows
    if rows and not any(":" in row.cells["a"] + row.cells["b"] for row in rows):
        raise BadInput(f"{name}: names ports but no devices; add the columns Device A and Device B")
    return [Row(row.place, {**row.cells, **_halves(row, "a"), **_halves(row, "b")}) for row in rows]


def _halves(row: Row, side: str) -> dict[str, str]:
    box, _, port = row.cells[side].partition(":")
    return {f"{side}_box": box.strip(), f"{side}_port": port.strip()}


class _Reader:
    def __init__(self, fabric: Fabric) -> None:
        self.cables = CableList()
        self._fabric = fabric
        self._taken: dict[Endpoint, tuple[str, Row]] = {}

    def add(self, row: Row) -> None:
        ends = [
            Endpoint(row.cells[f"{side}_box"], _LABEL.sub("", row.cells[f"{side}_port"])) for side in "ab"
        ]
        ours = [end for end in ends if Slot.parse(end.box.lower()) or end.port.lower().startswith("fab")]
        status = row.cells.get("status", "").lower()
        if any(end.port and not end.box for end in ends):
            raise Malformed("an end lacks its box; fill in both ends")
        not_yet = status == "planned" and any(end.box.lower() not in self._fabric.boxes for end in ours)
        if not_yet or status == "decommissioning" or all(_FOREIGN_PORT.fullmatch(end.port) for end in ours):
            self.cables.ignored += 1
            return
        if not all(end.box for end in ends) or not all(end.port for end in ours):
            raise Malformed("an end lacks its box or its port; fill in both ends")
        found = [self._fabric.endpoint(str(end)) for end in ours]
        if len(found) == 2 and all(end.is_fabric for end in found):
            self._add_fabric(row, *sorted(found, key=lambda end: self._fabric.boxes[end.box].switch_id))
        elif len(found) == 1 and not found[0].is_fabric:
            host = str(ends[1] if ends[0] is ours[0] else ends[0]).removesuffix(":")
            if self._claim(found[0], host, row):
                self.cables.hosts[found[0]] = host
        else:
            joined = " to ".join(quoted(end) for end in ends)
            raise Malformed(
                f"no cable can join {joined}; a fab port goes to a fab port, an eth port to a host"
            )

    def _add_fabric(self, row: Row, lower: Endpoint, upper: Endpoint) -> None:
        if lower == upper:
            raise Malformed(f"both ends are {lower}; correct one")
        if self._claim(lower, str(upper), row) & self._claim(upper, str(lower), row):
            self.cables.fabric.append(Cable(lower, upper))

    def _claim(self, end: Endpoint, far: str, row: Row) -> bool:
        """False for a cable that is listed twice, as it is in a list that has a row for every port."""
        earlier, first = self._taken.setdefault(end, (far, row))
        if earlier.lower() != far.lower():
            raise Malformed(
                f"{end} already goes to {quoted(earlier)} ({first.place}); correct one of the rows"
            )
        return first is row
