"""Admits sessions, and runs them on a thread of their own, so that no long listing holds up the agent."""

import asyncio
import threading
from collections.abc import Coroutine
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from ddcos.config import Datastore
from ddcos.netconf.terminal import MAX_TERMINALS, Terminal
from ddcos.security.audit import AuditLog
from ddcos.security.users import Authenticator

PROTOCOL = "console"
_T = TypeVar("_T")


@cache
def _console_loop() -> asyncio.AbstractEventLoop:
    """One for all the boxes of a process."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="console", daemon=True).start()
    return loop


async def run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, _T]) -> _T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


@dataclass
class ConsoleService:
    store: Datastore
    users: Authenticator
    audit: AuditLog
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    """The box's. All of the above, and each terminal, are used only there."""
    histories: dict[str, list[str]] = field(default_factory=dict)
    """By user."""
    sessions: int = 0

    async def __call__(self, terminal: Terminal) -> int:
        if self.sessions >= MAX_TERMINALS:
            terminal.write(b"error: this box has its limit of %d consoles; close one\n" % MAX_TERMINALS, True)
            return 1
        self.sessions += 1
        self.record(terminal, "login", f"as {terminal.user.role}")
        try:
            return await run_on(_console_loop(), self._serve(terminal))
        finally:
            self.sessions -= 1
            if terminal.command is None:
                self.record(terminal, "logout")

    def record(self, terminal: Terminal, operation: str, detail: str = "", result: str = "ok") -> None:
        self.audit.record(terminal.user.name, PROTOCOL, operation, detail, result, terminal.source)

    async def _serve(self, terminal: Terminal) -> int:
        from ddcos_agent.console.session import Session

        session = Session(self, terminal)
        if terminal.command is not None:
            return await session.run(terminal.command)
        if not terminal.is_tty:
            return await session.run_script()
        from ddcos_agent.console.prompt import interact

        return await interact(session)
