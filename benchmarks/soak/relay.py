"""A TCP relay on loopback, so that a client can stall and vanish with no word of TLS or gRPC."""

import asyncio
from contextlib import closing, suppress


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)


class Relay:
    def __init__(self, host: str, port: int) -> None:
        self._host = host
        self._port = port
        self._server: asyncio.Server | None = None
        self._onward: list[asyncio.Transport] = []

    async def open(self) -> int:
        """Returns the port that leads to the server's."""
        self._server = await asyncio.start_server(self._join, self._host, 0)
        return int(self._server.sockets[0].getsockname()[1])

    def stall(self) -> None:
        for transport in self._onward:
            transport.pause_reading()

    def cut(self) -> None:
        if self._server:
            self._server.close()
        for transport in self._onward:
            transport.abort()

    async def _join(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(self._host, self._port)
            assert isinstance(far_writer.transport, asyncio.Transport)
            self._onward.append(far_writer.transport)
            await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
