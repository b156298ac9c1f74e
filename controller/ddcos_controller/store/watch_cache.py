"""A replica's copy of the small, busy part of the store, so that reads cost nothing and outlive a quorum."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Generic, TypeVar

import msgspec

from ddcos.base.signals import Signal
from ddcos_controller.errors import Unavailable
from ddcos_controller.store.base import DamagedRecord, KvPair, Store, Writes

LIVE = "live/"
_T = TypeVar("_T")

_PROBE_S = 5

log = logging.getLogger(__name__)


class StoreRewound(Unavailable):
    """The store has gone back to an earlier state, so nothing that was read from it can be trusted."""


class CachedTable(Mapping[str, _T], Generic[_T]):
    """The decoded records under one prefix, by name."""

    def __init__(self, name: str, decode: Callable[[bytes], _T]) -> None:
        self.prefix = f"{LIVE}{name}/"
        self.decode = decode
        self.generation = 0
        """Grows whenever a record changes."""
        self._records: dict[str, _T] = {}

    def __getitem__(self, name: str) -> _T:
        return self._records[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def key(self, name: str) -> str:
        return self.prefix + name

    def take(self, store: str, changes: Mapping[str, KvPair | None]) -> None:
        def decoded(name: str, entry: KvPair) -> _T:
            try:
                return self.decode(entry.value)
            except ValueError:
                raise DamagedRecord(store, self.key(name)) from None

        mine = {
            key[len(self.prefix) :]: entry for key, entry in changes.items() if key.startswith(self.prefix)
        }
        if mine:
            # A new dict, so that a loop over the old one may await.
            records = self._records | {name: decoded(name, entry) for name, entry in mine.items() if entry}
            self._records = {name: record for name, record in records.items() if mine.get(name, True)}
            self.generation += 1


class WatchCache:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.changed = Signal()
        self.rewound = asyncio.Event()
        self._read_trouble: str | None = None
        self.followers: list[Callable[[], Awaitable[None]]] = []
        """Run after each read of the store, before anyone who waits is woken."""
        self._tables: list[Callable[[str, Mapping[str, KvPair | None]], None]] = []
        self._versions: dict[str, int] = {}
        self._version = 0
        self._reading = asyncio.Lock()

    @property
    def reachable(self) -> bool:
        return self._read_trouble is None

    @property
    def trouble(self) -> str | None:
        """Why the store cannot be read or written now, with the remedy."""
        return self._read_trouble or self.store.write_trouble

    @property
    def version(self) -> int:
        """Of the store, when it was last read."""
        return self._version

    def table(
        self, name: str, kind: type[_T], decode: Callable[[bytes], _T] | None = None
    ) -> CachedTable[_T]:
        """Declares a table, before the first `sync`."""
        table = CachedTable(name, decode or msgspec.json.Decoder(kind).decode)
        self._tables.append(table.take)
        return table

    def versions(self, writes: Writes) -> dict[str, int]:
        """What a transaction must expect so as to overwrite nothing that this copy has not seen."""
        return {key: self._versions.get(key, 0) for key in writes if key.startswith(LIVE)}

    async def write(self, writes: Writes, expect: Mapping[str, int] | None = None) -> None:
        await self.store.transact(writes, {**self.versions(writes), **(expect or {})})
        await self.sync()

    async def sync(self) -> None:
        """Brings the copy up to every write acknowledged so far. Raises Unavailable without a quorum."""
        # Asked outside the lock, so that callers do not queue behind each other's time-outs.
        try:
            if not self.reachable:
                await self.store.count("format")
            async with self._reading:
                await self._read()
                self._read_trouble = None
        except Unavailable as error:
            self._read_trouble = str(error)
            raise
        self.changed.fire()

    async def refresh(self) -> None:
        """For reads, which an old copy serves better than an error does."""
        if self.reachable:
            with contextlib.suppress(Unavailable):
                await self.sync()

    async def _read(self) -> None:
        delta = await self.store.changed(LIVE, self._version)
        changes: dict[str, KvPair | None] = dict(delta.entries)
        versions = self._versions | {key: entry.version for key, entry in delta.entries.items()}
        if (len(versions), sum(versions.values())) != (delta.total, delta.version_sum):
            delta = await self.store.changed(LIVE, 0)
            changes = dict.fromkeys(self._versions.keys() - delta.entries.keys())
            changes |= {
                k: entry for k, entry in delta.entries.items() if entry.version != self._versions.get(k)
            }
        # Whatever is news must have been written after the last read.
        stale_news = any(entry and entry.version <= self._version for entry in changes.values())
        emptied = len(self._versions) > 1 and not delta.total
        if self.rewound.is_set() or stale_news or emptied or delta.version < self._version:
            self.rewound.set()
            raise StoreRewound(f"{self.store.name} has gone back to an earlier state, as after a restore")
        for take in self._tables:
            take(self.store.name, changes)
        for key, entry in changes.items():
            if entry:
                self._versions[key] = entry.version
            else:
                del self._versions[key]
        self._version = delta.version
        for follower in self.followers:
            await follower()

    async def follow(self) -> None:
        while True:
            was_reachable = self.reachable
            try:
                if was_reachable:
                    await self.store.wait(LIVE, self._version)
                await self.sync()
            except Unavailable as error:
                if was_reachable:
                    log.warning("%s", error)
                await asyncio.sleep(0.5)

    async def keep_probing(self) -> None:
        """So that a store which cannot be written is known before a change needs it."""
        while True:
            await asyncio.sleep(_PROBE_S)
            await self.store.probe()
            self.changed.fire()
