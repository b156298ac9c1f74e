"""Reads a list of serials, which may be the inventory of a whole site, and picks out the fabric's boxes."""

from collections.abc import Sequence

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, some
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.sites import may_be_box, own_site, without_tag
from ddcos.platform.ids import Slot
from ddcos.sheets import Column, Row, read_table

MAX_SERIALS = 4096

_COLUMNS = (
    Column("serial", ("serial number", "serial no", "sn", "service tag"), identifier=True),
    Column("name", ("box", "box name", "hostname", "device name", "device")),
    Column("site", required=False),
    Column("status", required=False),
)
_NO_SERIAL = {"", "-", "?", "n/a", "na", "none", "null", "tbd", "unknown"}


def read_serials(data: bytes, source: str) -> list[Row]:
    def matters(row: Row) -> bool:
        """A spreadsheet's error, such as `#REF!`, may stand where a box's name did."""
        return may_be_box(_name(row)) or _name(row).startswith("#")

    rows = read_table(data, source, _COLUMNS, matters=matters).rows
    if not rows:
        raise BadInput(f"{source} has a header but no serials; add a row for each box")
    return rows


def own_rows(
    rows: Sequence[Row], source: str, plan: Fabric | None, site: str | None
) -> tuple[list[Row], list[str]]:
    """The rows to import, as a serial and a name, and what was left out.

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
        serial = "" if row.cells["serial"].lower() in _NO_SERIAL else row.cells["serial"]
        if not Slot.parse(name.lower()) and (is_inventory or (name and not may_be_box(name))):
            others.append(name or row.place)
        elif is_inventory and plan and not box:
            unplanned.append(name)
        elif is_inventory and not serial:
            bare.append(name)
        else:
            own.append(Row(row.place, {"serial": serial, "name": name}))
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
    return own, warnings


def _name(row: Row) -> str:
    return without_tag(row.cells["name"])
