"""A lab host's transmitter: it paces streams of frames, obeys pauses, and can pause the fabric for ever."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from math import inf
from typing import TYPE_CHECKING

from ddcos.fabric.qos.headroom import peer_response_s
from ddcos.packets import pfc
from ddcos_lab.hardware.hosts.wire import CellMeter

if TYPE_CHECKING:
    from ddcos_lab.hardware.hosts.host import LabHost

_MAX_HELD_FRAMES = 1024
_STORM_WITHOUT_CARRIER_S = 0.1


class FrameStream:
    """A bounded run of frames in one priority, made one at a time from their sequence numbers."""

    def __init__(self, make: Callable[[int], bytes], count: int, priority: int, interval_s: float) -> None:
        self.make = make
        self.count = count
        self.priority = priority
        self.interval_s = interval_s
        self.meter: CellMeter | None = None
        self.sent = 0
        self.due_at = 0.0
        self.done = asyncio.Event()

    def stop(self) -> None:
        self.count = self.sent
        self.done.set()


class VirtualNic:
    def __init__(self, host: "LabHost") -> None:
        self._host = host
        self._world = host.wire.chip.world
        self._clock = self._world.clock
        self._streams: deque[FrameStream] = deque()
        self._paused_until: dict[int, float] = {}
        self._wake_at = inf
        self._storm_round = 0
        self.pause_frames = 0
        """Received."""

    def start(self, stream: FrameStream) -> None:
        stream.due_at = self._clock.sync()
        self._streams.append(stream)
        self._wake(stream.due_at)

    def send_one(self, frame: bytes, priority: int) -> None:
        if self._paused_until.get(priority, 0) <= self._clock.now and not self._streams:
            self._host.wire.send(frame)
        elif len(self._streams) < _MAX_HELD_FRAMES:
            self.start(FrameStream(lambda _: frame, 1, priority, 0))
        else:
            self._host.wire.lost += 1

    def pause_arrived(self, quanta: Mapping[int, int]) -> None:
        self.pause_frames += 1
        if port := self._host.wire.port:
            response_s = peer_response_s(port.entry.speed_gbps) * self._world.stretch
            self._clock.after(response_s, self._obey, quanta, pfc.QUANTUM_BYTES * port.byte_s)

    def storm(self, priorities: tuple[int, ...]) -> None:
        self._storm_round += 1
        if priorities:
            frame = pfc.frame(self._host.config.mac, dict.fromkeys(priorities, pfc.MAX_QUANTA))
            self._keep_storming(frame, self._storm_round)

    def _keep_storming(self, frame: bytes, round_number: int) -> None:
        if round_number != self._storm_round:
            return
        wire, period_s = self._host.wire, _STORM_WITHOUT_CARRIER_S
        if wire.port and self._host.up:
            wire.send(frame)
            period_s = 0.9 * pfc.MAX_QUANTA * pfc.QUANTUM_BYTES * wire.port.byte_s
        self._clock.after(period_s, self._keep_storming, frame, round_number)

    def _obey(self, quanta: Mapping[int, int], quantum_s: float) -> None:
        for priority, count in quanta.items():
            self._paused_until[priority] = self._clock.now + count * quantum_s
        self._wake(self._clock.now)

    def _wake(self, at: float) -> None:
        if at < self._wake_at:
            self._wake_at = at
            self._clock.at(at, self._transmit, at)

    def _ready_at(self, stream: FrameStream) -> float:
        return max(stream.due_at, self._paused_until.get(stream.priority, 0), self._host.wire.free_at)

    def _transmit(self, at: float) -> None:
        """Begins one frame. Streams that are ready take turns."""
        if at != self._wake_at:
            return
        self._wake_at, now = inf, self._clock.now
        stream = next((each for each in self._streams if self._ready_at(each) <= now), None)
        if stream:
            self._streams.remove(stream)
            if stream.sent < stream.count:
                frame = stream.make(stream.sent)
                stream.sent += 1
                # A stream that has been held back does not burst to catch up.
                stream.due_at = max(stream.due_at + stream.interval_s, now)
                if self._host.up:
                    self._host.wire.send(frame, stream.meter)
            if stream.sent < stream.count:
                self._streams.append(stream)
            else:
                stream.done.set()
        self._wake(min(map(self._ready_at, self._streams), default=inf))
