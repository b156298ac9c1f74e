"""Values too large for one transaction: compressed, cut into parts, and written before their pointer."""

import zlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from ddcos_controller.store.base import Store, Writes

_PART_BYTES = 512 << 10


async def write_blob(write: Callable[[Writes], Awaitable[object]], name: str, document: object) -> Writes:
    """Writes every part but the last, and returns that one to go with the record that names the blob."""
    data = zlib.compress(msgspec.json.encode(document), 1)
    parts = [
        {f"{name}/{index:04}": data[offset : offset + _PART_BYTES]}
        for index, offset in enumerate(range(0, len(data), _PART_BYTES))
    ]
    for part in parts[:-1]:
        await write(part)
    return parts[-1]


async def read_blob(store: Store, name: str) -> Any:
    parts = await store.scan(f"{name}/")
    return msgspec.json.decode(zlib.decompress(b"".join(entry.value for entry in parts.values())))


async def blob_removal(store: Store, name: str) -> Writes:
    return dict.fromkeys(await store.scan(f"{name}/"))
