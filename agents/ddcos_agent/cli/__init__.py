"""The catalogue of the agent's commands."""

from ddcos.cli.catalogue import Command

COMMANDS = (Command("agent", "ddcos_agent.cli.agent:agent", "Daemons", "Run one box's agent on its chip"),)
