"""ARP for IPv4 over Ethernet (RFC 826)."""

from typing import NamedTuple

from ddcos.packets.ethernet import ARP, BROADCAST, Frame, MalformedPacket, mac_bytes
from ddcos.packets.ip import address_bytes, address_text

REQUEST = 1
REPLY = 2

_IPV4_OVER_ETHERNET = bytes.fromhex("0001 0800 06 04")
_UNKNOWN_MAC = "00:00:00:00:00:00"


class Arp(NamedTuple):
    operation: int
    sender_mac: str
    sender_address: str
    target_mac: str
    target_address: str

    @classmethod
    def parse(cls, data: bytes) -> "Arp":
        if len(data) < 28 or not data.startswith(_IPV4_OVER_ETHERNET):
            raise MalformedPacket("not a whole ARP message for IPv4 over Ethernet")
        return cls(
            int.from_bytes(data[6:8]),
            data[8:14].hex(":"),
            address_text(data[14:18]),
            data[18:24].hex(":"),
            address_text(data[24:28]),
        )

    def encode(self) -> bytes:
        sender = mac_bytes(self.sender_mac) + address_bytes(self.sender_address)
        target = mac_bytes(self.target_mac) + address_bytes(self.target_address)
        return _IPV4_OVER_ETHERNET + self.operation.to_bytes(2) + sender + target


def request(mac: str, address: str, target: str) -> bytes:
    """The broadcast frame in which `address` asks who has `target`."""
    return Frame(BROADCAST, mac, ARP, Arp(REQUEST, mac, address, _UNKNOWN_MAC, target).encode()).encode()


def reply(mac: str, to: Arp) -> bytes:
    """The frame that answers a request with `mac`."""
    answer = Arp(REPLY, mac, to.target_address, to.sender_mac, to.sender_address)
    return Frame(to.sender_mac, mac, ARP, answer.encode()).encode()
