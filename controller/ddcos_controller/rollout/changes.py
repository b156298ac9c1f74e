"""Asking for a change on any replica, and the jobs that carry it out on the leader."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from ddcos.base.errors import Refused
from ddcos.base.instants import Instant
from ddcos.fabric.design.summary import new_warnings, warnings
from ddcos.fabric.intent.system import SystemIntent
from ddcos.fabric.plan.planner import Fabric
from ddcos.views.reading import Connect
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.jobs import Job, Jobs, RunningJob
from ddcos_controller.errors import Forbidden, Stale
from ddcos_controller.intent.edits import Edited
from ddcos_controller.intent.patches import Document, difference, patched
from ddcos_controller.intent.revisions import (
    NO_INTENT,
    Keys,
    Revision,
    RevisionInfo,
    Revisions,
    changed_boxes,
    new_key,
    plan_of,
)
from ddcos_controller.rollout.boxes import BoxOps
from ddcos_controller.rollout.drift import DriftDetector
from ddcos_controller.rollout.guards import moved_peers, renumbering, stray_tenants
from ddcos_controller.rollout.logins import beyond_role, require_own_login_unlisted
from ddcos_controller.rollout.outcome import Options, Outcome, differing_sections
from ddcos_controller.rollout.preview import preview
from ddcos_controller.rollout.proposals import ChangeOrder, Guard, Proposal, Proposals
from ddcos_controller.rollout.transaction import INTERRUPTED, Rollouts
from ddcos_controller.store.watch_cache import WatchCache

Edit = Callable[[Revision], Edited | Document | Awaitable[Edited | Document]]

_RESUMABLE_S = 120
"""A new leader starts an older change no more: whoever asked for it has stopped waiting."""
_CATCH_UP_WAIT_S = 30
_EDIT_ATTEMPTS = 50
_MAX_LISTED = 1000
_PLAIN = Options()


class ChangeQueue:
    def __init__(
        self,
        cache: WatchCache,
        revisions: Revisions,
        jobs: Jobs,
        boxes: BoxOps,
        rollouts: Rollouts,
        drifts: DriftDetector,
        connect: Connect,
    ) -> None:
        self._cache = cache
        self._revisions = revisions
        self._jobs = jobs
        self._boxes = boxes
        self._rollouts = rollouts
        self._drifts = drifts
        self._connect = connect
        self.guards: list[Guard] = [partial(renumbering, connect), moved_peers]
        self._proposals = Proposals(revisions, self.guards)
        self._editing = asyncio.Lock()
        self._recent_plan: Fabric | None = None
        jobs.register("apply", self._run_apply)
        jobs.register("confirm", self._run_confirm)
        jobs.register("rotate-keys", self._run_rotation)

    async def submit(
        self,
        caller: Caller,
        summary: str,
        plan: Fabric,
        options: Options = _PLAIN,
        base: int | None = None,
        message: str = "",
    ) -> Job:
        """Applies a file. With `base`, the job fails as Stale unless that is still the current revision."""
        self._recent_plan = plan
        order = ChangeOrder("file", plan.intent.shared_document(), base=base, message=message)
        return await self._submit(caller, summary, order, options)

    async def submit_rollback(self, caller: Caller, revision: int, options: Options, base: int | None) -> Job:
        await self._revisions.info(revision)
        order = ChangeOrder("rollback", revision=revision, base=base)
        return await self._submit(caller, f"rollback to {revision}", order, options)

    async def _submit(self, caller: Caller, summary: str, order: ChangeOrder, options: Options) -> Job:
        rest = replace(order, intent=None, options=options.model_dump(), asked=Instant.now())
        params = msgspec.to_builtins(rest) | ({"intent": order.intent} if order.intent else {})
        summary += " (dry run)" * options.dry_run
        return await self._jobs.submit(caller, "apply", summary, params, as_is=True)

    async def latest(self) -> Revision:
        """The current revision, with every acknowledged change in it."""
        await self._cache.sync()
        if self._revisions.current is None:
            raise Refused(NO_INTENT)
        return self._revisions.current

    async def edit(
        self, caller: Caller, summary: str, change: Edit, options: Options = _PLAIN, base: int | None = None
    ) -> Outcome:
        """Reads, checks and edits the intent as one step: `change` is run again if another got in first."""
        async with self._editing:
            for _ in range(_EDIT_ATTEMPTS):
                current = await self.latest()
                _require_base(base, current.number)
                made = change(current)
                made = await made if inspect.isawaitable(made) else made
                document, entries = made if isinstance(made, Edited) else Edited(made)
                self._recent_plan = plan = await plan_of(document, current.plan)
                plan.check_new(current.plan)
                patch = await asyncio.to_thread(difference, current.stored, plan.intent.shared_document())
                order = ChangeOrder("edit", patch=patch, entries=list(entries), base=current.number)
                job = await self._submit(caller, summary, order, options)
                try:
                    return Outcome.model_validate(await self._jobs.result(job))
                except Stale:
                    continue
        raise Refused(f"the intent changed {_EDIT_ATTEMPTS} times while this edit waited; try again")

    async def submit_rotation(self, caller: Caller, options: Options = _PLAIN) -> Job:
        await self.latest()
        return await self._jobs.submit(caller, "rotate-keys", "rotate the fabric key", options.model_dump())

    async def rotate_keys(self, caller: Caller, options: Options = _PLAIN) -> Outcome:
        return Outcome.model_validate(await self._jobs.result(await self.submit_rotation(caller, options)))

    async def diff(self, plan: Fabric, prune: bool) -> Outcome:
        """Compares intents. Boxes are read only for the objections."""
        await self._cache.refresh()
        old, proposal = self._revisions.current, await self._proposals.of_file(plan, prune)
        self._require_own_login_unlisted(plan)
        changed = await asyncio.to_thread(changed_boxes, old, proposal.revision)
        seen = await asyncio.to_thread(preview, self._boxes.schema, old, proposal.revision, changed)
        revision = old.number if old else 0
        notes = new_warnings(old.plan if old else None, proposal.revision.plan)
        outcome = Outcome(revision=revision, state="dry-run", changed=changed, warnings=notes, **dict(seen))
        return _explained(outcome, old, proposal)

    async def _proposal(self, order: ChangeOrder, options: Options) -> Proposal:
        if order.kind == "rollback":
            return await self._proposals.of_rollback(
                await self.latest(), await self._revisions.load(order.revision)
            )
        if order.patch is None:
            return await self._proposals.of_file(await self._plan_of(order.intent), options.prune)
        current = await self.latest()
        plan = await self._plan_of(patched(current.stored, order.patch))
        return await self._proposals.of_edit(current, plan, order.entries)

    async def _plan_of(self, document: Document | None) -> Fabric:
        """The leader has often just planned it, to answer the request."""
        plan, self._recent_plan = self._recent_plan, None
        if plan and plan.intent.shared_document() == document:
            return plan
        return await plan_of(document, self._revisions.plan)

    def _require_own_login_unlisted(self, plan: Fabric) -> None:
        require_own_login_unlisted(
            plan.intent.system, (self._boxes.spared(box).own_login for box in plan.boxes)
        )

    def _require_none_pending(self) -> None:
        state = self._revisions.state
        if state.pending:
            until = f" until {state.confirm_by:%H:%M:%S} UTC" if state.confirm_by else ""
            raise Refused(
                f"revision {state.pending} waits for confirmation{until}; "
                "run 'ddcos confirm' or 'ddcos confirm --cancel' first"
            )

    async def _run_apply(self, job: RunningJob) -> dict[str, Any]:
        order = msgspec.convert(job.params, ChangeOrder)
        options = Options.model_validate(order.options)
        async with self._rollouts.turn:
            await self._rollouts.expire()
            earlier = await self._earlier_attempt(job, order)
            if earlier is None:
                self._require_none_pending()
                _require_base(order.base, self._revisions.state.current)
                was, proposal = self._revisions.current, await self._proposal(order, options)
                new = proposal.revision
                self._require_own_login_unlisted(new.plan)
                barred = beyond_role(
                    job.caller, was.intent.system if was else SystemIntent(), new.intent.system
                )
                if barred and not options.dry_run:
                    raise Forbidden(f"nothing was changed: {barred}")
                strays = await stray_tenants(self._connect, self._revisions, new.plan, options.overwrite)
                proposal.objections.extend(strays)
                if proposal.objections and not (options.force or options.dry_run):
                    reasons = " and ".join(proposal.objections[:_MAX_LISTED])
                    raise Refused(f"nothing was changed: {reasons}; --force goes on anyway")
                if options.overwrite and not options.dry_run:
                    await self._drifts.discard_abandoned_candidates(new.plan.boxes)
                outcome = await self._rollouts.roll_out(job, new, options, order.message)
                if barred:
                    outcome.warnings.append(barred)
                if was is None or was.intent.topology != new.intent.topology:
                    outcome.warnings += warnings(new.plan)
                return _explained(outcome, was, proposal).model_dump(mode="json")
        return await self._finish(earlier)

    async def _earlier_attempt(self, job: RunningJob, order: ChangeOrder) -> RevisionInfo | None:
        """What an earlier leader made of this job, unless it is to be started afresh."""
        if not job.inherited:
            return None
        info = next((info for info in await self._revisions.infos(50) if info.job == job.id), None)
        if info and info.state != "reverted":
            return info
        age_s = order.asked.age_s() if order.asked else None
        age_s = self._jobs.greatest_age_s(job.id) if age_s is None else age_s
        too_old = age_s is None or age_s >= _RESUMABLE_S
        if info and (too_old or info.reason != INTERRUPTED):
            raise Refused(f"revision {info.number} was reverted, because {info.reason}")
        if too_old:
            raise Refused("nothing was changed, because the controller stopped before it began; ask again")
        return None

    async def _finish(self, info: RevisionInfo) -> dict[str, Any]:
        """Gives the boxes of a revision that an earlier leader decided a while to catch up."""
        touched = set(info.touched)
        await self._cache.changed.until(
            lambda: info.state != "applied" or touched.isdisjoint(self._revisions.state.lagging),
            _CATCH_UP_WAIT_S,
        )
        return self._rollouts.outcome(info).model_dump(mode="json")

    async def submit_confirmation(self, caller: Caller, cancel: bool, revision: int | None = None) -> Job:
        number = await self.awaited(revision)
        summary = f"{'cancel' if cancel else 'confirm'} revision {number}"
        return await self._jobs.submit(caller, "confirm", summary, {"revision": number, "cancel": cancel})

    async def awaited(self, revision: int | None) -> int:
        """The revision that waits for confirmation, which must be `revision` if that is given."""
        await self._cache.sync()
        state = self._revisions.state
        if not state.confirm_by:
            last = await self._revisions.find_info(state.latest)
            why = f" (revision {last.number} was reverted: {last.reason})" if last and last.reason else ""
            raise Refused(f"no revision waits for confirmation{why}; see 'ddcos history'")
        if revision not in (None, state.pending):
            raise Stale(f"revision {state.pending} waits for confirmation, not {revision}")
        return state.pending

    async def _run_confirm(self, job: RunningJob) -> dict[str, Any]:
        number, cancel = job.params["revision"], job.params["cancel"]
        async with self._rollouts.turn:
            await self._rollouts.expire()
            if self._revisions.state.pending == number:
                if not cancel:
                    outcome = await self._rollouts.confirm(job.caller, job.summary, job.report)
                    return outcome.model_dump(mode="json")
                await self._rollouts.revert(job.caller, f"{job.caller.name} cancelled it", job.report)
        info = await self._revisions.info(number)
        if cancel and info.state == "applied":
            raise Refused(f"revision {number} is already confirmed; undo it with 'ddcos rollback'")
        if not cancel and info.state == "reverted":
            raise Refused(f"revision {number} was reverted, because {info.reason}")
        return await self._finish(info)

    async def _run_rotation(self, job: RunningJob) -> dict[str, Any]:
        options = Options.model_validate(job.params | {"confirm_s": None})
        async with self._rollouts.turn:
            await self._rollouts.expire()
            self._require_none_pending()
            current = await self.latest()
            edited = await self._revisions.edited(current)
            # A rotation that stopped half way is finished first: its new key may have leaked since.
            for _ in range(2 if len(current.keys) > 1 else 1):
                while True:
                    job.summary, keys = _next_keys(current.keys)
                    new = Revision(
                        self._revisions.state.latest + 1, current.plan, keys, edited, current.secrets
                    )
                    outcome = await self._rollouts.roll_out(job, new, options)
                    if options.dry_run:
                        return outcome.model_dump(mode="json")
                    if outcome.lagging and not options.allow_unreachable:
                        raise Refused(f"{outcome.lagging[0]} did not confirm; rotate again when it is back")
                    current = new
                    if len(keys) == 1:
                        break
            return outcome.model_dump(mode="json")


def _next_keys(keys: Keys) -> tuple[str, Keys]:
    """Every box accepts a key before any signs with it, and none signs with one that is dropped."""
    if len(keys) == 1:
        return "rotate the fabric key: accept the new one", (keys[0], new_key(keys[0][0]))
    if keys[1][0] == new_key(keys[0][0])[0]:
        return "rotate the fabric key: sign with the new one", (keys[1], keys[0])
    return "rotate the fabric key: drop the old one", keys[:1]


def _require_base(base: int | None, current: int) -> None:
    if base not in (None, current):
        raise Stale(f"this change is based on revision {base}, but the intent is at {current}; read it again")


def _explained(outcome: Outcome, old: Revision | None, proposal: Proposal) -> Outcome:
    def listed(names: list[str]) -> list[str]:
        more = [f"{len(names) - _MAX_LISTED:,} more"] if len(names) > _MAX_LISTED else []
        return [*(name[:200] for name in names[:_MAX_LISTED]), *more]

    fields = ("objections", "kept", "taken", "removed")
    told = {name: listed(getattr(proposal, name)) for name in fields}
    told["sections"] = differing_sections(old.intent if old else None, proposal.revision.intent)
    return outcome.model_copy(update=told)
