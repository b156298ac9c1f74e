"""Which replica acts. A leader's every write is fenced: to the store by its claim, to boxes by its epoch.

A leader that is in any doubt steps down. The next term, on this replica or another, starts as after a crash.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from ddcos_controller.errors import Unavailable
from ddcos_controller.store import Conflict, Lease, Store, Writes
from ddcos_controller.store.base import LEADER_KEY
from ddcos_controller.store.watch_cache import WatchCache

Task = Callable[[], Coroutine[Any, Any, None]]
EPOCH_KEY = "epoch"
_MAX_STEP = 10_000

log = logging.getLogger(__name__)


class LeadershipLost(Exception):
    """This replica can no longer act as leader. Only `Leadership.run` handles it."""


async def stored_epoch(store: Store) -> int:
    """The highest epoch that any leader has had."""
    stored = await store.get(EPOCH_KEY)
    return int(stored.value) if stored else 0


class Leadership:
    def __init__(self, cache: WatchCache, name: str) -> None:
        self.name = name
        self._cache = cache
        self._leader = cache.table("leader", str, bytes.decode)
        self._claim: Lease | None = None
        self._writing = asyncio.Lock()
        self._raising = asyncio.Lock()
        self.epoch = 0

    @property
    def leader(self) -> str | None:
        return self._leader.get("name")

    @property
    def is_leader(self) -> bool:
        return self._claim is not None

    async def write(self, writes: Writes | Callable[[], Writes]) -> None:
        """A fenced transaction. A function is called once every earlier one shows in the watch cache."""
        async with self._writing:
            if self._claim is None:
                raise LeadershipLost("it is not the leader")
            if batch := writes() if callable(writes) else writes:
                try:
                    await self._cache.write(batch, {LEADER_KEY: self._claim.version})
                except (Conflict, Unavailable) as error:
                    raise LeadershipLost(f"the store refused a write: {error}") from None

    async def raise_epoch(self, above: int = 0) -> None:
        """By a random step, so that the controllers of two stores are unlikely ever to share an epoch."""
        async with self._raising:
            if not above or self.epoch <= above:
                epoch = max(await stored_epoch(self._cache.store), above) + 1 + secrets.randbelow(_MAX_STEP)
                await self.write({EPOCH_KEY: b"%d" % epoch})
                self.epoch = epoch

    async def run(self, begin: Callable[[], Awaitable[None]], tasks: Sequence[Task]) -> None:
        """Leads whenever it can: `begin` first, then all of `tasks` until the term ends."""
        said = ""
        while True:
            try:
                self._claim = claim = await self._cache.store.claim(LEADER_KEY, self.name.encode())
                try:
                    async with asyncio.TaskGroup() as term:
                        term.create_task(_end_with(claim))
                        await self.raise_epoch()
                        log.info("leading, with epoch %d", self.epoch)
                        said = ""
                        await begin()
                        for task in tasks:
                            term.create_task(task())
                finally:
                    self._claim = None
                    await claim.release()
            except* (LeadershipLost, Unavailable) as group:
                if said != (reason := str(_first(group))):
                    log.warning("not leading: %s", reason)
                said = reason
            except* Exception:
                log.exception("stepping down after an internal error")
            await asyncio.sleep(0.5)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _end_with(claim: Lease) -> None:
    await claim.lost()
    raise LeadershipLost("its lease ran out")
