"""Audit, drift, backup and restore."""

import asyncio
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Header, Query, Request, Response

from ddcos_controller.api.access import Ctl, Who, require_admin, router
from ddcos_controller.api.jobs import ACCEPTED, answer
from ddcos_controller.audit import AuditEntry
from ddcos_controller.backup import Restored
from ddcos_controller.backup_file import pack, unpack
from ddcos_controller.moments import parse_since
from ddcos_controller.problems import NotFound
from ddcos_controller.revisions import NO_INTENT
from ddcos_controller.rollout.drift import DriftReport, find_drift

routes = router("records")

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_Passphrase = Annotated[
    str | None, Header(alias="Backup-Passphrase", max_length=4096, description="Percent-encoded.")
]


@routes.get("/audit")
async def get_audit(
    controller: Ctl,
    since: Annotated[str | None, Query(description="Such as `7d`, `30m` or an ISO 8601 time.")] = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
    user: str | None = None,
    box: str | None = None,
) -> list[AuditEntry]:
    """The newest entries, oldest first, with direct edits fetched from the boxes that answer."""
    start: datetime | None = parse_since(since) if since is not None else None
    await controller.box_audit.gather([name for name in controller.inventory.boxes if box in (None, name)])
    return await controller.audit.entries(start, limit, user, box)


@routes.get("/drift")
async def get_drift(controller: Ctl, box: Annotated[list[str] | None, Query()] = None) -> DriftReport:
    """Reads the boxes, and lists what differs from the intent in something that it manages."""
    await controller.mirror.refresh()
    if not (revision := controller.revisions.running):
        raise NotFound(NO_INTENT)
    names = [revision.plan.topology.box(name).name for name in box] if box else revision.plan.boxes
    return await find_drift(controller.boxes, revision, list(dict.fromkeys(names)))


@routes.get("/backup", response_class=Response, responses={200: {"content": _BYTES}})
async def get_backup(controller: Ctl, caller: Who, passphrase: _Passphrase = None) -> Response:
    """Everything needed to replace the controller. It holds secrets, so it takes an admin token."""
    require_admin(caller)
    await controller.audit.record(caller, "backup", "ok", "encrypted" if passphrase else "not encrypted")
    file = await asyncio.to_thread(pack, await controller.backups.take(), unquote(passphrase or ""))
    return Response(file, media_type="application/octet-stream", headers={"Cache-Control": "no-store"})


@routes.post(
    "/restore",
    responses=ACCEPTED,
    response_model=Restored,
    openapi_extra={"requestBody": {"required": True, "content": _BYTES}},
)
async def restore_backup(
    controller: Ctl, caller: Who, request: Request, passphrase: _Passphrase = None, dry_run: bool = False
) -> Any:
    """Fills an empty controller from a backup. It adopts the running boxes, and changes nothing on them."""
    backup = await asyncio.to_thread(unpack, await request.body(), unquote(passphrase or ""))
    started = await controller.backups.restore(caller, backup, dry_run)
    return started if isinstance(started, Restored) else await answer(controller, request, started)
