import asyncio
import dataclasses

import msgspec
import pytest

from ddcos.base.errors import Refused
from ddcos.sdk.tables import BlockKey, Table, Write
from tests.agent.core.scenarios import Converged, both_modes, fabric, on_virtual_time

TWO_STAGE = {"pods": 2, "ncps": 2, "links": 2, "spines": 2}


@both_modes
@on_virtual_time
async def test_restarting_every_agent_in_turn_loses_no_frame_and_writes_nothing(learning):
    async with Converged(fabric(**TWO_STAGE, ipv6=True), learning=learning) as world:
        writes = world.writes()
        pings = world.steady_ping(len(world.configs), destination="ncp-2-1:eth1", interval_s=0.05)
        for box in world.configs:
            await world.stop_agent(box)
            await asyncio.sleep(0.5)
            await world.start_agent(box)
            await world.converge()
        assert await pings and world.writes() == writes and world.alarms() == {}


@pytest.mark.parametrize("together", [False, True])
@on_virtual_time
async def test_restart_writes_nothing_where_only_last_resorts_are_left(together):
    async with Converged(fabric(**TWO_STAGE)) as world:
        for end in (
            "ncp-2-1:fab3",
            "ncp-2-1:fab4",
            "ncp-2-1:fab1",
            *(f"ncf-2-1:fab{n}" for n in range(50, 97)),
        ):
            world.rack.cut(end)
        await world.converge()
        writes = world.writes()
        world.rack.interference = lambda _, source, __: [0.01 * int(source[-1])]
        for box in world.configs:
            await world.restart(box)
            if not together:
                await world.converge()
        await world.converge()
        assert world.writes() == writes


@both_modes
@pytest.mark.parametrize("box", ["ncp-1-1", "ncf-1-1"])
@on_virtual_time
async def test_agent_killed_after_any_write_of_its_first_start_returns_and_finishes(box, learning):
    async with Converged(fabric(ncps=2, links=1), learning=learning) as world:
        finished = world.tables(box).copy()
        for writes in (1, 2, 3, *range(36, 60, 3)) if box == "ncp-1-1" else range(1, 6):
            await world.power_off(box)
            world.rack.chips[box].faults.stop_after(writes)
            await world.power_on(box)
            await asyncio.sleep(3)
            await world.stop_agent(box)
            world.rack.chips[box].faults.stop_after(None)
            await world.start_agent(box)
            await asyncio.sleep(20)
            await world.converge()
            assert world.tables(box) == finished


@on_virtual_time
async def test_link_that_fails_while_the_agent_is_away_is_all_that_it_rewrites():
    async with Converged(fabric(links=1)) as world:
        await world.stop_agent("ncf-1-1")
        world.rack.cut("ncp-1-3:fab1")
        assert await world.steady_ping(1)
        before = world.writes_by_box()
        await world.start_agent("ncf-1-1")
        await world.converge()
        assert world.writes_by_box() - before == {"ncf-1-1": 2, "ncp-1-1": 1, "ncp-1-2": 1}


@both_modes
@on_virtual_time
async def test_peers_use_an_ncp_for_the_whole_grace_time_then_stop_and_start_again(learning):
    async with Converged(fabric(timers={"grace-s": 30}), learning=learning) as world:
        await asyncio.sleep(9)
        writes = world.writes()
        await world.stop_agent("ncp-1-2")
        await asyncio.sleep(29.5)
        assert world.writes() == writes and await world.reaches()
        await asyncio.sleep(30)
        assert BlockKey(world.switch_id("ncp-1-2")) not in world.tables("ncp-1-1").neighbors
        assert world.agents["ncp-1-1"].peers()[0].state.value == "expired"
        assert learning or world.in_service("ncp-1-2") == set()
        assert not any(agent.busy for agent in world.agents.values())
        await world.start_agent("ncp-1-2")
        await world.converge()
        assert await world.reaches() and world.alarms() == {}


@on_virtual_time
async def test_ncf_whose_agent_stays_away_is_taken_out_of_service():
    async with Converged(fabric()) as world:
        await world.stop_agent("ncf-1-1")
        await asyncio.sleep(141)
        assert world.in_service("ncf-1-1") == set() and await world.reaches()
        assert world.alarms()["peer-silent", "ncp-1-1:fab1"].far_box == "ncf-1-1"


