"""`ztp user`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ddcos.cli.terminal import DryRunFlag, JsonFlag
from ddcos_controller.cli.act import act
from ddcos_controller.cli.secrets import read_secret


def user(
    name: Annotated[str, Argument(metavar="NAME")],
    admin: Annotated[
        bool, Option("--admin", help="Let it change the box; otherwise it is read-only.")
    ] = False,
    password_file: Annotated[
        Path | None, Option(help="A password or its $6$ hash; - is standard input.")
    ] = None,
    ssh_key: Annotated[list[Path] | None, Option(help="A .pub file; repeatable.")] = None,
    remove: Annotated[bool, Option("--remove", help="Remove it from every box.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Set or remove one user of boxes: in system.users, or else among those that new boxes get.

    Example: ddcos ztp user noc --admin --ssh-key ~/.ssh/id_ed25519.pub
    """
    if remove:
        return act("DELETE", f"ztp/users/{name}", None, dry_run, as_json)
    body = {
        "role": "admin" if admin else "read-only",
        "password": read_secret(password_file) if password_file else None,
        "ssh_keys": [read_secret(path).strip() for path in ssh_key or ()],
    }
    act("PUT", f"ztp/users/{name}", body, dry_run, as_json)
