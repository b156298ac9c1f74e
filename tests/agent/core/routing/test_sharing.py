from msgspec.structs import replace

from tests.agent.core.routing.routed import A, B, C, D, add_routes, exits, next_hop
from tests.lab.chaos.scenario import delivered, scenario

RED, BLUE, STORE, ROUTER, PLAIN = f"{A}:eth1", f"{B}:eth1", f"{C}:eth1", f"{C}:eth2", f"{D}:eth1"
one_mode = scenario(modes=("learning",))


async def share(world):
    """Red and blue both use storage."""
    for box, tenant, names in ((A, "red", ["eth1"]), (B, "blue", ["eth1"]), (C, "storage", ["eth1", "eth2"])):
        ports = world.configs[box].ports
        moved = {name: replace(ports[name], vrf=tenant) for name in names}
        uses = frozenset({(tenant, "storage")} if tenant != "storage" else ())
        assert await world.reconfigure(box, ports={**ports, **moved}, uses=uses)
    await world.settle()


async def reached(world, *pairs):
    return [await delivered(world, *pair, count=1) == 1 for pair in pairs]


@scenario()
async def test_users_reach_the_tenant_that_they_use_and_nobody_else(world):
    await share(world)
    assert await reached(world, (RED, STORE), (STORE, RED), (BLUE, STORE)) == [True] * 3
    assert await reached(world, (RED, BLUE), (BLUE, RED), (RED, PLAIN), (PLAIN, STORE)) == [False] * 4


@one_mode
async def test_a_user_gets_the_routes_of_the_tenant_that_it_uses(world):
    await share(world)
    await add_routes(world, ROUTER, "172.20.0.0/16")
    await add_routes(world, RED, "172.21.0.0/16")
    await world.settle()
    assert exits(world, A, "172.20.0.1", "red") == {ROUTER}
    assert exits(world, C, "172.21.0.1", "storage") == {RED}
    assert not exits(world, B, "172.21.0.1", "blue")


@one_mode
async def test_one_users_packets_for_another_never_go_to_a_shared_router(world):
    await share(world)
    await add_routes(world, ROUTER, "0.0.0.0/0")
    await add_routes(world, BLUE, "172.21.0.0/16")
    await world.settle()
    assert exits(world, A, "8.8.8.8", "red") == {ROUTER}
    for address in (next_hop(world, BLUE).address, "172.21.0.1"):
        assert exits(world, A, address, "red") == set()


@one_mode
async def test_a_users_drop_route_does_not_harm_the_tenant_that_it_uses(world):
    await share(world)
    await add_routes(world, ROUTER, "0.0.0.0/0")
    await add_routes(world, RED, "8.0.0.0/8", drop=True)
    await world.settle()
    assert (exits(world, A, "8.8.8.8", "red"), exits(world, C, "8.8.8.8", "storage")) == (set(), {ROUTER})


@one_mode
async def test_sharing_ends_both_ways_when_the_users_ncp_is_told(world):
    await share(world)
    await world.reconfigure(A, uses=frozenset())
    await world.settle()
    assert exits(world, A, next_hop(world, STORE).address, "red") is None
    assert exits(world, C, next_hop(world, RED).address, "storage") is None
    assert await reached(world, (BLUE, STORE)) == [True]


@one_mode
async def test_sharing_outlasts_a_restart_while_the_users_agent_is_away(world):
    await share(world)
    await add_routes(world, ROUTER, "0.0.0.0/0")
    await world.settle()
    writes = world.writes()
    for box in (A, B, C):
        await world.stop_agent(box)
    for box in (C, B, A):
        await world.start_agent(box)
        await world.settle()
        assert await reached(world, (RED, STORE), (BLUE, STORE)) == [True, True]
    assert world.writes() == writes
