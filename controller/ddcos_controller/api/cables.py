"""Routes for sizing a fabric, and for exporting and checking its cables."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel

from ddcos.errors import Refused
from ddcos.fabric.cabling.cables import CableList, planned_cables
from ddcos.fabric.cabling.export import export_cables
from ddcos.fabric.cabling.formats import INTENT_SUFFIXES, Format
from ddcos.fabric.cabling.reading import read_cables
from ddcos.fabric.design import DEFAULT_NCF, DEFAULT_NCP, MAX_GPUS, design
from ddcos.fabric.growth import incompatibility
from ddcos.fabric.loader import parse_fabric
from ddcos.fabric.planner import Fabric
from ddcos.fabric.platforms import find_platform
from ddcos_controller.api.access import Ctl, router
from ddcos_controller.controller import Controller
from ddcos_controller.operations.cabling import CableCheck, check_cables
from ddcos_controller.revisions import NO_INTENT
from ddcos_controller.telemetry.part import telemetry_of
from ddcos_controller.telemetry.reading import read_states
from ddcos_controller.telemetry.state import IDENTITY, LINKS, PORTS

routes = router("cables")

_FILES = {each.media_type: {"schema": {"type": "string", "format": "binary"}} for each in Format}
_Text = Annotated[str, Query(max_length=64)]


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
    ncp: _Text = DEFAULT_NCP,
    ncf: _Text = DEFAULT_NCF,
) -> Any:
    """A commented intent and a bill of materials for so many GPUs. Nothing is changed."""
    platforms = find_platform(ncp), find_platform(ncf)
    return await asyncio.to_thread(lambda: design(gpus, grow_to, *platforms, name).summary())


@routes.get("/cables", response_class=Response, responses={200: {"content": _FILES}})
async def get_cables(
    controller: Ctl,
    chosen: Annotated[Format, Query(alias="format")] = Format.CSV,
    site: Annotated[str | None, Query(max_length=100, description="For `netbox-devices`.")] = None,
) -> Response:
    """The intent's cables."""
    data = await asyncio.to_thread(export_cables, await _plan(controller), chosen, site)
    return Response(data, media_type=chosen.media_type)


@routes.get("/cables/check")
async def check_planned_cables(controller: Ctl) -> CableCheck:
    """Compares what the boxes see now with the intent, and gives the fewest steps that put it right."""
    plan = await _plan(controller)
    return await _check(controller, plan, await asyncio.to_thread(planned_cables, plan))


@routes.api_route("/cables/check", methods=["QUERY"], include_in_schema=False)
@routes.post("/cables/check", openapi_extra={"requestBody": {"required": True, "content": _FILES}})
async def check_listed_cables(
    controller: Ctl,
    request: Request,
    source: Annotated[str, Query(max_length=256, description="The file's name.")] = "the cable list",
) -> CableCheck:
    """The same against a cable list, or an intent if `source` ends in .yaml. Also served as QUERY."""
    plan, data = await _plan(controller), await request.body()
    if not source.lower().endswith(INTENT_SUFFIXES):
        return await _check(controller, plan, await asyncio.to_thread(read_cables, data, source, plan))
    other = await asyncio.to_thread(parse_fabric, data, source)
    if reason := incompatibility(plan, other):
        raise Refused(f"{source} is not a stage of the running fabric: {reason}")
    return await _check(controller, other, await asyncio.to_thread(planned_cables, other))


async def _plan(controller: Controller) -> Fabric:
    await controller.mirror.refresh()
    if (running := controller.revisions.running) is None:
        raise Refused(NO_INTENT)
    return running.plan


async def _check(controller: Controller, plan: Fabric, wanted: CableList) -> CableCheck:
    paths = (*IDENTITY, *LINKS, *(PORTS if wanted.hosts else ()))
    read = await read_states(telemetry_of(controller).connect, plan.boxes, *paths)
    return await asyncio.to_thread(check_cables, plan, wanted, read)
