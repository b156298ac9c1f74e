"""Operations that start and stop the lab's parts."""

from ddcos.base.errors import Refused
from ddcos_lab.control.server import LabCaller
from ddcos_lab.runtime.lab import Lab, select_boxes


async def power(
    lab: Lab, _caller: LabCaller, boxes: list[str], on: bool, dry_run: bool, chip: int | None = None
) -> list[str]:
    """With `chip`, the box and its agent stay on."""
    names = select_boxes(lab.hardware, boxes)
    for box in (lab.rack.boxes[name] for name in names):
        if chip is not None and box.chip(chip) and not box.powered:
            raise Refused(f"{box.name} is powered off; run 'ddcos lab power on {box.name}' first")
    if not dry_run:
        async with lab.changing():
            for name in names:
                if chip is None:
                    await lab.power(name, on)
                else:
                    (lab.rack.power_on if on else lab.rack.power_off)(name, chip)
    part = "" if chip is None else f"chip {chip} of "
    return [f"power {'on' if on else 'off'} {part}{name}" for name in names]


async def agent(lab: Lab, _caller: LabCaller, boxes: list[str], on: bool, dry_run: bool) -> list[str]:
    names = select_boxes(lab.hardware, boxes)
    for name in names:
        if on and not lab.rack.boxes[name].powered:
            raise Refused(f"{name} is powered off; 'ddcos lab power on {name}' starts its agent too")
    if not dry_run:
        async with lab.changing():
            for name in names:
                await (lab.start_agent(name) if on else lab.agents[name].stop())
    return [f"{_verb(on)} the agent of {name}" for name in names]


async def management(lab: Lab, _caller: LabCaller, boxes: list[str], on: bool, dry_run: bool) -> list[str]:
    names = select_boxes(lab.hardware, boxes)
    if not dry_run:
        async with lab.changing():
            for name in names or lab.agents:
                await lab.set_management(name, on)
    return [f"{_verb(on)} the management network of {name}" for name in names or ["every box"]]


async def controller(lab: Lab, _caller: LabCaller, on: bool, dry_run: bool) -> list[str]:
    if not dry_run:
        async with lab.changing():
            await (lab.controller.start() if on else lab.controller.stop())
    return [f"{_verb(on)} the controller"]


async def down(lab: Lab, _caller: LabCaller) -> None:
    lab.ended.set()


def _verb(on: bool) -> str:
    return "start" if on else "stop"
