"""UDP datagrams (RFC 768)."""

import struct
from typing import NamedTuple

from ddcos.packets import ip
from ddcos.packets.ethernet import MalformedPacket

HEADER_BYTES = 8
ROCE_PORT = 4791


class Datagram(NamedTuple):
    source_port: int
    destination_port: int
    payload: bytes

    @classmethod
    def parse(cls, packet: ip.Packet) -> "Datagram":
        data = packet.payload
        if len(data) < HEADER_BYTES:
            raise MalformedPacket("not a whole UDP header")
        source_port, destination_port, length, checksum = struct.unpack_from("!HHHH", data)
        if not HEADER_BYTES <= length <= len(data):
            raise MalformedPacket(f"a UDP datagram that claims {length} bytes has {len(data)}")
        if checksum and _checksum(packet.source, packet.destination, data[:length]):
            raise MalformedPacket("a UDP datagram has a wrong checksum")
        return cls(source_port, destination_port, data[HEADER_BYTES:length])

    def packet(self, source: str, destination: str, dscp: int = 0, ecn: int = ip.NOT_ECT) -> ip.Packet:
        head = struct.pack("!HHH", self.source_port, self.destination_port, HEADER_BYTES + len(self.payload))
        checksum = _checksum(source, destination, head + b"\0\0" + self.payload) or 0xFFFF
        return ip.Packet(
            source, destination, ip.UDP, head + checksum.to_bytes(2) + self.payload, 64, dscp, ecn
        )


def _checksum(source: str, destination: str, data: bytes) -> int:
    return ip.checksum(ip.pseudo_header(source, destination, ip.UDP, len(data)) + data)
