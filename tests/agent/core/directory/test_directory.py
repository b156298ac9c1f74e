import asyncio
import itertools
import random

import msgspec
import pytest

from ddcos_agent.core.inband import wire
from ddcos_agent.core.paths import Route, route_part
from tests.agent.core.scenarios import Converged, both_modes, fabric, on_virtual_time
from tests.lab.chaos.scenario import owners_of


def static_routes(world, box, prefixes):
    port, parts = world.fabric.host_port(f"{box}:eth1"), {}
    for prefix in prefixes:
        parts.setdefault(route_part(prefix), []).append(
            Route("", prefix, port.system_port, str(port.ipv4.host))
        )
    return {part: tuple(routes) for part, routes in parts.items()}


def many_prefixes(count):
    dice = random.Random(0)
    return [f"172.{n >> 16}.{n >> 8 & 255}.{n & 255}/32" for n in dice.sample(range(1 << 24), count)]


def inband_payloads(world, box):
    """Everything that the box sends in-band from now on."""
    session, payloads = world.rack.chips[box].session, []
    send = session.send

    async def recording(packets):
        payloads.extend(packet.payload for packet in packets if type(packet).__name__ == "InbandMessage")
        await send(packets)

    session.send = recording
    return payloads


@both_modes
@on_virtual_time
async def test_large_record_travels_in_bounded_messages_and_then_only_its_changed_chunk(learning):
    async with Converged(fabric(ncps=2), learning=learning) as world:
        payloads, dice = inband_payloads(world, "ncp-1-2"), random.Random(1)
        world.rack.interference = lambda *_: [dice.random() / 10 for _ in range(dice.choice([0, 1, 1, 1, 2]))]
        routes = [
            route for part in static_routes(world, "ncp-1-2", many_prefixes(3000)).values() for route in part
        ]
        parts = {1: tuple(routes[:2900]), 2: tuple(routes[2900:])}
        await world.reconfigure("ncp-1-2", static_routes=parts)
        await asyncio.sleep(60)
        world.rack.interference = None
        await world.converge()
        assert all(owners_of(world, "ncp-1-1", route.prefix) == {"ncp-1-2"} for route in routes)
        assert 7000 < max(map(len, payloads)) <= wire.MAX_MESSAGE_BYTES
        payloads.clear()
        await world.reconfigure("ncp-1-2", static_routes={**parts, 2: parts[2][1:]})
        await world.converge()
        assert sum(map(len, payloads)) < 2000


@on_virtual_time
async def test_ncps_hosts_make_one_record_and_updates_go_out_at_most_once_a_second():
    async with Converged(fabric(ipv6=True)) as world:
        assert [(peer.sequence, peer.neighbors) for peer in world.agents["ncp-1-1"].peers()] == [(1, 72)] * 2
        times = []
        world.agents["ncp-1-1"].listen(lambda changes: changes.tables and times.append(world.now))
        for port in range(1, 31):
            world.rack.cut(f"ncp-1-2:eth{port}")
            await asyncio.sleep(0.1)
        await world.converge()
        assert len(times) > 2 and all(later - earlier > 0.999 for earlier, later in itertools.pairwise(times))


@both_modes
@on_virtual_time
async def test_ncp_that_restarts_with_amnesia_wins_and_its_old_messages_are_refused(learning):
    async with Converged(fabric(), learning=learning) as world:
        world.rack.interference = lambda _, source, __: [0, 20] if source == "ncp-1-2" else [0]
        for port in range(2, 6):
            world.rack.cut(f"ncp-1-2:eth{port}")
            await asyncio.sleep(1.1)
        world.rack.interference = None
        await world.power_off("ncp-1-2")
        for port in range(2, 6):
            world.rack.mend(f"ncp-1-2:eth{port}")
        await world.power_on("ncp-1-2")
        await asyncio.sleep(5)
        writes = world.writes()
        assert world.problems() == []
        await world.converge()
        assert world.writes() == writes and await world.reaches(destination="ncp-1-2:eth3")
        assert world.agents["ncp-1-1"].counters().refusals["unproven-incarnation"] >= 4


@on_virtual_time
async def test_hosts_learned_in_the_opposite_order_after_a_reload_keep_their_own_traffic():
    async with Converged(fabric(ncps=2)) as world:
        before = world.tables("ncp-1-1").neighbors.copy()
        await world.power_off("ncp-1-2")
        world.rack.cut("ncp-1-2:eth1")
        await world.power_on("ncp-1-2")
        await world.converge()
        world.rack.mend("ncp-1-2:eth1")
        await world.converge()
        assert world.tables("ncp-1-1").neighbors == before
        assert await world.reaches() and await world.reaches(destination="ncp-1-2:eth2")


