"""`/ddcos-fabric:fabric`: who the box is, checked against its platform and the id plan."""

import base64

from ddcos.config import Path, Segment, Tree
from ddcos.platform.ids import IdPlan, Role, Slot
from ddcos.platform.model import Platform, check_lanes
from ddcos_agent.core.config import BoxConfig, FabricKey, Timers
from ddcos_agent.northbound.configuration.qos import fields
from ddcos_agent.northbound.configuration.refusal import refusal

FABRIC = "ddcos-fabric:fabric"


def identity(fabric: Tree, platform: Platform) -> BoxConfig:
    """The configuration of a box with no ports or links yet."""
    plan = IdPlan(**fields(fabric["id-plan"]))
    for role in Role:
        try:
            check_lanes(tuple(map(int, plan.layout(role).lanes)), role is Role.NCP)
        except ValueError as error:
            raise refusal(
                (Segment(FABRIC), Segment("id-plan"), Segment(f"{role}-lanes")), str(error)
            ) from None
    box_path = (Segment(FABRIC), Segment("box"))
    slot = planned_slot(fabric["box"], plan, box_path)
    if (slot.role is Role.NCP) != (platform.kind == "ncp"):
        raise refusal(box_path, f"this box is an {platform.name}, so it cannot be {slot.name}")
    _check_plan(plan, platform)
    _check_chips(plan, slot.role, platform)
    keys = [FabricKey(key["id"], base64.b64decode(key["secret"])) for key in fabric["key"].values()]
    keys.sort(key=lambda key: key.id != fabric["signing-key"])
    timers = {name.removesuffix("-ms") + "_s": ms / 1000 for name, ms in fabric.get("timers", {}).items()}
    settings = fields({name: fabric[name] for name in ("drained", "min-capacity") if name in fabric})
    if "min_capacity" in settings:
        settings["min_capacity"] = float(settings["min_capacity"])
    return BoxConfig(fabric["name"], slot, plan, tuple(keys), links={}, timers=Timers(**timers), **settings)


def planned_slot(box: str, plan: IdPlan, path: Path) -> Slot:
    slot = Slot.parse(box)
    if slot is None or plan.slot(plan.switch_id(slot)) != slot:
        last = [f"ncp-{plan.pod_slots}-{plan.ncp_slots}", f"ncf-{plan.pod_slots}-{plan.plane_slots}"]
        last += [f"spine-{plan.plane_slots}-{plan.spine_slots}"] if plan.spine_slots else []
        raise refusal(path, f"the id plan has no slot for {box}; its last are {', '.join(last)}")
    return slot


def _check_chips(plan: IdPlan, role: Role, platform: Platform) -> None:
    path = (Segment(FABRIC), Segment("id-plan"))
    planned, real = plan.layout(role).lanes, platform.layout.lanes
    if planned != real:
        leaf = f"{role}-lanes"
        raise refusal((*path, Segment(leaf)), f"{leaf} is {planned}, but for {platform.name} it is {real}")
    if plan.ids_per_chip(role) < platform.switch_ids:
        reason = f"each chip of {platform.name} takes {platform.switch_ids} switch ids; give it that many"
        raise refusal((*path, Segment("switch-ids-per-fabric-chip")), reason)


def _check_plan(plan: IdPlan, platform: Platform) -> None:
    path = (Segment(FABRIC), Segment("id-plan"))
    needs = [("switch ids", plan.switch_id_count, platform.switch_id_limit)]
    if platform.kind == "ncp":
        needs.append(("system ports", plan.ncp_count * plan.system_ports_per_ncp, platform.system_ports))
        for leaf, planned, real in (
            ("host-cages", plan.host_cages, platform.host_ports),
            ("switch-ids-per-ncp", plan.switch_ids_per_ncp, platform.switch_ids),
        ):
            if planned != real:
                raise refusal(
                    (*path, Segment(leaf)), f"{leaf} is {planned}, but for {platform.name} it is {real}"
                )
    for what, needed, limit in needs:
        if needed > limit:
            raise refusal(
                path,
                f"the id plan needs {needed:,} {what}, but {platform.name} has {limit:,}; use fewer slots",
            )
