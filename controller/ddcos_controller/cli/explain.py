"""`verify`, `trace`, `diagnose` and `host-config`."""

from itertools import groupby
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ddcos.terminal import JsonFlag, print_json, print_table, printable, say
from ddcos.wording import natural, ranges
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import local_time

_TOLD_IN_FULL = 3


def verify(as_json: JsonFlag = False) -> None:
    """Prove from the chips' tables that every host port reaches those it should, and no others.

    Exits with 1 if any entry is wrong, missing or extra, or if some pair of NCPs has no path.

    Example: ddcos verify
    """
    verdict = connect().gather("reading the chips' tables", "verify")
    if as_json:
        print_json(verdict)
    else:
        for finding in verdict["findings"]:
            say(finding["text"])
        count = len(verdict["findings"]) + verdict["omitted"]
        tenants = " in its tenant, and none outside it" if verdict["tenants"] else ""
        proved = f"OK: each of {verdict['host_ports']:,} host ports reaches every other{tenants}."
        more = f", of which the first {len(verdict['findings']):,} are shown" if verdict["omitted"] else ""
        say(proved if verdict["ok"] else f"FAILED. Findings: {count:,}{more}.")
        derived = " Reachability is derived from link peers." if verdict["reachability"] == "derived" else ""
        say(f"Boxes read: {verdict['boxes_read']:,}.{derived}")
        for note in verdict["notes"]:
            say(note)
    raise Exit(0 if verdict["ok"] else 1)


def trace(
    source: Annotated[str, Argument(metavar="SRC", help="A host port, or its host's name.")],
    destination: Annotated[str, Argument(metavar="DST", help="The same, or an IP address.")],
    dscp: Annotated[
        int | None, Option(min=0, max=63, metavar="D", help="By default the first lossless class's.")
    ] = None,
    ipv6: Annotated[bool, Option("--ipv6", help="Use DST's IPv6 address.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Follow a packet through class, route, neighbour, system port, VOQ and links. Exits with 1 if it stops.

    Example: ddcos trace ncp-1-1:eth1 ncp-1-2:eth7
    """
    found = connect().gather(
        "reading the chips' tables", "trace", source=source, destination=destination, dscp=dscp, ipv6=ipv6
    )
    if as_json:
        print_json(found)
    else:
        rows = ([s["stage"], s["box"], "ok" if s["ok"] else "STOPS", s["text"]] for s in found["steps"])
        print_table(["stage", "box", "result", "what happens"], rows)
        stop = found["stops_at"]
        say(
            f"\nStops at {stop['box']} ({stop['stage']}): {printable(stop['text'])}"
            if stop
            else "\nDelivered."
        )
    raise Exit(0 if found["ok"] else 1)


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


def host_config(
    end: Annotated[str, Argument(metavar="END", help="A host port, or its host's name.")],
    interface: Annotated[str, Option(metavar="NAME", help="The NIC's name on the host.")] = "eth0",
    as_json: JsonFlag = False,
) -> None:
    """Print the NIC, NCCL and NVSHMEM settings that match a port, as a shell script.

    Example: ddcos host-config ncp-1-1:eth1 --interface ens3np0
    """
    config = connect().get("host-config", end=end, interface=interface)
    if as_json:
        print_json(config)
        return
    say(f"# The host on {config['endpoint']}: {config['speed_gbps']}G, MTU {config['mtu']}")
    for address, gateway in zip(config["addresses"], config["gateways"], strict=True):
        say(f"# Address {address}, gateway {gateway}")
    say(config["script"])
