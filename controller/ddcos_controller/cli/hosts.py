"""`host-config`."""

import enum
from typing import Annotated

from typer import Argument, Option

from ddcos.cli.terminal import JsonFlag, print_json, say
from ddcos_controller.cli.client import connect


class HostFormat(enum.StrEnum):
    SHELL = "shell"
    NETPLAN = "netplan"


def host_config(
    end: Annotated[str, Argument(metavar="HOST", help="A server, one of its NICs, or a host port.")],
    interface: Annotated[
        str,
        Option(
            metavar="NAMES",
            help="What the host calls its NICs: ens1,ens2 or nic0=ens1,nic1=ens2. "
            "Without it, several NICs have their names in the intent.",
        ),
    ] = "eth0",
    form: Annotated[
        HostFormat, Option("--format", help="A script for now, or a file that lasts.")
    ] = HostFormat.SHELL,
    as_json: JsonFlag = False,
) -> None:
    """Print the set-up of a server's NICs: addresses, routes for each rail, ARP, PFC, ToS and NCCL.

    Example: ddcos host-config ncp-1-1:eth1 --interface ens3np0

    Example: ddcos host-config ncp-1-1:eth1 --format netplan
    """
    config = connect().get("host-config", end=end, interface=interface, format=form.value)
    if as_json:
        print_json(config)
    else:
        say(config["script"].rstrip("\n"))
