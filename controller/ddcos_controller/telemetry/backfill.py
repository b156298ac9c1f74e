"""Fills the history for the time that a box was not heard, from its log and from how its counters grew."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import datetime

import msgspec

from ddcos.base.errors import DdcosError
from ddcos.events import Event, EventKind
from ddcos.gnmi.client import GnmiClient
from ddcos.views.log import NoLog, newest_first, resources
from ddcos.views.reading import Connect, ask
from ddcos.views.state import CLOCK
from ddcos_controller.telemetry.clock import STEP_S, HistoryClock
from ddcos_controller.telemetry.collector import Watched
from ddcos_controller.telemetry.history import AlarmRecord, History
from ddcos_controller.telemetry.replay import amend, faults
from ddcos_controller.telemetry.symptoms import Metric, Sample, Symptom, Window, symptoms
from ddcos_controller.telemetry.view import FabricView

RETRY_S = 10.0
UNREAD = "the log has not been read"
_NO_LOG = "the release keeps no log"
_CUT_SHORT = "the log does not reach back that far"
_NO_COUNTERS = "the counters cannot be compared"
_CONGESTED = "queues filled, and nothing says for which port"
_DOUBTS = {
    EventKind.AGENT_STARTED.value: "the agent started anew",
    EventKind.CHANGE.value: "the configuration changed",
}
_BIT_ERRORS = (Metric.CRC_ERRORS, Metric.FEC_UNCORRECTABLE)


class _Counters(msgspec.Struct, array_like=True):
    """What is kept of a sample."""

    serial: str
    counts: list[tuple[tuple[tuple[str, str], Metric], int]]
    congestion: int

    @classmethod
    def of(cls, serial: str, sample: Sample) -> "_Counters":
        congestion = sum(each.ecn_marks + each.drops for each in sample.classes.values())
        return cls(serial, list(sample.counts.items()), congestion)


@dataclass(slots=True)
class _Gap:
    began_s: float
    before: _Counters | None = None
    after: _Counters | None = None
    counted_s: float = 0.0
    """When `after` was sampled."""
    heard_s: float = float("inf")
    """When the box was heard again."""
    due_s: float = 0.0


class Backfill:
    def __init__(self, history: History, clock: HistoryClock, connect: Connect) -> None:
        self._history = history
        self._clock = clock
        self._connect = connect
        self._gaps: dict[str, _Gap] = {}
        self._saved: dict[str, int] = {}
        self._filling = asyncio.Lock()
        history.write(self._load)

    def _load(self, db: sqlite3.Connection) -> None:
        skew_s, last_s = self._history.clock
        db.execute("UPDATE counters SET unheard_since = ? WHERE unheard_since IS NULL", (last_s,))
        for box, since_s, data in db.execute("SELECT box, unheard_since, counters FROM counters").fetchall():
            gap = self._gaps[box] = _Gap(since_s)
            if abs(self._clock.skew_s - skew_s) <= STEP_S:  # or the gap's length is unknown
                with suppress(msgspec.DecodeError):
                    gap.before = msgspec.msgpack.decode(data, type=_Counters)

    def hear(self, box: Watched) -> None:
        """When contact with a box is made or lost."""
        if not box.live and box.heard_s is not None:
            self.missed([box.name], self._clock.now() - box.silent_for_s)
        elif box.live and box.name in self._gaps:
            self._gaps[box.name].heard_s = self._clock.now()

    def missed(self, boxes: Iterable[str], since_s: float) -> None:
        for name in boxes:
            self._gaps.setdefault(name, _Gap(since_s))

    def sampled(self, view: FabricView, samples: Callable[[], Mapping[str, Sample]]) -> None:
        """A box's first sample ends its gap: the windows have all that it counts from then on."""
        waiting = [
            name for name, gap in self._gaps.items() if gap.before and not gap.after and name in view.live
        ]
        first = samples() if waiting else {}
        for name in first.keys() & waiting:
            gap = self._gaps[name]
            gap.after = _Counters.of(view.live[name].about.serial, first[name])
            gap.counted_s = self._clock.now()

    def save(self, view: FabricView, samples: Mapping[str, Sample]) -> None:
        """Keeps the counters as the history has them, for the next start to compare."""
        rows = {
            name: msgspec.msgpack.encode(_Counters.of(view.live[name].about.serial, sample))
            for name, sample in samples.items()
            if name in view.live and name not in self._gaps
        }
        new = [(name, data) for name, data in rows.items() if hash(data) != self._saved.get(name)]
        if new and self._history.write(
            lambda db: db.executemany("REPLACE INTO counters VALUES (?, NULL, ?)", new)
        ):
            self._saved |= {name: hash(data) for name, data in new}

    def due(self, view: FabricView) -> list[str]:
        if not self._gaps or not view.plan or not view.settled:
            return []
        now_s = self._clock.now()
        return [name for name, gap in self._gaps.items() if name in view.live and gap.due_s <= now_s]

    async def fill(self, view: FabricView) -> bool:
        """Returns once the history has what the boxes that answer can tell: true if there was any."""
        async with self._filling:
            if not (gaps := {name: self._gaps[name] for name in self.due(view)}):
                return False
            ended_s = self._clock.now()
            for gap in gaps.values():
                gap.due_s = ended_s + RETRY_S
            logs = (await ask(self._connect, gaps, lambda name, client: self._read(gaps[name], client))).found

            def replay() -> dict[str, list[AlarmRecord]]:
                return {
                    name: [each for each in faults(view, name, events) if each.raised_s < gaps[name].heard_s]
                    for name, (events, _) in logs.items()
                }

            logged = await asyncio.to_thread(replay)
            try:
                known = self._history.cleared(min(gap.began_s for gap in gaps.values()))
            except DdcosError:
                return False  # the history has an alarm of its own
            self._history.amend(
                *amend(view, logged, [*known, *self._history.active.values()]), self._clock.now()
            )
            rows, windows = [], []
            for name, (events, doubt) in logs.items():
                gap = self._gaps.pop(name)
                self._saved.pop(name, None)
                grown = _grown(name, gap, events)
                windows += [*_carrier_losses(name, events, gap.heard_s), *filter(None, [grown])]
                rows.append((name, gap.began_s, ended_s, doubt or _doubt(gap, events, grown)))
            self._history.record(window for window in windows if window.symptoms)
            self._history.write(lambda db: db.executemany("INSERT INTO filled VALUES (?, ?, ?, ?)", rows))
            return bool(rows)

    async def _read(self, gap: _Gap, client: GnmiClient) -> tuple[list[Event], str]:
        """The gap's events by the history's clock, and why they may not be all."""
        asked_s = self._clock.now()
        box_s = datetime.fromisoformat(await client.get(CLOCK[0])).timestamp()
        # The clocks are taken to agree, as far as the time that the answer took allows.
        offset_s = min(max(-self._clock.skew_s, asked_s - box_s), self._clock.now() - box_s)
        found: list[Event] = []
        try:
            async with aclosing(newest_first(client)) as events:
                async for event in events:
                    if found and event.sequence != found[-1].sequence - 1:
                        break
                    if event.time_s + offset_s < gap.began_s and not event.step_s:
                        return found[::-1], ""
                    found.append(msgspec.structs.replace(event, time_s=event.time_s + offset_s))
                    offset_s += event.step_s
        except NoLog:
            return [], _NO_LOG
        return found[::-1], _CUT_SHORT

    def doubts(self, began_s: float, ended_s: float, boxes: Sequence[str]) -> dict[str, list[str]]:
        """For a span that was not watched: why it is still unknown, with the boxes of which that is so."""
        query = "SELECT box, doubt FROM filled WHERE began <= ? AND ended >= ?"
        with self._history.file.reading() as db:
            filled = dict(db.execute(query, (began_s, ended_s)).fetchall())
        found = defaultdict(list)
        for box in boxes:
            if doubt := filled.get(box, UNREAD):
                found[doubt].append(box)
        return found


