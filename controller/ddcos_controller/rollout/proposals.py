"""From what was asked for to the next revision: with its owners, and with what stands against it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from ddcos.base.errors import Refused
from ddcos.base.instants import Instant
from ddcos.base.wording import some
from ddcos.documents.problems import DocumentError
from ddcos.fabric.plan.growth import incompatibility
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.intent import ownership
from ddcos_controller.intent.patches import Patch
from ddcos_controller.intent.revisions import Revision, Revisions, new_key, plan_of
from ddcos_controller.intent.secrets import NO_SECRETS
from ddcos_controller.rollout.guards import lost_isolation, moved_hosts, require_routes_stay
from ddcos_controller.rollout.logins import revived_users


class ChangeOrder(msgspec.Struct, frozen=True, omit_defaults=True):
    """A change, as its job stores it."""

    kind: Literal["file", "edit", "rollback"] = "file"
    intent: dict[str, Any] | None = None
    """Of a file."""
    patch: Patch | None = None
    """Of an edit, to the revision `base`."""
    entries: list[str] = []
    """Those that an edit sets."""
    revision: int = 0
    """That a rollback returns to."""
    base: int | None = None
    message: str = ""
    options: dict[str, Any] = {}
    asked: Instant | None = None


class Proposal(NamedTuple):
    revision: Revision
    objections: list[str]
    """Why it needs `force`."""
    kept: list[str]
    taken: list[str]
    removed: list[str]


Guard = Callable[[Fabric, Fabric], Awaitable[list[str]]]
"""Gives the objections to going from one plan to another."""


class Proposals:
    def __init__(self, revisions: Revisions, guards: Sequence[Guard], with_secrets: bool = True) -> None:
        """Without the secrets, a proposal can be looked at but not rolled out."""
        self._with_secrets = with_secrets
        self._revisions = revisions
        self._guards = guards

    async def of_file(self, file: Fabric, prune: bool) -> Proposal:
        current = self._revisions.current
        if current is None:
            return await self._propose(file, frozenset())
        _require_compatible(current.plan, file)
        edited = await self._revisions.edited(current)
        merged = await asyncio.to_thread(ownership.merge, file, current.plan, edited)
        plan = file
        if prune:
            merged = merged._replace(edited=frozenset(), removed=sorted(edited.difference(merged.taken)))
        elif merged.edited:
            try:
                plan = await plan_of(merged.document, current.plan)
                plan.check_new(current.plan)
                require_routes_stay(file, plan)
            except (DocumentError, Refused) as error:
                reason = error.reason if isinstance(error, DocumentError) else error
                raise Refused(
                    f"the file does not fit with what small edits made ({some(sorted(merged.edited))}): "
                    f"{reason}. Change that edit or the file; --prune removes all small edits"
                ) from None
        require_routes_stay(current.plan, plan)
        proposal = await self._propose(plan, merged.edited)
        kept_tenants = {
            each.name for each in plan.intent.tenants if ownership.tenant_entry(each.name) in merged.edited
        }
        proposal.objections.extend(moved_hosts(current.plan, plan, kept_tenants))
        return proposal._replace(kept=sorted(merged.edited), taken=merged.taken, removed=merged.removed)

    async def of_edit(self, current: Revision, plan: Fabric, entries: list[str]) -> Proposal:
        require_routes_stay(current.plan, plan)
        drains = ownership.drain_entries(plan).keys() - ownership.drain_entries(current.plan).keys()
        edited = (await self._revisions.edited(current)).union(entries, drains)
        edited = await asyncio.to_thread(ownership.present, plan, edited)
        return await self._propose(plan, edited, guarded=not drains)  # `drain` has made its own forecast

    async def of_rollback(self, current: Revision, target: Revision) -> Proposal:
        """Drains stay as they are, with their owners."""
        _require_compatible(current.plan, target.plan)
        plan = target.plan
        if plan.intent.drained or current.intent.drained:
            plan = await plan_of(ownership.with_drains_of(current.plan, plan), plan)
        edited = (await self._revisions.edited(target)).difference(ownership.drain_entries(target.plan))
        drains = (await self._revisions.edited(current)).intersection(ownership.drain_entries(plan))
        proposal = await self._propose(plan, edited | drains)
        proposal.objections.extend(lost_isolation(current.plan, plan))
        proposal.objections.extend(revived_users(current.intent.system, plan.intent.system))
        return proposal

    async def _propose(self, plan: Fabric, edited: frozenset[str], guarded: bool = True) -> Proposal:
        current, objections = self._revisions.current, []
        if current and guarded:
            for guard in self._guards:
                objections += await guard(current.plan, plan)
        keys = current.keys if current else (new_key(),)
        secrets = NO_SECRETS
        if self._with_secrets:
            secrets = await self._revisions.secrets.for_intent(
                plan.intent, current.secrets if current else {}
            )
        revision = Revision(self._revisions.state.latest + 1, plan, keys, edited, secrets)
        return Proposal(revision, objections, [], [], [])


def _require_compatible(old: Fabric, new: Fabric) -> None:
    if reason := incompatibility(old, new):
        raise Refused(f"the running fabric cannot become this one: {reason}")
