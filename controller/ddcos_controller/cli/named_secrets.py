"""`secret`."""

import sys
from getpass import getpass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Typer

from ddcos.cli.terminal import DryRunFlag, JsonFlag, local_time, print_json, print_listing, say
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import AllowUnreachableFlag, print_outcome
from ddcos_controller.cli.secrets import read_secret

secret = Typer(
    help="Set, list and remove the intent's secrets.\n\nExample: ddcos secret set edge-md5 < key.txt"
)

_Name = Annotated[str, Argument(metavar="NAME", help="As a 'secret' key of the intent gives it.")]


@secret.command("set")
def set_secret(
    name: _Name,
    allow_unreachable: AllowUnreachableFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Set a secret from standard input, and give it to the boxes that use it.

    Example: ddcos secret set edge-md5 < key.txt
    """
    value = getpass(f"Value of {name}: ") if sys.stdin.isatty() else read_secret(Path("-"))
    query = {"dry_run": dry_run, "allow_unreachable": allow_unreachable}
    change = connect().run("PUT", f"secrets/{name}", json={"value": value}, query=query)
    if as_json:
        return print_json(change)
    if change["rollout"]:
        return print_outcome(change["rollout"], False)
    say(f"{'This would set' if dry_run else 'Set'} {name}. The intent does not name it yet.")


@secret.command("list")
def list_secrets(as_json: JsonFlag = False) -> None:
    """List the secrets' names, and what uses them.

    Example: ddcos secret list
    """
    print_listing(connect().get("secrets"), as_json, ["name", "set", "by", "used by"], _row)


def _row(each: dict[str, Any]) -> list[object]:
    return [each["name"], local_time(each["time"]), each["user"], each["used_by"]]


@secret.command("remove")
def remove_secret(name: _Name, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Erase a secret that the intent no longer names.

    Example: ddcos secret remove edge-md5
    """
    change = connect().run("DELETE", f"secrets/{name}", query={"dry_run": dry_run})
    print_json(change) if as_json else say(f"This would remove {name}." if dry_run else f"Removed {name}.")
