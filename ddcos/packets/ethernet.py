"""Ethernet II frames, without preamble or frame check sequence."""

from typing import NamedTuple

BROADCAST = "ff:ff:ff:ff:ff:ff"
HEADER_BYTES = 14
MIN_FRAME_BYTES = 60

IPV4 = 0x0800
ARP = 0x0806
IPV6 = 0x86DD
MAC_CONTROL = 0x8808
LLDP = 0x88CC


class MalformedPacket(ValueError):
    """Bytes that are not what their header says. The only error that a parser here raises."""


def mac_bytes(mac: str) -> bytes:
    return bytes.fromhex(mac.replace(":", ""))


def is_multicast(mac: str) -> bool:
    return bool(int(mac[:2], 16) & 1)


class Frame(NamedTuple):
    destination: str
    source: str
    ethertype: int
    payload: bytes
    """A parsed frame's payload includes any padding."""

    @classmethod
    def parse(cls, data: bytes) -> "Frame":
        if len(data) < HEADER_BYTES:
            raise MalformedPacket(f"an Ethernet frame of {len(data)} bytes has no whole header")
        return cls(data[:6].hex(":"), data[6:12].hex(":"), int.from_bytes(data[12:14]), data[14:])

    def encode(self) -> bytes:
        header = mac_bytes(self.destination + self.source) + self.ethertype.to_bytes(2)
        return (header + self.payload).ljust(MIN_FRAME_BYTES, b"\0")
