"""A NETCONF client for asyncio over ncclient: a pinned host key, a deadline on every call, no idle polling.

Stock ncclient queues each request for a thread that wakes ten times a second, and paramiko polls as
often. That costs 100 ms a call, and a third of a core for 648 idle sessions. The session here writes at
once and sleeps until bytes arrive. It uses private attributes, so ncclient's version is pinned.
"""

import asyncio
import contextlib
import itertools
import logging
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, TypeVar

import paramiko
from lxml import etree
from ncclient import NCClientError
from ncclient.devices.default import DefaultDeviceHandler
from ncclient.operations import RPCError
from ncclient.transport import AuthenticationError, SSHSession, SSHUnknownHostError
from ncclient.transport.session import NetconfBase

from ddcos.netconf.failures import RpcRefused, SessionFailed, SessionTimedOut
from ddcos.netconf.framing import frame
from ddcos.netconf.names import BASE, EPOCH

_T = TypeVar("_T")
_READ_BYTES = 1 << 20
_DIRECT_SEND_BYTES = 8192
"""A request up to this size fits the socket's buffer, so writing it cannot block the event loop."""
_FAILURES = (NCClientError, paramiko.SSHException, OSError, EOFError)

# Every failure is raised to the caller; paramiko would also log each one with a traceback.
logging.getLogger("ncclient.transport.ssh").setLevel(logging.CRITICAL)


class _DirectSession(SSHSession):  # type: ignore[misc]
    """Once the hellos are exchanged, hands each message to `deliver`, and None at the end."""

    def __init__(self) -> None:
        super().__init__(DefaultDeviceHandler())
        self.deliver: Callable[[str | None], None] | None = None
        self.ended = False

    def send(self, message: str) -> None:
        self._channel.sendall(frame(message.encode(), chunked=self._base == NetconfBase.BASE_11))

    def run(self) -> None:
        try:
            while data := self._channel.recv(_READ_BYTES):
                self.parser.parse(data)
            raise EOFError("the server closed the session")
        except (*_FAILURES, ValueError) as error:
            self.ended = True
            self._dispatch_error(error)
            if self.deliver:
                self.deliver(None)

    def _dispatch_message(self, raw: str) -> None:
        if self.deliver:
            self.deliver(raw)
        else:
            super()._dispatch_message(raw)


async def _in_thread(work: Callable[[], _T]) -> _T:
    """Like asyncio.to_thread, but unbounded by the shared pool and never waited for at exit."""
    outcome: Future[_T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


class NetconfClient:
    """One session. Calls take turns; one that fails, times out or is cancelled closes the session."""

    def __init__(self, address: str, timeout_s: float, idle_s: float | None = None) -> None:
        self.address = address
        self._timeout_s = timeout_s
        self._idle_s = idle_s
        self._idle_end: asyncio.TimerHandle | None = None
        self._session = _DirectSession()
        self._socket: socket.socket | None = None
        self._closed = False
        self._messages: asyncio.Queue[str | None] = asyncio.Queue()
        self._turn = asyncio.Lock()
        self._ids = itertools.count(1)

    @classmethod
    async def connect(
        cls,
        host: str,
        port: int,
        *,
        username: str,
        password: str | None = None,
        key_file: Path | None = None,
        host_key: str,
        timeout_s: float = 30,
        connect_timeout_s: float = 15,
        idle_s: float | None = None,
    ) -> Self:
        """`host_key` is as in known_hosts (`ssh-ed25519 AAAA…`); no other server is sent the password.

        With `idle_s`, the session closes so long after its last call.
        """
        client = cls(f"{host}:{port}", timeout_s, idle_s)
        loop = asyncio.get_running_loop()

        def log_in() -> None:
            client._socket = connection = socket.create_connection((host, port), connect_timeout_s)
            if client._closed:
                connection.close()
                return
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            client._session.connect(
                host,
                port,
                sock=connection,
                timeout=connect_timeout_s,
                username=username,
                password=password,
                key_filename=str(key_file) if key_file else None,
                hostkey_b64=host_key.split()[1],
                allow_agent=False,
                look_for_keys=False,
            )
            # Parks paramiko's reader; `close` wakes it by shutting the socket down.
            connection.settimeout(None)

        def deliver(message: str | None) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(client._messages.put_nowait, message)

        await client._within(connect_timeout_s, lambda: _in_thread(log_in))
        client._session.deliver = deliver
        return client

    @property
    def is_open(self) -> bool:
        return not (self._closed or self._session.ended)

    def close(self) -> None:
        """Drops the connection, at which the server frees the session's locks."""
        self._closed = True
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._socket.close()

    async def call(self, operation: str, epoch: int | None = None) -> etree._Element:
        """Sends one operation's XML, whose default namespace is NETCONF's, and returns the rpc-reply."""
        stamp = "" if epoch is None else f' xmlns:leader="{EPOCH}" leader:epoch="{epoch}"'
        request = f'<rpc xmlns="{BASE}" message-id="{next(self._ids)}"{stamp}>{operation}</rpc>'
        async with self._turn:
            if self._idle_end:
                self._idle_end.cancel()
            reply: etree._Element = await self._within(self._timeout_s, lambda: self._exchange(request))
            if self._idle_s is not None:
                self._idle_end = asyncio.get_running_loop().call_later(self._idle_s, self.close)
        for error in map(RPCError, reply.iterfind(f"{{{BASE}}}rpc-error")):
            if error.severity != "warning":
                raise RpcRefused(error)
        return reply

    async def _exchange(self, request: str) -> etree._Element:
        if not self.is_open:
            raise EOFError("the session is closed")
        if len(request) <= _DIRECT_SEND_BYTES:
            self._session.send(request)
        else:
            await _in_thread(lambda: self._session.send(request))
        while (message := await self._messages.get()) is not None:
            parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
            element = etree.fromstring(message.encode(), parser)
            if element.tag == f"{{{BASE}}}rpc-reply":
                return element
        raise EOFError("the server closed the session")

    async def _within(self, timeout_s: float, work: Callable[[], Any]) -> Any:
        try:
            async with asyncio.timeout(timeout_s):
                return await work()
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise SessionTimedOut(f"NETCONF {self.address}: no answer in {timeout_s:g} s") from None
            if isinstance(error, (*_FAILURES, etree.XMLSyntaxError)):
                raise SessionFailed(f"NETCONF {self.address}: {_reason(error)}") from None
            raise


def _reason(error: BaseException) -> str:
    if isinstance(error, SSHUnknownHostError):
        return "its host key is not the expected one"
    if isinstance(error, AuthenticationError):
        return "it refused the user name or password"
    return getattr(error, "strerror", None) or str(error) or "the connection was lost"
