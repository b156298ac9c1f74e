import asyncio

from tests.agent.core.routing.routed import A, B, C, D, add_routes, exits, learn, writes_to
from tests.lab.chaos.scenario import alarms, scenario

LEFT, RIGHT = f"{C}:eth36", f"{D}:eth36"
OUTSIDE = "172.20.0.9"


async def two_borders(world):
    for end in (LEFT, RIGHT):
        await add_routes(world, end, "0.0.0.0/0")
    await world.settle()
    assert exits(world, A, OUTSIDE) == {LEFT, RIGHT}


@scenario()
async def test_a_next_hop_that_hangs_leaves_within_ten_seconds_with_an_alarm(world):
    await two_borders(world)
    host = world.rack.host(LEFT)
    host.hung = True
    await asyncio.sleep(9)
    assert [exits(world, box, OUTSIDE) for box in (A, B, C, D)] == [{RIGHT}] * 4
    assert [alarm.resource for alarm in alarms(world, "next-hop-down")] == [LEFT]
    host.hung = False
    await asyncio.sleep(4)
    assert (exits(world, A, OUTSIDE), alarms(world, "next-hop-down")) == ({LEFT, RIGHT}, [])


@scenario()
async def test_a_dead_ncp_leaves_within_a_second(world):
    await two_borders(world)
    await world.power_off(C)
    await asyncio.sleep(0.85)
    assert [exits(world, box, OUTSIDE) for box in (A, B, D)] == [{RIGHT}] * 3
    await world.power_on(C)
    await asyncio.sleep(5)
    assert exits(world, A, OUTSIDE) == {LEFT, RIGHT}


@scenario()
async def test_an_agent_that_is_away_is_not_a_dead_ncp(world):
    await two_borders(world)
    written = writes_to(world, A)
    await world.stop_agent(C)
    await asyncio.sleep(100)
    await world.start_agent(C)
    await world.settle()
    assert written == []


@scenario()
async def test_an_ncp_that_dies_while_an_agent_is_away_leaves_when_that_returns(world):
    await two_borders(world)
    await world.stop_agent(A)
    await world.power_off(C)
    await world.start_agent(A)
    await asyncio.sleep(4)
    assert exits(world, A, OUTSIDE) == {RIGHT}


@scenario()
async def test_traffic_turns_away_from_a_drained_ncp_before_it_leaves_the_fabric(world):
    await two_borders(world)
    await world.drain(C)
    await asyncio.sleep(0.5)
    assert (exits(world, A, OUTSIDE), world.rack.chips[C].identity.isolated) == ({RIGHT}, False)
    await world.settle()
    assert world.rack.chips[C].identity.isolated
    await world.drain(C, False)
    await asyncio.sleep(5)
    assert exits(world, A, OUTSIDE) == {LEFT, RIGHT}


@scenario(modes=("programmed",))
async def test_a_loss_overtakes_a_large_record(world):
    await two_borders(world)
    world.rack.interference = lambda kind, *_: [0.1 if kind == "inband" else 0]
    learn(world, LEFT, [f"2a00:{number * 40503 % 65536:x}:{number:x}::/48" for number in range(6000)])
    await asyncio.sleep(1.2)
    world.rack.cut(LEFT)
    await asyncio.sleep(0.15)
    assert [peer.state for peer in world.agents[A].peers() if peer.box == C] == ["syncing"]
    assert exits(world, A, OUTSIDE) == {RIGHT}
