"""What passes between the core and a speaker, which holds the TCP connections and BGP's state machine.

The core gives the speaker a plan, and the packets that peers send. The speaker gives back its packets, each
session's state, and for each session a feed: a stream of BGP messages with that peer's routes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ddcos_agent.core.bgp.config import BgpPeer
from ddcos_agent.core.bgp.views import SessionState


class SessionKey(NamedTuple):
    port: str
    peer: str


@dataclass(frozen=True, slots=True)
class SessionPlan:
    peer: BgpPeer
    vrf: str
    local: str
    """The NCP's address on the peer's subnet, with its prefix length."""
    mtu: int
    enabled: bool
    announces: tuple[str, ...]
    """What to announce now, which is all of the peer's list or nothing."""
    leaving: bool
    """The announcements carry GRACEFUL_SHUTDOWN."""


@dataclass(frozen=True, slots=True)
class SpeakerPlan:
    asn: int
    router_id: str
    grace_s: float
    sessions: Mapping[SessionKey, SessionPlan]

    def identity(self, key: SessionKey) -> object:
        """When this changes, the core has forgotten the session's state and routes."""
        session = self.sessions[key]
        return self.asn, session.peer.asn, session.vrf, session.local, session.enabled


class Relayed(NamedTuple):
    """An IP packet of BGP or BFD, from the peer or for it."""

    key: SessionKey
    packet: bytes


class SessionChanged(NamedTuple):
    key: SessionKey
    state: SessionState
    error: str = ""
    modelled: bool = False
    peer_lost: bool = False
    """BFD has found the peer dead."""


class FeedOpened(NamedTuple):
    """The peer's routes are about to be sent from the start. The known ones stay until End-of-RIB."""

    key: SessionKey
    path_ids: bool = False
    """Each prefix follows a path identifier (RFC 7911). A peer has one path to a prefix, so none is read."""


class FeedData(NamedTuple):
    key: SessionKey
    data: bytes


class FeedClosed(NamedTuple):
    """The peer has no routes."""

    key: SessionKey


SpeakerEvent = Relayed | SessionChanged | FeedOpened | FeedData | FeedClosed


def too_many_prefixes(limit: int) -> str:
    return f"the peer sent more than its max-prefixes of {limit:,}"
