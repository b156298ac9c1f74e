"""Upgrades: a rolling restart in which each box comes back as another release, or else as it was."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput, Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos.releases import MAX_WHEELS, PRODUCT, Wheel, release_id
from ddcos_controller.access.audit import Audit
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.jobs import Job, Jobs, RunningJob
from ddcos_controller.maintenance.restart.order import restart_order
from ddcos_controller.maintenance.restart.runner import WaveRunner
from ddcos_controller.maintenance.restart.wave import WaveServices
from ddcos_controller.maintenance.upgrade.boxes import BoxSoftware, Installer
from ddcos_controller.maintenance.upgrade.record import BoxRelease, Upgrade, UpgradeRun
from ddcos_controller.maintenance.upgrade.wave import UpgradeWave
from ddcos_controller.rollout.boxes import on_each
from ddcos_controller.rollout.wording import as_selectors, reasons
from ddcos_controller.store.watch_cache import WatchCache

JOB = "upgrade"
_NOT_REPLACEABLE = (
    "its agent cannot replace itself: it is of a release without `upgrade`, "
    "or runs in a lab that was started without --own-process for it"
)


class UpgradeRequest(BaseModel, extra="forbid"):
    wheels: list[str] = Field(
        default=[],
        max_length=MAX_WHEELS,
        description="Digests: of ddcos, and of dependencies that boxes lack.",
    )
    rollback: bool = Field(default=False, description="Return boxes to the release that they ran before.")
    boxes: list[str] = Field(
        default=[], max_length=4096, description="By default all; for a rollback, those upgraded last."
    )
    wave_size: int | None = Field(default=None, ge=1, le=4096, description="At most so many boxes at a time.")
    timeout_s: int = Field(default=300, ge=1, le=86_400, description="For a box to be back and healthy.")
    force: bool = Field(default=False, description="Drain a single box even if that breaks the floor.")


class Upgrades:
    def __init__(
        self, cache: WatchCache, jobs: Jobs, audit: Audit, services: WaveServices, installer: Installer
    ) -> None:
        self._installer = installer
        self._jobs = jobs
        self._services = services
        self._runner = WaveRunner(JOB, UpgradeRun, cache, jobs, audit, services)
        jobs.register(JOB, self._run_job)

    async def status(self) -> Upgrade:
        run, plan = await self._runner.load(), (await self._services.changes.latest()).plan
        read, shown = await self._installer.read(plan.boxes), run.shown() if run else Upgrade(state="none")
        shown.boxes = [BoxRelease.of(name, read.found.get(name)) for name in plan.boxes]
        return shown

    async def put_wheel(self, file: str, content: bytes) -> Wheel:
        in_use = any(job.kind == JOB and not job.finished for job in self._jobs.all.values())
        return await self._installer.wheels.put(file, content, make_room=not in_use)

    async def preview(self, request: UpgradeRequest) -> Upgrade:
        return (await self._planned(request))[1]

    async def submit(self, caller: Caller, request: UpgradeRequest) -> Job:
        """An upgrade that some box could not take is not begun."""
        await self._runner.require_idle()
        run, planned = await self._planned(request)
        if planned.missing:
            raise Refused(f"nothing was changed: the release needs wheels for {', '.join(planned.missing)}")
        boxes = as_selectors(run.waiting) or "no box"
        summary = f"upgrade {boxes} to {run.release}" if run.release else f"roll back the release of {boxes}"
        return await self._jobs.submit(caller, JOB, summary, run.model_dump(mode="json"))

    async def stop(self, caller: Caller, dry_run: bool) -> Upgrade:
        return (await self._runner.stop(caller, dry_run)).shown()

    async def _planned(self, request: UpgradeRequest) -> tuple[UpgradeRun, Upgrade]:
        wheels = [await self._installer.wheels.find(digest) for digest in dict.fromkeys(request.wheels)]
        if [wheel.name for wheel in wheels].count(PRODUCT) != (not request.rollback):
            raise BadInput("give one wheel of ddcos, or ask for a rollback")
        plan = (await self._services.changes.latest()).plan
        boxes = await self._read(plan.names.boxes(request.boxes) if request.boxes else list(plan.boxes))
        release = None if request.rollback else release_id(wheels)
        if release:
            due = [name for name, box in boxes.items() if box.release != release or box.on_trial]
        else:
            due = _to_roll_back(boxes, named=bool(request.boxes))
        _refuse({name: _NOT_REPLACEABLE for name in due if not boxes[name].platform})
        _refuse(
            {name: "a release is on trial there; wait for its end" for name in due if boxes[name].on_trial}
        )
        run = UpgradeRun(
            state="running",
            waiting=restart_order(plan, due),
            drained=await self._runner.left_drained(plan),
            release=release,
            unchanged=[name for name in boxes if name not in due],
            **request.model_dump(include={"wave_size", "timeout_s", "force"}),
            wheels=[wheel.digest for wheel in wheels],
        )
        waves, warnings = await self._runner.preview(plan, run)
        missing = await self._missing({name: boxes[name] for name in due}, wheels) if release else []
        planned = Upgrade(state="dry-run", waves=waves, warnings=warnings, missing=missing)
        planned.release, planned.unchanged = release, run.unchanged
        planned.boxes = [BoxRelease.of(name, box) for name, box in boxes.items()]
        return run, planned

    async def _read(self, names: Sequence[str]) -> dict[str, BoxSoftware]:
        read = await self._installer.read(names)
        _refuse({name: f"{why}; name the other boxes to leave it out" for name, why in read.missing.items()})
        return read.found

    async def _missing(self, boxes: Mapping[str, BoxSoftware], wheels: Sequence[Wheel]) -> list[str]:
        async def lacks(name: str) -> list[str]:
            if not boxes[name].adopted:
                await self._installer.adopt(name)
            return (await self._installer.offer(name, wheels))[1]

        found, errors = await on_each(list(boxes), lacks)
        _refuse({name: error.reason for name, error in errors.items()})
        return sorted({requirement for each in found.values() for requirement in each})

    async def _run_job(self, job: RunningJob) -> dict[str, Any]:
        async def begin(_: Fabric) -> UpgradeRun:
            return UpgradeRun.model_validate(job.params)

        if not (run := UpgradeRun.model_validate(job.params)).waiting:  # the last real one stays on record
            return run.shown().model_dump(mode="json") | {"state": "done"}
        run = await self._runner.run(
            job, begin, lambda run: UpgradeWave(self._services, job, run, self._runner.save, self._installer)
        )
        await self._installer.wheels.clear()
        if run.state == "stopped":
            back = "; 'ddcos upgrade --rollback' returns those that are done" * bool(run.done and run.release)
            raise Refused(self._runner.why_stopped(run, f"The same command goes on from here{back}."))
        return run.shown().model_dump(mode="json")


def _to_roll_back(boxes: Mapping[str, BoxSoftware], named: bool) -> list[str]:
    able = {name: box for name, box in boxes.items() if box.previous}
    if not able:
        raise Refused("there is no earlier release to return to; see 'ddcos upgrade --status'")
    newest = max(able.values(), key=lambda box: box.order).release
    return [name for name, box in able.items() if named or box.release == newest]


def _refuse(by_box: Mapping[str, str]) -> None:
    if by_box:
        raise Refused(f"nothing was changed, because of:\n{reasons(by_box)}")
