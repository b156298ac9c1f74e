"""Fifteen ways in which a fabric with no centre can fail. The chips and the frames are the judges."""

import asyncio
import dataclasses
import itertools
import random

import msgspec

from ddcos.sdk.events import InbandMessage
from ddcos.sdk.tables import Table
from ddcos_agent.core.config import FabricKey
from ddcos_agent.core.fabric.loss_search import MOST_PROBES
from ddcos_agent.core.fabric.probes import is_probe
from ddcos_agent.core.inband.wire import SYNC, Keyring
from ddcos_lab.chaos import invariants
from ddcos_lab.hardware.faults import Grey
from tests.lab.chaos.scenario import (
    LONG_S,
    alarms,
    block,
    converged,
    cut,
    delivered,
    links,
    mend,
    move_counters_to_their_wrap,
    owners_of,
    scenario,
    set_port,
    static_routes,
)

A, B, C, D = (f"ncp-1-{n}" for n in range(1, 5))
A1, B1, C1, D1 = (f"{ncp}:eth1" for ncp in (A, B, C, D))
TO_FIRST_NCF, TO_SECOND_NCF = range(1, 21), range(21, 41)
PREFIX = "192.0.2.0/24"


def address(world, end):
    return str(world.fabric.host_port(end).ipv4.host)


def received(world, flow):
    hosts = (world.rack.host(port.endpoint) for port in world.fabric.all_host_ports())
    return sum(host.arrivals[flow.key].packets for host in hosts if flow.key in host.arrivals)


def drops(world, box):
    return world.rack.chips[box].read_counters().drops


@scenario()
async def test_restart_with_amnesia_wins_over_its_own_late_messages(world):
    world.rack.interference = lambda kind, source, _: [0, 20] if (kind, source) == ("inband", B) else [0]
    for count in range(1, 6):
        await world.reconfigure(B, static_routes=static_routes(world, B, [PREFIX, f"198.51.{count}.0/24"]))
        await asyncio.sleep(1.1)
    assert owners_of(world, A, PREFIX) == {B}
    world.rack.interference = None
    await world.power_off(B)
    await world.reconfigure(B, static_routes={})
    await world.power_on(B)
    await asyncio.sleep(6)
    for _ in range(300):
        assert owners_of(world, A, PREFIX) == set()
        await asyncio.sleep(0.1)
    await converged(world)


@scenario()
async def test_split_brain_halves_keep_forwarding_and_heal_to_one_state(world):
    divide = [end for ncp in (A, B) for end in links(ncp, TO_SECOND_NCF)]
    divide += [end for ncp in (C, D) for end in links(ncp, TO_FIRST_NCF)]
    cut(world, divide)
    for ncp in (A, C):
        await world.reconfigure(ncp, static_routes=static_routes(world, ncp, [PREFIX]))
    await converged(world, LONG_S)
    assert [await delivered(world, *pair) for pair in ((A1, B1), (C1, D1), (A1, C1))] == [40, 40, 0]
    assert (owners_of(world, B, PREFIX), owners_of(world, D, PREFIX)) == ({A}, {C})
    mend(world, divide)
    await converged(world, 15)
    assert all(owners_of(world, ncp, PREFIX) == {A, C} for ncp in (A, B, C, D))
    ids = [port.id for block in world.rack.chips[A].tables.system_ports.values() for port in block]
    assert len(ids) == len(set(ids)) == 144


@scenario()
async def test_a_common_friend_is_never_taken_for_a_data_path(world):
    cut(world, links(A, TO_SECOND_NCF) + links(B, TO_FIRST_NCF))
    await converged(world)
    assert world.sprays(A, B) == world.sprays(B, A) == set()
    assert await asyncio.gather(*(delivered(world, *pair) for pair in ((A1, B1), (A1, C1), (B1, C1)))) == [
        0,
        40,
        40,
    ]
    assert drops(world, A)["unreachable"] == 40


@scenario()
async def test_an_agent_dies_after_each_write_while_the_hardware_forwards(world):
    for box, writes in itertools.product((A, "ncf-1-1"), range(5)):
        pinging = asyncio.create_task(world.rack.ping(A1, B1, count=100, size=4000, interval_s=0.05))
        await asyncio.sleep(0.01)
        chip = world.rack.chips[box]
        chip.faults.stop_after(writes)
        world.rack.cut(f"{A}:fab1")
        await asyncio.sleep(0.02)
        await world.stop_agent(box)
        chip.faults.stop_after(None)
        world.rack.cut(f"{A}:fab2")
        await asyncio.sleep(1)
        before, written = chip.tables.copy(), chip.writes
        await world.start_agent(box)
        await converged(world)
        changed = sum(
            before[table].get(key) != chip.tables[table].get(key)
            for table in Table
            for key in {*before[table], *chip.tables[table]}
        )
        assert chip.writes - written == changed > 0
        assert (await pinging).received == 100
        mend(world, links(A, (1, 2)))
        await converged(world, 60)


