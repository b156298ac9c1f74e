"""The intent as a whole: reading, comparing, applying, confirming, history and rollback."""

import asyncio
import re
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Depends, Header, Path, Query, Request, Response
from pydantic import BaseModel

from ddcos.fabric.intent.model import Intent
from ddcos.fabric.loader import parse_fabric
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.api.access import This, Who, router
from ddcos_controller.api.hostnames import VerbatimJson
from ddcos_controller.api.jobs import ACCEPTED, answer
from ddcos_controller.errors import NotFound, Stale
from ddcos_controller.intent.revisions import NO_INTENT, RevisionInfo
from ddcos_controller.rollout.outcome import MAX_CONFIRM_S, Options, Outcome, RolloutStatus

routes = router("intent")

SourceName = Annotated[str, Query(max_length=256, description="The file's name, for messages and history.")]
Prune = Annotated[bool, Query(description="Also remove what small edits made.")]
_Number = Annotated[int, Path(ge=1, lt=2**32)]
_HistoryState = Literal["current", "superseded", "pending", "reverted"]
_INTENT = {"schema": {"$ref": "#/components/schemas/Intent"}}
INTENT_BODY = {
    "requestBody": {"required": True, "content": {"application/json": _INTENT, "application/yaml": _INTENT}}
}
_INTENT_REPLY: dict[int | str, dict[str, Any]] = {200: {"content": {"application/json": _INTENT}}}


class HistoryEntry(BaseModel):
    revision: int
    time: datetime
    user: str
    summary: str
    message: str
    state: _HistoryState
    reason: str
    changed: list[str]


async def _options(
    dry_run: bool = False,
    confirm_s: Annotated[int | None, Query(ge=1, le=MAX_CONFIRM_S)] = None,
    allow_unreachable: bool = False,
    overwrite: bool = False,
    force: Annotated[
        bool, Query(description="Go on in spite of the objections that a dry run lists.")
    ] = False,
) -> Options:
    return Options(
        dry_run=dry_run,
        confirm_s=confirm_s,
        allow_unreachable=allow_unreachable,
        overwrite=overwrite,
        force=force,
    )


async def _base(
    replica: This,
    if_match: Annotated[str | None, Header(description="The `ETag` that was read.")] = None,
    if_none_match: Annotated[str | None, Header(description="`*`: only if there is no intent yet.")] = None,
) -> int | None:
    """The revision that the request is based on, if it names one (RFC 9110 §13.1.1)."""
    if if_match is None:
        return 0 if if_none_match == "*" else None
    await replica.cache.sync()
    current = replica.revisions.state.current
    if if_match.strip() == "*" and current:
        return None
    if str(current) not in re.split(r'[\s",]+', if_match):
        raise Stale(
            f'If-Match is {if_match[:100]}, but the intent is now "{current}"; read it and edit again'
        )
    return current


How = Annotated[Options, Depends(_options)]
Base = Annotated[int | None, Depends(_base)]


def tagged(response: Response, result: Any) -> Any:
    """Gives a change's reply the `ETag` that the next change can name."""
    if isinstance(result, Response):
        return result
    outcome = Outcome.model_validate(result)
    if outcome.state in ("applied", "unchanged"):
        response.headers["ETag"] = f'"{outcome.revision}"'
    return result


async def read_plan(request: Request, source: str) -> Fabric:
    like = request.app.state.replica.revisions.plan
    return await asyncio.to_thread(parse_fabric, await request.body(), source or "intent", like)


@routes.get("/intent", responses=_INTENT_REPLY, response_model=None)
async def get_intent(replica: This) -> Response:
    """The current intent. Its `ETag` is its revision."""
    await replica.cache.refresh()
    if not (current := replica.revisions.current):
        raise NotFound(NO_INTENT)
    return VerbatimJson(current.document, headers={"ETag": f'"{current.number}"'})


