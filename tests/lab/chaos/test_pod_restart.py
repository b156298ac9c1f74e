"""Hitless restart at full size."""

import asyncio

from ddcos_lab import virtual_time
from ddcos_lab.chaos import invariants
from ddcos_lab.chaos.world import ChaosFabric
from tests.lab.chaos.scenario import example

AWAY_S = 0.1
INTERVAL_S = 0.03
"""Three frames of 4,000 B cross all 40 NCFs, so each NCF carries cells while its agent is away."""


def test_restarting_every_agent_of_the_pod_under_ping_loses_no_frame_and_writes_nothing():
    async def restart_each():
        async with ChaosFabric(example("pod")) as world:
            await world.settle()
            writes, ncps = world.writes(), [box.name for box in world.fabric.topology.ncps]
            assert len(world.configs) == 136
            for number, box in enumerate(world.configs):
                ends = f"{box if box in ncps else ncps[0]}:eth1", f"{ncps[(number + 7) % 96]}:eth36"
                count = 24 if box in ncps else 8
                pinging = asyncio.create_task(world.rack.ping(*ends, count, 4000, interval_s=INTERVAL_S))
                await world.stop_agent(box)
                await asyncio.sleep(AWAY_S)
                await world.start_agent(box)
                await world.settle()
                assert not pinging.done(), f"the ping ended before {box} had returned"
                result = await pinging
                assert (box, result.received, len(result.cells), world.writes()) == (box, count, 40, writes)
            await asyncio.sleep(5)  # past the time for which a restarted agent trusts what it found
            assert world.writes() == writes
            assert list(invariants.check_frames(world)) == []

    virtual_time.run(restart_each())
