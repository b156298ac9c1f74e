"""Our side, like for like: one process with the agents and virtual chips, and no management plane.

It starts from the configurations that a stopped lab left in its folder, as the lab would, but starts no
controller and no listener. Python's own start-up and the loading of the YANG schema count.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Set
from pathlib import Path
from typing import Any

import psutil

from benchmarks import chips
from benchmarks.frr import trial
from benchmarks.frr.trial import DEADLINE_S, QUIET_S, Cost, Costs, Faults
from ddcos.fabric.loader import load_fabric
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable
from ddcos_agent.service import Box
from ddcos_lab.hardware import Rack
from ddcos_lab.runtime import gc_tuning
from ddcos_lab.state.folder import LabFolder

_POLL_S = 0.25


def costs(intent: Path, stopped_lab: Path) -> Costs:
    return trial.run_side(__name__, intent, stopped_lab, time.monotonic())


class _Agents:
    def __init__(self, fabric: Fabric, folder: LabFolder) -> None:
        self._fabric, self._folder = fabric, folder
        self.rack = Rack.from_fabric(fabric)
        self._boxes: dict[str, Box] = {}

    async def start(self) -> None:
        for name in self._fabric.boxes:
            self._boxes[name] = Box(self._folder.box(name), self.rack.session(name))
            await self._boxes[name].start(management=False)
        gc_tuning.sweep()

    async def power_off(self, name: str) -> None:
        await self._boxes.pop(name).stop()
        self.rack.power_off(name)

    async def stop(self) -> None:
        await asyncio.gather(*(box.stop() for box in self._boxes.values()))

    def _settled(self) -> bool:
        quiet = asyncio.get_running_loop().time() - self.rack.last_write_at >= QUIET_S
        return quiet and self.rack.idle and not any(box.busy for box in self._boxes.values())

    async def step(
        self, action: Awaitable[None], working: Set[PlannedCable], since: Cost | None = None
    ) -> Cost:
        """`since` holds the two clocks' readings, if the step began before this call."""
        since = since or Cost(time.monotonic(), time.process_time())
        await action
        async with asyncio.timeout(DEADLINE_S):
            await asyncio.sleep(QUIET_S)
            while not self._settled():
                await asyncio.sleep(_POLL_S)
        last_write_at = self.rack.last_write_at + time.monotonic() - asyncio.get_running_loop().time()
        cost = Cost(last_write_at - since.wall_s, time.process_time() - since.cpu_s)
        chips.check(self._fabric, working, {name: self._tables(name) for name in self._fabric.boxes})
        return cost

    def _tables(self, name: str) -> dict[str, Any]:
        chip = self.rack.chips[name]
        sprays = {
            self._fabric.ids.box_name(ncp): [
                f"fab{n + 1}" for n in range(links.bit_length()) if links >> n & 1
            ]
            for ncp, links in chip.reachability().items()
        }
        counts = {table: sum(map(len, getattr(chip.tables, table).values())) for table in chips.PER_HOST_PORT}
        return {"reachability": sprays, **counts}


async def _run(fabric: Fabric, folder: LabFolder, launched_at: float) -> Costs:
    agents, faults = _Agents(fabric, folder), Faults(fabric)

    async def cut() -> None:
        agents.rack.cut(faults.cut.lower)

    try:
        return Costs(
            await agents.step(agents.start(), faults.at_start, since=Cost(launched_at, 0)),
            trial.proportional_mib([psutil.Process()]),
            await agents.step(cut(), faults.after_cut),
            await agents.step(agents.power_off(faults.spine), faults.after_loss),
        )
    finally:
        await agents.stop()


if __name__ == "__main__":
    gc_tuning.hold_off()  # as in the lab's process
    intent, lab, launched = sys.argv[1:]
    trial.be_side(lambda: asyncio.run(_run(load_fabric(Path(intent)), LabFolder(Path(lab)), float(launched))))
