"""Failures and restarts of the library, syncd, Redis and the agent."""

import asyncio
import random

import pytest
from msgspec.structs import replace

from ddcos.sdk import events
from ddcos.sdk.chip import Cause, ChipUnavailable
from ddcos.sdk.syncd.backend import connect
from ddcos.sdk.tables import Table, Tables, ToNextHop
from ddcos_agent.core.views import AlarmKind
from ddcos_agent.loop import Agent
from tests.ddcos.sdk.rigs import FABRIC, hear
from tests.ddcos.sdk.syncd.boards import box_config
from tests.ddcos.sdk.syncd.double.daemon import REPLIES, redis_server, running_syncd
from tests.ddcos.sdk.syncd.entries import (
    EVERY_TABLE,
    STATIC,
    block,
    created,
    neighbor,
    programmed,
    routes,
    way,
    ways,
)
from tests.ddcos.sdk.test_contract import (
    NCP,
    NEIGHBOR,
    REMOTE,
    REMOTE_PORT,
    identity,
    in_service,
    outcome,
    program,
)
from tests.support import eventually


async def loss(chip):
    heard = await hear(chip, lambda event: isinstance(event, events.ChipLost))
    return next(event.reason for event in heard if isinstance(event, events.ChipLost))


async def back(chip):
    return await hear(chip, lambda event: isinstance(event, events.ChipReturned))


async def test_after_a_partial_failure_read_back_shows_what_landed(doubles):
    syncd, chip = await programmed(doubles)
    syncd.layout.limits["NEIGHBOR_ENTRY"] = created(syncd)["NEIGHBOR_ENTRY"] + 1
    hosts = NEIGHBOR, neighbor(REMOTE_PORT, "10.1.0.2", 2), neighbor(REMOTE_PORT, "10.1.0.3", 3)
    write = block(Table.NEIGHBORS, 2, *hosts)
    full, unrelated = await chip.apply([write, in_service(0)])
    assert (full.cause, unrelated, (await chip.read_back()).neighbors) == (
        Cause.TABLE_FULL,
        None,
        {REMOTE: hosts[:2]},
    )
    syncd.layout.limits.clear()
    await program(chip, [write])
    assert (await chip.read_back()).neighbors == {REMOTE: hosts}


async def test_an_entry_that_could_not_be_changed_or_removed_reads_back_as_it_is(doubles):
    syncd, chip = await programmed(doubles)
    syncd.core.fault = lambda *write: "FAILURE"
    moved = block(Table.NEIGHBORS, 2, replace(NEIGHBOR, mac="02:00:00:00:00:99"))
    removals = [EVERY_TABLE[n]._replace(value=None) for n in (-1, 4)]
    assert all(await chip.apply([moved, *removals]))
    assert await chip.read_back() == outcome(EVERY_TABLE)


async def test_changes_behind_the_agents_back_are_read_back_and_repaired(doubles):
    syncd, chip = await programmed(doubles)
    library, before = syncd.core.library, created(syncd)
    route = next(key for key in library.by_type["ROUTE_ENTRY"] if STATIC in key)
    hop = library.read(route, "NEXT_HOP_ID")
    await syncd.intrude(f"SAI_OBJECT_TYPE_ROUTE_ENTRY:{route}", {}, "Dremove")
    stray = route.replace(STATIC, "10.66.0.0/16")
    await syncd.intrude(
        f"SAI_OBJECT_TYPE_ROUTE_ENTRY:{stray}", ["SAI_ROUTE_ENTRY_ATTR_NEXT_HOP_ID", hop], "Screate"
    )
    for port, attribute, value in (
        ("fab9", "FABRIC_ISOLATE", "false"),
        ("eth1", "PRIORITY_FLOW_CONTROL", "0"),
    ):
        await syncd.intrude(
            f"SAI_OBJECT_TYPE_PORT:{library.ports[port]}", [f"SAI_PORT_ATTR_{attribute}", value], "Sset"
        )
    found = await chip.read_back()
    [stray] = routes({"10.66.0.0/16": ToNextHop(1)})
    assert found.fib == outcome([EVERY_TABLE[-2], stray]).fib
    assert (found.ports, set(found.fabric_links)) == ({}, {0, 8})
    await program(chip, [stray._replace(value=None)])
    assert (await chip.read_back(), created(syncd)) == (outcome(EVERY_TABLE), before)
    assert syncd.silicon.setting("eth1", "PRIORITY_FLOW_CONTROL") == "8"


@pytest.mark.parametrize("board", [{}, {"system-ports": "added"}], ids=["reserved", "added"])
async def test_a_new_session_writes_nothing_and_ends_the_old_one(doubles, board):
    syncd, old = await programmed(doubles, board=board)
    before, chip = syncd.writes, await doubles.open(NCP)
    await program(chip, EVERY_TABLE)
    assert (await chip.read_back(), syncd.writes) == (outcome(EVERY_TABLE), before)
    with pytest.raises(ChipUnavailable):
        await old.apply([EVERY_TABLE[-1]._replace(value=None)])
    assert ways(syncd, "eth1", "10.99.0.1") == {way(NEIGHBOR)}


async def test_a_syncd_that_hangs_is_lost_and_its_late_work_is_kept(doubles):
    syncd, chip = await programmed(doubles, EVERY_TABLE[:-1], poll_s=0.3)
    chip.client.transport._timeout_s = 0.01
    syncd.answering.clear()
    with pytest.raises(ChipUnavailable, match="has not answered"):
        await chip.apply(EVERY_TABLE[-1:])
    chip.client.transport._timeout_s = 60
    syncd.answering.set()
    await back(chip)
    await program(chip, EVERY_TABLE[-1:])
    assert (await chip.read_back(), ways(syncd, "eth1", "10.99.0.1")) == (
        outcome(EVERY_TABLE),
        {way(NEIGHBOR)},
    )


