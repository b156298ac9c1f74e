"""Values too large for one transaction: compressed, cut into parts, and written before their pointer."""

import zlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from ddcos_controller.store.base import DamagedRecord, Store, Writes

PART_BYTES = 512 << 10


async def write_blob(
    write: Callable[[Writes], Awaitable[object]], name: str, document: object
) -> tuple[Writes, int]:
    """Writes every part but the last. Returns that, for the record that names the blob, and the size."""
    data = zlib.compress(msgspec.json.encode(document), 1)
    parts = [
        {f"{name}/{index:04}": data[offset : offset + PART_BYTES]}
        for index, offset in enumerate(range(0, len(data), PART_BYTES))
    ]
    for part in parts[:-1]:
        await write(part)
    return parts[-1], len(data)


async def read_blob(store: Store, name: str) -> Any:
    data = b"".join([entry.value async for page in store.pages(f"{name}/") for entry in page.values()])
    try:
        return msgspec.json.decode(zlib.decompress(data))
    except (zlib.error, ValueError):
        raise DamagedRecord(store.name, f"{name}/0000") from None


async def blob_removal(store: Store, name: str) -> Writes:
    return dict.fromkeys(await store.scan(f"{name}/"))
