"""Audit, drift, backup and restore."""

from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from ddcos.base.durations import parse_since
from ddcos.base.errors import Refused
from ddcos.fabric.intent.selectors import expand
from ddcos.platform.ids import Slot
from ddcos_controller.access.audit import AuditEntry
from ddcos_controller.api.access import This, Who, require_admin, router
from ddcos_controller.api.jobs import ACCEPTED, answer
from ddcos_controller.errors import NotFound
from ddcos_controller.intent.revisions import NO_INTENT, Revision
from ddcos_controller.maintenance.backup.service import Restored
from ddcos_controller.rollout.drift import DriftReport

routes = router("records")

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_Passphrase = Annotated[
    str | None, Header(alias="Backup-Passphrase", max_length=4096, description="Percent-encoded.")
]


@routes.get("/audit")
async def get_audit(
    replica: This,
    since: Annotated[str | None, Query(description="Such as `7d`, `30m` or an ISO 8601 time.")] = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
    user: str | None = None,
    box: str | None = None,
) -> list[AuditEntry]:
    """The newest entries, oldest first, with direct edits fetched from the boxes that answer."""
    start: datetime | None = parse_since(since) if since is not None else None
    boxes = None if box is None else _boxes_named(replica.revisions.running, box)
    await replica.box_audit.gather([name for name in replica.inventory.boxes if not boxes or name in boxes])
    return await replica.audit.entries(start, limit, user, boxes)


def _boxes_named(running: Revision | None, selector: str) -> set[str]:
    """A box that has left the intent still has its entries."""
    names = expand(selector)
    if running is None or all(map(Slot.parse, names)):
        return set(names)
    return set(running.plan.names.select([selector]).boxes_touched)


@routes.get("/drift")
async def get_drift(replica: This, box: Annotated[list[str] | None, Query()] = None) -> DriftReport:
    """Reads the boxes, and lists what differs from the intent in something that it manages."""
    await replica.cache.refresh()
    if not (revision := replica.revisions.running):
        raise NotFound(NO_INTENT)
    names = revision.plan.names.select(box).boxes_touched if box else revision.plan.boxes
    return await replica.drifts.find(revision, list(names))


@routes.get("/backup", response_class=Response, responses={200: {"content": _BYTES}})
async def get_backup(
    replica: This,
    caller: Who,
    passphrase: _Passphrase = None,
    passphrase_at: Annotated[
        str, Query(max_length=1000, description="Where the passphrase is kept. The file says so in clear.")
    ] = "",
    after_revision: Annotated[
        int,
        Query(
            ge=0,
            lt=2**32,
            description="From an earlier backup's second line: refuse unless it is in the history.",
        ),
    ] = 0,
    after_job: Annotated[str, Query(max_length=64, description="From the same line.")] = "",
) -> Response:
    """Everything needed to replace the controller, encrypted. It takes an admin token.

    With no passphrase, the store's key is the passphrase, and `Backup-Passphrase-At` names its file.
    """
    require_admin(caller)
    if after_revision and not await replica.backups.has_made(after_revision, after_job):
        raise Refused(
            f"the file holds revision {after_revision}, which is not in this controller's history; "
            "restore it, or write the backup to another file"
        )
    headers, detail = {"Cache-Control": "no-store"}, "encrypted"
    if not passphrase:
        headers["Backup-Passphrase-At"] = quote(replica.backups.own_passphrase_at, safe="/ ")
        detail += f"; the passphrase is in {replica.backups.own_passphrase_at}"
    await replica.audit.record(caller, "backup", "ok", detail)
    file = await replica.backups.take(unquote(passphrase or ""), passphrase_at)
    return StreamingResponse(file, media_type="application/octet-stream", headers=headers)


@routes.post(
    "/restore",
    responses=ACCEPTED,
    response_model=Restored,
    openapi_extra={"requestBody": {"required": True, "content": _BYTES}},
)
async def restore_backup(
    replica: This, caller: Who, request: Request, passphrase: _Passphrase = None, dry_run: bool = False
) -> Any:
    """Fills an empty controller from a backup. It adopts the running boxes, and changes nothing on them."""
    started = await replica.backups.restore(caller, request.stream(), unquote(passphrase or ""), dry_run)
    return started if isinstance(started, Restored) else await answer(replica, request, started)
