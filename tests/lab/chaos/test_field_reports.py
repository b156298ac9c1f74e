"""Kinds of fault that operators have met in other VOQ systems, each ruled out here."""

import asyncio
import itertools

from ddcos.sdk.tables import Table
from tests.lab.chaos.scenario import (
    LONG_S,
    alarms,
    block,
    converged,
    cut,
    delivered,
    links,
    mend,
    owners_of,
    scenario,
    set_port,
    static_routes,
)

A, B, C = "ncp-1-1", "ncp-1-2", "ncp-1-3"
PREFIX = "192.0.2.0/24"


@scenario()
async def test_peers_replace_an_old_encap_index_after_a_cold_restart(world):
    hosts = [f"{B}:eth1", f"{B}:eth2"]
    for order in (hosts, hosts[::-1]):
        await world.power_off(B)
        cut(world, hosts)
        await world.power_on(B)
        for host in order:
            await asyncio.sleep(5)
            world.rack.mend(host)
        await converged(world, 5)
        assert [await delivered(world, f"{A}:eth1", host) for host in hosts] == [40, 40]


@scenario()
async def test_a_child_cannot_be_lost_by_arriving_before_its_parent(world):
    """A record replaces the last one whole, so its versions are delivered here in all six orders."""
    whole = world.configs[B].ports
    without = {name: port for name, port in whole.items() if name != "eth5"}
    (subnet,) = whole["eth5"].addresses
    for delays_s in itertools.permutations((4, 8, 12)):
        for steps, present in (((without, whole, without), False), ((whole, without, whole), True)):
            for delay_s, ports in zip(delays_s, steps, strict=True):
                world.rack.interference = lambda kind, source, _, late=delay_s: [late if source == B else 0]
                await world.reconfigure(B, ports=ports)
                await asyncio.sleep(1.2)
            world.rack.interference = None
            await asyncio.sleep(15)
            for table in (Table.SYSTEM_PORTS, Table.NEIGHBORS):
                assert block(world, A, table, B) == block(world, B, table, B)
                assert len(block(world, A, table, B)) == 35 + present
            assert owners_of(world, A, subnet) == ({B} if present else set())


@scenario()
async def test_a_box_never_silently_lacks_a_neighbor(world):
    world.rack.cut(f"{B}:eth1")
    await converged(world, 2)
    world.rack.chips[C].faults.fail_write(count=1000)
    world.rack.mend(f"{B}:eth1")
    await asyncio.sleep(3)
    [alarm] = alarms(world, "write-failed")
    assert (alarm.resource, B in alarm.text, "neighbors" in alarm.text) == (C, True, True)
    world.rack.chips[C].faults.fail_write(0, 0)
    await converged(world, 6)
    assert (alarms(world, "write-failed"), await delivered(world, f"{C}:eth1", f"{B}:eth1")) == ([], 40)


@scenario()
async def test_an_address_moves_while_its_old_entry_is_in_use(world):
    host = str(world.fabric.host_port(f"{B}:eth1").ipv4.host)
    subnet = world.configs[B].ports["eth1"].addresses

    async def leaves_by():
        seen = []
        ends = (f"{B}:eth1", f"{C}:eth1")
        taps = [world.rack.tap(end, lambda *_, end=end: seen.append(end)) for end in ends]
        for source in (f"{A}:eth1", "ncp-1-4:eth1"):
            await world.rack.ping(source, host, count=1)
        for remove in taps:
            remove()
        return set(seen)

    await set_port(world, C, "eth1", addresses=subnet)
    await asyncio.sleep(3)
    assert len(await leaves_by()) == 1
    await set_port(world, B, "eth1", addresses=())
    await asyncio.sleep(3)
    assert await leaves_by() == {f"{C}:eth1"}
    await set_port(world, B, "eth1", addresses=subnet)
    await set_port(world, C, "eth1", addresses=())
    await asyncio.sleep(3)
    assert await leaves_by() == {f"{B}:eth1"}
    assert await delivered(world, f"{A}:eth1", f"{B}:eth1") == 40


@scenario()
async def test_a_warm_restart_forgets_no_route_and_adding_it_again_changes_nothing(world):
    await world.reconfigure(B, static_routes=static_routes(world, B, [PREFIX]))
    await converged(world)
    writes = world.writes()
    await world.stop_agent(B)
    await world.start_agent(B)
    await converged(world, LONG_S)
    await world.reconfigure(B, static_routes=static_routes(world, B, [PREFIX]))
    await converged(world)
    assert (owners_of(world, A, PREFIX), world.writes()) == ({B}, writes)


@scenario()
async def test_a_peers_restart_gets_no_healthy_link_isolated(world):
    for end in links(B, range(1, 41)):
        world.rack.set_link_up_burst(end, 100_000)
    for _ in range(3):
        await world.power_off(B)
        await asyncio.sleep(30)
        await world.power_on(B)
        await converged(world, 3)
        assert (len(world.sprays(A, B)), alarms(world, "link-errors")) == (40, [])
        await asyncio.sleep(LONG_S)


@scenario()
async def test_automatic_isolation_never_takes_a_last_path(world):
    cut(world, links(B, range(2, 41)))
    world.rack.set_ber(f"{B}:fab1", 1e-9)
    await asyncio.sleep(60)
    assert world.sprays(B, A) == {0}
    mend(world, links(B, range(2, 41)))
    await asyncio.sleep(30)
    assert 0 not in world.sprays(B, A)
