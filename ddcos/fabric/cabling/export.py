"""Writes a fabric's cables for people (CSV, xlsx), for NetBox's bulk import, and for PTM."""

from typing import NamedTuple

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
            return Export(write_csv(CableRow._fields, cable_rows(fabric)), [])
        case Format.XLSX:
            return Export(write_xlsx(CableRow._fields, cable_rows(fabric), "Cables"), [])
        case Format.DOT:
            edges = (f"  {_node(*row[1:3])} -- {_node(*row[3:5])};\n" for row in cable_rows(fabric))
            return Export(f"graph G {{\n{''.join(edges)}}}\n".encode(), [])
        case _:
            return Export(*export_netbox(fabric, chosen, site or fabric.name, known))


def _node(device: str, port: str) -> str:
    escaped = (part.replace("\\", "\\\\").replace('"', '\\"') for part in (device, port) if part)
    return ":".join(f'"{part}"' for part in escaped)
