"""The controller dies before each of a rollout's writes in turn, to its store or to a box."""

import asyncio
import contextlib
import itertools
from datetime import timedelta

import pytest

from ddcos_controller.controller import Controller, Settings
from ddcos_controller.inventory import Box
from ddcos_controller.rollout import changes
from ddcos_controller.store import StoreSettings, open_store
from ddcos_controller.tokens import Caller
from tests.agent.running import TESTER, running_fabric
from tests.controller.running import NCPS, TINY, mtu, plan, with_mtu
from tests.support import eventually

OPERATOR = Caller("operator")


@contextlib.asynccontextmanager
async def leading(folder, driver):
    store = await open_store(StoreSettings(), folder)
    controller = Controller(store, Settings(folder, driver))
    await controller.start()
    task = asyncio.create_task(controller.run())
    try:
        await eventually(lambda: controller.leadership.epoch)
        yield controller
    finally:
        task.cancel()
        await asyncio.wait([task])
        await store.close()


class Death:
    """Lets so many writes through; the next, and all after it, never happen."""

    def __init__(self, controller, writes):
        self.left, self.under_way, self.at = writes, 0, None
        self._jobs = controller.jobs.all
        self._guard(controller.store, "transact")
        for name in ("stage", "commit", "confirm", "cancel"):
            self._guard(controller.boxes.driver, name)

    async def or_end_of(self, job):
        await eventually(lambda: (self.at and not self.under_way) or self._jobs[job.id].finished)

    def _guard(self, owner, name):
        write = getattr(owner, name)

        async def guarded(*arguments):
            # Progress reports come by the clock, and so are not steps.
            is_step = name != "transact" or not any(
                b'"state":"running"' in (v or b"") for v in arguments[0].values()
            )
            self.left -= is_step
            if self.left < 0:
                self.at = self.at or name
                await asyncio.Future()
            self.under_way += 1
            try:
                return await write(*arguments)
            finally:
                self.under_way -= 1

        setattr(owner, name, guarded)


def is_quiet(controller):
    ledger = controller.revisions.ledger
    return not (ledger.pending or ledger.lagging) and all(
        job.finished for job in controller.jobs.all.values()
    )


@pytest.mark.parametrize(("driver", "long_outage"), [("netconf", True), ("gnmi", True), ("netconf", False)])
async def test_boxes_end_all_old_or_all_new_and_history_says_which(
    tmp_path, monkeypatch, driver, long_outage
):
    async with running_fabric(tmp_path, plan(TINY), configured=False) as fabric:
        ncps = [fabric.boxes[name] for name in NCPS]
        async with leading(tmp_path, driver) as controller:
            await controller.inventory.put({name: Box(**box.inventory) for name, box in fabric.boxes.items()})
            await controller.jobs.result(await controller.changes.submit(OPERATOR, "first", plan(TINY)))
        endings, deaths = [], set()

        for step in itertools.count(1):
            old, new = mtu(ncps[0]), 4000 + step
            async with leading(tmp_path, driver) as controller:
                death = Death(controller, step)
                job = await controller.changes.submit(OPERATOR, "change", plan(with_mtu(new)))
                await death.or_end_of(job)
                decided = controller.revisions.current.intent.hosts.mtu == new
            if not death.at:
                break
            deaths.add(death.at)
            with monkeypatch.context() as patch:
                if long_outage:
                    patch.setattr(changes, "_RESUMABLE", timedelta(0))
                    for box in (box for box in ncps if box.store.pending):  # as its timer does
                        await box.store.cancel_commit(TESTER, box.store.pending.persist)
                async with leading(tmp_path, driver) as controller:
                    await eventually(lambda: is_quiet(controller))
                    kept = new if decided or not long_outage else old
                    assert [mtu(box) for box in ncps] == [kept, kept], f"died at step {step}, a {death.at}"
                    assert not any(box.store.pending or box.store.locks for box in ncps)
                    applied = next(h for h in await controller.revisions.headers(9) if h.state == "applied")
                    assert (await controller.revisions.load(applied.number)).intent.hosts.mtu == kept
                    assert controller.jobs.all[job.id].state == ("done" if kept == new else "failed")
                    endings.append(kept == new)

        assert deaths == {"transact", "stage", "commit", "confirm"}
        assert endings == sorted(endings) and endings[-1] and endings[0] != long_outage
