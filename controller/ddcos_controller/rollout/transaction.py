"""One fabric-wide transaction at a time, in steps that the next leader can resume from the store alone.

    validate ─► [pending] ─► commit under timers ─► check ─► (operator) ─► [applied] ─► confirm
                                  └──────── any failure ────────┴─► cancel ─► [reverted]

Brackets are writes to the store. Until [applied] every box undoes the change by itself; from then on a box
that lacks it is listed as lagging, and is pushed to until it has it.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from ddcos.base.errors import DdcosError, Refused
from ddcos.base.instants import Instant
from ddcos.cli.terminal import Report
from ddcos.config import NodeChange
from ddcos.platform.ids import Role
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import CONTROLLER, Caller
from ddcos_controller.cluster.jobs import RunningJob
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.errors import Unavailable
from ddcos_controller.intent.revisions import INTENTS, Revision, RevisionInfo, Revisions, changed_boxes
from ddcos_controller.inventory import in_order
from ddcos_controller.rollout.boxes import BoxOps, on_each
from ddcos_controller.rollout.catchup import CatchUp
from ddcos_controller.rollout.health import Check, HealthCheck, TrialCommit, lasting_problems
from ddcos_controller.rollout.outcome import Options, Outcome, Pending, RolloutStatus
from ddcos_controller.rollout.preview import disruptions, intended_changes, preview
from ddcos_controller.rollout.wording import as_selectors, drift_text, reasons
from ddcos_controller.southbound.driver import BoxError, BoxRefused, Timer, Unreachable
from ddcos_controller.store.blobs import write_blob
from ddcos_controller.store.watch_cache import WatchCache

INTERRUPTED = "the controller stopped before it had decided"
_TIMER_MARGIN_S = 2
"""Boxes wait this much longer than the controller, so that a last-second confirmation finds them waiting."""
_MAX_LISTED = 10
_OVERWRITE = "'ddcos apply FILE --overwrite' replaces that"
_LOOK_AGAIN_S = 0.5
_WITNESSES = 3


@dataclass(frozen=True, slots=True)
class RolloutSettings:
    revert_after_s: int = 120
    health_patience_s: float = 20


class Rollouts:
    def __init__(
        self,
        cache: WatchCache,
        leadership: Leadership,
        revisions: Revisions,
        boxes: BoxOps,
        catch_up: CatchUp,
        settings: RolloutSettings,
    ) -> None:
        self._cache = cache
        self._leadership = leadership
        self._revisions = revisions
        self._boxes = boxes
        self._catch_up = catch_up
        self._settings = settings
        self._term_began_s = time.monotonic()
        self.health_checks: list[HealthCheck] = []
        self.turn = asyncio.Lock()
        """Held by whoever calls `roll_out`, `confirm` or `revert`."""

    def status(self) -> RolloutStatus:
        state = self._revisions.state
        return RolloutStatus(
            revision=state.current,
            pending=Pending(revision=state.pending, confirm_by=state.confirm_by) if state.pending else None,
            lagging={box: state.lagging[box] for box in in_order(state.lagging)},
            leader=self._leadership.leader,
            store_reachable=self._cache.reachable,
        )

    async def roll_out(self, job: RunningJob, new: Revision, options: Options, message: str = "") -> Outcome:
        old, schema = self._revisions.current, self._boxes.schema
        job.report("compiling")
        differing = await asyncio.to_thread(changed_boxes, old, new)
        involved = in_order({*differing, *(new.plan.boxes if options.overwrite else ())})
        with self._catch_up.kept_from(involved):
            staged, unreachable = await self._validate(job.report, new, involved, differing, options)
            skipped = [box for box in involved if box in unreachable]
            changed = in_order([*staged, *skipped])
            disrupted = await asyncio.to_thread(
                lambda: disruptions(
                    old, new, staged | {b: intended_changes(schema, old, new, b) for b in skipped}
                )
            )
            if options.dry_run:
                await on_each(list(staged), self._boxes.driver.abandon)
                lines = (await asyncio.to_thread(preview, schema, old, new, differing)).changes
                current = self._revisions.state.current
                outcome = Outcome(
                    revision=current, state="dry-run", changed=changed, lagging=skipped, changes=lines
                )
            elif old and not changed and old.intent == new.intent:
                await self._store_owners(job, old, new)
                outcome = Outcome(revision=old.number, state="unchanged")
            else:
                about = datetime.now(UTC), job.caller.name, job.summary, job.id
                info = RevisionInfo(
                    new.number,
                    *about,
                    new.keys,
                    changed,
                    skipped,
                    message=message,
                    overwrite=options.overwrite,
                )
                await self._try(job.report, info, TrialCommit(old, new, list(staged)), options.confirm_s)
                if options.confirm_s:
                    await self._leadership.write(
                        audited(job.caller, job.summary, "ok", _told(info, "pending"))
                    )
                    outcome = self.outcome(info)
                else:
                    outcome = await self.confirm(job.caller, job.summary, job.report)
            return outcome.model_copy(update={"disruptions": disrupted})

    async def adopt(self, revision: Revision, summary: str) -> None:
        """Records a revision that the boxes already hold."""
        about = datetime.now(UTC), CONTROLLER.name, summary, secrets.token_hex(8)
        await self._store_pending(RevisionInfo(revision.number, *about, revision.keys, [], []), revision)
        await self.confirm(CONTROLLER, summary, lambda *_: None)

    async def _store_owners(self, job: RunningJob, current: Revision, new: Revision) -> None:
        """Entries that only change hands make no revision."""
        if new.edited != await self._revisions.edited(current):
            name = f"{INTENTS}owners-{job.id}"
            last_part, _ = await write_blob(self._leadership.write, name, sorted(new.edited or ()))
            record = audited(job.caller, job.summary, "ok", "no entry changed, but some have a new owner")
            await self._leadership.write(
                lambda: {
                    **last_part,
                    **record,
                    **self._revisions.stored(replace(self._revisions.state, owners=name)),
                }
            )

    async def _validate(
        self,
        report: Report,
        new: Revision,
        involved: Sequence[str],
        differing: Sequence[str],
        options: Options,
    ) -> tuple[dict[str, list[NodeChange]], set[str]]:
        """Stages the change on every box, or on none. Returns what each was sent, and the unreachable."""
        must_change = set(differing)

        async def stage(box: str) -> list[NodeChange] | None:
            async with self._boxes.turns[box]:
                delta = await self._boxes.survey(box, new, options.overwrite)
            if delta.conflicts:
                first, others = drift_text(self._boxes.schema, delta.conflicts[0]), len(delta.conflicts) - 1
                more = f" (and {others} more)" if others else ""
                raise BoxRefused(box, f"it was edited directly: {first}{more}; {_OVERWRITE}")
            if not delta.changes and box not in must_change:
                await self._boxes.driver.abandon(box)
                return None
            await self._boxes.stage(box, delta, new.number)
            return delta.changes

        try:
            results, errors = await on_each(involved, stage, report, "validating")
            # A box that leaves the fabric may well be dead already.
            unreachable = {box for box, error in errors.items() if isinstance(error, Unreachable)}
            excused = {box for box in unreachable if options.allow_unreachable or box not in new.plan.boxes}
            if blocking := {box: error.reason for box, error in errors.items() if box not in excused}:
                hint = "\nWith --allow-unreachable, boxes catch up when they return." * bool(
                    unreachable - excused
                )
                raise Refused(f"nothing was changed, because of:\n{reasons(blocking)}{hint}")
        except Exception:
            await on_each(involved, self._boxes.driver.abandon)
            raise
        await on_each(list(errors), self._boxes.driver.abandon)
        return {box: sent for box in involved if (sent := results.get(box)) is not None}, unreachable

    async def _try(
        self, report: Report, info: RevisionInfo, trial: TrialCommit, confirm_s: int | None
    ) -> None:
        """Leaves the revision pending and healthy on every box, or reverted."""
        try:
            checks = [await prepare(trial) for prepare in self.health_checks] if trial.boxes else []
        except Exception:
            await on_each(trial.boxes, self._boxes.driver.abandon)
            raise
        await self._store_pending(info, trial.new)
        window_s = confirm_s or self._settings.revert_after_s + len(trial.boxes) // 4
        began, began_s = Instant.now(), time.monotonic()
        try:
            await self._commit(report, trial, Timer(info.timer_id, window_s + _TIMER_MARGIN_S))
            report("checking health", 0, 0)
            await self._check(info, checks)
            if not confirm_s and time.monotonic() - began_s > window_s:
                raise Refused(f"it took longer than the boxes' timers, {window_s} s; raise --revert-after")
        except Unavailable:
            raise
        except DdcosError as error:
            stragglers = await self.revert(CONTROLLER, str(error), report)
            note = (
                f"\n{as_selectors(stragglers)} did not answer, and will revert alone." if stragglers else ""
            )
            raise Refused(f"revision {info.number} was reverted, because {error}{note}") from None
        except Exception:
            if self._leadership.is_leader:
                await self.revert(CONTROLLER, "the controller hit an internal error", report)
            raise
        if confirm_s:
            shown = datetime.now(UTC) + timedelta(seconds=began_s + confirm_s - time.monotonic())
            await self._leadership.write(
                lambda: self._revisions.stored(
                    replace(self._revisions.state, confirm_by=shown, confirm_from=began, confirm_s=confirm_s)
                )
            )

    async def _store_pending(self, info: RevisionInfo, revision: Revision) -> None:
        writes = dict(await self._revisions.store(self._leadership.write, info, revision))
        self._revisions.remember(revision)
        try:
            await self._leadership.write(
                lambda: (
                    writes
                    | self._revisions.stored(
                        replace(
                            self._revisions.state,
                            latest=max(info.number, self._revisions.state.latest),
                            pending=info.number,
                        )
                    )
                )
            )
        except BaseException:
            self._revisions.forget(info.number)  # the next leader may give the number to another intent
            raise

    async def _commit(self, report: Report, trial: TrialCommit, timer: Timer) -> None:
        failed = False

        async def commit(box: str) -> None:
            nonlocal failed
            if failed:
                return await self._boxes.driver.abandon(box)
            try:
                await self._boxes.driver.commit(box, timer)
            except BoxError:
                failed = True
                raise

        # NCPs that leave go first, while there is still a path for their goodbye to the others.
        leaving = [box for box in trial.boxes if box.startswith(Role.NCP) and box not in trial.new.plan.boxes]
        errors = (await on_each(leaving, commit, report, "withdrawing NCPs"))[1] if leaving else {}
        boxes = [box for box in trial.boxes if box not in leaving]
        # Then inner tiers: paths exist before NCPs use them, and new NCPs meet each other a few at a time.
        for role in (Role.SPINE, Role.NCF, Role.NCP):
            if tier := [box for box in boxes if box.startswith(f"{role}-")]:
                errors |= (await on_each(tier, commit, report, f"committing on {role} boxes"))[1]
        if errors:
            raise Refused(f"a commit failed:\n{reasons({box: e.reason for box, e in errors.items()})}")

    async def _check(self, info: RevisionInfo, checks: Sequence[Check]) -> None:
        async def still_held() -> list[str]:
            stamps, errors = await on_each(info.touched, self._boxes.stamp)
            lost = [
                f"{box}: it has undone the change" for box, stamp in stamps.items() if stamp != info.number
            ]
            return [*map(str, errors.values()), *lost]

        patience_s = self._settings.health_patience_s + len(info.touched) // 10
        if problems := await lasting_problems([still_held, *checks], patience_s):
            more = [f"and {len(problems) - _MAX_LISTED:,} more"] if len(problems) > _MAX_LISTED else []
            raise Refused("\n  ".join(["the health check failed:", *problems[:_MAX_LISTED], *more]))

    async def confirm(self, caller: Caller, action: str, report: Report) -> Outcome:
        """Stores the decision for the pending revision, then tells its boxes."""
        info = replace(await self._revisions.info(self._revisions.state.pending), state="applied")

        touched = set(info.touched)

        def decision() -> dict[str, bytes]:
            state = self._revisions.state
            decided = replace(
                state,
                current=info.number,
                pending=0,
                confirm_by=None,
                owners="",
                placed=state.placed | dict.fromkeys(info.changed, info.number),
                lagging={box: state.placed.get(box, 0) for box in info.changed} | state.lagging,
                to_overwrite=sorted({*state.to_overwrite, *(info.skipped if info.overwrite else ())}),
                unsure={box: last for box, last in state.unsure.items() if box not in touched},
            )
            record = audited(caller, action, "ok", _told(info, "applied"))
            return {info.key: msgspec.json.encode(info)} | self._revisions.stored(decided) | record

        async def confirm_box(box: str) -> None:
            try:
                await self._boxes.driver.confirm(box, info.timer_id)
            except BoxRefused:
                await self._catch_up.push(box)  # it reverted a moment too soon

        with self._catch_up.kept_from(info.changed):
            await self._leadership.write(decision)
            confirmed, _ = await on_each(info.touched, confirm_box, report, "confirming")
            await self._catch_up.note(dict.fromkeys(confirmed, info.number))
        return self.outcome(info)

    async def revert(self, caller: Caller, reason: str, report: Report | None = None) -> list[str]:
        """Takes the pending revision off its boxes. Returns those left to their own timers."""
        info = await self._revisions.info(self._revisions.state.pending)
        info = replace(info, state="reverted", reason=reason[:4000])

        async def cancel(box: str) -> None:
            await self._boxes.driver.fence(box)  # so that an old leader's commit cannot arrive afterwards
            with contextlib.suppress(BoxRefused):  # it never committed, or has already reverted
                await self._boxes.driver.cancel(box, info.timer_id)

        # Stored first: once one box has dropped the revision, no successor may still confirm it.
        if self._revisions.state.confirm_by:
            await self._leadership.write(
                lambda: self._revisions.stored(replace(self._revisions.state, confirm_by=None))
            )
        _, errors = await on_each(info.touched, cancel, report, "reverting")
        await self._leadership.write(
            lambda: (
                {info.key: msgspec.json.encode(info)}
                | self._revisions.stored(replace(self._revisions.state, pending=0))
                | audited(caller, f"revert revision {info.number}", "reverted", reason)
            )
        )
        for box in errors:
            self._catch_up.check(box)
        return in_order(errors)

    def outcome(self, info: RevisionInfo) -> Outcome:
        state = self._revisions.state
        pending = info.state == "pending"
        return Outcome(
            revision=info.number,
            state=info.state,
            changed=info.changed,
            lagging=info.skipped if pending else [box for box in info.changed if box in state.lagging],
            confirm_by=state.confirm_by if pending else None,
        )

    async def recover(self) -> None:
        """Begins a term: what was neither decided nor handed to the operator is undone."""
        self._term_began_s = time.monotonic()
        if self._revisions.state.pending and not self._revisions.state.confirm_by:
            await self.revert(CONTROLLER, INTERRUPTED)

    async def expire(self) -> None:
        """Reverts the pending revision if its operator's time is up."""
        if self._revisions.state.confirm_by and await self._time_is_up():
            await self.revert(CONTROLLER, "it was not confirmed in time")

    async def _time_is_up(self) -> bool:
        state = self._revisions.state
        if state.confirm_from and (age_s := state.confirm_from.age_s()) is not None:
            return age_s >= state.confirm_s
        # The wait began on another machine. Its boxes have been counting, and undo the change on time.
        info = await self._revisions.info(state.pending)
        stamps, _ = await on_each(info.touched[:_WITNESSES], self._boxes.stamp)
        if stamps:
            return info.number not in stamps.values()
        assert state.confirm_by
        window_s = state.confirm_s or (state.confirm_by - info.time).total_seconds()
        return time.monotonic() - self._term_began_s >= window_s

    async def keep_time(self) -> None:
        """The leader's task that calls `expire` when it is due."""
        while await self._cache.changed.until(lambda: self._revisions.state.confirm_by):
            await asyncio.sleep(_LOOK_AGAIN_S)
            async with self.turn:
                await self.expire()


def _told(info: RevisionInfo, state: str) -> str:
    return f"revision {info.number} {state}; changed {as_selectors(info.changed) or 'no box'}"
