"""The catalogue of the lab's commands."""

from ddcos.cli.catalogue import Command

COMMANDS = (
    Command("lab", "ddcos_lab.cli.app:app", "Lab", "Run a whole fabric on this machine, and break it"),
    Command("sim", "ddcos_lab.cli.sim:app", "Plan", "Predict what AI traffic will do on a fabric"),
    Command("rehearse", "ddcos_lab.cli.rehearse:rehearse", "Change", "Try a change on a twin of the fabric"),
)
