"""Views of boxes and their hardware."""

import time
from collections.abc import Sequence
from typing import Any

from ddcos.base.durations import date
from ddcos.gnmi.client import GnmiClient
from ddcos_controller.assurance.show.rows import BoxRow, SensorRow, Shown
from ddcos_controller.assurance.show.source import Source
from ddcos_controller.inventory import in_order
from ddcos_controller.telemetry.reading import bare, read_states
from ddcos_controller.telemetry.state import ALARMS, IDENTITY, LINKS, PORTS, BoxState
from ddcos_controller.telemetry.view import UP, FabricView

_UNITS = {"°C": "celsius", "W": "watts"}


def _row(name: str, state: BoxState, live: bool, /, **more: Any) -> BoxRow:
    about, ports = state.about, state.host_ports()
    links = [link for link in state.links.values() if link.expected_box]
    return BoxRow(
        name=name,
        role=about.role or name.partition("-")[0],
        platform=about.platform or None,
        serial=about.serial or None,
        software=about.os_release or None,
        revision=about.revision,
        links_up=sum(link.state == UP for link in links) if live else None,
        links_total=len(links),
        ports_up=sum(port.oper_status == UP for port in ports.values()) if live else None,
        ports_total=len(ports),
        **{"state": UP if about.box else "blank", **more},
    )


def watched_boxes(view: FabricView, only: Sequence[str] | None) -> Shown[BoxRow]:
    """From memory, so that a box that cannot be read has a row too."""
    rows = []
    for name in only or in_order({*view.names, *view.boxes}):
        box = view.boxes.get(name)
        if box is None:
            rows.append(_row(name, BoxState(), False, state="absent", reason="it is not in the inventory"))
        elif box.live:
            rows.append(_row(name, box.state, box.state.sees_chip))
        else:
            heard = date(time.time() - box.silent_for_s) if box.heard_s else None
            rows.append(_row(name, box.state, False, state="stale", reason=box.reason, heard=heard))
    return Shown(items=rows)


async def boxes(source: Source) -> Shown[BoxRow]:
    read = await read_states(source.connect, source.names, *IDENTITY, *LINKS, *PORTS, *ALARMS)
    return Shown(
        items=[_row(name, state, state.sees_chip) for name, state in read.found.items()], missing=read.missing
    )


async def read_hardware(name: str, client: GnmiClient) -> list[SensorRow]:
    components = bare(await client.get("/ietf-hardware:hardware") or {}).get("component", [])
    rows = {
        part["name"]: SensorRow(
            box=name,
            part=part["name"],
            ok=part["state"]["oper-state"] == "enabled" if "state" in part else None,
            serial=part.get("serial-num"),
            readings={},
        )
        for part in components
        if "sensor-data" not in part
    }
    for part in components:
        if (data := part.get("sensor-data")) and (row := rows.get(part.get("parent"))):
            unit = _UNITS.get(data["units-display"], data["units-display"].lower())
            quantity = part["name"].removeprefix(f"{row.part}-").replace("-", "_")
            row.readings[f"{quantity}_{unit}"] = data["value"] / 10 ** data["value-precision"]
    return list(rows.values())


async def hardware(source: Source) -> Shown[SensorRow]:
    return await source.rows(source.names, read_hardware)
