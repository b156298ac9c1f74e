"""A small HTTP listener for `/metrics` and `/healthz`: one GET for each connection, within tight limits."""

import asyncio
import base64
import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

from ddcos.security.users import Authenticator

MAX_REQUEST_BYTES = 16_384
MAX_CONNECTIONS = 64
DEADLINE_S = 30.0
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class _Response(NamedTuple):
    status: HTTPStatus
    body: str
    content_type: str = "text/plain; charset=utf-8"
    header: str = ""

    def head(self, body: bytes) -> bytes:
        return (
            f"HTTP/1.1 {self.status.value} {self.status.phrase}\r\nContent-Type: {self.content_type}\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n{self.header}\r\n"
        ).encode()


class MetricsServer:
    def __init__(
        self,
        metrics: Callable[[], Awaitable[str]],
        health: Callable[[], Mapping[str, object]],
        users: Authenticator | None,
    ) -> None:
        """With no `users`, `/metrics` is open to all, as `/healthz` always is."""
        self._metrics = metrics
        self._health = health
        self._users = users
        self._server: asyncio.Server | None = None
        self._connections: set[asyncio.StreamWriter] = set()

    async def start(self, host: str, port: int) -> int:
        self._server = await asyncio.start_server(self._serve, host, port, limit=MAX_REQUEST_BYTES)
        bound: int = self._server.sockets[0].getsockname()[1]
        return bound

    def stop(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
        for connection in self._connections:
            connection.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(writer)
        try:
            with contextlib.suppress(OSError, asyncio.IncompleteReadError):
                async with asyncio.timeout(DEADLINE_S):
                    await self._exchange(reader, writer)
                    writer.close()
                    await writer.wait_closed()
        finally:
            self._connections.discard(writer)
            writer.transport.abort()

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = ""
        if len(self._connections) > MAX_CONNECTIONS:
            response = _Response(HTTPStatus.SERVICE_UNAVAILABLE, f"over {MAX_CONNECTIONS} connections\n")
        else:
            try:
                request = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            except asyncio.LimitOverrunError:
                status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
                response = _Response(status, f"the request is over {MAX_REQUEST_BYTES} bytes\n")
            else:
                response = await self._answer(request, (writer.get_extra_info("peername") or ("",))[0])
        body = response.body.encode()
        writer.write(response.head(body) + (b"" if request.startswith("HEAD ") else body))

    async def _answer(self, request: str, source: str) -> _Response:
        first, *lines = request.split("\r\n")
        words = first.split(" ")
        if len(words) != 3 or not words[2].startswith("HTTP/1."):
            return _Response(HTTPStatus.BAD_REQUEST, "this port speaks HTTP/1.1\n")
        method, path = words[0], words[1].partition("?")[0]
        if method not in ("GET", "HEAD"):
            return _Response(HTTPStatus.METHOD_NOT_ALLOWED, "use GET\n", header="Allow: GET, HEAD\r\n")
        if path == "/healthz":
            return _Response(HTTPStatus.OK, json.dumps(self._health()), "application/json")
        if path != "/metrics":
            return _Response(HTTPStatus.NOT_FOUND, "this port serves /metrics and /healthz\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        if not await self._admits(headers.get("authorization", ""), source):
            challenge = 'WWW-Authenticate: Basic realm="ddcos", charset="UTF-8"\r\n'
            return _Response(
                HTTPStatus.UNAUTHORIZED, "give a box user's name and password\n", header=challenge
            )
        return _Response(HTTPStatus.OK, await self._metrics(), _PROMETHEUS_TEXT)

    async def _admits(self, authorization: str, source: str) -> bool:
        if self._users is None:
            return True
        scheme, _, encoded = authorization.partition(" ")
        if scheme.lower() != "basic":
            return False
        try:
            name, _, password = base64.b64decode(encoded, validate=True).decode().partition(":")
        except ValueError:
            return False
        return await self._users.by_password(name, password, source, protocol="http") is not None
