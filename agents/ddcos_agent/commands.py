"""The catalogue of the agent's commands."""

from ddcos.cli import Command

COMMANDS: tuple[Command, ...] = ()
