"""Modelled peers, real agents and virtual time. Routes are judged by the pings that they carry."""

import asyncio
from dataclasses import replace

import pytest

from ddcos.packets import bgp
from ddcos_lab.hardware.hosts.ping import Exits, ping
from ddcos_lab.peering.peer import as_prefix, made_up_prefixes
from tests.agent.core.scenarios import Converged, both_modes, fabric, on_virtual_time

FIRST, SECOND, HOST = "ncp-1-1:eth36", "ncp-1-2:eth36", "ncp-1-3:eth1"
POOL, OUTSIDE, TARGET = "10.64.0.0/14", as_prefix("198.51.100.0/24"), "198.51.100.7"
DOWN = "bgp-down"


def border(learning=False, ipv6=False, **settings):
    peer = {"asn": 65100, "import": ["0.0.0.0/0", *["::/0"] * ipv6], "announce": [POOL]} | settings
    peers = [{"port": port, **peer} for port in (FIRST, SECOND)]
    return Converged(fabric(ipv6=ipv6, bgp={"asn": 65000, "peers": peers}), learning=learning)


async def exits(world, address=TARGET):
    """The border ports by which an answered ping leaves."""
    wires = {world.rack.host(port).wire: port for port in (FIRST, SECOND)}
    watched = Exits(list(wires))
    answered = (await ping(world.rack.host(HOST), address, timeout_s=0.05, exits=watched)).received
    return [wires[wire] for wire in watched.requests if answered]


def session(world, port=FIRST):
    return world.agents[port.partition(":")[0]].bgp_sessions()[0]


async def preferring_first(world):
    world.peer(FIRST).announce([OUTSIDE])
    world.peer(SECOND).announce([OUTSIDE], bgp.PathAttributes((65100, 65100)))
    await world.settle()
    assert await exits(world) == [FIRST]
    return world.peer(FIRST)


async def change_peer(world, **changes):
    old = world.configs["ncp-1-1"].bgp
    assert await world.reconfigure("ncp-1-1", bgp=replace(old, peers=(replace(old.peers[0], **changes),)))
    await world.settle()


@on_virtual_time
async def test_a_withdrawn_route_gives_way_to_another_borders():
    async with border() as world:
        (await preferring_first(world)).withdraw()
        await world.settle()
        assert await exits(world) == [SECOND]


@on_virtual_time
async def test_ipv6_routes_come_by_a_session_of_their_own():
    async with border(ipv6=True) as world:
        world.peer(SECOND, 6).announce([as_prefix("2001:db8::/32")])
        await world.settle()
        assert await exits(world, "2001:db8::5") == [SECOND]


@on_virtual_time
async def test_only_what_is_listed_is_imported_and_a_new_list_acts_at_once():
    async with border(**{"import": ["11.0.1.0/24"]}) as world:
        world.peer(FIRST).announce(made_up_prefixes(3))
        await world.settle()
        assert (session(world).received, session(world).accepted, await exits(world, "11.0.2.1")) == (
            3,
            1,
            [],
        )
        await change_peer(world, imports=("11.0.2.0/23",))
        assert (await exits(world, "11.0.1.1"), await exits(world, "11.0.2.1")) == ([], [FIRST])


@on_virtual_time
async def test_no_route_takes_the_fabrics_own_addresses():
    async with border() as world:
        host = world.rack.host("ncp-1-2:eth1").address(4)
        world.peer(FIRST).announce(
            map(as_prefix, (f"{host}/32", "10.67.0.0/16", "198.19.240.0/24", "0.0.0.0/0"))
        )
        await world.settle()
        assert (session(world).accepted, await exits(world, "10.67.0.1")) == (1, [])
        assert await world.reaches(HOST, "ncp-1-2:eth1")


