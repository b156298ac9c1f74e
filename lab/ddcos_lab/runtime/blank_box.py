"""A lab box that boots with nothing but its factory material."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from ddcos_agent.service import Listen
from ddcos_lab.runtime.agents import AgentHost
from ddcos_lab.state.folder import HOST

if TYPE_CHECKING:
    from ddcos_agent.provisioning.client import Provisioning


class BlankBox:
    """An `AgentHost` that provisions itself before it starts the one that it wraps."""

    def __init__(
        self,
        agent: AgentHost,
        make_client: Callable[[asyncio.Event], "Provisioning"],
        serial: str,
        started: Callable[[Listen], None],
        restart: Callable[[], None],
    ) -> None:
        self._agent = agent
        self._managed = asyncio.Event()
        self.client = make_client(self._managed)
        self._serial = serial
        self._started = started
        self._restart = restart
        self._listen = Listen(HOST)
        self._task: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()

    @property
    def running(self) -> bool:
        return self._agent.running or (self._task is not None and not self._task.done())

    @property
    def managed(self) -> bool:
        return self.running and self._managed.is_set()

    @property
    def pid(self) -> int | None:
        return self._agent.pid

    async def start(self, listen: Listen, management: bool) -> Listen:
        self._listen = await self._agent.start(listen, management) if self.client.installed else listen
        return await self._begin(management)

    async def stop(self) -> None:
        await self._interrupt()
        await self._agent.stop()

    async def set_management(self, up: bool) -> Listen:
        await self._interrupt()
        if self._agent.running:
            self._listen = await self._agent.set_management(up)
        return await self._begin(up)

    async def busy(self) -> bool:
        return self._turn.locked() or await self._agent.busy()

    async def _interrupt(self) -> None:
        async with self._turn:
            if self._task:
                self._task.cancel()
                await asyncio.wait([self._task])

    async def _begin(self, management: bool) -> Listen:
        if management:
            self._managed.set()
        else:
            self._managed.clear()
        self._task = asyncio.create_task(self._provision())
        return self._listen

    async def _provision(self) -> None:
        await self.client.obtain()
        async with self._turn:
            if not self._agent.running:
                self._listen = await self._agent.start(self._listen, self._managed.is_set())
                self._started(self._listen)
        await self.client.report(self._listen, self._serial, self._restart)
