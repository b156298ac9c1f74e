"""Replacing boxes in a running fabric."""

import asyncio
import contextlib

import pytest

from ddcos.gnmi.errors import GnmiError
from tests.controller.provisioning.rig import running_depot
from tests.controller.running import intent, ok, problem
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")
TWO_PLANES = intent()
TWO_PLANES["topology"]["ncf"]["per-pod"] = 2


@contextlib.asynccontextmanager
async def losing_no_frame(rack):
    results, done = [], asyncio.Event()

    async def ping():
        while not done.is_set():
            results.append(
                await rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", count=4, size=1000, interval_s=0.005)
            )

    pinging = asyncio.create_task(ping())
    try:
        yield
    finally:
        done.set()
        await pinging
    assert sum(each.received for each in results) == sum(each.sent for each in results) > 20


def secrets(unit):
    return {key.secret for key in unit.box.agent.config.keys}


async def test_working_ncf_is_replaced_and_the_key_rotated_with_no_frame_lost(tmp_path):
    async with running_depot(tmp_path, TWO_PLANES) as depot:
        await depot.provision()
        old = depot.units["ncf-1-1"]
        old_keys = secrets(old)
        preview = ok(await depot.replace("ncf-1-1", "NEW", dry_run=True))
        assert (preview["old_serial"], preview["revision"]) == ("003", 1) and "drained" in preview[
            "warnings"
        ][0]
        assert depot.rack.links_in_service() == 8

        async with losing_no_frame(depot.rack):
            assert ok(await depot.replace("ncf-1-1", "NEW"))["state"] == "expected"
            assert secrets(old) == old_keys
            (await depot.swap_in("ncf-1-1", "NEW")).boot()
            await depot.in_service()
        (new_keys,) = {frozenset(secrets(unit)) for unit in depot.units.values()}
        assert len(new_keys) == 1 and new_keys.isdisjoint(old_keys)
        assert (await depot.site.get("verify"))["ok"]


