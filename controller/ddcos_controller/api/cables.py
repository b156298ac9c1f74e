"""Routes for sizing a fabric, and for exporting and checking its cables."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel

from ddcos.base.errors import Refused
from ddcos.fabric.cabling.cables import CableList, planned_cables
from ddcos.fabric.cabling.export import export_cables
from ddcos.fabric.cabling.formats import INTENT_SUFFIXES, Format
from ddcos.fabric.cabling.netbox import read_known
from ddcos.fabric.cabling.reading import read_cables
from ddcos.fabric.design.from_gpus import MAX_GPUS, design, platform_pair
from ddcos.fabric.loader import parse_fabric
from ddcos.fabric.plan.growth import incompatibility
from ddcos.fabric.plan.planner import Fabric
from ddcos.views.reading import read_states
from ddcos.views.state import ALARMS, IDENTITY, LINKS, PORTS
from ddcos_controller.api.access import This, router
from ddcos_controller.assurance.cable_lists import check_list
from ddcos_controller.assurance.cabling import CableCheck
from ddcos_controller.intent.revisions import NO_INTENT
from ddcos_controller.replica import Replica

routes = router("cables")

_FILES = {each.media_type: {"schema": {"type": "string", "format": "binary"}} for each in Format}
_Text = Annotated[str, Query(max_length=64)]
_Site = Annotated[
    str | None, Query(max_length=100, description="NetBox's site; by default the fabric's name.")
]
_BODY = {"requestBody": {"required": True, "content": _FILES}}


class Sizing(BaseModel, extra="allow"):
    """With all the other fields of `ddcos plan --json`."""

    intent: str
    ncp: int
    ncf: int
    spine: int
    servers: int
    materials: list[dict[str, Any]]
    warnings: list[str]


@routes.get("/sizing", response_model=Sizing)
async def size_fabric(
    gpus: Annotated[int, Query(ge=1, le=MAX_GPUS)],
    grow_to: Annotated[int | None, Query(ge=1, le=MAX_GPUS)] = None,
    name: _Text = "fabric",
    ncp: Annotated[str | None, Query(max_length=100)] = None,
    ncf: Annotated[str | None, Query(max_length=100)] = None,
    breakout: Annotated[str | None, Query(max_length=100)] = None,
) -> Any:
    """A commented intent and a bill of materials for so many GPUs. Nothing is changed."""
    platforms = platform_pair(ncp, ncf)
    return await asyncio.to_thread(lambda: design(gpus, grow_to, *platforms, name, breakout).summary())


@routes.get("/cables", response_class=Response, responses={200: {"content": _FILES}})
async def get_cables(
    replica: This, chosen: Annotated[Format, Query(alias="format")] = Format.CSV, site: _Site = None
) -> Response:
    """The intent's cables."""
    export = await asyncio.to_thread(export_cables, await _plan(replica), chosen, site)
    return Response(export.data, media_type=chosen.media_type)


@routes.api_route("/cables", methods=["QUERY"], include_in_schema=False)
async def get_cables_that_netbox_lacks(
    replica: This,
    request: Request,
    chosen: Annotated[Format, Query(alias="format")] = Format.NETBOX,
    site: _Site = None,
) -> Response:
    """The same, less what NetBox has or cannot take, given its export of interfaces."""
    known = await asyncio.to_thread(read_known, await request.body(), "the list of interfaces")
    export = await asyncio.to_thread(export_cables, await _plan(replica), chosen, site, known)
    return Response(export.data, media_type=chosen.media_type)


@routes.get("/cables/check")
async def check_planned_cables(replica: This) -> CableCheck:
    """Compares what the boxes see now with the intent, and gives the fewest steps that put it right."""
    plan = await _plan(replica)
    return await _check(replica, plan, await asyncio.to_thread(planned_cables, plan))


@routes.api_route("/cables/check", methods=["QUERY"], include_in_schema=False)
@routes.post("/cables/check", openapi_extra=_BODY)
async def check_listed_cables(
    replica: This,
    request: Request,
    source: Annotated[str, Query(max_length=256, description="The file's name.")] = "the cable list",
    site: _Site = None,
) -> CableCheck:
    """The same against a cable list, or an intent if `source` ends in .yaml. Also served as QUERY."""
    plan, data = await _plan(replica), await request.body()
    if not source.lower().endswith(INTENT_SUFFIXES):
        return await _check(replica, plan, await asyncio.to_thread(read_cables, data, source, plan, site))
    other = await asyncio.to_thread(parse_fabric, data, source)
    if reason := incompatibility(plan, other):
        raise Refused(f"{source} is not a stage of the running fabric: {reason}")
    return await _check(replica, other, await asyncio.to_thread(planned_cables, other))


async def _plan(replica: Replica) -> Fabric:
    await replica.cache.refresh()
    if (running := replica.revisions.running) is None:
        raise Refused(NO_INTENT)
    return running.plan


async def _check(replica: Replica, plan: Fabric, wanted: CableList) -> CableCheck:
    paths = (*IDENTITY, *ALARMS, *LINKS, *(PORTS if wanted.hosts else ()))
    read = await read_states(replica.telemetry.connect, plan.boxes, *paths)
    return await asyncio.to_thread(check_list, plan, wanted, read)
