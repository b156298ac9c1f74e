"""The route that explains: diagnose."""

from typing import Annotated

from fastapi import Depends, Query

from ddcos.base.durations import parse_since
from ddcos.base.errors import Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.api.access import Tel, router
from ddcos_controller.assurance.diagnose import Diagnosis, diagnose
from ddcos_controller.assurance.diagnose.scope import find_scope
from ddcos_controller.intent.revisions import NO_INTENT

routes = router("explain")


async def _plan(telemetry: Tel) -> Fabric:
    if telemetry.view.plan is None:
        raise Refused(NO_INTENT)
    return telemetry.view.plan


Plan = Annotated[Fabric, Depends(_plan)]


@routes.get("/diagnose")
async def get_diagnose(
    telemetry: Tel,
    plan: Plan,
    end: Annotated[list[str] | None, Query(max_length=1000, description="Ports, boxes or hosts.")] = None,
    hosts: Annotated[list[str] | None, Query(max_length=1000, description="Such as `gpu-[001-064]`.")] = None,
    tenant: str | None = None,
    since: Annotated[str, Query(description="`30m` ago, or a time.")] = "15m",
    until: Annotated[str | None, Query(description="Likewise; by default now.")] = None,
) -> Diagnosis:
    """What slowed these ports in a past window, with the evidence. With no selection, the whole fabric."""
    scope = find_scope(telemetry.view, plan, end or (), hosts or (), tenant)
    until_s = None if until is None else parse_since(until).timestamp()
    return await diagnose(telemetry, plan, scope, parse_since(since).timestamp(), until_s)
