"""This replica's bounded history of alarms and symptoms, in an SQLite file so that it survives a restart."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from ddcos.errors import DdcosError
from ddcos_controller.telemetry.alarms import BOX_BLANK, BOX_DOWN, BOX_ISOLATED, BOX_UNREACHABLE, Alarm, Key
from ddcos_controller.telemetry.symptoms import Symptom

log = logging.getLogger(__name__)

MAX_SPELLS = 10_000
MAX_WINDOW_BYTES = 32 << 20
MAX_AGE_S = 7 * 86_400
REGROUP_S = 10.0
"""An alarm that a root cause takes over within this time was only ever a part of it."""
BRIEF_S = 5.0
"""A box that is blank or unreachable for less, or whose links lag for less, was merely starting."""

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS spells (id INTEGER PRIMARY KEY, ended REAL, spell BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS windows (id INTEGER PRIMARY KEY, ended REAL NOT NULL, window BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS windows_ended ON windows (ended);
CREATE TABLE IF NOT EXISTS watches (id INTEGER PRIMARY KEY, began REAL NOT NULL, ended REAL NOT NULL);
"""


class Spell(msgspec.Struct):
    """One alarm, from being raised to being cleared. Times are Unix times on the controller's clock."""

    kind: str
    resource: str
    text: str
    affects: list[str]
    grouped: int
    raised_s: float
    cleared_s: float | None = None
    id: int | None = None


class Window(msgspec.Struct, array_like=True):
    """What one box counted between two samples."""

    box: str
    began_s: float
    ended_s: float
    symptoms: list[Symptom]


