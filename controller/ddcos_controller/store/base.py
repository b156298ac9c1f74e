"""What a store is: ordered keys with versions, conditional transactions, and a claim on leadership."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from ddcos.errors import Refused

Writes = Mapping[str, bytes | None]
"""Values to put; None deletes the key."""

# Every back end keeps within etcd's defaults: 128 operations and 1.5 MiB in one request.
MAX_WRITES = 120
MAX_TRANSACTION_BYTES = 1 << 20


class Entry(NamedTuple):
    value: bytes
    version: int
    """Of the transaction that last wrote the key. Versions only grow, across all keys."""


class Delta(NamedTuple):
    """The entries under a prefix that were written after some version."""

    entries: dict[str, Entry]
    total: int
    """How many keys lie under the prefix now, which reveals deletions."""
    version: int


class Conflict(Refused):
    """A key was not at the version that a transaction expected, so nothing was written."""

    def __init__(self) -> None:
        super().__init__("someone else changed the same record at the same moment; try again")


class Claim(Protocol):
    """A key that one replica holds. Expecting it at `version` fences that replica's transactions."""

    version: int

    async def lost(self) -> None:
        """Returns when the claim can no longer be counted on."""

    async def release(self) -> None: ...


class Store(ABC):
    """Reads see every acknowledged write. Any call raises Unavailable when that cannot be promised."""

    name: str

    @abstractmethod
    async def get(self, key: str) -> Entry | None: ...

    @abstractmethod
    async def scan(
        self, prefix: str, *, start: str = "", before: str = "", limit: int = 0, reverse: bool = False
    ) -> dict[str, Entry]:
        """Entries in key order. `start` (included) and `before` bound what follows the prefix."""

    @abstractmethod
    async def count(self, prefix: str) -> int: ...

    @abstractmethod
    async def changed(self, prefix: str, after: int) -> Delta: ...

    @abstractmethod
    async def wait(self, prefix: str, after: int) -> None:
        """Returns once a key under the prefix may have changed since that version."""

    @abstractmethod
    async def claim(self, key: str, value: bytes) -> Claim:
        """Waits until no living replica holds the key, and takes it."""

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
