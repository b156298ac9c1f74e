"""The SQLite file that holds the history. Whatever is wrong with it costs history, and is told."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import msgspec

from ddcos.base.errors import DdcosError

log = logging.getLogger(__name__)

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN;
CREATE TABLE IF NOT EXISTS spells (id INTEGER PRIMARY KEY, ended REAL, spell BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS port_spells (id INTEGER PRIMARY KEY, ended REAL, spell BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS windows (id INTEGER PRIMARY KEY, ended REAL NOT NULL, window BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS windows_ended ON windows (ended);
CREATE TABLE IF NOT EXISTS watches (id INTEGER PRIMARY KEY, began REAL NOT NULL, ended REAL NOT NULL);
CREATE TABLE IF NOT EXISTS had_carrier (box TEXT PRIMARY KEY, ports BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS clock (id INTEGER PRIMARY KEY, skew REAL NOT NULL);
CREATE TABLE IF NOT EXISTS counters (box TEXT PRIMARY KEY, unheard_since REAL, counters BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS filled (box TEXT, began REAL NOT NULL, ended REAL NOT NULL, doubt TEXT NOT NULL);
COMMIT;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Work = Callable[[sqlite3.Connection], object]


class _Damaged(Exception):
    pass


class HistoryFile:
    def __init__(self, path: Path, load: Work) -> None:
        """`load` reads what is needed at the start. A file that it cannot decode is damaged."""
        self._path = path
        self._db: sqlite3.Connection | None = None
        self.failure: str | None = None
        """Why the last write failed, if it did."""
        self._unreadable: str | None = None
        try:
            try:
                if path.exists():
                    self._check()
                load(self._connection())
            except (_Damaged, msgspec.DecodeError) as error:
                self._set_aside(error)
        except (sqlite3.Error, OSError) as error:
            self._failed(error)
        self.look_for_damaged()

    @property
    def trouble(self) -> str | None:
        return self.failure or self._unreadable or self._damaged

    def look_for_damaged(self) -> None:
        found = sorted(self._path.parent.glob(f"{self._path.stem}.damaged*"))
        self._damaged = None
        if found:
            self._damaged = (
                f"{self._path} was found emptied or damaged, so the earlier history is unknown;"
                f" check the disk, then move {found[0]} away to end this alarm"
            )

    def write(self, work: Work) -> bool:
        """In one transaction."""
        try:
            with self._connection() as db:
                work(db)
        except sqlite3.Error as error:
            self._failed(error)
            return False
        self.failure = None
        return True

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection of its own, so that readers can run in a thread."""
        try:
            with closing(sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=rw", uri=True)) as db:
                yield db
        except (sqlite3.Error, msgspec.DecodeError) as error:
            self._unreadable = (
                f"{self._path} cannot be read ({error}); move it away while the controller is stopped"
            )
            raise DdcosError(self.failure or self._unreadable) from None
        self._unreadable = None

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _connection(self) -> sqlite3.Connection:
        if self._db is None:
            db = sqlite3.connect(self._path)
            try:
                db.executescript(_SCHEMA)
            except sqlite3.Error:
                db.close()
                raise
            self._db = db
        return self._db

    def _check(self) -> None:
        if not self._path.stat().st_size:
            raise _Damaged("it is empty")
        try:
            with closing(sqlite3.connect(self._path)) as db:
                (result,) = db.execute("PRAGMA quick_check(1)").fetchone()
                whole = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'watches'").fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in _DAMAGE:
                raise _Damaged(error) from None
            raise
        if result != "ok" or not whole:
            raise _Damaged(result if whole else "it holds no history")

    def _set_aside(self, error: Exception) -> None:
        self.close()
        names = (self._path.with_suffix(f".damaged-{n}" if n > 1 else ".damaged") for n in count(1))
        kept = next(name for name in names if not name.exists())
        log.warning(
            "%s is damaged (%s); it is kept as %s, and the history starts anew", self._path, error, kept
        )
        for suffix in ("-wal", "-shm", ""):
            if (part := Path(f"{self._path}{suffix}")).exists():
                part.replace(f"{kept}{suffix}")
        self._connection()

    def _failed(self, error: Exception) -> None:
        damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
        fix = "restart the controller" if damaged else "free space on its disk, or check its permissions"
        failure = f"{self._path} cannot be written ({error}), so no history is kept; {fix}"
        if failure != self.failure:
            log.warning("%s", failure)
        self.failure = failure
