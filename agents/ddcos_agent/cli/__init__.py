"""The catalogue of the agent's commands."""

from ddcos.cli.catalogue import Command

COMMANDS = (
    Command(
        "agent",
        "ddcos_agent.cli.agent:agent",
        "Daemons",
        "Run one box's agent on its chip",
        before="ddcos_agent.software.launcher:before_agent_command",
    ),
    Command(
        "board", "ddcos_agent.cli.board:board", "Daemons", "Make a board file from a SONiC device folder"
    ),
)
