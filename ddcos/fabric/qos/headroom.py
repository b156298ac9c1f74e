"""What is still on its way to a port that has decided to pause its host.

Virtual hosts and the simulator use these same figures, so that headroom means what it says.
"""

import math
from typing import NamedTuple

from ddcos.packets import pfc

CABLE_DELAY_S_PER_M = 1 / 198_000_000
"""One way; the figure in SONiC's headroom calculation."""

MAC_PHY_BYTES = 820
"""Held in the MACs and PHYs of both ends, 0.8 KiB as in SONiC's calculation."""

FRAME_OVERHEAD_BYTES = 42
"""On the wire around an IP packet: header 14, VLAN tag 4, FCS 4, preamble 8, gap 12."""


FRAMES_IN_FLIGHT = 3
"""The frame that crossed XOFF, the one that the pause waits behind, and the one the host has begun."""

# The longest that a station may take to act on a pause (IEEE 802.3 Annex 31B), by speed in Gb/s.
_RESPONSE_QUANTA = {10: 67, 25: 80, 40: 118, 50: 147, 100: 394, 200: 453, 400: 905}


class LinkParameters(NamedTuple):
    """All that a port's thresholds depend on."""

    speed_gbps: int
    mtu: int
    cable_length_m: float

    def __str__(self) -> str:
        return f"{self.speed_gbps}G, MTU {self.mtu}, {self.cable_length_m:g} m"

    @property
    def frame_bytes(self) -> int:
        return self.mtu + FRAME_OVERHEAD_BYTES

    @property
    def cable_bytes(self) -> int:
        """Sent while a pause crosses the cable and the last bit crosses back."""
        return bytes_in(2 * self.cable_length_m * CABLE_DELAY_S_PER_M, self.speed_gbps)

    @property
    def in_flight_bytes(self) -> int:
        frames = FRAMES_IN_FLIGHT * self.frame_bytes
        return frames + self.cable_bytes + peer_response_bytes(self.speed_gbps) + MAC_PHY_BYTES

    def in_flight_sum(self) -> str:
        return (
            f"{FRAMES_IN_FLIGHT} frames × {self.frame_bytes:,} + cable {self.cable_bytes:,}"
            f" + host response {peer_response_bytes(self.speed_gbps):,} + MAC and PHY {MAC_PHY_BYTES}"
            f" = {self.in_flight_bytes:,} B"
        )


def bytes_in(seconds: float, speed_gbps: int) -> int:
    return math.ceil(round(seconds * speed_gbps * 1e9 / 8, 6))


def peer_response_bytes(speed_gbps: int) -> int:
    """An unlisted speed takes the next figure up; past the table, the time stays that of its end."""
    top = max(_RESPONSE_QUANTA)
    beyond = math.ceil(_RESPONSE_QUANTA[top] * speed_gbps / top)
    quanta = next((quanta for speed, quanta in _RESPONSE_QUANTA.items() if speed >= speed_gbps), beyond)
    return quanta * pfc.QUANTUM_BYTES


def peer_response_s(speed_gbps: int) -> float:
    """From a pause frame's arrival at a host to the last moment at which it may begin a frame."""
    return peer_response_bytes(speed_gbps) * 8 / (speed_gbps * 1e9)
