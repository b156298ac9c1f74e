"""The hosts of a chaos run: whose tenant each is, which faults may touch it, and which are pinged."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.sdk.tables import DEFAULT_VRF

LONER, USERS = "chaos", ("chaos-a", "chaos-b")
EXTRA_TENANTS = (LONER, *USERS)
"""So that an intent with no tenant has one to keep apart, and two that use the default table."""

_PING_BYTES = 4000
"""Many cells, so that one ping tries many links."""
_TENANTS_PINGED = 4
"""On each NCP. Pings go between all pairs, so their number must not follow the intent's."""


class TenantMove(NamedTuple):
    old_tenant: str
    at_s: float


class ChaosHosts:
    """Tenants are the plan's, and not what was compiled from it, so that they can judge the compiler too."""

    def __init__(self, fabric: Fabric) -> None:
        ports = {
            ncp.name: [
                port
                for port in fabric.host_ports(ncp.name).values()
                if port.enabled is not False and (port.ipv4 or port.ipv6)
            ]
            for ncp in fabric.topology.ncps
        }
        self._mtus = {port.endpoint: port.mtu for each in ports.values() for port in each}
        self.tenants = {port.endpoint: port.tenant for each in ports.values() for port in each}
        self.uses = {(user, used) for user, tables in fabric.sharing.uses.items() for used in tables}
        self.uses.update((user, DEFAULT_VRF) for user in USERS)
        self.moves: dict[Endpoint, TenantMove] = {}
        """The last of each host that has changed its tenant."""
        ends = {ncp: [port.endpoint for port in each] for ncp, each in ports.items()}
        self.unplugged_by_faults = [end for each in ends.values() for end in each[:2]]
        self.routers = [end for each in ends.values() for end in each[1:2]]
        self.moved_by_faults = [end for each in ends.values() for end in each[3:4]]
        self.steady = [end for each in ends.values() for end in self._one_a_tenant([*each[2:3], *each[4:]])]
        """Hosts that no fault touches."""
        touched = [*self.moved_by_faults, *self.unplugged_by_faults[::2]]
        self.pairs = [*itertools.combinations(self.steady, 2), *itertools.product(touched, self.steady)]
        """Those that are pinged once the fabric has settled."""

    def _one_a_tenant(self, ends: list[Endpoint]) -> Iterator[Endpoint]:
        first: dict[str, Endpoint] = {}
        for end in ends:
            first.setdefault(self.tenants[end], end)
        return itertools.islice(first.values(), _TENANTS_PINGED)

    def joined(self, one: str, other: str) -> bool:
        """Whether two tenants may reach each other."""
        return one == other or (one, other) in self.uses or (other, one) in self.uses

    def move(self, end: Endpoint, tenant: str, now_s: float) -> None:
        self.moves[end] = TenantMove(self.tenants[end], now_s)
        self.tenants[end] = tenant

    def ping_bytes(self, *ends: Endpoint) -> int:
        # Faults lower an MTU a little at a time.
        return min(_PING_BYTES, *(self._mtus[end] // 2 for end in ends))
