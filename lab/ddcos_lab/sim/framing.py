"""How many bytes a RoCEv2 payload takes on a host cable, in a buffer and on the fabric's links."""

from typing import NamedTuple

from ddcos.base.errors import Refused
from ddcos.fabric.qos.headroom import FRAME_OVERHEAD_BYTES
from ddcos.packets.ethernet import HEADER_BYTES
from ddcos.sdk.tables import Qos
from ddcos_lab.sim.snapshot import ChipSnapshot, Snapshot

ROCE_HEADER_BYTES = 44
"""IPv4 20, UDP 8, base transport header 12, invariant CRC 4."""
BUFFER_OVERHEAD_BYTES = ROCE_HEADER_BYTES + HEADER_BYTES
WIRE_OVERHEAD_BYTES = ROCE_HEADER_BYTES + FRAME_OVERHEAD_BYTES

_ROCE_MTUS = (4096, 2048, 1024)


class Framing(NamedTuple):
    payload_bytes: int
    """Of a full packet."""
    cell_bytes: int
    cell_header_bytes: int

    @property
    def wire_bytes(self) -> int:
        return self.payload_bytes + WIRE_OVERHEAD_BYTES

    @property
    def frame_bytes(self) -> int:
        return self.payload_bytes + BUFFER_OVERHEAD_BYTES

    @property
    def cells(self) -> int:
        return -(-self.frame_bytes // (self.cell_bytes - self.cell_header_bytes))

    @property
    def fabric_bytes(self) -> int:
        return self.frame_bytes + self.cells * self.cell_header_bytes

    def goodput_gbps(self, speed_gbps: float) -> float:
        """The most payload that a host port of this speed can carry."""
        return speed_gbps * self.payload_bytes / self.wire_bytes


def first_ncp(snapshot: Snapshot) -> tuple[ChipSnapshot, Qos]:
    """One intent gives every NCP the same platform and classes, so this one stands for all."""
    for box in snapshot.boxes:
        if box.qos:
            return box, box.qos
    raise Refused("no NCP has been programmed, so there is nothing to simulate; power one on")


def framing_for(snapshot: Snapshot, mtu: int) -> Framing:
    """For hosts that use the largest RoCE MTU that fits in an IP packet of `mtu` bytes."""
    box, qos = first_ncp(snapshot)
    payload = next(size for size in _ROCE_MTUS if size + ROCE_HEADER_BYTES <= mtu)
    return Framing(payload, qos.cell_bytes, box.platform.cell_header_bytes)
