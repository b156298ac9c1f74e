"""Reads a list of serials, which may be the inventory of a whole site, and picks out the fabric's boxes."""

from collections.abc import Sequence
from typing import NamedTuple

from ddcos.base.errors import BadInput
from ddcos.base.hostnames import Hostnames
from ddcos.base.wording import counted, some
from ddcos.fabric.plan.nameplates import Nameplate
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.sites import may_be_box, own_site, without_tag
from ddcos.platform.ids import Slot
from ddcos.sheets import Column, Row, read_table

MAX_SERIALS = 4096

_NAMES = ("slot", "name", "hostname")
"""The first of these that holds a box says which box a row is about."""
_COLUMNS = (
    Column("serial", ("serial number", "serial no", "sn", "service tag"), identifier=True),
    Column("slot", ("box", "box name"), required=False),
    Column("name", ("device name", "device"), required=False),
    Column("hostname", required=False),
    Column("rack", ("rack name",), required=False),
    Column("rack_unit", ("position", "ru", "u"), required=False),
    Column("management_address", ("management ip", "mgmt ip", "oob ip", "ip address", "primary ipv4"), False),
    Column("site", required=False),
    Column("status", required=False),
)
_LAYOUTS = [
    [column._replace(required=True) if column.name == needed else column for column in _COLUMNS]
    for needed in ("name", "slot", "hostname")
]
_BLANK = {"", "-", "—", "?", "n/a", "na", "none", "null", "tbd", "unknown"}


class SerialList(NamedTuple):
    rows: list[Row]
    """Each has a `serial`, a slot as its `name`, and those fields of a nameplate that the list gives."""
    warnings: list[str]
    is_inventory: bool


def read_serials(data: bytes, source: str, names: Hostnames) -> list[Row]:
    """Each row's `name` is its slot, if it has one."""

    def matters(row: Row) -> bool:
        """A spreadsheet's error, such as `#REF!`, may stand where a box's name did."""
        name = _by_slot(row, names).cells["name"]
        return may_be_box(name) or name.startswith("#")

    rows = read_table(data, source, *_LAYOUTS, matters=matters).rows
    if not rows:
        raise BadInput(f"{source} has a header but no serials; add a row for each box")
    return [_by_slot(row, names) for row in rows]


def _by_slot(row: Row, names: Hostnames) -> Row:
    given = [without_tag(row.cells[column]) for column in _NAMES]
    boxes = (place for place, name in enumerate(given) if may_be_box(names.slot(name)) or name[:1] == "#")
    place = next(boxes, None)
    if place is None:
        return Row(row.place, {**row.cells, "name": given[1] or given[2] or given[0]})
    slot = names.slot(given[place]) if Slot.parse(names.slot(given[place])) else given[place]
    # A name beside the slot is the host name, unless it is one that the box has already.
    hostname = next((name for name in reversed(given[place + 1 :]) if name), "")
    return Row(
        row.place, {**row.cells, "name": slot, "hostname": "" if names.slot(hostname) == slot else hostname}
    )


def own_rows(rows: Sequence[Row], source: str, plan: Fabric | None, site: str | None) -> SerialList:
    """The rows to import, and what was left out.

    In a list made for this fabric, a box with no serial or no slot is a mistake, so its row is kept to be
    refused. In an inventory, known by its status column or by being mostly of other devices, it is usual.
    """
    site = own_site(
        ((_name(row), row.cells["site"]) for row in rows), site, plan.name if plan else "", source
    )
    here = [row for row in rows if site is None or row.cells["site"] in ("", site)]
    foreign = sum(bool(name) and not may_be_box(name) for name in map(_name, rows))
    is_inventory = 2 * foreign > len(rows) or any(row.cells["status"] for row in rows)
    own, others, bare, unplanned = [], [], [], []
    for row in here:
        box = plan and plan.topology.find_box(_name(row))
        name = box.name if box else _name(row)
        serial = "" if row.cells["serial"].lower() in _BLANK else row.cells["serial"]
        if not Slot.parse(name.lower()) and (is_inventory or (name and not may_be_box(name))):
            others.append(name or row.place)
        elif is_inventory and plan and not box:
            unplanned.append(name)
        elif is_inventory and not serial:
            bare.append(name)
        else:
            plate = {key: row.cells[key] for key in Nameplate._fields if row.cells[key].lower() not in _BLANK}
            own.append(Row(row.place, {"serial": serial, "name": name} | plate))
    notes = (
        (bare, f"{some(bare)}, with no serial"),
        (unplanned, f"{some(unplanned)}, which the intent lacks; --ahead takes such boxes too"),
        (others, f"{counted(len(others), 'other device')}: {some(others)}"),
        (len(rows) - len(here), f"{counted(len(rows) - len(here), 'row')} of other sites"),
    )
    warnings = [f"left out: {note}" for any_left, note in notes if any_left]
    if not own:
        raise BadInput(f"{source} has no serial of a box such as ncp-1-1; {'; '.join(warnings)}")
    if len(own) > MAX_SERIALS:
        raise BadInput(f"{source} has {len(own):,} boxes; the limit is {MAX_SERIALS:,}")
    return SerialList(own, warnings, is_inventory)


def _name(row: Row) -> str:
    return row.cells["name"]
