"""`token`."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

from ddcos.cli.terminal import DryRunFlag, JsonFlag, local_time, print_json, print_listing, say
from ddcos_controller.cli.client import connect

token = Typer(help="Make, list, enable and revoke API tokens.\n\nExample: ddcos token create slurm --admin")

_Name = Annotated[str, Argument(metavar="NAME", help="Stands for the token in the audit.")]


@token.command()
def create(
    name: _Name,
    admin: Annotated[
        bool, Option("--admin", help="Let it change things; otherwise it is read-only.")
    ] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a token, and print it this once.

    Example: ddcos token create prometheus > prometheus.token
    """
    wanted = {"name": name, "role": "admin" if admin else "read-only"}
    made = connect().send("POST", "tokens", wanted, dry_run=dry_run)
    if as_json:
        return print_json(made)
    say(made["token"] or f"This would make the {made['role']} token {name}.")


@token.command("list")
def list_tokens(as_json: JsonFlag = False) -> None:
    """List the tokens' names and roles.

    Example: ddcos token list
    """
    print_listing(connect().get("tokens"), as_json, ["name", "role", "created", "state"], _row)


def _row(t: dict[str, Any]) -> list[object]:
    return [t["name"], t["role"], local_time(t["created"]), "suspended" if t["suspended"] else "enabled"]


@token.command()
def revoke(name: _Name, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Make a token useless on every replica.

    Example: ddcos token revoke slurm
    """
    revoked = connect().send("DELETE", f"tokens/{name}", dry_run=dry_run)
    if as_json:
        return print_json(revoked)
    say(f"This would revoke {name}." if dry_run else f"Revoked {name}.")


@token.command()
def enable(name: _Name, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Let a token work again after 'ddcos restore' has suspended it.

    Example: ddcos token enable slurm
    """
    enabled = connect().send("POST", f"tokens/{name}/enable", dry_run=dry_run)
    if as_json:
        return print_json(enabled)
    say(f"This would enable {name}." if dry_run else f"Enabled {name}.")
