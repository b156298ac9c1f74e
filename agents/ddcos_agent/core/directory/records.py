"""An NCP's record: a manifest of immutable chunks, each one block of one table and named by its hash.

Chunks and records are values, so the agents of one process share equal ones. A chunk is found by its
content alone: an agent gets one only by holding its bytes or its entries.
"""

import hashlib
import re
import zlib
from collections.abc import Callable
from ipaddress import ip_address, ip_network
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec

from ddcos.platform.ids import IdPlan
from ddcos.sdk.tables import ROUTE_PARTS, BlockKey, Neighbor, Route, SystemPort, Table, Write
from ddcos_agent.core.inband.wire import DecodeError

NAME_BYTES = 16
MAX_CHUNKS = 128
MAX_CHUNK_BYTES = 1 << 20
MAX_UNPACKED_BYTES = 8 << 20

_T = TypeVar("_T")
_REMEMBERED_CHANGES = 8
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")
_ENVELOPE = msgspec.msgpack.Decoder(tuple[str, int, int, msgspec.Raw])
_ENTRIES: dict[str, msgspec.msgpack.Decoder[Any]] = {
    Table.SYSTEM_PORTS: msgspec.msgpack.Decoder(tuple[SystemPort, ...]),
    Table.NEIGHBORS: msgspec.msgpack.Decoder(tuple[Neighbor, ...]),
    Table.ROUTES: msgspec.msgpack.Decoder(tuple[Route, ...]),
}


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=NAME_BYTES).digest()


class Chunk:
    """`table` is None for a kind of chunk that newer software publishes: it is held, and not programmed."""

    __slots__ = ("__weakref__", "data", "entries", "key", "name", "ports", "table")

    def __init__(self, data: bytes, table: Table | None, key: BlockKey, entries: tuple[Any, ...]) -> None:
        self.data = data
        self.name = digest(data)
        self.table = table
        self.key = key
        self.entries = entries
        ports = [entry.id if table is Table.SYSTEM_PORTS else entry.system_port for entry in entries]
        self.ports = (min(ports), max(ports)) if ports else None


_chunks: WeakValueDictionary[bytes, Chunk] = WeakValueDictionary()
_chunks_by_entries: WeakValueDictionary[tuple[Table, BlockKey, tuple[Any, ...]], Chunk] = (
    WeakValueDictionary()
)


def make_chunk(table: Table, key: BlockKey, entries: tuple[Any, ...]) -> Chunk:
    chunk = _chunks_by_entries.get((table, key, entries))
    if chunk is None:
        data = zlib.compress(msgspec.msgpack.encode((table.value, key.owner, key.part, entries)))
        chunk = _chunks_by_entries[table, key, entries] = Chunk(data, table, key, entries)
    return chunk


def read_chunk(data: bytes) -> Chunk:
    chunk = _chunks.get(data)
    if chunk is None:
        try:
            chunk = _chunks[data] = _parse(data)
        except (zlib.error, msgspec.DecodeError, ValueError, RecursionError):
            raise DecodeError("malformed-record") from None
    return chunk


def _parse(data: bytes) -> Chunk:
    inflater = zlib.decompressobj()
    unpacked = inflater.decompress(data, MAX_UNPACKED_BYTES)
    if not inflater.eof:
        raise DecodeError("oversized-record" if inflater.unconsumed_tail else "malformed-record")
    kind, owner, part, raw = _ENVELOPE.decode(unpacked)
    if kind not in _ENTRIES:
        return Chunk(data, None, BlockKey(owner, part), ())
    table, entries = Table(kind), _ENTRIES[kind].decode(raw)
    if not entries or not 0 <= part <= (ROUTE_PARTS if table is Table.ROUTES else 0):
        raise ValueError("no such block")
    if not all(map(_well_formed, entries)):
        raise ValueError("a bad entry")
    return Chunk(data, table, BlockKey(owner, part), entries)


def _well_formed(entry: SystemPort | Neighbor | Route) -> bool:
    match entry:
        case SystemPort():
            return entry.speed_gbps > 0 and entry.mtu > 0 and entry.voqs > 0
        case Neighbor():
            return str(ip_address(entry.address)) == entry.address and bool(_MAC.fullmatch(entry.mac))
        case Route():
            via_ok = entry.via is None or str(ip_address(entry.via)) == entry.via
            return via_ok and str(ip_network(entry.prefix)) == entry.prefix


class Record:
    __slots__ = ("__weakref__", "blocks", "chunks", "digest", "manifest", "since")

    def __init__(self, chunks: tuple[Chunk, ...]) -> None:
        self.chunks = {chunk.name: chunk for chunk in sorted(chunks, key=lambda chunk: chunk.name)}
        self.manifest = b"".join(self.chunks)
        self.digest = digest(self.manifest)
        self.blocks = {(chunk.table, chunk.key): chunk for chunk in self.chunks.values() if chunk.table}
        self.since: dict[tuple[object, bytes], Any] = {}
        """What `per_change` remembers."""

    def count(self, table: Table) -> int:
        return sum(len(chunk.entries) for chunk in self.chunks.values() if chunk.table is table)


NO_RECORD = Record(())


_records: WeakValueDictionary[tuple[Chunk, ...], Record] = WeakValueDictionary()
_checked: WeakValueDictionary[tuple[tuple[Chunk, ...], IdPlan, int], Record] = WeakValueDictionary()


def make_record(chunks: tuple[Chunk, ...]) -> Record:
    return _records.get(chunks) or _records.setdefault(chunks, Record(chunks))


def checked_record(chunks: tuple[Chunk, ...], plan: IdPlan, owner: int) -> Record:
    """A peer may describe only its own block of ids, and never its in-band port."""
    if known := _checked.get((chunks, plan, owner)):
        return known
    block = plan.system_ports(owner)[1:]
    for chunk in chunks:
        if chunk.key.owner != owner or not all(port in block for port in chunk.ports or ()):
            raise DecodeError("outside-id-block")
    record = Record(chunks)
    if len(record.blocks) != sum(chunk.table is not None for chunk in chunks):
        raise DecodeError("malformed-record")
    _checked[chunks, plan, owner] = record
    return record


def per_change(compare: Callable[[Record, Record], _T]) -> Callable[[Record, Record], _T]:
    """Every peer makes the same step, so the new record remembers the result. No old record is kept alive."""

    def remembered(old: Record, new: Record) -> _T:
        key = compare, old.digest
        result: _T | None = new.since.get(key)
        if result is None:
            if len(new.since) >= _REMEMBERED_CHANGES:
                new.since.clear()
            result = new.since[key] = compare(old, new)
        return result

    return remembered


@per_change
def writes_between(old: Record, new: Record) -> tuple[Write, ...]:
    gone = [Write(table, key, None) for table, key in old.blocks if (table, key) not in new.blocks]
    changed = [(block, chunk) for block, chunk in new.blocks.items() if chunk.name not in old.chunks]
    return (*gone, *(Write(table, key, chunk.entries) for (table, key), chunk in changed))


def manifest_names(manifest: bytes) -> list[bytes]:
    if len(manifest) > MAX_CHUNKS * NAME_BYTES:
        raise DecodeError("oversized-record")
    if len(manifest) % NAME_BYTES:
        raise DecodeError("malformed-record")
    return [manifest[start : start + NAME_BYTES] for start in range(0, len(manifest), NAME_BYTES)]
