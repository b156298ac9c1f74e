"""The catalogue of commands that work offline, on an intent file."""

from ddcos.cli import Command

COMMANDS: tuple[Command, ...] = ()
