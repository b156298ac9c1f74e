"""One wave of a rolling restart: drain, restart, check, undrain."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from ddcos.base.errors import Refused
from ddcos.base.wording import some
from ddcos.direct.isolation import still_carrying, until_none
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos.views.reading import ask
from ddcos_controller.cluster.jobs import RunningJob
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.maintenance.convergence import (
    cabled_ends,
    not_yet_used,
    read_drains,
    survey,
)
from ddcos_controller.maintenance.drain import Drains
from ddcos_controller.maintenance.restart.health import new_problems, read_baselines, restarted
from ddcos_controller.maintenance.restart.order import next_wave
from ddcos_controller.maintenance.restart.record import Run
from ddcos_controller.rollout.boxes import on_each
from ddcos_controller.rollout.changes import ChangeQueue
from ddcos_controller.rollout.outcome import Options
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.driver import BoxRefused, Unreachable
from ddcos_controller.telemetry.service import Telemetry

_RESTART_AGENT = '<restart-agent xmlns="urn:ddcos:ddcos-system"/>'
_RESTART_BOX = '<system-restart xmlns="urn:ietf:params:xml:ns:yang:ietf-system"/>'
_NOTHING = (
    '<get-config xmlns="urn:ietf:params:xml:ns:netconf:base:1.0">'
    "<source><running/></source><filter/></get-config>"
)


class WaveServices(NamedTuple):
    changes: ChangeQueue
    drains: Drains
    telemetry: Telemetry
    southbound: Southbound
    leadership: Leadership


class Wave:
    """Takes the run's wave, or else its next, to the end. Every step may be taken again."""

    def __init__(
        self,
        services: WaveServices,
        job: RunningJob,
        run: Run,
        timeout_s: float,
        save: Callable[[Run], Awaitable[None]],
    ) -> None:
        self._changes, self._drains, self._telemetry, self._southbound, self._leadership = services
        self._job = job
        self._run = run
        self._timeout_s = timeout_s
        self._save = save
        self._connect = services.southbound.new_gnmi

    async def run(self, plan: Fabric) -> None:
        run = self._run
        if not run.wave:
            await self._choose(plan)
        fabric_boxes = [name for name in run.wave if plan.boxes[name].role is not Role.NCP]
        back = await self._back()
        due = [name for name in run.wave if name not in back]
        await self._prepare(due)
        if rebooting := [name for name in fabric_boxes if name in due]:
            self._report("draining")
            await self._drain(plan, rebooting)
        self._report("restarting")
        _, errors = await on_each(due, lambda name: self._restart(name, whole_box=name in fabric_boxes))
        for error in errors.values():
            raise error
        self._report("checking")
        before = {name: run.before[name] for name in run.wave}
        within_s = self._recovery_s(plan)
        await self._require(lambda: new_problems(self._connect, before, run.releases), within_s)
        for name in run.wave:
            self._telemetry.collector.retry_now(name)
        await self._undrain(run.wave)
        await self._require(self._not_in_service)
        await self._passed()
        run.waves, run.wave, run.before = [*run.waves, run.wave], [], {}
        await self._save(run)

    async def _choose(self, plan: Fabric) -> None:
        run = self._run
        now = await survey(self._telemetry, plan)
        wave = await asyncio.to_thread(next_wave, now, run.waiting, run.done, run.wave_size, run.force)
        run.before = await read_baselines(self._connect, wave)
        run.wave, run.waiting = wave, run.waiting[len(wave) :]
        await self._save(run)

    async def _drain(self, plan: Fabric, boxes: list[str]) -> None:
        """A box that is drained already, in the intent or on the box itself, stays drained afterwards."""
        run, read = self._run, await ask(self._connect, boxes, partial(read_drains, plan))
        for name, why in read.missing.items():
            raise Refused(f"{name} does not answer, so it cannot be drained: {why}")
        if in_service := [name for name in boxes if name not in read.found[name]]:
            run.drained += [name for name in in_service if name not in {*plan.drained_boxes, *run.drained}]
            await self._save(run)
            await self._drains.drain(self._job.caller, in_service, run.force, Options())
        await self._require(lambda: still_carrying(self._connect, cabled_ends(plan, boxes)))

    async def _undrain(self, boxes: list[str]) -> None:
        run = self._run
        if ours := [name for name in boxes if name in run.drained]:
            self._report("undraining")
            await self._drains.undrain(self._job.caller, ours, Options(), wait=False)
            run.drained = [name for name in run.drained if name not in ours]

    async def _prepare(self, boxes: list[str]) -> None:
        """What is to be done while they are still in service."""

    def _recovery_s(self, plan: Fabric) -> float:
        """How long the wave has from its restart to being healthy."""
        return self._timeout_s

    async def _passed(self) -> None:
        """What is to be done once the wave is healthy and in service."""

    async def _back(self) -> set[str]:
        """The wave's boxes that have started since it began. Waits for those that are on their way."""
        found: set[str] = set()

        async def silent() -> list[str]:
            answers = await restarted(
                self._connect, {name: self._run.before[name] for name in self._run.wave}
            )
            found.update(name for name, yes in answers.found.items() if yes)
            return [f"{name} does not answer: {why}" for name, why in answers.missing.items()]

        await self._require(silent)
        return found

    async def _restart(self, name: str, whole_box: bool) -> None:
        """A box whose host offers no reboot has its agent restarted instead."""
        southbound = self._southbound
        epoch = self._leadership.epoch
        await southbound.repeatable_rpc(name, _NOTHING)  # replaces a session that has died while idle
        # The reply may be lost in the restart; whether that took place is judged by what the box then says.
        with contextlib.suppress(Unreachable):
            try:
                await southbound.rpc(name, _RESTART_BOX if whole_box else _RESTART_AGENT, epoch)
            except BoxRefused:
                if not whole_box:
                    raise
                await southbound.rpc(name, _RESTART_AGENT, epoch)
        southbound.end_session(name)

    async def _not_in_service(self) -> list[str]:
        plan = (await self._changes.latest()).plan
        drained = {*cabled_ends(plan, plan.drained_boxes), *plan.drained_links}
        worked = {Endpoint(name, port) for name in self._run.wave for port in self._run.before[name].links}
        ends = [
            end
            for end in cabled_ends(plan, self._run.wave)
            if drained.isdisjoint((end, plan.topology.peer(end)))
        ]
        telemetry = self._telemetry
        unheard = [
            f"{name} streams no telemetry" for name in self._run.wave if name not in telemetry.view.live
        ]
        return unheard or await not_yet_used(telemetry, plan, ends, worked)

    async def _require(self, problems: Callable[[], Awaitable[list[str]]], within_s: float = 0) -> None:
        within_s = within_s or self._timeout_s
        if left := await until_none(problems, within_s):
            raise Refused(f"after {within_s:g} s, {some(left)}")

    def _report(self, doing: str) -> None:
        run, done = self._run, len(self._run.done)
        text = f"wave {len(run.waves) + 1}: {doing} {as_selectors(run.wave)}"
        self._job.report(text, done, done + len(run.wave) + len(run.waiting))
