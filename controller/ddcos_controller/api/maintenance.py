"""Routes for drains and rolling restarts."""

from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel, Field

from ddcos_controller.api.access import This, Who, router
from ddcos_controller.api.jobs import ACCEPTED, answer
from ddcos_controller.maintenance.drain import DrainOutcome, UndrainOutcome
from ddcos_controller.maintenance.restart import RestartRequest
from ddcos_controller.maintenance.restart.record import Restart
from ddcos_controller.rollout.outcome import Options
from ddcos_controller.scheduling.impact import JobMap

routes = router("maintenance")


class UndrainRequest(BaseModel, extra="forbid"):
    targets: list[str] = Field(
        min_length=1, max_length=4096, description="Boxes and fabric endpoints, with ranges if you like."
    )


class DrainRequest(UndrainRequest):
    force: bool = Field(default=False, description="Even below `min-capacity`, or if hosts are cut off.")


async def _options(dry_run: bool = False, allow_unreachable: bool = False) -> Options:
    return Options(dry_run=dry_run, allow_unreachable=allow_unreachable)


_How = Annotated[Options, Depends(_options)]


@routes.post("/drain")
async def drain_targets(replica: This, caller: Who, body: DrainRequest, options: _How) -> DrainOutcome:
    """Takes boxes or links out of service without loss. A dry run gives the forecast and is never refused."""
    outcome = await replica.drains.drain(caller, body.targets, body.force, options)
    outcome.jobs = JobMap(replica.telemetry.view, replica.allocations.store.active).ids(outcome.targets)
    return outcome


@routes.post("/undrain")
async def undrain_targets(replica: This, caller: Who, body: UndrainRequest, options: _How) -> UndrainOutcome:
    """Puts boxes or links back in service."""
    return await replica.drains.undrain(caller, body.targets, options)


@routes.post("/restart", responses=ACCEPTED, response_model=Restart)
async def start_restart(
    replica: This, caller: Who, request: Request, body: RestartRequest, dry_run: bool = False
) -> Any:
    """Takes boxes through drain, restart, health check and undrain, in waves that keep the floor."""
    if dry_run:
        return await replica.restarts.preview(body)
    return await answer(replica, request, await replica.restarts.submit(caller, body))


@routes.get("/restart")
async def get_restart(replica: This) -> Restart:
    """The running or the last rolling restart."""
    return await replica.restarts.last()


@routes.delete("/restart")
async def stop_restart(caller: Who, replica: This, dry_run: bool = False) -> Restart:
    """Stops the rolling restart once its current wave is back in service."""
    return await replica.restarts.stop(caller, dry_run)
