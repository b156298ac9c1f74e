"""`backup` and `restore`."""

import os
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option

from ddcos.errors import BadInput
from ddcos.security.files import write_private
from ddcos.sheets import read_file
from ddcos.terminal import DryRunFlag, JsonFlag, print_json, say, warn
from ddcos_controller.api.body_limit import MAX_BACKUP_BYTES
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import names_or_count
from ddcos_controller.cli.records import print_drift
from ddcos_controller.cli.secrets import read_secret

_PassphraseFile = Annotated[
    Path | None, Option(metavar="FILE", help="Holds the backup's passphrase; or set DDCOS_BACKUP_PASSPHRASE.")
]


def _passphrase_header(file: Path | None) -> dict[str, str]:
    text = os.environ.get("DDCOS_BACKUP_PASSPHRASE", "")
    if file:
        text = read_secret(file)
        if not text:
            raise BadInput(f"{file} is empty; put the passphrase in it")
    return {"Backup-Passphrase": quote(text, errors="replace")} if text else {}


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="Where to write.")],
    passphrase_file: _PassphraseFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Save the intent, history, inventory, tokens, audit and fabric key in one file.

    Example: ddcos backup site.backup --passphrase-file passphrase.txt
    """
    headers = _passphrase_header(passphrase_file)
    if file.exists() and not file.is_file():
        raise BadInput(f"{file} is not a regular file; give the name of the file to write")
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}; create it, or check the path")
    data = connect().request("GET", "backup", headers=headers).body
    try:
        write_private(file, data)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}; choose another place") from None
    if not headers:
        warn(f"warning: {file} holds the boxes' passwords and the fabric key; --passphrase-file encrypts it")
    if as_json:
        print_json({"file": str(file), "bytes": len(data), "encrypted": bool(headers)})
    else:
        say(f"Wrote {file} ({len(data):,} bytes).")


def restore(
    file: Annotated[str, Argument(metavar="FILE", help="What 'ddcos backup' wrote.")],
    passphrase_file: _PassphraseFile = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fill an empty controller from a backup. It adopts the running boxes, and changes nothing on them.

    Example: ddcos restore site.backup --passphrase-file passphrase.txt
    """
    headers, data = _passphrase_header(passphrase_file), read_file(Path(file), MAX_BACKUP_BYTES)
    api = connect()
    try:
        result = api.run("POST", "restore", body=data, headers=headers, query={"dry_run": dry_run})
    except BadInput as error:
        raise BadInput(f"{file}: {error}") from None
    if as_json:
        return print_json(result)
    if dry_run:
        return say(f"This would restore revision {result['revision']}, with {result['boxes']} boxes.")
    counts = f"{result['adopted']} adopted, {len(result['changed'])} changed"
    say(f"Restored revision {result['revision']}: {counts}.")
    if result["changed"]:
        say(f"Blank or behind, and catching up: {names_or_count(result['changed'])}.")
    print_drift(result["drift"], result["unreachable"])
