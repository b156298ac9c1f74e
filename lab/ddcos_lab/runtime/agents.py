"""The two places where the lab runs an agent: in its own process, or in a process apart."""

import asyncio
import json
import os
from asyncio.subprocess import Process
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote, urlencode

from ddcos.base.errors import DdcosError
from ddcos.sdk.chip import Chip
from ddcos.sdk.remote.server import serve
from ddcos.security.pki import Authority
from ddcos_agent.service import Box, Listen
from ddcos_agent.software.shelf import Shelf
from ddcos_lab.peering.speaker import lab_speaker
from ddcos_lab.runtime import children
from ddcos_lab.state.folder import HOST

Sessions = Sequence[Callable[[], Chip]]
"""For each chip of a box, what opens a new session with it."""
Restart = Callable[[bool], None]
"""What a box calls when a client asks it to restart: with True for the whole box, False for the agent."""


class AgentHost(Protocol):
    @property
    def running(self) -> bool: ...

    @property
    def pid(self) -> int | None:
        """None unless the agent is running in a process apart."""

    async def start(self, listen: Listen, management: bool) -> Listen: ...

    async def stop(self) -> None:
        """With no goodbye."""

    async def set_management(self, up: bool) -> Listen: ...

    async def busy(self) -> bool: ...


async def set_management(box: Box, up: bool) -> Listen:
    """Listens on the box's last ports, or on new ones if those have been taken meanwhile."""
    await box.stop_management()
    if up:
        try:
            await box.start_management()
        except DdcosError:
            await box.stop_management()
            box.listen = Listen(host=HOST, netconf_port=0, gnmi_port=0, metrics_port=0)
            await box.start_management()
    return box.listen


class InProcess:
    pid = None

    def __init__(self, folder: Path, sessions: Sessions, restart: Restart) -> None:
        self._folder = folder
        self._sessions = sessions
        self._restart = restart
        self._box: Box | None = None

    @property
    def running(self) -> bool:
        return self._box is not None

    async def start(self, listen: Listen, management: bool) -> Listen:
        restart, reboot = partial(self._restart, False), partial(self._restart, True)
        chips = [session() for session in self._sessions]
        box = Box(self._folder, chips, listen, restart, reboot, lab_speaker(self._folder, os.getpid()))
        await box.start(management=False)
        self._box = box
        return await self.set_management(management)

    async def stop(self) -> None:
        box, self._box = self._box, None
        if box is not None:
            await box.stop()

    async def set_management(self, up: bool) -> Listen:
        assert self._box is not None
        return await set_management(self._box, up)

    async def busy(self) -> bool:
        return self._box is not None and self._box.busy


def _new_end(certificate: Path, peer: Path) -> str:
    """Makes a key for one end of a chip's connection, and gives the options of that end's URL."""
    key = certificate.with_suffix(".key")
    Authority.create(certificate.stem).credential.save(certificate, key)
    return urlencode({"cert": certificate, "key": key, "peer-cert": peer}, quote_via=quote)


class OwnProcess:
    """Runs `ddcos_lab.runtime.agent_process`, which reaches its chips through the remote back end."""

    def __init__(self, folder: Path, sessions: Sessions, restart: Restart) -> None:
        self._folder = folder
        self._sessions = sessions
        self._restart = restart
        self._answers: asyncio.Queue[Any] = asyncio.Queue()
        self._reader: asyncio.Task[None] | None = None
        self._process: Process | None = None
        self._servers: list[Any] = []
        self._serving = False
        self._turn = asyncio.Lock()

    @property
    def running(self) -> bool:
        return self.pid is not None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.returncode is None else None

    async def start(self, listen: Listen, management: bool, first_try: bool = True) -> Listen:
        """As a service manager would, it starts an agent again whose release has ended while on trial."""
        await self.stop()
        # Not a unix socket, whose path may be no longer than about 100 bytes.
        chip, agent = self._folder / "chip-end.crt", self._folder / "agent-end.crt"
        served, dialled = _new_end(chip, agent), _new_end(agent, chip)
        for session in self._sessions:
            self._servers.append(await serve(session, f"tcp://{HOST}:0?{served}"))
        urls = [f"tcp://{HOST}:{server.port}?{dialled}" for server in self._servers]
        self._process = await children.spawn(
            "ddcos_lab.runtime.agent_process",
            str(self._folder),
            json.dumps(asdict(listen)),
            *urls,
            talks=True,
        )
        self._answers = asyncio.Queue()
        self._reader = asyncio.create_task(self._read(self._process, self._answers))
        try:
            listen = await self.set_management(management)
        except DdcosError:
            if not (first_try and Shelf(self._folder).on_trial):
                raise
            return await self.start(listen, management, first_try=False)
        self._serving = True
        return listen

    async def stop(self) -> None:
        self._serving = False
        await children.kill(self._process)
        servers, self._servers = self._servers, []
        for server in servers:
            await server.close()

    async def set_management(self, up: bool) -> Listen:
        answer = await self._ask("management-up" if up else "management-down")
        if answer is None:
            raise DdcosError(f"the agent of {self._folder.name} has ended; the lab's log says why")
        return Listen(**answer)

    async def busy(self) -> bool:
        return self.running and bool(await self._ask("busy"))

    async def _read(self, process: Process, answers: asyncio.Queue[Any]) -> None:
        assert process.stdout
        async for line in process.stdout:
            message = json.loads(line)
            if "restart" in message:
                self._restart(message["restart"])
            else:
                answers.put_nowait(message["answer"])
        answers.put_nowait(None)
        if self._serving and process is self._process and Shelf(self._folder).on_trial:
            self._restart(False)

    async def _ask(self, question: str) -> Any:
        async def exchange() -> Any:
            async with self._turn:
                if not (self._process and self._process.stdin and self._reader) or self._reader.done():
                    return None
                self._process.stdin.write(f"{question}\n".encode())
                return await self._answers.get()

        # An asker that gives up must not leave its answer for the next one.
        return await asyncio.shield(exchange())
