"""Reads a backup of format 1 as a stream: one JSON object, gzipped, and perhaps encrypted as one message.

{"epoch":7,"records":{"KEY":"BASE64",...},"format":1}
"""

import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ddcos.base.errors import BadInput
from ddcos_controller.cluster.leadership import EPOCH_KEY
from ddcos_controller.maintenance.backup.header import SEALED_1, damaged
from ddcos_controller.store.base import MAX_TRANSACTION_BYTES

_Take = Callable[[int], Awaitable[bytes]]
_CHUNK_BYTES = 1 << 20
_TAG_BYTES = 16
_BEGINNING = re.compile(rb'\{"epoch":([0-9]+),"records":\{')
_RECORD = re.compile(rb'("(?:[^"\\]|\\.){1,2000}":"[^"]*"),?')
_END = b'},"format":1}'


async def unpack(take: _Take, key: bytes | None, wrong: BadInput) -> AsyncIterator[dict[str, bytes]]:
    text, begun = b"", False
    try:
        async for piece in _gunzipped(_decrypted(take, key)):
            text, at, found = (text + piece).removeprefix(b","), 0, []
            if not begun and (beginning := _BEGINNING.match(text)):
                begun, at = True, beginning.end()
                yield {EPOCH_KEY: beginning[1]}
            while begun and (record := _RECORD.match(text, at)):
                found.append(record[1])
                at = record.end()
            text = text[at:]
            if len(text) > 2 * MAX_TRANSACTION_BYTES:
                raise ValueError("a record is too large")
            yield msgspec.json.decode(b"{%b}" % b",".join(found), type=dict[str, bytes])
        if text != _END:
            raise ValueError("it ends too soon")
    except (InvalidTag, zlib.error, ValueError) as error:
        raise (wrong if key and not begun else damaged(str(error) or "it fails its check")) from None


async def _decrypted(take: _Take, key: bytes | None) -> AsyncIterator[bytes]:
    if key is None:
        while chunk := await take(_CHUNK_BYTES):
            yield chunk
        return
    cipher, tag = Cipher(algorithms.AES(key), modes.GCM(bytes(12))).decryptor(), b""
    cipher.authenticate_additional_data(SEALED_1)
    while chunk := await take(_CHUNK_BYTES):
        chunk = tag + chunk
        tag = chunk[-_TAG_BYTES:]
        yield cipher.update(chunk[:-_TAG_BYTES])
    cipher.finalize_with_tag(tag)


async def _gunzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    stream = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
    async for chunk in chunks:
        while piece := stream.decompress(stream.unconsumed_tail or chunk, _CHUNK_BYTES):
            chunk = b""
            yield piece
    if not stream.eof:
        raise ValueError("it ends too soon")
