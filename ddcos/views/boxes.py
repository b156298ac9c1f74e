"""Views of boxes and their hardware."""

from datetime import UTC, datetime
from typing import Any

from ddcos.gnmi.client import GnmiClient
from ddcos.views.reading import bare, read_state, read_states
from ddcos.views.rows import AlarmRow, BoxRow, SensorRow, Shown
from ddcos.views.source import Source
from ddcos.views.state import ALARMS, IDENTITY, LINKS, PORTS, UP, BoxState

_UNITS = {"°C": "celsius", "W": "watts", "%": "percent"}


def box_row(name: str, state: BoxState, live: bool, /, **more: Any) -> BoxRow:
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


async def boxes(source: Source) -> Shown[BoxRow]:
    read = await read_states(source.connect, source.names, *IDENTITY, *LINKS, *PORTS, *ALARMS)
    return Shown(
        items=[box_row(name, state, state.sees_chip) for name, state in read.found.items()],
        missing=read.missing,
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


async def alarms(source: Source) -> Shown[AlarmRow]:
    """The box's own; grouping them by root takes the other boxes' too."""

    async def read(name: str, client: GnmiClient) -> list[AlarmRow]:
        return [
            AlarmRow(
                kind=kind,
                resource=resource,
                text=alarm.text,
                affects=[f"{alarm.far_box}:{alarm.far_port}"] if alarm.far_box else [],
                grouped=0,
                raised=datetime.fromisoformat(alarm.raised).astimezone(UTC),
            )
            for (kind, resource), alarm in (await read_state(client, ALARMS)).alarms.items()
        ]

    return await source.rows(source.names, read)
