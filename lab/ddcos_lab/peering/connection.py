"""A reliable stream between a modelled peer and a lab agent, in segments that a chip takes for BGP.

It is a sketch of TCP: a fixed window, go-back-N, and one initial sequence number for both directions. Both
ports are 179, which tells it from any real connection.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from ddcos.packets import bgp, ip

SYN, RESET, PROBE, ACK = 0x02, 0x04, 0x08, 0x10
"""A probe, which is TCP's PSH, asks for an answer."""

_HEADER = struct.Struct("!HHIIBBHHH")
_PORTS = bgp.PORT.to_bytes(2) * 2
_HEADERS_BYTES = ip.HEADER_BYTES[6] + _HEADER.size
_WINDOW_SEGMENTS = 16
_NUMBERS = 1 << 32
_NETWORK_CONTROL = 48


class TcpSegment(NamedTuple):
    flags: int
    sequence: int
    acknowledged: int = 0
    data: bytes = b""

    @classmethod
    def within(cls, packet: ip.Packet) -> "TcpSegment | None":
        if packet.protocol != ip.TCP or len(packet.payload) < _HEADER.size or packet.payload[:4] != _PORTS:
            return None
        _, _, sequence, acknowledged, _, flags, *_ = _HEADER.unpack_from(packet.payload)
        return cls(flags, sequence, acknowledged, packet.payload[_HEADER.size :])

    def packet(self, source: str, destination: str) -> ip.Packet:
        fields = bgp.PORT, bgp.PORT, self.sequence, self.acknowledged, _HEADER.size << 2, self.flags, 0xFFFF
        unsealed = _HEADER.pack(*fields, 0, 0) + self.data
        checksum = ip.checksum(ip.pseudo_header(source, destination, ip.TCP, len(unsealed)) + unsealed)
        return ip.Packet(
            source, destination, ip.TCP, _HEADER.pack(*fields, checksum, 0) + self.data, 1, _NETWORK_CONTROL
        )


class ModelledStream:
    def __init__(self, first: int, mtu: int, send: Callable[[TcpSegment], None]) -> None:
        self.first = first
        self._segment_bytes = mtu - _HEADERS_BYTES
        self._send = send
        self._unacknowledged = bytearray()
        self._acknowledged = self._sent = self._received = 0
        self._progressed = False

    @property
    def delivered(self) -> bool:
        return not self._unacknowledged

    def write(self, data: bytes) -> None:
        self._unacknowledged += data
        self._fill_window()

    def hear(self, segment: TcpSegment) -> bytes:
        """Gives the segment's data, if it is the next."""
        count = (segment.acknowledged - self.first) % _NUMBERS - self._acknowledged
        if 0 < count <= len(self._unacknowledged):
            del self._unacknowledged[:count]
            self._acknowledged += count
            self._sent, self._progressed = max(self._sent, self._acknowledged), True
        data = segment.data if (segment.sequence - self.first) % _NUMBERS == self._received else b""
        self._received += len(data)
        if segment.data or segment.flags & PROBE:
            self._emit(ACK, self._sent)
        self._fill_window()
        return data

    def probe(self) -> None:
        self._emit(ACK | PROBE, self._sent)

    def resend(self) -> bool:
        """Goes back unless something was acknowledged since the last call, and says whether it was."""
        progressed, self._progressed = self._progressed, False
        if not progressed:
            self._sent = self._acknowledged
            self._fill_window()
        return progressed

    def _fill_window(self) -> None:
        limit = min(len(self._unacknowledged), _WINDOW_SEGMENTS * self._segment_bytes)
        while (start := self._sent - self._acknowledged) < limit:
            data, offset = bytes(self._unacknowledged[start : start + self._segment_bytes]), self._sent
            self._sent += len(data)
            self._emit(ACK, offset, data)

    def _emit(self, flags: int, offset: int, data: bytes = b"") -> None:
        sequence, acknowledged = (self.first + offset) % _NUMBERS, (self.first + self._received) % _NUMBERS
        self._send(TcpSegment(flags, sequence, acknowledged, data))
