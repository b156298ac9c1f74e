"""`lab announce`."""

from ipaddress import ip_address, ip_interface
from typing import Annotated

import typer

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted
from ddcos.cli.terminal import DryRunFlag, JsonFlag
from ddcos_lab.cli.actions import End, act

MAX_COUNT = 2_000_000


def announce(
    end: End,
    prefixes: Annotated[list[str] | None, typer.Argument(metavar="[PREFIX]...", show_default=False)] = None,
    count: Annotated[
        int, typer.Option(min=0, max=MAX_COUNT, metavar="N", help="Also so many /24s, from 11.0.0.0 up.")
    ] = 0,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take them back; all, if none is named.")
    ] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Close the session, until the next announce.")] = False,
    prepend: Annotated[int, typer.Option(min=0, max=250, help="Lengthen the AS path by so many.")] = 0,
    med: Annotated[int, typer.Option(min=0, max=(1 << 32) - 1, help="The routes' MED.")] = 0,
    address: Annotated[str | None, typer.Option(help="Which peer, if the port has several.")] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Announce prefixes from a modelled BGP peer, which then answers for every address in them.

    The port needs a peer in the intent. The model needs no BIRD, and has no TCP-MD5 or BFD. For a real peer,
    run a routing daemon with 'lab exec'.

    Example: ddcos lab announce ncp-1-3:eth36 0.0.0.0/0 198.51.100.0/24
    """
    if stop and (prefixes or count or withdraw):
        raise BadInput("--stop closes the whole session; give it no prefixes, --count or --withdraw")
    try:
        address = str(ip_address(address)) if address else None
    except ValueError:
        raise BadInput(f"--address takes a peer's IP address, not {quoted(str(address))}") from None
    routes = {"prefixes": [_prefix(each) for each in prefixes or ()], "count": count}
    how = {"withdraw": withdraw, "stop": stop, "prepend": prepend, "med": med, "address": address}
    act("announce", dry_run, as_json, end=end, **routes, **how)


def _prefix(text: str) -> str:
    try:
        written = ip_interface(text)
    except ValueError:
        raise BadInput(f"{quoted(text)} is not a prefix; write one like 198.51.100.0/24") from None
    if written.ip != written.network.network_address:
        raise BadInput(f"{quoted(text)} has bits set past its length; did you mean {written.network}?")
    return str(written.network)
