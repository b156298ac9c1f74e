"""A real Linux host in a lab host's place: it carries frames between a namespace and the port's cable.

Linux knows nothing of priority flow control, so the host sends through the lab host's NIC, which obeys it.
"""

import asyncio
import contextlib
import json
import os
import socket
from collections import defaultdict, deque
from collections.abc import Callable

from ddcos.errors import Refused
from ddcos.fabric.ports import PlannedPort
from ddcos.packets import ethernet, icmp, ip
from ddcos.packets.ethernet import HEADER_BYTES, Malformed
from ddcos_lab.hardware.hosts import LabHost
from ddcos_lab.hardware.nic import Stream
from ddcos_lab.realhosts import namespace

_FRAMES_PER_READ = 16
"""Few enough that the hardware's events keep up with them, so that a backlog stays in the kernel."""
_RING_FRAMES = 1024
_LARGEST_FRAME_BYTES = 65535 + HEADER_BYTES
_MAC_CONTROL, _IPV4, _IPV6 = (
    each.to_bytes(2) for each in (ethernet.MAC_CONTROL, ethernet.IPV4, ethernet.IPV6)
)


class RealHost:
    """It takes the port at once, and gives it back when its last program ends."""

    def __init__(self, lab_host: LabHost, port: PlannedPort, on_end: Callable[[], None]) -> None:
        self.lab_host = lab_host
        self._port = port
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._programs: set[int] = set()
        """A pidfd for each."""
        self._rings: defaultdict[int, deque[bytes]] = defaultdict(deque)
        self._streams: dict[int, Stream] = {}
        self._frames: socket.socket | None = None
        self._ended = False
        self._process: asyncio.subprocess.Process | None = None
        self._to_keeper, theirs = socket.socketpair()
        self._to_keeper.setblocking(False)
        self._tell_keeper()
        self._keeper = self._loop.create_task(self._start(theirs))

    @property
    def pid(self) -> int | None:
        """The keeper's."""
        return self._process.pid if self._process else None

    async def gone(self) -> None:
        """Returns once the keeper has exited, and with it whatever ran on the host."""
        await asyncio.wait([self._keeper])
        if self._process:
            await self._process.wait()

    async def admit(self, pid: int) -> int:
        """Keeps the host for as long as a process lives. Returns the process id to enter it by."""
        try:
            program = os.pidfd_open(pid)
        except OSError as error:
            self._leave(None)
            raise Refused(
                f"the lab cannot watch process {pid}: {error.strerror}; "
                "run 'lab exec' beside the lab, on Linux 5.3 or later"
            ) from None
        self._programs.add(program)
        self._loop.add_reader(program, self._leave, program)
        return await self._keeper

    def follow(self, port: PlannedPort) -> None:
        if port != self._port:
            self._port = port
            self._tell_keeper()

    def end(self) -> None:
        """The keeper ends whatever still runs on the host, and the namespaces go with it."""
        if self._ended:
            return
        self._ended = True
        for descriptor in self._programs:
            self._loop.remove_reader(descriptor)
            os.close(descriptor)
        if self._frames:
            self._loop.remove_reader(self._frames)
            self._frames.close()
            self._frames = None
        for stream in self._streams.values():
            stream.stop()
        if self._keeper.done():
            self._close_keeper()
        else:
            self._keeper.add_done_callback(lambda _: self._close_keeper())
        self._on_end()

    def carrier_changed(self, up: bool) -> None:
        self.lab_host.up = up
        self._tell_keeper()

    def receive(self, frame: bytes) -> None:
        if frame[12:14] == _MAC_CONTROL or (self.lab_host.on_echo and _is_echo_reply(frame)):
            self.lab_host.receive(frame)
        if self._frames:
            try:
                self._frames.send(frame)
            except OSError:
                self.lab_host.wire.lost += 1

    async def _start(self, theirs: socket.socket) -> int:
        try:
            with theirs:
                process = self._process = await asyncio.create_subprocess_exec(
                    *namespace.command("keep"), stdin=theirs.fileno(), stdout=2, start_new_session=True
                )
            answered = asyncio.Event()
            self._loop.add_reader(self._to_keeper, answered.set)
            await answered.wait()
            self._loop.remove_reader(self._to_keeper)
            answer, descriptors, *_ = socket.recv_fds(self._to_keeper, 4096, 1, socket.MSG_CMSG_CLOEXEC)
        except OSError as error:
            answer = f"cannot start a real host: {error.strerror}; see the lab's lab.log".encode()
        if answer != namespace.READY:
            self.end()
            raise Refused(answer.decode() or "the real host ended as it started; see the lab's lab.log")
        frames = socket.socket(fileno=descriptors[0])
        if self._ended:
            frames.close()
            raise Refused(f"{self._port.endpoint} went away while its host started; see 'ddcos show ports'")
        self._frames = frames
        frames.setblocking(False)
        self._loop.add_reader(frames, self._read, frames)
        # The keeper says nothing more, so this is its death.
        self._loop.add_reader(self._to_keeper, self.end)
        return process.pid

    def _close_keeper(self) -> None:
        self._loop.remove_reader(self._to_keeper)
        self._to_keeper.close()

    def _leave(self, program: int | None) -> None:
        if program is not None:
            self._programs.remove(program)
            self._loop.remove_reader(program)
            os.close(program)
        if not self._programs:
            self.end()

    def _tell_keeper(self) -> None:
        port = self._port
        subnets = [subnet for subnet in (port.ipv4, port.ipv6) if subnet]
        settings = namespace.Settings(
            name=(port.host or "").partition(":")[0],
            mac=self.lab_host.config.mac,
            mtu=port.mtu,
            addresses=[subnet.host_interface for subnet in subnets],
            gateways=[subnet.ncp for subnet in subnets],
            carrier=self.lab_host.wire.port is not None,
        )
        with contextlib.suppress(OSError):
            self._to_keeper.send(json.dumps(settings).encode() + b"\n")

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
            stream = self._streams[priority] = Stream(lambda _: ring.popleft(), 1, priority, 0)
            self.lab_host.nic.start(stream)


def _dscp(frame: bytes) -> int:
    ethertype = frame[12:14]
    if ethertype == _IPV4:
        return frame[15] >> 2
    return int.from_bytes(frame[14:16]) >> 6 & 0x3F if ethertype == _IPV6 else 0


def _is_echo_reply(frame: bytes) -> bool:
    try:
        echo = icmp.parse_echo(ip.Packet.parse(frame[HEADER_BYTES:]))
    except Malformed:
        return False
    return bool(echo and echo.reply)
