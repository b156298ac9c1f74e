"""Routes for a scheduler's jobs."""

from typing import Annotated, Any

from fastapi import Path, Query, Request
from pydantic import BaseModel

from ddcos.allocated import ID_PATTERN
from ddcos_controller.api.access import Tel, This, Who, router
from ddcos_controller.api.explain import Plan
from ddcos_controller.api.jobs import ACCEPTED, answer
from ddcos_controller.assurance.selection import known_names
from ddcos_controller.scheduling.allocations import (
    AllocationChange,
    AllocationRequest,
    AllocationRow,
    HostLists,
)
from ddcos_controller.scheduling.placement import ServerPlace, places
from ddcos_controller.scheduling.preflight import Preflight, PreflightRequest, preflight

routes = router("allocations")

_Id = Annotated[str, Path(pattern=ID_PATTERN, description="The scheduler's id of the job.")]


@routes.get("/allocations")
async def list_allocations(
    replica: This,
    ended: Annotated[int, Query(ge=0, le=1000, description="Also so many of the last to end.")] = 0,
) -> list[AllocationRow]:
    """The jobs that have servers now, oldest first."""
    await replica.cache.refresh()
    store = replica.allocations.store
    return [
        AllocationRow.of(each) for each in (*(await store.last_ended(ended) if ended else ()), *store.active)
    ]


@routes.get("/allocations/{job}")
async def get_allocation(replica: This, job: _Id) -> AllocationRow:
    """A job's present run, or else its last."""
    await replica.cache.refresh()
    return AllocationRow.of(await replica.allocations.store.find(job))


@routes.put("/allocations/{job}", responses=ACCEPTED, response_model=AllocationChange)
async def start_allocation(
    replica: This, caller: Who, request: Request, job: _Id, body: AllocationRequest, dry_run: bool = False
) -> Any:
    """Records a job and its servers, and isolates them if asked. Repeating it changes nothing."""
    return await answer(replica, request, await replica.allocations.submit_start(caller, job, body, dry_run))


@routes.delete("/allocations/{job}", responses=ACCEPTED, response_model=AllocationChange)
async def end_allocation(
    replica: This,
    caller: Who,
    request: Request,
    job: _Id,
    run: Annotated[str | None, Query(max_length=16, description="End it only if this is its `run`.")] = None,
    dry_run: bool = False,
) -> Any:
    """Ends a job's allocation, and with it its tenant. Repeating it changes nothing."""
    return await answer(replica, request, await replica.allocations.submit_end(caller, job, run, dry_run))


@routes.post("/preflight")
async def run_preflight(replica: This, telemetry: Tel, plan: Plan, body: PreflightRequest) -> Preflight:
    """Proves that these servers are fit for a job. It changes nothing, and a failed proof is a 200 too."""
    return await preflight(telemetry, plan, body, replica.allocations.unreleased())


class PlacementRequest(BaseModel, extra="forbid"):
    hosts: HostLists | None = None


@routes.post("/placement")
async def get_placement(telemetry: Tel, plan: Plan, body: PlacementRequest) -> list[ServerPlace]:
    """Each server's leaf and pod, for a scheduler's topology; by default all. It changes nothing."""
    return places(plan, known_names(telemetry.view, plan), body.hosts)
