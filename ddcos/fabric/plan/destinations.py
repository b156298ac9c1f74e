"""What a packet is meant to reach, so that `trace` and `lab ping` judge its arrival alike."""

from ipaddress import ip_address
from typing import NamedTuple

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted
from ddcos.fabric.plan.names import Names
from ddcos.fabric.plan.places import HostName
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort

MAX_PAIRS = 64


class ProbeTarget(NamedTuple):
    source: PlannedPort
    address: str
    port: PlannedPort | None
    """Where the packet must arrive. None for an address that the intent gives no host."""


def find_pairs(plan: Fabric, names: Names, source: str, destination: str, ipv6: bool) -> list[ProbeTarget]:
    """`destination` is ports, hosts or an address. A host's address stands for its port, in any tenant."""
    sources = _ports(names, source)
    try:
        address = str(ip_address(destination.strip().partition("%")[0]))
    except ValueError:
        matched = _match(sources, _ports(names, destination))
        return [ProbeTarget(near, _address_of(far, near, ipv6), far) for near, far in matched]
    holders = [
        port
        for port in plan.all_host_ports()
        for each in (port.ipv4, port.ipv6)
        if each and each.host == address
    ]
    return [
        ProbeTarget(near, address, min(holders, key=lambda port: port.tenant != near.tenant, default=None))
        for near in sources
    ]


def _ports(names: Names, text: str) -> list[PlannedPort]:
    ports = names.ports([text])
    if not 1 <= len(ports) <= MAX_PAIRS:
        raise BadInput(
            f"{quoted(text)} is {len(ports):,} ports; name 1 to {MAX_PAIRS}, or run 'ddcos verify'"
        )
    return ports


def _match(sources: list[PlannedPort], targets: list[PlannedPort]) -> list[tuple[PlannedPort, PlannedPort]]:
    """Each with each. If both sides have the same several rails, each rail stays with itself."""
    rails = [{_rail(port) for port in side} for side in (sources, targets)]
    by_rail = rails[0] == rails[1] and "" not in rails[0]
    pairs = [(near, far) for near in sources for far in targets if not by_rail or _rail(near) == _rail(far)]
    pairs = [(near, far) for near, far in pairs if near != far] or pairs
    if len(pairs) > MAX_PAIRS:
        raise BadInput(
            f"that is {len(pairs):,} pairs of ports; name at most {MAX_PAIRS}, or run 'ddcos verify'"
        )
    return pairs


def _rail(port: PlannedPort) -> str:
    return HostName.parse(port.host or "").nic


def _address_of(port: PlannedPort, source: PlannedPort, ipv6: bool) -> str:
    """The address of the host on a port, in a family that the source has too if there is one."""
    addresses = port.ipv6 if ipv6 else (source.ipv4 and port.ipv4) or port.ipv6 or port.ipv4
    if addresses is None:
        raise BadInput(f"{port.endpoint} has no {'IPv6 ' if ipv6 else ''}address; give it one in the intent")
    return addresses.host
