"""The chip's tables and their entries, in the fabric's own terms.

Entries are immutable, so that agents and chips of one process can share equal ones. Addresses and
prefixes are canonical text. Fabric links count from 0: link 0 is port `fab1`.
"""

import enum
from typing import Any, NamedTuple, get_args, get_type_hints

import msgspec

from ddcos.platform.ids import IdPlan, Role

LinkSet = int
"""A bit mask: bit n is fabric link n."""

DEFAULT_VRF = ""
"""The routing table of ports that belong to no tenant. A tenant's table has the tenant's name."""
DEFAULT_TABLE = "default"
"""What users call that table."""

MAX_VOQS_PER_PORT = 8
INBAND_VOQS = 1
NO_PORT = -1
"""The system port of a discard route."""


class Entry(msgspec.Struct, frozen=True, cache_hash=True, array_like=True):
    """New fields go last and have a default, so that old and new software read each other's entries."""


class Identity(Entry, frozen=True):
    switch_id: int
    role: Role
    plan: IdPlan
    isolated: bool = False
    """Neighbours stop sending cells to an isolated chip; it still forwards what it holds."""


class FabricLink(Entry, frozen=True):
    """A link with no entry has these defaults: it shows its far end, and carries no data."""

    enabled: bool = True
    isolated: bool = True
    """Isolation at either end takes both directions out of service."""


class EcnCurve(Entry, frozen=True):
    traffic_class: int
    min_bytes: int
    max_bytes: int
    max_percent: int


class PfcThresholds(Entry, frozen=True):
    """Bytes that one port has received in one lossless class and the NCP still holds."""

    traffic_class: int
    xoff_bytes: int
    xon_bytes: int
    headroom_bytes: int


class HostPort(Entry, frozen=True):
    """One of this NCP's own ports."""

    name: str
    cage: int
    channel: int
    """From 1; a port that is not broken out is channel 1 of 1."""
    channels: int
    speed_gbps: int
    mtu: int
    """The largest IP packet."""
    enabled: bool
    system_port: int
    pfc: tuple[PfcThresholds, ...] = ()
    ecn: tuple[EcnCurve, ...] = ()
    """Published in the port's `SystemPort`: marking happens in the ingress NCPs' VOQs."""


class RouterInterface(Entry, frozen=True):
    """Routes what one of this NCP's own ports receives. Another NCP's interface is its `SystemPort`."""

    port: str
    vrf: str
    addresses: tuple[str, ...]
    """The NCP's own addresses with their prefix lengths, such as `10.64.0.0/31`."""
    strict_source: bool = True
    """The way back to a packet's source must be this port (RFC 3704 §2.2).

    Otherwise any route to the source will do, but for another port's subnet.
    """


class TrafficClass(Entry, frozen=True):
    index: int
    """0 to 7; also the class's 802.1Qbb priority."""
    name: str
    voq: int
    """Which of a system port's VOQs holds the class."""
    dscp: tuple[int, ...]
    """Code points that no class lists go to class 0."""
    lossless: bool
    weight: int
    """The class's share of the egress port; 0 means strict priority."""
    on_chip_bytes: int
    """A VOQ deeper than this moves to HBM."""
    limit_bytes: int


class Qos(Entry, frozen=True):
    classes: tuple[TrafficClass, ...]
    cell_bytes: int
    headroom_pool_bytes: int
    credit_watchdog_ms: int
    pfc_detect_ms: int
    """0 turns the PFC watchdog off."""
    pfc_restore_ms: int


class InbandPort(Entry, frozen=True):
    """An NCP's port for messages between agents, all derived from the id plan."""

    system_port: int
    address: str
    mac: str
    encap_index: int


class SystemPort(Entry, frozen=True):
    """A host port anywhere in the fabric, with the VOQs that this chip keeps for it."""

    id: int
    name: str
    speed_gbps: int
    mtu: int
    vrf: str
    voqs: int
    ecn: tuple[EcnCurve, ...] = ()


class Neighbor(Entry, frozen=True):
    vrf: str
    address: str
    mac: str
    system_port: int
    encap_index: int
    """Sent with each packet; the egress NCP finds the MAC by it in its own table."""


