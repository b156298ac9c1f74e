"""What the `lab` commands that change the hardware share."""

from typing import Annotated, Any

import typer

from ddcos.cli.terminal import print_json, say
from ddcos_lab.control.client import call

End = Annotated[str, typer.Argument(metavar="END", help="BOX:PORT, or a host's NIC.")]


def act(operation: str, dry_run: bool, as_json: bool, **arguments: Any) -> None:
    actions = call(operation, dry_run=dry_run, **arguments)
    if as_json:
        print_json({"dry_run": dry_run, "actions": actions})
    else:
        for action in actions:
            say(f"{'Would' if dry_run else 'Done:'} {action}.")
