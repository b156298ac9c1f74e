"""A backup's file, written and read as a stream, so that its size costs no memory.

After the preface come frames: a length in four bytes, then a compressed batch of records, encrypted. Each has
its number as its nonce, and authenticates the preface, so none can be moved. An empty one ends the file.
"""

import asyncio
import hashlib
import itertools
import secrets
import zlib
from collections.abc import AsyncIterable, AsyncIterator

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec.structs import replace

from ddcos.base.errors import BadInput, Refused
from ddcos_controller.maintenance.backup import format1
from ddcos_controller.maintenance.backup.header import (
    MAX_LINE_BYTES,
    NAME,
    PLAIN_1,
    BackupHeader,
    damaged,
    parse_preface,
    require_name,
)
from ddcos_controller.store import FORMAT
from ddcos_controller.store.base import MAX_TRANSACTION_BYTES, Writes, batches

_SALT_BYTES = 16
_MAX_FRAME_BYTES = 2 * MAX_TRANSACTION_BYTES


async def _key(passphrase: str, salt: bytes) -> bytes:
    secret = passphrase.encode()
    return await asyncio.to_thread(
        hashlib.scrypt, secret, salt=salt, n=2**15, r=8, p=1, maxmem=2**26, dklen=32
    )


async def pack(pages: AsyncIterable[Writes], preface: BackupHeader, passphrase: str) -> AsyncIterator[bytes]:
    """`pages` hold keys and values as the store has them."""
    salt, numbers = secrets.token_bytes(_SALT_BYTES), itertools.count()
    line = msgspec.json.encode(replace(preface, salt=salt)) + b"\n"
    cipher = AESGCM(await _key(passphrase, salt))

    def frame(data: bytes) -> bytes:
        sealed = cipher.encrypt(next(numbers).to_bytes(12), data, line)
        return len(sealed).to_bytes(4) + sealed

    def frames(page: Writes) -> bytes:
        return b"".join(frame(zlib.compress(msgspec.msgpack.encode(batch))) for batch in batches(page))

    yield NAME + line
    async for page in pages:
        yield await asyncio.to_thread(frames, page)
    yield frame(b"")


class _Input:
    def __init__(self, chunks: AsyncIterable[bytes]) -> None:
        self._chunks = aiter(chunks)
        self._held = bytearray()

    async def _fill(self, count: int) -> None:
        while len(self._held) < count and (chunk := await anext(self._chunks, None)) is not None:
            self._held += chunk

    async def take(self, count: int) -> bytes:
        """Fewer only at the end."""
        await self._fill(count)
        taken = bytes(self._held[:count])
        del self._held[:count]
        return taken

    async def line(self) -> bytes:
        await self._fill(MAX_LINE_BYTES)
        return await self.take(self._held.find(b"\n", 0, MAX_LINE_BYTES) + 1)


async def unpack(
    chunks: AsyncIterable[bytes], passphrase: str, given: bool
) -> AsyncIterator[dict[str, bytes]]:
    """The records, a batch at a time. None may be used before the last has come without an error.

    `given` is False when the passphrase is only the controller's guess.
    """
    file = _Input(chunks)
    require_name(name := await file.line())
    line = await file.line() if name == NAME else b""
    preface = parse_preface(line) if name == NAME else BackupHeader(1)
    _require_format(preface.format)
    place = f" (when it was made, that was in {preface.passphrase_at})" if preface.passphrase_at else ""
    wrong = BadInput(
        f"the passphrase is wrong{place}, or the backup is damaged"
        if given
        else f"the backup is encrypted; give its passphrase{place} by --passphrase-file"
    )
    if name != NAME:
        key = None if name == PLAIN_1 else await _key(passphrase, await file.take(_SALT_BYTES))
        async for records in format1.unpack(file.take, key, wrong):
            yield records
        return
    cipher = AESGCM(await _key(passphrase, preface.salt))
    for number in itertools.count():
        size = int.from_bytes(await file.take(4))
        if not 0 < size <= _MAX_FRAME_BYTES or len(sealed := await file.take(size)) < size:
            raise damaged(f"at frame {number}")
        try:
            if not (data := cipher.decrypt(number.to_bytes(12), sealed, line)):
                return
            text = zlib.decompressobj().decompress(data, _MAX_FRAME_BYTES)
            yield msgspec.msgpack.decode(text, type=dict[str, bytes])
        except (InvalidTag, zlib.error, msgspec.DecodeError):
            raise (damaged(f"at frame {number}") if number else wrong) from None


def _require_format(found: int) -> None:
    if found > FORMAT:
        raise Refused(
            f"the backup has format {found}, and this controller reads up to format {FORMAT}; "
            "restore it with the newer ddcos that wrote it"
        )
