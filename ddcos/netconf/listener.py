"""The TCP side of the SSH server: connection limits, keepalives, back-pressure and abrupt stops.

asyncssh writes to a socket whether or not it drains, and a client chooses its own SSH window; so only here
can one see that a client has stopped reading.
"""

import asyncio
import socket
from collections.abc import Callable
from typing import Any, cast

from ddcos.netconf.limits import NetconfLimits

# A dead client's locks are freed in a minute. SSH keepalives would also drop clients idle at a prompt.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class Connection(asyncio.Protocol):
    """One client's socket, in front of asyncssh's protocol object."""

    transport: asyncio.Transport

    def __init__(self, listener: "SshListener", make_ssh: Callable[[], asyncio.Protocol]) -> None:
        self.peer: tuple[str, int] = ("", 0)
        self.authenticated = False
        self.congested = False
        self.watchers: list[Callable[[], None]] = []
        """Called when `congested` changes."""
        self._listener = listener
        self._make_ssh = make_ssh
        self._ssh: asyncio.Protocol | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        if peer is None or not self._listener.running:
            self.transport.abort()
            return
        self.peer = peer[:2]
        if refusal := self._listener.admit(self):
            self.transport.write(f"{refusal}\r\n".encode())  # RFC 4253 §4.2 allows text before the version
            self.transport.close()
            return
        sock = transport.get_extra_info("socket")
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self._ssh = self._make_ssh()
        self._listener.by_ssh[self._ssh] = self
        self._ssh.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._ssh:
            self._ssh.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._ssh:
            del self._listener.by_ssh[self._ssh]
            self._ssh.connection_lost(exc)

    def pause_writing(self) -> None:
        # Even the answers to SSH's own requests would pile up.
        self.transport.pause_reading()
        self._set_congested(True)

    def resume_writing(self) -> None:
        self.transport.resume_reading()
        self._set_congested(False)

    def _set_congested(self, congested: bool) -> None:
        self.congested = congested
        for watcher in list(self.watchers):
            watcher()


class SshListener:
    """Passed to `asyncssh.listen` as its `tunnel`, the hook through which it lets others accept for it."""

    def __init__(self, limits: NetconfLimits) -> None:
        self.by_ssh: dict[object, Connection] = {}
        self.running = True
        self._limits = limits

    async def create_server(self, factory: Callable[[str, int], Any], host: str, port: int) -> asyncio.Server:
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: Connection(self, lambda: factory(host, port)), host, port)

    def admit(self, connection: Connection) -> str | None:
        """Why the connection is refused, if it is."""
        others = self.by_ssh.values()
        if len(others) >= self._limits.connections:
            return f"This server already has its limit of {self._limits.connections} connections"
        logins = sum(not other.authenticated and other.peer[0] == connection.peer[0] for other in others)
        if logins >= self._limits.logins_per_address:
            return f"{connection.peer[0]} already has {logins} logins under way"
        return None

    def abort(self) -> None:
        self.running = False
        for connection in list(self.by_ssh.values()):
            connection.transport.abort()
