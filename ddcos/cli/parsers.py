"""Turns a catalogue's entry into a typer parser, with the help and usage errors that all commands share.

A command's docstring begins with its summary, and each `Example:` paragraph is one command line.
"""

import inspect
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from ddcos.base.errors import BadInput
from ddcos.cli.catalogue import Command, catalogue

Parser = TyperCommand | TyperGroup

HELP_FLAGS = ["-h", "--help"]
_EXAMPLE = "Example: "
_UNWRAPPED = "\b\n"


def parser_of(command: Command) -> Parser:
    module, _, attribute = command.target.partition(":")
    return parser_for(command.name, getattr(import_module(module), attribute))


def parser_for(name: str, target: Any) -> Parser:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        app.add_typer(target, name=name)
    else:
        app.command(name, cls=getattr(target, "parser_class", None))(target)
    parser = typer.main.get_group(app).commands[name]
    assert isinstance(parser, Parser)
    _lay_out_help(parser)
    return parser


def _lay_out_help(parser: Any) -> None:
    """Typer would cut summaries short in a group's listing, and wrap examples so that none can be pasted."""
    paragraphs = inspect.cleandoc(parser.help).split("\n\n")
    parser.short_help = " ".join(paragraphs[0].split())
    prose = [each for each in paragraphs if not each.startswith(_EXAMPLE)]
    examples = [each for each in paragraphs if each.startswith(_EXAMPLE)]
    parser.help = "\n\n".join([*prose, _UNWRAPPED + "\n".join(examples)])
    for child in getattr(parser, "commands", {}).values():
        _lay_out_help(child)


def run(command: Command, arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    parser = parser_of(command)
    if isinstance(parser, TyperGroup) and not arguments:
        arguments = ["--help"]
    elif command.name == "lab" and arguments[0] in catalogue().keys() - getattr(parser, "commands", ()):
        raise BadInput(f"there is no command 'lab {arguments[0]}'; did you mean 'ddcos {arguments[0]}'?")
    try:
        status = parser.main(
            arguments, f"ddcos {command.name}", standalone_mode=False, help_option_names=HELP_FLAGS
        )
    except typer.TyperException as error:
        raise BadInput(_usage_problem(error)) from None
    return int(status or 0)


def _usage_problem(error: typer.TyperException) -> str:
    lines = [error.format_message()]
    if meaning := getattr(getattr(error, "param", None), "help", None):
        lines.append(f"  {meaning}")
    if context := getattr(error, "ctx", None):
        lines += [context.get_usage(), *context.command.help.partition(_UNWRAPPED)[2].splitlines()]
        lines.append(f"'{context.command_path} --help' says more.")
    return "\n".join(lines)
