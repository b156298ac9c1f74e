"""Tab completion, by typer's scripts. It imports only the command that is being typed."""

import enum
from typing import Annotated, Any

import typer
from typer.completion import shell_complete
from typer.core import TyperGroup

from ddcos.cli.catalogue import COMPLETION_VARIABLE, catalogue
from ddcos.cli.parsers import parser_of


class Shell(enum.StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(shell: Annotated[Shell, typer.Argument(metavar="SHELL")]) -> None:
    """Print the script that makes Tab complete commands, options and their values.

    Put your shell's line in ~/.bashrc, in ~/.zshrc after compinit, or in ~/.config/fish/config.fish.

    Example: eval "$(ddcos completion bash)"

    Example: eval "$(ddcos completion zsh)"

    Example: ddcos completion fish | source
    """
    answer(f"source_{shell}")


class _LoadedWhenNamed(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if command := catalogue().get(args[0]):
            self.commands[command.name] = parser_of(command)
        return super().resolve_command(ctx, args)


def answer(instruction: str) -> int:
    """Prints what a shell asks for, which is its script or the candidates, and returns the exit status."""
    app = typer.Typer(cls=_LoadedWhenNamed, rich_markup_mode=None)
    for command in catalogue().values():
        app.command(command.name, short_help=command.summary)(lambda: None)
    root = typer.main.get_command(app)
    # Building the root taught typer the shells, and added options of typer's that `ddcos` does not take.
    root.params.clear()
    return shell_complete(root, {}, "ddcos", COMPLETION_VARIABLE, instruction)
