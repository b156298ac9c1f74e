"""Which controller a box obeys: the one whose term began last. No clock is asked.

A box refuses an epoch below the highest that it has seen. A leader that is refused by a box which it has not
yet led comes after that box's last controller, so it raises its epoch. A leader that is refused by a box
which did obey it has been replaced, and stays refused.
"""

from collections.abc import Awaitable, Callable, Sequence

from ddcos.config import NodeChange, Tree
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.southbound.driver import BoxError, Driver, StaleEpoch, Timer

_MAX_EPOCH = 2**63 - 2**60
"""Leaves room for all later terms below the boxes' limit, 2⁶³."""


class ArbitratingDriver:
    def __init__(self, driver: Driver, leadership: Leadership) -> None:
        self._driver = driver
        self._leadership = leadership
        self._obeying: set[str] = set()

    def begin_term(self) -> None:
        self._obeying.clear()

    async def _first_word(self, box: str, call: Callable[[str], Awaitable[None]]) -> None:
        try:
            await call(box)
        except StaleEpoch as error:
            if not error.epoch or not await self._may_outrank(box, error.epoch):
                raise
            await self._leadership.raise_epoch(above=error.epoch)
            await call(box)
        self._obeying.add(box)

    async def _may_outrank(self, box: str, epoch: int) -> bool:
        if epoch <= self._leadership.epoch:
            return True  # raised meanwhile
        if box in self._obeying or epoch > _MAX_EPOCH:
            return False
        # A box that was away may have met this leader's successor. Then so have the others.
        for witness in list(self._obeying):
            try:
                await self._driver.fence(witness)
                return True
            except StaleEpoch as error:
                return error.epoch is not None and error.epoch <= self._leadership.epoch
            except BoxError:
                continue
        return True

    async def fence(self, box: str) -> None:
        await self._first_word(box, self._driver.fence)

    async def begin(self, box: str) -> None:
        await self._first_word(box, self._driver.begin)

    async def stage(self, box: str, changes: Sequence[NodeChange]) -> None:
        await self._first_word(box, lambda box: self._driver.stage(box, changes))

    async def confirm(self, box: str, timer_id: str) -> None:
        await self._first_word(box, lambda box: self._driver.confirm(box, timer_id))

    async def cancel(self, box: str, timer_id: str) -> None:
        await self._first_word(box, lambda box: self._driver.cancel(box, timer_id))

    async def call(self, box: str, rpc: str, arguments: Tree) -> None:
        await self._first_word(box, lambda box: self._driver.call(box, rpc, arguments))

    async def read(self, box: str, outline: Tree) -> Tree:
        return await self._driver.read(box, outline)

    async def commit(self, box: str, timer: Timer | None) -> None:
        await self._driver.commit(box, timer)

    async def abandon(self, box: str) -> None:
        await self._driver.abandon(box)
