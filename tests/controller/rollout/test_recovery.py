"""The controller dies before each of a rollout's writes in turn, to its store or to a box."""

import asyncio
import contextlib
import itertools

import pytest

from ddcos_controller.access.tokens import Caller
from ddcos_controller.inventory import InventoryEntry
from ddcos_controller.replica import Replica, ReplicaSettings
from ddcos_controller.rollout import changes
from ddcos_controller.rollout.outcome import Options
from ddcos_controller.rollout.transaction import RolloutSettings
from ddcos_controller.store import StoreSettings, open_store
from tests.agent.running import TESTER, running_fabric
from tests.controller.running import NCPS, TINY, mtu, plan, with_mtu
from tests.support import eventually

OPERATOR = Caller("operator")


@contextlib.asynccontextmanager
async def leading(folder, driver="netconf"):
    store = await open_store(StoreSettings(), folder)
    controller = Replica(store, ReplicaSettings(folder, driver, rollout=RolloutSettings(health_patience_s=0)))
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
    state = controller.revisions.state
    return not (state.pending or state.lagging) and all(job.finished for job in controller.jobs.all.values())


@contextlib.asynccontextmanager
async def configured_ncps(folder, driver="netconf"):
    async with running_fabric(folder, plan(TINY), configured=False) as fabric:
        async with leading(folder, driver) as controller:
            await controller.inventory.put(
                {name: InventoryEntry(**box.inventory) for name, box in fabric.boxes.items()}
            )
            await controller.jobs.result(await controller.changes.submit(OPERATOR, "first", plan(TINY)))
        yield [fabric.boxes[name] for name in NCPS]


async def recovered_mtu(controller, ncps):
    """The one MTU that all boxes and the history end on."""
    await eventually(lambda: is_quiet(controller))
    assert not any(box.store.pending or box.store.locks for box in ncps)
    applied = next(h for h in await controller.revisions.infos(50) if h.state == "applied")
    kept = (await controller.revisions.load(applied.number)).intent.hosts.mtu
    assert [mtu(box) for box in ncps] == [kept, kept]
    return kept


@pytest.mark.parametrize(("driver", "long_outage"), [("netconf", True), ("gnmi", True), ("netconf", False)])
async def test_boxes_end_all_old_or_all_new_and_history_says_which(
    tmp_path, monkeypatch, driver, long_outage
):
    async with configured_ncps(tmp_path, driver) as ncps:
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
                    patch.setattr(changes, "_RESUMABLE_S", 0)
                    for box in (box for box in ncps if box.store.pending):  # as its timer does
                        await box.store.cancel_commit(TESTER, box.store.pending.persist)
                async with leading(tmp_path, driver) as controller:
                    kept = await recovered_mtu(controller, ncps)
                    wanted = new if decided or not long_outage else old
                    assert kept == wanted, f"died at step {step}, a {death.at}"
                    assert controller.jobs.all[job.id].state == ("done" if kept == new else "failed")
                    endings.append(kept == new)

        assert deaths == {"transact", "stage", "commit", "confirm"}
        assert endings == sorted(endings) and endings[-1] and endings[0] != long_outage


@pytest.mark.parametrize("cancel", [False, True], ids=["confirms", "cancels"])
async def test_operators_word_is_carried_out_whenever_the_controller_dies(tmp_path, cancel):
    async with configured_ncps(tmp_path) as ncps:
        deaths = set()
        for step in itertools.count(1):
            old, new = mtu(ncps[0]), 4000 + step
            async with leading(tmp_path) as controller:
                trial = plan(with_mtu(new)), Options(confirm_s=600)
                await controller.jobs.result(await controller.changes.submit(OPERATOR, "change", *trial))
                death = Death(controller, step)
                await death.or_end_of(await controller.changes.submit_confirmation(OPERATOR, cancel))
            if not death.at:
                break
            deaths.add(death.at)
            async with leading(tmp_path) as controller:
                kept = await recovered_mtu(controller, ncps)
                assert kept == (old if cancel else new), f"died at step {step}, a {death.at}"
        assert deaths == {"transact", "cancel" if cancel else "confirm"}


async def test_change_that_failed_its_check_is_undone_whenever_the_controller_dies(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "_RESUMABLE_S", 0)

    async def failing(_trial):
        async def check():
            return ["a link went down"]

        return check

    async with configured_ncps(tmp_path) as ncps:
        deaths = set()
        for step in itertools.count(1):
            async with leading(tmp_path) as controller:
                controller.health_checks.append(failing)
                death = Death(controller, step)
                await death.or_end_of(await controller.changes.submit(OPERATOR, "bad", plan(with_mtu(4200))))
            if not death.at:
                break
            deaths.add(death.at)
            async with leading(tmp_path) as controller:
                assert await recovered_mtu(controller, ncps) == 9000, f"died at step {step}, a {death.at}"
        assert deaths == {"transact", "stage", "commit", "cancel"}
