"""`lab wait`, `lab tables` and `lab ping`: what the virtual hardware really does."""

from collections import defaultdict
from typing import Annotated, Any

import typer

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, ranges
from ddcos.cli.terminal import JsonFlag, print_json, print_table, say
from ddcos_lab.control.client import call

_ALWAYS_FITS_BYTES = 1280
"""The least MTU of an IPv6 link (RFC 8200 §5)."""


def wait(
    timeout: Annotated[float, typer.Option(min=0, max=86400, help="Seconds to wait at most.")] = 300,
    as_json: JsonFlag = False,
) -> None:
    """Wait until no message, table write or host announcement is pending.

    Example: ddcos lab cut ncp-1-1:fab1 && ddcos lab wait
    """
    result = call("wait", timeout_s=timeout)
    if as_json:
        print_json(result)
    else:
        took_ms = result["convergence_s"] * 1000
        chips = "that learn reachability" if result["learning_chips"] else "whose agents program reachability"
        say(f"Settled. Last fault to last table write: {took_ms:.1f} ms, on virtual chips {chips}.")


def tables(
    boxes: Annotated[list[str] | None, typer.Argument(metavar="BOX")] = None,
    every: Annotated[bool, typer.Option("--all", help="Read every box.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Read the tables of the virtual chips themselves.

    Example: ddcos lab tables ncp-1-1 ncf-1-1
    """
    if bool(boxes) == every:
        raise BadInput("name boxes or give --all, as in 'ddcos lab tables ncp-1-1'")
    found = call("tables", boxes=boxes or [])
    if as_json:
        print_json(found)
        return
    sizes = ("powered", "system_ports", "voqs", "neighbors", "routes", "next_hop_groups", "writes")
    print_table(
        ["box", "reaches", *(size.replace("_", " ") for size in sizes)],
        ([name, len(box["reachability"]), *(box[size] for size in sizes)] for name, box in found.items()),
    )
    if not every:
        rows = []
        for name, box in found.items():
            alike = defaultdict(list)
            for destination, ports in box["reachability"].items():
                alike[ranges(ports)].append(destination)
            rows += [[name, ports, ranges(destinations)] for ports, destinations in alike.items()]
        say()
        print_table(["box", "sprays over", "to reach"], rows)


def ping(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A host port, a NIC or a server.")],
    destination: Annotated[str, typer.Argument(metavar="DST", help="The same, or an address.")],
    count: Annotated[int, typer.Option("--count", "-c", min=1, max=100_000)] = 5,
    size: Annotated[
        int, typer.Option("--size", "-s", min=48, max=9216, help="Bytes in each IP packet.")
    ] = 64,
    dscp: Annotated[int, typer.Option(min=0, max=63)] = 0,
    ipv6: Annotated[bool, typer.Option("--ipv6", "-6", help="Use IPv6.")] = False,
    interval: Annotated[float, typer.Option(min=0, max=60, help="Seconds between requests.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Send frames from the host on one port to the host on another; between servers, rail by rail.

    Exits with 1 if any is lost. One that ends anywhere but at DST is lost, whoever answers it.

    Example: ddcos lab ping ncp-1-1:eth1 ncp-1-2:eth1 --count 400 --size 4000
    """
    result = call(
        "ping",
        source=source,
        destination=destination,
        count=count,
        size=size,
        dscp=dscp,
        version=6 if ipv6 else None,
        interval_s=interval,
    )
    if as_json:
        print_json(result)
    else:
        for pair in result["pairs"]:
            if len(result["pairs"]) > 1:
                say(f"From {pair['source']} to {pair['destination'] or pair['address']}:")
            _print_pings(pair, f" --dscp {dscp}" * bool(dscp) + " --ipv6" * ipv6, size)
    if result["received"] < result["sent"]:
        raise typer.Exit(1)


def _print_pings(pair: dict[str, Any], trace_options: str, size: int) -> None:
    source, meant, lost = pair["source"], pair["destination"], pair["sent"] - pair["received"]
    say(f"{pair['sent']} sent, {pair['received']} received, {lost} lost.")
    if pair["median_round_trip_us"] is not None:
        say(f"Median round trip {pair['median_round_trip_us']:,.1f} µs (simulated).")
    if cells := [count for count in pair["cells"].values() if count]:
        each = " to ".join(f"{count:,}" for count in sorted({min(cells), max(cells)}))
        say(f"{counted(sum(cells), 'cell')} over {counted(len(cells), 'fabric link')}, {each} on each.")
    for end, requests in pair["ends_at"].items():
        if end != meant:
            instead = f", not at {meant}" if meant else ""
            say(f"{counted(requests, 'request')} left the fabric at {end}{instead}.")
    if not lost:
        return
    if pair["ends_at"].get(meant, 0) >= pair["sent"]:
        say(f"Every request arrived. 'ddcos trace {meant} {source}{trace_options}' follows the replies.")
    else:
        too_big = f", or shows an MTU below {size}" if size > _ALWAYS_FITS_BYTES else ""
        say(
            f"'ddcos trace {source} {meant or pair['address']}{trace_options}' says where they stop{too_big}."
        )
