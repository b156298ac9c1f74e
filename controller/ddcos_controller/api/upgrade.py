"""Routes for upgrades. Whatever writes here needs an admin."""

from typing import Annotated, Any

from fastapi import Path, Request
from pydantic import BaseModel

from ddcos_controller.api.access import This, Who, router
from ddcos_controller.api.jobs import ACCEPTED, answer
from ddcos_controller.maintenance.upgrade import UpgradeRequest
from ddcos_controller.maintenance.upgrade.record import Upgrade

routes = router("maintenance")

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class StoredWheel(BaseModel):
    file: str
    digest: str


@routes.put("/upgrade/wheels/{file}", openapi_extra={"requestBody": {"required": True, "content": _BYTES}})
async def put_wheel(
    replica: This, request: Request, file: Annotated[str, Path(max_length=255)]
) -> StoredWheel:
    """Checks a wheel, and holds it until the next upgrade has ended."""
    wheel = await replica.upgrades.put_wheel(file, await request.body())
    return StoredWheel(file=wheel.file, digest=wheel.digest)


@routes.post("/upgrade", responses=ACCEPTED, response_model=Upgrade)
async def start_upgrade(
    replica: This, caller: Who, request: Request, body: UpgradeRequest, dry_run: bool = False
) -> Any:
    """Installs a release on boxes, or returns them to their earlier one, in waves that keep the floor."""
    if dry_run:
        return await replica.upgrades.preview(body)
    return await answer(replica, request, await replica.upgrades.submit(caller, body))


@routes.get("/upgrade")
async def get_upgrade(replica: This) -> Upgrade:
    """The running or the last upgrade, and what each box runs."""
    return await replica.upgrades.status()


@routes.delete("/upgrade")
async def stop_upgrade(caller: Who, replica: This, dry_run: bool = False) -> Upgrade:
    """Stops the upgrade once its current wave is back in service."""
    return await replica.upgrades.stop(caller, dry_run)
