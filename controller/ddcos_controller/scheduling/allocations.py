"""Starting and ending allocations, and keeping changes of the intent off isolated jobs.

    [starting] ─► the job's NCPs ─► every chip ─► [running] ─► [ending] ─► its NCPs let go ─► [gone]
                        └── any failure ──┴───────────────────────▲

Brackets are writes to the store. None of this is a revision, so it waits for no rollout.
"""

import asyncio
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated, Any, Literal
from weakref import WeakValueDictionary

from msgspec.structs import replace
from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import some
from ddcos.fabric.intent.selectors import MAX_SELECTOR_LENGTH
from ddcos.fabric.plan.planner import Fabric
from ddcos.views.reading import read_states
from ddcos.views.state import IDENTITY
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.jobs import Job, Jobs, RunningJob
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.intent.revisions import NO_INTENT, Revision, Revisions
from ddcos_controller.rollout.boxes import on_each
from ddcos_controller.rollout.health import Check, TrialCommit
from ddcos_controller.rollout.wording import reasons
from ddcos_controller.scheduling import rules
from ddcos_controller.scheduling.keeper import AllocationKeeper
from ddcos_controller.scheduling.records import Allocation, AllocationStore, new_run
from ddcos_controller.scheduling.spread import TenantSpread
from ddcos_controller.telemetry.host_list import host_list
from ddcos_controller.telemetry.service import Telemetry

MAX_ALLOCATIONS = 10_000
PATIENCE_S = 15.0
_STREAM_S = 2.0

HostLists = Annotated[
    list[Annotated[str, Field(max_length=MAX_SELECTOR_LENGTH)]],
    Field(min_length=1, max_length=20_000, description="Servers or host lists, such as `gpu-[001-064]`."),
]


class AllocationRequest(BaseModel, extra="forbid"):
    hosts: HostLists
    isolate: bool = Field(default=False, description="Give the servers a tenant of their own.")
    uses: list[Annotated[str, Field(max_length=64)]] = Field(
        default=[], max_length=64, description="Tenants, or `default`, that the isolated job reaches."
    )
    scheduler: Literal["slurm"] | None = Field(
        default=None, description="Set by Slurm's prolog. Its hooks and `slurm sync` end no others."
    )


class AllocationRow(BaseModel):
    id: str
    hosts: list[str] = Field(description="Its servers.")
    isolated: bool
    started: datetime
    ended: datetime | None
    state: Literal["starting", "running", "ended"]
    run: str = Field(description="Tells apart the runs of a job that was requeued.")
    tenant: str | None = Field(description="Of an isolated job.")
    uses: list[str]
    user: str = Field(description="Who started the allocation; not the job's owner.")
    scheduler: str | None = Field(description="`slurm` if its prolog started it.")
    ports: list[str] = Field(description="Empty in the answer to a start or an end.")

    @classmethod
    def of(cls, each: Allocation) -> "AllocationRow":
        same = {name: getattr(each, name) for name in cls.model_fields if name != "ports"}
        state = "ended" if each.ended else each.state
        tenant = each.tenant if each.isolated else None
        return cls.model_validate(
            same | {"state": state, "tenant": tenant, "ports": list(map(str, each.ends()))}
        )


class AllocationChange(AllocationRow):
    changed: bool = Field(description="False if it had already started, or ended.")
    dry_run: bool
    lagging: list[str] = Field(description="NCPs in service whose chips were not seen to follow.")


