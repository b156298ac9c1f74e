"""The `ddcos` command: finds subcommands through entry points and imports only the one called."""

import difflib
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import entry_points, version
from typing import NamedTuple

from ddcos.errors import BadInput, DdcosError


class Command(NamedTuple):
    """One line of a package's catalogue. A catalogue's module must be cheap to import."""

    name: str
    target: str
    """`module:attribute` of a typer-style function or a `typer.Typer`; its docstring holds an example."""
    group: str
    summary: str


GROUPS = ("Plan", "Lab", "Observe", "Change", "Maintain", "Daemons")


def catalogue() -> dict[str, Command]:
    return {
        command.name: command for entry in entry_points(group="ddcos.commands") for command in entry.load()
    }


def main() -> None:
    try:
        _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except DdcosError as error:
        from ddcos.terminal import warn

        warn(f"error: {error}")
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader (`head`, say) has what it wanted; keep the interpreter's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: Sequence[str]) -> None:
    commands = catalogue()
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h"):
        print(_overview(commands))
    elif name == "--version":
        print(f"ddcos {version('ddcos')}")
    elif name in commands:
        _run(commands[name], arguments[1:])
    else:
        close = difflib.get_close_matches(name, commands, n=1)
        hint = f"did you mean '{close[0]}'?" if close else "'ddcos --help' lists them."
        raise BadInput(f"there is no command '{name}'; {hint}")


def _overview(commands: dict[str, Command]) -> str:
    lines = [
        "Usage: ddcos COMMAND [ARGS]...",
        "",
        "A network OS and control plane for a Distributed Disaggregated Chassis.",
    ]
    for group in GROUPS:
        members = [command for command in commands.values() if command.group == group]
        if members:
            lines += ["", f"{group}:", *(f"  {member.name:<13}{member.summary}" for member in members)]
    lines += ["", "Example: ddcos lab up --detach && ddcos status", "More:    ddcos COMMAND --help"]
    return "\n".join(lines)


def _run(command: Command, arguments: Sequence[str]) -> None:
    import typer

    module, _, attribute = command.target.partition(":")
    target = getattr(import_module(module), attribute)
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    if isinstance(target, typer.Typer):
        app.add_typer(target, name=command.name)
    else:
        app.command(command.name)(target)
    app.callback()(lambda: None)  # keeps the app a group, so that usage lines name the command
    app([command.name, *arguments], prog_name="ddcos")
