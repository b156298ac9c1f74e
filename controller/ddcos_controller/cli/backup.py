"""`backup` and `restore`."""

import contextlib
import io
import itertools
import os
import secrets
import socket
import sys
import tempfile
from pathlib import Path
from typing import IO, Annotated
from urllib.parse import quote

from typer import Argument, Option

from ddcos.base.errors import BadInput, Refused
from ddcos.cli.terminal import DryRunFlag, JsonFlag, print_json, say
from ddcos.security.files import write_private
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import names_or_count
from ddcos_controller.cli.records import print_drift
from ddcos_controller.cli.secrets import read_secret
from ddcos_controller.maintenance.backup.header import (
    MAX_LINE_BYTES,
    NAME,
    BackupHeader,
    parse_preface,
    require_name,
)

_PassphraseFile = Annotated[
    Path | None, Option(metavar="FILE", help="Holds the backup's passphrase; or set DDCOS_BACKUP_PASSPHRASE.")
]


def _own_passphrase_file() -> Path:
    """Not beside the backups, so that a copy of their folder opens none of them."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "ddcos" / "backup.passphrase"


def _passphrase(file: Path | None) -> str:
    if file and not (text := read_secret(file)):
        raise BadInput(f"{file} is empty; put the passphrase in it")
    return text if file else os.environ.get("DDCOS_BACKUP_PASSPHRASE", "")


def _preface(file: IO[bytes]) -> BackupHeader | None:
    is_current = file.readline(MAX_LINE_BYTES) == NAME
    return parse_preface(file.readline(MAX_LINE_BYTES)) if is_current else None


def _replaced(file: Path) -> BackupHeader | None:
    """Of what is there now. Format 0 stands for a file that does not say what it holds."""
    if not file.exists() or not file.stat().st_size:
        return None
    with file.open("rb") as old, contextlib.suppress(BadInput):
        return _preface(old) or BackupHeader(0)
    return BackupHeader(0)


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="Where to write.")],
    passphrase_file: _PassphraseFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Save the intent, history, inventory, tokens, audit and fabric key in one encrypted file.

    With no passphrase given, one is made and kept in ~/.config/ddcos/backup.passphrase.

    Example: ddcos backup site.backup --passphrase-file passphrase.txt
    """
    if file.exists() and not file.is_file():
        raise BadInput(f"{file} is not a regular file; give the name of the file to write")
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}; create it, or check the path")
    api, passphrase = connect(), _passphrase(passphrase_file)
    own = None if passphrase else _own_passphrase_file()
    try:
        if own and not own.exists():
            write_private(own, secrets.token_urlsafe(32) + "\n")
        headers = {"Backup-Passphrase": quote(passphrase or _passphrase(own), errors="replace")}
        query: dict[str, object] = {"passphrase_at": f"{own} on {socket.gethostname()}" if own else None}
        # A controller that has lost some history must not replace the backup that would bring it back.
        if old := _replaced(file):
            query |= {"after_revision": old.revision, "after_job": old.job}
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as folder:
            (draft := Path(folder) / file.name).touch(0o600)
            with draft.open("r+b") as written:
                api.request("GET", "backup", headers=headers, query=query, into=written)
                written.seek(0)
                os.fsync(written.fileno())
                preface = _preface(written)
            if old and not old.format and preface and not preface.revision:
                raise Refused(
                    f"the controller has no intent, so {file} is kept; restore it, or write another file"
                )
            draft.replace(file)
    except OSError as error:
        raise BadInput(
            f"cannot write {error.filename or file}: {error.strerror}; choose another place"
        ) from None
    size = file.stat().st_size
    if as_json:
        return print_json(
            {"file": str(file), "bytes": size, "encrypted": True, "passphrase_file": own and str(own)}
        )
    say(f"Wrote {file} ({size:,} bytes).")
    if own:
        say(f"Its passphrase is in {own}. Keep a copy on another machine: the backup opens only with that.")


def restore(
    file: Annotated[str, Argument(metavar="FILE", help="What 'ddcos backup' wrote; - for standard input.")],
    passphrase_file: _PassphraseFile = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fill an empty controller from a backup. Of the running boxes, it changes only those that are behind.

    Example: ddcos restore site.backup --passphrase-file passphrase.txt
    """
    passphrase, own = _passphrase(passphrase_file), _own_passphrase_file()
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb") as data:
            start = io.BytesIO(data.read(2 * MAX_LINE_BYTES))
            require_name(start.getvalue().partition(b"\n")[0] + b"\n")
            preface = _preface(start)
            if not passphrase and own.exists() and preface and own.name in preface.passphrase_at:
                passphrase = _passphrase(own)
            headers = {"Backup-Passphrase": quote(passphrase, errors="replace")} if passphrase else {}
            body = itertools.chain([start.getvalue()], iter(lambda: data.read(1 << 20), b""))
            result = connect().run("POST", "restore", body=body, headers=headers, query={"dry_run": dry_run})
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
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
    if names := ", ".join(result["suspended"]):
        say(f"These tokens are suspended, since one may have been revoked after the backup: {names}.")
        say("Run 'ddcos token enable NAME' for each that should work.")
    if names := ", ".join(result["withheld"]):
        say(f"No box has these users, so new boxes do not get them until you set them again: {names}.")
    print_drift(result["drift"], result["unmanaged"], result["unreachable"])
