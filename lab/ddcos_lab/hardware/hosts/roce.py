"""Flows that look like RoCEv2 sends, and what a receiver notes of them. Marks slow nothing down."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ddcos.base.errors import BadInput
from ddcos.packets import ip, udp
from ddcos.packets.ethernet import HEADER_BYTES
from ddcos_lab.hardware.hosts.nic import FrameStream
from ddcos_lab.hardware.hosts.wire import WIRE_OVERHEAD_BYTES

if TYPE_CHECKING:
    from ddcos_lab.hardware.hosts.host import LabHost

MAX_PACKETS = 1 << 24
"""A packet sequence number has 24 bits."""
MAX_PACKET_BYTES = 65535

_BASE_TRANSPORT_HEADER = bytes.fromhex("04 00 ffff 00 000001 00")
"""Up to the sequence number: opcode SEND Only, the default partition, queue pair 1."""
_SEQUENCE = slice(len(_BASE_TRANSPORT_HEADER), len(_BASE_TRANSPORT_HEADER) + 3)


@dataclass(slots=True)
class Arrivals:
    first_at: float
    """Model time, like `last_at`."""
    last_at: float = 0.0
    packets: int = 0
    marked: int = 0
    out_of_order: int = 0
    """Packets that came twice, or after a later one."""
    highest_sequence: int = -1


def check_traffic(count: int, size: int, least_size: int, dscp: int) -> None:
    for name, value, low, high in (
        ("count", count, 1, MAX_PACKETS),
        ("size", size, least_size, MAX_PACKET_BYTES),
        ("DSCP", dscp, 0, 63),
    ):
        if not low <= value <= high:
            raise BadInput(f"a {name} of {value} is out of range; use {low} to {high}")


class Flow(FrameStream):
    def __init__(
        self,
        host: "LabHost",
        address: str,
        port: int,
        count: int,
        size: int,
        rate_gbps: float | None,
        dscp: int,
    ) -> None:
        version = ip.version_of(address)
        source, headers_bytes = host.address(version), ip.HEADER_BYTES[version] + udp.HEADER_BYTES
        check_traffic(count, size, headers_bytes + _SEQUENCE.stop, dscp)
        self.key = source, port
        payload = _BASE_TRANSPORT_HEADER.ljust(size - headers_bytes, b"\0")
        frame = host.frame(udp.Datagram(port, udp.ROCE_PORT, payload).packet(source, address, dscp, ip.ECT))
        payload_at = HEADER_BYTES + headers_bytes
        # RoCEv2 leaves the UDP checksum zero.
        head = frame[: payload_at - 2] + b"\0\0" + _BASE_TRANSPORT_HEADER
        tail = frame[payload_at + _SEQUENCE.stop :]
        interval_s = (
            (len(frame) + WIRE_OVERHEAD_BYTES) * host.wire.chip.world.byte_s(rate_gbps) if rate_gbps else 0
        )
        priority = host.config.priorities.get(dscp, 0)
        super().__init__(lambda sequence: head + sequence.to_bytes(3) + tail, count, priority, interval_s)


def note_arrival(host: "LabHost", packet: ip.Packet) -> None:
    datagram = udp.Datagram.parse(packet)
    if datagram.destination_port != udp.ROCE_PORT:
        return
    key, now = (packet.source, datagram.source_port), host.wire.chip.world.clock.now
    arrivals = host.arrivals.get(key) or host.arrivals.setdefault(key, Arrivals(now))
    sequence = int.from_bytes(datagram.payload[_SEQUENCE])
    arrivals.last_at = now
    arrivals.packets += 1
    arrivals.marked += packet.ecn == ip.CE
    if sequence > arrivals.highest_sequence:
        arrivals.highest_sequence = sequence
    else:
        arrivals.out_of_order += 1
        host.mishaps["duplicated" if sequence == arrivals.highest_sequence else "reordered"] += 1
