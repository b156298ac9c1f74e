"""This replica's bounded history of alarms and symptoms, which survives a restart.

Times are those of a `HistoryClock`.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ddcos_controller.telemetry.alarms import (
    BOX_BLANK,
    BOX_DOWN,
    BOX_ISOLATED,
    BOX_UNREACHABLE,
    HOST_MISCABLED,
    HOST_PORT_DOWN,
    MISCABLED,
    OPTIC_DEGRADING,
    PACKET_LOSS,
    Alarm,
    Key,
)
from ddcos_controller.telemetry.history_file import HistoryFile, Work
from ddcos_controller.telemetry.hosts import PORT_SHUT
from ddcos_controller.telemetry.symptoms import Window

MAX_ALARM_RECORDS = 10_000
"""And as many of host ports, so that a hall of servers that restarts does not push the fabric's out."""
MAX_WINDOW_BYTES = 32 << 20
MAX_AGE_S = 7 * 86_400
REGROUP_S = 10.0
"""An alarm that a root cause takes over within this time was only ever a part of it."""
BRIEF_S = 5.0
"""A box that is blank or unreachable for less, or whose links lag for less, was merely starting."""

_ENDS_OF_A_LINK = 2
_REWORDED_BY_REPAIR = frozenset({MISCABLED, HOST_MISCABLED, BOX_DOWN, OPTIC_DEGRADING})
"""The last words of these are about a half-done repair, so the history keeps their `_Wordings.best`."""
_ALARM_TABLES = ("spells", "port_spells")


class AlarmRecord(msgspec.Struct):
    """One alarm, from being raised to being cleared."""

    kind: str
    resource: str
    text: str
    affects: list[str]
    grouped: int
    raised_s: float
    cleared_s: float | None = None
    id: int | None = None
    host: str = ""
    under: str = ""
    """The box whose own trouble keeps it unknown whether this has cleared."""
    waited_s: float = 0.0
    """It is dated from its first report, but was shown only so much later."""

    @property
    def shown_s(self) -> float:
        return self.raised_s + self.waited_s

    @property
    def table(self) -> str:
        return _ALARM_TABLES[self.kind in (HOST_PORT_DOWN, PORT_SHUT)]


class Suppression(NamedTuple):
    """What hides a fault."""

    box: str
    consequences: int = 0
    """How many alarms that box's failure raises by itself, before it is known for what it is."""


class _Wordings:
    """What one active alarm has said. The best stood for the most reports, and among equals the longest."""

    def __init__(self, record: AlarmRecord) -> None:
        self._since_s = record.raised_s
        self._rank, self.best = (0, 0.0), record

    def ended(self, record: AlarmRecord, now_s: float) -> None:
        if (rank := (record.grouped, now_s - self._since_s)) >= self._rank:
            self._rank, self.best = rank, record
        self._since_s = now_s