class Journal:
    def __init__(self, path: Path, now_s: float) -> None:
        self._path = path
        self.active: dict[Key, Spell] = {}
        self._under_box: set[Key] = set()
        self._leftovers: set[Key] = set()
        """Alarms of cables that show when their box is back, until each neighbour has said so too."""
        try:
            self._open(now_s)
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            log.warning(
                "%s cannot be read (%s); it is kept as .damaged, and the history starts anew", path, error
            )
            self._db.close()
            path.replace(path.with_suffix(".damaged"))
            self._open(now_s)

    def _open(self, now_s: float) -> None:
        self._db = sqlite3.connect(self._path)
        self._db.executescript(_SCHEMA)
        rows = self._db.execute("SELECT id, spell FROM spells WHERE ended IS NULL")
        self.active = {(spell.kind, spell.resource): spell for spell in _spells(rows)}
        with self._db:
            self._watch = self._db.execute(
                "INSERT INTO watches VALUES (NULL, ?, ?)", (now_s, now_s)
            ).lastrowid

    def close(self, now_s: float) -> None:
        self.still_watching(now_s)
        self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk costs history, never the live view."""
        try:
            with self._db:
                yield
        except sqlite3.Error as error:
            log.warning("history cannot be written to %s: %s", self._path, error)

    def reconcile(self, alarms: Sequence[Alarm], now_s: float, may_clear: bool) -> None:
        """Makes these the active alarms. Until every box has been tried, an absence proves nothing."""
        current = {alarm.key for alarm in alarms}
        self._leftovers |= {
            alarm.key
            for alarm in alarms
            if alarm.key not in self.active
            and ":" in alarm.resource
            and self._under_box.intersection(alarm.grouped)
        }
        self._under_box = {key for alarm in alarms if ":" not in alarm.resource for key in alarm.grouped}
        gone = self.active.keys() - current if may_clear else set()
        changed = [spell for alarm in alarms if (spell := self._raise(alarm, now_s))]
        taken_over = {key for alarm in alarms for key in alarm.grouped} if gone else set()
        taken_over |= {(BOX_ISOLATED, resource) for kind, resource in current if kind == BOX_DOWN}
        with self._writing():
            for key, spell in [(key, self.active.pop(key)) for key in gone]:
                age_s, spell.cleared_s = now_s - spell.raised_s, now_s
                passing = spell.kind in (BOX_BLANK, BOX_UNREACHABLE) or key in self._leftovers
                if (key in taken_over and age_s < REGROUP_S) or (passing and age_s < BRIEF_S):
                    self._db.execute("DELETE FROM spells WHERE id = ?", (spell.id,))
                else:
                    changed.append(spell)
            for spell in changed:
                row = spell.id, spell.cleared_s, msgspec.msgpack.encode(spell)
                spell.id = self._db.execute("REPLACE INTO spells VALUES (?, ?, ?)", row).lastrowid
        self._leftovers -= gone

    def _raise(self, alarm: Alarm, now_s: float) -> Spell | None:
        old = self.active.get(alarm.key)
        spell = Spell(
            *alarm.key, alarm.text, alarm.affects, len(alarm.grouped), old.raised_s if old else now_s
        )
        spell.id = old.id if old else None
        if spell == old:
            return None
        self.active[alarm.key] = spell
        return spell

    def record(self, windows: Iterable[Window]) -> None:
        with self._writing():
            rows = ((window.ended_s, msgspec.msgpack.encode(window)) for window in windows)
            self._db.executemany("INSERT INTO windows VALUES (NULL, ?, ?)", rows)

    def still_watching(self, now_s: float) -> None:
        with self._writing():
            self._db.execute("UPDATE watches SET ended = ? WHERE id = ?", (now_s, self._watch))

    def prune(self, now_s: float) -> None:
        """Forgets the oldest, and with it the claim to have watched that time."""
        with self._writing():
            db, horizon_s = self._db, 0.0
            newest = "SELECT ended FROM spells WHERE ended IS NOT NULL ORDER BY ended DESC LIMIT 1 OFFSET ?"
            sizes = "SELECT ended, SUM(LENGTH(window)) OVER (ORDER BY id DESC) AS size FROM windows"
            # Each by its own limit: an hour of congestion must not cost a week of alarms.
            for table, query, limit in (
                ("spells", newest, MAX_SPELLS),
                ("windows", f"SELECT MAX(ended) FROM ({sizes}) WHERE size > ?", MAX_WINDOW_BYTES),
            ):
                oldest_s = max(now_s - MAX_AGE_S, (db.execute(query, (limit,)).fetchone() or (0,))[0] or 0)
                db.execute(f"DELETE FROM {table} WHERE ended <= ?", (oldest_s,))
                horizon_s = max(horizon_s, oldest_s)
            db.execute("DELETE FROM watches WHERE ended <= ? AND id != ?", (horizon_s, self._watch))
            db.execute("UPDATE watches SET began = ?1 WHERE began < ?1", (horizon_s,))

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """A connection of its own, so that readers can run in a thread."""
        try:
            with closing(sqlite3.connect(self._path)) as db:
                yield db
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise DdcosError(
                f"{self._path} cannot be read ({error}); remove it and restart the controller"
            ) from None

    def cleared(self, since_s: float) -> list[Spell]:
        with self._reading() as db:
            return _spells(
                db.execute("SELECT id, spell FROM spells WHERE ended >= ? ORDER BY id", (since_s,))
            )

    def windows(self, since_s: float) -> Iterator[Window]:
        decoder = msgspec.msgpack.Decoder(Window)
        query = "SELECT window FROM windows WHERE ended >= ? ORDER BY ended, id"
        with self._reading() as db:
            for (data,) in db.execute(query, (since_s,)):
                yield decoder.decode(data)

    def unwatched(self, since_s: float, until_s: float) -> list[tuple[float, float]]:
        """The parts of a time span of which nothing is known."""
        gaps, reached_s = [], since_s
        with self._reading() as db:
            for watch, began_s, ended_s in db.execute("SELECT * FROM watches ORDER BY id"):
                if reached_s < min(began_s, until_s):
                    gaps.append((reached_s, min(began_s, until_s)))
                reached_s = max(reached_s, until_s if watch == self._watch else ended_s)
        return gaps


def _spells(rows: Iterable[tuple[int, bytes]]) -> list[Spell]:
    return [msgspec.structs.replace(msgspec.msgpack.decode(data, type=Spell), id=row) for row, data in rows]
