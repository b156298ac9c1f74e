"""An SSH session that asked for a shell or a command, as streams for whatever serves it."""

import asyncio
import re
from collections.abc import Awaitable, Callable

import asyncssh

from ddcos.security.users import User

MAX_TERMINALS = 32
_MAX_UNREAD_BYTES = 1 << 16
_LINE = re.compile(rb"[^\r\n]{0,1024}[\r\n]?")
_CTRL_C = b"\x03"


class Terminal:
    def __init__(
        self, channel: asyncssh.SSHServerChannel[bytes], user: User, source: str, serve: "Console"
    ) -> None:
        self.user = user
        self.source = source
        self.command = channel.get_command()
        """None for a shell."""
        self.is_tty = channel.get_terminal_type() is not None
        self.interrupted = False
        """Ctrl-C has been typed since the server last cleared this."""
        self._channel = channel
        self._serve = serve
        self._unread = bytearray()
        self._at_end = False
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()
        self._ended = False
        self._task: asyncio.Task[object] | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Rows and columns."""
        columns, rows, _, _ = self._channel.get_terminal_size()
        return min(rows, 1000) or 24, min(columns, 1000) or 80

    async def read_line(self) -> bytes:
        """As much of one line as has come. Empty at the end of the input."""
        while not self._unread and not self._at_end:
            self._readable.clear()
            await self._readable.wait()
        data = bytes(line[0]) if (line := _LINE.match(self._unread)) else b""
        del self._unread[: len(data)]
        if not self._unread:
            self._channel.resume_reading()
        return data

    def write(self, data: bytes, error: bool = False) -> None:
        if self._channel.is_closing():
            return
        if self.is_tty:  # one stream, as a terminal has, so that the order is kept
            self._channel.write(data.replace(b"\n", b"\r\n"))
        else:
            self._channel.write(data, asyncssh.EXTENDED_DATA_STDERR if error else None)

    async def drain(self) -> None:
        await self._writable.wait()

    async def run(self) -> None:
        self._task, status = asyncio.current_task(), 1
        try:
            status = status if self._ended else await self._serve(self)
        finally:
            if not self._ended:
                self._channel.exit(status)

    def received(self, data: bytes) -> None:
        self.interrupted |= self.is_tty and _CTRL_C in data
        self._unread += data
        self._readable.set()
        if len(self._unread) > _MAX_UNREAD_BYTES:
            self._channel.pause_reading()

    def received_eof(self) -> None:
        self._at_end = True
        self._readable.set()

    def set_congested(self, congested: bool) -> None:
        self._writable.clear() if congested else self._writable.set()

    def end(self, reason: str) -> None:
        self._ended = True
        if self._task:
            self._task.cancel()


Console = Callable[[Terminal], Awaitable[int]]
"""Serves one session, and returns its exit status."""
