"""Model time: the hardware's own event heap, driven by an asyncio loop.

A real loop's timers are a millisecond coarse and a frame takes nanoseconds, so the model may run a little
ahead of the loop. When the processor cannot keep up, the model falls behind instead, and stays exact.
"""

import asyncio
from collections.abc import Callable
from heapq import heappop, heappush
from math import inf
from typing import Any

from ddcos_lab.virtual_time import VirtualTimeLoop

_BATCH_EVENTS = 128
"""Between batches the loop serves agents and sockets."""


class Clock:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.now = 0.0
        """Seconds since the clock was made. Current inside an event, and after `sync`."""
        self._origin = loop.time()
        self._lookahead_s = 1e-6 if isinstance(loop, VirtualTimeLoop) else 1e-3
        self._heap: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._scheduled = 0
        self._wake: asyncio.Handle | None = None
        self._wake_at = inf
        self._running = False
        self._closed = False

    def sync(self) -> float:
        """Brings model time up to the loop's, short of any event still due. Call it on entering the model."""
        if not self._running:
            outside = self.loop.time() - self._origin
            self.now = max(self.now, min(outside, self._heap[0][0]) if self._heap else outside)
        return self.now

    def at(self, when: float, action: Callable[..., None], *arguments: Any) -> None:
        """Events of one instant run in the order in which they were scheduled."""
        self._scheduled += 1
        heappush(self._heap, (when, self._scheduled, action, arguments))
        if not self._running and when < self._wake_at:
            self._arm()

    def after(self, delay_s: float, action: Callable[..., None], *arguments: Any) -> None:
        self.at(self.sync() + delay_s, action, *arguments)

    async def sleep(self, delay_s: float) -> None:
        """Waits in model time, which on a busy machine is longer."""
        woken = self.loop.create_future()
        self.after(delay_s, lambda: None if woken.done() else woken.set_result(None))
        await woken

    def close(self) -> None:
        self._closed = True
        self._heap.clear()
        self._arm()

    def _arm(self) -> None:
        if self._wake:
            self._wake.cancel()
        if self._closed or not self._heap:
            self._wake, self._wake_at = None, inf
        elif (due := self._origin + self._heap[0][0]) <= self.loop.time() + self._lookahead_s:
            self._wake, self._wake_at = self.loop.call_soon(self._run), -inf
        else:
            self._wake, self._wake_at = self.loop.call_at(due, self._run), self._heap[0][0]

    def _run(self) -> None:
        heap, horizon = self._heap, self.loop.time() - self._origin + 2 * self._lookahead_s
        self._running = True
        try:
            for _ in range(_BATCH_EVENTS):
                if not heap or heap[0][0] > horizon:
                    break
                when, _, action, arguments = heappop(heap)
                if when > self.now:
                    self.now = when
                action(*arguments)
        finally:
            self._running = False
            self._arm()
