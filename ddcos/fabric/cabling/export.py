"""Writes a fabric's cables for people (CSV, xlsx), for NetBox's bulk import, and for PTM."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ddcos.fabric.cabling.cables import CableRow, cable_rows
from ddcos.fabric.cabling.formats import Format
from ddcos.fabric.cabling.netbox import Known, export_netbox
from ddcos.fabric.plan.planner import Fabric
from ddcos.sheets import write_csv, write_xlsx


class Export(NamedTuple):
    data: bytes
    warnings: list[str]


def export_cables(
    fabric: Fabric, chosen: Format, site: str | None = None, known: Known | None = None
) -> Export:
    """`site` is the NetBox site of the devices, by default the fabric's name; `known` is what NetBox has."""
    match chosen:
        case Format.CSV:
            return Export(write_csv(*_table(fabric)), [])
        case Format.XLSX:
            return Export(write_xlsx(*_table(fabric), "Cables"), [])
        case Format.DOT:
            edges = (f"  {_node(*row[1:3])} -- {_node(*row[3:5])};\n" for row in cable_rows(fabric))
            return Export(f"graph G {{\n{''.join(edges)}}}\n".encode(), [])
        case _:
            return Export(*export_netbox(fabric, chosen, site or fabric.name, known))


def _table(fabric: Fabric) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
    """With each end's rack, if the intent has racks."""
    plates = fabric.topology.nameplates
    racks = {fabric.hostnames.of(box): (plates[box].rack, plates[box].rack_unit) for box in fabric.boxes}
    if not any(map(any, racks.values())):
        return CableRow._fields, cable_rows(fabric)
    rows = ((*row, *racks[row.a_box], *racks.get(row.b_box, (None, None))) for row in cable_rows(fabric))
    return (*CableRow._fields, "a_rack", "a_rack_unit", "b_rack", "b_rack_unit"), rows


def _node(device: str, port: str) -> str:
    escaped = (part.replace("\\", "\\\\").replace('"', '\\"') for part in (device, port) if part)
    return ":".join(f'"{part}"' for part in escaped)
