"""`restart`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, ranges
from ddcos.cli.terminal import DryRunFlag, JsonFlag, print_json, print_warnings, printable, progress, say
from ddcos_controller.cli.client import connect


def restart(
    boxes: Annotated[list[str] | None, Argument(metavar="BOX", help="Names or ranges.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the restart that stopped.")] = False,
    status: Annotated[bool, Option("--status", help="Show the running or the last restart.")] = False,
    stop: Annotated[bool, Option("--stop", help="Stop the running restart after its wave.")] = False,
    wave_size: Annotated[int | None, Option(metavar="N", min=1, help="At most N boxes at a time.")] = None,
    timeout_s: Annotated[
        float, Option("--timeout", metavar="S", help="How long a box may take to be back and healthy.")
    ] = 300,
    force: Annotated[bool, Option("--force", help="Drain a single box even below min-capacity.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Restart boxes in waves that keep the floor. NCFs are drained first; NCPs keep forwarding.

    It stops at the first failure. It runs in the controller, so ending this command does not end it.

    Example: ddcos restart 'ncf-1-[1-40]' 'ncp-1-[1-96]'
    """
    if [bool(boxes), resume, status, stop].count(True) != 1:
        raise BadInput("name the boxes to restart, or give one of --resume, --status and --stop")
    api = connect()
    if status:
        result = api.get("restart")
    elif stop:
        result = api.send("DELETE", "restart", dry_run=dry_run)
    else:
        body = {"boxes": boxes or [], "resume": resume, "wave_size": wave_size, "force": force}
        body["timeout_s"] = timeout_s
        with progress() as show:
            show("planning the waves", 0, 0)
            result = api.run("POST", "restart", report=show, json=body, query={"dry_run": dry_run})
    print_warnings(result["warnings"])
    if as_json:
        print_json(result)
    else:
        _print_restart(result)
        if stop:
            say(f"It {'would' if dry_run else 'will'} stop after this wave.")
    if result["state"] == "stopped":
        raise Exit(1)


def print_waves(result: dict[str, Any]) -> None:
    for number, wave in enumerate(result["waves"], 1):
        releases = ", ".join(sorted({result["releases"].get(name, "") for name in wave} - {""}))
        say(f"Wave {number}: {ranges(wave)}" + f", now running {printable(releases)}" * bool(releases))
    current = "Stopped at" if result["state"] == "stopped" else "Under way"
    for label, key in ((current, "wave"), ("Drained", "drained"), ("Not begun", "waiting")):
        if result[key]:
            say(f"{label}: {ranges(result[key])}")


def _print_restart(result: dict[str, Any]) -> None:
    print_waves(result)
    boxes = counted(sum(map(len, result["waves"])), "box")
    endings = {
        "dry-run": f"This would restart {boxes}.",
        "running": f"Running; {boxes} done.",
        "stopped": f"Stopped: {result['reason']}\nGo on with 'ddcos restart --resume'.",
        "done": f"Restarted {boxes}.",
    }
    say(endings[result["state"]])
