"""A chip's tables as they travel from an agent to whoever verifies them: packed text, and its digest.

Digests follow content alone, so the tables and blocks that hundreds of NCPs share are fetched once.
"""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, get_args, get_type_hints

import msgspec

from ddcos.errors import DdcosError
from ddcos.sdk.tables import Entry, Table, Tables

BLOCK_TABLES = frozenset({Table.SYSTEM_PORTS, Table.NEIGHBORS, Table.ROUTES})

_KEY_AND_VALUE = {Table(name): get_args(hint) for name, hint in get_type_hints(Tables).items()}
# Six pods have about 900 blocks, and the agents of a process share them.
_REMEMBERED_DIGESTS = 8192


def pack_block(block: tuple[Entry, ...]) -> str:
    return msgspec.json.encode(block).decode()


def pack_table(entries: Mapping[Any, Any]) -> str:
    return msgspec.json.encode(sorted(entries.items())).decode()


def unpack_block(table: Table, text: str) -> tuple[Any, ...]:
    block: tuple[Any, ...] = _unpack(table, text, _KEY_AND_VALUE[table][1])
    return block


def unpack_table(table: Table, text: str) -> dict[Any, Any]:
    pair: Any = tuple.__class_getitem__(_KEY_AND_VALUE[table])
    return dict(_unpack(table, text, list[pair]))


def block_digest(block: tuple[Entry, ...]) -> str:
    return _remembered_digest(_Same(block))


def table_digest(table: Table, entries: Mapping[Any, Any]) -> str:
    if table in BLOCK_TABLES:
        entries = {key: block_digest(block) for key, block in entries.items()}
    return _digest(pack_table(entries))


class _Same:
    """A cache key that compares by identity, since hashing a block costs as much as its length."""

    __slots__ = ("block",)

    def __init__(self, block: tuple[Entry, ...]) -> None:
        self.block = block

    def __hash__(self) -> int:
        return id(self.block)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.block is self.block


@lru_cache(maxsize=_REMEMBERED_DIGESTS)
def _remembered_digest(same: _Same) -> str:
    return _digest(pack_block(same.block))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def _unpack(table: Table, text: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise DdcosError(f"a box sent a {table} table that cannot be read: {error}") from None