async def test_a_stray_reply_costs_no_write(doubles):
    syncd, chip = await programmed(doubles)
    before = syncd.writes
    await syncd.redis.lpush(REPLIES, "SAI_STATUS_SUCCESS", "[]", "Sgetresponse")
    assert events.PortChanged("eth1", True) in await back(chip)
    assert (await chip.read_back(), syncd.writes) == (outcome(EVERY_TABLE), before)


async def test_a_syncd_that_someone_disabled_is_lost_at_once_and_found_after_its_restart(doubles):
    syncd, chip = await programmed(doubles)
    syncd.core.handle("x", "[]", "Sping")
    await syncd.flush()
    assert "asks to be restarted" in await loss(chip)
    syncd.fatal.clear()
    await syncd.restart(empty=False)
    await back(chip)
    assert await chip.read_back() == outcome(EVERY_TABLE)


async def test_a_syncd_that_cannot_replay_its_state_is_emptied_and_asked_to_restart(doubles, monkeypatch):
    monkeypatch.setattr("tests.ddcos.sdk.syncd.double.core.DISCOVERY_LIMIT", 8)
    syncd, chip = await programmed(doubles)
    await syncd.restart(empty=False)
    await eventually(lambda: not syncd.running)
    syncd.fatal.clear()
    await syncd.restart(empty=False)
    await back(chip)
    assert await chip.read_back() == Tables()


async def test_a_new_redis_is_a_blank_chip(doubles, tmp_path_factory):
    layout, socket = (await doubles.start(NCP)).layout, tmp_path_factory.mktemp("s") / "redis"
    doubles.url = lambda box: f"syncd://{socket}?board={doubles.folder}/{box}.yaml&poll=0.1"
    async with running_syncd(socket, layout):
        chip = await doubles.open(NCP)
        await program(chip, [identity(NCP)])
    await loss(chip)
    async with running_syncd(socket, layout) as syncd:
        await back(chip)
        assert await chip.read_back() == Tables()
        await program(chip, [identity(NCP)])
        assert syncd.silicon.switch_id == "0"


async def test_async_mode_is_named_and_gets_no_write(doubles):
    syncd = await doubles.start(NCP, sync=False)
    with pytest.raises(ChipUnavailable, match="-z redis_sync"):
        await (await doubles.open(NCP)).apply(EVERY_TABLE)
    with pytest.raises(ChipUnavailable, match="-z redis_sync"):
        await doubles.open(NCP)
    assert syncd.writes == 0


async def test_a_switch_of_another_program_is_left_alone(doubles):
    syncd = await doubles.start(NCP)
    fields = ["SAI_SWITCH_ATTR_INIT_SWITCH", "true", "SAI_SWITCH_ATTR_SWITCH_ID", "0"]
    await syncd.intrude("SAI_OBJECT_TYPE_SWITCH:oid:0x21000000000000", fields, "Screate")
    with pytest.raises(ChipUnavailable, match="stop orchagent"):
        await doubles.open(NCP)
    assert syncd.core.ops.total() == 1


async def test_a_missing_redis_or_syncd_is_named(doubles):
    await doubles.start(NCP)
    socket = doubles.folder / "alone"
    doubles.url = lambda box: f"syncd://{socket}?board={doubles.folder}/{box}.yaml"
    with pytest.raises(ChipUnavailable, match="that Redis is running"):
        await doubles.open(NCP)
    async with redis_server(socket):
        with pytest.raises(ChipUnavailable, match="no syncd is listening"):
            await doubles.open(NCP)


async def test_an_agent_raises_an_alarm_while_syncd_is_dead_then_reprograms_and_restarts_for_free(doubles):
    syncd, config = await doubles.start(NCP, ports=None), box_config(FABRIC, NCP)

    async def start():
        agent = Agent(await doubles.open(NCP), random.Random(1))
        await agent.start(config)
        await eventually(lambda: agent.tables().fib and not agent.busy)
        return agent

    def alarms():
        return {alarm.kind for alarm in agent.alarms()}

    agent = await start()
    before = created(syncd)
    await syncd.kill()
    await eventually(lambda: AlarmKind.CHIP_LOST in alarms())
    assert len(agent.links()) == 40
    await syncd.restart()
    await eventually(lambda: created(syncd) == before and not agent.busy)
    assert alarms().isdisjoint({AlarmKind.CHIP_LOST, AlarmKind.WRITE_FAILED}) and before["HOSTIF"] == 37
    agent.stop()
    writes, agent = syncd.writes, await start()
    agent.stop()
    assert syncd.writes == writes


async def test_a_call_that_outlasts_its_session_leaves_no_netdev_open(doubles):
    syncd, opened = await doubles.start(NCP), []

    def opener(name, mtu):
        opened.append(syncd.silicon.open_netdev(name, mtu))
        return opened[-1]

    chip = await connect(doubles.url(NCP, poll_s=600), opener)
    await program(chip, EVERY_TABLE)
    syncd.answering.clear()
    before, call = chip.client.transport.writes, asyncio.create_task(chip.apply([in_service(5)]))
    await eventually(lambda: chip.client.transport.writes > before)
    chip._end("closed")
    syncd.answering.set()
    await call
    await chip.close()
    assert {each.fileno() for each in opened} == {-1}
