"""An asyncio loop on virtual time: whenever it would wait, the clock jumps to the next timer."""

import asyncio
import math
import selectors
from collections.abc import Coroutine
from typing import Any, TypeVar

_T = TypeVar("_T")

_COARSE_FLOATS_S = 2**23
"""Past this a float loses asyncio's nanosecond of slack, so the clock must pass a timer to fire it."""


class Stalled(RuntimeError):
    """Every task waits and no timer is set, so nothing can ever happen again."""


class _JumpingSelector(selectors.SelectSelector):
    def __init__(self) -> None:
        super().__init__()
        self.now = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            raise Stalled("every task is waiting and no timer is set")
        self.now += timeout
        if self.now > _COARSE_FLOATS_S:
            self.now = math.nextafter(self.now, math.inf)
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Starts at time 0. It never polls, so sockets, threads and subprocesses do not work on it."""

    def __init__(self) -> None:
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self) -> float:
        return self._jumping.now

    def stall(self, seconds: float) -> None:
        """Moves the clock on with no timer run, as when the process has been frozen."""
        self._jumping.now += seconds


def run(main: Coroutine[Any, Any, _T]) -> _T:
    """`asyncio.run` on virtual time."""
    results: list[_T] = []

    async def keep() -> None:
        # Python 3.11's runner takes the repr of its task's result, which for a pod's tables costs seconds.
        results.append(await main)

    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        runner.run(keep())
    return results[0]
