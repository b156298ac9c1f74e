"""Routes for the boxes' logs, and for the support bundle."""

import time
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.encoders import jsonable_encoder
from fastapi.responses import StreamingResponse

from ddcos.base.durations import parse_since
from ddcos.base.errors import DdcosError
from ddcos.events import Severity
from ddcos.views.bundle import NOBODY
from ddcos.views.log import EventFilter, EventRow, log
from ddcos.views.rows import Shown
from ddcos_controller.access.audit import AuditEntry
from ddcos_controller.api.access import This, router
from ddcos_controller.api.intent import get_history
from ddcos_controller.api.jobs import list_jobs
from ddcos_controller.api.observe import get_status
from ddcos_controller.api.show import Boxes
from ddcos_controller.assurance.status import alarm_row
from ddcos_controller.assurance.support import support_bundle
from ddcos_controller.telemetry.history import MAX_AGE_S

routes = router("logs")

_ARCHIVE = {"application/gzip": {"schema": {"type": "string", "format": "binary"}}}
_AUDIT_ENTRIES = 5000


@routes.get("/log")
async def get_log(
    source: Boxes,
    since: Annotated[str | None, Query(description="`30m` ago, or a time.")] = None,
    severity: Annotated[Severity, Query(description="The mildest that is wanted.")] = Severity.INFO,
    kind: Annotated[list[str] | None, Query(max_length=100, description="`port` covers `port-down`.")] = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
) -> Shown[EventRow]:
    """The newest events of the boxes' own logs, oldest first."""
    return await log(
        source, EventFilter(None if since is None else parse_since(since), severity, kind or (), limit)
    )


@routes.get("/support-bundle", response_class=Response, responses={200: {"content": _ARCHIVE}})
async def get_support_bundle(replica: This, source: Boxes, request: Request) -> Response:
    """A `.tar.gz` of logs, state, versions and recent changes, with no secret. See its `manifest.json`."""
    telemetry, running = replica.telemetry, replica.revisions.running

    async def alarms() -> list[Any]:
        return list(map(alarm_row, [*await telemetry.cleared(time.time() - MAX_AGE_S), *telemetry.alarms()]))

    async def audit() -> list[AuditEntry]:
        entries = await replica.audit.entries(None, _AUDIT_ENTRIES, None, None)
        failed = {"user": NOBODY}
        return [
            e.model_copy(update=failed) if e.action == "login" and e.result != "ok" else e for e in entries
        ]

    own: dict[str, object] = {"intent": running.document if running else None}
    for name, reading in {
        "status": get_status(replica, telemetry, request),
        "alarms": alarms(),
        "revisions": get_history(replica),
        "jobs": list_jobs(replica),
        "audit": audit(),
    }.items():
        try:
            own[name] = jsonable_encoder(await reading, exclude={"result"} if name == "jobs" else None)
        except DdcosError as error:  # a bundle is wanted most when something is broken
            own[name] = {"error": str(error)}
    return StreamingResponse(support_bundle(source.connect, source.names, own), media_type="application/gzip")