class History:
    def __init__(self, path: Path, now_s: float | None = None) -> None:
        """With a time, it watches from then on; otherwise from `begin_watch`."""
        self.active: dict[Key, AlarmRecord] = {}
        self.had_carrier: dict[str, dict[str, str]] = {}
        self.clock = 0.0, 0.0
        """The last run's skew, and the latest time that it recorded."""
        self._watch: int | None = None
        self._watching = False
        self._parts: dict[Key, list[Key]] = {}
        """What each alarm last stood for."""
        self._began_s: dict[Key, tuple[float, float]] = {}
        """When a fault began that a log told of before its alarm was raised, and when that was learned."""
        self._wordings: dict[Key, _Wordings] = {}
        self._under_root: set[Key] = set()
        self._leftovers: set[Key] = set()
        """Alarms of cables that show when their root has cleared, until each neighbour has said so too."""
        self.file = HistoryFile(path, self._load)
        if now_s is not None:
            self.begin_watch(now_s)

    def _load(self, db: sqlite3.Connection) -> None:
        records = _records(db, "ended IS NULL")
        rows = db.execute("SELECT * FROM had_carrier")
        self.had_carrier = {box: msgspec.msgpack.decode(ports, type=dict[str, str]) for box, ports in rows}
        self.active = {(record.kind, record.resource): record for record in records}
        (skew_s,) = db.execute("SELECT TOTAL(skew) FROM clock").fetchone()
        (last_s,) = db.execute("SELECT MAX(ended) FROM watches").fetchone()
        self.clock = skew_s, last_s or 0.0

    def close(self, now_s: float) -> None:
        self.still_watching(now_s)
        self.file.close()

    def begin_watch(self, now_s: float) -> None:
        """From now on everything is recorded. The time since the last `still_watching` stays unknown."""
        self._watching, self._watch = True, None
        self.still_watching(now_s)

    def still_watching(self, now_s: float, skew_s: float | None = None) -> None:
        """After a failed write, this is what resumes the history."""

        def work(db: sqlite3.Connection) -> None:
            if self.file.failure:
                self._save_active(db)
            if skew_s is not None:
                db.execute("REPLACE INTO clock VALUES (1, ?)", (skew_s,))
            if self._watch:
                db.execute("UPDATE watches SET ended = ? WHERE id = ?", (now_s, self._watch))
            elif self._watching:
                self._watch = db.execute("INSERT INTO watches VALUES (NULL, ?1, ?1)", (now_s,)).lastrowid

        if not self.file.write(work):
            self._watch = None

    def write(self, work: Work) -> bool:
        """What cannot be written was not watched."""
        if self.file.failure or not self.file.write(work):
            self._watch = None
        return not self.file.failure

    def _save_active(self, db: sqlite3.Connection) -> None:
        for table in _ALARM_TABLES:
            db.execute(f"DELETE FROM {table} WHERE ended IS NULL")
        for record in self.active.values():
            record.id = None
            _save(db, record)

    def reconcile(
        self,
        alarms: Sequence[Alarm],
        now_s: float,
        may_clear: bool,
        cover: Callable[[AlarmRecord], Suppression | None] = lambda _: None,
        same_event_s: float = 0.0,
    ) -> None:
        """Makes these the active alarms. Until every box has been tried, an absence proves nothing.

        Nor does it if `cover` says what hides the fault. That alarm stays, unless it was a sign of it.
        """
        current = {alarm.key for alarm in alarms}
        self._leftovers |= {
            alarm.key
            for alarm in alarms
            if alarm.key not in self.active
            and ":" in alarm.resource
            and self._under_root.intersection(alarm.grouped)
        }
        self._under_root = {
            key
            for alarm in alarms
            if ":" not in alarm.resource or alarm.kind == MISCABLED or len(alarm.grouped) > _ENDS_OF_A_LINK
            for key in alarm.grouped
        }
        absent = {key: cover(self.active[key]) for key in self.active.keys() - current} if may_clear else {}
        changed = [record for alarm in alarms if (record := self._raise(alarm, now_s))]
        taken_over = {key for alarm in alarms for key in alarm.grouped} if absent else set()
        taken_over |= {(BOX_ISOLATED, resource) for kind, resource in current if kind == BOX_DOWN}
        taken_over |= {
            key for key in absent if (parts := self._parts.get(key)) and taken_over.issuperset(parts)
        }
        self._parts = {alarm.key: alarm.grouped for alarm in alarms}
        first_signs = self._first_signs(absent, now_s, same_event_s)
        forgotten: list[AlarmRecord] = []
        for key, hidden in absent.items():
            record = self.active[key]
            age_s = now_s - record.shown_s
            if hidden is None:
                passing = record.kind in (BOX_BLANK, BOX_UNREACHABLE, PORT_SHUT) or key in self._leftovers
                record.cleared_s, record.under = now_s, ""
                if said := self._wordings.get(key):
                    said.ended(record, now_s)
                    record.text, record.affects = said.best.text, said.best.affects
                    record.grouped, record.host = said.best.grouped, said.best.host
                regrouped = key in taken_over and (age_s < REGROUP_S or record.kind == PACKET_LOSS)
                part = regrouped or (passing and age_s < BRIEF_S)
                (forgotten if part else changed).append(self.active.pop(key))
            elif key in first_signs:
                forgotten.append(self.active.pop(key))
            elif record.under != hidden.box:
                record.under = hidden.box
                changed.append(record)
        self._leftovers &= self.active.keys()
        self._wordings = {key: said for key, said in self._wordings.items() if key in self.active}

        def work(db: sqlite3.Connection) -> None:
            for record in forgotten:
                db.execute(f"DELETE FROM {record.table} WHERE id = ?", (record.id,))
            for record in changed:
                _save(db, record)

        if changed or forgotten:
            self.write(work)

    def _first_signs(
        self, absent: Mapping[Key, Suppression | None], now_s: float, same_event_s: float
    ) -> set[Key]:
        """The alarms that a box's failure raised itself: just now, or lately and many at one time."""
        recent: defaultdict[Suppression, list[tuple[float, Key]]] = defaultdict(list)
        for key, hidden in absent.items():
            record = self.active[key]
            if hidden and hidden.consequences and not record.under and now_s - record.shown_s < REGROUP_S:
                # Boxes that fall silent together are each their own cover.
                recent[hidden._replace(box="") if hidden.box == record.resource else hidden].append(
                    (record.shown_s, key)
                )
        found = set()
        for hidden, alarms in recent.items():
            for shown_s, key in alarms:
                crowd = sum(abs(other_s - shown_s) <= same_event_s for other_s, _ in alarms)
                many = crowd > 1 and 5 * crowd > hidden.consequences
                if many or now_s - shown_s < same_event_s or key in self._leftovers:
                    found.add(key)
        return found

    def _raise(self, alarm: Alarm, now_s: float) -> AlarmRecord | None:
        old = self.active.get(alarm.key)
        waited_s = old.waited_s if old else alarm.waited_s
        raised_s, row = (old.raised_s, old.id) if old else (now_s - waited_s, None)
        if old is None and (logged := self._began_s.pop(alarm.key, None)) and now_s - logged[1] < REGROUP_S:
            raised_s = logged[0]
        if old is None and alarm.kind == PACKET_LOSS:  # it began before it was traced to its place
            raised_s = min(
                (self.active[k].raised_s for k in alarm.grouped if k in self.active), default=now_s
            )
        record = AlarmRecord(
            *alarm.key, alarm.text, alarm.affects, len(alarm.grouped), raised_s, None, row, alarm.host
        )
        record.waited_s = waited_s
        if record == old:
            return None
        if old and old.text != alarm.text and alarm.kind in _REWORDED_BY_REPAIR:
            self._wordings.setdefault(alarm.key, _Wordings(old)).ended(old, now_s)
        self.active[alarm.key] = record
        return record

    def amend(self, records: Sequence[AlarmRecord], began_s: Mapping[Key, float], now_s: float) -> None:
        """With what the boxes' logs tell of a time that was not watched."""
        self._began_s |= {key: (raised_s, now_s) for key, raised_s in began_s.items()}

        def work(db: sqlite3.Connection) -> None:
            for record in records:
                _save(db, record)

        self.write(work)

    def record(self, windows: Iterable[Window]) -> None:
        rows = [(window.ended_s, msgspec.msgpack.encode(window)) for window in windows]
        self.write(lambda db: db.executemany("INSERT INTO windows VALUES (NULL, ?, ?)", rows))

    def save_had_carrier(self, ports: Mapping[str, Mapping[str, str]]) -> bool:
        rows = [(box, msgspec.msgpack.encode(own)) for box, own in ports.items()]
        return self.write(lambda db: db.executemany("REPLACE INTO had_carrier VALUES (?, ?)", rows))

    def prune(self, now_s: float) -> None:
        """Forgets the oldest, and with it the claim to have watched that time."""

        def work(db: sqlite3.Connection) -> None:
            horizon_s = 0.0
            newest = "SELECT ended FROM {} WHERE ended IS NOT NULL ORDER BY ended DESC LIMIT 1 OFFSET ?"
            sizes = "SELECT ended, SUM(LENGTH(window)) OVER (ORDER BY id DESC) AS size FROM windows"
            # Each by its own limit: an hour of congestion must not cost a week of alarms.
            for table, query, limit in (
                *((table, newest.format(table), MAX_ALARM_RECORDS) for table in _ALARM_TABLES),
                ("windows", f"SELECT MAX(ended) FROM ({sizes}) WHERE size > ?", MAX_WINDOW_BYTES),
            ):
                oldest_s = max(now_s - MAX_AGE_S, (db.execute(query, (limit,)).fetchone() or (0,))[0] or 0)
                db.execute(f"DELETE FROM {table} WHERE ended <= ?", (oldest_s,))
                horizon_s = max(horizon_s, oldest_s)
            db.execute("DELETE FROM filled WHERE ended <= ?", (horizon_s,))
            db.execute("UPDATE filled SET began = ?1 WHERE began < ?1", (horizon_s,))
            db.execute("DELETE FROM watches WHERE ended <= ? AND id IS NOT ?", (horizon_s, self._watch))
            db.execute("UPDATE watches SET began = ?1 WHERE began < ?1", (horizon_s,))

        self.write(work)

    def cleared(self, since_s: float) -> list[AlarmRecord]:
        with self.file.reading() as db:
            return _records(db, "ended >= ?", since_s)

    def windows(self, since_s: float) -> Iterator[Window]:
        decoder = msgspec.msgpack.Decoder(Window)
        query = "SELECT window FROM windows WHERE ended >= ? ORDER BY ended, id"
        with self.file.reading() as db:
            for (data,) in db.execute(query, (since_s,)):
                yield decoder.decode(data)

    def unwatched(self, since_s: float, until_s: float) -> list[tuple[float, float]]:
        """The parts of a time span of which nothing is known."""
        gaps, reached_s = [], since_s
        with self.file.reading() as db:
            for watch, began_s, ended_s in db.execute("SELECT * FROM watches ORDER BY id"):
                if reached_s < min(began_s, until_s):
                    gaps.append((reached_s, min(began_s, until_s)))
                reached_s = max(reached_s, until_s if watch == self._watch else ended_s)
        return [*gaps, (reached_s, until_s)] if reached_s < until_s else gaps


def _save(db: sqlite3.Connection, record: AlarmRecord) -> None:
    row = record.id, record.cleared_s, msgspec.msgpack.encode(record)
    record.id = db.execute(f"REPLACE INTO {record.table} VALUES (?, ?, ?)", row).lastrowid


def _records(db: sqlite3.Connection, condition: str, *values: float) -> list[AlarmRecord]:
    return [
        msgspec.structs.replace(msgspec.msgpack.decode(data, type=AlarmRecord), id=row)
        for table in _ALARM_TABLES
        for row, data in db.execute(f"SELECT id, spell FROM {table} WHERE {condition} ORDER BY id", values)
    ]
