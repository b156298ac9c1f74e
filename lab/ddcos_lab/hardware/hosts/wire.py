"""The cable from a host port to whatever is attached to it."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from ddcos.fabric.qos.headroom import FRAME_OVERHEAD_BYTES
from ddcos.packets.ethernet import HEADER_BYTES
from ddcos_lab.hardware.fabric.links import chance_of_error

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip
    from ddcos_lab.hardware.chip.port import VirtualPort

Tap = Callable[[bytes, bool, float], None]
"""Given each frame, whether it travels towards the chip, and the model time at which it arrives."""

CellMeter = Counter[int]
"""Counts a frame's cells by the ingress NCP's link."""

WIRE_OVERHEAD_BYTES = FRAME_OVERHEAD_BYTES - HEADER_BYTES

_MAX_BACKLOG_FRAMES = 4096


class Sink(Protocol):
    def receive(self, frame: bytes) -> None: ...

    def carrier_changed(self, up: bool) -> None: ...


class HostCable:
    __slots__ = (
        "_backlog",
        "ber",
        "chip",
        "cut",
        "delay_s",
        "free_at",
        "lost",
        "name",
        "port",
        "sink",
        "taps",
    )

    def __init__(self, chip: "VirtualChip", name: str, delay_s: float) -> None:
        self.chip = chip
        self.name = name
        self.delay_s = delay_s
        self.sink: Sink | None = None
        self.cut = False
        self.ber = 0.0
        """In both directions, and after FEC."""
        self.taps: tuple[Tap, ...] = ()
        self.port: VirtualPort | None = None
        """The chip's port, while it is up."""
        self.free_at = 0.0
        """When the host will have finished sending what it has sent so far."""
        self.lost = 0
        """Frames that met no carrier, or a full transmit ring. The chip never saw them."""
        self._backlog = 0

    def send(self, frame: bytes, meter: CellMeter | None = None) -> None:
        """Sends a frame from the host's side, at the port's rate."""
        port, clock = self.port, self.chip.world.clock
        if port is None or self._backlog >= _MAX_BACKLOG_FRAMES:
            self.lost += 1
            return
        self._backlog += 1
        self.free_at = max(self.free_at, clock.sync()) + (len(frame) + WIRE_OVERHEAD_BYTES) * port.byte_s
        clock.at(self.free_at + self.delay_s, self._reach_chip, frame, meter)

    def reach_host(self, frame: bytes) -> None:
        if self.port is None or self.sink is None or self.damages(frame):
            self.lost += 1
            return
        for tap in self.taps:
            tap(frame, False, self.chip.world.clock.now)
        self.sink.receive(frame)

    def damages(self, frame: bytes) -> bool:
        return bool(self.ber) and self.chip.world.random.random() < chance_of_error(self.ber, len(frame))

    def hand_to(self, sink: Sink | None) -> None:
        """The port stays up if one sink takes another's place."""
        if self.port and self.sink is not None and sink is not None:
            self.sink.carrier_changed(False)
            self.sink = sink
            sink.carrier_changed(True)
        else:
            if self.port:
                self.port.set_carrier(None)
            self.sink = sink
            self.refresh()

    def refresh(self) -> None:
        self.chip.world.clock.sync()
        if self.chip.pipeline and (port := self.chip.pipeline.ports.get(self.name)):
            port.refresh()

    def _reach_chip(self, frame: bytes, meter: CellMeter | None) -> None:
        self._backlog -= 1
        self.arrive(frame, meter)

    def arrive(self, frame: bytes, meter: CellMeter | None = None) -> None:
        """Gives the chip a frame now."""
        if self.port is None:
            self.lost += 1
            return
        for tap in self.taps:
            tap(frame, True, self.chip.world.clock.now)
        self.port.pipeline.receive(self.port, frame, meter)
