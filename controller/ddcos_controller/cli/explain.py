"""`diagnose`."""

from itertools import groupby
from typing import Annotated, Any

from typer import Argument, Option

from ddcos.base.wording import counted, natural, ranges
from ddcos.cli.terminal import JsonFlag, local_time, print_json, printable, say
from ddcos_controller.cli.client import connect

_TOLD_IN_FULL = 3
_DROPS_TOLD = 8
_VERDICTS = {
    "clean": "The fabric was clean",
    "faults": "The fabric had faults",
    "unknown": "The verdict is unknown. Nothing was found, but not everything was seen",
}


def _print_finding(finding: dict[str, Any]) -> None:
    host = f" ({printable(finding['host'])})" if finding["host"] else ""
    last = "still going on" if finding["ongoing"] else f"until {local_time(finding['last'])}"
    say(f"{finding['cause']}: {finding['resource']}{host}, from {local_time(finding['first'])}, {last}")
    for line in (*finding["evidence"], f"Fix: {finding['fix']}"):
        say(f"    {printable(line)}")


def diagnose(
    ends: Annotated[
        list[str] | None, Argument(metavar="END", help="Ports, boxes or hosts; by default all.")
    ] = None,
    hosts: Annotated[
        list[str] | None, Option(metavar="NAMES", help="A job's hosts, such as gpu-[001-064].")
    ] = None,
    tenant: Annotated[str | None, Option(metavar="NAME", help="A tenant's ports.")] = None,
    job: Annotated[str | None, Option(metavar="ID", help="An allocation's hosts, over its last run.")] = None,
    since: Annotated[
        str | None, Option(metavar="T", help="Such as 30m, 2d or 2026-01-31T09:00 (UTC); by default 15m.")
    ] = None,
    until: Annotated[str | None, Option(metavar="T", help="Likewise; by default now.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say why traffic was slow or lost: a dead or miscabled NIC, drops, incast, lost capacity and more.

    The verdict is clean, faults, or unknown if something was not seen.

    Example: ddcos diagnose --hosts 'gpu-[001-064]' --since 30m

    Example: ddcos diagnose --job 4711
    """
    found = connect().gather(
        "reading counters",
        "diagnose",
        end=ends,
        hosts=hosts,
        tenant=tenant,
        job=job,
        since=since,
        until=until,
    )
    if as_json:
        print_json(found)
        return
    for cause, group in groupby(found["findings"], lambda finding: finding["cause"]):
        findings = list(group)
        for finding in findings[:_TOLD_IN_FULL]:
            _print_finding(finding)
        if rest := [finding["resource"] for finding in findings[_TOLD_IN_FULL:]]:
            say(f"{cause}: also {ranges(sorted(rest, key=natural))}; --json has the evidence for each")
    for drop in found["drops"][:_DROPS_TOLD]:
        say(f"Dropped in {drop['box']}: {drop['count']:,} {printable(drop['reason'])} ({drop['cause']}).")
    for note in found["notes"]:
        say(note)
    span = f"{local_time(found['since'])} to {local_time(found['until'])}"
    say(f"{_VERDICTS[found['verdict']]}. Examined {counted(found['host_ports'], 'host port')}, {span}.")
