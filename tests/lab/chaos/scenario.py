"""Runs `async def test_x(world)` on a settled fabric in virtual time, with both kinds of chip."""

import asyncio
from functools import cache

import msgspec
import pytest

from ddcos.fabric.loader import load_fabric
from ddcos.sdk.forwarding import Forwarding
from ddcos.sdk.tables import BlockKey
from ddcos_agent.core.paths import Route, route_part
from ddcos_lab import virtual_time
from ddcos_lab.chaos import invariants
from ddcos_lab.chaos.world import ChaosFabric
from tests.support import EXAMPLES

LONG_S = 300
"""Longer than any grace time, audit or digest interval."""


@cache
def example(name):
    return load_fabric(EXAMPLES / f"{name}.yaml")


def scenario(fabric="small", modes=("programmed", "learning")):
    def decorate(steps):
        @pytest.mark.parametrize("mode", modes)
        def test(mode):
            async def play():
                crashes = []
                asyncio.get_running_loop().set_exception_handler(lambda _, context: crashes.append(context))
                async with ChaosFabric(example(fabric), learning=mode == "learning") as world:
                    await world.settle()
                    await asyncio.sleep(10)
                    await steps(world)
                    assert list(invariants.check_frames(world)) == []
                assert crashes == []

            virtual_time.run(play())

        test.__doc__ = steps.__doc__
        return test

    return decorate


async def delivered(world, source, destination, count=40):
    return (await world.rack.ping(source, destination, count=count, size=4000)).received


async def converged(world, after_s=0):
    await asyncio.sleep(after_s)
    await world.settle()
    assert world.problems() == []


def alarms(world, kind):
    return [alarm for agent in world.agents.values() for alarm in agent.alarms() if alarm.kind == kind]


def block(world, box, table, owner):
    return world.rack.chips[box].tables[table].get(BlockKey(world.fabric.boxes[owner].switch_id), ())


def static_routes(world, box, prefixes):
    """`BoxConfig.static_routes` for these prefixes, by way of the host on the box's eth1."""
    port = world.fabric.host_ports(box)["eth1"]
    parts = {}
    for prefix in prefixes:
        route = Route("", prefix, port.system_port, str(port.ipv4.host))
        parts[route_part(prefix)] = (*parts.get(route_part(prefix), ()), route)
    return parts


def owners_of(world, box, prefix):
    """The NCPs to which the box's chip sends exactly this prefix."""
    forwarding, address = Forwarding(world.rack.chips[box].tables), prefix.partition("/")[0]
    match = forwarding.match("", address)
    ways = forwarding.ways(match.target, address) if match and match.prefix == prefix else []
    return {world.fabric.ids.box_name(way.owner) for way in ways}


async def set_port(world, box, port, **changes):
    ports = dict(world.configs[box].ports)
    ports[port] = msgspec.structs.replace(ports[port], **changes)
    assert await world.reconfigure(box, ports=ports)


def links(box, numbers):
    return [f"{box}:fab{number}" for number in numbers]


def cut(world, ends):
    for end in ends:
        world.rack.cut(end)


def mend(world, ends):
    for end in ends:
        world.rack.mend(end)


def move_counters_to_their_wrap(world, chance):
    """Leaves every conversation a few messages short of 2**64, as if it had gone on for that long."""
    sessions = {}
    for name, agent in world.agents.items():
        core = agent._core
        peers = core.host_side.directory._peers.values() if core.host_side else ()
        for session in (*core.fabric._adjacencies.all, *peers):
            if session.incarnation:
                sessions[world.configs[name].switch_id, session.switch_id] = session
    for (own, far), session in sessions.items():
        session.sent = sessions[far, own].received = 2**64 - chance.randint(1, 2)
    return sessions.values()
