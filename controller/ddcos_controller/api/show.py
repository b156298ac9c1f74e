"""Routes for the `show` views."""

import asyncio
from typing import Annotated

from fastapi import Depends, Query

from ddcos_controller.api.access import router
from ddcos_controller.moments import parse_since
from ddcos_controller.problems import NotFound
from ddcos_controller.telemetry.alarms import DRAINED
from ddcos_controller.telemetry.part import Tel
from ddcos_controller.telemetry.show import boxes, ports, rows, tables
from ddcos_controller.telemetry.show.rows import Shown
from ddcos_controller.telemetry.show.source import Source
from ddcos_controller.telemetry.status import alarm_row

routes = router("show")


async def _source(
    telemetry: Tel, box: Annotated[str | None, Query(max_length=256, description="By default all.")] = None
) -> Source:
    view = telemetry.view
    if box is None:
        return Source(telemetry.connect, view.names, True, view.plan)
    name = box.strip().lower()
    if name not in view.boxes:
        if view.plan is None:
            raise NotFound(f"there is no box '{box}'; 'ddcos show boxes' lists those in the inventory")
        name = view.plan.topology.box(box).name
    return Source(telemetry.connect, [name], False, view.plan)


_Boxes = Annotated[Source, Depends(_source)]


@routes.get("/show/boxes")
async def show_boxes(telemetry: Tel, source: _Boxes) -> Shown[rows.BoxRow]:
    return boxes.watched_boxes(telemetry.view, None if source.whole_fabric else source.names[0])


@routes.get("/show/alarms")
async def show_alarms(
    telemetry: Tel,
    source: _Boxes,
    since: Annotated[
        str | None, Query(description="Also those cleared since then: `30m`, or a time.")
    ] = None,
) -> Shown[rows.AlarmRow]:
    """Grouped by root cause, oldest first."""
    spells = telemetry.alarms()
    if since is not None:
        cleared = await asyncio.to_thread(telemetry.journal.cleared, parse_since(since).timestamp())
        spells = sorted([*spells, *(s for s in cleared if s.kind != DRAINED)], key=lambda s: s.raised_s)
    if not source.whole_fabric:
        spells = [
            s for s in spells if source.names[0] in (r.partition(":")[0] for r in (s.resource, *s.affects))
        ]
    return Shown(items=[alarm_row(spell) for spell in spells])


@routes.get("/show/hardware")
async def show_hardware(source: _Boxes) -> Shown[rows.SensorRow]:
    """Fans, power supplies and optics."""
    return await boxes.hardware(source)


@routes.get("/show/ports")
async def show_ports(source: _Boxes) -> Shown[rows.PortRow]:
    return await ports.ports(source)


@routes.get("/show/links")
async def show_links(source: _Boxes) -> Shown[rows.LinkRow]:
    """Each end of each fabric cable."""
    return await ports.links(source)


@routes.get("/show/voqs")
async def show_voqs(source: _Boxes) -> Shown[rows.VoqRow]:
    """Each NCP's total and its worst few; for one NCP, also every egress port that it has queued for."""
    return await ports.voqs(source)


@routes.get("/show/qos")
async def show_qos(source: _Boxes) -> Shown[rows.QosRow]:
    """Every threshold, with its arithmetic."""
    return await ports.qos(source)


@routes.get("/show/reachability")
async def show_reachability(source: _Boxes) -> Shown[rows.SprayRow]:
    return await tables.reachability(source)


@routes.get("/show/neighbors")
async def show_neighbors(source: _Boxes) -> Shown[rows.NeighborRow]:
    """One NCP's whole table; or, for the whole fabric, each NCP's own hosts."""
    return await tables.neighbors(source)


@routes.get("/show/routes")
async def show_routes(source: _Boxes) -> Shown[rows.RouteRow]:
    """One NCP's whole table; or, for the whole fabric, each NCP's own routes."""
    return await tables.routes(source)
