"""`restart`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted
from ddcos.cli.terminal import DryRunFlag, JsonFlag, progress, say
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.waves import ForceFlag, WaveSizeOption, print_result, print_waves, run_waves


def restart(
    boxes: Annotated[list[str] | None, Argument(metavar="BOX", help="Names or ranges.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the restart that stopped.")] = False,
    status: Annotated[bool, Option("--status", help="Show the running or the last restart.")] = False,
    stop: Annotated[bool, Option("--stop", help="Stop the running restart after its wave.")] = False,
    wave_size: WaveSizeOption = None,
    timeout_s: Annotated[
        float, Option("--timeout", metavar="S", help="How long a box may take to be back and healthy.")
    ] = 300,
    force: ForceFlag = False,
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
            result = run_waves(api, "restart", body, dry_run, show)
    print_result(result, _print_restart, as_json, stop, dry_run)
    if result["state"] == "stopped":
        raise Exit(1)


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
