"""Ping from a lab host."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from ddcos.packets import icmp, ip
from ddcos.packets.ethernet import HEADER_BYTES, MalformedPacket
from ddcos_lab.hardware.hosts.host import LabHost
from ddcos_lab.hardware.hosts.nic import FrameStream
from ddcos_lab.hardware.hosts.roce import check_traffic
from ddcos_lab.hardware.hosts.wire import HostCable

_PACE_GBPS = 10
"""Slower than any port or link, so that a ping congests nothing."""
_GATEWAY_POLLS = 200
_SEQUENCES = 1 << 16


class PingResult(NamedTuple):
    sent: int
    received: int
    round_trips_s: tuple[float, ...]
    """In model time."""
    cells: dict[str, int]
    """The requests' cells, by the ingress NCP's fabric port."""


class Exits:
    """Sees on which cables a ping's requests leave the fabric, since a reply does not say who sent it."""

    def __init__(self, wires: Sequence[HostCable] = (), meant: HostCable | None = None) -> None:
        self.requests: Counter[HostCable] = Counter()
        self._wires = wires
        self._meant = meant
        self._arrived: set[int] = set()

    def answers(self, sequence: int) -> bool:
        """Whether a reply is to a request that left by the cable that was meant. It is asked once."""
        arrived = sequence in self._arrived
        self._arrived.discard(sequence)
        return arrived or self._meant is None

    @contextmanager
    def watching(self, source: str, identifier: int, data: bytes) -> Iterator[None]:
        def see(wire: HostCable, frame: bytes, towards_chip: bool, _at_s: float) -> None:
            if towards_chip or data not in frame:
                return
            with suppress(MalformedPacket):
                packet = ip.Packet.parse(frame[HEADER_BYTES:])
                echo = icmp.parse_echo(packet)
                if echo and not echo.reply and (packet.source, echo.identifier) == (source, identifier):
                    self.requests[wire] += 1
                    if wire is self._meant:
                        self._arrived.add(echo.sequence)

        taps = {wire: partial(see, wire) for wire in self._wires}
        for wire, tap in taps.items():
            wire.taps += (tap,)
        try:
            yield
        finally:
            for wire, tap in taps.items():
                wire.taps = tuple(each for each in wire.taps if each is not tap)


async def ping(
    host: LabHost,
    address: str,
    count: int = 1,
    size: int = 64,
    dscp: int = 0,
    interval_s: float = 0.0,
    timeout_s: float = 1.0,
    exits: Exits | None = None,
) -> PingResult:
    """`size` is that of the IP packet. Replies are awaited for `timeout_s` after the last request."""
    version, world = ip.version_of(address), host.wire.chip.world
    source, headers_bytes = host.address(version), ip.HEADER_BYTES[version] + icmp.HEADER_BYTES
    check_traffic(count, size, headers_bytes, dscp)
    timeout_s *= world.watchdog_s(1000)
    if not await _find_gateway(host, version, timeout_s):
        return PingResult(count, 0, (), {})

    exits = exits or Exits()
    identifier = host.next_identifier()
    data = world.random.randbytes(size - headers_bytes)
    sent_at: dict[int, float] = {}
    round_trips_s: list[float] = []
    latest_answered_at = 0.0
    finished = asyncio.Event()

    def request(number: int) -> bytes:
        sent_at[number % _SEQUENCES] = world.clock.now
        if number == count - 1:
            world.clock.after(timeout_s, finished.set)
        return host.frame(icmp.echo_request(source, address, identifier, number % _SEQUENCES, data, dscp))

    def reply(echo: icmp.Echo) -> None:
        nonlocal latest_answered_at
        if echo.data != data:
            host.mishaps["corrupted"] += 1
        elif (asked_at := sent_at.pop(echo.sequence, None)) is None:
            host.mishaps["duplicated"] += 1
        elif exits.answers(echo.sequence):
            if asked_at < latest_answered_at:
                host.mishaps["reordered"] += 1
            latest_answered_at = max(latest_answered_at, asked_at)
            round_trips_s.append(world.clock.now - asked_at)
            if len(round_trips_s) == count:
                finished.set()

    interval_s = max(interval_s, size * world.byte_s(_PACE_GBPS))
    stream = FrameStream(request, count, host.config.priorities.get(dscp, 0), interval_s)
    meter: Counter[int] = Counter()
    stream.meter = meter
    host.on_echo[identifier] = reply
    try:
        with exits.watching(source, identifier, data):
            host.nic.start(stream)
            await finished.wait()
    finally:
        stream.stop()
        del host.on_echo[identifier]
    cells = {host.wire.chip.links[link].port: meter[link] for link in sorted(meter)}
    return PingResult(count, len(round_trips_s), tuple(round_trips_s), cells)


async def _find_gateway(host: LabHost, version: int, timeout_s: float) -> bool:
    if version not in host.gateway_macs and host.up:
        host.announce()
        for _ in range(_GATEWAY_POLLS):
            await host.wire.chip.world.clock.sleep(timeout_s / _GATEWAY_POLLS)
            if version in host.gateway_macs:
                break
    return version in host.gateway_macs
