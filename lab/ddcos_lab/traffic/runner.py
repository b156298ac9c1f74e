"""Keeps a pattern's rates on the chips, and works them out again when the hardware changes."""

import asyncio
import logging
from collections.abc import Mapping

from ddcos_lab.hardware import Rack
from ddcos_lab.sim.snapshot import read_snapshot
from ddcos_lab.traffic.load import BoxRates, ModelledLoad
from ddcos_lab.traffic.pattern import TrafficPattern
from ddcos_lab.traffic.rates import Summary, counter_rates

_WATCH_S = 0.5
_RESTS_PER_SOLVE = 3
"""However often the fabric changes, the model takes at most a quarter of the time."""

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, rack: Rack, pattern: TrafficPattern, rate_scale: float) -> None:
        self.pattern = pattern
        self.summary = Summary()
        self._rack = rack
        self._rate_scale = rate_scale
        self._loop = asyncio.get_running_loop()
        self._started_s = self._loop.time()
        self._solved_for: object = None
        self._turn = asyncio.Lock()
        self._watcher = self._loop.create_task(self._watch())
        self._stopped = False

    @property
    def running_s(self) -> float:
        return self._loop.time() - self._started_s

    async def refresh(self) -> None:
        async with self._turn:
            storms, state = self._hardware_state()
            if (storms, state) == self._solved_for:
                return
            snapshot = read_snapshot(self._rack)
            rates, summary = await asyncio.to_thread(
                counter_rates, snapshot, self.pattern, storms, self._rate_scale
            )
            if not self._stopped:
                self._solved_for, self.summary = (storms, state), summary
                self._set(rates)

    def stop(self) -> None:
        self._stopped = True
        self._watcher.cancel()
        self._set({})

    async def _watch(self) -> None:
        while True:
            began_s = self._loop.time()
            try:
                await self.refresh()
            except Exception:
                log.exception("the traffic model failed, so its rates stay as they were")
            await asyncio.sleep(max(_WATCH_S, _RESTS_PER_SOLVE * (self._loop.time() - began_s)))

    def _hardware_state(self) -> tuple[list[tuple[str, int]], object]:
        """Far cheaper than a snapshot, and differs whenever one would."""
        storms, chips = [], []
        for chip in self._rack.chips.values():
            up = 0
            for port in chip.pipeline.ports.values() if chip.pipeline else ():
                up += port.wire is not None
                if port.pauses:
                    end = f"{chip.name}:{port.entry.name}"
                    storms += [(end, index) for index, pause in port.pauses.items() if pause.storm]
            entries = len(chip.tables.reachability), len(chip.tables.system_ports)
            chips.append((chip.writes, chip.in_service, up, entries))
        return storms, (self._rack.last_fault_at, chips)

    def _set(self, rates: Mapping[str, BoxRates]) -> None:
        for name, chip in self._rack.chips.items():
            if name in rates and chip.powered and chip.load is None:
                chip.load = ModelledLoad(self._loop.time)
            if isinstance(chip.load, ModelledLoad):
                chip.load.set(rates.get(name) or BoxRates())
