"""Every subcommand, found through entry points without importing any."""

from importlib.metadata import entry_points
from typing import NamedTuple


class Command(NamedTuple):
    """One line of a package's catalogue. A catalogue's module must be cheap to import."""

    name: str
    target: str
    """`module:attribute` of a typer-style function or a `typer.Typer`; its docstring holds an example."""
    group: str
    summary: str
    before: str = ""
    """`module:function`, which is given the arguments before `target` is imported."""


GROUPS = ("Plan", "Lab", "Observe", "Change", "Jobs", "Maintain", "Daemons", "Shell")
COMPLETION_VARIABLE = "_DDCOS_COMPLETE"
"""Set by a shell that asks what may be typed next."""

_COMPLETION = Command(
    "completion", "ddcos.cli.completion:completion", "Shell", "Set up Tab in bash, zsh or fish"
)


def catalogue() -> dict[str, Command]:
    entries = sorted(entry_points(group="ddcos.commands"), key=lambda entry: entry.module)
    commands = [command for entry in entries for command in entry.load()]
    return {command.name: command for command in (*commands, _COMPLETION)}
