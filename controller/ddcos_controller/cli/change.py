"""`diff`, `apply`, `confirm`, `history`, `rollback`, `intent` and `rotate-key`."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ddcos.base.errors import BadInput
from ddcos.base.hostnames import Hostnames, Verbatim
from ddcos.cli.terminal import DryRunFlag, JsonFlag, hostnames, local_time, print_json, print_listing, say
from ddcos.sheets import read_file
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import (
    AllowUnreachableFlag,
    ConfirmOption,
    OverwriteFlag,
    names_or_count,
    print_outcome,
)

_File = Annotated[str, Argument(metavar="FILE", help="An intent in YAML or JSON; - for standard input.")]

_Prune = Annotated[bool, Option("--prune", help="Also remove what small edits made, drains included.")]


def intent_body(name: str) -> bytes:
    """The file as it is, unless it may name platforms that only this machine has."""
    data = read_file(Path(name))
    if not os.environ.get("DDCOS_PLATFORMS"):
        return data
    from ddcos.fabric.loader import parse_fabric

    return json.dumps(parse_fabric(data, name).intent.document()).encode()


def diff(
    file: _File,
    new: Annotated[
        str | None, Argument(metavar="NEW", help="Compare FILE with this file instead, offline.")
    ] = None,
    exit_code: Annotated[bool, Option("--exit-code", help="Exit with 1 if anything would change.")] = False,
    prune: _Prune = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what applying an intent would change, and what that would disrupt.

    Example: ddcos diff fabric.yaml

    Example: git show main:fabric.yaml | ddcos diff - fabric.yaml --exit-code
    """
    if new is None:
        query = {"source": file[-256:], "prune": prune}
        outcome = connect().request("QUERY", "diff", body=intent_body(file), query=query).json()
    elif prune:
        raise BadInput("--prune is about the controller's small edits, and two files have none; leave it out")
    else:
        outcome = _compare_files(file, new)
    print_outcome(outcome, as_json)
    if exit_code and (outcome["changed"] or outcome["sections"]):
        raise Exit(1)


def _compare_files(*names: str) -> dict[str, Any]:
    from ddcos.fabric.loader import parse_fabric
    from ddcos_controller.rollout.offline import compare

    if names == ("-", "-"):
        raise BadInput("only one of the two files can be standard input")
    old, new = (parse_fabric(read_file(Path(name)), name) for name in names)
    hostnames.set(Hostnames({**new.hostnames.by_slot, **old.hostnames.by_slot}))
    return compare(old, new)


def apply(
    file: _File,
    confirm_s: ConfirmOption = None,
    allow_unreachable: AllowUnreachableFlag = False,
    overwrite: OverwriteFlag = False,
    prune: _Prune = False,
    force: Annotated[
        bool, Option("--force", help="Go on even if that renumbers live hosts or breaks the floor.")
    ] = False,
    message: Annotated[str | None, Option(metavar="TEXT", help="A note for 'ddcos history'.")] = None,
    if_revision: Annotated[
        int | None, Option(metavar="N", help="Refuse unless N is the current revision.")
    ] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Apply an intent to all the boxes it affects, or to none. What small edits made stays.

    Example: ddcos apply fabric.yaml --confirm 300
    """
    body = intent_body(file)
    query = _how(dry_run, confirm_s, allow_unreachable, overwrite)
    query |= {"source": file[-256:], "prune": prune, "force": force, "message": message}
    headers = {} if if_revision is None else {"If-Match": f'"{if_revision}"'}
    print_outcome(connect().run("PUT", "intent", body=body, query=query, headers=headers), as_json)


def _how(dry_run: bool, confirm_s: int | None, allow_unreachable: bool, overwrite: bool) -> dict[str, object]:
    return {
        "dry_run": dry_run,
        "confirm_s": confirm_s,
        "allow_unreachable": allow_unreachable,
        "overwrite": overwrite,
    }


def confirm(
    revision: Annotated[
        int | None, Argument(metavar="REV", help="Refuse unless this one is pending.")
    ] = None,
    cancel: Annotated[bool, Option("--cancel", help="Revert it now instead.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Keep the revision that 'apply --confirm' left pending.

    Example: ddcos confirm
    """
    outcome = connect().run(
        "POST", "confirm", query={"cancel": cancel, "revision": revision, "dry_run": dry_run}
    )
    if dry_run and not as_json:
        verb = "revert" if cancel else "keep"
        say(f"This would {verb} revision {outcome['revision']} on {names_or_count(outcome['changed'])}.")
    else:
        print_outcome(outcome, as_json)


def history(
    limit: Annotated[int, Option(metavar="N", min=1, help="Show the newest N.")] = 100,
    as_json: JsonFlag = False,
) -> None:
    """List the revisions, oldest first, and say which the boxes hold.

    Example: ddcos history --limit 10
    """
    headings = ["revision", "time", "user", "state", "boxes", "change"]
    print_listing(connect().get("history", limit=limit), as_json, headings, _history_row)


def _history_row(e: dict[str, Any]) -> list[object]:
    change = ": ".join(filter(None, (e["summary"], e["message"])))
    reason = f" ({' '.join(e['reason'].split())})" if e["reason"] else ""
    told = Verbatim(change + reason)
    return [e["revision"], local_time(e["time"]), e["user"], e["state"], len(e["changed"]), told]


def rollback(
    revision: Annotated[int, Argument(metavar="REV", min=1, help="From 'ddcos history'.")],
    confirm_s: ConfirmOption = None,
    allow_unreachable: AllowUnreachableFlag = False,
    overwrite: OverwriteFlag = False,
    force: Annotated[
        bool, Option("--force", help="Go on even if that ends a tenant or renumbers live hosts.")
    ] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Apply an earlier revision's intent as a new revision. Drains stay as they are.

    Example: ddcos rollback 41
    """
    query = _how(dry_run, confirm_s, allow_unreachable, overwrite) | {"force": force}
    print_outcome(connect().run("POST", f"rollback/{revision}", query=query), as_json)


def intent(
    revision: Annotated[
        int | None, Argument(metavar="REV", min=1, help="By default the current one.")
    ] = None,
    schema: Annotated[bool, Option("--schema", help="Print the intent's JSON Schema instead.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the controller's intent, small edits included, as YAML that 'apply' takes.

    Example: ddcos intent > fabric.yaml
    """
    document = connect().get("intent/schema" if schema else f"history/{revision}" if revision else "intent")
    if as_json or schema:
        return print_json(document)
    import yaml

    print(yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False), end="")


def rotate_key(
    allow_unreachable: AllowUnreachableFlag = False, dry_run: DryRunFlag = False, as_json: JsonFlag = False
) -> None:
    """Replace the key with which boxes sign their messages to each other, without loss.

    Example: ddcos rotate-key
    """
    query = {"dry_run": dry_run, "allow_unreachable": allow_unreachable}
    print_outcome(connect().run("POST", "keys/rotate", query=query), as_json)
