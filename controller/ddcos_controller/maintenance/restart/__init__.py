"""The rolling restart: drain, restart, check and undrain, wave by wave."""

from typing import Any

from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput, Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.access.audit import Audit
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.jobs import Job, Jobs, RunningJob
from ddcos_controller.errors import NotFound
from ddcos_controller.maintenance.restart.order import restart_order
from ddcos_controller.maintenance.restart.record import Restart, Run
from ddcos_controller.maintenance.restart.runner import WaveRunner
from ddcos_controller.maintenance.restart.wave import Wave, WaveServices
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.store.watch_cache import WatchCache

JOB = "restart"


class RestartRequest(BaseModel, extra="forbid"):
    boxes: list[str] = Field(default=[], max_length=4096, description="Names or ranges; none with `resume`.")
    resume: bool = Field(default=False, description="Go on with the restart that stopped.")
    wave_size: int | None = Field(default=None, ge=1, le=4096, description="At most so many boxes at a time.")
    timeout_s: float = Field(default=300, gt=0, le=86_400, description="For a box to be back and healthy.")
    force: bool = Field(default=False, description="Drain a single box even if that breaks the floor.")


class Restarts:
    def __init__(self, cache: WatchCache, jobs: Jobs, audit: Audit, services: WaveServices) -> None:
        self._jobs = jobs
        self._services = services
        self._runner = WaveRunner(JOB, Run, cache, jobs, audit, services)
        jobs.register(JOB, self._run_job)

    async def last(self) -> Restart:
        run = await self._runner.load()
        if run is None:
            raise NotFound("no rolling restart has been run; start one with 'ddcos restart BOX...'")
        return _shown(run)

    async def preview(self, request: RestartRequest) -> Restart:
        plan = (await self._services.changes.latest()).plan
        waves, warnings = await self._runner.preview(plan, await self._starting_point(plan, request))
        return Restart(state="dry-run", waves=waves, warnings=warnings)

    async def submit(self, caller: Caller, request: RestartRequest) -> Job:
        """A restart that could not be finished with the fabric as it is now is not begun."""
        await self._runner.require_idle()
        boxes = (await self.preview(request)).done
        summary = f"{'resume the restart of' if request.resume else 'restart'} {as_selectors(boxes)}"
        return await self._jobs.submit(caller, JOB, summary, request.model_dump(exclude_unset=True))

    async def stop(self, caller: Caller, dry_run: bool) -> Restart:
        return _shown(await self._runner.stop(caller, dry_run))

    async def _starting_point(self, plan: Fabric, request: RestartRequest) -> Run:
        if request.resume == bool(request.boxes):
            raise BadInput("name the boxes to restart, or give --resume alone")
        if not request.resume:
            waiting = restart_order(plan, plan.names.boxes(request.boxes))
            run = Run(state="running", waiting=waiting, drained=await self._runner.left_drained(plan))
        elif (last := await self._runner.load()) is None or last.state == "done":
            raise Refused("there is no stopped restart to resume; name the boxes to restart")
        else:
            run = last.model_copy(update={"state": "running", "reason": None})
            run.keep_only(plan.boxes)
        run.wave_size, run.force = request.wave_size or run.wave_size, request.force or run.force
        return run

    async def _run_job(self, job: RunningJob) -> dict[str, Any]:
        request = RestartRequest.model_validate(job.params)
        run = await self._runner.run(
            job,
            lambda plan: self._starting_point(plan, request),
            lambda run: Wave(self._services, job, run, request.timeout_s, self._runner.save),
        )
        if run.state == "stopped":
            raise Refused(self._runner.why_stopped(run, "Go on with 'ddcos restart --resume'."))
        return _shown(run).model_dump(mode="json")


def _shown(run: Run) -> Restart:
    return Restart.model_validate(run.model_dump())
