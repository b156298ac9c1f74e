"""Routes for the fabric's health, and for Prometheus."""

from fastapi import Depends, FastAPI, Request, Response

from ddcos_controller.api.access import Tel, This, authenticate, router
from ddcos_controller.api.metrics import Metrics, Target, targets
from ddcos_controller.assurance.status import RecentStatus, Status, status
from ddcos_controller.scheduling.impact import with_job_status

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"

routes = router("observe")


@routes.get("/status")
async def get_status(replica: This, telemetry: Tel, request: Request) -> Status:
    """The fabric's health, from the telemetry that this replica has already heard."""

    def compute() -> Status:
        found = status(telemetry, replica.rollouts.status(), replica.revisions.state.placed)
        return with_job_status(found, telemetry.view, replica.allocations.store.active)

    recent: RecentStatus = request.app.state.recent_status
    return recent.get(compute)


@routes.get("/prometheus/targets")
async def prometheus_targets(replica: This) -> list[Target]:
    """Every box in the inventory, for Prometheus's `http_sd_configs`."""
    found = targets(replica.inventory.boxes)
    for target in found:
        target.labels["__scheme__"] = "https"  # whatever the job says, since it sends a password
    return found


def install(app: FastAPI) -> None:
    @app.get("/metrics", dependencies=[Depends(authenticate)], include_in_schema=False)
    async def metrics(replica: This, telemetry: Tel) -> Response:
        own = replica.rollouts.status(), replica.leadership.is_leader, not replica.cache.trouble
        return Response(Metrics(telemetry, *own).render(), media_type=_EXPOSITION)

    app.state.recent_status = RecentStatus()
