"""Long work. Any replica stores a job and reports on it; the leader runs it, or else its successor."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ddcos.base.errors import DdcosError
from ddcos_controller.access.audit import audited
from ddcos_controller.access.roles import TokenRole
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.leadership import Leadership, LeadershipLost
from ddcos_controller.errors import NotFound, Unavailable, error_for, status_of
from ddcos_controller.store.base import DamagedRecord
from ddcos_controller.store.blobs import blob_removal, read_blob, write_blob
from ddcos_controller.store.watch_cache import WatchCache

MAX_UNFINISHED = 1000
_KEPT_FINISHED = 200
_PROGRESS_INTERVAL_S = 0.25
_LEADERLESS_S = 30
_FROM_JOB = "raised by a job"

log = logging.getLogger(__name__)


class Progress(BaseModel):
    text: str = "waiting its turn"
    done: int = 0
    total: int = Field(default=0, description="0 when unknown.")


class JobError(BaseModel):
    status: int
    detail: str


class Job(BaseModel):
    id: str
    kind: str
    summary: str
    user: str
    role: TokenRole = TokenRole.ADMIN
    source: str
    created: datetime
    state: Literal["queued", "running", "done", "failed"] = "queued"
    progress: Progress = Progress()
    saved: dict[str, Any] = Field(default={}, description="What a job needs in order to resume.")
    result: dict[str, Any] | None = None
    error: JobError | None = None

    @property
    def finished(self) -> bool:
        return self.state in ("done", "failed")


class RunningJob:
    """What a job's function is given."""

    def __init__(self, job: Job, update: Callable[..., Awaitable[None]], inherited: bool) -> None:
        self.id = job.id
        self.summary = job.summary
        self.created = job.created
        self.caller = Caller(job.user, job.role, job.source)
        self.saved = job.saved
        self.progress = job.progress
        self.params: dict[str, Any] = {}
        self.inherited = inherited
        """True when it was submitted before this leader's term, so that another may have begun it."""
        self._update = update

    def report(self, text: str, done: int = 0, total: int = 0) -> None:
        self.progress = Progress(text=text, done=done, total=total)

    async def save(self, saved: dict[str, Any]) -> None:
        await self._update(self.id, saved=saved)
        self.saved = saved


Runner = Callable[[RunningJob], Awaitable[dict[str, Any]]]


def reported_by_job(error: Exception) -> bool:
    """Such an error is in the audit already."""
    return _FROM_JOB in getattr(error, "__notes__", ())