def _grown(box: str, gap: _Gap, events: Sequence[Event]) -> Window | None:
    if not gap.before or not gap.after or gap.before.serial != gap.after.serial:
        return None
    # Errors are normal while a link comes up.
    lit = {
        end
        for event in events
        if event.kind in (EventKind.LINK_UP, EventKind.PORT_UP)
        for end in resources(event)
    }
    grown = symptoms(box, Sample(dict(gap.before.counts)), Sample(dict(gap.after.counts)), {})
    kept = [each for each in grown if each.sign not in _BIT_ERRORS or each.resource not in lit]
    return Window(box, gap.began_s, gap.counted_s, kept)


def _carrier_losses(box: str, events: Sequence[Event], until_s: float) -> Iterator[Window]:
    for event in events:
        if event.kind == EventKind.PORT_DOWN and event.time_s < until_s:
            yield Window(box, event.time_s, event.time_s, [Symptom(event.resource, Metric.CARRIER_LOSSES, 1)])


def _doubt(gap: _Gap, events: Sequence[Event], grown: Window | None) -> str:
    if doubt := next((_DOUBTS[event.kind] for event in events if event.kind in _DOUBTS), None):
        return doubt
    if not (grown and gap.before and gap.after):
        return _NO_COUNTERS
    held_back = any(each.sign is Metric.HELD_BACK_NS for each in grown.symptoms)
    return _CONGESTED if held_back or gap.after.congestion != gap.before.congestion else ""
