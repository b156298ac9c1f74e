"""Isolation fails closed when boxes, the leader or the store go away."""

import asyncio
import shutil

import pytest

from ddcos_agent.folder import DamagedFolder, StateFolder
from ddcos_agent.repair import repair_configuration
from ddcos_controller.southbound.driver import BoxRefused
from tests.controller.running import ok, problem, restored_controller
from tests.controller.scheduling.sites import (
    STORE,
    delivers,
    end,
    ids,
    is_isolated,
    nic,
    rails,
    start,
    watched,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")


@pytest.fixture
async def site(tmp_path):
    async with rails(tmp_path) as running:
        yield running


async def lose_touch(site, box):
    """It still forwards."""
    await site.boxes[box].service.stop_management()
    await eventually(lambda: box not in site.replica.telemetry.view.live)


async def test_a_dead_ncp_holds_up_only_the_jobs_that_use_it(site):
    await site.boxes["ncp-1-3"].stop()
    ok(await start(site, 7, "gpu-[1-2]", uses=["storage"]))
    # Its chip forwards by the tables that it had, in which the job's servers were in the default table.
    assert await is_isolated(site) and not await delivers(site, "ncp-1-3:eth5", nic(1))
    assert "ncp-1-3" in problem(await start(site, 8, "ncp-1-3:eth5"), 409)
    await site.boxes["ncp-1-3"].start()
    await eventually(lambda: delivers(site, nic(1), STORE))
    assert await ids(site) == ["7"]


async def test_a_box_that_missed_an_end_joins_no_later_run_and_catches_up(site):
    ok(await start(site, 7, "gpu-[1-2]"))
    await lose_touch(site, "ncp-1-2")
    assert ok(await end(site, 7))["lagging"] == ["ncp-1-2"]
    assert "ncp-1-2" in problem(await start(site, 8, "gpu-1"), 409)
    ok(await start(site, 7, "ncp-1-3:eth[5-6]"))
    assert not await delivers(site, nic(1, 1), "ncp-1-3:eth5") and not await delivers(site, nic(1, 1), nic(6))
    await site.boxes["ncp-1-2"].service.start_management()
    await eventually(lambda: delivers(site, nic(1, 1), nic(6)))
    await eventually(lambda: len(site.replica.allocations.store.table) == 1)


async def test_a_server_whose_ncp_missed_an_end_is_unfit_for_any_job_until_it_is_told(site):
    ok(await start(site, 7, "gpu-1"))
    await lose_touch(site, "ncp-1-2")
    ok(await end(site, 7))
    assert not await delivers(site, nic(1, 1), nic(6))
    findings = ok(await site.api.post("preflight", json={"hosts": ["gpu-[1-2]"]}))["findings"]
    assert [(each["host"], each["cause"], each["unfit"]) for each in findings] == [
        ("gpu-1", "wrong-tenant", True),
        ("gpu-2", "unknown", False),
    ]
    assert "ncp-1-2" in problem(await start(site, 8, "gpu-1", isolate=False), 409)
    ok(await start(site, 9, "gpu-2", isolate=False))
    await site.boxes["ncp-1-2"].service.start_management()
    await eventually(lambda: "ncp-1-2" in site.replica.telemetry.view.live)
    ok(await start(site, 8, "gpu-1", isolate=False))
    await eventually(lambda: delivers(site, nic(1, 1), nic(6)))


async def test_a_start_that_one_box_refuses_leaves_nothing_behind(site, monkeypatch):
    call = site.replica.boxes.driver.call

    async def refusing(box, rpc, arguments):
        if box == "ncp-1-2" and "allocation" in arguments:
            raise BoxRefused(box, "its disk is full")
        return await call(box, rpc, arguments)

    monkeypatch.setattr(site.replica.boxes.driver, "call", refusing)
    assert "its disk is full" in problem(await start(site, 7, "gpu-[1-2]"), 409)
    assert await site.get("allocations", ended=9) == []
    await eventually(lambda: delivers(site, nic(1), nic(6, 1)))


async def test_the_next_leader_finishes_a_start_that_had_reached_one_box(site, monkeypatch):
    call = site.replica.boxes.driver.call

    async def stuck(box, rpc, arguments):
        return await (asyncio.Event().wait() if box == "ncp-1-2" else call(box, rpc, arguments))

    monkeypatch.setattr(site.replica.boxes.driver, "call", stuck)
    body, soon = {"hosts": ["gpu-[1-2]"], "isolate": True}, {"Prefer": "respond-async"}
    job = ok(await site.api.put("allocations/7", json=body, headers=soon), 202)
    await eventually(lambda: site.boxes["ncp-1-1"].chip.tables.router_interfaces["eth1"].vrf)
    await site.stop()
    await site.start()
    assert (await site.get(f"jobs/{job['id']}", wait_s=60))["state"] == "done" and await is_isolated(site)


async def test_a_box_that_loses_power_comes_back_isolated_with_no_controller(site):
    ok(await start(site, 7, "gpu-[1-2]"))
    await site.stop()
    await site.boxes["ncp-1-1"].stop()
    site.rack.power_off("ncp-1-1")
    site.rack.power_on("ncp-1-1")
    await site.boxes["ncp-1-1"].start()
    await eventually(lambda: delivers(site, nic(5), nic(6, 1)))
    await eventually(lambda: is_isolated(site))


async def test_a_box_with_damaged_jobs_starts_blank_and_gets_them_before_its_ports_open(site):
    tenant, box = ok(await start(site, 7, "gpu-[1-2]"))["tenant"], site.boxes["ncp-1-1"]
    await box.stop()
    (box.folder / "allocations.json").write_text("[{")
    with pytest.raises(DamagedFolder, match=r"allocations\.json is damaged"):
        await box.start()
    assert "will start blank" in list(repair_configuration(StateFolder(box.folder)))[-1]
    await site.stop()
    await box.start()
    tables, agent = set(), box.service.agent
    configure = agent.configure

    async def noting(config):
        tables.update([config.ports["eth1"].vrf] if config else [])
        await configure(config)

    agent.configure = noting
    await site.start()
    await eventually(lambda: tables)
    await eventually(lambda: is_isolated(site))
    assert tables == {tenant}


async def test_a_box_put_back_to_an_old_copy_of_its_jobs_is_mended(site, tmp_path):
    box = site.boxes["ncp-1-1"]
    ok(await start(site, 6, "gpu-[2-3]"))
    shutil.copy(box.folder / "allocations.json", tmp_path)
    ok(await end(site, 6))
    ok(await start(site, 7, "gpu-[1-2]"))
    await box.stop()
    shutil.copy(tmp_path / "allocations.json", box.folder)
    await box.start()
    await eventually(
        lambda: (
            box.chip.tables.router_interfaces["eth3"].vrf
            == ""
            != box.chip.tables.router_interfaces["eth1"].vrf
        )
    )
    await eventually(lambda: is_isolated(site, outsider=3))
    assert await ids(site) == ["7"]


async def test_a_restore_frees_no_job_and_revives_none(site, tmp_path):
    ok(await start(site, 6, "gpu-[5-6]"))
    backup = await site.backup()
    ok(await end(site, 6))
    before = ok(await start(site, 7, "gpu-[1-2]", uses=["storage"]))
    async with restored_controller(tmp_path / "new", site, backup) as restored:
        await watched(restored)

        async def adopted():
            return [row for row in await restored.get("allocations") if len(row["ports"]) == 4]

        (row,) = await eventually(adopted)
        same = ("id", "hosts", "started", "tenant", "uses")
        assert [row[key] for key in same] == [before[key] for key in same]
        assert await ids(restored) == ["7"] and await is_isolated(restored)
        ok(await end(restored, 7))
        assert await delivers(restored, nic(1), nic(6, 1))
