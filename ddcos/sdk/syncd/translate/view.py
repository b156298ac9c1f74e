"""All that a translator may look at."""

from collections.abc import Set
from functools import cached_property
from ipaddress import ip_interface, ip_network
from typing import TypeVar

from ddcos.sdk.forwarding import Rib
from ddcos.sdk.syncd.board import Board
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.inventory import SwitchInventory
from ddcos.sdk.tables import HostPort, Identity, Tables

LINK_LOCAL = "fe80::/10"

_T = TypeVar("_T")


def own_prefixes(port: HostPort) -> list[tuple[str, str]]:
    """What is routed to the CPU for a port's sake, as (VRF, prefix)."""
    hosts = (str(ip_network(ip_interface(address).ip)) for address in port.addresses)
    return [(port.vrf, prefix) for prefix in (*hosts, LINK_LOCAL)]


class View:
    """Make a new one whenever the tables change."""

    def __init__(
        self, board: Board, boot: Identity, inventory: SwitchInventory, tables: Tables, lacking: Set[Feature]
    ) -> None:
        self.lacking = lacking
        self.board = board
        self.boot = boot
        self.inventory = inventory
        self.tables = tables
        self.qos = tables.qos.get(0)
        self.mac = boot.plan.router_mac(boot.switch_id)

    def given(self, feature: Feature, value: _T) -> _T | None:
        """For an attribute that is left out where the library lacks its feature."""
        return None if feature in self.lacking else value

    @cached_property
    def rib(self) -> Rib:
        return Rib(self.tables)

    @cached_property
    def local_ports(self) -> dict[int, HostPort]:
        return {port.system_port: port for port in self.tables.ports.values()}

    @cached_property
    def own_prefixes(self) -> frozenset[tuple[str, str]]:
        return frozenset(each for port in self.tables.ports.values() for each in own_prefixes(port))

    def is_local(self, system_port: int) -> bool:
        return self.boot.plan.owner(system_port) == self.boot.switch_id
