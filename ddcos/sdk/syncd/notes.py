"""Facts that SAI cannot hold, kept beside syncd's own state so that both are emptied together.

They are the entries as the agent wrote them (names, tenants, owners), and the name of each
object created. A note is written before the requests that it leads to, and proves nothing by itself.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from ddcos.sdk.chip import ChipUnavailable
from ddcos.sdk.syncd.client import SWITCH_CREATION_S
from ddcos.sdk.syncd.database import Command, Database, batches
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.old_notes import upgraded
from ddcos.sdk.tables import KEY_AND_VALUE_TYPES, Identity, Table, Write

BOOT = "DDCOS_BOOT"
BOOTING = "DDCOS_BOOTING"
ASYNC_MODE = "DDCOS_ASYNC_MODE"
ENTRIES = "DDCOS_ENTRIES"
NAMES = "DDCOS_NAMES"
REFUSED = "DDCOS_REFUSED"
LAYOUT = "DDCOS_LAYOUT"
"""Absent where the entries are of the first layout, whose routes came in blocks."""

_ORDER = {table: n for n, table in enumerate(Table)}

START_AFRESH = "stop syncd, empty Redis database 1, and start syncd again"


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _decode(text: str, shape: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError as error:
        raise ChipUnavailable(f"the agent's notes in Redis are damaged ({error}); {START_AFRESH}") from error


def _commands(writes: Iterable[Write]) -> list[Command]:
    fields = ((_text((table, key)), value) for table, key, value in writes)
    return [
        ("HDEL", ENTRIES, field) if value is None else ("HSET", ENTRIES, field, _text(value))
        for field, value in fields
    ]


class Notes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def boot(self) -> Identity | None:
        """The identity that the switch was created with."""
        text = await self._database.asic.get(BOOT)
        return _decode(text, Identity) if text else None

    async def begin_boot(self, identity: Identity) -> None:
        await self._database.run(
            [
                ("DEL", ENTRIES, NAMES, REFUSED),
                ("SET", LAYOUT, "2"),
                ("SET", BOOT, _text(identity)),
                ("SETEX", BOOTING, str(SWITCH_CREATION_S), "1"),
            ]
        )

    async def end_boot(self) -> None:
        await self._database.run([("DEL", BOOTING)])

    async def has(self, flag: str) -> bool:
        return bool(await self._database.asic.exists(flag))

    async def flag(self, flag: str) -> None:
        await self._database.run([("SET", flag, "1")])

    async def refused(self) -> set[Feature]:
        """The features that the library claims, and would not take."""
        noted = await self._database.asic.smembers(REFUSED)
        return {feature for feature in Feature if feature in noted}

    async def refuse(self, features: Iterable[Feature]) -> None:
        await self._database.run([("SADD", REFUSED, *features)])

    async def upgrade(self) -> None:
        if await self.has(LAYOUT):
            return
        noted = await self._database.asic.hgetall(ENTRIES)
        writes = upgraded(
            [(*_decode(field, tuple[str, Any]), _decode(text, Any)) for field, text in noted.items()]
        )
        old = [field for field in noted if field.startswith('["routes"')]
        await self._database.run(
            [*(("HDEL", ENTRIES, field) for field in old), *_commands(writes), ("SET", LAYOUT, "2")]
        )

    async def entries(self) -> list[Write]:
        writes = []
        for field, text in (await self._database.asic.hgetall(ENTRIES)).items():
            table, key = _decode(field, tuple[Table, msgspec.Raw])
            key_type, value_type = KEY_AND_VALUE_TYPES[table]
            writes.append(Write(table, _decode(key, key_type), _decode(text, value_type)))
        return sorted(writes, key=lambda write: _ORDER[write.table])

    async def write_entries(self, writes: Iterable[Write]) -> None:
        if commands := _commands(writes):
            await self._database.run(commands)

    async def names(self) -> dict[str, str]:
        """Ids by name. An id whose creation failed, or was never sent, may be among them."""
        return dict(await self._database.asic.hgetall(NAMES))

    async def name(self, ids: Mapping[str, str]) -> None:
        flat = (item for pair in ids.items() for item in pair)
        if ids:
            await self._database.run([("HSET", NAMES, *batch) for batch in batches(flat, 2000)])

    async def forget(self, names: Iterable[str]) -> None:
        if commands := [("HDEL", NAMES, *batch) for batch in batches(names, 2000)]:
            await self._database.run(commands)
