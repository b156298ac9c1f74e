"""`verify` and `trace`."""

from typing import Annotated

from typer import Argument, Exit, Option

from ddcos.terminal import JsonFlag, print_json, print_table, printable, say
from ddcos_controller.cli.client import connect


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
