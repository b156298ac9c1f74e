"""Echo and error messages of ICMP (RFC 792) and ICMPv6 (RFC 4443), chosen by the addresses given."""

import struct
from ipaddress import ip_address
from typing import NamedTuple

from ddcos.packets import ip
from ddcos.packets.ethernet import MalformedPacket

HEADER_BYTES = 8

_PROTOCOL = {4: ip.ICMP, 6: ip.ICMPV6}
_ECHO_REQUEST = {4: 8, 6: 128}
_ECHO_REPLY = {4: 0, 6: 129}
_V4_ERRORS = frozenset({3, 4, 5, 11, 12})
_FIRST_V6_INFORMATIONAL = 128
# An error may fill 576 bytes (RFC 1812 §4.3.2.3) or the least IPv6 MTU (RFC 4443 §2.4).
_QUOTED_BYTES = {4: 576 - 28, 6: 1280 - 48}


class IcmpMessage(NamedTuple):
    type: int
    code: int
    body: bytes
    """All that follows the checksum: at least four bytes."""

    @classmethod
    def parse(cls, packet: ip.Packet) -> "IcmpMessage | None":
        """None for a packet of another protocol, or a fragment."""
        if packet.protocol != _PROTOCOL[packet.version] or packet.fragment:
            return None
        data = packet.payload
        if len(data) < HEADER_BYTES or _checksum(packet.source, packet.destination, data):
            raise MalformedPacket("an ICMP message is cut short or has a wrong checksum")
        return cls(data[0], data[1], data[4:])

    def packet(self, source: str, destination: str, ttl: int = 64, dscp: int = 0) -> ip.Packet:
        head = bytes((self.type, self.code))
        data = head + _checksum(source, destination, head + b"\0\0" + self.body).to_bytes(2) + self.body
        return ip.Packet(source, destination, _PROTOCOL[ip.version_of(source)], data, ttl, dscp)


class Echo(NamedTuple):
    reply: bool
    identifier: int
    sequence: int
    data: bytes


def echo_request(
    source: str, destination: str, identifier: int, sequence: int, data: bytes, dscp: int = 0
) -> ip.Packet:
    message = IcmpMessage(
        _ECHO_REQUEST[ip.version_of(source)], 0, struct.pack("!HH", identifier, sequence) + data
    )
    return message.packet(source, destination, dscp=dscp)


def parse_echo(packet: ip.Packet) -> Echo | None:
    message = IcmpMessage.parse(packet)
    if message is None or message.type not in (_ECHO_REQUEST[packet.version], _ECHO_REPLY[packet.version]):
        return None
    identifier, sequence = struct.unpack_from("!HH", message.body)
    return Echo(message.type == _ECHO_REPLY[packet.version], identifier, sequence, message.body[4:])


def echo_reply(request: ip.Packet) -> ip.Packet:
    message = IcmpMessage(_ECHO_REPLY[request.version], 0, request.payload[4:])
    return message.packet(request.destination, request.source, dscp=request.dscp)


def time_exceeded(source: str, original: bytes) -> ip.Packet | None:
    return _error(source, original, {4: (11, 0), 6: (3, 0)})


def too_big(source: str, original: bytes, mtu: int) -> ip.Packet | None:
    return _error(source, original, {4: (3, 4), 6: (2, 0)}, mtu)


def unreachable(source: str, original: bytes) -> ip.Packet | None:
    """Says that the destination host does not answer."""
    return _error(source, original, {4: (3, 1), 6: (1, 3)})


def network_unreachable(source: str, original: bytes) -> ip.Packet | None:
    return _error(source, original, {4: (3, 0), 6: (1, 0)})


def port_unreachable(source: str, original: bytes) -> ip.Packet | None:
    return _error(source, original, {4: (3, 3), 6: (1, 4)})


def _error(
    source: str, original: bytes, kinds: dict[int, tuple[int, int]], word: int = 0
) -> ip.Packet | None:
    packet = ip.Packet.parse(original)
    if not _may_be_answered(packet, original):
        return None
    quoted = original[: min(ip.IpHeader.parse(original).total_bytes, _QUOTED_BYTES[packet.version])]
    return IcmpMessage(*kinds[packet.version], word.to_bytes(4) + quoted).packet(source, packet.source)


def _may_be_answered(packet: ip.Packet, original: bytes) -> bool:
    """No error about an error, a later fragment, or a packet not between two hosts (RFC 1812 §4.3.2.7)."""
    for address in map(ip_address, (packet.source, packet.destination)):
        if address.is_multicast or address.is_unspecified or address.packed == b"\xff" * 4:
            return False
    if packet.fragment and int.from_bytes(original[6:8]) & 0x1FFF:
        return False
    if packet.protocol != _PROTOCOL[packet.version] or not packet.payload:
        return True
    kind = packet.payload[0]
    return kind not in _V4_ERRORS if packet.version == 4 else kind >= _FIRST_V6_INFORMATIONAL


def _checksum(source: str, destination: str, data: bytes) -> int:
    if ip.version_of(source) == 6:
        data = ip.pseudo_header(source, destination, ip.ICMPV6, len(data)) + data
    return ip.checksum(data)
