"""A cache for a hot path that forgets what is no longer asked for."""

import time
from collections.abc import Callable
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")
_SPAN_S = 60.0


class AgingCache(dict[_K, _V]):
    """Indexing makes a missing value, and a hit costs what a dictionary's does.

    Once `fewest_new` keys are new and a minute has passed, all are set aside. Those that are asked for again
    return, and the rest go at the next such turn. A turn also comes at `limit` keys, whatever the time.
    """

    def __init__(
        self,
        make: Callable[[_K], _V],
        limit: int,
        clock: Callable[[], float] = time.monotonic,
        fewest_new: int = 2048,
    ) -> None:
        self._make = make
        self._limit = limit
        self._clock = clock
        self._fewest_new = fewest_new
        self._aside: dict[_K, _V] = {}
        self._new = 0
        self._turned_s = clock()

    def __missing__(self, key: _K) -> _V:
        aside = self._aside  # read once, since another thread may turn the cache
        if key in aside:
            return self.setdefault(key, aside[key])
        due = self._new >= self._fewest_new and self._clock() > self._turned_s + _SPAN_S
        if due or len(self) >= self._limit:
            self._aside, self._new, self._turned_s = dict(self), 0, self._clock()
            self.clear()
        self._new += 1
        return self.setdefault(key, self._make(key))
