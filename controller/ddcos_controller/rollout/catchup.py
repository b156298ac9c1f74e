"""Brings single boxes to the current revision: one that is blank, was away, or reverted after the decision.

A box that holds what it should is only fenced, which is how a new leader adopts a running fabric.
"""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ddcos.base.backoff import Backoff
from ddcos.base.signals import Signal
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import CONTROLLER
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.intent.revisions import Revisions
from ddcos_controller.inventory import Inventory, InventoryEntry
from ddcos_controller.rollout.boxes import BoxOps
from ddcos_controller.southbound.driver import BoxError
from ddcos_controller.store.watch_cache import WatchCache

_MAX_CONCURRENT = 16
_FIRST_RETRY_S = 0.5
_LAST_RETRY_S = 30.0

log = logging.getLogger(__name__)


class CatchUp:
    def __init__(
        self,
        cache: WatchCache,
        leadership: Leadership,
        inventory: Inventory,
        revisions: Revisions,
        boxes: BoxOps,
    ) -> None:
        self._cache = cache
        self._leadership = leadership
        self._inventory = inventory
        self._revisions = revisions
        self._boxes = boxes
        self._kept: Counter[str] = Counter()
        self._due: set[str] = set()
        self._tending: set[str] = set()
        self._asked = Signal()
        self._notes: dict[str, int] = {}
        self._sure: set[str] = set()
        self._slots = asyncio.Semaphore(_MAX_CONCURRENT)

    def check(self, box: str) -> None:
        """Asks for a box to be looked at soon, as when it has come back."""
        self._due.add(box)
        self._asked.fire()
        self._cache.changed.fire()

    @contextlib.contextmanager
    def kept_from(self, boxes: Sequence[str]) -> Iterator[None]:
        """While a rollout has these boxes, nothing is started on them."""
        self._kept += Counter(boxes)
        try:
            yield
        finally:
            self._kept -= Counter(boxes)
            self._cache.changed.fire()

    async def run(self) -> None:
        """The leader's task."""
        known: dict[str, InventoryEntry] = {}
        self._tending.clear()
        self._notes.clear()

        def ready() -> set[str]:
            boxes, state = self._inventory.boxes, self._revisions.state
            if fresh := [name for name, box in boxes.items() if known.get(name) is not box]:
                known.update({name: boxes[name] for name in fresh})
                self._due.update(fresh)
                self._asked.fire()
            wanted = (self._due | state.lagging.keys()) - self._tending
            return {name for name in wanted if name in boxes and name not in self._kept}

        async with asyncio.TaskGroup() as group:
            while await self._cache.changed.until(ready):
                for box in ready():
                    self._tending.add(box)
                    group.create_task(self._tend(box))

    async def _tend(self, box: str) -> None:
        backoff, said = Backoff(_FIRST_RETRY_S, _LAST_RETRY_S), ""
        while box in self._inventory.boxes:
            pending = await self._until_free(box)
            self._due.discard(box)
            try:
                async with self._slots, self._boxes.turns[box]:
                    if box in self._kept or pending != self._revisions.state.pending:
                        continue
                    stamp = await self._look(box)
                if stamp is not None:
                    await self.note({box: stamp})
                break
            except BoxError as error:
                if error.reason != said:
                    log.warning("cannot bring up to date yet: %s", error)
                said = error.reason
            await self._asked.until(lambda: box in self._due, backoff.next_s())
        self._tending.discard(box)
        if box in self._due or box in self._revisions.state.lagging:
            self._cache.changed.fire()

    async def _until_free(self, box: str) -> int:
        """Waits out any pending revision that changes the box. Returns the one that is pending then."""
        await self._cache.changed.until(lambda: box not in self._kept)
        pending = self._revisions.state.pending
        if not pending or box not in (await self._revisions.info(pending)).changed:
            return pending
        await self._cache.changed.until(lambda: self._revisions.state.pending != pending)
        return await self._until_free(box)

    async def _look(self, box: str) -> int | None:
        """The stamp that the box ends with; None for one that no intent has ever named."""
        placed = self._revisions.state.placed.get(box)
        if placed is None:
            return None
        await self._boxes.driver.fence(box)
        stamp = await self._boxes.settled_stamp(box)
        state = self._revisions.state
        if not await self._boxes.is_ours(box, stamp):
            log.warning("%s holds revision %d, which is not in the history; see 'ddcos drift'", box, stamp)
            await self.pass_over(stamp)
            if box not in state.lagging or placed <= state.unsure.get(box, placed):
                return placed
        elif stamp == placed:
            await self._note_sure(box)
            return placed
        else:
            await self.note({box: stamp})
        await self.push(box)
        await self._note_sure(box)
        detail = f"from {f'revision {stamp}' if stamp else 'blank'} to revision {placed}"
        await self._leadership.write(audited(CONTROLLER, f"catch up {box}", "ok", detail))
        return placed

    async def _note_sure(self, box: str) -> None:
        self._sure.add(box)
        await self.note({})

    async def doubt_all(self, lost_latest: int) -> bool:
        """Begins a term. True if the store has gone back, which the boxes have not."""
        state = self._revisions.state
        if went_back := 0 < state.latest < lost_latest:
            log.warning(
                "the store has gone back from revision %d to %d; see 'ddcos drift'", lost_latest, state.latest
            )
            await self._leadership.write(
                self._revisions.stored(replace(state.after_restore(), latest=lost_latest))
            )
        return went_back

    async def pass_over(self, stamp: int) -> None:
        """A number that a box carries from a history that was lost is never given to another intent."""

        def writes() -> dict[str, bytes]:
            state = self._revisions.state
            return self._revisions.stored(replace(state, latest=stamp)) if stamp > state.latest else {}

        await self._leadership.write(writes)

    async def push(self, box: str) -> None:
        """Commits the current revision on one box. Drift is left, unless an overwrite has missed the box."""
        current, placed = self._revisions.current, self._revisions.state.placed[box]
        assert current, "a box is placed only by a decided revision"
        overwrite = box in self._revisions.state.to_overwrite
        try:
            await self._boxes.stage(box, await self._boxes.survey(box, current, overwrite), placed)
            await self._boxes.driver.commit(box, None)
        except Exception:
            await self._boxes.driver.abandon(box)
            raise

    def _is_awaited(self, box: str, stamp: int) -> bool:
        """A box that has left the intent is awaited only while it is known and has something to withdraw."""
        current = self._revisions.current
        return bool(current and box in current.plan.boxes) or (stamp != 0 and box in self._inventory.boxes)

    async def forget_gone(self) -> None:
        """The leader's task."""

        def any_gone() -> bool:
            return not all(self._is_awaited(*each) for each in self._revisions.state.lagging.items())

        while await self._cache.changed.until(any_gone):
            await self.note({})

    async def note(self, stamps: Mapping[str, int]) -> None:
        """Stores what boxes were seen to hold. Notes that arrive together share one write."""
        self._notes.update(stamps)

        def writes() -> dict[str, bytes]:
            state = self._revisions.state
            seen, self._notes = state.lagging | self._notes, {}
            # A box that was placed anew since it was seen stays lagging, by the comparison.
            done = {box for box in seen if seen[box] == state.placed.get(box)}
            lagging = {b: stamp for b, stamp in seen.items() if b not in done and self._is_awaited(b, stamp)}
            sure, self._sure = self._sure, set()
            noted = replace(
                state,
                lagging=lagging,
                to_overwrite=[box for box in state.to_overwrite if box in lagging],
                unsure={box: last for box, last in state.unsure.items() if box not in sure},
            )
            return {} if noted == state else self._revisions.stored(noted)

        await self._leadership.write(writes)
