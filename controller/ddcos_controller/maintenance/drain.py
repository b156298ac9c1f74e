"""Drains and undrains as edits of the intent's `drained`, with the forecast checked inside the edit."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import counted, some
from ddcos.direct.isolation import drained_leaf, still_carrying, still_shunned, undrain_links, until_none
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.views.reading import ask
from ddcos_controller.access.audit import Audit
from ddcos_controller.access.tokens import Caller
from ddcos_controller.assurance.forecast import Forecast, forecast
from ddcos_controller.assurance.lost_routes import RouteForecast, foresee_routes
from ddcos_controller.intent.revisions import Revision
from ddcos_controller.inventory import in_order
from ddcos_controller.maintenance.convergence import (
    boxes_at,
    cabled_ends,
    drained_by,
    may_answer,
    not_yet_used,
    read_drains,
    survey,
)
from ddcos_controller.rollout.changes import ChangeQueue
from ddcos_controller.rollout.outcome import Options, Outcome
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.view import FabricView

SETTLE_S = 20.0


class CutOffHost(BaseModel):
    port: str
    host: str | None = Field(description="As the intent or LLDP names it.")


class DrainForecast(RouteForecast):
    worst_pair: list[str] = Field(description="Source and destination NCP; empty if fewer than two remain.")
    worst_pair_ratio: float | None = Field(
        description="What that pair can send, as a share of what it can in the whole, healthy fabric."
    )
    worst_pair_gbps: float | None = Field(description="The same in Gb/s of frames, cell headers taken off.")
    speedup: float | None = Field(description="That, divided by the busiest NCP's host bandwidth.")
    min_capacity: float
    links_drained: int = Field(description="Links that are in service now and would not be.")
    hosts_cut_off: list[CutOffHost]
    objections: list[str] = Field(description="Why the drain needs `force`; empty if it does not.")


class DrainOutcome(DrainForecast, Outcome):
    targets: list[str]
    isolated: bool = Field(
        description="Whether the chips were seen to isolate the links, so that it is safe to pull them."
    )
    jobs: list[str] = Field(default=[], description="The allocations whose traffic crosses the targets.")


class UndrainOutcome(Outcome):
    targets: list[str]


class Targets(NamedTuple):
    boxes: frozenset[str]
    ends: frozenset[Endpoint]

    @classmethod
    def named(cls, plan: Fabric, selectors: Iterable[str]) -> "Targets":
        chosen = plan.names.select(selectors)
        for port in chosen.host_ports:
            end = port.endpoint
            raise BadInput(f"{end} is a host port; shut it with 'ddcos port set {end} enabled=false'")
        return cls(frozenset(chosen.boxes), frozenset(chosen.fabric_ports))

    def names(self, plan: Fabric) -> list[str]:
        return [*in_order(self.boxes), *map(str, plan.topology.shortest(self.ends))]

    def with_far_ends(self, plan: Fabric) -> "Targets":
        return Targets(self.boxes, self.ends.union(filter(None, map(plan.topology.peer, self.ends))))

    def cabled(self, plan: Fabric) -> list[Endpoint]:
        return [*cabled_ends(plan, self.boxes), *filter(plan.topology.peer, self.ends)]


async def foresee(telemetry: Telemetry, plan: Fabric, targets: Targets) -> DrainForecast:
    now = await survey(telemetry, plan)
    after = await asyncio.to_thread(forecast, now.graph, now.balanced, *targets)
    in_service = [box.name for box in plan.topology.ncps if now.graph.far[box.name]]
    routes = await foresee_routes(plan, telemetry.connect, in_service, after.cut_off)
    seen = _foresight(plan, telemetry.view, after, routes)
    seen.objections += filter(None, [now.blind_spot])
    return seen


async def floor_objections(telemetry: Telemetry, old: Fabric, new: Fabric) -> list[str]:
    """Why the drains and the shut fabric ports that `new` adds need `force`, as `drain` would say it."""

    def out_of_service(plan: Fabric) -> set[Endpoint]:
        shut = (end for end in plan.links_with_settings if plan.link_settings(end).enabled is False)
        return {*plan.drained_links, *shut}

    ends = out_of_service(new) - out_of_service(old)
    targets = Targets(
        (new.drained_boxes - old.drained_boxes).intersection(old.boxes),
        frozenset(end for end in ends if end.box in old.boxes and old.topology.peer(end)),
    )
    return (await foresee(telemetry, old, targets)).objections if any(targets) else []


class Drains:
    def __init__(self, changes: ChangeQueue, telemetry: Telemetry, audit: Audit) -> None:
        self._changes = changes
        self._telemetry = telemetry
        self._audit = audit

    async def drain(
        self, caller: Caller, selectors: Sequence[str], force: bool, options: Options
    ) -> DrainOutcome:
        """Returns once the chips have isolated the links, so that a cable may be pulled."""
        plan = (await self._changes.latest()).plan
        targets = Targets.named(plan, selectors)
        uncabled = {end for end in targets.ends if plan.topology.peer(end) is None}
        cabled_cages = {_cage(plan, end) for end in targets.ends - uncabled}  # one half may be empty
        for end in plan.topology.shortest(end for end in uncabled if _cage(plan, end) not in cabled_cages):
            raise BadInput(f"no cable is planned at {end}; 'ddcos show links {end.box}' lists those that are")
        seen: list[DrainForecast] = []

        async def edit(current: Revision) -> dict[str, Any]:
            plan = current.plan
            seen.append(await foresee(self._telemetry, plan, targets))
            if seen[-1].objections and not (force or options.dry_run):
                raise Refused(f"nothing was drained: {'; '.join(seen[-1].objections)}; --force drains anyway")
            return _with_drained(
                current, Targets(plan.drained_boxes | targets.boxes, plan.drained_links | targets.ends)
            )

        summary = f"drain {as_selectors(targets.names(plan))}" + " (forced)" * force
        outcome = await self._changes.edit(caller, summary, edit, options)
        isolated = False
        if not options.dry_run:
            ends = [end for end in targets.with_far_ends(plan).cabled(plan) if end.box not in outcome.lagging]
            left = await until_none(lambda: still_carrying(self._telemetry.connect, ends), SETTLE_S)
            outcome.warnings += [f"the drain has not taken hold yet: {some(left)}"] if left else []
            isolated = not left
        return DrainOutcome(
            **(dict(outcome) | dict(seen[-1])), targets=targets.names(plan), isolated=isolated
        )

    async def undrain(
        self, caller: Caller, selectors: Sequence[str], options: Options, wait: bool = True
    ) -> UndrainOutcome:
        """Either end names a cable. With `wait`, it returns once the links and next hops are in use again."""
        plan = (await self._changes.latest()).plan
        targets = Targets.named(plan, selectors)
        both = targets.with_far_ends(plan)

        def edit(current: Revision) -> dict[str, Any]:
            kept = Targets(current.plan.drained_boxes - both.boxes, current.plan.drained_links - both.ends)
            return _with_drained(current, kept)

        outcome = await self._changes.edit(
            caller, f"undrain {as_selectors(targets.names(plan))}", edit, options
        )
        drained = Targets(plan.drained_boxes - both.boxes, plan.drained_links - both.ends)
        in_intent = Targets(plan.drained_boxes, plan.drained_links).with_far_ends(plan)
        others = Targets(both.boxes - in_intent.boxes, both.ends - in_intent.ends)
        if direct := await _clear_direct(self._telemetry, plan, others, options.dry_run):
            outcome.changed = in_order({*outcome.changed, *(name.partition(":")[0] for name in direct)})
            if not options.dry_run:
                await self._audit.record(
                    caller, f"undrain {as_selectors(direct)}", detail="drained on the box"
                )
        telemetry, cabled = self._telemetry, targets.cabled(plan)
        boxes = [box for box in boxes_at(plan, cabled) if may_answer(telemetry, box)]
        on_boxes = (await ask(telemetry.connect, boxes, partial(read_drains, plan))).found.values()
        staying = {*drained.boxes, *map(str, drained.ends)}.union(*on_boxes) - {
            *both.boxes,
            *map(str, both.ends),
        }
        held = {end: drained_by(plan, staying, end) for end in cabled}
        holding = {name for name in held.values() if name}
        links = frozenset(Endpoint.parse(name) for name in holding if ":" in name)
        if reasons := Targets(frozenset(holding & plan.boxes.keys()), links).names(plan):
            outcome.warnings.append(
                f"some of these links stay out of service with the drain of {as_selectors(reasons)}"
            )
        if wait and outcome.changed and not options.dry_run:
            plan = (await self._changes.latest()).plan
            ends = [
                end
                for end, by in held.items()
                if not by and end.box in plan.boxes and end.box not in outcome.lagging
            ]
            ncps = targets.boxes & {end.box for end in ends} & {box.name for box in plan.topology.ncps}

            async def not_back() -> list[str]:
                return await not_yet_used(telemetry, plan, ends) or await still_shunned(
                    telemetry.connect, ncps
                )

            left = await until_none(not_back, SETTLE_S)
            outcome.warnings += [f"not all is back in service yet: {some(left)}"] if left else []
        return UndrainOutcome(**dict(outcome), targets=targets.names(plan))


async def _clear_direct(telemetry: Telemetry, plan: Fabric, targets: Targets, dry_run: bool) -> list[str]:
    """Ends the drains that were made on the boxes themselves, of which the intent knows nothing."""
    by_box: dict[str, set[int]] = {box: set() for box in sorted(targets.boxes)}
    for end in sorted(targets.ends):
        by_box.setdefault(end.box, set()).add(end.link)

    async def clear(box: str, client: GnmiClient) -> list[str]:
        whole = box in targets.boxes and bool(await client.get(drained_leaf(box), data_type="config"))
        if whole and not dry_run:
            await client.set(delete=[drained_leaf(box)])
        ports = await undrain_links(client, plan.boxes[box].layout, by_box[box], dry_run)
        return [box] * whole + [f"{box}:{port}" for port in ports]

    read = await ask(telemetry.connect, [box for box in by_box if may_answer(telemetry, box)], clear)
    for box, why in read.missing.items():
        raise Refused(f"a drain made on {box} itself could not be ended: {why}")
    return [name for found in read.found.values() for name in found]


def _cage(plan: Fabric, link: Endpoint) -> Endpoint:
    return Endpoint(link.box, plan.boxes[link.box].layout.cage(link.link))


def _with_drained(current: Revision, drained: Targets) -> dict[str, Any]:
    """An intent whose drains do not change is left as it was written."""
    if drained == (current.plan.drained_boxes, current.plan.drained_links):
        return current.document
    return current.document | {"drained": drained.names(current.plan)}


def _foresight(plan: Fabric, view: FabricView, after: Forecast, routes: RouteForecast) -> DrainForecast:
    hosts = [
        CutOffHost(port=str(port.endpoint), host=view.host_name(port.endpoint))
        for box in after.cut_off
        for port in plan.host_ports(box).values()
        if _may_be_up(view, port.endpoint)
    ]
    worst, objections = after.worst, []
    if worst and after.below_floor:
        objections.append(
            f"{worst.source} to {worst.destination} would be left with {worst.ratio:.3g} of its bandwidth"
            f" ({worst.gbps:,.0f} Gb/s), below min-capacity {after.floor:g}"
        )
    if hosts:
        named = some([f"{each.host} ({each.port})" if each.host else each.port for each in hosts])
        objections.append(f"{counted(len(hosts), 'host port')} would be cut off: {named}")
    return DrainForecast(
        worst_pair=[worst.source, worst.destination] if worst else [],
        worst_pair_ratio=round(worst.ratio, 9) if worst else None,
        worst_pair_gbps=round(worst.gbps, 3) if worst else None,
        speedup=round(worst.gbps / plan.busiest_ncp_gbps, 3) if worst else None,
        min_capacity=after.floor,
        links_drained=after.links_lost,
        hosts_cut_off=hosts,
        objections=[*objections, *routes.route_objections()],
        **dict(routes),
    )


def _may_be_up(view: FabricView, end: Endpoint) -> bool:
    port = view.live[end.box].ports.get(end.port) if end.box in view.live else None
    return port is None or port.oper_status in ("up", "")
