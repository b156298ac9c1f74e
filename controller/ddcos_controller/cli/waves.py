"""What `restart` and `upgrade` share: both take boxes through waves, as a job that can be stopped."""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from ddcos.base.wording import ranges
from ddcos.cli.terminal import Report, print_json, print_warnings, printable, say
from ddcos_controller.cli.client import RestClient

WaveSizeOption = Annotated[int | None, Option(metavar="N", min=1, help="At most N boxes at a time.")]
ForceFlag = Annotated[bool, Option("--force", help="Drain a single box even below min-capacity.")]


def run_waves(api: RestClient, path: str, body: dict[str, Any], dry_run: bool, show: Report) -> Any:
    show("planning the waves", 0, 0)
    return api.run("POST", path, report=show, json=body, query={"dry_run": dry_run})


def print_result(
    result: dict[str, Any],
    in_words: Callable[[dict[str, Any]], None],
    as_json: bool,
    stop: bool,
    dry_run: bool,
) -> None:
    print_warnings(result["warnings"])
    if as_json:
        print_json(result)
    else:
        in_words(result)
        if stop:
            say(f"It {'would' if dry_run else 'will'} stop after this wave.")


def print_waves(result: dict[str, Any]) -> None:
    for number, wave in enumerate(result["waves"], 1):
        releases = ", ".join(sorted({result["releases"].get(name, "") for name in wave} - {""}))
        say(f"Wave {number}: {ranges(wave)}" + f", now running {printable(releases)}" * bool(releases))
    current = "Stopped at" if result["state"] == "stopped" else "Under way"
    for label, key in ((current, "wave"), ("Drained", "drained"), ("Not begun", "waiting")):
        if result[key]:
            say(f"{label}: {ranges(result[key])}")
