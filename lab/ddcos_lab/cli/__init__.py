"""The catalogue of the lab's commands."""

from ddcos.cli import Command

COMMANDS: tuple[Command, ...] = ()
