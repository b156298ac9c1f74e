"""Routes for the `show` views."""

from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Query

from ddcos.base.durations import parse_since
from ddcos.base.wording import quoted
from ddcos.fabric.intent.selectors import MAX_SELECTOR_LENGTH, expand
from ddcos.views import bgp, boxes, optics, ports, rows, tables
from ddcos.views.narrowing import RouteFilter, RowFilter
from ddcos.views.routes import routes as route_rows
from ddcos.views.rows import Shown
from ddcos.views.source import Source
from ddcos_controller.api.access import Tel, This, router
from ddcos_controller.assurance.selection import known_names
from ddcos_controller.assurance.status import alarm_row
from ddcos_controller.assurance.watched_boxes import watched_boxes
from ddcos_controller.errors import NotFound
from ddcos_controller.scheduling.impact import JobMap

_ENDED_JOBS = 1000
"""Only so many of the last to end are named in past alarms."""

routes = router("show")


async def _source(
    telemetry: Tel,
    box: Annotated[
        str | None,
        Query(max_length=MAX_SELECTOR_LENGTH, description="Boxes, ports, servers or NICs. By default all."),
    ] = None,
) -> Source:
    view = telemetry.view
    if box is None:
        return Source(telemetry.connect, view.names, True, view.plan)
    # The inventory may have boxes that the intent lacks.
    names = list(dict.fromkeys(name.lower() for name in expand(box)))
    if names and all(name in view.boxes for name in names):
        return Source(telemetry.connect, names, False, view.plan, RowFilter(names, ()))
    if view.plan is None:
        raise NotFound(f"there is no box {quoted(box)}; 'ddcos show boxes' lists those in the inventory")
    found = known_names(view, view.plan).select([box])
    named = RowFilter(found.boxes, frozenset(map(str, found.ends)))
    return Source(telemetry.connect, list(found.boxes_touched), False, view.plan, named)


Boxes = Annotated[Source, Depends(_source)]


@routes.get("/show/boxes")
async def show_boxes(telemetry: Tel, source: Boxes) -> Shown[rows.BoxRow]:
    return watched_boxes(telemetry.view, None if source.whole_fabric else source.names)


@routes.get("/show/alarms")
async def show_alarms(
    replica: This,
    telemetry: Tel,
    source: Boxes,
    since: Annotated[
        str | None, Query(description="Also those cleared since then: `30m`, or a time.")
    ] = None,
) -> Shown[rows.AlarmRow]:
    """Grouped by root cause, oldest first."""
    records, jobs = telemetry.alarms(), replica.allocations.store.active
    if since is not None:
        jobs += await replica.allocations.store.last_ended(_ENDED_JOBS, parse_since(since))
        cleared = await telemetry.cleared(parse_since(since).timestamp())
        records = sorted([*records, *cleared], key=lambda record: record.raised_s)
    if not source.whole_fabric:
        records = [
            s for s in records if source.named.touches(filter(None, (s.resource, *s.affects, s.under)))
        ]
    return Shown(items=JobMap(telemetry.view, jobs).name_in(map(alarm_row, records)))


@routes.get("/show/hardware")
async def show_hardware(source: Boxes) -> Shown[rows.SensorRow]:
    """Fans, power supplies and optics."""
    return source.named.narrow(await boxes.hardware(source))


@routes.get("/show/optics")
async def show_optics(source: Boxes) -> Shown[rows.LaneRow]:
    """Each lane's light and corrected errors."""
    return source.named.narrow(await optics.optics(source))


@routes.get("/show/ports")
async def show_ports(source: Boxes) -> Shown[rows.PortRow]:
    return source.named.narrow(await ports.ports(source))


@routes.get("/show/links")
async def show_links(source: Boxes) -> Shown[rows.LinkRow]:
    """Each end of each fabric cable."""
    return source.named.narrow(await ports.links(source))


@routes.get("/show/voqs")
async def show_voqs(source: Boxes) -> Shown[rows.VoqRow]:
    """Each NCP's total and its worst few; for one NCP, also every egress port that it has queued for."""
    if source.named.ports and source.plan:  # a port's queues are on its senders' NCPs
        source = replace(source, names=[box.name for box in source.plan.topology.ncps])
    return source.named.narrow(await ports.voqs(source))


@routes.get("/show/qos")
async def show_qos(source: Boxes) -> Shown[rows.QosRow]:
    """Every threshold, with its arithmetic."""
    return source.named.narrow(await ports.qos(source))


@routes.get("/show/reachability")
async def show_reachability(source: Boxes) -> Shown[rows.SprayRow]:
    return source.named.narrow(await tables.reachability(source))


@routes.get("/show/neighbors")
async def show_neighbors(source: Boxes) -> Shown[rows.NeighborRow]:
    """One NCP's whole table; or, for the whole fabric, each NCP's own hosts."""
    return source.named.narrow(await tables.neighbors(source))


@routes.get("/show/routes")
async def show_routes(
    source: Boxes,
    prefix: Annotated[
        str | None, Query(max_length=64, description="Only this prefix, or an address's longest match.")
    ] = None,
    unused: Annotated[bool, Query(alias="all", description="Also the paths that are not in use.")] = False,
) -> Shown[rows.RouteRow]:
    """One NCP's whole table; or, for the whole fabric, each NCP's own routes."""
    return source.named.narrow(await route_rows(replace(source, routes=RouteFilter.of(prefix, unused))))


@routes.get("/show/bgp")
async def show_bgp(source: Boxes) -> Shown[rows.BgpRow]:
    return source.named.narrow(await bgp.sessions(source))
