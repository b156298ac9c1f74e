"""Waking every task that waits for some state to change."""

import asyncio
from collections.abc import Callable


class Signal:
    def __init__(self) -> None:
        self._next = asyncio.Event()

    def fire(self) -> None:
        fired, self._next = self._next, asyncio.Event()
        fired.set()

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        """Waits for the condition, which is tested now and at each firing. False if time ran out."""
        try:
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self._next.wait()
        except TimeoutError:
            return False
        return True