@both_modes
@on_virtual_time
async def test_box_that_was_cut_off_for_long_brings_nothing_deleted_back(learning):
    async with Converged(fabric(), learning=learning) as world:
        await world.reconfigure("ncp-1-2", static_routes=static_routes(world, "ncp-1-2", ["10.99.0.0/24"]))
        await world.converge()
        for link in range(1, 9):
            world.rack.cut(f"ncp-1-3:fab{link}")
        await world.reconfigure("ncp-1-2", static_routes={})
        world.rack.cut("ncp-1-3:eth2")
        await asyncio.sleep(400)
        for link in range(1, 9):
            world.rack.mend(f"ncp-1-3:fab{link}")
        await world.converge()
        for ncp in ("ncp-1-1", "ncp-1-2", "ncp-1-3"):
            assert owners_of(world, ncp, "10.99.0.0/24") == set()
        assert await world.reaches(destination="ncp-1-3:eth1")


@on_virtual_time
async def test_split_fabric_forwards_in_each_half_and_merges_both_halves_changes():
    async with Converged(fabric(ncps=4, links=1)) as world:
        split = ["ncp-1-1:fab2", "ncp-1-2:fab2", "ncp-1-3:fab1", "ncp-1-4:fab1"]
        for end in split:
            world.rack.cut(end)
        for box in ("ncp-1-1", "ncp-1-3"):
            await world.reconfigure(box, static_routes=static_routes(world, box, ["10.99.0.0/24"]))
        await asyncio.sleep(200)
        assert await world.reaches() and await world.reaches("ncp-1-3:eth1", "ncp-1-4:eth1")
        for end in split:
            world.rack.mend(end)
        await world.converge()
        assert owners_of(world, "ncp-1-2", "10.99.0.0/24") == {"ncp-1-1", "ncp-1-3"}


@pytest.mark.parametrize("withdrawal_first", [False, True])
@on_virtual_time
async def test_address_moved_to_another_ncp_ends_the_same_in_either_order(withdrawal_first):
    async with Converged(fabric()) as world:
        old, new = (dict(world.configs[box].ports) for box in ("ncp-1-2", "ncp-1-3"))
        address, host = world.rack.host("ncp-1-2:eth1").address(4), world.rack.host("ncp-1-3:eth1")
        host.reconfigure(world.rack.host("ncp-1-2:eth1").config)
        new["eth1"] = msgspec.structs.replace(new["eth1"], addresses=old["eth1"].addresses)
        old["eth1"] = msgspec.structs.replace(old["eth1"], addresses=())
        (subnet,) = new["eth1"].addresses
        steps = [("ncp-1-3", new), ("ncp-1-2", old)]
        for box, ports in steps[::-1] if withdrawal_first else steps:
            await world.reconfigure(box, ports=ports)
            await world.settle()
            first, *others = (owners_of(world, f"ncp-1-{n}", subnet) for n in (1, 2, 3))
            assert others == [first, first]
        assert first == {"ncp-1-3"} and await world.reaches(destination=address)


@on_virtual_time
async def test_route_survives_a_restart_and_the_clean_up_and_adding_it_again_changes_nothing():
    async with Converged(fabric(routes=[{"prefix": "10.99.0.0/24", "via": "ncp-1-2:eth1"}])) as world:
        writes = world.writes()
        for box in ("ncp-1-1", "ncp-1-2"):
            await world.restart(box)
        await asyncio.sleep(400)
        await world.reconfigure("ncp-1-2", static_routes=static_routes(world, "ncp-1-2", ["10.99.0.0/24"]))
        await world.converge()
        assert world.writes() == writes and await world.reaches(destination="10.99.0.7")


@on_virtual_time
async def test_full_table_raises_an_alarm_keeps_its_entries_and_recovers():
    async with Converged(fabric()) as world:
        admission = world.rack.chips["ncp-1-1"].admission
        admission.used["routes"] = world.agents["ncp-1-1"].description.limits.routes
        await world.reconfigure("ncp-1-2", static_routes=static_routes(world, "ncp-1-2", ["10.99.0.0/24"]))
        await world.settle()
        assert set(world.alarms()) == {("table-full", "ncp-1-1")} and await world.reaches()
        admission.used["routes"] -= 1
        await asyncio.sleep(5)
        assert world.alarms() == {} and world.problems() == []
