"""A cache for a hot path that forgets what is no longer asked for."""

import time
from collections.abc import Callable
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")
_FEWEST_NEW = 2048
_SPAN_S = 60.0


class Recent(dict[_K, _V]):
    """Indexing makes a missing value, and a hit costs what a dictionary's does.

    Once enough keys are new and a minute has passed, all are set aside. Those that are asked for again
    return, and the rest go at the next such turn. So it holds what is in use, and at most twice `limit`.
    """

    def __init__(
        self, make: Callable[[_K], _V], limit: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._make = make
        self._limit = limit
        self._clock = clock
        self._aside: dict[_K, _V] = {}
        self._new = 0
        self._turned_s = clock()

    def __missing__(self, key: _K) -> _V:
        if len(self) >= self._limit or (
            self._new >= _FEWEST_NEW and self._clock() > self._turned_s + _SPAN_S
        ):
            self._aside, self._new, self._turned_s = dict(self), 0, self._clock()
            self.clear()
        if key in self._aside:
            value = self._aside.pop(key)
        else:
            value = self._make(key)
            self._new += 1
        self[key] = value
        return value
