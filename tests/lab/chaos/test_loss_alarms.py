"""Losses between sound hosts that a drain elsewhere once hid from the controller."""

import asyncio
from contextlib import suppress

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.sdk.tables import Table, Write
from ddcos_controller.telemetry.collector import pace_for
from ddcos_lab.chaos.monitoring import Monitoring
from ddcos_lab.chaos.ping_mesh import PingMesh
from tests.lab.chaos.scenario import LONG_S, links, scenario


async def loss_alarms(world, source, destination):
    """After ten seconds of pings."""
    monitoring = Monitoring(world, pace_for(len(world.fabric.boxes)))
    for _ in range(10):
        await world.ping(Endpoint(source, "eth1"), Endpoint(destination, "eth1"), 4)
        await asyncio.sleep(1)
        alarms = await monitoring.alarms()
    return [alarm.text for alarm in alarms if alarm.kind == "packet-loss"]


@scenario()
async def test_ncps_with_no_ncf_in_common_are_named_before_and_after_they_forget_each_other(world):
    for end in ["ncp-1-4", *links("ncp-1-1", range(1, 21)), *links("ncp-1-2", range(21, 41))]:
        await world.drain(end)
    for wait_s in (5, LONG_S):
        await asyncio.sleep(wait_s)
        [text] = await loss_alarms(world, "ncp-1-1", "ncp-1-2")
        assert "no path joins ncp-1-1 and ncp-1-2" in text


@scenario()
async def test_traffic_to_a_drained_ncp_is_no_alarm(world):
    await world.drain("ncp-1-4")
    for wait_s in (5, LONG_S):
        await asyncio.sleep(wait_s)
        assert await loss_alarms(world, "ncp-1-1", "ncp-1-4") == []


@scenario(modes=["programmed"])
async def test_an_ncp_that_has_not_learned_another_is_named(world):
    world.rack.interference = lambda kind, source, _: [] if (kind, source) == ("inband", "ncp-1-2") else [0]
    await asyncio.sleep(LONG_S)
    [text] = await loss_alarms(world, "ncp-1-1", "ncp-1-2")
    assert "ncp-1-1 has not learned the hosts of every other NCP" in text


@scenario(modes=["programmed"])
async def test_a_drained_ncp_does_not_hide_loss_between_two_others(world):
    await world.drain("ncp-1-4")
    await asyncio.sleep(5)
    way_back = Write(Table.REACHABILITY, world.fabric.boxes["ncp-1-1"].switch_id, None)
    world.rack.chips["ncp-1-2"].corrupt(way_back)
    assert await loss_alarms(world, "ncp-1-1", "ncp-1-2")


@scenario(modes=["programmed"])
async def test_pings_that_wait_for_late_credits_are_not_taken_for_lost(world):
    pair = Endpoint("ncp-1-1", "eth1"), Endpoint("ncp-1-2", "eth1")
    assert not await world.answers_late(*pair, 4)
    world.rack.interference = lambda kind, *_: [0.05 if kind == "credit" else 0]
    await asyncio.sleep(1)
    mesh = PingMesh(world)
    with suppress(TimeoutError):
        await asyncio.wait_for(mesh.watch(), 2 * mesh.limit_s)
    assert (await world.ping(*pair, 4), mesh.violations) == (0, [])
    world.rack.interference = lambda kind, *_: [] if kind == "credit" else [0]
    await asyncio.sleep(1)
    assert not await world.answers_late(*pair, 4)