class NextHop(Entry, frozen=True, order=True):
    """It forwards while the chip has the `Neighbor` with these three values."""

    vrf: str
    system_port: int
    address: str


class NextHopGroup(Entry, frozen=True):
    members: tuple[int, ...]
    """Keys of `next_hops`, never none. A hash of addresses, protocol and ports picks one."""


class FibAction(Entry, frozen=True, tag=True):
    """What becomes of the packets for a prefix. It may lead into another tenant: a shared service."""


class ToInterface(FibAction, frozen=True, tag="interface"):
    """A subnet: to the neighbour that has the packet's address, or else to the agent of the port's NCP."""

    vrf: str
    system_port: int


class ToNextHop(FibAction, frozen=True, tag="next-hop"):
    id: int


class ToGroup(FibAction, frozen=True, tag="group"):
    id: int


class Discard(FibAction, frozen=True, tag="discard"):
    pass


Target = ToInterface | ToNextHop | ToGroup | Discard


class FibKey(NamedTuple):
    """A page of the FIB: consecutive prefixes of one length. `ddcos.sdk.fib` gives them one by one."""

    vrf: str
    address_bits: int
    length: int
    page: int
    """The leading bits that its prefixes share: all but their last `fib.page_bits`."""


class FibPage(Entry, frozen=True):
    """An empty page is deleted, never written."""

    routes: tuple[tuple[Target, int], ...]
    """Each target with a bit mask of its prefixes. No prefix has two."""


class BlockKey(NamedTuple):
    """One part of what one NCP owns. An empty block is deleted, never written."""

    owner: int
    part: int = 0


class Table(enum.StrEnum):
    """Each value names a field of `Tables`. Entries depend only on tables listed before theirs."""

    IDENTITY = "identity"
    QOS = "qos"
    PORTS = "ports"
    ROUTER_INTERFACES = "router_interfaces"
    FABRIC_LINKS = "fabric_links"
    REACHABILITY = "reachability"
    INBAND_PORTS = "inband_ports"
    SYSTEM_PORTS = "system_ports"
    NEIGHBORS = "neighbors"
    NEXT_HOPS = "next_hops"
    NEXT_HOP_GROUPS = "next_hop_groups"
    FIB = "fib"


class Tables(msgspec.Struct):
    """Everything programmed into one chip. `identity` and `qos` have the single key 0."""

    identity: dict[int, Identity] = {}
    qos: dict[int, Qos] = {}
    ports: dict[str, HostPort] = {}
    router_interfaces: dict[str, RouterInterface] = {}
    fabric_links: dict[int, FabricLink] = {}
    reachability: dict[int, LinkSet] = {}
    """A destination NCP's switch id, to the links that its cells are sprayed over (never none)."""
    inband_ports: dict[int, InbandPort] = {}
    system_ports: dict[BlockKey, tuple[SystemPort, ...]] = {}
    neighbors: dict[BlockKey, tuple[Neighbor, ...]] = {}
    next_hops: dict[int, NextHop] = {}
    next_hop_groups: dict[int, NextHopGroup] = {}
    fib: dict[FibKey, FibPage] = {}

    def __getitem__(self, table: Table) -> dict[Any, Any]:
        entries: dict[Any, Any] = getattr(self, table)
        return entries

    def copy(self) -> "Tables":
        return Tables(*(dict(self[table]) for table in Table))


BLOCK_TABLES = (Table.SYSTEM_PORTS, Table.NEIGHBORS)
"""Those whose values are blocks of entries, by owner."""

ROUTING_TABLES = (Table.NEXT_HOPS, Table.NEXT_HOP_GROUPS, Table.FIB)
"""An entry of these may name only entries that exist, and none may be removed while another names it."""

KEY_AND_VALUE_TYPES = {Table(name): get_args(hint) for name, hint in get_type_hints(Tables).items()}


class Write(NamedTuple):
    """Makes one entry equal `value`, or with None removes it. Repeating a write changes nothing."""

    table: Table
    key: Any
    value: Any


def table_named(tenant: str | None) -> str:
    return tenant if tenant and tenant != DEFAULT_TABLE else DEFAULT_VRF
