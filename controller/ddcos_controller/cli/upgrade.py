"""`upgrade`."""

import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import counted, ranges
from ddcos.cli.terminal import (
    DryRunFlag,
    JsonFlag,
    Report,
    print_table,
    progress,
    say,
)
from ddcos.releases import MAX_WHEEL_BYTES, MAX_WHEELS, PRODUCT
from ddcos_controller.cli.client import RestClient, connect
from ddcos_controller.cli.waves import ForceFlag, WaveSizeOption, print_result, print_waves, run_waves


def upgrade(
    wheel: Annotated[str | None, Argument(metavar="WHEEL", help="The release's .whl file.")] = None,
    boxes: Annotated[
        list[str] | None, Argument(metavar="BOX", help="Names or ranges; by default all.")
    ] = None,
    status: Annotated[
        bool, Option("--status", help="Show the last upgrade, and what each box runs.")
    ] = False,
    rollback: Annotated[
        bool,
        Option(
            "--rollback", help="Return the boxes upgraded last, or those named, to their earlier release."
        ),
    ] = False,
    stop: Annotated[bool, Option("--stop", help="Stop the running upgrade after its wave.")] = False,
    wheels: Annotated[
        Path | None, Option(metavar="DIR", help="Take dependencies from these wheels, not through pip.")
    ] = None,
    wave_size: WaveSizeOption = None,
    timeout_s: Annotated[
        int, Option("--timeout", metavar="S", min=1, help="How long a box has to be healthy, or go back.")
    ] = 300,
    force: ForceFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Install a release on boxes, in waves that keep the floor. It needs an admin token.

    A box that does not come back healthy returns to its old release by itself, and the upgrade stops.
    It runs in the controller, so ending this command does not end it.

    Example: ddcos upgrade ddcos-0.3.0-py3-none-any.whl

    Example: ddcos upgrade --rollback ncp-1-4
    """
    if [bool(wheel) and not rollback, rollback, status, stop].count(True) != 1:
        raise BadInput("give a wheel, or one of --status, --rollback and --stop")
    api = connect()
    if status:
        result = api.gather("asking the boxes", "upgrade")
    elif stop:
        result = api.send("DELETE", "upgrade", dry_run=dry_run)
    else:
        names = [wheel, *(boxes or ())] if rollback and wheel else boxes or []
        body = {"boxes": names, "rollback": rollback, "wave_size": wave_size, "timeout_s": timeout_s}
        body["force"] = force
        with progress() as show:
            if wheel and not rollback:
                body["wheels"] = _send_release(api, Path(wheel), wheels, body, show)
            result = run_waves(api, "upgrade", body, dry_run, show)
    print_result(result, partial(_print_upgrade, with_boxes=status), as_json, stop, dry_run)


def _send_release(
    api: RestClient, wheel: Path, folder: Path | None, body: dict[str, Any], show: Report
) -> list[str]:
    """Gives the controller the wheel, and those of what any box lacks. Returns their digests."""
    if folder and not folder.is_dir():
        raise BadInput(f"--wheels: {folder} is not a folder")
    product, others, asked = _send(api, [wheel], show), list[str](), set[str]()
    while True:
        show("asking what the boxes have", 0, 0)
        planned = api.send("POST", "upgrade", body | {"wheels": product + others}, dry_run=True)
        if not (missing := planned["missing"]):
            return product + others
        if asked.issuperset(missing):
            platforms = " or ".join(sorted({box["platform"] for box in planned["boxes"]} - {""}))
            raise Refused(
                f"nothing was changed: no wheel was found of {', '.join(missing)} for {platforms}; "
                "make them on such a machine with 'pip wheel', and give their folder as --wheels"
            )
        asked.update(missing)
        with tempfile.TemporaryDirectory() as fetched:
            if not folder:
                show(f"fetching {', '.join(missing)}", 0, 0)
                _fetch(sorted(asked), wheel.parent, fetched)
            files = sorted(Path(folder or fetched).glob("*.whl"))
            if len(files) >= MAX_WHEELS:
                raise BadInput(f"--wheels: {folder} may hold at most {MAX_WHEELS - 1} wheels")
            others = _send(api, (each for each in files if not each.name.startswith(f"{PRODUCT}-")), show)


def _send(api: RestClient, files: Iterable[Path], show: Report) -> list[str]:
    digests = []
    for file in files:
        show(f"sending {file.name}", 0, 0)
        try:
            if file.stat().st_size > MAX_WHEEL_BYTES:
                raise BadInput(f"{file} is larger than {MAX_WHEEL_BYTES >> 20} MiB, the limit for a wheel")
            content = file.read_bytes()
        except OSError as error:
            raise BadInput(f"cannot read {file}: {error.strerror}") from None
        digests.append(api.request("PUT", f"upgrade/wheels/{file.name}", body=content).json()["digest"])
    return digests


def _fetch(requirements: list[str], beside: Path, into: str) -> None:
    """From the release's own folder, or wherever this machine's pip is set to look."""
    pip = [sys.executable, "-m", "pip"]
    command = [*pip, "wheel", "--quiet", "--wheel-dir", into, "--find-links", str(beside)]
    done = subprocess.run([*command, *requirements], capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2]
        raise Refused(
            f"nothing was changed: boxes lack {', '.join(requirements)}, which pip cannot get ({said}); "
            "give a folder of wheels as --wheels"
        )


def _print_upgrade(result: dict[str, Any], with_boxes: bool) -> None:
    if with_boxes:
        alike = defaultdict(list)
        for box in result["boxes"]:
            runs = (box["release"] or "unknown") + " (on trial)" * box["on_trial"]
            alike[runs, box["previous"], box["failed_release"]].append(box["box"])
        rows = [(ranges(names), *values) for values, names in alike.items()]
        print_table(["boxes", "release", "previous", "went back from"], rows)
        say()
    print_waves(result)
    boxes = counted(sum(map(len, result["waves"])), "box")
    target = result["release"] or "the earlier release"
    endings = {
        "none": "No upgrade has been run.",
        "dry-run": f"This would take {boxes} to {target}.",
        "running": f"Going to {target}; {boxes} done.",
        "stopped": f"Stopped on the way to {target}: {result['reason']}",
        "done": f"Took {boxes} to {target}.",
    }
    if result["state"] in ("dry-run", "done") and not result["waves"]:
        endings[result["state"]] = f"No box needs {target}."
    there = (
        f" Already there: {ranges(result['unchanged'])}." if result["unchanged"] and result["release"] else ""
    )
    say(endings[result["state"]] + there * (result["state"] != "stopped"))
