"""Finds the boxes whose clocks are off, by asking each for the time.

A box reads its clock somewhere between the question and the answer, so its offset is known to lie in a span
as wide as the round trip. Only a span that is wholly beyond the limit counts: delay alone raises no alarm.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime

from ddcos.base.errors import DdcosError
from ddcos.views.reading import Connect
from ddcos.views.state import CLOCK
from ddcos_controller.inventory import in_order
from ddcos_controller.telemetry.alarms import CLOCK_OFF, Alarm

OFF_S = 2.0
"""Enough to put two boxes' events in the wrong order, and far more than NTP leaves."""
RIGHT_AGAIN_S = 1.0

_TICK_S = 1.0
_SHORTEST_ROUND_S = 10.0
_ASKED_PER_TICK = 16
_ANSWER_S = 5.0


def offset_after(known_s: float | None, least_s: float, most_s: float) -> float | None:
    """What to hold of a box's clock, given what was held and the span just measured: 0 if it is right."""
    if least_s > OFF_S or most_s < -OFF_S:
        # The figure stays while it still fits, so that the alarm's text does too.
        fits = known_s and least_s - RIGHT_AGAIN_S <= known_s <= most_s + RIGHT_AGAIN_S
        return known_s if fits else (least_s + most_s) / 2
    limit_s = RIGHT_AGAIN_S if known_s else OFF_S
    return 0.0 if -limit_s <= least_s and most_s <= limit_s else known_s


def clock_alarms(offsets_s: Mapping[str, float | None], has_ntp: bool) -> Iterator[Alarm]:
    """When every box disagrees with the controller alike, the controller is the likelier to be wrong."""
    known = {box: offset_s for box, offset_s in offsets_s.items() if offset_s is not None}
    off = in_order(box for box in known if known[box])
    if len(off) == len(known) > 1 and max(known.values()) - min(known.values()) < OFF_S:
        text = f"the controller's clock is {_distance(-known[off[0]])} every box's; check its time servers"
        yield Alarm(CLOCK_OFF, "controller", text)
        return
    fix = "check its chrony, and that it reaches system.ntp" if has_ntp else "add system.ntp to the intent"
    for box in off:
        yield Alarm(CLOCK_OFF, box, f"the clock of {box} is {_distance(known[box])} the controller's; {fix}")


def _distance(offset_s: float) -> str:
    size_s, unit = next(
        (
            (size_s, unit)
            for size_s, unit in ((86_400, "days"), (3600, "h"), (60, "min"))
            if abs(offset_s) >= 2 * size_s
        ),
        (1, "s"),
    )
    return f"{abs(offset_s) / size_s:,.0f} {unit} {'ahead of' if offset_s > 0 else 'behind'}"


class BoxClocks:
    def __init__(
        self, connect: Connect, live: Callable[[], Collection[str]], has_ntp: Callable[[], bool]
    ) -> None:
        self.alarms: list[Alarm] = []
        self._connect = connect
        self._live = live
        self._has_ntp = has_ntp
        self._offsets_s: dict[str, float | None] = {}
        self._due_s: dict[str, float] = {}

    async def run(self) -> None:
        while True:
            await self.ask_due()
            await asyncio.sleep(_TICK_S)

    async def ask_due(self) -> None:
        """A box that has just come back is asked at once, since a reboot is when clocks go wrong."""
        now_s = time.monotonic()
        self._due_s = {box: self._due_s.get(box, 0.0) for box in self._live()}
        self._offsets_s = {box: self._offsets_s.get(box) for box in self._due_s}
        due = sorted((box for box in self._due_s if self._due_s[box] <= now_s), key=self._due_s.__getitem__)
        await asyncio.gather(*map(self._ask, due[:_ASKED_PER_TICK]))
        self.alarms = list(clock_alarms(self._offsets_s, self._has_ntp()))

    async def _ask(self, box: str) -> None:
        self._due_s[box] = time.monotonic() + _SHORTEST_ROUND_S
        with contextlib.suppress(DdcosError, TimeoutError):  # a silent box has an alarm of its own
            async with asyncio.timeout(_ANSWER_S), self._connect(box) as client:
                asked_s, began_s = time.time(), time.monotonic()
                most_s = datetime.fromisoformat(await client.get(CLOCK[0])).timestamp() - asked_s
                least_s = most_s - (time.monotonic() - began_s)
                self._offsets_s[box] = offset_after(self._offsets_s[box], least_s, most_s)