@both_modes
@on_virtual_time
async def test_process_that_stalls_past_the_grace_time_blames_no_peer(learning):
    async with Converged(fabric(), learning=learning) as world:
        writes = world.writes()
        for _ in range(3):
            world.stall(400)
            await asyncio.sleep(1)
        await asyncio.sleep(200)
        assert world.writes() == writes and world.alarms() == {}


@on_virtual_time
async def test_audit_repairs_and_counts_wrong_entries():
    async with Converged(fabric()) as world:
        right, chip = world.tables("ncp-1-1").copy(), world.rack.chips["ncp-1-1"]
        chip.corrupt(Write(Table.NEIGHBORS, BlockKey(world.switch_id("ncp-1-2")), None))
        chip.corrupt(Write(Table.REACHABILITY, 6, 1))
        assert not await world.reaches()
        await asyncio.sleep(60)
        assert chip.tables == right and world.agents["ncp-1-1"].counters().audit_repairs == 2


@on_virtual_time
async def test_failed_write_is_retried_and_meanwhile_named():
    async with Converged(fabric()) as world:
        world.rack.chips["ncp-1-3"].faults.fail_write(count=4)
        world.rack.cut("ncp-1-2:eth5")
        await asyncio.sleep(0.2)
        assert [(each.table, each.entry) for each in world.agents["ncp-1-3"].failing_writes()] == [
            (Table.NEIGHBORS, "ncp-1-2")
        ]
        assert "neighbors entry for ncp-1-2" in world.alarms()["write-failed", "ncp-1-3"].text
        await world.converge()
        assert world.alarms() == {}


@both_modes
@pytest.mark.parametrize("powered_off", [False, True])
@on_virtual_time
async def test_lost_chip_is_an_alarm_and_returns_with_or_without_its_tables(powered_off, learning):
    async with Converged(fabric(), learning=learning) as world:
        chip, writes = world.rack.chips["ncp-1-2"], world.writes()
        if powered_off:
            world.rack.power_off("ncp-1-2")
        else:
            chip.session.lose("a test says so")
        await asyncio.sleep(20)
        assert ("chip-lost", "ncp-1-2") in world.alarms()
        with pytest.raises(Refused, match="cannot be reached"):
            await world.agents["ncp-1-2"].configure(world.configs["ncp-1-2"])
        world.rack.power_on("ncp-1-2")
        chip.resume()
        await world.converge()
        assert await world.reaches() and world.alarms() == {}
        assert powered_off or world.writes() == writes


@on_virtual_time
async def test_configuration_that_the_chip_refuses_gives_the_reason_and_reaches_no_peer():
    async with Converged(fabric()) as world:
        agent, old = world.agents["ncp-1-1"], world.configs["ncp-1-1"]
        tables, writes = world.tables("ncp-1-1").copy(), world.writes_by_box()
        ports = {**old.ports, "eth1": msgspec.structs.replace(old.ports["eth1"], speed_gbps=7)}
        with pytest.raises(Refused, match=r"ports entry for eth1.*7G"):
            await agent.configure(dataclasses.replace(old, ports=ports))
        await agent.configure(old)
        await world.converge()
        assert world.tables("ncp-1-1") == tables and set(world.writes_by_box() - writes) == {"ncp-1-1"}
        assert world.alarms() == {}


@on_virtual_time
async def test_configuration_rides_out_one_failed_write():
    async with Converged(fabric()) as world:
        ports = dict(world.configs["ncp-1-1"].ports)
        ports["eth1"] = msgspec.structs.replace(ports["eth1"], mtu=1500)
        world.rack.chips["ncp-1-1"].faults.fail_write()
        assert await world.reconfigure("ncp-1-1", ports=ports)
        assert world.tables("ncp-1-1").ports["eth1"].mtu == 1500


@both_modes
@on_virtual_time
async def test_power_on_under_a_crawling_event_loop_converges_without_a_storm_of_retries(learning):
    async def messages_in_300_s(stall_s):
        async with Converged(fabric(**TWO_STAGE), learning=learning, only=("none",)) as world:
            for box in world.configs:
                await world.start_agent(box)
            for _ in range(150):
                world.stall(stall_s)
                await asyncio.sleep(2 - stall_s)
            assert world.problems() == [] and world.alarms() == {}
            return world.rack.messages.total()

    # Every turn of the loop takes twice as long as the first retry waits.
    assert await messages_in_300_s(stall_s=2) < 1.5 * await messages_in_300_s(stall_s=0)
