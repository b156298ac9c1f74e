"""All that a translator may look at."""

from collections.abc import Set
from functools import cached_property
from ipaddress import ip_interface, ip_network
from typing import TypeVar

from ddcos.sdk.syncd.board import Board
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.inventory import SwitchInventory
from ddcos.sdk.syncd.translate.index import RoutingIndex
from ddcos.sdk.tables import HostPort, Identity, Qos, RouterInterface, Tables

LINK_LOCAL = "fe80::/10"

_T = TypeVar("_T")


def own_prefixes(interface: RouterInterface) -> list[str]:
    """What is routed to the CPU for an interface's sake."""
    return [*(str(ip_network(ip_interface(address).ip)) for address in interface.addresses), LINK_LOCAL]


class View:
    def __init__(
        self, board: Board, boot: Identity, inventory: SwitchInventory, lacking: Set[Feature]
    ) -> None:
        self.board = board
        self.boot = boot
        self.inventory = inventory
        self.lacking = lacking
        self.tables = Tables()
        self.index = RoutingIndex(self.tables)
        self.mac = boot.plan.router_mac(boot.switch_id)

    def ports_changed(self) -> None:
        for name in ("local_ports", "own_prefixes"):
            vars(self).pop(name, None)

    def given(self, feature: Feature, value: _T) -> _T | None:
        """For an attribute that is left out where the library lacks its feature."""
        return None if feature in self.lacking else value

    @property
    def qos(self) -> Qos | None:
        return self.tables.qos.get(0)

    @cached_property
    def local_ports(self) -> dict[int, HostPort]:
        return {port.system_port: port for port in self.tables.ports.values()}

    @cached_property
    def own_prefixes(self) -> frozenset[tuple[str, str]]:
        """With their tenants."""
        interfaces = self.tables.router_interfaces.values()
        return frozenset((each.vrf, prefix) for each in interfaces for prefix in own_prefixes(each))

    def is_local(self, system_port: int) -> bool:
        return self.boot.plan.owner(system_port) == self.boot.switch_id
