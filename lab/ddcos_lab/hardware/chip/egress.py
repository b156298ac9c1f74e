"""A host port's way out: the scheduler that grants credit to VOQs, and the shallow queues before the wire."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from ddcos.fabric.qos.headroom import FRAME_OVERHEAD_BYTES
from ddcos_lab.hardware.chip.drops import Drop
from ddcos_lab.hardware.chip.voq import CreditRequest, VirtualVoq, carry_credit
from ddcos_lab.hardware.hosts.wire import WIRE_OVERHEAD_BYTES

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.port import VirtualPort

_SHALLOW_QUEUE_BYTES = 128 * 1024
"""A class with more than this waiting for the wire gets no credit."""


@dataclass(slots=True)
class _Demand:
    wanted: int = 0
    granted: int = 0
    waiting: bool = False


class Scheduler:
    """Strict classes first, the highest first; then weighted fair queueing. VOQs of a class take turns."""

    def __init__(self, port: "VirtualPort") -> None:
        self._port = port
        self._demands: WeakKeyDictionary[VirtualVoq, defaultdict[int, _Demand]] = WeakKeyDictionary()
        """By class. A VOQ of a chip that has lost power would keep all that chip's old tables in memory."""
        self._turns: dict[int, deque[tuple[VirtualVoq, _Demand]]] = {}
        self._finish: dict[int, float] = {}
        self._virtual_time = 0.0
        self._free_at = 0.0
        self._ticking = False

    def request(self, request: CreditRequest) -> None:
        voq, traffic_class = request.voq, request.traffic_class
        demands = self._demands.get(voq) or self._demands.setdefault(voq, defaultdict(_Demand))
        demand = demands[traffic_class]
        demand.wanted = max(demand.wanted, request.wanted)
        demand.granted = max(demand.granted, request.granted)
        if request.repeated and request.granted < demand.granted:
            carry_credit(self._port.chip, voq, demand.granted, self._port.clock.now)
        if demand.wanted > demand.granted and not demand.waiting:
            demand.waiting = True
            self._turns.setdefault(traffic_class, deque()).append((voq, demand))
            self.wake()

    def wake(self) -> None:
        if self._turns and not self._ticking:
            self._ticking = True
            self._port.clock.at(max(self._free_at, self._port.clock.now), self._tick)

    def _tick(self) -> None:
        self._ticking = False
        port = self._port
        traffic_class = self._next_class() if port.pipeline.powered else None
        if traffic_class is None:
            return
        turns = self._turns[traffic_class]
        voq, demand = turns.popleft()
        # A credit covers the port's largest frame, so that jumbo frames need one grant each.
        credit_bytes = max(port.chip.platform.credit_bytes, port.entry.mtu + FRAME_OVERHEAD_BYTES)
        credit = min(demand.wanted - demand.granted, credit_bytes)
        if credit > 0:
            demand.granted += credit
            if weight := port.pipeline.weights.get(traffic_class, 1):
                self._virtual_time = self._start(traffic_class)
                self._finish[traffic_class] = self._virtual_time + credit / weight
            now = port.clock.now
            granted_at = now if voq.chip is port.chip else port.pipeline.book_fabric(credit)
            self._free_at = max(granted_at, now + credit * port.byte_s)
            carry_credit(port.chip, voq, demand.granted, granted_at)
        demand.waiting = demand.wanted > demand.granted
        if demand.waiting:
            turns.append((voq, demand))
        elif not turns:
            del self._turns[traffic_class]
        self.wake()

    def _next_class(self) -> int | None:
        port, weights = self._port, self._port.pipeline.weights
        ready = [
            index for index in self._turns if not (port.held_back(index) or port.transmitter.full(index))
        ]
        if len(ready) <= 1:
            return ready[0] if ready else None
        strict = [index for index in ready if weights.get(index) == 0]
        return max(strict) if strict else min(ready, key=lambda index: (self._start(index), index))

    def _start(self, traffic_class: int) -> float:
        return max(self._finish.get(traffic_class, 0.0), self._virtual_time)


class Transmitter:
    __slots__ = ("_free_at", "_port", "_queued_bytes", "_queues", "_waking")

    def __init__(self, port: "VirtualPort") -> None:
        self._port = port
        self._queues: dict[int, deque[tuple[float, bytes]]] = {}
        self._queued_bytes: Counter[int] = Counter()
        self._free_at = 0.0
        self._waking = False

    @property
    def queued_frames(self) -> int:
        return sum(map(len, self._queues.values()))

    def full(self, traffic_class: int) -> bool:
        return self._queued_bytes.get(traffic_class, 0) > _SHALLOW_QUEUE_BYTES

    def send_first(self, frame: bytes) -> None:
        """Sends a frame next after the one that is on the wire."""
        port = self._port
        if wire := port.wire:
            self._free_at = (
                max(self._free_at, port.clock.now) + (len(frame) + WIRE_OVERHEAD_BYTES) * port.byte_s
            )
            port.counters.out_packets += 1
            port.counters.out_bytes += len(frame)
            port.clock.at(self._free_at + wire.delay_s, wire.reach_host, frame)

    def enqueue(self, traffic_class: int, frame: bytes) -> None:
        port = self._port
        pause = port.pauses.get(traffic_class)
        if port.wire is None:
            self._discard(Drop.PORT_DOWN, 1)
        elif pause and pause.storm:
            self._discard(Drop.PFC_STORM, 1)
            port.class_counters(traffic_class).storm_drops += 1
        elif self._queues or port.clock.now < self._free_at or (pause and pause.obeyed):
            self._queues.setdefault(traffic_class, deque()).append((port.clock.now, frame))
            self._queued_bytes[traffic_class] += len(frame)
            self.drain()
        else:
            self._send(traffic_class, frame)

    def drain(self) -> None:
        port = self._port
        ready = [index for index in self._queues if not port.held_back(index)]
        if not ready or self._waking:
            return
        if port.clock.now >= self._free_at:
            # The scheduler has already applied the weights, so the oldest frame goes next.
            strict = [index for index in ready if port.pipeline.weights.get(index) == 0]
            index = max(strict) if strict else min(ready, key=lambda index: self._queues[index][0][0])
            _, frame = self._queues[index].popleft()
            self._queued_bytes[index] -= len(frame)
            if not self._queues[index]:
                del self._queues[index]
            self._send(index, frame)
            port.scheduler.wake()
        if self._queues:
            self._waking = True
            port.clock.at(self._free_at, self._wake)

    def discard_storm(self, traffic_class: int) -> None:
        self._port.class_counters(traffic_class).storm_drops += self._empty(traffic_class, Drop.PFC_STORM)

    def flush(self) -> None:
        for traffic_class in list(self._queues):
            self._empty(traffic_class, Drop.PORT_DOWN if self._port.pipeline.powered else Drop.POWER_OFF)

    def _wake(self) -> None:
        self._waking = False
        self.drain()

    def _send(self, traffic_class: int, frame: bytes) -> None:
        counters = self._port.class_counters(traffic_class)
        counters.out_packets += 1
        counters.out_bytes += len(frame)
        self._port.chip.world.frames_out += 1
        self.send_first(frame)

    def _empty(self, traffic_class: int, reason: Drop) -> int:
        frames = len(self._queues.pop(traffic_class, ()))
        self._queued_bytes[traffic_class] = 0
        self._discard(reason, frames)
        self._port.scheduler.wake()
        return frames

    def _discard(self, reason: Drop, frames: int) -> None:
        self._port.counters.out_discards += frames
        self._port.chip.drop(reason, frames)
