"""The options that every change takes, and how its outcome is printed."""

from datetime import datetime
from typing import Annotated, Any

from typer import Option

from ddcos.base.hostnames import Verbatim
from ddcos.base.wording import ranges
from ddcos.cli.terminal import print_json, print_table, print_warnings, say

ConfirmOption = Annotated[
    int | None,
    Option("--confirm", metavar="S", min=1, help="Revert unless 'ddcos confirm' follows within S seconds."),
]
AllowUnreachableFlag = Annotated[
    bool,
    Option("--allow-unreachable", help="Go on without unreachable boxes; they catch up when they return."),
]
OverwriteFlag = Annotated[
    bool, Option("--overwrite", help="Also undo direct edits of what the intent manages.")
]

_MAX_NAMED = 6
_MAX_EDITS = 20
_SMALL_EDITS = {
    "kept": "Kept from small edits, until --prune",
    "taken": "Made by small edits, but the file names them and so decides",
    "removed": "Made by small edits, and removed",
}


def deadline(text: str) -> str:
    """With its zone, since others may give the same moment in UTC."""
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def names_or_count(boxes: list[str]) -> str:
    if not boxes or len(boxes) > _MAX_NAMED:
        return f"{len(boxes):,} boxes"
    return ", ".join(boxes)


def print_outcome(outcome: dict[str, Any], as_json: bool) -> None:
    print_warnings(outcome["warnings"])
    if as_json:
        return print_json(outcome)
    revision, boxes = outcome["revision"], names_or_count(outcome["changed"])
    _print_effects(outcome)
    if enabled := outcome.get("enabled"):
        verb = "This would enable" if outcome["state"] == "dry-run" else "Enabled"
        say(f"{verb} what was shut on the box itself: {ranges(enabled)}.")
    match outcome["state"]:
        case "dry-run":
            for objection in outcome["objections"]:
                say(f"This needs --force: {objection}.")
            if outcome["changed"]:
                say(f"This would change {boxes}.")
            elif sections := outcome.get("sections"):
                say(f"No box would change, but the intent would, under {', '.join(sections)}.")
            else:
                say("No box would change.")
        case "unchanged" if enabled:
            pass
        case "unchanged":
            say(f"Nothing to do: this is already revision {revision}.")
        case "pending":
            say(f"Revision {revision} is pending on {boxes}.")
            say(f"Run 'ddcos confirm' before {deadline(outcome['confirm_by'])}, or it reverts.")
        case "reverted":
            say(f"Revision {revision} was reverted on {boxes}.")
        case _:
            reached = [box for box in outcome["changed"] if box not in outcome["lagging"]]
            say(f"Revision {revision} is applied; it changed {names_or_count(reached)}.")
    if outcome["lagging"]:
        say(f"Unreachable, and left to catch up: {names_or_count(outcome['lagging'])}.")


def _print_effects(outcome: dict[str, Any]) -> None:
    if outcome["changes"]:
        print_table(
            ["boxes", "count", "setting", "from", "to"],
            (
                [c["where"], len(c["boxes"]), _setting(c), *map(_value, (c["old"], c["new"]))]
                for c in outcome["changes"]
            ),
        )
        say()
    for field, words in _SMALL_EDITS.items():
        if names := outcome[field]:
            more = [f"and {len(names) - _MAX_EDITS:,} more"] if len(names) > _MAX_EDITS else []
            say(f"{words}: {'; '.join([*names[:_MAX_EDITS], *more])}.")
    for each in outcome["disruptions"]:
        say(f"Disrupts {each['where']}{':' + each['ports'] if each['ports'] else ''}: {each['effect']}.")
    if outcome["changes"] and not outcome["disruptions"]:
        say("No traffic is disrupted.")


def _value(text: str | None) -> Verbatim:
    return Verbatim(text or "")


def _setting(change: dict[str, Any]) -> str:
    return str(change["path"].replace("[*]", f"[{change['entries']}]", 1))
