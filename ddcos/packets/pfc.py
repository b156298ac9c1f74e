"""Priority flow control frames (IEEE 802.1Qbb)."""

import struct
from collections.abc import Mapping

from ddcos.packets.ethernet import MAC_CONTROL, Frame, MalformedPacket

DESTINATION = "01:80:c2:00:00:01"
PRIORITIES = range(8)
QUANTUM_BYTES = 64
"""A pause is counted in the time that the port takes to send this much."""
MAX_QUANTA = 0xFFFF

_OPCODE = 0x0101
_BODY = struct.Struct("!HH8H")


def frame(mac: str, quanta: Mapping[int, int]) -> bytes:
    """Pauses each priority given for its quanta; 0 resumes it."""
    enabled = sum(1 << priority for priority in quanta)
    body = _BODY.pack(_OPCODE, enabled, *(quanta.get(priority, 0) for priority in PRIORITIES))
    return Frame(DESTINATION, mac, MAC_CONTROL, body).encode()


def parse(payload: bytes) -> dict[int, int]:
    """Quanta by priority, for the priorities that the frame speaks of."""
    if len(payload) < _BODY.size or int.from_bytes(payload[:2]) != _OPCODE:
        raise MalformedPacket("not a whole priority flow control frame")
    _, enabled, *quanta = _BODY.unpack_from(payload)
    return {priority: quanta[priority] for priority in PRIORITIES if enabled >> priority & 1}
