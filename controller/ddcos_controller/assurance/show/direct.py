"""Shows one box over gNMI, with no controller."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from ddcos.base.errors import BadInput, DdcosError
from ddcos.gnmi.client import GnmiClient
from ddcos_controller.assurance.show import boxes, ports, tables
from ddcos_controller.assurance.show.narrowing import RowFilter
from ddcos_controller.assurance.show.rows import AlarmRow, Shown
from ddcos_controller.assurance.show.source import Source
from ddcos_controller.telemetry.reading import read_state
from ddcos_controller.telemetry.state import ALARMS, IDENTITY

TIMEOUT_S = 10.0


@dataclass(frozen=True, slots=True)
class Login:
    host: str
    port: int
    ca: bytes
    username: str
    password: str = field(repr=False)
    certificate: bytes | None = None
    key: bytes | None = field(default=None, repr=False)

    def client(self) -> GnmiClient:
        return GnmiClient(**asdict(self), timeout_s=TIMEOUT_S)


async def _alarms(source: Source) -> Shown[AlarmRow]:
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


_VIEWS: dict[str, Callable[[Source], Awaitable[Shown[Any]]]] = {
    "alarms": _alarms,
    "boxes": boxes.boxes,
    "hardware": boxes.hardware,
    "links": ports.links,
    "neighbors": tables.neighbors,
    "ports": ports.ports,
    "qos": ports.qos,
    "reachability": tables.reachability,
    "routes": tables.routes,
    "voqs": ports.voqs,
}


def show_direct(view: str, box: str | None, named: Collection[str], login: Login) -> Any:
    """What the controller's route would answer, as JSON values."""
    return RowFilter((), named).narrow(asyncio.run(_show(view, box, login))).model_dump(mode="json")


async def _show(view: str, box: str | None, login: Login) -> Shown[Any]:
    async with login.client() as client:

        @asynccontextmanager
        async def connect(_: str) -> AsyncIterator[GnmiClient]:
            yield client

        about = (await read_state(client, IDENTITY)).about
        if box and about.box and box != about.box:
            raise BadInput(
                f"{client.address} is {about.box}, not {box}; correct --address, or leave the name out"
            )
        shown = await _VIEWS[view](Source(connect, [about.box or box or about.serial], whole_fabric=False))
    for reason in shown.missing.values():
        raise DdcosError(reason)
    return shown