@routes.put("/intent", responses=ACCEPTED, response_model=Outcome, openapi_extra=INTENT_BODY)
async def put_intent(
    replica: This,
    caller: Who,
    request: Request,
    response: Response,
    options: How,
    base: Base,
    source: SourceName = "",
    prune: Prune = False,
    message: Annotated[str, Query(max_length=1000, description="A note for the history.")] = "",
) -> Any:
    """Applies an intent, in YAML or JSON, to all affected boxes or none. What small edits made stays."""
    plan, options = (await read_plan(request, source), options.model_copy(update={"prune": prune}))
    job = await replica.changes.submit(caller, f"apply {source}".strip(), plan, options, base, message)
    return tagged(response, await answer(replica, request, job))


@routes.get("/intent/schema")
async def get_intent_schema() -> dict[str, Any]:
    """The intent's JSON Schema, for editors."""
    return Intent.model_json_schema()


# QUERY is the safe method with a body, so read-only tokens may use it. OpenAPI 3.1 cannot describe it.
@routes.api_route("/diff", methods=["QUERY"], include_in_schema=False)
@routes.post("/diff", openapi_extra=INTENT_BODY)
async def diff_intent(
    replica: This, request: Request, source: SourceName = "", prune: Prune = False
) -> Outcome:
    """What applying an intent would change and disrupt. Also served as QUERY."""
    return await replica.changes.diff(await read_plan(request, source), prune)


@routes.post("/confirm", responses=ACCEPTED, response_model=Outcome)
async def confirm_revision(
    replica: This,
    caller: Who,
    request: Request,
    response: Response,
    cancel: bool = False,
    revision: Annotated[int | None, Query(description="Refuse unless this one is pending.")] = None,
    dry_run: bool = False,
) -> Any:
    """Keeps the revision that waits for confirmation, or with `cancel` reverts it now."""
    if dry_run:
        info = await replica.revisions.info(await replica.changes.awaited(revision))
        return replica.rollouts.outcome(info).model_copy(update={"state": "dry-run"})
    job = await replica.changes.submit_confirmation(caller, cancel, revision)
    return tagged(response, await answer(replica, request, job))


@routes.get("/rollout")
async def get_rollout(replica: This) -> RolloutStatus:
    """The current and pending revisions, the boxes that are behind, and the leader."""
    await replica.cache.refresh()
    return replica.rollouts.status()


@routes.get("/history")
async def get_history(
    replica: This, limit: Annotated[int, Query(ge=1, le=100_000)] = 100
) -> list[HistoryEntry]:
    """The newest revisions, oldest first."""
    headers = await replica.revisions.infos(limit)
    current = next((info for info in headers if info.state == "applied"), None)

    def state(info: RevisionInfo) -> _HistoryState:
        if info.state == "applied":
            return "current" if info is current else "superseded"
        return info.state

    return [
        HistoryEntry(
            revision=info.number,
            time=info.time,
            user=info.user,
            summary=info.summary,
            message=info.message,
            state=state(info),
            reason=info.reason,
            changed=info.changed,
        )
        for info in reversed(headers)
    ]


@routes.get("/history/{revision}", responses=_INTENT_REPLY, response_model=None)
async def get_revision(replica: This, revision: _Number) -> Response:
    """The intent of one revision."""
    return VerbatimJson((await replica.revisions.load(revision)).document)


@routes.post("/rollback/{revision}", responses=ACCEPTED, response_model=Outcome)
async def roll_back(
    replica: This,
    caller: Who,
    request: Request,
    response: Response,
    revision: _Number,
    options: How,
    base: Base,
) -> Any:
    """Applies an earlier intent as a new revision. Drains and the fabric key stay as they are now."""
    job = await replica.changes.submit_rollback(caller, revision, options, base)
    return tagged(response, await answer(replica, request, job))


@routes.post("/keys/rotate", responses=ACCEPTED, response_model=Outcome)
async def rotate_keys(
    replica: This, caller: Who, request: Request, dry_run: bool = False, allow_unreachable: bool = False
) -> Any:
    """Replaces the fabric key in three revisions, so that no message between boxes is refused."""
    options = Options(dry_run=dry_run, allow_unreachable=allow_unreachable)
    return await answer(replica, request, await replica.changes.submit_rotation(caller, options))
