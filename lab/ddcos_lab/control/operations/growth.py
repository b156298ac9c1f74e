"""Operations that bring hardware into the lab and take it out: boxes, and single cables."""

import shutil
from typing import Any

from ddcos.base.errors import BadInput, Refused
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.growth import incompatibility
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.rollout.wording import as_selectors
from ddcos_lab.control.operations.faults import cabled
from ddcos_lab.control.server import LabCaller
from ddcos_lab.runtime.lab import Lab


async def add(lab: Lab, caller: LabCaller, intent: dict[str, Any], dry_run: bool) -> list[str]:
    """Racks and cables the boxes that the intent has and the lab lacks. They are blank until applied."""
    larger = Fabric(parse_intent(intent))
    async with lab.changing():
        if reason := incompatibility(lab.hardware, larger):
            raise Refused(f"the lab's fabric cannot grow into this one: {reason}")
        if lacking := lab.hardware.boxes.keys() - larger.boxes.keys():
            raise Refused(
                f"this intent lacks {as_selectors(lacking)}; "
                "to shrink the lab, apply it and run 'ddcos lab remove'"
            )
        new = [name for name in larger.boxes if name not in lab.hardware.boxes]
        cables = larger.topology.cable_count - lab.hardware.topology.cable_count
        if new and not dry_run:
            lab.set_hardware(larger)
            lab.rack.extend(larger, {name: lab.record.boxes[name].serial for name in new})
            lab.rack.follow(lab.fabric)
            for done, name in enumerate(new):
                caller.report("Booting boxes", done, len(new))
                await lab.start_agent(name)
    return [
        f"rack {as_selectors(new)}, with {cables:,} cables" if new else "add nothing: the lab has every box"
    ]


async def remove(lab: Lab, _caller: LabCaller, dry_run: bool) -> list[str]:
    """Takes out the boxes that the intent in force does not have."""
    if lab.controller.pid is None:
        raise Refused("only the controller knows which boxes are spare; run 'ddcos lab start controller'")
    async with lab.changing():
        if (await lab.controller.get("rollout"))["pending"]:
            raise Refused("a change is pending, and may need these boxes; run 'ddcos confirm' first")
        spare = [name for name in lab.hardware.boxes if name not in lab.fabric.boxes]
        if spare and (lacking := lab.fabric.boxes.keys() - lab.hardware.boxes.keys()):
            raise Refused(
                f"the intent has {as_selectors(lacking)}, which the lab lacks; apply one without them first"
            )
        if spare and not dry_run:
            for name in spare:
                await lab.controller.forget(name)
            for name in spare:
                await lab.stop_box(name)
                del lab.agents[name]
                lab.rack.remove_box(name)
                shutil.rmtree(lab.folder.box(name))
            lab.set_hardware(lab.fabric)
    return [f"take out {as_selectors(spare)}" if spare else "take out nothing: the intent has every box"]


async def plug(lab: Lab, _caller: LabCaller, first: str, second: str, dry_run: bool) -> list[str]:
    one, other = (_fabric_port(lab.hardware.names.end(end)) for end in (first, second))
    if one == other:
        raise BadInput(f"both ends are {one}; name two different ports")
    lab.rack.check_alike(one, other)
    if not dry_run:
        lab.rack.plug(one, other)
    return [f"connect {one} to {other} with a new cable"]


async def unplug(lab: Lab, _caller: LabCaller, ends: list[str], dry_run: bool) -> list[str]:
    cables: dict[frozenset[Endpoint], tuple[Endpoint, Endpoint]] = {}
    for pair in cabled(lab, [_fabric_port(end) for end in lab.hardware.names.ends(ends)]).items():
        cables.setdefault(frozenset(pair), pair)
    for near, _ in () if dry_run else cables.values():
        lab.rack.unplug(near)
    return [f"remove the cable between {near} and {far}" for near, far in cables.values()]


def _fabric_port(end: Endpoint) -> Endpoint:
    if not end.is_fabric:
        raise BadInput(f"{end} is a host port; use 'ddcos lab cut', 'mend' or 'swap' on a host's cable")
    return end
