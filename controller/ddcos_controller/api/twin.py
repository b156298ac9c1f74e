"""The routes that `ddcos rehearse` builds its twin from. The twin runs where the command does."""

from fastapi import Request

from ddcos.base.errors import Refused
from ddcos.fabric.intent.secrets import named_secrets
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.api.access import This, router
from ddcos_controller.api.intent import INTENT_BODY, Prune, SourceName, read_plan
from ddcos_controller.intent.revisions import NO_INTENT
from ddcos_controller.rollout.proposals import Proposals
from ddcos_controller.scheduling.conditions import read_conditions
from ddcos_controller.scheduling.records import Allocation, with_jobs
from ddcos_controller.scheduling.twin_model import TwinChange, TwinJob, TwinModel

routes = router("explain")


@routes.get("/twin")
async def get_twin(replica: This) -> TwinModel:
    """The intent, the jobs, and the faults and BGP routes that the boxes have now. It has no secret."""
    await replica.cache.refresh()
    if (running := replica.revisions.running) is None:
        raise Refused(NO_INTENT)
    plan, active = running.plan, replica.allocations.store.active
    conditions = await read_conditions(replica.telemetry, replica.drifts, running, with_jobs(plan, active))
    jobs = [_job(plan, each) for each in active]
    return TwinModel(revision=running.number, intent=running.document, jobs=jobs, conditions=conditions)


@routes.api_route("/twin", methods=["QUERY"], include_in_schema=False)
@routes.post("/twin", openapi_extra=INTENT_BODY)
async def get_twin_with_change(
    replica: This, request: Request, source: SourceName = "", prune: Prune = False
) -> TwinModel:
    """The same, and what `apply` would make of an intent. It changes nothing. Also served as QUERY."""
    file = await read_plan(request, source)
    twin = await get_twin(replica)
    proposals = Proposals(replica.revisions, replica.changes.guards, with_secrets=False)
    proposal = await proposals.of_file(file, prune)
    intent = proposal.revision.intent
    unset = named_secrets(intent).keys() - (await replica.revisions.secrets.records()).keys()
    twin.change = TwinChange(
        intent=intent.document(), objections=proposal.objections, unset_secrets=sorted(unset)
    )
    return twin


def _job(plan: Fabric, job: Allocation) -> TwinJob:
    places = {host: place for place, host in enumerate(job.hosts)}
    ports = (plan.host_ports(end.box).get(end.port) for end in job.ends() if end.box in plan.boxes)
    ordered = sorted(filter(None, ports), key=lambda port: places.get(plan.names.server(port) or "", 0))
    tenant = job.tenant if job.isolated else None
    return TwinJob(id=job.id, ports=[str(port.endpoint) for port in ordered], tenant=tenant, uses=job.uses)
