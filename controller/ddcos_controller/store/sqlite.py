"""The embedded store: one SQLite file, which one controller at a time may open."""

import asyncio
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ddcos.base.errors import Refused
from ddcos.base.signals import Signal
from ddcos_controller.errors import Unavailable
from ddcos_controller.store.base import RESTORE_ADVICE, Conflict, Delta, KvPair, Lease, Store, Writes, bounds

_T = TypeVar("_T")
_SET_UP = """
CREATE TABLE entry (key TEXT PRIMARY KEY, value BLOB NOT NULL, version INTEGER NOT NULL);
CREATE INDEX entry_version ON entry (key, version);
CREATE TABLE clock (version INTEGER NOT NULL);
INSERT INTO clock VALUES (0);
"""
_MIN_FREE_BYTES = 4 << 20
_IN_RANGE = "FROM entry WHERE key >= ? AND key < ?"


@dataclass(slots=True)
class _SoleClaim:
    """The lock on the file already keeps every other controller out."""

    version: int

    async def lost(self) -> None:
        await asyncio.Future()

    async def release(self) -> None:
        """The next claim overwrites the key."""


def _create(path: Path) -> None:
    """Whole or not at all, so that a file without its tables is always a damaged one."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    with closing(sqlite3.connect(draft)) as database:
        database.executescript(_SET_UP)
    draft.rename(path)


def _connect(path: Path, may_create: bool) -> tuple[sqlite3.Connection, int]:
    """The database and its version."""
    if not path.exists() and may_create:
        _create(path)
    # SQLite would take an empty file for a new database, and delete the log that format 1 kept beside it.
    if not path.exists() or not path.stat().st_size:
        state = "is empty" if path.exists() else "is gone"
        raise Refused(f"{path} {state}, and is not taken for a new store; {RESTORE_ADVICE}")
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        database.execute("PRAGMA synchronous = FULL")
        if (verdict := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
        if (clock := database.execute("SELECT version FROM clock").fetchone()) is None:
            raise sqlite3.DatabaseError("it has been emptied")
        # With no write-ahead log the one file holds everything, so a copy of it is a copy of the store.
        database.execute("PRAGMA journal_mode = TRUNCATE")
    except sqlite3.Error:
        database.close()
        raise
    return database, clock[0]


def _trouble(path: str, error: sqlite3.Error) -> str:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return f"{path} cannot be written, because its disk is full; free some space there"
    if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY):
        return (
            f"{path}: {error}; check its disk's space and health, its permissions, and who else has it open"
        )
    return f"{path} is damaged ({error}); {RESTORE_ADVICE}"


class SqliteStore(Store):
    def __init__(self, path: Path, may_create: bool) -> None:
        self.name = str(path)
        self._lock = os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
        with ExitStack() as on_failure:
            on_failure.callback(os.close, self._lock)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._database, self._version = _connect(path, may_create)
            except BlockingIOError:
                raise Refused(
                    f"another controller is using {path}; stop it, or give this one its own --state"
                ) from None
            except sqlite3.Error as error:
                raise Refused(_trouble(self.name, error)) from None
            on_failure.pop_all()
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._written = Signal()

    async def _run(self, work: Callable[[], _T]) -> _T:
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        except sqlite3.Error as error:
            raise Unavailable(_trouble(self.name, error)) from None

    def _select(self, clauses: str, *arguments: str | int) -> dict[str, KvPair]:
        rows = self._database.execute(f"SELECT key, CAST(value AS BLOB), version {clauses}", arguments)
        return {key: KvPair(value, version) for key, value, version in rows}

    def _count_and_sum(self, prefix: str) -> tuple[int, int]:
        query = f"SELECT count(*), coalesce(sum(version), 0) {_IN_RANGE}"
        count, version_sum = self._database.execute(query, bounds(prefix)).fetchone()
        return count, version_sum

    async def get(self, key: str) -> KvPair | None:
        return await self._run(lambda: self._select("FROM entry WHERE key = ?", key).get(key))

    async def scan(
        self, prefix: str, *, start: str = "", before: str = "", limit: int = 0, reverse: bool = False
    ) -> dict[str, KvPair]:
        clauses = f"{_IN_RANGE} ORDER BY key {'DESC' if reverse else 'ASC'} LIMIT ?"
        return await self._run(lambda: self._select(clauses, *bounds(prefix, start, before), limit or -1))

    async def count(self, prefix: str) -> int:
        return await self._run(lambda: self._count_and_sum(prefix)[0])

    async def changed(self, prefix: str, after: int) -> Delta:
        def read() -> Delta:
            entries = self._select(f"{_IN_RANGE} AND version > ?", *bounds(prefix), after)
            count, version_sum = self._count_and_sum(prefix)
            return Delta(entries, count, self._version, version_sum)

        return await self._run(read)

    async def wait(self, prefix: str, after: int) -> None:
        await self._written.until(lambda: self._version > after)

    async def _transact(self, writes: Writes, expect: Mapping[str, int]) -> int:
        def write() -> int:
            version = self._version + 1
            with self._database as database:
                for key, expected in expect.items():
                    row = database.execute("SELECT version FROM entry WHERE key = ?", (key,)).fetchone()
                    if (row[0] if row else 0) != expected:
                        raise Conflict
                database.execute("UPDATE clock SET version = ?", (version,))
                for key, value in writes.items():
                    if value is None:
                        database.execute("DELETE FROM entry WHERE key = ?", (key,))
                    else:
                        database.execute("REPLACE INTO entry VALUES (?, ?, ?)", (key, value, version))
            self._version = version
            loop.call_soon_threadsafe(self._written.fire)
            return version

        loop = asyncio.get_running_loop()
        return await self._run(write)

    async def claim(self, key: str, value: bytes) -> Lease:
        return _SoleClaim(await self.transact({key: value}))

    async def probe(self) -> None:
        if not os.path.exists(self.name):
            raise Unavailable(f"{self.name} has been removed; run 'ddcos backup' now, then {RESTORE_ADVICE}")
        # A small write may still fit when no change would.
        if shutil.disk_usage(self.name).free < _MIN_FREE_BYTES:
            raise Unavailable(f"the disk of {self.name} is full; free some space there")
        await self._transact({}, {})

    async def scrub(self) -> None:
        await self._run(lambda: self._database.execute("VACUUM"))

    async def close(self) -> None:
        await self._run(self._database.close)
        self._thread.shutdown()
        os.close(self._lock)
