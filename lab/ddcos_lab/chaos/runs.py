"""One seeded run: overlapping random faults under traffic, then two endings in which all must converge.

In the first ending some faults stay for good, since faults that always heal hide livelocks.
"""

import asyncio
import itertools
import random
import traceback
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ddcos.fabric.plan.planner import Fabric
from ddcos_lab import virtual_time
from ddcos_lab.chaos import invariants
from ddcos_lab.chaos.faults import FaultInjector, Injected, NothingFree
from ddcos_lab.chaos.floor import check_floor
from ddcos_lab.chaos.isolation import Isolation
from ddcos_lab.chaos.ping_mesh import PingMesh
from ddcos_lab.chaos.route_faults import RouteFaults
from ddcos_lab.chaos.routing import check_fibs
from ddcos_lab.chaos.violations import Invariant, Violation
from ddcos_lab.chaos.world import ChaosFabric, NeverSettles

_GAPS_S = (0.0, 0.0005, 0.02, 0.5, 1.0, 3.0, 11.0)
_LIFETIMES_S = (0.001, 0.5, 2.0, 15.0, 40.0, 150.0, 1000.0)
_ISOLATION_S = 8.0
"""Ample for links with errors to be noticed and isolated."""
_UNNOTICED = ("silent-loss", "corrupt-entry")


@dataclass(slots=True)
class ChaosResult:
    seed: int
    faults: Counter[str] = field(default_factory=Counter)
    most_at_once: int = 0
    history: list[str] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    digest: str = ""
    """Of every table write and its time: the same seed and version give the same one."""


def run(
    fabric: Fabric, seed: int, faults: int = 24, learning: bool = False, without: Container[str] = ()
) -> ChaosResult:
    """`without` names kinds of fault to leave out."""
    return virtual_time.run(_Run(fabric, seed, learning).play(faults, without))


