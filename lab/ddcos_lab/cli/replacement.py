"""`lab replace`."""

from typing import Annotated

import typer

from ddcos.terminal import DryRunFlag, JsonFlag
from ddcos_lab.cli.faults import act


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
