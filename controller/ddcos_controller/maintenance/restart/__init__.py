"""The rolling restart: drain, restart, check and undrain, wave by wave.

Its record in the store is written before each step that cannot be repeated, so the next leader, or
`restart --resume` after a failure, goes on from there and restarts no box twice.
"""

import asyncio
from typing import Any

from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.access.audit import Audit
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.jobs import Job, Jobs, RunningJob
from ddcos_controller.cluster.leadership import LeadershipLost
from ddcos_controller.errors import NotFound, Unavailable
from ddcos_controller.maintenance.convergence import may_answer, survey
from ddcos_controller.maintenance.restart.order import plan_waves, restart_order
from ddcos_controller.maintenance.restart.record import Restart, Run
from ddcos_controller.maintenance.restart.wave import Wave, WaveServices
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.store.watch_cache import WatchCache

JOB = "restart"
_RECORD = "restart/run"
_STOP = "restart/stop"


class RestartRequest(BaseModel, extra="forbid"):
    boxes: list[str] = Field(default=[], max_length=4096, description="Names or ranges; none with `resume`.")
    resume: bool = Field(default=False, description="Go on with the restart that stopped.")
    wave_size: int | None = Field(default=None, ge=1, le=4096, description="At most so many boxes at a time.")
    timeout_s: float = Field(default=300, gt=0, le=86_400, description="For a box to be back and healthy.")
    force: bool = Field(default=False, description="Drain a single box even if that breaks the floor.")


class Restarts:
    def __init__(self, cache: WatchCache, jobs: Jobs, audit: Audit, services: WaveServices) -> None:
        self._cache = cache
        self._jobs = jobs
        self._audit = audit
        self._services = services
        self._turn = asyncio.Lock()
        jobs.register(JOB, self._run_job)

    async def last(self) -> Restart:
        run = await self._load()
        if run is None:
            raise NotFound("no rolling restart has been run; start one with 'ddcos restart BOX...'")
        return _shown(run)

    async def preview(self, request: RestartRequest) -> Restart:
        plan = (await self._services.changes.latest()).plan
        run, telemetry = await self._starting_point(plan, request), self._services.telemetry
        waves = await asyncio.to_thread(
            plan_waves,
            await survey(telemetry, plan),
            run.waiting,
            run.done + run.wave,
            run.wave_size,
            run.force,
        )
        silent = [name for name in run.wave + run.waiting if not may_answer(telemetry, name)]
        warnings = [f"it would stop at a box that does not answer: {as_selectors(silent)}"] if silent else []
        return Restart(state="dry-run", waves=[run.wave] * bool(run.wave) + waves, warnings=warnings)

    async def submit(self, caller: Caller, request: RestartRequest) -> Job:
        """A restart that could not be finished with the fabric as it is now is not begun."""
        await self._cache.sync()
        self._require_idle()
        boxes = (await self.preview(request)).done
        summary = f"{'resume the restart of' if request.resume else 'restart'} {as_selectors(boxes)}"
        return await self._jobs.submit(caller, JOB, summary, request.model_dump(exclude_unset=True))

    async def stop(self, caller: Caller, dry_run: bool) -> Restart:
        """Lets the wave under way finish, and begins no other."""
        run = await self._load()
        if run is None or run.state != "running":
            raise Refused("no rolling restart is running; see 'ddcos restart --status'")
        if not dry_run:
            await self._cache.store.transact({_STOP: run.job.encode()})
            await self._audit.record(caller, "stop the restart after this wave")
        return _shown(run)

    def _require_idle(self, but: str = "") -> None:
        for job in self._jobs.all.values():
            if job.kind == JOB and not job.finished and job.id != but:
                raise Refused(
                    f"another restart is under way ({job.summary}); wait, or 'ddcos restart --stop'"
                )

    async def _load(self) -> Run | None:
        entry = await self._cache.store.get(_RECORD)
        return Run.model_validate_json(entry.value) if entry else None

    async def _save(self, run: Run) -> None:
        await self._services.leadership.write({_RECORD: run.model_dump_json().encode()})

    async def _starting_point(self, plan: Fabric, request: RestartRequest) -> Run:
        last = await self._load()
        if request.resume == bool(request.boxes):
            raise BadInput("name the boxes to restart, or give --resume alone")
        if not request.resume:
            boxes = plan.names.boxes(request.boxes)
            # What a stopped restart left drained is undrained by the one that takes those boxes over.
            left = [name for name in (last.drained if last else ()) if name in plan.drained_boxes]
            run = Run(state="running", waiting=restart_order(plan, boxes), drained=left)
        elif last is None or last.state == "done":
            raise Refused("there is no stopped restart to resume; name the boxes to restart")
        else:
            run = last.model_copy(update={"state": "running", "reason": None})
            run.keep_only(plan.boxes)
        run.wave_size, run.force = request.wave_size or run.wave_size, request.force or run.force
        return run

    async def _plan_for(self, run: Run) -> Fabric | None:
        """The plan for the next wave; None when no box is left."""
        plan = (await self._services.changes.latest()).plan
        run.keep_only(plan.boxes)
        return plan if run.wave or run.waiting else None

    async def _run_job(self, job: RunningJob) -> dict[str, Any]:
        request = RestartRequest.model_validate(job.params)
        if self._turn.locked():
            self._require_idle(but=job.id)
        async with self._turn:
            run = await self._load()
            if run is None or run.job != job.id:
                run = await self._starting_point((await self._services.changes.latest()).plan, request)
                run.job = job.id
            try:
                await self._save(run)
                while plan := await self._plan_for(run):
                    await Wave(self._services, job, run, request.timeout_s, self._save).run(plan)
                    stop = await self._cache.store.get(_STOP)
                    if run.waiting and stop and stop.value.decode() == job.id:
                        raise Refused("it was asked to stop")
            except (LeadershipLost, Unavailable):
                raise
            except DdcosError as error:
                run.state, run.reason = "stopped", str(error)
                drained = (await self._services.changes.latest()).plan.drained_boxes
                run.drained = [name for name in run.drained if name in drained]
                await self._save(run)
                raise Refused(_stopped(run)) from None
            run.state = "done"
            await self._save(run)
        await self._audit.record(job.caller, job.summary, detail=f"in {len(run.waves)} waves")
        return _shown(run).model_dump(mode="json")


def _shown(run: Run) -> Restart:
    return Restart.model_validate(run.model_dump())


def _stopped(run: Run) -> str:
    lines = [f"the restart stopped: {run.reason}"]
    for label, boxes in (("Done", run.done), ("Left drained", run.drained), ("Not begun", run.waiting)):
        lines += [f"{label}: {as_selectors(boxes)}."] if boxes else []
    return "\n".join([*lines, "Go on with 'ddcos restart --resume'."])
