"""The route that explains: diagnose."""

from typing import Annotated

from fastapi import Depends, Query, Request

from ddcos.allocated import ID_PATTERN
from ddcos.base.durations import parse_since
from ddcos.base.errors import BadInput, Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.api.access import Tel, This, router
from ddcos_controller.assurance.diagnose import Diagnosis, diagnose
from ddcos_controller.assurance.diagnose.scope import find_scope
from ddcos_controller.intent.revisions import NO_INTENT
from ddcos_controller.scheduling.impact import job_scope, with_services
from ddcos_controller.scheduling.records import with_jobs

routes = router("explain")


async def _plan(telemetry: Tel) -> Fabric:
    if telemetry.view.plan is None:
        raise Refused(NO_INTENT)
    return telemetry.view.plan


Plan = Annotated[Fabric, Depends(_plan)]


@routes.get("/diagnose")
async def get_diagnose(
    request: Request,
    replica: This,
    telemetry: Tel,
    plan: Plan,
    end: Annotated[list[str] | None, Query(max_length=1000, description="Ports, boxes or hosts.")] = None,
    hosts: Annotated[list[str] | None, Query(max_length=1000, description="Such as `gpu-[001-064]`.")] = None,
    tenant: str | None = None,
    job: Annotated[
        str | None, Query(pattern=ID_PATTERN, description="An allocation, running or ended.")
    ] = None,
    since: Annotated[
        str, Query(description="`30m` ago, or a time. For a job, by default its start.")
    ] = "15m",
    until: Annotated[str | None, Query(description="Likewise; by default now, or the job's end.")] = None,
    sampled: Annotated[
        bool, Query(description="Take counters from the telemetry: quick, but up to one sample old.")
    ] = False,
) -> Diagnosis:
    """What slowed these ports in a past window, with the evidence. With no selection, the whole fabric."""
    began, ended = parse_since(since), None
    if job is None:
        scope = find_scope(telemetry.view, plan, end or (), hosts or (), tenant)
    elif end or hosts or tenant is not None:
        raise BadInput("a job already names its hosts; give either --job, or ports, --hosts and --tenant")
    else:
        await replica.cache.refresh()
        allocation = await replica.allocations.store.find(job)
        if allocation.ended:
            plan = with_jobs(plan, [allocation])  # what it could reach then, not what its servers can now
        scope, ended = job_scope(plan, allocation), allocation.ended
        began = began if "since" in request.query_params else allocation.started
        if not scope.ports:
            raise Refused(f"the intent no longer has any of the ports of job {job}")
        scope = with_services(scope, plan, allocation)
    ended = ended if until is None else parse_since(until)
    until_s = ended.timestamp() if ended else None
    return await diagnose(telemetry, plan, scope, began.timestamp(), until_s, sampled)
