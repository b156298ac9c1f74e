"""After any cuts and power-offs the chips' tables are the oracle's, and after mending they are as before."""

import asyncio
import random

import pytest

from ddcos.fabric.loader import load_fabric
from ddcos_lab import virtual_time
from ddcos_lab.chaos import invariants
from ddcos_lab.chaos.world import ChaosFabric
from tests.support import EXAMPLES


def snapshot(world):
    return {name: dict(chip.reachability()) for name, chip in world.rack.chips.items()}


@pytest.mark.parametrize(
    ("example", "rounds", "learning"),
    [("small", 25, False), ("two-stage", 15, False), ("thin", 3, False), ("two-stage", 5, True)],
)
def test_tables_follow_any_set_of_cuts_and_dead_ncfs(example, rounds, learning):
    fabric = load_fabric(EXAMPLES / f"{example}.yaml")
    ends = [str(cable.lower) for cable in fabric.topology.cables()]
    ncfs = [name for name in fabric.boxes if not name.startswith("ncp")]
    chance = random.Random(example)

    async def scenario():
        async with ChaosFabric(fabric, learning=learning) as world:
            await world.settle()
            healthy = snapshot(world)
            for _ in range(rounds):
                cut = chance.sample(ends, int(len(ends) * chance.choice([0.01, 0.1, 0.5, 0.9, 0.97])))
                dead = chance.sample(ncfs, chance.randrange(len(ncfs) // 2 + 1))
                for end in cut:
                    world.rack.cut(end)
                for name in dead:
                    await world.power_off(name)
                await world.settle()
                assert world.problems() == []
                assert snapshot(world) != healthy
                assert await invariants.check_pings(world) == []
                for end in cut:
                    world.rack.mend(end)
                for name in dead:
                    await world.power_on(name)
                await world.settle()
                assert snapshot(world) == healthy
                await asyncio.sleep(1)

    virtual_time.run(scenario())
