"""Operations that start and stop the lab's parts."""

import re

from ddcos.base.errors import Refused
from ddcos_lab.control.server import LabCaller
from ddcos_lab.runtime.lab import Lab, select_boxes


async def power(
    lab: Lab, _caller: LabCaller, boxes: list[str], on: bool, dry_run: bool, chip: int | None = None
) -> list[str]:
    """With `chip`, or for a name such as `ncf-1-1:chip2`, the box and its agent stay on."""
    parts = list(dict.fromkeys(part for selector in boxes for part in _parts(lab, selector, chip)))
    for name, number in parts:
        if number is not None and lab.rack.boxes[name].chip(number) and not lab.rack.boxes[name].powered:
            raise Refused(f"{name} is powered off; run 'ddcos lab power on {name}' first")
    if not dry_run:
        async with lab.changing():
            for name, number in parts:
                if number is None:
                    await lab.power(name, on)
                else:
                    (lab.rack.power_on if on else lab.rack.power_off)(name, number)
    return [f"power {'on' if on else 'off'} {f'chip {n} of ' if n else ''}{name}" for name, n in parts]


def _parts(lab: Lab, selector: str, chip: int | None) -> list[tuple[str, int | None]]:
    if chip is None and (match := re.fullmatch(r"([^, ]+):chip([1-9])", selector)):
        selector, chip = match[1], int(match[2])
    return [(name, chip) for name in select_boxes(lab.hardware, [selector])]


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
