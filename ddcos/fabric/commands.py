"""The catalogue of commands that work offline, on an intent file."""

from ddcos.cli.catalogue import Command

COMMANDS: tuple[Command, ...] = (
    Command("plan", "ddcos.fabric.cli:plan", "Plan", "Check an intent, or design one for N GPUs, offline"),
    Command("schema", "ddcos.fabric.cli:schema", "Plan", "Print the intent's JSON Schema"),
)