class Allocations:
    def __init__(
        self,
        store: AllocationStore,
        keeper: AllocationKeeper,
        leadership: Leadership,
        jobs: Jobs,
        revisions: Revisions,
        telemetry: Telemetry,
        rolling_out: asyncio.Lock,
    ) -> None:
        self.store = store
        self.unreleased = keeper.unreleased
        self._keeper = keeper
        self._leadership = leadership
        self._jobs = jobs
        self._revisions = revisions
        self._telemetry = telemetry
        self._rolling_out = rolling_out
        self._on_trial: Revision | None = None
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        jobs.register("allocation", self._run, frequent=True)

    async def submit_start(self, caller: Caller, job: str, request: AllocationRequest, dry_run: bool) -> Job:
        if request.uses and not request.isolate:
            raise BadInput("only an isolated job uses tenants; add --isolate, or leave out --uses")
        params = {"id": job, "request": request.model_dump(), "dry_run": dry_run}
        return await self._submit(caller, f"start allocation {job}", params)

    async def submit_end(self, caller: Caller, job: str, run: str | None, dry_run: bool) -> Job:
        """With `run`, a later run of the same job is left alone."""
        return await self._submit(
            caller, f"end allocation {job}", {"id": job, "run": run, "dry_run": dry_run}
        )

    async def _submit(self, caller: Caller, summary: str, params: dict[str, Any]) -> Job:
        return await self._jobs.submit(
            caller, "allocation", summary + " (dry run)" * params["dry_run"], params
        )

    async def _run(self, job: RunningJob) -> dict[str, Any]:
        name, dry_run = job.params["id"], job.params["dry_run"]
        async with self._turns.setdefault(name, asyncio.Lock()):
            if "request" in job.params:
                request = AllocationRequest.model_validate(job.params["request"])
                allocation, changed, lagging = await self._start(job, name, request, dry_run)
            else:
                allocation, changed, lagging = await self._end(job, name, job.params["run"], dry_run)
        # The ports are left out, since a job's record is copied to every replica.
        row = AllocationRow.of(allocation).model_dump(mode="json")
        return row | {"ports": [], "changed": changed, "dry_run": dry_run, "lagging": lagging}

    async def _start(
        self, job: RunningJob, name: str, request: AllocationRequest, dry_run: bool
    ) -> tuple[Allocation, bool, list[str]]:
        wanted = self._wanted(job.caller, name, request)
        if wanted.isolated:
            await self._require_in_service(wanted)
        else:
            await self._require_released(wanted)
        async with self._keeper.admitting:
            allocation = await self._admit(wanted)
            if allocation is wanted and not dry_run:
                await self._leadership.write(self.store.stored(wanted))
        if dry_run or not allocation.isolated:
            return allocation, allocation is wanted, []
        is_new = allocation.state == "starting"
        try:
            lagging = await self._isolate(job, allocation)
        except Exception:
            if is_new:
                await self._leadership.write(self.store.ending(allocation))
                await self._release(allocation)
            raise
        async with self._keeper.admitting:
            if self.store.table.get(allocation.tenant, allocation).ended:
                raise Refused(f"job {name} was not isolated: a later job turned out to have its servers")
            if is_new:
                allocation = replace(allocation, state="running")
                await self._leadership.write(self.store.stored(allocation) | _told(job, allocation))
        return allocation, is_new, lagging

    def _wanted(self, caller: Caller, name: str, request: AllocationRequest) -> Allocation:
        if (running := self._revisions.running) is None:
            raise Refused(NO_INTENT)
        plan = running.plan
        for problem in rules.unknown_tenants(plan, request.uses):
            raise BadInput(problem)
        # A host can claim any name by LLDP, so isolation goes by the intent's alone.
        if request.isolate:
            servers = rules.servers(plan.names, request.hosts)
        else:
            servers = rules.known_servers(self._telemetry.view, plan, request.hosts)
        if not servers:
            raise BadInput("none of these has a host port; name servers, such as gpu-[001-004]")
        return Allocation(
            name,
            new_run(request.scheduler),
            datetime.now(UTC),
            caller.name,
            list(servers),
            rules.by_box(chain(*servers.values())),
            request.isolate,
            sorted(set(request.uses)),
            "starting" if request.isolate else "running",
        )

    async def _require_in_service(self, wanted: Allocation) -> None:
        view = self._telemetry.view
        unheard = [box for box in wanted.ports if box not in view.live]
        problems = (await read_states(self._telemetry.connect, unheard, *IDENTITY[:1])).missing
        problems |= {box: "it is out of service" for box in wanted.ports if self._is_cut_off(box)}
        if problems:
            raise Refused(f"job {wanted.id} was not isolated, since its servers use:\n{reasons(problems)}")

    async def _require_released(self, wanted: Allocation) -> None:
        """A box that answers is about to be told of the last job's end, so that is waited for."""

        def held() -> dict[str, str]:
            jobs = self.unreleased()
            return {
                end.box: f"it has not been told that the isolated job {jobs[end]} has ended"
                for end in wanted.ends()
                if end in jobs
            }

        telemetry = self._telemetry
        await self._keeper.changed.until(lambda: telemetry.view.live.keys().isdisjoint(held()), PATIENCE_S)
        if problems := held():
            raise Refused(f"job {wanted.id} was not started, since its servers use:\n{reasons(problems)}")

    def _is_cut_off(self, box: str) -> bool:
        view = self._telemetry.view
        alone = view.plan is not None and len(view.plan.topology.ncps) == 1
        return view.plan is None or box in view.plan.drained_boxes or not (alone or view.capacity.get(box, 1))

    async def _admit(self, wanted: Allocation) -> Allocation:
        """`wanted`, or the same allocation if it has been asked for before."""
        active = self.store.active
        if known := self.store.named(wanted.id):
            if (set(known.ends()), known.isolated, known.uses) == (
                set(wanted.ends()),
                wanted.isolated,
                wanted.uses,
            ):
                return known
            how = "isolated on" if known.isolated else "on"
            raise Refused(
                f"job {known.id} has already started, {how} {host_list(known.hosts)}; "
                f"to change it, first run 'ddcos allocation end {known.id}'"
            )
        if len(active) >= MAX_ALLOCATIONS:
            raise Refused(f"there are {MAX_ALLOCATIONS:,} allocations already; end those that are over")
        if problem := rules.rival(wanted, active):
            raise Refused(problem)
        for revision in self._revisions_in_play() if wanted.isolated else ():
            problem = next(rules.conflicts(revision.plan, wanted), None)
            if problem := problem or await asyncio.to_thread(
                rules.ambiguity, revision.plan, [*active, wanted]
            ):
                which = (
                    ""
                    if revision is self._revisions.current
                    else f" in the pending revision {revision.number}"
                )
                raise Refused(f"job {wanted.id} cannot be isolated: {problem}{which}")
        return wanted

    def _revisions_in_play(self) -> list[Revision]:
        """The current one, and any that may take its place."""
        trial, revisions = self._on_trial, self._revisions
        if trial and (trial.number <= revisions.state.latest or not self._rolling_out.locked()):
            trial = self._on_trial = None
        return [each for each in (revisions.current, revisions.pending, trial) if each]

    async def _isolate(self, job: RunningJob, allocation: Allocation) -> list[str]:
        owners = list(allocation.ports)
        _, errors = await on_each(owners, self._keeper.give, job.report, "isolating")
        if errors:
            why = reasons({box: error.reason for box, error in errors.items()})
            raise Refused(f"job {allocation.id} was not isolated, because of:\n{why}")
        job.report("waiting for every chip")
        lagging = await self._spread(allocation, owners, entered=True)
        if own := [box for box in lagging if box in owners]:
            raise Refused(
                f"job {allocation.id} was not isolated: after {_patience_s(allocation):g} s "
                f"the chip of {some(own)} lacks some of its ports; run 'ddcos verify'"
            )
        return lagging

    async def _spread(self, allocation: Allocation, owners: Collection[str], entered: bool) -> list[str]:
        telemetry, plan = self._telemetry, self._telemetry.view.plan
        assert plan, "an allocation was made from it"
        owners = [box for box in owners if box in plan.boxes and (entered or not self._is_cut_off(box))]
        ncps = [
            box.name
            for box in plan.topology.ncps
            if box.name in owners or (box.name in telemetry.view.witnesses and not self._is_cut_off(box.name))
        ]
        lagging = await TenantSpread(plan, allocation, owners, entered).wait(
            telemetry.connect, ncps, _patience_s(allocation)
        )

        def shown() -> bool:
            live = telemetry.view.live
            ports = (
                live[box].ports.get(port) for box, port in allocation.ends() if box in owners and box in live
            )
            return all((port.tenant == allocation.tenant) == entered for port in ports if port)

        await telemetry.changed.until(shown, _STREAM_S)  # so that the next command agrees
        return lagging

    async def _end(
        self, job: RunningJob, name: str, run: str | None, dry_run: bool
    ) -> tuple[Allocation, bool, list[str]]:
        async with self._keeper.admitting:
            allocation = await self.store.find(name)
            ends = allocation.ended is None and run in (None, allocation.run)
            if dry_run or not ends:
                return allocation, ends, []
            await self._leadership.write(self.store.ending(allocation) | _told(job, allocation))
        ended = replace(allocation, ended=datetime.now(UTC))
        if not allocation.isolated:
            return ended, True, []
        holding = await self._release(allocation)
        job.report("waiting for every chip")
        lagging = await self._spread(allocation, allocation.ports.keys() - set(holding), entered=False)
        return ended, True, list(dict.fromkeys([*holding, *lagging]))

    async def _release(self, allocation: Allocation) -> list[str]:
        """Returns the boxes that are left to the keeper."""
        live = self._telemetry.view.live
        await on_each([box for box in allocation.ports if box in live], self._keeper.give)
        return self._keeper.holding(allocation)

    async def objections(self, old: Fabric, new: Fabric) -> list[str]:
        """A guard on changes. What would take ports from an isolated job is refused even with `force`."""
        isolated = [each for each in self.store.active if each.isolated]
        await _require_kept(new, isolated)
        lost = {each.name for each in old.intent.tenants} - {each.name for each in new.intent.tenants}
        return [
            f"it would end the tenant {name}, which is used by job {some(users)}"
            for name in sorted(lost)
            if (users := [each.id for each in isolated if name in each.uses])
        ]

    async def guard_trial(self, trial: TrialCommit) -> Check:
        """Asks again just before the commits, since a job may have started while boxes were validating."""
        async with self._keeper.admitting:
            if trial.old is None or trial.old.plan is not trial.new.plan:
                await _require_kept(trial.new.plan, [each for each in self.store.active if each.isolated])
            self._on_trial = trial.new
        return lambda: asyncio.sleep(0, [])


def _patience_s(allocation: Allocation) -> float:
    """Every NCP takes in a record from each of the job's."""
    return PATIENCE_S + len(allocation.ports) // 2


async def _require_kept(plan: Fabric, isolated: Sequence[Allocation]) -> None:
    def check() -> None:
        for allocation in isolated:
            for problem in rules.conflicts(plan, allocation):
                raise Refused(
                    f"job {allocation.id} is isolated, and with this change {problem}; "
                    f"wait for its end, or run 'ddcos allocation end {allocation.id}'"
                )
        if problem := rules.ambiguity(plan, isolated) or "":
            raise Refused(f"this change does not fit with the isolated jobs: {problem}")

    if isolated:
        await asyncio.to_thread(check)


def _told(job: RunningJob, allocation: Allocation) -> dict[str, bytes]:
    """A job that is not isolated changes nothing in the fabric, and thousands would crowd the audit."""
    uses = f", using {', '.join(allocation.uses)}" if allocation.uses else ""
    detail = f"{host_list(allocation.hosts)}, isolated{uses}"
    return audited(job.caller, job.summary, "ok", detail) if allocation.isolated else {}
