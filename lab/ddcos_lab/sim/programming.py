"""Has the real agents program a planned fabric on virtual time, and reads the chips."""

import asyncio
from dataclasses import dataclass

from ddcos.cli.terminal import Report
from ddcos.fabric.plan.planner import Fabric
from ddcos_lab import virtual_time
from ddcos_lab.chaos.world import ChaosFabric
from ddcos_lab.sim.snapshot import Snapshot, read_snapshot

_PROGRESS_S = 0.02


@dataclass(frozen=True, slots=True)
class SimFaults:
    """Each holds names or ranges, such as `ncf-1-[1-4]`."""

    cut: tuple[str, ...] = ()
    dead: tuple[str, ...] = ()


def program(fabric: Fabric, faults: SimFaults | None = None, report: Report | None = None) -> Snapshot:
    """The faults strike a converged fabric, and the chips are read once it has converged again."""
    faults = faults or SimFaults()
    cut, dead = fabric.names.ends(faults.cut), fabric.names.boxes(faults.dead)

    async def run() -> Snapshot:
        if report:
            report("Starting the agents", 0, 0)
        async with ChaosFabric(fabric) as world:
            watcher = asyncio.create_task(_watch(world, report)) if report else None
            await world.settle()
            for end in cut:
                world.rack.cut(end)
            for name in dead:
                await world.power_off(name)
            await world.settle()
            if watcher:
                watcher.cancel()
            return read_snapshot(world.rack, fabric)

    return virtual_time.run(run())


async def _watch(world: ChaosFabric, report: Report) -> None:
    while True:
        agents = world.agents.values()
        report("The agents are programming the chips", sum(not agent.busy for agent in agents), len(agents))
        await asyncio.sleep(_PROGRESS_S)
