import asyncio
from collections import Counter

from msgspec.structs import replace

from ddcos.sdk.tables import Table
from tests.agent.core.routing.routed import (
    A,
    B,
    C,
    D,
    add_routes,
    exits,
    learn,
    next_hop,
    own_routes,
    slash_24s,
    writes_to,
)
from tests.lab.chaos.scenario import alarms, scenario

LEFT, RIGHT, THIRD = f"{C}:eth36", f"{D}:eth36", f"{B}:eth36"
one_mode = scenario(modes=("learning",))


def everywhere(world, address):
    found = [exits(world, box, address) for box in (A, B, C, D)]
    assert all(each == found[0] for each in found)
    return found[0]


def reasons(world, prefix):
    return [(each.active, each.reason) for each in world.agents[A].routes(prefix=prefix)]


@scenario()
async def test_a_route_with_no_live_next_hop_gives_way_to_a_shorter_one(world):
    await add_routes(world, LEFT, "172.20.0.0/16")
    await add_routes(world, RIGHT, "172.20.5.0/24")
    await world.settle()
    assert everywhere(world, "172.20.5.9") == {RIGHT}
    world.rack.cut(RIGHT)
    await asyncio.sleep(0.001)
    assert everywhere(world, "172.20.5.9") == {LEFT}
    assert reasons(world, "172.20.5.0/24") == [(False, "its next hop is down")]
    world.rack.mend(RIGHT)
    await asyncio.sleep(2)
    assert everywhere(world, "172.20.5.9") == {RIGHT}


@one_mode
async def test_a_static_route_beats_bgp_until_it_dies(world):
    await add_routes(world, LEFT, "11.0.0.0/24")
    learn(world, RIGHT, ["11.0.0.0/24"])
    await world.settle()
    assert everywhere(world, "11.0.0.1") == {LEFT}
    assert reasons(world, "11.0.0.0/24") == [
        (True, "static comes before BGP"),
        (False, "lost: static comes before BGP"),
    ]
    world.rack.cut(LEFT)
    await world.settle()
    assert everywhere(world, "11.0.0.1") == {RIGHT}


@one_mode
async def test_every_ncp_ranks_bgp_routes_alike(world):
    for left, right, winners, reason in (
        ((200, 9, 2, 9), (100, 1, 0, 0), {LEFT}, "higher local preference"),
        ((100, 3, 0, 0), (100, 2, 2, 9), {RIGHT}, "shorter AS path"),
        ((100, 2, 0, 9), (100, 2, 1, 0), {LEFT}, "lower origin"),
        ((100, 2, 0, 9), (100, 2, 0, 8), {RIGHT}, "lower MED"),
        ((100, 2, 0, 9), (100, 2, 0, 9), {LEFT, RIGHT}, "one of 2 equal routes"),
    ):
        learn(world, LEFT, ["11.0.0.0/24"], left)
        learn(world, RIGHT, ["11.0.0.0/24"], right)
        await world.settle()
        assert everywhere(world, "11.0.0.1") == winners
        assert reasons(world, "11.0.0.0/24")[0] == (True, reason)


@one_mode
async def test_a_drop_route_holds_a_prefix_whose_next_hop_is_dead(world):
    await add_routes(world, LEFT, "0.0.0.0/0")
    await add_routes(world, RIGHT, "172.20.5.0/24")
    await add_routes(world, THIRD, "172.20.5.0/24", drop=True)
    await world.settle()
    assert everywhere(world, "172.20.5.9") == {RIGHT}
    world.rack.cut(RIGHT)
    await world.settle()
    assert everywhere(world, "172.20.5.9") == set()


@one_mode
async def test_no_learned_route_takes_a_hosts_traffic(world):
    host = next_hop(world, f"{A}:eth2").address
    learn(world, LEFT, [f"{host}/32", "0.0.0.0/0", "192.0.2.7/32", "192.0.2.128/25"])
    await world.settle()
    assert everywhere(world, host) == {f"{A}:eth2"}
    assert reasons(world, f"{host}/32") == [(False, "it lies inside a subnet of the fabric")]
    ports = world.configs[B].ports
    for addresses, exit in ((("192.0.2.1/24",), f"{B}:eth1"), (ports["eth1"].addresses, LEFT)):
        await world.reconfigure(B, ports={**ports, "eth1": replace(ports["eth1"], addresses=addresses)})
        await world.settle()
        assert everywhere(world, "192.0.2.7") == everywhere(world, "192.0.2.200") == {exit}


@scenario()
async def test_a_lost_next_hop_rewrites_no_route(world):
    learn(world, LEFT, slash_24s(2000))
    learn(world, RIGHT, slash_24s(1000), rank=(100, 1, 0, 0))
    learn(world, THIRD, slash_24s(2000), rank=(100, 5, 0, 0))
    await world.settle()
    assert len(world.rack.chips[A].tables.next_hop_groups) == 2
    written = writes_to(world, A)
    world.rack.cut(LEFT)
    await asyncio.sleep(0.001)
    assert (everywhere(world, "11.0.0.1"), everywhere(world, "11.7.0.1")) == ({RIGHT}, {THIRD})
    await world.settle()
    assert Counter(written) == {Table.NEXT_HOP_GROUPS: 2, Table.NEXT_HOPS: 2, Table.NEIGHBORS: 1}


