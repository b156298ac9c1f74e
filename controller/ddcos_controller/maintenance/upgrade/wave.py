"""One wave of an upgrade: install, then the steps of a restart, then keep the release or go back."""

import contextlib
from collections.abc import Awaitable, Callable

from ddcos.base.errors import DdcosError, Refused
from ddcos.base.wording import some
from ddcos.direct.isolation import until_none
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos_controller.cluster.jobs import RunningJob
from ddcos_controller.cluster.leadership import LeadershipLost
from ddcos_controller.errors import Unavailable
from ddcos_controller.maintenance.restart.health import new_problems
from ddcos_controller.maintenance.restart.record import Run
from ddcos_controller.maintenance.restart.wave import Wave, WaveServices
from ddcos_controller.maintenance.upgrade.boxes import Installer
from ddcos_controller.maintenance.upgrade.record import UpgradeRun
from ddcos_controller.rollout.boxes import on_each
from ddcos_controller.rollout.wording import as_selectors, reasons
from ddcos_controller.southbound.driver import BoxError, BoxRefused, Unreachable

_SHORTEST_TRIAL_S = 30
_RETURN_S = 90
"""After its trial has run out, for a box to start its old release."""


class UpgradeWave(Wave):
    _run: UpgradeRun

    def __init__(
        self,
        services: WaveServices,
        job: RunningJob,
        run: UpgradeRun,
        save: Callable[[Run], Awaitable[None]],
        installer: Installer,
    ) -> None:
        super().__init__(services, job, run, run.timeout_s, save)
        self._installer = installer

    async def run(self, plan: Fabric) -> None:
        try:
            await super().run(plan)
        except (LeadershipLost, Unavailable):
            raise
        except DdcosError as error:
            raise Refused("\n".join([str(error), *await self._go_back()])) from None

    async def _prepare(self, boxes: list[str]) -> None:
        installer, order = self._installer, self._job.id
        offer = [await installer.wheels.find(digest) for digest in self._run.wheels]

        async def prepare(name: str) -> None:
            wheels, missing = await installer.offer(name, offer) if offer else ([], [])
            if missing:
                raise BoxRefused(name, f"it lacks {some(missing)}")
            for wheel in wheels:
                await installer.send(name, wheel)
            await installer.prepare(name, order, wheels)

        self._report("installing on" if offer else "checking the earlier release of")
        await self._on_all(boxes, prepare, "the running release stays, because of")

    async def _restart(self, name: str, whole_box: bool) -> None:
        """Only the agent has changed. If the reply is lost, what the box then says will tell."""
        with contextlib.suppress(Unreachable):
            await self._installer.begin_trial(name, self._job.id, self._run.timeout_s)
        self._southbound.end_session(name)

    def _recovery_s(self, plan: Fabric) -> float:
        """An NCP is not drained, so its old release must be back before its peers give it up."""
        if any(plan.boxes[name].role is Role.NCP for name in self._run.wave):
            return min(self._timeout_s, max(round(plan.intent.timers.grace_s * 2 / 3), _SHORTEST_TRIAL_S))
        return self._timeout_s

    async def _passed(self) -> None:
        async def keep(name: str) -> None:
            await self._installer.end_trial(name, self._job.id, keep=True)

        await self._on_all(self._run.wave, keep, "the release could not be kept on")

    async def _on_all(self, boxes: list[str], step: Callable[[str], Awaitable[None]], words: str) -> None:
        if errors := (await on_each(boxes, step))[1]:
            raise Refused(f"{words}:\n{reasons({name: error.reason for name, error in errors.items()})}")

    async def _require(self, problems: Callable[[], Awaitable[list[str]]], within_s: float = 0) -> None:
        """A box that is back as it was looks healthy, and is not waited for."""
        seen: list[str] = []

        async def of_the_trial() -> list[str]:
            found = await problems()
            boxes = (await self._installer.read(self._run.wave)).found
            if failed := [name for name, box in boxes.items() if box.failed_order == self._job.id]:
                cause = some(seen) if seen else "its agent ended or hung, or its trial ran out"
                raise Refused(f"{as_selectors(failed)} did not come back healthy: {cause}")
            if found and len(boxes) == len(self._run.wave) and all(box.on_trial for box in boxes.values()):
                seen[:] = found
            return found

        await super()._require(of_the_trial, within_s)

    async def _go_back(self) -> list[str]:
        """Puts the wave back in service on its old release, as far as that can be done. Says how it went."""
        run, order, returned, unwell = self._run, self._job.id, {}, set(self._run.wave)

        async def not_back() -> list[str]:
            read = await self._installer.read(run.wave)
            trying = [name for name, box in read.found.items() if box.on_trial]
            await on_each(trying, lambda name: self._installer.end_trial(name, order, keep=False))
            returned.update({n: box.release for n, box in read.found.items() if box.failed_order == order})
            problems = {name: ["it does not answer"] for name in read.missing}
            problems |= {name: ["it is still on trial"] for name in trying}
            for name in returned.keys() - problems.keys():
                problems[name] = await new_problems(self._connect, {name: run.before[name]}, run.releases)
            unwell.clear()
            unwell.update(name for name, found in problems.items() if found)
            return list(unwell)

        self._report("going back on")
        await until_none(not_back, self._timeout_s + _RETURN_S)
        lines = [
            f"{as_selectors(n for n in returned if returned[n] == release)} went back to {release}."
            for release in sorted(set(returned.values()))
        ]
        if unwell:
            lines.append(f"{as_selectors(unwell)} is not healthy yet; see 'ddcos status'.")
        with contextlib.suppress(BoxError, Refused):  # the report names what is left drained
            await self._undrain([name for name in run.wave if name not in unwell])
            if not unwell:
                await until_none(self._not_in_service, self._timeout_s)
        return lines
