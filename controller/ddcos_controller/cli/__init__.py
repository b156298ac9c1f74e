"""The catalogue of operator commands, which use only the REST API."""

from ddcos.cli import Command

COMMANDS: tuple[Command, ...] = ()