@on_virtual_time
async def test_a_peer_hears_only_what_is_listed_and_only_while_the_fabric_is_usable():
    async with border() as world:
        await preferring_first(world)
        peer, links = world.peer(SECOND), [f"ncp-1-2:fab{number}" for number in range(1, 9)]
        assert list(peer.heard) == [as_prefix(POOL)]
        for change, heard in ((world.rack.cut, 0), (world.rack.mend, 1)):
            for link in links:
                change(link)
            await world.settle()
            assert len(peer.heard) == heard


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", "rubbish"),
        (b"".join(bgp.announcements(made_up_prefixes(10), bgp.PathAttributes((1,)), bytes(4))), "of 10"),
    ],
    ids=["rubbish", "too much"],
)
@on_virtual_time
async def test_a_bad_peer_loses_its_own_session_for_a_while(sent, reason):
    async with border(**{"max-prefixes": 10}) as world:
        (await preferring_first(world)).send(sent)
        await world.settle()
        assert reason in world.alarms()[DOWN, FIRST].text
        assert (list(world.alarms()), await exits(world)) == ([(DOWN, FIRST)], [SECOND])
        await asyncio.sleep(8)
        assert await exits(world) == [FIRST]
        assert list(world.alarms()) == [(DOWN, FIRST)], "it may yet do the same again"
        await asyncio.sleep(5)
        assert world.alarms() == {}


@on_virtual_time
async def test_a_cut_peer_leaves_the_groups_before_any_route_is_rewritten():
    async with border() as world:
        for port in (FIRST, SECOND):
            world.peer(port).announce([OUTSIDE])
        await world.settle()
        fib = dict(world.tables("ncp-1-3").fib)
        world.rack.cut(FIRST)
        await asyncio.sleep(0.5)
        assert (await exits(world), world.tables("ncp-1-3").fib) == ([SECOND], fib)


@on_virtual_time
async def test_a_peer_that_never_comes_is_an_alarm():
    async with border() as world:
        world.peer(FIRST)
        await asyncio.sleep(10)
        assert list(world.alarms()) == [(DOWN, SECOND)]


@on_virtual_time
async def test_a_peer_returns_with_its_routes_after_a_flap_a_cut_and_a_power_cut():
    async with border() as world:
        peer = await preferring_first(world)
        peer.flap(5)
        await asyncio.sleep(3)
        assert await exits(world) == [SECOND]
        await world.settle()
        world.rack.cut(FIRST)
        await world.settle()
        assert (session(world).drops, session(world).received, await exits(world)) == (2, 0, [SECOND])
        world.rack.mend(FIRST)
        await world.power_off("ncp-1-1")
        await world.power_on("ncp-1-1")
        await asyncio.sleep(5)
        assert await exits(world) == [FIRST]


@both_modes
@on_virtual_time
async def test_a_restart_loses_no_frame_and_no_announcement(learning):
    async with border(learning) as world:
        peer = world.peer(FIRST)
        peer.announce([OUTSIDE])
        await world.settle()
        pings = world.steady_ping(8, HOST, TARGET)
        await world.stop_agent("ncp-1-1")
        await asyncio.sleep(2)
        await world.start_agent("ncp-1-1")
        while not pings.done():
            assert peer.heard
            await asyncio.sleep(0.002)
        assert (pings.result(), session(world).accepted) == (True, 1)


@on_virtual_time
async def test_the_restart_of_a_border_that_is_only_a_backup_writes_nothing():
    async with border() as world:
        await preferring_first(world)
        writes = world.writes()
        await world.restart("ncp-1-2")
        await asyncio.sleep(10)
        assert world.writes() == writes


@pytest.mark.parametrize("leave", ["withdraw", "stop"])
@on_virtual_time
async def test_a_route_that_went_while_the_agent_was_away_does_not_stay(leave):
    async with border() as world:
        peer = await preferring_first(world)
        await world.stop_agent("ncp-1-1")
        getattr(peer, leave)()
        await world.start_agent("ncp-1-1")
        await world.settle()
        assert await exits(world) == [SECOND]