@scenario()
async def test_an_agent_that_stays_away_is_dropped_after_the_grace_time(world):
    await world.stop_agent(B)
    await asyncio.sleep(world.configs[A].timers.grace_s - 15)
    assert await delivered(world, A1, B1) == 40
    await converged(world, LONG_S)
    assert block(world, A, Table.NEIGHBORS, B) == ()
    await world.start_agent(B)
    await converged(world, 15)
    assert await delivered(world, A1, B1) == 40


@scenario()
async def test_the_dead_come_back_and_nothing_deleted_returns(world):
    await world.reconfigure(B, static_routes=static_routes(world, B, [PREFIX]))
    await converged(world)
    cut(world, links(A, range(1, 41)))
    for old, new in ((B, C), (C, D)):
        await world.reconfigure(old, static_routes={})
        await world.reconfigure(new, static_routes=static_routes(world, new, [PREFIX]))
        await asyncio.sleep(30)
    await asyncio.sleep(3 * LONG_S)
    mend(world, links(A, range(1, 41)))
    await converged(world, 15)
    assert [owners_of(world, ncp, PREFIX) for ncp in (A, B, C, D)] == [{D}] * 4


@scenario()
async def test_a_one_way_link_is_given_up_by_both_ends(world):
    world.rack.fail_one_way(f"{A}:fab1")
    world.rack.fail_one_way("ncf-1-1:fab2")
    await converged(world, 1)
    assert world.sprays(A, B).isdisjoint({0, 1}) and world.sprays("ncf-1-1", A).isdisjoint({0, 1})
    assert await delivered(world, A1, B1) == 40


@scenario()
async def test_a_rx_silent_box_harms_no_other_and_causes_no_endless_updates(world):
    for end in links(A, range(1, 41)):
        world.rack.fail_one_way(world.rack.far_end(end))
    await converged(world, LONG_S)
    assert world.sprays(B, A) == set()
    assert await delivered(world, B1, C1) == 40
    assert await invariants.check_quiet(world) == []


@scenario("features")
async def test_a_grey_ncf_is_named_and_isolated_but_not_below_the_floor(world):
    ends = f"{A}:eth20", f"{B}:eth20"

    async def traffic():
        return (await world.rack.ping(*ends, count=600, size=9000, interval_s=0.05)).received

    world.rack.chips["ncf-1-1"].faults.grey = Grey(corrupt=0.05)
    pinging = asyncio.create_task(traffic())
    await asyncio.sleep(8)
    assert any("ncf-1-1" in alarm.text for alarm in alarms(world, "link-errors"))
    assert world.sprays(A, B) < set(range(40))
    assert await pinging < 600
    for ncf in ("ncf-1-2", "ncf-1-3"):
        world.rack.chips[ncf].faults.grey = Grey(corrupt=0.05)
    pinging = asyncio.create_task(traffic())
    while not pinging.done():
        assert world.rack.chips[A].in_service.bit_count() >= 28
        await asyncio.sleep(0.25)
    await asyncio.sleep(1)
    assert world.rack.ledger().queued == 0


@scenario()
async def test_an_ncf_lost_in_mid_spray_with_credits_in_flight_blocks_no_queue(world):
    chance = random.Random(1)
    world.rack.interference = lambda kind, *_: (
        chance.choice([[0], [0, 1e-5], [1e-4]]) if kind == "credit" else [0]
    )
    flows = [world.rack.host(end).send_flow(address(world, D1), 400) for end in (A1, B1, C1)]
    await asyncio.sleep(30e-6)
    await world.power_off("ncf-1-1")
    await converged(world, 2)
    assert 0.8 * 1200 < sum(received(world, flow) for flow in flows) <= 1200
    world.rack.host(A1).send_flow(address(world, D1), 400)
    await asyncio.sleep(20e-6)
    await world.power_off(D)
    await world.power_on(D)
    await converged(world, 15)
    assert world.rack.ledger().queued == 0
    flow = world.rack.host(A1).send_flow(address(world, D1), 400)
    await asyncio.sleep(0.01)
    assert received(world, flow) == 400


