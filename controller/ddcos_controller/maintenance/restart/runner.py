"""Takes a run through its waves, for restarts and upgrades alike.

Its record in the store is written before each step that cannot be repeated, so the next leader goes on
from there and restarts no box twice.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from ddcos.base.errors import DdcosError, Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.access.audit import Audit
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.jobs import Jobs, RunningJob
from ddcos_controller.cluster.leadership import LeadershipLost
from ddcos_controller.errors import Unavailable
from ddcos_controller.maintenance.convergence import may_answer, survey
from ddcos_controller.maintenance.restart.order import plan_waves
from ddcos_controller.maintenance.restart.record import Run
from ddcos_controller.maintenance.restart.wave import Wave, WaveServices
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.store.watch_cache import WatchCache

_R = TypeVar("_R", bound=Run)
_KINDS = ("restart", "upgrade")
"""Each is a job and a command. Only one of them runs at a time."""
_STOP = "restart/stop"


class WaveRunner(Generic[_R]):
    def __init__(
        self, kind: str, record: type[_R], cache: WatchCache, jobs: Jobs, audit: Audit, services: WaveServices
    ) -> None:
        self._kind = kind
        self._record = record
        self._cache = cache
        self._jobs = jobs
        self._audit = audit
        self._services = services

    async def load(self) -> _R | None:
        entry = await self._cache.store.get(f"{self._kind}/run")
        return self._record.model_validate_json(entry.value) if entry else None

    async def save(self, run: Run) -> None:
        await self._services.leadership.write({f"{self._kind}/run": run.model_dump_json().encode()})

    async def left_drained(self, plan: Fabric) -> list[str]:
        """What a stopped run left drained is undrained by the one that takes those boxes over."""
        last = await self.load()
        return [name for name in (last.drained if last else ()) if name in plan.drained_boxes]

    async def preview(self, plan: Fabric, run: Run) -> tuple[list[list[str]], list[str]]:
        """The waves, and warnings."""
        telemetry = self._services.telemetry
        now = await survey(telemetry, plan)
        waves = await asyncio.to_thread(
            plan_waves, now, run.waiting, run.done + run.wave, run.wave_size, run.force
        )
        silent = [name for name in run.wave + run.waiting if not may_answer(telemetry, name)]
        warnings = [f"it would stop at a box that does not answer: {as_selectors(silent)}"] if silent else []
        return [run.wave] * bool(run.wave) + waves, warnings

    async def require_idle(self, before_job: str = "") -> None:
        await self._cache.sync()
        for job in self._jobs.all.values():
            if job.kind in _KINDS and not job.finished and (not before_job or job.id < before_job):
                raise Refused(
                    f"another {job.kind} is under way ({job.summary}); wait, or 'ddcos {job.kind} --stop'"
                )

    async def stop(self, caller: Caller, dry_run: bool) -> _R:
        """Lets the wave under way finish, and begins no other."""
        run = await self.load()
        if run is None or run.state != "running":
            raise Refused(f"no rolling {self._kind} is running; see 'ddcos {self._kind} --status'")
        if not dry_run:
            await self._cache.store.transact({_STOP: run.job.encode()})
            await self._audit.record(caller, f"stop the {self._kind} after this wave")
        return run

    async def run(
        self, job: RunningJob, begin: Callable[[Fabric], Awaitable[_R]], wave: Callable[[_R], Wave]
    ) -> _R:
        """Returns a run that is done, or that has stopped and says why."""
        changes, run = self._services.changes, await self.load()
        if run is None or run.job != job.id:
            await self.require_idle(before_job=job.id)
            run = await begin((await changes.latest()).plan)
            run.job = job.id
        try:
            await self.save(run)
            while plan := await self._plan_for(run):
                await wave(run).run(plan)
                stop = await self._cache.store.get(_STOP)
                if run.waiting and stop and stop.value.decode() == job.id:
                    raise Refused("it was asked to stop")
        except (LeadershipLost, Unavailable):
            raise
        except DdcosError as error:
            run.state, run.reason = "stopped", str(error)
            drained = (await changes.latest()).plan.drained_boxes
            run.drained = [name for name in run.drained if name in drained]
            await self.save(run)
            return run
        run.state = "done"
        await self.save(run)
        await self._audit.record(job.caller, job.summary, detail=f"in {len(run.waves)} waves")
        return run

    async def _plan_for(self, run: Run) -> Fabric | None:
        """The plan for the next wave; None when no box is left."""
        plan = (await self._services.changes.latest()).plan
        run.keep_only(plan.boxes)
        return plan if run.wave or run.waiting else None

    def why_stopped(self, run: Run, advice: str) -> str:
        lines = [f"the {self._kind} stopped: {run.reason}"]
        for label, boxes in (("Done", run.done), ("Left drained", run.drained), ("Not begun", run.waiting)):
            lines += [f"{label}: {as_selectors(boxes)}."] if boxes else []
        return "\n".join([*lines, advice])
