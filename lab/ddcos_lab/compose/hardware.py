"""The virtual hardware alone: each chip on a socket, and the `lab` commands that concern only hardware."""

import asyncio
import contextlib
import signal
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from ddcos.base.errors import Refused
from ddcos.cli.terminal import say
from ddcos.labfolder import running_inventory
from ddcos.sdk.remote.server import serve
from ddcos_agent.service import Listen
from ddcos_controller.cli.client import RestClient
from ddcos_lab.compose.site import Site
from ddcos_lab.control import server as control_server
from ddcos_lab.control.operations import OPERATIONS, bound
from ddcos_lab.runtime.controller import LabController
from ddcos_lab.runtime.lab import Lab
from ddcos_lab.state.folder import FORMAT, BoxRecord, LabFolder, LabRecord
from ddcos_lab.state.options import LabOptions

_OF_HARDWARE = frozenset(
    {"wait", "tables", "snapshot", "ping", "capture", "flow", "traffic-start", "traffic-stop", "traffic-show"}
    | {"cut", "mend", "swap", "plug", "unplug", "errors", "storm", "corrupt", "down"}
)
_NOT_OURS = (
    "this lab is only the hardware, and each agent and controller is a service of its own; "
    "use 'docker compose stop' or 'start', or run a whole lab with 'ddcos lab up'"
)


class _ServiceAgent:
    """An agent that the lab can ask, but neither start nor stop."""

    running = True
    pid = None

    def __init__(self, name: str, http: httpx.AsyncClient) -> None:
        self._name = name
        self._http = http

    async def start(self, listen: Listen, management: bool) -> Listen:
        raise Refused(_NOT_OURS)

    async def stop(self) -> None:
        raise Refused(_NOT_OURS)

    async def set_management(self, up: bool) -> Listen:
        raise Refused(_NOT_OURS)

    async def busy(self) -> bool:
        """An agent that is stopped has nothing pending; one that is too busy to answer has."""
        for box in (running_inventory() or {}).get("boxes", ()):
            if box["name"] == self._name:
                try:
                    health = await self._http.get(f"http://{box['host']}:{box['metrics_port']}/healthz")
                except httpx.TransportError as error:
                    return isinstance(error, httpx.ReadTimeout)
                return bool(health.json()["busy"])
        return False


class _ServiceController(LabController):
    """Lets the lab's hosts follow the intent, once enrolment has said where the controllers are."""

    @property
    def pid(self) -> int | None:
        return 0 if running_inventory() else None

    def _client(self) -> RestClient:
        controller = (running_inventory() or {})["controller"]
        return RestClient(controller["url"], controller["read_token"])


async def _refuse(*_: object, **__: object) -> Any:
    raise Refused(_NOT_OURS)


async def run_hardware(path: Path, site: Site, sockets: Path) -> None:
    """Until SIGINT or SIGTERM."""
    ended = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    folder = LabFolder(path)
    boxes = {name: BoxRecord(box.serial) for name, box in site.boxes.items()}
    lab = Lab(folder, LabRecord(FORMAT, site.intent, site.password, boxes=boxes), LabOptions(), ended)
    lab.controller = _ServiceController(folder, 0, lab.options.driver)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(lab.rack.close)
        http = await stack.enter_async_context(httpx.AsyncClient(trust_env=False))
        for name in site.boxes:
            # A folder each, so that a box can be given only its own.
            own = (sockets / f"{name}-chip").absolute()
            own.mkdir(mode=0o700, parents=True, exist_ok=True)
            for chip in lab.rack.boxes[name].chips:
                socket = own / ("chip.sock" if chip.number == 1 else f"chip{chip.number}.sock")
                server = await serve(chip.open_session, f"unix://{quote(str(socket))}")
                stack.push_async_callback(server.close)
            lab.agents[name] = _ServiceAgent(name, http)
        operations = {
            name: operation if name in _OF_HARDWARE else _refuse for name, operation in OPERATIONS.items()
        }
        stack.callback((await control_server.listen(path, bound(lab, operations))).close)
        say(f"Serving {len(lab.rack.chips)} virtual chips in {sockets}.")
        sys.stdout.flush()
        await ended.wait()