class Jobs:
    def __init__(self, cache: WatchCache, leadership: Leadership) -> None:
        self._cache = cache
        self._leadership = leadership
        self._runners: dict[str, Runner] = {}
        self._frequent: set[str] = set()
        self.all = cache.table("job", Job, Job.model_validate_json)
        self._last_params: dict[str, dict[str, Any]] = {}
        self._read_at_s: float | None = None
        self._made_after_s: dict[str, float | None] = {}
        cache.followers.append(self._note_arrivals)

    async def _note_arrivals(self) -> None:
        unfinished = (job.id for job in self.all.values() if not job.finished)
        self._made_after_s = {each: self._made_after_s.get(each, self._read_at_s) for each in unfinished}
        self._read_at_s = time.monotonic()

    def greatest_age_s(self, job_id: str) -> float | None:
        """Of an unfinished job, if it came while this replica was watching."""
        made_after_s = self._made_after_s.get(job_id)
        return None if made_after_s is None else time.monotonic() - made_after_s

    def register(self, kind: str, runner: Runner, frequent: bool = False) -> None:
        """Finished jobs of a `frequent` kind are counted apart, so that they do not push out the others."""
        self._frequent |= {kind} if frequent else set()
        self._runners[kind] = runner

    async def submit(
        self, caller: Caller, kind: str, summary: str, params: dict[str, Any], as_is: bool = False
    ) -> Job:
        """With `as_is`, `params` holds only JSON values that never change, so need not be read back here."""
        # A read first: without a quorum it fails, whereas a write might land long after it was given up.
        await self._cache.sync()
        if sum(not job.finished for job in self.all.values()) >= MAX_UNFINISHED:
            raise Unavailable(f"{MAX_UNFINISHED} jobs are waiting already; try again when some have ended")
        # Ids give the jobs their order, also after the clock has stepped back.
        number = max(time.time_ns() // 1000, int(max(self.all, default="0000000")[:-6], 16) + 1)
        job = Job(
            id=f"{number:013x}{secrets.token_hex(3)}",
            kind=kind,
            summary=summary.encode(errors="replace").decode()[:1000],
            user=caller.name,
            role=caller.role,
            source=caller.source,
            created=datetime.now(UTC),
        )
        last_part, _ = await write_blob(self._cache.store.transact, f"params/{job.id}", params)
        self._last_params = {job.id: params} if as_is and self._leadership.is_leader else {}
        try:
            await self._cache.write({**last_part, self.all.key(job.id): job.model_dump_json().encode()})
        except Unavailable as error:
            raise Unavailable(f"{error}. Job {job.id} may have been stored; see 'ddcos jobs' later") from None
        return job

    async def find(self, job_id: str, wait_s: float = 0) -> Job:
        """The job, once it has ended or `wait_s` has passed."""
        if job_id not in self.all:
            await self._cache.refresh()
        await self._cache.changed.until(lambda: job_id not in self.all or self.all[job_id].finished, wait_s)
        if job_id not in self.all:
            raise NotFound(f"there is no job {job_id}; the last {_KEPT_FINISHED} are kept")
        return self.all[job_id]

    async def result(self, job: Job) -> dict[str, Any]:
        """Waits for the job's result, or raises its error."""
        led_at = time.monotonic()
        while not (job := await self.find(job.id, 1)).finished:
            if self._leadership.leader and self._cache.reachable:
                led_at = time.monotonic()
            elif time.monotonic() - led_at > _LEADERLESS_S:
                raise Unavailable(
                    f"no replica can lead, so job {job.id} has not ended; boxes undo unconfirmed changes by "
                    "themselves, and 'ddcos jobs' will say how it ended"
                )
        if job.error:
            error = error_for(job.error.status, job.error.detail)
            error.add_note(_FROM_JOB)
            raise error
        return job.result or {}

    async def serve(self) -> None:
        """The leader's task: starts every unfinished job, oldest first."""
        started: set[str] = set()
        inherited = set(self.all)

        def fresh() -> list[Job]:
            return [job for job in self.all.values() if not job.finished and job.id not in started]

        async with asyncio.TaskGroup() as group:
            while await self._cache.changed.until(fresh):
                started &= self.all.keys()
                for job in sorted(fresh(), key=lambda job: job.id):
                    started.add(job.id)
                    running = RunningJob(job, self._update, job.id in inherited)
                    group.create_task(self._run(job.kind, running))

    def _updated(self, job_id: str, **fields: Any) -> dict[str, bytes | None]:
        return {self.all.key(job_id): self.all[job_id].model_copy(update=fields).model_dump_json().encode()}

    async def _update(self, job_id: str, **fields: Any) -> None:
        await self._leadership.write(lambda: self._updated(job_id, **fields))

    async def _run(self, kind: str, job: RunningJob) -> None:
        work = asyncio.create_task(self._attempt(kind, job))
        try:
            while (await asyncio.wait([work], timeout=_PROGRESS_INTERVAL_S))[1]:
                if job.progress != self.all[job.id].progress:
                    await self._update(job.id, state="running", progress=job.progress)
        finally:
            work.cancel()
            await asyncio.wait([work])
        outcome = work.result()
        writes = dict(await blob_removal(self._cache.store, f"params/{job.id}"))
        if isinstance(outcome, JobError):
            fields = {"state": "failed", "error": outcome}
            writes |= audited(job.caller, job.summary, "refused", outcome.detail)
        else:
            fields = {"state": "done", "result": outcome}
        await self._leadership.write(
            lambda: writes | self._forgotten() | self._updated(job.id, progress=job.progress, **fields)
        )

    async def _attempt(self, kind: str, job: RunningJob) -> dict[str, Any] | JobError:
        try:
            if kind not in self._runners:
                raise DdcosError(f"the leading replica cannot run '{kind}'; run one version on all replicas")
            held = self._last_params.pop(job.id, None)
            job.params = held or await read_blob(self._cache.store, f"params/{job.id}")
            return await self._runners[kind](job)
        except DamagedRecord as error:
            return JobError(status=status_of(error), detail=str(error))
        except (LeadershipLost, Unavailable):
            raise
        except DdcosError as error:
            return JobError(status=status_of(error), detail=str(error)[:20_000])
        except Exception:
            log.exception("job %s (%s) failed", job.id, kind)
            return JobError(status=500, detail=f"job {job.id} hit an internal error; see the leader's log")

    def _forgotten(self) -> dict[str, bytes | None]:
        finished: dict[bool, list[str]] = {False: [], True: []}
        for job in self.all.values():
            finished[job.kind in self._frequent] += [job.id] * job.finished
        old = (each for ids in finished.values() for each in sorted(ids)[:-_KEPT_FINISHED][:20])
        return dict.fromkeys(map(self.all.key, old))
