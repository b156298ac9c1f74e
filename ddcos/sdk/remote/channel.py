"""Messages over a stream: a greeting each way, then each message after its length."""

import asyncio
from contextlib import suppress

from ddcos.sdk.remote.address import RemoteAddress

VERSION = 3
MAX_MESSAGE_BYTES = 256 << 20
HANDSHAKE_S = 20

_GREETING = b"ddcos chip %d\n" % VERSION


class ChipChannel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def greet(self, address: RemoteAddress) -> None:
        # TLS alone would also admit a certificate that the peer's key has signed.
        if address.tls and self._writer.get_extra_info("ssl_object").getpeercert(True) not in address.peers:
            raise ConnectionError("its own certificate is not in the peer-cert file")
        self._writer.write(_GREETING)
        async with asyncio.timeout(HANDSHAKE_S):
            if await self._read(len(_GREETING)) != _GREETING:
                raise ConnectionError(f"it does not speak version {VERSION} of the remote chip protocol")

    async def send(self, message: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionError("the connection is closed")
        self._writer.write(len(message).to_bytes(4) + message)
        await self._writer.drain()

    async def receive(self) -> bytes:
        size = int.from_bytes(await self._read(4))
        if size > MAX_MESSAGE_BYTES:
            raise ConnectionError(f"it sent a message of {size} bytes, and the limit is {MAX_MESSAGE_BYTES}")
        return await self._read(size)

    def close(self) -> None:
        """Discards what is still unsent, so a peer that does not read cannot hold it open."""
        with suppress(AttributeError):  # before Python 3.12, from a TLS transport that has ended already
            self._writer.transport.abort()

    async def _read(self, size: int) -> bytes:
        try:
            return await self._reader.readexactly(size)
        except asyncio.IncompleteReadError:
            raise ConnectionError("the connection was closed") from None
