"""The `lab` commands that add, remove and replace boxes and cables."""

from pathlib import Path
from typing import Annotated

import typer

from ddcos.cli.terminal import DryRunFlag, JsonFlag
from ddcos_lab.cli.actions import End, act


def add(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The lab's intent, with more pods or boxes.")],
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Rack, cable and register the boxes that FILE has and the lab lacks. They are blank until it is applied.

    Example: ddcos lab add three-pods.yaml && ddcos apply three-pods.yaml
    """
    from ddcos.fabric.loader import load_fabric

    act("add", dry_run, as_json, intent=load_fabric(file).intent.document())


def remove(dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Take out the boxes that the applied intent no longer has, with their cables and hosts.

    Example: ddcos apply two-pods.yaml && ddcos lab remove
    """
    act("remove", dry_run, as_json)


def plug(first: End, second: End, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Join two fabric ports with a new cable, in place of whatever was in them.

    Example: ddcos lab plug ncp-1-1:fab1 ncf-1-1:fab1
    """
    act("plug", dry_run, as_json, first=first, second=second)


def unplug(
    ends: Annotated[list[str], typer.Argument(metavar="END", help="Fabric ports; ranges work.")],
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Take the cables at fabric ports away altogether.

    Example: ddcos lab unplug ncp-1-1:fab1
    """
    act("unplug", dry_run, as_json, ends=ends)


def replace(
    box: Annotated[str, typer.Argument(metavar="BOX", help="The box to take out.")],
    serial: Annotated[str, typer.Option(metavar="S", help="The blank box's serial number.")],
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Put a blank box in a box's place, on the same cables.

    It asks the controller who it is, and is held until 'ddcos replace' names it.

    Example: ddcos lab replace ncf-1-1 --serial FX0042
    """
    act("replace", dry_run, as_json, box=box, serial=serial)
