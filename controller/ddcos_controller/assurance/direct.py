"""Shows and drains one box over gNMI, with no controller."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ddcos.base.errors import BadInput, DdcosError
from ddcos.base.hostnames import Hostnames
from ddcos.direct.drain import drain_box
from ddcos.gnmi.client import GnmiClient
from ddcos.views.catalogue import VIEWS
from ddcos.views.log import EventFilter, log
from ddcos.views.narrowing import ROUTES_IN_USE, RouteFilter, RowFilter
from ddcos.views.reading import read_state
from ddcos.views.rows import Shown
from ddcos.views.source import Source
from ddcos.views.state import IDENTITY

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


def read_hostnames(login: Login) -> Hostnames:
    async def read() -> Hostnames:
        async with login.client() as client:
            system = await client.get("/ietf-system:system") or {}
            slot = await client.get("/ddcos-fabric:fabric/box")
        return Hostnames.known_to(
            slot, system.get("ietf-system:hostname"), system.get("ddcos-system:neighbour", ())
        )

    return asyncio.run(read())


def show_direct(
    view: str, box: str | None, named: Collection[str], login: Login, routes: RouteFilter = ROUTES_IN_USE
) -> Any:
    """What the controller's route would answer, as JSON values."""
    shown = asyncio.run(_show(lambda source: VIEWS[view](replace(source, routes=routes)), box, login))
    return RowFilter((), named).narrow(shown).model_dump(mode="json")


def log_direct(box: str | None, ports: Collection[str], login: Login, wanted: EventFilter) -> Any:
    def view(source: Source) -> Awaitable[Shown[Any]]:
        return log(replace(source, named=RowFilter((), ports)), wanted)

    return asyncio.run(_show(view, box, login)).model_dump(mode="json")


async def _show(view: Callable[[Source], Awaitable[Shown[Any]]], box: str | None, login: Login) -> Shown[Any]:
    async with login.client() as client:

        @asynccontextmanager
        async def connect(_: str) -> AsyncIterator[GnmiClient]:
            yield client

        about = (await read_state(client, IDENTITY)).about
        if box and about.box and box != about.box:
            raise BadInput(
                f"{client.address} is {about.box}, not {box}; correct --address, or leave the name out"
            )
        shown = await view(Source(connect, [about.box or box or about.serial], whole_fabric=False))
    for reason in shown.missing.values():
        raise DdcosError(reason)
    return shown


def drain_direct(
    login: Login, targets: Sequence[str], drained: bool, force: bool, dry_run: bool
) -> dict[str, Any]:
    async def run() -> dict[str, Any]:
        async with login.client() as client:
            return await drain_box(client, targets, drained, force, dry_run)

    return asyncio.run(run())
