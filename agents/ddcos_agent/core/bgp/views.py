"""What an agent shows of its BGP sessions."""

import enum
from dataclasses import dataclass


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
    last_error: str
    modelled: bool
    """The peer is the lab's model: there is no TCP connection and no BIRD."""
