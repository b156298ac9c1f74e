"""Numbers events and writes them in batches. An idle recorder has no timer, no task and no open file."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ddcos.base.wording import counted, natural, ranges
from ddcos.events import Event, EventKind, Severity
from ddcos.security.linelog import MAX_FILE_BYTES, LineLog, clean

BATCH_S = 0.2
EVENTS_PER_WINDOW = 20
"""Of one subject, so that a flapping port cannot push everything else out of the log."""
WINDOW_S = 60.0
_STEP_S = 2.0
_TOGETHER = frozenset({EventKind.LINK_UP, EventKind.LINK_DRAINED, EventKind.LINK_OUT})


@dataclass(slots=True)
class _Ration:
    count: int = 0
    held: dict[str, Event] = field(default_factory=dict)
    """The last event of each resource, oldest first."""


class Recorder:
    def __init__(self, path: Path, box: Callable[[], str]) -> None:
        self.log = LineLog(Event, path, MAX_FILE_BYTES)
        self.listeners: list[Callable[[], None]] = []
        """Called when the log has grown."""
        self._box = box
        self._loop = asyncio.get_running_loop()
        self._clock_s = time.time() - time.monotonic()
        self._pending: list[Event] = []
        self._rations: dict[tuple[str, str], _Ration] = {}
        self._batch: asyncio.TimerHandle | None = None
        self._window: asyncio.TimerHandle | None = None

    def record(self, kind: EventKind, resource: str, text: str, subject: str = "", **fields: Any) -> None:
        """An empty `resource` is the box. Events that name a `subject` are rationed, by resource."""
        self.add(kind.severity, kind.value, resource, text, subject, **fields)

    def add(
        self, severity: Severity, kind: str, resource: str, text: str, subject: str = "", **fields: Any
    ) -> None:
        self._watch_clock()
        event = Event(
            0, round(time.time(), 3), severity, kind, resource or self._box(), clean(text), **fields
        )
        if subject:
            # The links of a cage share a ration, so that events that name some of them stay in order.
            place = event.resource.partition(".")[0] if kind in _TOGETHER else event.resource
            ration = self._rations.setdefault((subject, place), _Ration())
            ration.count += 1
            self._window = self._window or self._loop.call_later(WINDOW_S, self._end_window)
            if ration.count > EVENTS_PER_WINDOW:
                ration.held.pop(event.resource, None)
                ration.held[event.resource] = event
                return
        self._pending.append(event)
        self._batch = self._batch or self._loop.call_later(BATCH_S, self.flush)

    def flush(self) -> None:
        self._watch_clock()
        if self._batch:
            self._batch.cancel()
        pending, self._pending, self._batch = self._pending, [], None
        if pending:
            numbered = enumerate(_joined(pending), self.log.last_sequence + 1)
            self.log.append([replace(event, sequence=sequence) for sequence, event in numbered])
            for listener in self.listeners:
                listener()

    def release(self) -> None:
        """Writes how each rationed subject stands, so that whoever reads the log has the present too."""
        for ration in self._rations.values():
            if ration.held:
                *others, last = ration.held.values()
                unlisted = ration.count - EVENTS_PER_WINDOW - len(ration.held)
                more = f" (after {counted(unlisted, 'unlisted event')})" if unlisted else ""
                self._pending += (*others, replace(last, text=last.text + more))
                ration.count, ration.held = EVENTS_PER_WINDOW, {}
        self.flush()

    def close(self) -> None:
        self.record(EventKind.AGENT_STOPPED, "", "the agent stops; the chip goes on forwarding")
        self._end_window()

    def _end_window(self) -> None:
        if self._window:
            self._window.cancel()
        self.release()
        self._rations, self._window = {}, None

    def _watch_clock(self) -> None:
        clock_s = time.time() - time.monotonic()
        step_s, self._clock_s = round(clock_s - self._clock_s, 3), clock_s
        if abs(step_s) > _STEP_S:
            text = f"the clock was set {'forward' if step_s > 0 else 'back'} by {abs(step_s):,.0f} s"
            self.record(EventKind.CLOCK_STEPPED, "", text, step_s=step_s)


def _joined(events: list[Event]) -> list[Event]:
    """Links come and go by the dozen, so those that did the same in a row share an event."""
    joined = []
    for (kind, _, ranged), run in groupby(events, lambda each: (each.kind, each.text, "[" in each.resource)):
        alike = list(run)
        if kind in _TOGETHER and len(alike) > 1 and not ranged:
            names = sorted({event.resource for event in alike}, key=natural)
            alike = [replace(alike[0], resource=selector) for selector in ranges(names).split()]
        joined += alike
    return joined
