"""`token`."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import DryRunFlag, JsonFlag, local_time, print_json, print_listing, say
from ddcos_controller.access.roles import TokenRole
from ddcos_controller.cli.client import connect

token = Typer(
    help="Make, list, enable and revoke API tokens.\n\nExample: ddcos token create ci --role operator"
)

_Name = Annotated[str, Argument(metavar="NAME", help="Stands for the token in the audit.")]


@token.command()
def create(
    name: _Name,
    role: Annotated[
        TokenRole | None,
        Option(metavar="reader|scheduler|operator|admin", help="What it may do. By default it only reads."),
    ] = None,
    admin: Annotated[bool, Option("--admin", help="The same as --role admin.")] = False,
    expires: Annotated[
        str | None, Option(metavar="WHEN", help="Such as 12h, 30d or 2027-01-31. By default never.")
    ] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a token, and print it this once.

    Example: ddcos token create prometheus > prometheus.token

    Example: ddcos token create ci --role operator --expires 30d
    """
    if admin and role not in (None, TokenRole.ADMIN):
        raise BadInput(f"--admin and --role {role} disagree; give one of them")
    wanted: dict[str, str] = {"name": name, "role": role or ("admin" if admin else "read-only")}
    if expires is not None:
        wanted["expires"] = expires
    made = connect().send("POST", "tokens", wanted, dry_run=dry_run)
    if as_json:
        return print_json(made)
    say(made["token"] or f"This would make the {made['role']} token {name}.")


@token.command("list")
def list_tokens(as_json: JsonFlag = False) -> None:
    """List the tokens' names, roles and ends.

    Example: ddcos token list
    """
    print_listing(connect().get("tokens"), as_json, ["name", "role", "created", "expires", "state"], _row)


def _row(t: dict[str, Any]) -> list[object]:
    state = "suspended" if t["suspended"] else "expired" if t["expired"] else "enabled"
    ends = local_time(t["expires"]) if t["expires"] else "never"
    return [t["name"], t["role"], local_time(t["created"]), ends, state]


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
