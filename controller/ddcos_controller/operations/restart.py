"""The rolling restart: drain, restart, check and undrain, wave by wave.

Its record in the store is written before each step that cannot be repeated, so the next leader, or
`restart --resume` after a failure, goes on from there and restarts no box twice.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from pydantic import BaseModel, Field

from ddcos.errors import BadInput, DdcosError, Refused
from ddcos.fabric.ids import Role
from ddcos.fabric.planner import Fabric
from ddcos.fabric.selectors import Endpoint
from ddcos_controller.controller import Controller
from ddcos_controller.jobs import Job, RunningJob
from ddcos_controller.leadership import Deposed
from ddcos_controller.operations.drain import Targets, drain, undrain
from ddcos_controller.operations.restart_health import Baseline, new_problems, read_baselines, restarted
from ddcos_controller.operations.settling import (
    cabled_ends,
    may_answer,
    not_yet_used,
    still_carrying,
    survey,
    until_none,
)
from ddcos_controller.operations.waves import next_wave, plan_waves, restart_order
from ddcos_controller.problems import NotFound, Unavailable
from ddcos_controller.rollout.boxes import on_each
from ddcos_controller.rollout.outcome import Options
from ddcos_controller.rollout.wording import ranges
from ddcos_controller.southbound.driver import BoxRefused, Unreachable
from ddcos_controller.telemetry.naming import some
from ddcos_controller.telemetry.part import telemetry_of
from ddcos_controller.tokens import Caller

JOB = "restart"
_RECORD = "restart/run"
_STOP = "restart/stop"
_RESTART_AGENT = '<restart-agent xmlns="urn:ddcos:ddcos-system"/>'
_RESTART_BOX = '<system-restart xmlns="urn:ietf:params:xml:ns:yang:ietf-system"/>'
_NOTHING = (
    '<get-config xmlns="urn:ietf:params:xml:ns:netconf:base:1.0">'
    "<source><running/></source><filter/></get-config>"
)


class RestartRequest(BaseModel, extra="forbid"):
    boxes: list[str] = Field(default=[], max_length=4096, description="Names or ranges; none with `resume`.")
    resume: bool = Field(default=False, description="Go on with the restart that stopped.")
    wave_size: int | None = Field(default=None, ge=1, le=4096, description="At most so many boxes at a time.")
    timeout_s: float = Field(default=300, gt=0, le=86_400, description="For a box to be back and healthy.")
    force: bool = Field(default=False, description="Drain a single box even if that breaks the floor.")


class Restart(BaseModel):
    state: Literal["dry-run", "running", "stopped", "done"]
    waves: list[list[str]] = Field(default=[], description="Those done; in a dry run, those planned.")
    wave: list[str] = Field(default=[], description="The one under way, or at which it stopped.")
    waiting: list[str] = []
    drained: list[str] = Field(default=[], description="Boxes that it has drained and not yet undrained.")
    releases: dict[str, str] = Field(default={}, description="What each restarted box now runs.")
    reason: str | None = Field(default=None, description="Why it stopped.")
    warnings: list[str] = []

    @property
    def done(self) -> list[str]:
        return [name for wave in self.waves for name in wave]


class _Run(Restart):
    job: str = ""
    wave_size: int | None = None
    force: bool = False
    before: dict[str, Baseline] = {}
    """Of the boxes of `wave`."""


class Restarts:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._turn = asyncio.Lock()
        controller.jobs.register(JOB, self._run_job)

    async def last(self) -> Restart:
        run = await self._load()
        if run is None:
            raise NotFound("no rolling restart has been run; start one with 'ddcos restart BOX...'")
        return _shown(run)

    async def preview(self, request: RestartRequest) -> Restart:
        plan = (await self._controller.changes.latest()).plan
        run, telemetry = await self._starting_point(plan, request), telemetry_of(self._controller)
        waves = await asyncio.to_thread(
            plan_waves,
            await survey(telemetry, plan),
            run.waiting,
            run.done + run.wave,
            run.wave_size,
            run.force,
        )
        silent = [name for name in run.wave + run.waiting if not may_answer(telemetry, name)]
        warnings = [f"it would stop at a box that does not answer: {ranges(silent)}"] if silent else []
        return Restart(state="dry-run", waves=[run.wave] * bool(run.wave) + waves, warnings=warnings)

    async def submit(self, caller: Caller, request: RestartRequest) -> Job:
        """A restart that could not be finished with the fabric as it is now is not begun."""
        await self._controller.mirror.sync()
        self._require_idle()
        boxes = (await self.preview(request)).done
        summary = f"{'resume the restart of' if request.resume else 'restart'} {ranges(boxes)}"
        return await self._controller.jobs.submit(
            caller, JOB, summary, request.model_dump(exclude_unset=True)
        )

    async def stop(self, caller: Caller, dry_run: bool) -> Restart:
        """Lets the wave under way finish, and begins no other."""
        run = await self._load()
        if run is None or run.state != "running":
            raise Refused("no rolling restart is running; see 'ddcos restart --status'")
        if not dry_run:
            await self._controller.store.transact({_STOP: run.job.encode()})
            await self._controller.audit.record(caller, "stop the restart after this wave")
        return _shown(run)

    def _require_idle(self, but: str = "") -> None:
        for job in self._controller.jobs.all.values():
            if job.kind == JOB and not job.finished and job.id != but:
                raise Refused(
                    f"another restart is under way ({job.summary}); wait, or 'ddcos restart --stop'"
                )

    async def _load(self) -> _Run | None:
        entry = await self._controller.store.get(_RECORD)
        return _Run.model_validate_json(entry.value) if entry else None

    async def _save(self, run: _Run) -> None:
        await self._controller.leadership.write({_RECORD: run.model_dump_json().encode()})

    async def _starting_point(self, plan: Fabric, request: RestartRequest) -> _Run:
        last = await self._load()
        if request.resume == bool(request.boxes):
            raise BadInput("name the boxes to restart, or give --resume alone")
        if not request.resume:
            targets = Targets.named(plan, request.boxes)
            if targets.ends:
                raise BadInput(f"{min(targets.ends)} is a port; name whole boxes")
            # What a stopped restart left drained is undrained by the one that takes those boxes over.
            left = [name for name in (last.drained if last else ()) if name in plan.drained_boxes]
            run = _Run(state="running", waiting=restart_order(plan, list(targets.boxes)), drained=left)
        elif last is None or last.state == "done":
            raise Refused("there is no stopped restart to resume; name the boxes to restart")
        else:
            run = last.model_copy(update={"state": "running", "reason": None})
            run.wave, run.waiting = (
                [n for n in names if n in plan.boxes] for names in (run.wave, run.waiting)
            )
        run.wave_size, run.force = request.wave_size or run.wave_size, request.force or run.force
        return run

    async def _run_job(self, job: RunningJob) -> dict[str, Any]:
        request = RestartRequest.model_validate(job.params)
        if self._turn.locked():
            self._require_idle(but=job.id)
        async with self._turn:
            run = await self._load()
            if run is None or run.job != job.id:
                run = await self._starting_point((await self._controller.changes.latest()).plan, request)
                run.job = job.id
            try:
                await self._save(run)
                while run.wave or run.waiting:
                    await _Wave(self._controller, job, run, request.timeout_s, self._save).run()
                    stop = await self._controller.store.get(_STOP)
                    if run.waiting and stop and stop.value.decode() == job.id:
                        raise Refused("it was asked to stop")
            except (Deposed, Unavailable):
                raise
            except DdcosError as error:
                run.state, run.reason = "stopped", str(error)
                drained = (await self._controller.changes.latest()).plan.drained_boxes
                run.drained = [name for name in run.drained if name in drained]
                await self._save(run)
                raise Refused(_stopped(run)) from None
            run.state = "done"
            await self._save(run)
        await self._controller.audit.record(job.caller, job.summary, detail=f"in {len(run.waves)} waves")
        return _shown(run).model_dump(mode="json")


def _shown(run: _Run) -> Restart:
    return Restart.model_validate(run.model_dump())


def _stopped(run: _Run) -> str:
    lines = [f"the restart stopped: {run.reason}"]
    for label, boxes in (("Done", run.done), ("Left drained", run.drained), ("Not begun", run.waiting)):
        lines += [f"{label}: {ranges(boxes)}."] if boxes else []
    return "\n".join([*lines, "Go on with 'ddcos restart --resume'."])


class _Wave:
    """Takes the run's wave, or else its next, to the end. Every step may be taken again."""

    def __init__(
        self,
        controller: Controller,
        job: RunningJob,
        run: _Run,
        timeout_s: float,
        save: Callable[[_Run], Awaitable[None]],
    ) -> None:
        self._controller = controller
        self._job = job
        self._run = run
        self._timeout_s = timeout_s
        self._save = save
        self._connect = controller.southbound.new_gnmi

    async def run(self) -> None:
        controller, run, caller = self._controller, self._run, self._job.caller
        plan = (await controller.changes.latest()).plan
        if not run.wave:
            await self._choose(plan)
        fabric_boxes = [name for name in run.wave if plan.boxes[name].role is not Role.NCP]
        back = await self._back()
        due = [name for name in run.wave if name not in back]
        if to_drain := [name for name in fabric_boxes if name in due]:
            self._report("draining")
            run.drained += [name for name in to_drain if name not in {*plan.drained_boxes, *run.drained}]
            await self._save(run)
            await drain(controller, caller, to_drain, run.force, Options())
            await self._require(lambda: still_carrying(self._connect, cabled_ends(plan, to_drain)))
        self._report("restarting")
        _, errors = await on_each(due, lambda name: self._restart(name, whole_box=name in fabric_boxes))
        for error in errors.values():
            raise error
        self._report("checking")
        before = {name: run.before[name] for name in run.wave}
        await self._require(lambda: new_problems(self._connect, before, run.releases))
        for name in run.wave:
            telemetry_of(controller).collector.retry_now(name)
        if ours := [name for name in run.wave if name in run.drained]:
            self._report("undraining")
            await undrain(controller, caller, ours, Options(), wait=False)
            run.drained = [name for name in run.drained if name not in ours]
        await self._require(self._not_in_service)
        run.waves, run.wave, run.before = [*run.waves, run.wave], [], {}
        await self._save(run)

    async def _choose(self, plan: Fabric) -> None:
        run = self._run
        now = await survey(telemetry_of(self._controller), plan)
        waiting = [name for name in run.waiting if name in plan.boxes]
        wave = await asyncio.to_thread(next_wave, now, waiting, run.done, run.wave_size, run.force)
        run.before = await read_baselines(self._connect, wave)
        run.wave, run.waiting = wave, waiting[len(wave) :]
        await self._save(run)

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
        southbound = self._controller.southbound
        epoch = self._controller.leadership.epoch
        await southbound.repeatable_rpc(name, _NOTHING)  # replaces a session that has died while idle
        # The reply may be lost in the restart; whether that took place is judged by the start time.
        with contextlib.suppress(Unreachable):
            try:
                await southbound.rpc(name, _RESTART_BOX if whole_box else _RESTART_AGENT, epoch)
            except BoxRefused:
                if not whole_box:
                    raise
                await southbound.rpc(name, _RESTART_AGENT, epoch)
        southbound.end_session(name)

    async def _not_in_service(self) -> list[str]:
        plan = (await self._controller.changes.latest()).plan
        drained = {*cabled_ends(plan, plan.drained_boxes), *plan.drained_links}
        worked = {Endpoint(name, port) for name in self._run.wave for port in self._run.before[name].links}
        ends = [
            end
            for end in cabled_ends(plan, self._run.wave)
            if drained.isdisjoint((end, plan.topology.peer(end)))
        ]
        telemetry = telemetry_of(self._controller)
        unheard = [
            f"{name} streams no telemetry" for name in self._run.wave if name not in telemetry.view.live
        ]
        return unheard or await not_yet_used(telemetry, plan, ends, worked)

    async def _require(self, problems: Callable[[], Awaitable[list[str]]]) -> None:
        if left := await until_none(problems, self._timeout_s):
            raise Refused(f"after {self._timeout_s:g} s, {some(left)}")

    def _report(self, doing: str) -> None:
        run, done = self._run, len(self._run.done)
        text = f"wave {len(run.waves) + 1}: {doing} {ranges(run.wave)}"
        self._job.report(text, done, done + len(run.wave) + len(run.waiting))