@one_mode
async def test_one_more_route_is_one_write(world):
    learn(world, LEFT, slash_24s(2000))
    await world.settle()
    written = writes_to(world, A)
    learn(world, LEFT, slash_24s(2001))
    await world.settle()
    assert written == [Table.FIB]


def limit(world, **limits):
    for box in (A, B, C, D):
        admission = world.rack.chips[box].admission
        admission.limits = replace(admission.limits, **limits)
        describe = world.rack.chips[box].describe
        assert describe().limits == admission.limits


async def restart_all(world):
    for box in (A, B, C, D):
        await world.stop_agent(box)
        await world.start_agent(box)
    await world.settle()


@one_mode
async def test_routes_beyond_the_chips_groups_use_one_next_hop_until_a_group_is_free(world):
    limit(world, ecmp_groups=1)
    await restart_all(world)
    for end in (LEFT, RIGHT):
        await add_routes(world, end, "172.20.0.0/24")
    await world.settle()
    for end in (f"{B}:eth1", f"{B}:eth2"):
        await add_routes(world, end, "172.21.0.0/24")
    await world.settle()
    assert everywhere(world, "172.20.0.1") == {LEFT, RIGHT}
    assert len(exits(world, A, "172.21.0.1")) == 1
    assert ["next-hop groups" in alarm.text for alarm in alarms(world, "table-full")] == [True] * 4
    await world.reconfigure(C, static_routes={})
    await world.settle()
    assert everywhere(world, "172.21.0.1") == {f"{B}:eth1", f"{B}:eth2"}
    assert alarms(world, "table-full") == []


@one_mode
async def test_learned_routes_leave_room_for_configured_ones(world):
    limit(world, routes=1024)
    await restart_all(world)
    learn(world, LEFT, slash_24s(2048))
    await world.settle()
    assert len(alarms(world, "table-full")) == 4
    assert await add_routes(world, RIGHT, *(f"172.20.{number}.0/24" for number in range(20)))
    await world.settle()
    assert (everywhere(world, "11.0.0.1"), everywhere(world, "172.20.19.1")) == ({LEFT}, {RIGHT})


@one_mode
async def test_peers_never_hear_of_routes_that_the_chip_refused(world):
    admission = world.rack.chips[C].admission
    admission.limits = replace(admission.limits, routes=admission.used["routes"])
    written = writes_to(world, A)
    assert not await add_routes(world, LEFT, "172.20.0.0/24")
    await world.settle()
    assert Table.FIB not in written


@scenario()
async def test_a_restart_keeps_hidden_backups_and_writes_nothing(world):
    await add_routes(world, LEFT, "11.0.0.0/24", "0.0.0.0/0")
    await add_routes(world, THIRD, "172.16.0.0/12", drop=True)
    learn(world, RIGHT, slash_24s(300))
    await world.settle()
    writes = world.writes()
    for box in (A, B, C):
        await world.stop_agent(box)
        await asyncio.sleep(30)
        await world.start_agent(box)
        await world.settle()
    assert world.writes() == writes


@scenario()
async def test_a_restarted_agent_keeps_the_routes_of_one_that_is_away(world):
    await add_routes(world, LEFT, "11.0.0.0/24", "12.0.0.0/24")
    await add_routes(world, RIGHT, "11.0.0.0/24")
    learn(world, THIRD, ["12.0.0.0/24"])
    await world.settle()
    writes = world.writes()
    await world.stop_agent(C)
    await world.stop_agent(A)
    await world.start_agent(A)
    await asyncio.sleep(20)
    assert (everywhere(world, "11.0.0.1"), everywhere(world, "12.0.0.1")) == ({LEFT, RIGHT}, {LEFT})
    assert world.writes() == writes
    world.rack.cut(RIGHT)
    await asyncio.sleep(0.001)
    assert exits(world, A, "11.0.0.1") == {LEFT}


@one_mode
async def test_learned_routes_stand_while_their_ncp_learns_them_again(world):
    learn(world, LEFT, slash_24s(300))
    await world.settle()
    await world.stop_agent(C)
    await world.start_agent(C)
    own_routes(world, C).learning = True
    await asyncio.sleep(20)
    assert everywhere(world, "11.1.0.1") == {LEFT}
    learn(world, LEFT, slash_24s(256))
    own_routes(world, C).learning = False
    await world.settle()
    assert (everywhere(world, "11.0.0.1"), everywhere(world, "11.1.0.1")) == ({LEFT}, None)


@scenario()
async def test_a_learned_ipv6_host_route_reaches_every_chip(world):
    learn(world, LEFT, ["2001:db8::7/128"])
    await world.settle()
    assert exits(world, A, "2001:db8::7") == {LEFT}
