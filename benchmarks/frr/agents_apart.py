"""Our side, like for like: each agent in a process of its own, so that they share no cache and no record.

They start from the configurations that a stopped lab left in its folder, with no controller and no listener.
This process holds the virtual chips, and serves them over TLS. Its work counts, as the kernel's does for FRR.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Set
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks import chips
from benchmarks.frr import trial
from benchmarks.frr.trial import DEADLINE_S, QUIET_S, Cost, Costs, Faults
from benchmarks.labs import cpu_s
from ddcos.base.errors import DdcosError
from ddcos.base.masks import members
from ddcos.fabric.loader import load_fabric
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable
from ddcos.sdk import fib
from ddcos.sdk.chip import Chip
from ddcos_agent.service import Listen
from ddcos_lab.hardware import Rack
from ddcos_lab.runtime.agents import OwnProcess
from ddcos_lab.state.folder import LabFolder

_POLL_S = 0.1


def costs(intent: Path, stopped_lab: Path, learning: bool) -> Costs:
    return trial.run_side(__name__, intent, stopped_lab, int(learning))


class _Agents:
    def __init__(self, fabric: Fabric, folder: LabFolder, learning: bool) -> None:
        self._fabric = fabric
        self.rack = Rack.from_fabric(fabric, learning=learning)
        self._agents = {
            name: OwnProcess(folder.box(name), [partial(self._session, name)], lambda _whole_box: None)
            for name in fabric.boxes
        }
        self.launch_s: dict[str, float] = {}
        """The CPU that each agent had used when it reached its chip."""

    def _session(self, name: str) -> Chip:
        if name not in self.launch_s:
            self.launch_s[name] = cpu_s([psutil.Process(self._agents[name].pid)])
        return self.rack.session(name)

    @property
    def processes(self) -> list[psutil.Process]:
        return [psutil.Process(), *(psutil.Process(each.pid) for each in self._agents.values() if each.pid)]

    async def start(self) -> None:
        await asyncio.gather(*(agent.start(Listen(), management=False) for agent in self._agents.values()))

    async def stop(self) -> None:
        await asyncio.gather(*(agent.stop() for agent in self._agents.values()))

    async def step(self, action: Awaitable[None], working: Set[PlannedCable]) -> Cost:
        """As for FRR, it ends once the tables are right and have not changed for a while."""
        started_s, before_s = time.monotonic(), cpu_s(self.processes)
        await action
        while True:
            await asyncio.sleep(QUIET_S)
            while time.monotonic() < self.rack.last_write_at + QUIET_S:
                await asyncio.sleep(_POLL_S)
            cost = Cost(max(0, self.rack.last_write_at - started_s), cpu_s(self.processes) - before_s)
            try:
                tables = {name: self._tables(name) for name in self._fabric.boxes}
                chips.check(self._fabric, working, tables, self.rack.learning)
            except DdcosError:
                if time.monotonic() > started_s + DEADLINE_S:
                    raise
            else:
                return cost

    def _tables(self, name: str) -> dict[str, Any]:
        chip, box_name = self.rack.chips[name], self._fabric.ids.box_name
        return {
            "reachability": {
                box_name(ncp): [f"fab{n + 1}" for n in members(links)]
                for ncp, links in chip.reachability().items()
            },
            "system_ports": sum(map(len, chip.tables.system_ports.values())),
            "neighbors": sum(map(len, chip.tables.neighbors.values())),
            "routes": fib.count(chip.tables.fib),
        }


async def _run(fabric: Fabric, folder: LabFolder, learning: bool) -> Costs:
    agents, faults = _Agents(fabric, folder, learning), Faults(fabric)

    async def cut() -> None:
        agents.rack.cut(faults.cut.lower)

    try:
        return Costs(
            await agents.step(agents.start(), faults.at_start),
            trial.proportional_mib(agents.processes),
            await agents.step(cut(), faults.after_cut),
            sum(agents.launch_s.values()),
        )
    finally:
        await agents.stop()


if __name__ == "__main__":
    intent, lab, learning = sys.argv[1:]
    trial.be_side(lambda: asyncio.run(_run(load_fabric(Path(intent)), LabFolder(Path(lab)), learning == "1")))