async def test_dead_ncp_is_replaced_and_none_of_its_credentials_work_again(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.provision()
        inventory, old = depot.site.replica.inventory, depot.units["ncp-1-2"]
        before = inventory.boxes["ncp-1-2"]
        new = (await depot.swap_in("ncp-1-2", "NEW")).boot()
        row = await depot.row("NEW", "held")
        assert row["replaces"] == "ncp-1-2" and "ddcos replace ncp-1-2 --serial NEW" in row["waiting_for"]
        await depot.row("002", "silent")
        assert ok(await depot.replace("ncp-1-2", "NEW", dry_run=True))["state"] == "held"
        assert "give --serial NEW" in problem(await depot.replace("ncp-1-2", "NWE"), 409)

        result = ok(await depot.replace("ncp-1-2", "NEW"))
        assert (result["state"], result["cables_verified"], result["cables_planned"]) == ("ready", 2, 2)
        await depot.in_service()
        assert await depot.delivers()
        after = inventory.boxes["ncp-1-2"]
        assert after.host_key != before.host_key
        async with new.gnmi(before.username, before.password) as client:
            with pytest.raises(GnmiError) as refusal:
                await client.get("/ddcos-fabric:fabric/box")
            assert refusal.value.code.name == "UNAUTHENTICATED"

        # The old box is put back by mistake, with its configuration, certificate and fabric key.
        await new.halt(power_off=False)
        depot.rack.replace_box("ncp-1-2", "002")
        depot.units["ncp-1-2"] = old.boot()
        await old.shows("was replaced as ncp-1-2")
        assert "was replaced" in (await depot.row("002", "retired"))["refusal"]
        assert inventory.boxes["ncp-1-2"] == after
        async with old.gnmi(before.username, before.password, after.ca.encode()) as client:
            with pytest.raises(GnmiError) as refusal:
                await client.get("/ddcos-fabric:fabric/box")
            assert refusal.value.code.name == "UNAVAILABLE"
        neighbor = depot.units["ncf-1-1"].box.agent
        await eventually(lambda: "wrong-key" in {alarm.kind for alarm in neighbor.alarms()})
        assert not await depot.delivers()
        assert "was replaced" in problem(
            await depot.site.api.post(
                "ztp/import", content="serial,name\n002,ncp-1-9", params={"ahead": True}
            ),
            400,
        )


async def test_ports_that_were_shut_on_a_dead_box_are_named(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.provision()
        telemetry, old = depot.site.replica.telemetry, depot.units["ncp-1-2"]
        ok(await depot.site.api.patch("ports/ncp-1-2:eth9", json={"enabled": False}))
        login = depot.site.replica.inventory.boxes["ncp-1-2"]
        async with old.gnmi(login.username, login.password) as client:
            ports = ("eth3", "eth4", "fab1")
            await client.set(
                update=[(f"/interfaces/interface[name={port}]/enabled", False) for port in ports]
            )
        state = telemetry.view.live["ncp-1-2"]
        await eventually(
            lambda: state.ports["eth4"].admin_status != "up" and state.links["fab1"].state == "disabled"
        )
        await depot.swap_in("ncp-1-2", "NEW")
        await eventually(lambda: "ncp-1-2" not in telemetry.view.live)
        warnings = ok(await depot.replace("ncp-1-2", "NEW", dry_run=True))["warnings"]
        assert any("enable ncp-1-2:eth[3-4] ncp-1-2:fab1," in each for each in warnings), warnings


async def test_wiped_box_returns_under_its_own_serial_and_an_operators_drain_stays(tmp_path):
    async with running_depot(tmp_path, TWO_PLANES) as depot:
        await depot.provision()
        await depot.site.apply(TWO_PLANES | {"drained": ["ncf-1-2"]})
        assert "already the box" in problem(await depot.replace("ncf-1-2", "004"), 409)
        unit = depot.units["ncf-1-2"]
        await unit.halt()
        unit.wipe()
        await unit.boot().shows("ddcos replace ncf-1-2 --serial 004")
        await depot.row("004", "silent")
        assert ok(await depot.replace("ncf-1-2", "004"))["state"] == "ready"
        await eventually(lambda: depot.rack.idle and not unit.box.busy)
        assert depot.rack.links_in_service() == 4
        await depot.site.apply(TWO_PLANES | {"drained": []})
        await depot.in_service()


async def test_replacement_that_would_do_harm_is_refused_before_anything_changes(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.provision()
        assert "no box" in problem(await depot.replace("ncf-1-9", "NEW"), 400)
        assert "not a serial" in problem(await depot.replace("ncf-1-1", "two words"), 400)
        assert "belongs to ncp-1-1" in problem(await depot.replace("ncf-1-1", "001"), 409)
        assert "min-capacity" in problem(await depot.replace("ncf-1-1", "NEW"), 409)
        await depot.units["ncp-1-1"].box.stop_management()
        await depot.row("001", "silent")
        assert "cannot reach ncp-1-1" in problem(await depot.replace("ncp-1-2", "NEW"), 409)
        assert len(await depot.site.get("boxes")) == 3 and len(await depot.site.get("history")) == 1
        assert await depot.delivers()


async def test_rotation_stops_for_a_box_that_is_lost_on_the_way_and_the_same_command_finishes_it(tmp_path):
    async with running_depot(tmp_path, TWO_PLANES) as depot:
        await depot.provision()
        controller, lost = depot.site.replica, depot.units["ncp-1-1"].box
        remove = controller.inventory.remove

        async def remove_and_lose_another(name):
            await remove(name)
            await lost.stop_management()

        controller.inventory.remove = remove_and_lose_another
        async with losing_no_frame(depot.rack):
            detail = problem(await depot.replace("ncf-1-1", "NEW"), 409)
            assert "cannot reach ncp-1-1" in detail and "same command again" in detail
            await lost.start_management()
            await depot.row("001", "ready")
            assert ok(await depot.replace("ncf-1-1", "NEW"))["revision"] == 4


async def test_next_controller_finishes_a_replacement(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.provision()
        old_keys = secrets(depot.units["ncp-1-1"])
        (await depot.swap_in("ncp-1-2", "NEW")).boot()
        await depot.row("002", "silent")
        prefer = {"Prefer": "respond-async"}
        ok(await depot.site.api.post("boxes/ncp-1-2/replace", json={"serial": "NEW"}, headers=prefer), 202)
        await eventually(lambda: depot.site.replica.revisions.state.current > 1)
        await depot.site.stop()
        await depot.site.start()
        await depot.find_url()
        await depot.in_service()
        assert await depot.delivers()
        assert all(secrets(unit).isdisjoint(old_keys) for unit in depot.units.values())
