"""IPv6 neighbour solicitations and advertisements (RFC 4861)."""

from typing import NamedTuple

from ddcos.packets import ip
from ddcos.packets.ethernet import MalformedPacket, mac_bytes
from ddcos.packets.icmp import IcmpMessage

ALL_NODES = "ff02::1"
ALL_NODES_MAC = "33:33:00:00:00:01"
UNSPECIFIED = "::"

_SOLICITATION = 135
_ADVERTISEMENT = 136
_SOURCE_MAC_OPTION = 1
_TARGET_MAC_OPTION = 2
_ROUTER, _SOLICITED, _OVERRIDE = 0x80, 0x40, 0x20
_HOP_LIMIT = 255
_SOLICITED_NODE_PREFIX = ip.address_bytes("ff02::1:ff00:0")[:13]


class Solicitation(NamedTuple):
    target: str
    mac: str | None
    """The sender's."""


class Advertisement(NamedTuple):
    target: str
    mac: str | None
    """The target's."""
    solicited: bool


def parse(packet: ip.Packet) -> Solicitation | Advertisement | None:
    """None for any other packet. Checks what RFC 4861 §7.1 asks."""
    message = IcmpMessage.parse(packet) if packet.version == 6 else None
    if message is None or message.type not in (_SOLICITATION, _ADVERTISEMENT):
        return None
    body = message.body
    if packet.ttl != _HOP_LIMIT or message.code or len(body) < 20 or body[4] == 0xFF:
        raise MalformedPacket("a neighbour discovery message has a wrong hop limit, code, length or target")
    target = ip.address_text(body[4:20])
    if message.type == _SOLICITATION:
        return Solicitation(target, _mac_option(body[20:], _SOURCE_MAC_OPTION))
    return Advertisement(target, _mac_option(body[20:], _TARGET_MAC_OPTION), bool(body[0] & _SOLICITED))


def solicit(mac: str, address: str, target: str) -> bytes:
    """The multicast frame in which `address` asks who has `target`."""
    packed = ip.address_bytes(target)
    group = _SOLICITED_NODE_PREFIX + packed[13:]
    body = bytes(4) + packed + bytes((_SOURCE_MAC_OPTION, 1)) + mac_bytes(mac)
    packet = IcmpMessage(_SOLICITATION, 0, body).packet(address, ip.address_text(group), _HOP_LIMIT)
    return packet.frame("33:33:" + group[12:].hex(":"), mac)


def advertise(mac: str, address: str, to_mac: str, to_address: str, router: bool = False) -> bytes:
    """The frame that says `address` is at `mac`. A sender with no address yet is answered by multicast."""
    if to_address == UNSPECIFIED:
        to_mac, to_address = ALL_NODES_MAC, ALL_NODES
    flags = _OVERRIDE | (_ROUTER if router else 0) | (0 if to_address == ALL_NODES else _SOLICITED)
    body = (
        bytes((flags, 0, 0, 0)) + ip.address_bytes(address) + bytes((_TARGET_MAC_OPTION, 1)) + mac_bytes(mac)
    )
    return IcmpMessage(_ADVERTISEMENT, 0, body).packet(address, to_address, _HOP_LIMIT).frame(to_mac, mac)


def link_local(mac: str) -> str:
    """The modified EUI-64 address (RFC 4291 appendix A)."""
    octets = mac_bytes(mac)
    interface = bytes((octets[0] ^ 2,)) + octets[1:3] + b"\xff\xfe" + octets[3:]
    return ip.address_text(b"\xfe\x80" + bytes(6) + interface)


def _mac_option(options: bytes, wanted: int) -> str | None:
    mac = None
    while options:
        size = options[1] * 8 if len(options) > 1 else 0
        if not 0 < size <= len(options):
            raise MalformedPacket("a neighbour discovery option has a wrong length")
        if options[0] == wanted:
            mac = options[2:8].hex(":")
        options = options[size:]
    return mac
