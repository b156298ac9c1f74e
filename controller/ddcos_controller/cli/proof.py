"""`verify` and `trace`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from ddcos.base.wording import counted, some
from ddcos.cli.terminal import JsonFlag, print_json, print_table, printable, say
from ddcos_controller.cli.client import connect


def _proved(verdict: dict[str, Any]) -> str:
    up, total = verdict["host_ports"], verdict["host_ports_total"]
    if up < 2:
        return f"No table is wrong, but nothing was proved: a host was seen on {up} of {total:,} ports."
    tenants = " in its tenant, and none outside it" if verdict["tenants"] else ""
    if verdict["shared"]:
        tenants = " in its tenant and in those that it uses or serves, and no others"
    if verdict["verdict"] == "unknown":
        return "UNKNOWN: no table is wrong, but some routes cannot be judged yet."
    others = f" Not proved: {counted(total - up, 'other port')}, named below." if up < total else ""
    return f"OK: each of {up:,} host ports reaches every other{tenants}.{others}"


def verify(as_json: JsonFlag = False) -> None:
    """Prove from the chips' tables that each host port that is up reaches those it should, and no others.

    The other ports are named. Exits with 1 if any entry is wrong, missing or extra, if some pair of NCPs has
    no path, or if a table that matters cannot be read or judged.

    Example: ddcos verify
    """
    verdict = connect().gather("reading the chips' tables", "verify")
    if as_json:
        print_json(verdict)
    else:
        for finding in verdict["findings"]:
            say(finding["text"])
        count = len(verdict["findings"]) + verdict["omitted"]
        more = f", of which the first {len(verdict['findings']):,} are shown" if verdict["omitted"] else ""
        if not count:
            say(_proved(verdict))
        elif verdict["verdict"] == "unknown":
            say("UNKNOWN: nothing is wrong on the boxes that were read, but the proof needs the others too.")
        else:
            say(f"FAILED. Findings: {count:,}{more}.")
        for note in verdict["notes"]:
            say(printable(note))
        derived = " Reachability is derived from link peers." if verdict["reachability"] == "derived" else ""
        say(f"Boxes read: {verdict['boxes_read']:,}.{derived}")
    raise Exit(0 if verdict["ok"] else 1)


def _result(step: dict[str, Any]) -> str:
    return "ok" if step["ok"] else "STOPS" if step["known"] else "UNKNOWN"


def _ending(found: dict[str, Any]) -> str:
    if stop := found["stops_at"]:
        words = "Stops at" if stop["known"] else "Unknown from"
        return f"{words} {stop['box']} ({stop['stage']}): {printable(stop['text'])}"
    if found["verdict"] == "handed-on":
        return (
            f"Delivered to the next hop on {some(found['ends_at'])}. What lies beyond the fabric is unknown."
        )
    return "Delivered."


def trace(
    source: Annotated[str, Argument(metavar="SRC", help="A host port, a NIC or a server.")],
    destination: Annotated[str, Argument(metavar="DST", help="The same, or an IP address.")],
    dscp: Annotated[
        int | None, Option(min=0, max=63, metavar="D", help="By default the first lossless class's.")
    ] = None,
    ipv6: Annotated[bool, Option("--ipv6", help="Use DST's IPv6 address.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Follow a packet through class, route, neighbour, system port, VOQ and links.

    Two servers are traced rail by rail. Exits with 1 if it stops,
    ends anywhere but at DST, or meets a box that cannot be read.

    Example: ddcos trace ncp-1-1:eth1 ncp-1-2:eth7
    """
    found = connect().gather(
        "reading the chips' tables", "trace", source=source, destination=destination, dscp=dscp, ipv6=ipv6
    )
    if as_json:
        print_json(found)
    elif found["pairs"]:
        print_table(
            ["from", "to", "result"],
            ([each["source"], each["address"], _ending(each)] for each in found["pairs"]),
        )
    else:
        rows = ([s["stage"], s["box"], _result(s), s["text"]] for s in found["steps"])
        print_table(["stage", "box", "result", "what happens"], rows)
        say(f"\n{_ending(found)}")
    raise Exit(0 if found["ok"] else 1)
