"""The routes that the page needs and no command does. They answer from the controller's memory or store.

Only a search for an optic's serial asks the boxes.
"""

import asyncio
import time
from itertools import chain
from typing import Annotated
from weakref import WeakKeyDictionary

from fastapi import Path, Query, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from ddcos.fabric.intent.selectors import MAX_SELECTOR_LENGTH
from ddcos_controller.access.roles import TokenRole, role_to_change
from ddcos_controller.api.access import PREFIX, Tel, This, Who, router
from ddcos_controller.api.explain import Plan
from ddcos_controller.api.web import search, work_orders
from ddcos_controller.api.web.congestion import Congestion, congestion, window_s
from ddcos_controller.api.web.host_ports import PortSummary, summaries
from ddcos_controller.api.web.link_map import CableLinks, LinkMap, cables_between, link_map
from ddcos_controller.api.web.nic_grid import NicGrid, NicRow, nic_grid, nic_rows
from ddcos_controller.api.web.optic_serials import OpticSerials
from ddcos_controller.api.web.reach import TenantReach, reach
from ddcos_controller.api.web.revision_diff import RevisionDiff, base_of, revision_diff
from ddcos_controller.assurance.selection import known_names
from ddcos_controller.provisioning.status import Standing, ztp_status
from ddcos_controller.replica import Replica
from ddcos_controller.scheduling.impact import JobMap
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.view import FabricView

_ENDED_JOBS = 200
_Selector = Annotated[str, Query(max_length=MAX_SELECTOR_LENGTH)]
_Text = Annotated[str, Query(max_length=256)]
_nic_rows = WeakKeyDictionary[FabricView, list[NicRow]]()
"""A view lasts until anything changes."""
_optics = WeakKeyDictionary[Telemetry, OpticSerials]()

routes = router("observe")


class CallerRights(BaseModel):
    name: str
    role: TokenRole
    may_change: list[str] = Field(description="The first words of the routes that it may write to.")


@routes.get("/whoami")
async def get_whoami(caller: Who, request: Request) -> CallerRights:
    """The token's name and role, and what that allows."""
    writing = (each for each in request.app.routes if isinstance(each, APIRoute) and each.methods != {"GET"})
    words = {each.path.split("/")[3] for each in writing if each.path.startswith(PREFIX)}
    allowed = (word for word in words if caller.role.covers(role_to_change(word, dry_run=False)))
    return CallerRights(name=caller.name, role=caller.role, may_change=sorted(allowed))


@routes.get("/map")
async def get_map(
    telemetry: Tel,
    after: Annotated[int | None, Query(description="Wait while this is still the `version`.")] = None,
    wait_s: Annotated[float, Query(ge=0, le=10, description="The longest wait.")] = 2,
) -> LinkMap:
    """The boxes of each pod, and every box and fabric cable that is not in service."""
    await telemetry.changed.until(lambda: telemetry.version != after, wait_s)
    return link_map(telemetry.view, telemetry.version)


@routes.get("/map/cables")
async def get_map_cables(telemetry: Tel, plan: Plan, lower: _Text, upper: _Text) -> list[CableLinks]:
    """The cables between two boxes, link by link. `lower` is the one nearer the hosts."""
    return cables_between(
        telemetry.view, plan.topology, plan.names.box(lower).name, plan.names.box(upper).name
    )


@routes.get("/congestion")
async def get_congestion(
    telemetry: Tel,
    end: Annotated[str | None, Query(max_length=MAX_SELECTOR_LENGTH, description="Only these ports.")] = None,
) -> Congestion:
    """The host ports that were queued for or paused just now. For a past window, use `diagnose`."""
    span_s, now_s = window_s(telemetry.collector.pace), telemetry.clock.now()
    windows = await asyncio.to_thread(lambda: list(telemetry.history.windows(now_s - span_s)))
    view, only = telemetry.view, None
    if end is not None and view.plan:
        only = {str(port.endpoint) for port in known_names(view, view.plan).ports([end])}
    return congestion(view, windows, span_s, only)


@routes.get("/servers")
async def get_servers(
    telemetry: Tel, plan: Plan, match: _Text = "", page: Annotated[int, Query(ge=1)] = 1
) -> NicGrid:
    """The state of each NIC, a page at a time. `match` is a part of a server's name."""
    alarms, view = telemetry.alarms(), telemetry.view
    if view not in _nic_rows:
        _nic_rows[view] = nic_rows(plan, telemetry.hosts, alarms)
    return nic_grid(_nic_rows[view], match.strip(), page)


@routes.get("/host-ports")
async def get_host_ports(replica: This, telemetry: Tel, plan: Plan, end: _Selector) -> list[PortSummary]:
    """The ports of NCPs or servers, with their hosts' addresses and their jobs."""
    hosts, view = telemetry.hosts, telemetry.view
    return summaries(
        known_names(view, plan).ports([end]), hosts, JobMap(view, replica.allocations.store.active)
    )


def _standings(replica: Replica) -> list[Standing]:
    lagging = replica.revisions.state.lagging
    return ztp_status(replica.registry, replica.telemetry.view, lagging, None, None).boxes


@routes.get("/search")
async def get_search(replica: This, telemetry: Tel, plan: Plan, q: _Text) -> search.SearchResult:
    """Servers, NICs, addresses, boxes, host names, racks, serials, tenants and jobs that contain this text.

    If there is none: hosts, by a whole MAC address; or optics, by their serials.
    """
    store = replica.allocations.store
    addresses = {name: box.host for name, box in replica.inventory.boxes.items()}
    labels = chain(
        search.job_labels([*store.active, *await store.last_ended(_ENDED_JOBS)]),
        search.box_labels(plan, _standings(replica), addresses),
        search.host_labels(plan, telemetry.hosts),
    )
    found = search.search(telemetry.view, plan, labels, q)
    if not found.total and (mac := search.mac_address(q)):
        found = search.search(telemetry.view, plan, await search.mac_labels(telemetry), mac)
    if found.total or not q.strip():
        return found
    serials = await _optics.setdefault(telemetry, OpticSerials()).by_box(telemetry)
    return search.search(telemetry.view, plan, search.optic_labels(serials), q)


@routes.get("/work-orders")
async def get_work_orders(
    replica: This, telemetry: Tel, plan: Plan, rack: Annotated[str | None, Query(max_length=64)] = None
) -> work_orders.WorkOrders:
    """What a technician must do now, and the latest of what was done in the last hour."""
    now_s = time.time()
    records = [*await telemetry.cleared(now_s - work_orders.LOOK_BACK_S), *telemetry.alarms()]
    orders = work_orders.with_provisioning(
        work_orders.repairs(telemetry.view, plan, telemetry.hosts, records, now_s),
        list(work_orders.provisioning(plan, _standings(replica), now_s)),
    )
    return work_orders.work_orders(plan, orders, rack)


@routes.get("/reach")
async def get_reach(plan: Plan) -> list[TenantReach]:
    """Each tenant, and the others that its hosts may reach."""
    return reach(plan)


@routes.get("/history/{revision}/diff")
async def get_revision_diff(replica: This, revision: Annotated[int, Path(ge=1, lt=2**32)]) -> RevisionDiff:
    """What a revision changed in the intent."""
    new, base = await replica.revisions.load(revision), await base_of(replica.revisions, revision)
    old = (await replica.revisions.load(base)).document if base else {}
    return await asyncio.to_thread(revision_diff, revision, base, old, new.document)
