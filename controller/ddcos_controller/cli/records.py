"""`drift`, `audit` and `jobs`: what was done, and by whom."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from ddcos.cli.terminal import JsonFlag, local_time, print_json, print_listing, print_table, say
from ddcos_controller.cli.client import connect


def print_drift(
    findings: list[dict[str, Any]], unmanaged: list[dict[str, Any]], unreachable: dict[str, str]
) -> None:
    if findings:
        print_table(
            ["box", "setting", "actual", "intended"],
            ([f["box"], f["path"], f["actual"] or "(missing)", f["intended"] or "(none)"] for f in findings),
        )
        say("\n'ddcos apply FILE --overwrite' puts the intent's values back.")
    if unmanaged:
        say("\nThe intent does not manage these, so --overwrite leaves them:")
        print_table(["box", "setting", "actual"], ([f["box"], f["path"], f["actual"]] for f in unmanaged))
    for box, reason in unreachable.items():
        say(f"{box} could not be read: {reason}")


def drift(
    boxes: Annotated[list[str] | None, Argument(metavar="BOX", help="By default all.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List direct edits of what the intent manages. Exits with 1 if there are any, or a box is silent.

    It also lists the ports that were shut on a box, and the drains, routes and users that were added there.

    Example: ddcos drift ncp-1-1
    """
    found = connect().gather("reading boxes", "drift", box=boxes)
    if as_json:
        print_json(found)
    else:
        if found["ok"]:
            say(f"No drift from revision {found['revision']}; boxes checked: {found['checked']}.")
        print_drift(found["findings"], found["unmanaged"], found["unreachable"])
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
    """List who did what and when, with refusals and direct edits of boxes.

    Example: ddcos audit --since 7d
    """
    entries = connect().gather("reading boxes' logs", "audit", since=since, user=user, box=box, limit=limit)
    columns = ["user", "source", "box", "action", "result"]

    def row(e: dict[str, Any]) -> list[object]:
        return [local_time(e["time"]), *(e[name] for name in columns), " ".join(e["detail"].split())]

    print_listing(entries, as_json, ["time", *columns, "detail"], row)


def jobs(as_json: JsonFlag = False) -> None:
    """List unfinished and recent jobs. A job goes on when the command that began it is interrupted.

    Example: ddcos jobs
    """
    print_listing(connect().get("jobs"), as_json, ["job", "time", "user", "state", "work", "note"], _job_row)


def _job_row(job: dict[str, Any]) -> list[object]:
    note = ""
    if job["error"]:
        note = " ".join(job["error"]["detail"].split())
    elif job["state"] != "done":
        note = "{text} {done}/{total}".format(**job["progress"]).removesuffix(" 0/0")
    return [job["id"], local_time(job["created"]), job["user"], job["state"], job["summary"], note]
