"""What a packet is meant to reach, so that `trace` and `lab ping` judge its arrival alike."""

from ipaddress import ip_address
from typing import NamedTuple

from ddcos.errors import BadInput
from ddcos.fabric.names import Names
from ddcos.fabric.planner import Fabric
from ddcos.fabric.ports import PlannedPort


class Destination(NamedTuple):
    address: str
    port: PlannedPort | None
    """Where it must arrive. None for an address that the intent gives no host."""


def find_destination(plan: Fabric, names: Names, source: PlannedPort, text: str, ipv6: bool) -> Destination:
    """`text` is a port, a host or an address. A host's address stands for its port, in any tenant."""
    try:
        address = str(ip_address(text.strip().partition("%")[0]))
    except ValueError:
        port = names.port(text)
        return Destination(_address_of(port, source, ipv6), port)
    holders = (
        port
        for port in plan.all_host_ports()
        for each in (port.ipv4, port.ipv6)
        if each and each.host == address
    )
    return Destination(address, min(holders, key=lambda port: port.tenant != source.tenant, default=None))


def _address_of(port: PlannedPort, source: PlannedPort, ipv6: bool) -> str:
    """The address of the host on a port, in a family that the source has too if there is one."""
    addresses = port.ipv6 if ipv6 else (source.ipv4 and port.ipv4) or port.ipv6 or port.ipv4
    if addresses is None:
        raise BadInput(f"{port.endpoint} has no {'IPv6 ' if ipv6 else ''}address; give it one in the intent")
    return addresses.host
