"""What an agent shows of itself: immutable values, computed when they are read.

Times are seconds on the agent's own clock, which for the loop is asyncio's `loop.time()`.
"""

import enum
from dataclasses import dataclass, field

import msgspec

from ddcos.sdk.chip import Failure
from ddcos.sdk.events import LinkPeer
from ddcos.sdk.tables import Table
from ddcos_agent.core.paths import BgpRank


class LinkState(enum.StrEnum):
    UP = "up"
    """In service at this end and, as far as this end can tell, at the other."""
    UNUSED = "unused"
    """The plan leaves the port empty, and no configured box is on it."""
    DISABLED = "disabled"
    DOWN = "down"
    UNIDENTIFIED = "unidentified"
    """There is carrier, but the far end says nothing: a blank box, or a dead receive fibre."""
    MISCABLED = "miscabled"
    """The wrong port or box, a loop, a duplicate id or another fabric's key."""
    WAITING = "waiting"
    """Rightly cabled, but the far end has not put the link in service."""
    ONE_WAY = "one-way"
    DAMPED = "damped"
    ERRORS = "errors"
    """Isolated for CRC or FEC errors, or because the chip above it discards cells."""
    DRAINED = "drained"
    SILENT = "silent"
    """The far box's agent has been away for longer than the grace time."""


class AlarmKind(enum.StrEnum):
    LINK_DOWN = "link-down"
    LINK_UNIDENTIFIED = "link-unidentified"
    LINK_ONE_WAY = "link-one-way"
    LINK_FLAPPING = "link-flapping"
    LINK_ERRORS = "link-errors"
    CELLS_DISCARDED = "cells-discarded"
    CELLS_LOST = "cells-lost"
    MISCABLED = "miscabled"
    DUPLICATE_ID = "duplicate-id"
    WRONG_KEY = "wrong-key"
    PEER_SILENT = "peer-silent"
    LOW_CAPACITY = "low-capacity"
    TABLE_FULL = "table-full"
    WRITE_FAILED = "write-failed"
    CHIP_LOST = "chip-lost"
    AGENT_FAILED = "agent-failed"
    PFC_STORM = "pfc-storm"
    NEXT_HOP_DOWN = "next-hop-down"
    BGP_DOWN = "bgp-down"


class LinkTransition(msgspec.Struct, frozen=True, gc=False):
    at_s: float
    state: LinkState
    reason: str


class LinkView(msgspec.Struct, frozen=True, gc=False):
    link: int
    """From 0: link 0 is `fab1`."""
    state: LinkState
    reason: str
    carrier: bool
    seen: LinkPeer | None
    expected: LinkPeer | None
    since_s: float
    history: tuple[LinkTransition, ...]
    """The last few, oldest first."""


@dataclass(frozen=True, slots=True)
class AgentAlarm:
    """Kind and resource together are unique on a box."""

    kind: AlarmKind
    resource: str
    """`BOX` or `BOX:PORT`."""
    text: str
    since_s: float
    far_box: str | None = None
    far_port: str | None = None


class PeerState(enum.StrEnum):
    SYNCING = "syncing"
    CURRENT = "current"
    STALE = "stale"
    """Its entries are in use but unconfirmed: it is out of reach, or this agent has just restarted."""
    EXPIRED = "expired"
    """Silent for longer than the grace time; its entries are gone."""


@dataclass(frozen=True, slots=True)
class PeerView:
    switch_id: int
    box: str
    state: PeerState
    incarnation: int
    sequence: int
    heard_s: float | None
    system_ports: int
    neighbors: int
    routes: int


@dataclass(frozen=True, slots=True)
class FailingWrite:
    table: Table
    entry: str
    """For people: `ncp-1-2`, `fab3`, `eth7`."""
    failure: Failure
    attempts: int
    since_s: float


@dataclass(frozen=True, slots=True)
class HostView:
    """A host on one of this NCP's own ports. Other NCPs' hosts are in the neighbours table."""

    port: str
    vrf: str
    address: str
    mac: str
    heard_s: float


@dataclass(frozen=True, slots=True)
class RouteView:
    """One candidate route to a prefix, from any NCP."""

    vrf: str
    prefix: str
    protocol: str
    """`connected`, `static` or `bgp`."""
    source_vrf: str
    """Where the route belongs. It differs from `vrf` for a shared one."""
    system_port: int | None
    """None for a discard route."""
    next_hop: str | None
    """None for a subnet and for a discard route."""
    rank: BgpRank | None
    active: bool
    reason: str
    """Why it won or lost."""


@dataclass(frozen=True, slots=True)
class LldpView:
    port: str
    chassis_id: str
    port_id: str
    system_name: str
    heard_s: float
    port_description: str = ""


@dataclass(slots=True)
class AgentCounters:
    messages_sent: int = 0
    messages_received: int = 0
    table_writes: int = 0
    write_failures: int = 0
    audits: int = 0
    audit_repairs: int = 0
    refusals: dict[str, int] = field(default_factory=dict)
    """Messages and host frames that were refused, by reason."""
    drops: dict[str, int] = field(default_factory=dict)
    """Hosts' packets that the chip handed over for want of a neighbour entry, and so never counted."""

    def drop(self, reason: str) -> None:
        self.drops[reason] = self.drops.get(reason, 0) + 1

    def refuse(self, reason: str) -> None:
        self.refusals[reason] = self.refusals.get(reason, 0) + 1


@dataclass(slots=True)
class StateChanges:
    """What changed in one turn of the agent. The listener reads the views for the new values."""

    links: int = 0
    """A bit mask of the links whose state or peer changed."""
    ports: set[str] = field(default_factory=set)
    raised: list[AgentAlarm] = field(default_factory=list)
    cleared: list[AgentAlarm] = field(default_factory=list)
    reachability: bool = False
    directory: bool = False
    hosts: bool = False
    """This NCP's own hosts or LLDP neighbours."""
    bgp: bool = False
    tables: bool = False
    """Something was written to the chip."""

    def __bool__(self) -> bool:
        flags = self.reachability or self.directory or self.hosts or self.bgp or self.tables
        return bool(self.links or self.ports or self.raised or self.cleared or flags)
