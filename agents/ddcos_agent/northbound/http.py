"""A small HTTPS listener for `/metrics` and `/healthz`: one GET for each connection, within tight limits.

What needs no password is also answered in clear on the same port, so that a health check needs no CA.
"""

import asyncio
import base64
import contextlib
import json
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

import h11

from ddcos.security.users import Authenticator

MAX_REQUEST_BYTES = 16_384
MAX_CONNECTIONS = 64
DEADLINE_S = 30.0
_TLS_HANDSHAKE = b"\x16"  # RFC 8446 §5.1: the first byte that a client sends
_ACCEPT_RETRY_S = 1.0
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class _Response(NamedTuple):
    status: HTTPStatus
    body: str
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


class MetricsServer:
    def __init__(
        self,
        metrics: Callable[[], Awaitable[str]],
        health: Callable[[], Mapping[str, object]],
        users: Authenticator | None,
        tls: Callable[[], ssl.SSLContext],
    ) -> None:
        """With no `users`, `/metrics` is open to all, as `/healthz` always is."""
        self._metrics = metrics
        self._health = health
        self._users = users
        self._tls = tls
        self._accepting: asyncio.Task[None] | None = None
        self._connections: set[asyncio.Task[None]] = set()

    async def start(self, host: str, port: int) -> int:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
        self._socket.setblocking(False)
        self._accepting = asyncio.create_task(self._accept())
        bound: int = self._socket.getsockname()[1]
        return bound

    async def stop(self) -> None:
        if self._accepting:
            tasks, self._accepting = [self._accepting, *self._connections], None
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._socket.close()

    async def _accept(self) -> None:
        while True:
            await _readable(self._socket)
            try:
                connection, (source, *_) = self._socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                continue
            except OSError:  # out of files or memory
                await asyncio.sleep(_ACCEPT_RETRY_S)
                continue
            if len(self._connections) >= MAX_CONNECTIONS:
                connection.close()
                continue
            task = asyncio.create_task(self._serve(connection, source.removeprefix("::ffff:")))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

    async def _serve(self, connection: socket.socket, source: str) -> None:
        loop, transport = asyncio.get_running_loop(), None
        reader = asyncio.StreamReader(MAX_REQUEST_BYTES)
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(DEADLINE_S):
                    connection.setblocking(False)
                    await _readable(connection)
                    tls = self._tls() if connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE else None
                    # The transport closes the socket that it is given, also when the handshake fails.
                    own = socket.socket(fileno=connection.detach())
                    transport, _ = await loop.connect_accepted_socket(lambda: protocol, own, ssl=tls)
                    writer = asyncio.StreamWriter(transport, protocol, reader, loop)
                    await self._exchange(reader, writer, source, tls is not None)
                    writer.close()
                    await writer.wait_closed()
                    transport = None
        finally:
            connection.close()
            if transport:
                # Before Python 3.12, aborting a transport that has just ended by itself raises this.
                with contextlib.suppress(AttributeError):
                    transport.abort()

    async def _exchange(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, source: str, encrypted: bool
    ) -> None:
        http, method = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_REQUEST_BYTES - 1), b""
        try:
            while (request := http.next_event()) is h11.NEED_DATA:
                http.receive_data(await reader.read(MAX_REQUEST_BYTES - len(http.trailing_data[0])))
        except h11.RemoteProtocolError as error:
            usage = f"this port speaks HTTP/1.1, in requests of at most {MAX_REQUEST_BYTES} bytes\n"
            response = _Response(HTTPStatus(error.error_status_hint), usage)
        else:
            if not isinstance(request, h11.Request):
                return
            method, response = request.method, await self._answer(request, source, encrypted)
        status, body = response.status, response.body.encode()
        headers = [("Content-Type", response.content_type), ("Content-Length", str(len(body)))]
        headers += [("Connection", "close"), *response.headers]
        writer.write(http.send(h11.Response(status_code=status, reason=status.phrase, headers=headers)))
        if method != b"HEAD":
            writer.write(http.send(h11.Data(body)))

    async def _answer(self, request: h11.Request, source: str, encrypted: bool) -> _Response:
        path = request.target.decode().partition("?")[0]
        if request.method not in (b"GET", b"HEAD"):
            return _Response(HTTPStatus.METHOD_NOT_ALLOWED, "use GET\n", headers=(("Allow", "GET, HEAD"),))
        if path == "/healthz":
            return _Response(HTTPStatus.OK, json.dumps(self._health()), "application/json")
        if path != "/metrics":
            return _Response(HTTPStatus.NOT_FOUND, "this port serves /metrics and /healthz\n")
        if self._users is not None and not encrypted:
            return _Response(HTTPStatus.BAD_REQUEST, "/metrics takes a password, so ask for it over https\n")
        if not await self._admits(dict(request.headers).get(b"authorization", b""), source):
            challenge = "WWW-Authenticate", 'Basic realm="ddcos", charset="UTF-8"'
            return _Response(
                HTTPStatus.UNAUTHORIZED, "give a box user's name and password\n", headers=(challenge,)
            )
        return _Response(HTTPStatus.OK, await self._metrics(), _PROMETHEUS_TEXT)

    async def _admits(self, authorization: bytes, source: str) -> bool:
        if self._users is None:
            return True
        scheme, _, encoded = authorization.partition(b" ")
        if scheme.lower() != b"basic":
            return False
        try:
            name, _, password = base64.b64decode(encoded, validate=True).decode().partition(":")
        except ValueError:
            return False
        return (
            await self._users.by_password(name, password, source, protocol="http", central=False) is not None
        )


async def _readable(connection: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection)