@scenario(modes=["programmed"])
async def test_lopsided_capacity_slows_only_the_traffic_to_the_weak_ncp(world):
    cut(world, links(D, [*range(3, 21), *range(23, 41)]))
    await converged(world)
    senders = [f"{ncp}:eth{n}" for ncp in (A, B, C) for n in range(1, 5)]
    flows = [
        world.rack.host(end).send_flow(address(world, f"{D}:eth{n}"), 1000)
        for n, end in enumerate(senders, 1)
    ]
    bystander = world.rack.host(f"{A}:eth20").send_flow(address(world, f"{B}:eth20"), 1000)
    window_s = 150e-6
    await asyncio.sleep(window_s)
    gbps = [received(world, flow) * 4096 * 8 / window_s / 1e9 for flow in (bystander, *flows)]
    assert gbps[0] > 180
    assert 0.8 * 800 < sum(gbps[1:]) <= 800
    await asyncio.sleep(0.01)
    assert [received(world, flow) for flow in flows] == [1000] * 12


@scenario()
async def test_flapping_at_any_period_is_damped_and_the_link_returns(world):
    end = f"{A}:fab1"
    for period_s in (0.0009, 0.001, 0.0011, 0.19, 0.2, 0.21, 0.9, 1.0, 1.1, 9.9, 10.0, 10.1):
        writes, started = world.writes(), world.now
        for _ in range(12):
            world.rack.cut(end)
            assert not world.rack.chips[A].in_service & 1
            await asyncio.sleep(period_s)
            world.rack.mend(end)
            await asyncio.sleep(period_s)
        await converged(world)
        assert 0 in world.sprays(A, B)
        assert world.writes() - writes <= 20 * min(24, 2 + world.now - started)
        await asyncio.sleep(LONG_S)


@scenario("two-stage")
async def test_whole_fabric_power_on_under_load_in_any_order_with_a_stalled_agent(world):
    names = list(world.configs)
    chance = random.Random(11)
    for name in names:
        await world.power_off(name)
    world.rack.interference = lambda *_: [] if chance.random() < 0.2 else [chance.uniform(0, 0.3)]
    before = world.rack.messages.total()
    pinging = asyncio.create_task(world.rack.ping(A1, "ncp-2-1:eth1", count=2000, size=4000, interval_s=0.01))
    for name in chance.sample(names, len(names)):
        await world.power_on(name)
        await asyncio.sleep(chance.uniform(0, 0.3))
    await pinging
    world.rack.interference = None
    await converged(world, 15)
    # Where chips learn reachability, NCPs rightly search for the loss.
    probes = 4 * MOST_PROBES * len(world.fabric.topology.ncps) if world.learning else 0
    assert world.rack.messages.total() - before < 10 * world.fabric.topology.cable_count + probes

    # The whole process stops for longer than the grace time; on waking, nobody may act on stale timers.
    writes = world.writes()
    asyncio.get_running_loop().stall(LONG_S)
    await converged(world, 30)
    assert world.writes() == writes


@scenario()
async def test_wrong_cables_carry_no_data_and_the_alarm_names_both_ends(world):
    wrong = [
        (f"{A}:fab1", f"{B}:fab1"),
        (f"{C}:fab1", f"{C}:fab2"),
        (f"{D}:fab1", "ncf-1-2:fab61"),
        (f"{D}:fab21", "ncf-1-1:fab61"),
    ]
    for pair in wrong:
        world.rack.plug(*pair)
    await converged(world, 1)
    texts = [alarm.text for alarm in alarms(world, "miscabled")]
    for near, far in wrong:
        assert any(near in text and far in text for text in texts), (near, far, texts)
    for source, destination in itertools.permutations((A1, B1, C1, D1), 2):
        result = await world.rack.ping(source, destination, count=40, size=4000)
        assert result.received == 40
        assert not result.cells.get("fab1")


@scenario()
async def test_a_duplicate_identity_leaves_the_established_box_working(world):
    await world.power_off(D)
    world.configs[D] = world.configs[A]
    await world.power_on(D)
    await asyncio.sleep(LONG_S)
    assert world.rack.chips[D].in_service == 0
    assert await delivered(world, B1, A1) == 40
    assert any(A in alarm.text and "ncf-1-1:fab61" in alarm.text for alarm in alarms(world, "duplicate-id"))
    writes = world.writes()
    await asyncio.sleep(LONG_S)
    assert world.writes() == writes


