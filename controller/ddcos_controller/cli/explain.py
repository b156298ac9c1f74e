"""`diagnose`."""

from itertools import groupby
from typing import Annotated, Any

from typer import Argument, Option

from ddcos.terminal import JsonFlag, print_json, printable, say
from ddcos.wording import natural, ranges
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import local_time

_TOLD_IN_FULL = 3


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
    since: Annotated[str, Option(metavar="T", help="Such as 30m, 2d or 2026-01-31T09:00 (UTC).")] = "15m",
    until: Annotated[str | None, Option(metavar="T", help="Likewise; by default now.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say why traffic was slow: incast, a pausing NIC, lost capacity, bit errors, a wrong DSCP or speed.

    Example: ddcos diagnose --hosts 'gpu-[001-064]' --since 30m
    """
    found = connect().gather(
        "reading counters", "diagnose", end=ends, hosts=hosts, tenant=tenant, since=since, until=until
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
    if not found["findings"]:
        span = f"{local_time(found['since'])} to {local_time(found['until'])}"
        verdict = "The fabric was clean" if found["clean"] else "Nothing was found in what could be read"
        say(f"{verdict}: {found['host_ports']:,} host ports, {span}.")
    for note in found["notes"]:
        say(note)
