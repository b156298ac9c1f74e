"""`drift`, `audit`, `jobs`, `backup` and `restore`."""

import os
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Exit, Option

from ddcos.errors import BadInput
from ddcos.security.files import write_private
from ddcos.terminal import DryRunFlag, JsonFlag, print_json, print_table, progress, say, warn
from ddcos_controller.cli.change import read_file
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import local_time, some

_MAX_BACKUP_BYTES = 128 << 20
_PassphraseFile = Annotated[
    str | None, Option(metavar="FILE", help="Holds the backup's passphrase; or set DDCOS_BACKUP_PASSPHRASE.")
]


def _print_drift(findings: list[dict[str, Any]], unreachable: dict[str, str]) -> None:
    if findings:
        print_table(
            ["box", "setting", "actual", "intended"],
            ([f["box"], f["path"], f["actual"] or "(missing)", f["intended"]] for f in findings),
        )
        say("\n'ddcos apply FILE --overwrite' puts the intent's values back.")
    for box, reason in unreachable.items():
        say(f"{box} could not be read: {reason}")


def drift(
    boxes: Annotated[list[str] | None, Argument(metavar="[BOX]...", help="By default all.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Lists direct edits of what the intent manages. Exits with 1 if there are any, or a box is silent.

    \b
    Example:
      ddcos drift ncp-1-1
    """
    api = connect()
    with progress() as report:
        report("reading boxes", 0, 0)
        found = api.get("drift", box=boxes)
    if as_json:
        print_json(found)
    elif found["ok"]:
        say(f"No drift from revision {found['revision']}; boxes checked: {found['checked']}.")
    else:
        _print_drift(found["findings"], found["unreachable"])
    raise Exit(0 if found["ok"] else 1)


def audit(
    since: Annotated[
        str | None, Option(metavar="T", help="Such as 30m, 7d or 2026-01-31T09:00 (UTC).")
    ] = None,
    user: Annotated[str | None, Option(help="Only this token's or box user's.")] = None,
    box: Annotated[str | None, Option(help="Only direct edits of this box.")] = None,
    limit: Annotated[int, Option(metavar="N", min=1, help="Show the newest N.")] = 1000,
    as_json: JsonFlag = False,
) -> None:
    """Lists who did what and when, with refusals and direct edits of boxes.

    \b
    Example:
      ddcos audit --since 7d
    """
    api = connect()
    with progress() as report:
        report("reading boxes' logs", 0, 0)
        entries = api.get("audit", since=since, user=user, box=box, limit=limit)
    if as_json:
        return print_json(entries)
    columns = ["user", "source", "box", "action", "result"]
    print_table(
        ["time", *columns, "detail"],
        (
            [local_time(e["time"]), *(e[name] for name in columns), " ".join(e["detail"].split())]
            for e in entries
        ),
    )


def jobs(as_json: JsonFlag = False) -> None:
    """Lists unfinished and recent jobs. A job goes on when the command that began it is interrupted.

    \b
    Example:
      ddcos jobs
    """
    found = connect().get("jobs")
    if as_json:
        return print_json(found)

    def note(job: dict[str, Any]) -> str:
        if job["error"]:
            return " ".join(job["error"]["detail"].split())
        return (
            ""
            if job["state"] == "done"
            else "{text} {done}/{total}".format(**job["progress"]).removesuffix(" 0/0")
        )

    print_table(
        ["job", "time", "user", "state", "work", "note"],
        ([j["id"], local_time(j["created"]), j["user"], j["state"], j["summary"], note(j)] for j in found),
    )


def _passphrase_header(file: str | None) -> dict[str, str]:
    text = os.environ.get("DDCOS_BACKUP_PASSPHRASE", "")
    if file:
        text = read_file(file, 1 << 20).decode("utf-8-sig", "replace").strip("\r\n")
        if not text:
            raise BadInput(f"{file} is empty; put the passphrase in it")
    return {"Backup-Passphrase": quote(text, errors="replace")} if text else {}


def backup(
    file: Annotated[Path, Argument(metavar="FILE")],
    passphrase_file: _PassphraseFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Saves the intent, history, inventory, tokens, audit and fabric key in one file.

    \b
    Example:
      ddcos backup site.backup --passphrase-file passphrase.txt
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
        raise BadInput(f"cannot write {file}: {error.strerror}") from None
    if not headers:
        warn(f"warning: {file} holds the boxes' passwords and the fabric key; --passphrase-file encrypts it")
    if as_json:
        print_json({"file": str(file), "bytes": len(data), "encrypted": bool(headers)})
    else:
        say(f"Wrote {file} ({len(data):,} bytes).")


def restore(
    file: Annotated[str, Argument(metavar="FILE")],
    passphrase_file: _PassphraseFile = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fills an empty controller from a backup. It adopts the running boxes, and changes nothing on them.

    \b
    Example:
      ddcos restore site.backup --passphrase-file passphrase.txt
    """
    headers, data = _passphrase_header(passphrase_file), read_file(file, _MAX_BACKUP_BYTES)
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
        say(f"Blank or behind, and catching up: {some(result['changed'])}.")
    _print_drift(result["drift"], result["unreachable"])