@scenario()
async def test_a_box_with_another_fabrics_key_gets_no_data(world):
    await world.power_off(D)
    world.configs[D] = dataclasses.replace(world.configs[D], keys=(FabricKey(1, b"another fabric's key"),))
    await world.power_on(D)
    await asyncio.sleep(LONG_S)
    assert block(world, A, Table.NEIGHBORS, D) == block(world, D, Table.SYSTEM_PORTS, A) == ()
    assert (await delivered(world, A1, D1), await delivered(world, A1, B1)) == (0, 40)
    assert any(D in alarm.text and alarm.far_box for alarm in alarms(world, "wrong-key"))


@scenario()
async def test_a_change_that_dies_halfway_leaves_the_old_configuration_whole(world):
    """No box drives a commit for another, so what remains is each box's own all-or-nothing change."""
    chip, old = world.rack.chips[A], world.configs[A]
    before = chip.tables.copy()
    ports = {name: msgspec.structs.replace(port, mtu=1500) for name, port in old.ports.items()}
    chip.faults.fail_write(after=10, count=100)
    assert not await world.reconfigure(A, ports=ports)
    chip.faults.fail_write(0, 0)
    await converged(world, 10)
    assert chip.tables == before


@scenario("two-stage")
async def test_stall_and_release_in_any_order_as_counters_wrap_ends_in_the_same_tables(world):
    chance = random.Random(14)
    sessions = move_counters_to_their_wrap(world, chance)
    healthy = {name: dict(chip.reachability()) for name, chip in world.rack.chips.items()}
    world.rack.interference = lambda *_: [chance.uniform(0, 8) for _ in range(chance.randint(1, 2))]
    ends = chance.sample([str(cable.lower) for cable in world.fabric.topology.cables()], 40)
    for step in (world.rack.cut, world.rack.mend):
        for end in chance.sample(ends, len(ends)):
            step(end)
            await asyncio.sleep(0.1)
    # The last update is lost outright, and nothing happens afterwards to prompt its repair.
    world.rack.interference = lambda *_: []
    await set_port(world, B, "eth9", mtu=4000)
    await asyncio.sleep(45)
    assert 4000 not in {port.mtu for port in block(world, A, Table.SYSTEM_PORTS, B)}
    world.rack.interference = None
    await converged(world, 75)
    assert {name: dict(chip.reachability()) for name, chip in world.rack.chips.items()} == healthy
    assert all(session.sent < 1000 for session in sessions)


@scenario()
async def test_a_poison_record_is_refused_and_its_origin_can_supersede_it(world):
    """No record is relayed, so poison reaches only the boxes that its owner sends it to."""
    keyring = Keyring(world.configs[B].keys)
    chip = world.chips[B]
    send = chip.send
    poisons = [
        {"manifest": b"odd"},
        {"manifest": bytes(4096)},
        {"version": 2**64 - 1},
        {"sequence": 2**64 - 1},
        {"sequence": 2**62},
    ]
    for number, poison in enumerate(poisons):

        async def poisoned(packets, poison=poison):
            for index, packet in enumerate(packets):
                if isinstance(packet, InbandMessage) and not is_probe(packet):
                    sync = msgspec.structs.replace(keyring.open(packet.payload, SYNC), **poison)
                    packets[index] = InbandMessage(packet.switch_id, keyring.seal(sync))
            await send(packets)

        chip.send = poisoned
        await set_port(world, B, "eth9", mtu=5000 - number)
        await asyncio.sleep(5)
        assert await delivered(world, A1, B1) == 40
        chip.send = send
        await set_port(world, B, "eth9", mtu=4000 - number)
        await converged(world, 75)
    assert {"malformed-record", "oversized-record"} <= world.agents[A].counters().refusals.keys()


@scenario(modes=["programmed"])
async def test_more_routes_than_a_table_holds_raise_an_alarm_and_keep_what_is_there(world):
    chip = world.rack.chips[A]
    chip.admission.limits = msgspec.structs.replace(chip.admission.limits, routes=160)
    prefixes = [f"172.16.{n}.0/24" for n in range(100)]
    await world.reconfigure(B, static_routes=static_routes(world, B, prefixes))
    await asyncio.sleep(30)
    assert [alarm.resource for alarm in alarms(world, "table-full")] == [A]
    assert await delivered(world, A1, B1) == 40
    await world.reconfigure(B, static_routes={})
    await converged(world, 10)
    assert alarms(world, "table-full") == []
