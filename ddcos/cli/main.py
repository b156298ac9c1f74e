"""The `ddcos` command: imports only the subcommand that is called, and reports its errors."""

import atexit
import difflib
import gc
import os
import pkgutil
import sys
from collections.abc import Sequence
from contextvars import copy_context
from importlib.metadata import version
from itertools import takewhile

from ddcos.base.errors import BadInput, DdcosError
from ddcos.cli.catalogue import COMPLETION_VARIABLE, GROUPS, Command, catalogue


def main() -> None:
    # Modules, plans and trees are many small objects that live long. Walking them as often as Python would,
    # and again at the exit, is a third of a command's time.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
    copy_context().run(_main)  # what a command has told the terminal ends with it


def _main() -> None:
    arguments, status = sys.argv[1:], 0
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
    except DdcosError as error:
        from ddcos.cli.terminal import print_error

        print_error(error, as_json="--json" in takewhile(lambda word: word != "--", arguments))
        status = error.exit_status
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        # The reader (`head`, say) has what it wanted; keep the interpreter's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _dispatch(arguments: Sequence[str]) -> int:
    commands = catalogue()
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from ddcos.cli.completion import answer

        return answer(instruction)
    match arguments:
        case [] | ["help"] | ["--help" | "-h", *_]:
            print(_overview(commands))
        case ["help", *words]:
            return _dispatch([*words, "--help"])
        case ["--version" | "-V" | "version", *_]:
            print(f"ddcos {version('ddcos')}")
        case [name, *words] if name in commands:
            if before := commands[name].before:
                pkgutil.resolve_name(before)(words)
            from ddcos.cli.parsers import run

            return run(commands[name], words)
        case [name, *_]:
            raise BadInput(f"there is no command '{name}'; {_hint(name, commands)}")
    return 0


def _hint(name: str, commands: dict[str, Command]) -> str:
    if name.startswith("-"):
        return "options go after the command, as in 'ddcos status --json'"
    from ddcos.cli.parsers import parser_of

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
            lines += ["", f"{group}:", *(f"  {member.name:<16}{member.summary}" for member in members)]
    lines += [
        "",
        "Example: ddcos lab up --detach && ddcos status",
        "More:    ddcos COMMAND --help, ddcos --version",
    ]
    return "\n".join(lines)
