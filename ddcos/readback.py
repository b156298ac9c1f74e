"""A chip's tables as they travel from an agent to whoever verifies them: packed text, and its digest.

Digests follow content alone, so the tables and blocks that hundreds of NCPs share are fetched once.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from ddcos.base.cache import AgingCache
from ddcos.base.errors import DdcosError
from ddcos.sdk.tables import BLOCK_TABLES, KEY_AND_VALUE_TYPES, BlockKey, Entry, FibKey, FibPage, Table

_digests: dict[tuple[Table, BlockKey], tuple[tuple[Entry, ...], str]] = {}
"""The last block seen in each place, with its digest. The agents of a process share their blocks."""
_last_tables: dict[Table, tuple[dict[Any, Any], str]] = {}
"""The same for whole tables. Those that share their entries compare far faster than they are packed."""
_page_digests: AgingCache[FibPage, str] = AgingCache(
    lambda page: _digest(msgspec.json.encode(page).decode()), limit=1 << 15, fewest_new=256
)


class RibPath(msgspec.Struct, frozen=True, rename="kebab", omit_defaults=True):
    """A path of `ddcos-rib`."""

    protocol: str
    active: bool
    reason: str
    tenant: str = ""
    system_port: int | None = None
    next_hop: str | None = None
    local_preference: int | None = None
    as_path_length: int | None = None
    origin: int | None = None
    med: int | None = None


class PackedRib(NamedTuple):
    choices: list[tuple[RibPath, ...]]
    pages: list[tuple[FibKey, list[tuple[int, int]]]]
    """For each, positions in `choices`, with the masks of the prefixes that have those paths."""


def pack_rib(rib: PackedRib) -> str:
    return msgspec.json.encode(rib).decode()


def unpack_rib(text: str) -> PackedRib:
    rib: PackedRib = _unpack("routing", text, PackedRib)
    return rib


def by_tenant(fib: Mapping[FibKey, FibPage]) -> dict[str, dict[FibKey, FibPage]]:
    """NCPs differ in the tenants that they share routes with, so the FIB travels a tenant at a time."""
    found: dict[str, dict[FibKey, FibPage]] = {}
    for key, page in fib.items():
        found.setdefault(key.vrf, {})[key] = page
    return found


def pack_block(block: tuple[Entry, ...]) -> str:
    return msgspec.json.encode(block).decode()


def pack_table(entries: Mapping[Any, Any]) -> str:
    return msgspec.json.encode(sorted(entries.items())).decode()


def unpack_block(table: Table, text: str) -> tuple[Any, ...]:
    block: tuple[Any, ...] = _unpack(table, text, KEY_AND_VALUE_TYPES[table][1])
    return block


def unpack_table(table: Table, text: str) -> dict[Any, Any]:
    pair: Any = tuple.__class_getitem__(KEY_AND_VALUE_TYPES[table])
    return dict(_unpack(table, text, list[pair]))


def block_digest(table: Table, key: BlockKey, block: tuple[Entry, ...]) -> str:
    known = _digests.get((table, key))
    # By identity, since comparing two blocks costs as much as their length.
    if known is None or known[0] is not block:
        known = _digests[table, key] = block, _digest(pack_block(block))
    return known[1]


def table_digest(table: Table, entries: Mapping[Any, Any]) -> str:
    known = _last_tables.get(table)
    if known is None or known[0] != entries:
        parts = entries
        if table in BLOCK_TABLES:
            parts = {key: block_digest(table, key, block) for key, block in entries.items()}
        elif table is Table.FIB:
            parts = {key: _page_digests[page] for key, page in entries.items()}
        known = dict(entries), _digest(pack_table(parts))
        if entries:
            _last_tables[table] = known
    return known[1]


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def _unpack(table: str, text: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise DdcosError(f"a box sent a {table} table that cannot be read: {error}") from None
