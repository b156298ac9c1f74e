"""The `ddcos` command: finds subcommands through entry points and imports only the one called."""

import difflib
import os
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points, version
from itertools import takewhile
from typing import NamedTuple

from ddcos.errors import BadInput, DdcosError


class Command(NamedTuple):
    """One line of a package's catalogue. A catalogue's module must be cheap to import."""

    name: str
    target: str
    """`module:attribute` of a typer-style function or a `typer.Typer`; its docstring holds an example."""
    group: str
    summary: str


GROUPS = ("Plan", "Lab", "Observe", "Change", "Maintain", "Daemons", "Shell")
COMPLETION_VARIABLE = "_DDCOS_COMPLETE"
"""Set by a shell that asks what may be typed next."""

_COMPLETION = Command("completion", "ddcos.completion:completion", "Shell", "Set up Tab in bash, zsh or fish")


def catalogue() -> dict[str, Command]:
    entries = sorted(entry_points(group="ddcos.commands"), key=lambda entry: entry.module)
    commands = [command for entry in entries for command in entry.load()]
    return {command.name: command for command in (*commands, _COMPLETION)}


def main() -> None:
    arguments, status = sys.argv[1:], 0
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
    except DdcosError as error:
        _report(error, as_json="--json" in takewhile(lambda word: word != "--", arguments))
        status = error.exit_status
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        # The reader (`head`, say) has what it wanted; keep the interpreter's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _report(error: DdcosError, as_json: bool) -> None:
    """A command that has printed its own document ends with `typer.Exit` instead, so there is only one."""
    from ddcos.terminal import print_json, warn

    warn(f"error: {error}")
    if as_json:
        print_json({"ok": False, "error": str(error), "exit_status": error.exit_status})


def _dispatch(arguments: Sequence[str]) -> int:
    commands = catalogue()
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from ddcos.completion import answer

        return answer(instruction)
    match arguments:
        case [] | ["help"] | ["--help" | "-h", *_]:
            print(_overview(commands))
        case ["help", *words]:
            return _dispatch([*words, "--help"])
        case ["--version" | "-V" | "version", *_]:
            print(f"ddcos {version('ddcos')}")
        case [name, *words] if name in commands:
            from ddcos.parsers import run

            return run(commands[name], words)
        case [name, *_]:
            raise BadInput(f"there is no command '{name}'; {_hint(name, commands)}")
    return 0


def _hint(name: str, commands: dict[str, Command]) -> str:
    if name.startswith("-"):
        return "options go after the command, as in 'ddcos status --json'"
    from ddcos.parsers import parser_of

    lab = getattr(parser_of(commands["lab"]), "commands", ())
    close = [f"lab {name}"] if name in lab else difflib.get_close_matches(name, commands, n=1)
    return f"did you mean '{close[0]}'?" if close else "'ddcos --help' lists them."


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
    lines += [
        "",
        "Example: ddcos lab up --detach && ddcos status",
        "More:    ddcos COMMAND --help, ddcos --version",
    ]
    return "\n".join(lines)
