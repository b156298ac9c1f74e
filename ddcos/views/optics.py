"""The view of each lane's light and corrected errors."""

import re
from typing import Any

from ddcos.gnmi.client import GnmiClient
from ddcos.views.reading import bare
from ddcos.views.rows import LaneRow, Shown
from ddcos.views.source import Source


async def optics(source: Source) -> Shown[LaneRow]:
    return await source.rows(source.names, read_lanes)


async def read_lanes(name: str, client: GnmiClient) -> list[LaneRow]:
    lanes = bare(await client.get("/ddcos-optics:lanes") or {}).get("lane", [])
    return sorted((_row(name, lane) for lane in lanes), key=_on_the_panel)


def _row(box: str, lane: dict[str, Any]) -> LaneRow:
    return LaneRow(
        box=box,
        lane=lane["name"],
        port=lane["port"],
        serial=lane.get("optic-serial"),
        rx_dbm=lane.get("rx-power"),
        best_rx_dbm=lane.get("best-rx-power"),
        tx_dbm=lane.get("tx-power"),
        pre_fec_ber=lane.get("pre-fec-ber"),
        fault=lane.get("fault", ""),
    )


def _on_the_panel(row: LaneRow) -> tuple[str, list[int]]:
    return row.lane[:3], [int(number) for number in re.findall(r"\d+", row.lane)]
