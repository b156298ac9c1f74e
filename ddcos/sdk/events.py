"""What a chip tells its agent unasked, and the packets that pass between them."""

import msgspec

from ddcos.base.masks import SwitchSet


class Tagged(msgspec.Struct, frozen=True, tag=True, array_like=True):
    pass


class LinkPeer(msgspec.Struct, frozen=True, array_like=True):
    switch_id: int
    link: int


class LinkChanged(Tagged, frozen=True):
    link: int
    carrier: bool
    peer: LinkPeer | None
    """None until the far chip has an identity, and while nothing is heard from it."""
    far_isolated: bool | None = None
    """Whether the far end has isolated this link or its chip; None from chips that cannot tell."""
    active: bool | None = None
    """Whether the chip sends cells on a lit link, which it does only while neither end is isolated.

    It is what real chips offer in place of `far_isolated`: of a link that this end isolates it says nothing.
    """


class LinkErrors(Tagged, frozen=True):
    """What one link received since its last report. Sent about once a second, only while errors occur."""

    link: int
    cells: int
    crc_errors: int
    fec_uncorrectable: int


class CellsDiscarded(Tagged, frozen=True):
    """Cells lost to a fault inside this chip since its last report. Sent like `LinkErrors`."""

    cells: int


class PortChanged(Tagged, frozen=True):
    port: str
    up: bool


class PfcStorm(Tagged, frozen=True):
    """The PFC watchdog began, or stopped, discarding a class that a host keeps paused."""

    port: str
    traffic_class: int
    active: bool


class ChipLost(Tagged, frozen=True):
    """The back end cannot reach the chip; calls raise `ChipUnavailable` until `ChipReturned`."""

    reason: str


class ChipReturned(Tagged, frozen=True):
    """The chip answers again and may have lost its tables. Every link and port is reported afresh."""


class LinkMessage(Tagged, frozen=True):
    """To or from the agent across one link. It passes isolated links, but not dead ones."""

    link: int
    payload: bytes


class InbandMessage(Tagged, frozen=True):
    """To or from the agent of the NCP with this switch id, as ordinary traffic between in-band ports."""

    switch_id: int
    payload: bytes


class InbandEcho(Tagged, frozen=True):
    """Sent, it asks each of these NCPs' chips to turn a packet round. Received, it names some that did.

    The far agent has no part in it, so this tells a dead box from an agent that is away.
    """

    switch_ids: SwitchSet


class HostFrame(Tagged, frozen=True):
    """An Ethernet frame punted from one of this NCP's ports, or to be sent out of it as it is."""

    port: str
    frame: bytes


class RoutedPacket(Tagged, frozen=True):
    """An IP packet that the agent hands to the chip to route, or that another NCP routed to this agent."""

    vrf: str
    packet: bytes


Packet = LinkMessage | InbandMessage | InbandEcho | HostFrame | RoutedPacket
Event = LinkChanged | LinkErrors | CellsDiscarded | PortChanged | PfcStorm | ChipLost | ChipReturned | Packet
