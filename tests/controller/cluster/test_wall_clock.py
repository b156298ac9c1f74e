"""No wall clock decides who leads, or how long a wait lasts."""

from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import pytest

from ddcos.base.instants import Instant
from tests.agent.running import TESTER, running_fabric
from tests.clocks import WallClock
from tests.controller.processes import running_daemon
from tests.controller.running import (
    PASSPHRASE,
    TINY,
    api_client,
    mtu,
    ok,
    plan,
    problem,
    running_controller,
    running_site,
    with_mtu,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")


async def step(api, clock, days):
    async def taken():
        now = parsedate_to_datetime((await api.get("rollout")).headers["Date"])
        return round((now - datetime.now(UTC)) / timedelta(days=1)) == days

    clock.set(days)
    await eventually(taken)


async def test_steps_of_the_clock_move_no_deadline_and_lock_no_successor_out(tmp_path):
    clock = WallClock(tmp_path / "offset", 365)
    async with running_fabric(tmp_path, plan(TINY), configured=False) as fabric:
        box = fabric.boxes["ncp-1-1"]
        async with running_controller(tmp_path / "first", fabric) as site:
            await site.register()
            await site.apply(TINY)
            backup = await site.backup()
        async with (
            running_daemon(tmp_path / "first", environment=clock.environment) as daemon,
            api_client(daemon.url, daemon.token) as api,
        ):
            ok(await api.put("intent?confirm_s=600", json=with_mtu(4200)))
            await step(api, clock, 366)
            assert ok(await api.post("confirm"))["state"] == "applied"

            ok(await api.put("intent?confirm_s=3", json=with_mtu(5000)))
            await step(api, clock, 300)

            async def reverted():
                return ok(await api.get("history"))[-1]["state"] == "reverted"

            await eventually(reverted)
            ok(await api.put("intent", json=TINY))
            assert ok(await api.get("jobs"))[-1]["result"]["revision"] == 4
        async with running_controller(tmp_path / "second", fabric) as site:
            ok(await site.api.post("restore", content=backup, headers=PASSPHRASE))
            await site.apply(with_mtu(6000))
            assert mtu(box) == 6000


@pytest.mark.parametrize("driver", ["netconf", "gnmi"])
async def test_controller_that_began_last_leads_and_the_other_stays_refused(tmp_path, driver):
    async with running_site(tmp_path, driver=driver) as old:
        await old.replica.leadership.raise_epoch(above=2**60)
        await old.apply(with_mtu(4200))
        async with running_controller(tmp_path / "new", old.fabric, driver=driver) as new:
            await new.register()
            await new.apply(with_mtu(5000), overwrite=True)
            refusal = problem(await old.put_intent(with_mtu(6000), overwrite=True), 409)
            assert "obeys a newer controller" in refusal
            await new.apply(with_mtu(7000))
            assert mtu(old.boxes["ncp-1-2"]) == 7000


async def test_leader_on_another_machine_takes_the_time_left_from_the_boxes(tmp_path, monkeypatch):
    async with running_site(tmp_path) as site:
        await site.apply(with_mtu(4200), confirm_s=600)
        await site.stop()
        monkeypatch.setattr(Instant, "now", classmethod(lambda cls: cls("another boot", 1e9)))
        await site.start()
        assert "waits for confirmation" in problem(await site.put_intent(TINY), 409)
        for box in site.boxes.values():
            if pending := box.store.pending:  # as its timer does
                await box.store.cancel_commit(TESTER, pending.persist)
        await site.settled()
        assert await site.states() == ["current", "reverted"]
