"""A one-stage fabric redrawn as an eBGP leaf-spine: addresses, FRR's configuration, and the routes due.

Each NCP is a leaf with an AS of its own, and announces its host ports' subnets. The NCFs are the spines, and
share one AS, so that no path passes two of them (RFC 7938 §5.2.1).
"""

from collections import defaultdict
from collections.abc import Set
from ipaddress import IPv4Address

from ddcos.base.errors import BadInput
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable

Routes = dict[str, frozenset[str]]
"""Prefix to next hops."""

_FIRST_LINK_ADDRESS = IPv4Address("198.18.0.0")  # RFC 2544's range for benchmarks
_FIRST_ROUTER_ID = IPv4Address("198.19.0.1")
_SPINE_AS = 65000


class LeafSpine:
    def __init__(self, fabric: Fabric) -> None:
        if fabric.topology.spines_per_plane:
            raise BadInput(f"fabric '{fabric.name}' has two stages; a leaf-spine is drawn from one")
        self.boxes = list(fabric.boxes)
        self.cables = list(fabric.topology.cables())
        ends = (end for cable in self.cables for end in cable)
        self.addresses: dict[Endpoint, str] = {
            end: str(_FIRST_LINK_ADDRESS + n) for n, end in enumerate(ends)
        }
        """Each cable is a /31."""
        self._prefixes = {
            leaf.name: [
                port.ipv4.ncp_interface for port in fabric.host_ports(leaf.name).values() if port.ipv4
            ]
            for leaf in fabric.topology.ncps
        }

    def _asn(self, box: str) -> int:
        return _SPINE_AS + 1 + self.boxes.index(box) if box in self._prefixes else _SPINE_AS

    def bgpd_configuration(self, box: str) -> str:
        peers = [far for cable in self.cables for near, far in (cable, cable[::-1]) if near.box == box]
        lines = [
            "frr defaults datacenter",
            f"router bgp {self._asn(box)}",
            f" bgp router-id {_FIRST_ROUTER_ID + self.boxes.index(box)}",
            " no bgp network import-check",
            # No fault here waits for the hold timer, and the profile's 9 s can expire on shared cores.
            " timers bgp 3 180",
            *(f" neighbor {self.addresses[peer]} remote-as {self._asn(peer.box)}" for peer in peers),
            " address-family ipv4 unicast",
            "  maximum-paths 64",
            *(f"  network {prefix}" for prefix in self._prefixes.get(box, ())),
            " exit-address-family",
        ]
        return "\n".join(lines) + "\n"

    def routes(self, working: Set[PlannedCable]) -> dict[str, Routes]:
        """What BGP must have put in each box's kernel."""
        hops: dict[str, dict[str, set[str]]] = {box: defaultdict(set) for box in self.boxes}
        for leaf, spine in working:
            hops[spine.box][leaf.box].add(self.addresses[leaf])
        for leaf, spine in working:
            for other in hops[spine.box].keys() - {leaf.box}:
                hops[leaf.box][other].add(self.addresses[spine])
        return {
            box: {prefix: frozenset(via) for leaf, via in leaves.items() for prefix in self._prefixes[leaf]}
            for box, leaves in hops.items()
        }
