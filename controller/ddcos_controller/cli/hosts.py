"""`host-config`."""

from typing import Annotated

from typer import Argument, Option

from ddcos.terminal import JsonFlag, print_json, say
from ddcos_controller.cli.client import connect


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
