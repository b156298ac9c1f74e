"""Authenticated, encrypted messages over a stream, from a shared secret.

Each side sends a fresh nonce. Each direction's key is an HMAC of both nonces, and its messages are
numbered, so none can be replayed, reflected or reordered. The first message of each proves the secret.
"""

import asyncio
import hmac
import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

MAX_MESSAGE_BYTES = 256 << 20
HANDSHAKE_S = 20

_GREETING = b"ddcos chip 1\n"
_NONCE_BYTES = 32
_TAG_BYTES = 16


class ChannelError(ConnectionError):
    """The far end is gone, or is not who it should be."""


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, keys: list[bytes]) -> None:
        self._reader = reader
        self._writer = writer
        self._sealing, self._opening = map(ChaCha20Poly1305, keys)
        self._sent = self._received = 0

    @classmethod
    async def establish(
        cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, secret: bytes, serving: bool
    ) -> "Channel":
        """Closes the stream if it fails."""
        try:
            async with asyncio.timeout(HANDSHAKE_S):
                ours = secrets.token_bytes(_NONCE_BYTES)
                writer.write(_GREETING + ours)
                if await _read(reader, len(_GREETING)) != _GREETING:
                    raise ChannelError("it does not speak version 1 of the remote chip protocol")
                theirs = await _read(reader, _NONCE_BYTES)
                nonces = ours + theirs if serving else theirs + ours
                sides = (b"server", b"client") if serving else (b"client", b"server")
                channel = cls(
                    reader, writer, [hmac.digest(secret, side + nonces, "sha256") for side in sides]
                )
                await channel.send(b"")
                await channel.receive(limit_bytes=0)
                return channel
        except BaseException:
            writer.close()
            raise

    async def send(self, message: bytes) -> None:
        if self._writer.is_closing():
            raise ChannelError("the connection is closed")
        sealed = self._sealing.encrypt(self._sent.to_bytes(12), message, None)
        self._sent += 1
        self._writer.write(len(sealed).to_bytes(4) + sealed)
        await self._writer.drain()

    async def receive(self, limit_bytes: int = MAX_MESSAGE_BYTES) -> bytes:
        size = int.from_bytes(await _read(self._reader, 4))
        if size > limit_bytes + _TAG_BYTES:
            raise ChannelError(f"it sent a message of {size} bytes, and the limit is {limit_bytes}")
        number, self._received = self._received, self._received + 1
        try:
            return self._opening.decrypt(number.to_bytes(12), await _read(self._reader, size), None)
        except InvalidTag:
            raise ChannelError("the two ends do not have the same secret") from None

    def close(self) -> None:
        """Discards what is still unsent, so a peer that does not read cannot hold it open."""
        self._writer.transport.abort()


async def _read(reader: asyncio.StreamReader, size: int) -> bytes:
    try:
        return await reader.readexactly(size)
    except asyncio.IncompleteReadError:
        raise ChannelError("the connection was closed") from None
