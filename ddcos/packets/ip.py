"""IPv4 (RFC 791) and IPv6 (RFC 8200) packets, and the Internet checksum (RFC 1071)."""

import struct
from functools import lru_cache
from ipaddress import IPv4Interface, IPv6Interface, ip_address, ip_interface, ip_network
from typing import NamedTuple

from ddcos.packets.ethernet import IPV4, IPV6, Frame, MalformedPacket

ICMP = 1
TCP = 6
UDP = 17
ICMPV6 = 58

NOT_ECT = 0
ECT = 2
"""ECT(0): the packet may be marked (RFC 3168 §5)."""
CE = 3

HEADER_BYTES = {4: 20, 6: 40}

_V4 = struct.Struct("!BBHHHBBH4s4s")
_V6 = struct.Struct("!IHBB16s16s")
_DONT_FRAGMENT = 0x4000
_FRAGMENT_BITS = 0x3FFF
_CACHED_ADDRESSES = 65536
"""Both ends of every host port of six pods, in both versions."""


@lru_cache(maxsize=_CACHED_ADDRESSES)
def address_bytes(address: str) -> bytes:
    return ip_address(address).packed


@lru_cache(maxsize=_CACHED_ADDRESSES)
def interface_address(text: str) -> IPv4Interface | IPv6Interface:
    """An address with its prefix length, such as `10.64.0.0/31`."""
    return ip_interface(text)


@lru_cache(maxsize=_CACHED_ADDRESSES)
def address_text(packed: bytes) -> str:
    return str(ip_address(packed))


_OCTETS = {str(number): number for number in range(256)}


def parse_prefix(text: str) -> tuple[int, int, int]:
    """The bits of an address, the length, and the first address. Raises ValueError as `ip_network` does."""
    address, _, given = text.partition("/")
    try:  # IPv4 as it is usually written takes a tenth of the time
        a, b, c, d = address.split(".")
        first, length = _OCTETS[a] << 24 | _OCTETS[b] << 16 | _OCTETS[c] << 8 | _OCTETS[d], _OCTETS[given]
        if length <= 32 and not first & 0xFFFF_FFFF >> length:
            return 32, length, first
    except (KeyError, ValueError):
        pass
    return _parse_any_prefix(text)


@lru_cache(maxsize=1 << 14)  # every NCP of a lab parses the same ones
def _parse_any_prefix(text: str) -> tuple[int, int, int]:
    network = ip_network(text)
    return network.max_prefixlen, network.prefixlen, int(network.network_address)


def version_of(address: str) -> int:
    return 6 if ":" in address else 4


def checksum(data: bytes) -> int:
    """Zero for data that holds its own correct checksum."""
    # 65536 = 1 (mod 65535), so the remainder of the whole is the ones' complement sum of its words.
    total = int.from_bytes(data) << (8 * (len(data) & 1))
    return -total % 0xFFFF if total else 0xFFFF


def pseudo_header(source: str, destination: str, protocol: int, length: int) -> bytes:
    """Its checksum is that of either version's pseudo-header, which differ only in order and zeros."""
    return address_bytes(source) + address_bytes(destination) + struct.pack("!HH", protocol, length)


class IpHeader(NamedTuple):
    """What forwarding needs of a packet, with addresses left packed."""

    source: bytes
    destination: bytes
    protocol: int
    ttl: int
    dscp: int
    ecn: int
    header_bytes: int
    total_bytes: int
    fragment: bool

    @classmethod
    def parse(cls, data: bytes) -> "IpHeader":
        version = data[0] >> 4 if data else 0
        if version not in HEADER_BYTES or len(data) < HEADER_BYTES[version]:
            raise MalformedPacket("not a whole IPv4 or IPv6 header")
        if version == 4:
            first, tos, total, _, flags, ttl, protocol, _, source, destination = _V4.unpack_from(data)
            size, fragment = (first & 15) * 4, bool(flags & _FRAGMENT_BITS)
            if size < _V4.size or checksum(data[:size]):
                raise MalformedPacket("the IPv4 header's length or checksum is wrong")
        else:
            first, length, protocol, ttl, source, destination = _V6.unpack_from(data)
            tos, size, total, fragment = first >> 20 & 0xFF, _V6.size, _V6.size + length, False
        if not size <= total <= len(data):
            raise MalformedPacket(f"an IP packet that claims {total} bytes has {len(data)}")
        return cls(source, destination, protocol, ttl, tos >> 2, tos & 3, size, total, fragment)


class Packet(NamedTuple):
    source: str
    destination: str
    protocol: int
    payload: bytes
    ttl: int = 64
    dscp: int = 0
    ecn: int = NOT_ECT
    fragment: bool = False
    """Set by `parse` on a piece of an IPv4 packet; `encode` makes only whole packets."""

    @property
    def version(self) -> int:
        return version_of(self.source)

    @property
    def ethertype(self) -> int:
        return IPV4 if self.version == 4 else IPV6

    @classmethod
    def parse(cls, data: bytes) -> "Packet":
        source, destination, protocol, ttl, dscp, ecn, start, end, fragment = IpHeader.parse(data)
        return cls(
            address_text(source),
            address_text(destination),
            protocol,
            data[start:end],
            ttl,
            dscp,
            ecn,
            fragment,
        )

    def encode(self) -> bytes:
        addresses = address_bytes(self.source), address_bytes(self.destination)
        tos, length = self.dscp << 2 | self.ecn, len(self.payload)
        if self.version == 6:
            return _V6.pack(6 << 28 | tos << 20, length, self.protocol, self.ttl, *addresses) + self.payload
        fields = 0x45, tos, _V4.size + length, 0, _DONT_FRAGMENT, self.ttl, self.protocol, 0
        return _sealed(bytearray(_V4.pack(*fields, *addresses))) + self.payload

    def frame(self, destination_mac: str, source_mac: str) -> bytes:
        return Frame(destination_mac, source_mac, self.ethertype, self.encode()).encode()


def rewrite(data: bytes, header: IpHeader, ttl: int, ecn: int) -> bytes:
    """The packet with a new TTL and ECN field, and without a frame's padding."""
    head, rest = bytearray(data[: header.header_bytes]), data[header.header_bytes : header.total_bytes]
    if len(header.source) == 4:
        head[1], head[8] = head[1] & 0xFC | ecn, ttl
        return _sealed(head) + rest
    head[1], head[7] = head[1] & 0xCF | ecn << 4, ttl
    return bytes(head) + rest


def _sealed(header: bytearray) -> bytes:
    header[10:12] = b"\0\0"
    header[10:12] = checksum(bytes(header)).to_bytes(2)
    return bytes(header)
