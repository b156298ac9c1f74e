"""What a store is: ordered keys with versions, conditional transactions, and a claim on leadership."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Protocol

from ddcos.base.errors import Refused
from ddcos_controller.errors import Unavailable

Writes = Mapping[str, bytes | None]
"""Values to put; None deletes the key."""

# Every back end keeps within etcd's defaults: 128 operations and 1.5 MiB in one request.
MAX_WRITES = 120
MAX_TRANSACTION_BYTES = 1 << 20

FORMAT_KEY = "format"
LEADER_KEY = "live/leader/name"
BLOBS = ("intent/", "params/", "upload/")
"""The prefixes whose values are large, in order."""
RESTORE_ADVICE = (
    "put back a copy of the store, or leave it as it is, start the controller with a new --state folder "
    "(on etcd, also a new prefix) and run 'ddcos restore'"
)
_EXPENDABLE = (
    "live/job/",
    "live/token/",
    "live/box/",
    "live/leader/",
    "live/allocation/",
    "allocation/",
    "params/",
    "upload/",
    "audit/",
    "box-audit/",
)
_PAGE_KEYS = 2000
_PAGE_BLOB_KEYS = 32


class KvPair(NamedTuple):
    value: bytes
    version: int
    """Of the transaction that last wrote the key. Versions only grow, across all keys."""


class Delta(NamedTuple):
    """The entries under a prefix that were written after some version."""

    entries: dict[str, KvPair]
    total: int
    """How many keys lie under the prefix now, which reveals deletions."""
    version: int
    version_sum: int
    """Of all those keys, which reveals any that went back to an earlier version."""


def is_expendable(key: str) -> bool:
    return key.startswith(_EXPENDABLE)


class DamagedRecord(Unavailable):
    """A record is not what was written."""

    def __init__(self, store: str, key: str) -> None:
        aside = f"start the controller once with --set-aside {key}, which keeps it under another name"
        advice = aside if is_expendable(key) else RESTORE_ADVICE
        super().__init__(f"{store}: the record {key} is damaged; {advice}")


class Conflict(Refused):
    """A key was not at the version that a transaction expected, so nothing was written."""

    def __init__(self) -> None:
        super().__init__("someone else changed the same record at the same moment; try again")


class Lease(Protocol):
    """A key that one replica holds. Expecting it at `version` fences that replica's transactions."""

    version: int

    async def lost(self) -> None:
        """Returns when the claim can no longer be counted on."""

    async def release(self) -> None: ...


class Store(ABC):
    """Reads see every acknowledged write. Any call raises Unavailable when that cannot be promised."""

    name: str
    write_trouble: str | None = None
    """Why the last write or probe failed, until a probe succeeds."""

    @abstractmethod
    async def get(self, key: str) -> KvPair | None: ...

    @abstractmethod
    async def scan(
        self, prefix: str, *, start: str = "", before: str = "", limit: int = 0, reverse: bool = False
    ) -> dict[str, KvPair]:
        """Entries in key order. `start` (included) and `before` bound what follows the prefix."""

    @abstractmethod
    async def count(self, prefix: str) -> int: ...

    @abstractmethod
    async def changed(self, prefix: str, after: int) -> Delta: ...

    @abstractmethod
    async def wait(self, prefix: str, after: int) -> None:
        """Returns once a key under the prefix may have changed since that version."""

    @abstractmethod
    async def claim(self, key: str, value: bytes) -> Lease:
        """Waits until no living replica holds the key, and takes it."""

    @abstractmethod
    async def probe(self) -> None:
        """Tries whether the store can be written, and changes no record."""

    @abstractmethod
    async def scrub(self) -> None:
        """Lets go of the values that were overwritten."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _transact(self, writes: Writes, expect: Mapping[str, int]) -> int: ...

    async def transact(self, writes: Writes, expect: Mapping[str, int] | None = None) -> int:
        """Writes all or nothing, if each key of `expect` is at that version (0: absent)."""
        if len(writes) > MAX_WRITES or sum(map(_size, writes.items())) > MAX_TRANSACTION_BYTES:
            raise Refused(
                f"one transaction holds at most {MAX_WRITES} keys and {MAX_TRANSACTION_BYTES >> 20} MiB"
            )
        return await self._transact(writes, expect or {})

    async def pages(
        self, prefix: str = "", start: str = "", before: str = ""
    ) -> AsyncIterator[dict[str, KvPair]]:
        """As `scan`, in pieces that are small enough to hold."""
        first, end = bounds(prefix, start, before)
        edges = [edge for blobs in BLOBS for edge in (blobs, f"{blobs[:-1]}0") if first < edge < end]
        for last in (*edges, end):
            limit = _PAGE_BLOB_KEYS if first.startswith(BLOBS) else _PAGE_KEYS
            while page := await self.scan("", start=first, before=last, limit=limit):
                first, more = next(reversed(page)) + "\x01", len(page) == limit
                yield page
                if not more:
                    break
            first = last

    async def remove_all(self, prefix: str) -> None:
        async for page in self.pages(prefix):
            for batch in batches(dict.fromkeys(page)):
                await self.transact(batch)


def batches(writes: Writes) -> list[Writes]:
    """Cuts writes into transactions that fit, keeping their order."""
    cut: list[dict[str, bytes | None]] = []
    size = 0
    for item in writes.items():
        size += _size(item)
        if not cut or len(cut[-1]) == MAX_WRITES or size > MAX_TRANSACTION_BYTES:
            cut.append({})
            size = _size(item)
        cut[-1][item[0]] = item[1]
    return list(cut)


def bounds(prefix: str, start: str = "", before: str = "") -> tuple[str, str]:
    """The half-open range of keys that a scan covers."""
    return prefix + start, prefix + (before or "\U0010ffff")


def _size(item: tuple[str, bytes | None]) -> int:
    return len(item[0]) + len(item[1] or b"")
