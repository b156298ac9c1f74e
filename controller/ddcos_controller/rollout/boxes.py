"""The steps that rollouts, catching up and drift reports take on one box, and doing a step on many."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ddcos.cli.terminal import Report
from ddcos.config import NodeChange, Schema, Segment, Tree
from ddcos_controller.intent.compile import Json
from ddcos_controller.intent.compile.system import SYSTEM
from ddcos_controller.intent.revisions import Revision, Revisions
from ddcos_controller.rollout.delta import ConfigDelta, Drift, outline, reconcile, trees
from ddcos_controller.rollout.logins import Spared, has_logins, login_changes, without_logins
from ddcos_controller.rollout.managed import READ_TO_LIST, READ_WHOLE, claimed
from ddcos_controller.southbound.driver import BoxError, BoxRefused, Driver

_T = TypeVar("_T")
MAX_CONCURRENT = 48
_PROVENANCE = "ddcos-system:provenance"
_STAMP: Tree = {_PROVENANCE: {"revision": 0}}
_BLANK: Json = {}
_INTERFACES = "ietf-interfaces:interfaces"


async def on_each(
    boxes: Sequence[str], step: Callable[[str], Awaitable[_T]], report: Report | None = None, text: str = ""
) -> tuple[dict[str, _T], dict[str, BoxError]]:
    """The results and the errors of a step, which runs on a bounded number of boxes at a time."""
    results: dict[str, _T] = {}
    errors: dict[str, BoxError] = {}
    waiting = iter(boxes)

    async def work() -> None:
        for box in waiting:
            if report:
                report(text, len(results) + len(errors), len(boxes))
            try:
                results[box] = await step(box)
            except BoxError as error:
                errors[box] = error

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(MAX_CONCURRENT, len(boxes))):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    if report:
        report(text, len(boxes), len(boxes))
    return results, errors


def _stamp(config: Tree) -> int:
    return int(config.get(_PROVENANCE, {}).get("revision", 0))


def _factory_ports(compiled: Json, only_broken_out: bool) -> Json:
    """The ports of that box when blank: one for each cage. A breakout must remove its cage's port."""
    ports = {
        entry["name"].partition("/")[0]: entry["type"]
        for entry in compiled[_INTERFACES]["interface"]
        if "/" in entry["name"] or not only_broken_out
    }
    entries = [{"name": name, "type": kind} for name, kind in ports.items()]
    return {_INTERFACES: {"interface": entries}} if entries else _BLANK


class BoxOps:
    """Each box carries a stamp, the revision that last changed it, which is committed with the change."""

    def __init__(
        self, driver: Driver, schema: Schema, revisions: Revisions, spared: Callable[[str], Spared]
    ) -> None:
        self.spared = spared
        self.driver = driver
        self.schema = schema
        self._revisions = revisions
        self.before_first: list[Callable[[str], Awaitable[None]]] = []
        """What a blank box must be given before its configuration opens its ports."""
        self.turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """Keeps a rollout from starting on a box that is in the middle of catching up."""

    async def stamp(self, box: str) -> int:
        return _stamp(await self.driver.read(box, _STAMP))

    async def settled_stamp(self, box: str) -> int:
        """The stamp, once any commit that an earlier rollout left pending has gone the way it was decided."""
        stamp, state = await self.stamp(box), self._revisions.state
        if stamp == state.placed.get(box, 0) and box not in state.lagging:
            return stamp
        info = await self._revisions.find_info(stamp)
        if info is None:
            return stamp
        with contextlib.suppress(BoxRefused):  # nothing was pending
            settle = self.driver.confirm if info.state == "applied" else self.driver.cancel
            await settle(box, info.timer_id)
        return await self.stamp(box)

    async def is_ours(self, box: str, stamp: int) -> bool:
        """False for a box that is ahead of this controller's history, as after restoring an old backup."""
        if stamp > self._revisions.state.unsure.get(box, stamp):
            return False
        return stamp == 0 or await self._revisions.find_info(stamp) is not None

    async def survey(self, box: str, target: Revision, overwrite: bool = False) -> ConfigDelta:
        """What takes a box to `target` from whichever revision it turns out to hold.

        It begins a change on the box, so `stage` or the driver's `abandon` must follow.
        """
        state = self._revisions.state
        expected = state.placed.get(box, 0)
        if box not in state.lagging:
            stamp, delta = await self._compare(box, expected, target, overwrite)
            if stamp == expected:
                return delta
        stamp = await self.settled_stamp(box)
        held = stamp if await self.is_ours(box, stamp) else state.lagging.get(box, expected)
        return (await self._compare(box, held, target, overwrite))[1]

    async def _compare(
        self, box: str, held: int, target: Revision, overwrite: bool
    ) -> tuple[int, ConfigDelta]:
        state = self._revisions.state
        if held == state.placed.get(box):
            held = state.current  # the same for this box, and already compiled
        base = (await self._revisions.load(held)).compiled(box) if held else _BLANK
        wanted = target.compiled(box)
        if base == _BLANK != wanted:
            for give in self.before_first:
                await give(box)
            base = _factory_ports(wanted, only_broken_out=True)
        elif wanted == _BLANK != base:
            wanted = _factory_ports(base, only_broken_out=False)
        old, new = trees(self.schema.root, base, wanted, whole=overwrite)
        logins: Tree = {SYSTEM: {}} if has_logins(old) or has_logins(new) else {}
        old, new = without_logins(old), without_logins(new)
        await self.driver.begin(box)
        to_read = {**outline(old, new, _STAMP), **logins, **(READ_WHOLE if overwrite else {})}
        actual = await self.driver.read(box, to_read)
        if overwrite and box in target.plan.boxes:
            old = outline(old, claimed(new, actual))
        delta = reconcile(self.schema.root, old, new, actual, overwrite)
        if logins:
            delta.changes += login_changes(self.schema.root, base, wanted, actual, self.spared(box))
        return _stamp(actual), delta

    async def stage(self, box: str, delta: ConfigDelta, stamp: int) -> None:
        stamping = NodeChange((Segment(_PROVENANCE), Segment("revision")), 0, stamp)
        await self.driver.stage(box, [*delta.changes, stamping])

    async def drift(self, box: str, revision: Revision) -> tuple[int, list[Drift], Tree, Tree]:
        """The box's stamp, every managed place where it differs, what it should hold, and what it does."""
        _, intended = trees(self.schema.root, _BLANK, revision.compiled(box), whole=True)
        actual = await self.driver.read(box, outline(intended, _STAMP) | READ_TO_LIST)
        rest, compiled = without_logins(intended), revision.compiled(box)
        managed = outline(rest, claimed(intended, actual))
        changes = reconcile(self.schema.root, managed, rest, actual, overwrite=True).changes
        if has_logins(intended):
            changes += login_changes(self.schema.root, compiled, compiled, actual, self.spared(box))
        return _stamp(actual), [Drift(each.path, each.old, each.new) for each in changes], intended, actual
