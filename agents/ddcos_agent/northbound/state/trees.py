"""The few moves from which every state provider builds its tree."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, datetime
from functools import lru_cache
from operator import itemgetter
from typing import Any, TypeVar

from ddcos.config import Tree

_Source = TypeVar("_Source")
_STEP_S = 2.0


def present(members: dict[str, Any]) -> Tree:
    """A container or entry without the members that have nothing to say."""
    return {name: value for name, value in members.items() if value or value == 0}


def keyed(entries: Iterable[Tree], *keys: str) -> dict[tuple[Any, ...], Tree]:
    if len(keys) == 1:
        return {(entry[keys[0]],): entry for entry in entries}
    key_of = itemgetter(*keys)
    return {key_of(entry): entry for entry in entries}


def counted(counters: Any, names: Iterable[str]) -> dict[str, int]:
    """Leaves named like these fields of a set of counters."""
    return {name.replace("_", "-"): getattr(counters, name) for name in names}


@lru_cache(maxsize=64)  # a box's links change together, and its counters start together
def timestamp(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, UTC).isoformat(timespec="milliseconds")


class WallClock:
    """Dates the agent's monotonic times, by an offset that moves only when the wall clock is stepped."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.started_s = self._loop.time()
        self._offset_s = time.time() - self.started_s

    def date(self, loop_s: float) -> str:
        offset_s = time.time() - self._loop.time()
        if abs(offset_s - self._offset_s) > _STEP_S:
            self._offset_s = offset_s
        return timestamp(loop_s + self._offset_s)


class TreeCache:
    """Gives the same subtree again while its source is equal, so that subscriptions skip it at a glance."""

    def __init__(self) -> None:
        self._built: dict[Hashable, tuple[object, Tree]] = {}

    def __call__(self, key: Hashable, source: _Source, build: Callable[[_Source], Tree]) -> Tree:
        built = self._built.get(key)
        if built is None or built[0] != source:
            built = self._built[key] = source, build(source)
        return built[1]
