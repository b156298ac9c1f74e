"""What an agent shows of its BGP sessions."""

import enum
from dataclasses import dataclass

from ddcos_agent.core.paths import BgpRank


class SessionState(enum.StrEnum):
    """RFC 4271 §8.2.2."""

    IDLE = "idle"
    CONNECT = "connect"
    ACTIVE = "active"
    OPEN_SENT = "opensent"
    OPEN_CONFIRM = "openconfirm"
    ESTABLISHED = "established"


@dataclass(frozen=True, slots=True)
class SessionView:
    port: str
    peer: str
    vrf: str
    asn: int
    state: SessionState
    since_s: float
    received: int
    accepted: int
    announced: int
    drops: int
    """How often it has left `established`."""
    last_error: str
    modelled: bool
    """The peer is the lab's model: there is no TCP connection and no BIRD."""


@dataclass(frozen=True, slots=True)
class LearnedView:
    """The imported routes of one peer that have one rank."""

    port: str
    peer: str
    vrf: str
    rank: BgpRank
    prefixes: bytes
    """For `ddcos.packets.bgp.unpack_prefixes`."""
