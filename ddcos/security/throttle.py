"""Slows password guessing from one address without locking anyone out.

An address's logins take turns, and a failure delays the next turn. A right password waits like a wrong
one, so the wait tells a guesser nothing; but it gets in, and other addresses never wait.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

FREE_FAILURES = 3
MAX_WAITING = 16
MAX_SOURCES = 4096
FORGET_AFTER_S = 60.0


class TooManyLogins(Exception):
    """An address that is being slowed has too many logins waiting."""


@dataclass(slots=True)
class _Source:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: int = 0
    failures: int = 0
    failed_at: float = 0.0


class Throttle:
    def __init__(self, first_delay_s: float = 0.25, max_delay_s: float = 2.0) -> None:
        self._first_delay_s = first_delay_s
        self._max_delay_s = max_delay_s
        self._sources: dict[str, _Source] = {}

    def delay_s(self, address: str) -> float:
        """How long the address's next login must still wait."""
        source = self._sources.get(address)
        if source is None or source.failures < FREE_FAILURES:
            return 0.0
        delay_s = self._first_delay_s * (1 << min(source.failures - FREE_FAILURES, 16))
        return max(0.0, source.failed_at + min(delay_s, self._max_delay_s) - time.monotonic())

    @asynccontextmanager
    async def turn(self, address: str) -> AsyncIterator[None]:
        source = self._source(address)
        if source.failures >= FREE_FAILURES and source.waiting >= MAX_WAITING:
            raise TooManyLogins(address)
        source.waiting += 1
        try:
            async with source.lock:
                if delay_s := self.delay_s(address):
                    await asyncio.sleep(delay_s)
                yield
        finally:
            source.waiting -= 1
            if not source.waiting and not source.failures:
                self._sources.pop(address, None)

    def failed(self, address: str) -> None:
        source = self._source(address)
        source.failures += 1
        source.failed_at = time.monotonic()

    def _source(self, address: str) -> _Source:
        source = self._sources.get(address)
        if source is None:
            if len(self._sources) >= MAX_SOURCES:
                del self._sources[next(iter(self._sources))]
            source = self._sources[address] = _Source()
        elif time.monotonic() - source.failed_at > FORGET_AFTER_S:
            source.failures = 0
        return source
