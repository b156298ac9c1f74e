"""The embedded store: one SQLite file, which one controller at a time may open."""

import asyncio
import fcntl
import os
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ddcos.errors import Refused
from ddcos_controller.problems import Unavailable
from ddcos_controller.store.base import Claim, Conflict, Delta, Entry, Store, Writes, bounds
from ddcos_controller.wakeup import Signal

_T = TypeVar("_T")
_SET_UP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS entry (key TEXT PRIMARY KEY, value BLOB NOT NULL, version INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS entry_version ON entry (key, version);
CREATE TABLE IF NOT EXISTS clock (version INTEGER NOT NULL);
INSERT INTO clock SELECT 0 WHERE NOT EXISTS (SELECT * FROM clock);
"""
_IN_RANGE = "FROM entry WHERE key >= ? AND key < ?"


@dataclass(slots=True)
class _SoleClaim:
    """The lock on the file already keeps every other controller out."""

    version: int

    async def lost(self) -> None:
        await asyncio.Future()

    async def release(self) -> None:
        """The next claim overwrites the key."""


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._lock = os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.touch(0o600)
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._database.executescript(_SET_UP)
            self._version: int = self._database.execute("SELECT version FROM clock").fetchone()[0]
        except BlockingIOError:
            os.close(self._lock)
            raise Refused(
                f"another controller is using {path}; stop it, or give this one its own --state"
            ) from None
        except sqlite3.Error as error:
            os.close(self._lock)
            raise Refused(f"{path}: {error}; move it aside and use 'ddcos restore'") from None
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._written = Signal()

    async def _run(self, work: Callable[[], _T]) -> _T:
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        except sqlite3.Error as error:
            raise Unavailable(f"{self.name}: {error}; check the disk") from None

    def _select(self, clauses: str, *arguments: str | int) -> dict[str, Entry]:
        rows = self._database.execute(f"SELECT key, value, version {clauses}", arguments)
        return {key: Entry(value, version) for key, value, version in rows}

    def _count(self, prefix: str) -> int:
        return int(self._database.execute(f"SELECT count(*) {_IN_RANGE}", bounds(prefix)).fetchone()[0])

    async def get(self, key: str) -> Entry | None:
        return await self._run(lambda: self._select("FROM entry WHERE key = ?", key).get(key))

    async def scan(
        self, prefix: str, *, start: str = "", before: str = "", limit: int = 0, reverse: bool = False
    ) -> dict[str, Entry]:
        clauses = f"{_IN_RANGE} ORDER BY key {'DESC' if reverse else 'ASC'} LIMIT ?"
        return await self._run(lambda: self._select(clauses, *bounds(prefix, start, before), limit or -1))

    async def count(self, prefix: str) -> int:
        return await self._run(lambda: self._count(prefix))

    async def changed(self, prefix: str, after: int) -> Delta:
        def read() -> Delta:
            entries = self._select(f"{_IN_RANGE} AND version > ?", *bounds(prefix), after)
            return Delta(entries, self._count(prefix), self._version)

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

    async def claim(self, key: str, value: bytes) -> Claim:
        return _SoleClaim(await self.transact({key: value}))

    async def close(self) -> None:
        await self._run(self._database.close)
        self._thread.shutdown()
        os.close(self._lock)