@both_modes
@on_virtual_time
async def test_a_drain_warns_then_withdraws_then_leaves_the_fabric(learning):
    async with border(learning) as world:
        peer, steps = await preferring_first(world), []
        pings = world.steady_ping(5, HOST, TARGET)
        await world.drain("ncp-1-1")
        while not pings.done():
            steps.append(
                (tuple(each.communities for each in peer.heard.values()), bool(world.in_service("ncp-1-1")))
            )
            await asyncio.sleep(0.1)
        assert list(dict.fromkeys(steps))[-3:] == [
            (((bgp.GRACEFUL_SHUTDOWN,),), True),
            ((), True),
            ((), False),
        ]
        assert (pings.result(), await exits(world)) == (True, [SECOND])


@both_modes
@on_virtual_time
async def test_a_border_that_returns_is_used_only_once_its_peer_knows_the_way_back(learning):
    async with border(learning) as world:
        peer = await preferring_first(world)
        await world.drain("ncp-1-1")
        await world.settle()
        await world.drain("ncp-1-1", drained=False)
        while not peer.heard:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.9)
        assert await exits(world) == [SECOND]
        await world.settle()
        assert await exits(world) == [FIRST]


@on_virtual_time
async def test_a_table_crosses_a_cable_that_loses_frames():
    async with border() as world:
        world.rack.set_ber(FIRST, 2e-6)
        world.peer(FIRST).announce(made_up_prefixes(50_000))
        await world.settle()
        assert (session(world).accepted, world.rack.host(FIRST).wire.port.counters.in_errors > 0) == (
            50_000,
            True,
        )


@on_virtual_time
async def test_a_peer_that_is_taken_out_of_the_configuration_is_told():
    async with border() as world:
        peer = await preferring_first(world)
        await world.reconfigure("ncp-1-1", bgp=None)
        await world.settle()
        assert (peer.established, await exits(world), world.alarms()) == (False, [SECOND], {})


@pytest.mark.parametrize("learning", [False, True])
@on_virtual_time
async def test_a_peer_cannot_take_or_fence_off_a_part_of_another_tenants_prefixes(learning):
    store, other_store, user = "ncp-1-3:eth2", "ncp-1-2:eth2", "ncp-1-2:eth3"
    plan = fabric(
        ports=[{"select": store, "ipv4": "172.16.0.1/30"}],
        tenants=[
            {"name": "storage", "ports": [store, other_store]},
            {"name": "job", "ports": [user], "uses": ["storage", "default"]},
        ],
        routes=[{"prefix": "10.98.0.0/24", "via": [store]}],
        bgp={"asn": 65000, "peers": [{"port": FIRST, "asn": 65100, "import": ["0.0.0.0/0"]}]},
    )
    async with Converged(plan, learning=learning) as world:
        world.peer(FIRST).announce([OUTSIDE, as_prefix("10.98.0.0/25"), as_prefix("172.16.0.2/32")])
        await world.settle()
        for source, address, end in [
            (user, TARGET, FIRST),
            (user, "10.98.0.1", store),
            (other_store, "10.98.0.1", store),
            (other_store, "172.16.0.2", store),
        ]:
            watched = Exits([world.rack.host(end).wire])
            assert (await ping(world.rack.host(source), address, timeout_s=0.05, exits=watched)).received
            assert watched.requests
        assert (session(world).received, session(world).accepted) == (3, 1)


@on_virtual_time
async def test_a_users_route_that_the_border_announces_is_still_reached():
    served = "10.98.0.0/24"
    plan = fabric(
        tenants=[{"name": "job", "ports": [HOST], "uses": ["default"]}],
        routes=[{"prefix": served, "via": [HOST]}],
        bgp={"asn": 65000, "peers": [{"port": FIRST, "asn": 65100, "announce": [served]}]},
    )
    async with Converged(plan) as world:
        assert (await ping(world.rack.host(FIRST), "10.98.0.1", timeout_s=0.05)).received
