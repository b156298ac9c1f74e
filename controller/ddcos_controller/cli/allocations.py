"""`allocation` and `preflight`."""

import re
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from ddcos.allocated import ID_PATTERN
from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, quoted, some
from ddcos.cli.terminal import (
    DryRunFlag,
    JsonFlag,
    local_time,
    print_json,
    print_listing,
    printable,
    say,
    warn,
)
from ddcos_controller.cli.client import connect
from ddcos_controller.telemetry.host_list import host_list

_ENDED_LISTED = 100
_FINDINGS_TOLD = 20

allocation = Typer(
    help="Record a scheduler's jobs and their servers, and isolate them.\n\n"
    "Example: ddcos allocation start 4711 --hosts 'gpu-[003-004]' --isolate --uses storage"
)

_Id = Annotated[str, Argument(metavar="ID", help="The scheduler's id of the job.")]
HostsOption = Annotated[list[str], Option(metavar="LIST", help="Servers, such as gpu-[001-064].")]


def allocation_path(job: str) -> str:
    if not re.fullmatch(ID_PATTERN, job):
        raise BadInput(
            f"{quoted(job)} is not a job's id; use up to 48 letters, digits, '-', '_', '+' and '.'"
        )
    return f"allocations/{job}"


@allocation.command("start")
def start(
    job: _Id,
    hosts: HostsOption,
    isolate: Annotated[bool, Option("--isolate", help="Give the servers a tenant of their own.")] = False,
    uses: Annotated[
        list[str] | None, Option(metavar="TENANT", help="A tenant, or default, that it reaches; repeatable.")
    ] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Record a job and its servers. With --isolate, return once every chip keeps them apart.

    Example: ddcos allocation start 4711 --hosts 'gpu-[003-004]' --isolate --uses storage
    """
    used = [name.strip() for each in uses or () for name in each.split(",")]
    body = {"hosts": hosts, "isolate": isolate, "uses": used}
    change = connect().run("PUT", allocation_path(job), json=body, query={"dry_run": dry_run})
    print_change(change, "start", as_json)


@allocation.command("end")
def end(job: _Id, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """End a job's allocation, and give its servers back to the default routing table.

    Example: ddcos allocation end 4711
    """
    change = connect().run("DELETE", allocation_path(job), query={"dry_run": dry_run})
    print_change(change, "end", as_json)


@allocation.command("list")
def list_allocations(
    ended: Annotated[bool, Option("--ended", help=f"Also the last {_ENDED_LISTED} to end.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the jobs that have servers now.

    Example: ddcos allocation list
    """
    rows = connect().get("allocations", ended=_ENDED_LISTED * ended)
    print_listing(rows, as_json, ["id", "hosts", "isolated", "uses", "started", "state"], _row)


def _row(each: dict[str, Any]) -> list[object]:
    state = f"ended {local_time(each['ended'])}" if each["ended"] else each["state"]
    isolated, uses = "yes" if each["isolated"] else "no", ",".join(each["uses"]) or None
    return [each["id"], host_list(each["hosts"]), isolated, uses, local_time(each["started"]), state]


def print_change(change: dict[str, Any], verb: str, as_json: bool = False) -> None:
    if change["lagging"]:
        warn(f"Not seen on the chips of {some(change['lagging'])}, which catch up by themselves.")
    if as_json:
        return print_json(change)
    uses = f" and using {', '.join(change['uses'])}" if change["uses"] else ""
    where = printable(
        f"on {host_list(change['hosts'])}{f', isolated{uses}' * (change['isolated'] and verb == 'start')}"
    )
    if not change["changed"]:
        say(f"Nothing to do: job {change['id']} has already {verb}ed, {where}.")
    else:
        done = f"This would {verb}" if change["dry_run"] else f"{verb.capitalize()}ed"
        say(f"{done} job {change['id']} {where}.")


def preflight(hosts: HostsOption, as_json: JsonFlag = False) -> None:
    """Prove that these servers are fit for a job: their NICs, their NCPs, and the ways between them.

    It reads the chips, and sends nothing. The exit status is 1 if there is a finding.

    Example: ddcos preflight --hosts 'gpu-[003-008]'
    """
    result = connect().send("POST", "preflight", {"hosts": hosts})
    if as_json:
        print_json(result)
    else:
        _print_preflight(result)
    if not result["ok"]:
        raise Exit(1)


def _print_preflight(result: dict[str, Any]) -> None:
    findings = result["findings"]
    for each in findings[:_FINDINGS_TOLD]:
        say(f"{each['cause']}: {printable(each['text'])}\n    Fix: {printable(each['fix'])}")
    if len(findings) > _FINDINGS_TOLD:
        say(f"... and {len(findings) - _FINDINGS_TOLD:,} more; --json has them all")
    for note in result["notes"]:
        say(printable(note))
    size = f"{counted(len(result['hosts']), 'server')} with {counted(result['nics'], 'NIC')}"
    if findings:
        word = "Not fit" if result["verdict"] == "failed" else "Unknown"
        say(printable(f"{word}: {host_list(each['host'] for each in findings) or 'the fabric'}, of {size}."))
    else:
        say(
            f"Fit: {size}."
            if result["verdict"] == "ok"
            else f"No fault was found, but not all was seen: {size}."
        )