class _Run:
    def __init__(self, fabric: Fabric, seed: int, learning: bool) -> None:
        self._fabric = fabric
        self._learning = learning
        self._chance = random.Random(seed)
        self._outcome = ChaosResult(seed)
        self._active: list[tuple[float, Injected]] = []

    async def play(self, count: int, without: Container[str]) -> ChaosResult:
        outcome = self._outcome
        asyncio.get_running_loop().set_exception_handler(self._crashed)
        async with ChaosFabric(self._fabric, outcome.seed, self._learning, traced=True) as self._world:
            self._faults = FaultInjector(self._world, self._chance)
            self._faults.kinds |= RouteFaults(self._world, self._chance, self._faults.pick).kinds
            self._isolation = Isolation(self._world)
            self._ping_mesh = PingMesh(self._world)
            watching = asyncio.create_task(self._ping_mesh.watch())
            try:
                await self._storm(count, [kind for kind in self._faults.kinds if kind not in without])
                await self._end("with some faults left for good", keep=0.6)
                if not outcome.violations:
                    await self._end("with every fault healed", keep=0)
                if not outcome.violations:
                    await self._restart_an_agent()
                    await self._one_fault_alone()
                    await self._squeeze_alone()
            except NeverSettles as error:
                outcome.violations.append(Violation(Invariant.LIVENESS, str(error)))
            if watching.done():
                watching.result()
            watching.cancel()
            outcome.violations += self._ping_mesh.violations
            if self._faults.flooded:
                outcome.violations = [Violation(Invariant.QUIET, "messages bred without bound")]
            assert self._world.trace
            outcome.digest = self._world.trace.digest
        return outcome

    def _crashed(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        detail = "".join(traceback.format_exception(error)) if error else ""
        self._outcome.violations.append(Violation(Invariant.LIVENESS, f"{context['message']}\n{detail}"))

    def _log(self, text: str) -> None:
        self._outcome.history.append(f"{self._world.now:9.4f} s  {text}")
        self._ping_mesh.disturbed_s = self._world.now

    async def _storm(self, count: int, kinds: list[str]) -> None:
        world, outcome = self._world, self._outcome
        await asyncio.sleep(self._chance.choice([0.0, 0.5, 5.0]))
        async with asyncio.TaskGroup() as traffic:
            while outcome.faults.total() < count:
                kind = self._chance.choice(kinds)
                traffic.create_task(self._send_traffic())
                try:
                    fault = await self._faults.kinds[kind]()
                except NothingFree:
                    continue
                outcome.faults[kind] += 1
                self._log(fault.text)
                if fault.heal:
                    self._faults.held.update(fault.parts)
                    self._active.append((world.now + self._chance.choice(_LIFETIMES_S), fault))
                    outcome.most_at_once = max(outcome.most_at_once, len(self._active))
                await self._heal_until(world.now + self._chance.choice(_GAPS_S))

    async def _send_traffic(self) -> None:
        """Frames that are in flight as the fault strikes. Any may be lost; none may go astray."""
        if pairs := list(itertools.permutations(self._world.hosts.steady, 2)):
            await self._world.ping(*self._chance.choice(pairs), count=6, gap_s=0.0002)

    async def _heal_until(self, until: float) -> None:
        for entry in sorted(self._active, key=lambda entry: entry[0]):
            if entry[0] <= until:
                await asyncio.sleep(max(0.0, entry[0] - self._world.now))
                await self._heal(entry)
        await asyncio.sleep(max(0.0, until - self._world.now))

    async def _heal(self, entry: tuple[float, Injected]) -> None:
        self._active.remove(entry)
        fault = entry[1]
        self._log(f"heal: {fault.text}")
        await fault.mend()
        self._faults.held.difference_update(fault.parts)

    async def _end(self, how: str, keep: float) -> None:
        world, violations = self._world, self._outcome.violations
        for entry in self._chance.sample(self._active, len(self._active)):
            if not (entry[1].may_last and self._chance.random() < keep):
                await self._heal(entry)
        self._log(f"end {how}")
        await asyncio.sleep(self._convergence_bound_s())
        await world.settle()
        violations += invariants.check_tables(world)
        violations += check_fibs(world)
        violations += await invariants.check_pings(world)
        violations += await invariants.check_quiet(world)
        violations += invariants.check_frames(world)
        violations += self._isolation.check()

    def _convergence_bound_s(self) -> float:
        """The slowest chain: an NCF's grace time ends, which parts two NCPs, whose own then begins."""
        timers = next(iter(self._world.configs.values())).timers
        return 2 * timers.grace_s + timers.digest_s + 4 * timers.keepalive_s

    async def _one_fault_alone(self) -> None:
        """Among many faults some alarm nearly always stands, so one that no agent notices is tried alone."""
        with suppress(NothingFree):
            fault = await self._faults.kinds[self._chance.choice(_UNNOTICED)]()
            self._log(f"alone: {fault.text}")
            await asyncio.sleep(1.5 * self._ping_mesh.limit_s)
            await fault.mend()

    async def _squeeze_alone(self) -> None:
        """Few storms end with a box at its floor, so every run puts one there."""
        with suppress(NothingFree):
            self._log(f"alone: {(await self._faults.kinds['squeeze']()).text}")
            await asyncio.sleep(_ISOLATION_S)
            await self._world.settle()
            self._outcome.violations += check_floor(self._world)

    async def _restart_an_agent(self) -> None:
        world = self._world
        box, writes = self._chance.choice(list(self._fabric.boxes)), world.writes()
        self._log(f"restart the agent of {box}")
        await world.stop_agent(box)
        await asyncio.sleep(self._chance.choice([0.0, 15.0]))
        await world.start_agent(box)
        await asyncio.sleep(15)
        await world.settle()
        if extra := world.writes() - writes:
            self._outcome.violations.append(
                Violation(Invariant.HITLESS, f"restarting {box} caused {extra} writes")
            )
