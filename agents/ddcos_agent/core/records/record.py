"""An NCP's record: a manifest of chunks. Like them it is a value, which the agents of one process share."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from ddcos.platform.ids import IdPlan
from ddcos.sdk.tables import Write
from ddcos_agent.core.inband.wire import DecodeError
from ddcos_agent.core.paths import RoutePage
from ddcos_agent.core.records.chunks import NAME_BYTES, TABLES, Chunk, Kind, NcpStatus, digest

MAX_CHUNKS = 128

_T = TypeVar("_T")
_REMEMBERED_CHANGES = 8


class Record:
    __slots__ = ("__weakref__", "blocks", "chunks", "digest", "manifest", "neighbors", "since", "status")

    def __init__(self, chunks: tuple[Chunk, ...]) -> None:
        # The status comes first, since chunks travel in this order.
        ordered = sorted(chunks, key=lambda chunk: (chunk.kind is not Kind.STATUS, chunk.name))
        self.chunks = {chunk.name: chunk for chunk in ordered}
        self.manifest = b"".join(sorted(self.chunks))
        self.digest = digest(self.manifest)
        self.blocks = {(chunk.kind, chunk.key): chunk for chunk in ordered if chunk.kind}
        self.neighbors = next((chunk for chunk in ordered if chunk.kind is Kind.NEIGHBORS), None)
        self.status = status_among(ordered[:1])
        self.since: dict[tuple[object, bytes], Any] = {}
        """What `per_change` remembers."""

    def count(self, kind: Kind) -> int:
        return sum(len(chunk.entries) for chunk in self.chunks.values() if chunk.kind is kind)


def status_among(chunks: Iterable[Chunk | None]) -> NcpStatus | None:
    """An NCP with no routes but its subnets has none. Nor has one of a release before 0.2."""
    return next((chunk.entries[0] for chunk in chunks if chunk and chunk.kind is Kind.STATUS), None)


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
    if len(record.blocks) != sum(chunk.kind is not None for chunk in chunks):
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
    gone = [(block, None) for block in old.blocks if block not in new.blocks]
    changed = [(block, chunk.entries) for block, chunk in new.blocks.items() if chunk.name not in old.chunks]
    return tuple(Write(TABLES[kind], key, value) for (kind, key), value in gone + changed if kind in TABLES)


class PageChanges(NamedTuple):
    gone: tuple[RoutePage, ...]
    added: tuple[RoutePage, ...]


@per_change
def pages_between(old: Record, new: Record) -> PageChanges:
    before = {page for name, chunk in old.chunks.items() if name not in new.chunks for page in chunk.pages}
    after = {page for name, chunk in new.chunks.items() if name not in old.chunks for page in chunk.pages}
    return PageChanges(tuple(before - after), tuple(after - before))


@per_change
def with_learned_routes(old: Record, new: Record) -> Record:
    """The new record, but with the old one's learned routes."""
    kept = (chunk for chunk in old.chunks.values() if chunk.kind is Kind.LEARNED)
    return Record((*kept, *(chunk for chunk in new.chunks.values() if chunk.kind is not Kind.LEARNED)))


def manifest_names(manifest: bytes) -> list[bytes]:
    if len(manifest) > MAX_CHUNKS * NAME_BYTES:
        raise DecodeError("oversized-record")
    if len(manifest) % NAME_BYTES:
        raise DecodeError("malformed-record")
    return [manifest[start : start + NAME_BYTES] for start in range(0, len(manifest), NAME_BYTES)]
