"""One NIC of a real host: it carries frames between a namespace's interface and a port's cable.

Linux knows nothing of priority flow control, so it sends through the lab host's NIC, which obeys it.
"""

import asyncio
import socket
from collections import defaultdict, deque
from collections.abc import Callable

from ddcos.packets import ethernet, icmp, ip
from ddcos.packets.ethernet import HEADER_BYTES, MalformedPacket
from ddcos_lab.hardware.hosts.host import LabHost
from ddcos_lab.hardware.hosts.nic import FrameStream

_FRAMES_PER_READ = 16
"""Few enough that the hardware's events keep up with them, so that a backlog stays in the kernel."""
_RING_FRAMES = 1024
_LARGEST_FRAME_BYTES = 65535 + HEADER_BYTES
_MAC_CONTROL, _IPV4, _IPV6 = (
    each.to_bytes(2) for each in (ethernet.MAC_CONTROL, ethernet.IPV4, ethernet.IPV6)
)


class RealNic:
    def __init__(self, lab_host: LabHost, on_carrier: Callable[[], None]) -> None:
        self.lab_host = lab_host
        self._on_carrier = on_carrier
        self._loop = asyncio.get_running_loop()
        self._rings: defaultdict[int, deque[bytes]] = defaultdict(deque)
        self._streams: dict[int, FrameStream] = {}
        self._frames: socket.socket | None = None

    @property
    def plugged(self) -> bool:
        return self.lab_host.wire.sink is self

    def open(self, frames: socket.socket) -> None:
        self._frames = frames
        frames.setblocking(False)
        self._loop.add_reader(frames, self._read, frames)

    def close(self) -> None:
        if self._frames:
            self._loop.remove_reader(self._frames)
            self._frames.close()
            self._frames = None
        for stream in self._streams.values():
            stream.stop()

    def carrier_changed(self, up: bool) -> None:
        self.lab_host.up = up
        self._on_carrier()

    def receive(self, frame: bytes) -> None:
        if frame[12:14] == _MAC_CONTROL or (self.lab_host.on_echo and _is_echo_reply(frame)):
            self.lab_host.receive(frame)
        if self._frames:
            try:
                self._frames.send(frame)
            except OSError:
                self.lab_host.wire.lost += 1

    def _read(self, frames: socket.socket) -> None:
        for _ in range(_FRAMES_PER_READ):
            try:
                frame = frames.recv(_LARGEST_FRAME_BYTES)
            except OSError:
                # Nothing is waiting, or the socket reports that its link went down.
                return
            self._transmit(frame.ljust(ethernet.MIN_FRAME_BYTES, b"\0"))

    def _transmit(self, frame: bytes) -> None:
        priority = self.lab_host.config.priorities.get(_dscp(frame), 0)
        ring, stream = self._rings[priority], self._streams.get(priority)
        if len(ring) >= _RING_FRAMES:
            self.lab_host.wire.lost += 1
            return
        ring.append(frame)
        if stream and stream.sent < stream.count:
            stream.count += 1
        else:
            stream = self._streams[priority] = FrameStream(lambda _: ring.popleft(), 1, priority, 0)
            self.lab_host.nic.start(stream)


def _dscp(frame: bytes) -> int:
    ethertype = frame[12:14]
    if ethertype == _IPV4:
        return frame[15] >> 2
    return int.from_bytes(frame[14:16]) >> 6 & 0x3F if ethertype == _IPV6 else 0


def _is_echo_reply(frame: bytes) -> bool:
    try:
        echo = icmp.parse_echo(ip.Packet.parse(frame[HEADER_BYTES:]))
    except MalformedPacket:
        return False
    return bool(echo and echo.reply)
