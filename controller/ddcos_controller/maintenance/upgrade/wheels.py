"""The wheels of an upgrade. They lie in the store, so that whichever replica leads can send them."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from ddcos.base.errors import Refused
from ddcos.releases import Wheel, checked_wheel
from ddcos_controller.errors import NotFound
from ddcos_controller.store import Store
from ddcos_controller.store.blobs import PART_BYTES

MAX_HELD_BYTES = 256 << 20
"""Far below etcd's default quota, past which the whole store would refuse writes."""
_INDEX, _PARTS = "params/wheel/", "params/wheel-part/"


class WheelStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, file: str, content: bytes, make_room: bool) -> Wheel:
        """With `make_room`, what earlier dry runs have left behind gives way."""
        wheel = await asyncio.to_thread(checked_wheel, file, content)
        if not await self._store.get(_INDEX + wheel.digest):
            if await self._store.count(_PARTS) * PART_BYTES + len(content) > MAX_HELD_BYTES:
                if not make_room:
                    raise Refused("the controller has no room for more wheels until the upgrade has ended")
                await self.clear()
            for offset in range(0, len(content), PART_BYTES):
                key = f"{_PARTS}{wheel.digest}/{offset:010}"
                await self._store.transact({key: content[offset : offset + PART_BYTES]})
        await self._store.transact({_INDEX + wheel.digest: msgspec.json.encode(wheel)})
        return wheel

    async def find(self, digest: str) -> Wheel:
        if not (entry := await self._store.get(_INDEX + digest)):
            raise NotFound(f"the controller has no wheel with the digest {digest}; send it again")
        return msgspec.json.decode(entry.value, type=Wheel)

    async def parts(self, wheel: Wheel) -> AsyncIterator[tuple[int, bytes]]:
        """Each with its offset. One at a time, since many boxes are sent to at once."""
        offset = 0
        while entry := await self._store.get(f"{_PARTS}{wheel.digest}/{offset:010}"):
            yield offset, entry.value
            offset += PART_BYTES

    async def clear(self) -> None:
        await self._store.remove_all(_INDEX)
        await self._store.remove_all(_PARTS)
