"""A virtual output queue: it holds frames until credit comes, then sends them across the fabric.

Requests and grants are running totals of bytes, not increments. So a doubled or late one changes nothing,
and a lost one is made good by the next, or by the repeated request of a queue that has heard nothing.
"""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ddcos.sdk.counters import VoqCounters
from ddcos_lab.hardware.chip.drops import Drop, Loss
from ddcos_lab.hardware.fabric.cells import HOP_S, Spray, follow, usable_links
from ddcos_lab.hardware.hosts.wire import WIRE_OVERHEAD_BYTES

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip
    from ddcos_lab.hardware.chip.pause import IngressAccount
    from ddcos_lab.hardware.chip.pipeline import Pipeline
    from ddcos_lab.hardware.chip.port import VirtualPort
    from ddcos_lab.hardware.hosts.wire import CellMeter

REASSEMBLY_TIMEOUT_S = 50e-6
_CREDIT_WINDOW_BYTES = 512 * 1024
"""The most credit that one queue asks for ahead of what it has sent."""
_FIRST_REPEAT_S = 10e-6
_REPEAT_BACKOFF = 1.25
_SLOWEST_REPEAT_S = 10e-3
_FABRIC_QUEUE_S = 2e-6
"""A longer queue on a fabric link holds the sender back, as link-level flow control does."""
_WATERMARK_PERIOD_S = 10.0


@dataclass(slots=True)
class VoqPacket:
    """A routed packet with the header that takes it across the fabric."""

    packet: bytes
    size_bytes: int
    """Of the frame that it came in."""
    encap_index: int
    traffic_class: int
    ingress: "VirtualPort | None"
    meter: "CellMeter | None"
    account: "IngressAccount | None" = None
    in_hbm: bool = False


class CreditRequest(NamedTuple):
    voq: "VirtualVoq"
    traffic_class: int
    wanted: int
    granted: int
    repeated: bool


def carry_credit(egress: "VirtualChip", voq: "VirtualVoq", granted: int, at: float) -> None:
    arrival = follow(egress, voq.source_id)
    if arrival is None or arrival[0] is not voq.chip:
        return
    world = egress.world
    # The request arrived in no time, so the grant takes the time of both.
    at += 2 * arrival[1]
    if world.interference is None or egress is voq.chip:
        world.clock.at(at, voq.grant, granted)
    else:
        for delay_s in world.interference("credit", egress.name, voq.chip.name):
            world.clock.at(at + delay_s, voq.grant, granted)


class VirtualVoq:
    def __init__(self, pipeline: "Pipeline", system_port: int, traffic_class: int) -> None:
        self.chip = pipeline.chip
        self.source_id = self.destination = 0
        """Switch ids, as the tables had them for the latest frame."""
        self.parcels: deque[VoqPacket] = deque()
        self.counters = VoqCounters(system_port, traffic_class)
        self._pipeline = pipeline
        self._world = pipeline.chip.world
        self._clock = self._world.clock
        self._enqueued = self._asked = self._granted = self._sent = 0
        self._served_at = 0.0
        self._watching = self._held_back = False
        self._reassembled_at = 0.0
        self._watermark_period = self._earlier_watermark_bytes = 0

    def read_counters(self) -> VoqCounters:
        self._age_watermark()
        watermark_bytes = max(self.counters.watermark_bytes, self._earlier_watermark_bytes)
        return msgspec.structs.replace(self.counters, watermark_bytes=watermark_bytes)

    def enqueue(self, parcel: VoqPacket) -> None:
        counters = self.counters
        if not self.parcels:
            self._served_at = self._clock.now
            counters.traffic_class = parcel.traffic_class
        self._age_watermark()
        self.parcels.append(parcel)
        self._enqueued += parcel.size_bytes + WIRE_OVERHEAD_BYTES
        counters.packets += 1
        counters.bytes += parcel.size_bytes
        counters.depth_bytes += parcel.size_bytes
        counters.watermark_bytes = max(counters.watermark_bytes, counters.depth_bytes)
        self._ask()
        if not self._watching:
            self._watch(_FIRST_REPEAT_S * self._world.stretch)

    def grant(self, granted: int) -> None:
        if granted > self._granted:
            self.counters.credit_bytes += granted - self._granted
            self._granted, self._served_at = granted, self._clock.now
            self._send_granted()

    def flush(self, reason: Drop) -> None:
        while self.parcels:
            self._discard(self._dequeue(), reason)
        self._asked = self._granted = self._enqueued

    def _age_watermark(self) -> None:
        period, counters = int(self._clock.now / _WATERMARK_PERIOD_S), self.counters
        if period != self._watermark_period:
            self._earlier_watermark_bytes = (
                counters.watermark_bytes if period == self._watermark_period + 1 else 0
            )
            self._watermark_period, counters.watermark_bytes = period, counters.depth_bytes

    def _ask(self, repeated: bool = False) -> None:
        wanted = min(self._enqueued, self._sent + _CREDIT_WINDOW_BYTES)
        if wanted <= self._asked and not repeated:
            return
        self._asked = wanted
        arrival = follow(self.chip, self.destination)
        if arrival is None:
            return
        egress, interference = arrival[0], self._world.interference
        request = CreditRequest(self, self.counters.traffic_class, wanted, self._granted, repeated)
        if interference is None or egress is self.chip:
            _request_credit(egress, request)
        else:
            for delay_s in interference("credit", self.chip.name, egress.name):
                self._clock.after(delay_s, _request_credit, egress, request)

    def _watch(self, patience_s: float) -> None:
        self._watching = True
        self._clock.at(self._clock.now + patience_s, self._check, self._granted, patience_s)

    def _check(self, granted_before: int, patience_s: float) -> None:
        self._watching = False
        if not self.parcels:
            return
        first_repeat_s = _FIRST_REPEAT_S * self._world.stretch
        if self._granted > granted_before:
            self._watch(first_repeat_s)
            return
        if self._clock.now - self._served_at >= self._world.watchdog_s(self._pipeline.qos.credit_watchdog_ms):
            self.flush(Drop.CREDIT_WATCHDOG)
        else:
            self._watch(max(first_repeat_s, min(_REPEAT_BACKOFF * patience_s, _SLOWEST_REPEAT_S)))
        self._ask(repeated=True)

    def _send_granted(self) -> None:
        parcels = self.parcels
        while parcels and not self._held_back:
            if self._sent + parcels[0].size_bytes + WIRE_OVERHEAD_BYTES > self._granted:
                break
            self._send(self._dequeue())
        self._ask()

    def _resume(self) -> None:
        self._held_back, self._served_at = False, self._clock.now
        self._send_granted()

    def _dequeue(self) -> VoqPacket:
        parcel = self.parcels.popleft()
        self._age_watermark()
        self._sent += parcel.size_bytes + WIRE_OVERHEAD_BYTES
        self.counters.depth_bytes -= parcel.size_bytes
        self._pipeline.release(parcel)
        return parcel

    def _discard(self, parcel: VoqPacket, reason: Drop) -> None:
        self.counters.drops += 1
        self._pipeline.refuse(parcel.ingress, reason, parcel.traffic_class)

    def _send(self, parcel: VoqPacket) -> None:
        chip, world, now = self.chip, self._world, self._clock.now
        if self.destination == self.source_id:
            self._arrive_in_order(now + HOP_S * world.stretch, parcel, chip, None)
            return
        if not usable_links(chip, self.destination):
            self._discard(parcel, Drop.UNREACHABLE)
            return
        spray = Spray(chip, self.destination, parcel.size_bytes, self._pipeline.qos.cell_bytes)
        if parcel.meter is not None:
            for end, cells in spray.path[: spray.first_links]:
                parcel.meter[end.index] += cells
        if (excess_s := spray.wait_s - _FABRIC_QUEUE_S * world.stretch) > 0:
            self._held_back = True
            self._clock.at(now + excess_s, self._resume)
        if spray.arrived:
            self._arrive_in_order(now + spray.delay_s, parcel, next(iter(spray.arrived)), spray)
        else:
            chip.drop(Drop.LOST_IN_FABRIC)

    def _arrive_in_order(
        self, at: float, parcel: VoqPacket, egress: "VirtualChip", spray: Spray | None
    ) -> None:
        """The egress chip waits for missing cells until its time-out, and later packets wait with it."""
        world = self._world
        if spray and spray.arrived[egress] < spray.cells:
            at += REASSEMBLY_TIMEOUT_S * world.stretch
        self._reassembled_at = max(self._reassembled_at, at)
        world.frames_in_fabric += 1
        self._clock.at(self._reassembled_at, self._reassemble, parcel, egress, spray, world.carrier_losses)

    def _reassemble(
        self, parcel: VoqPacket, egress: "VirtualChip", spray: Spray | None, losses_before: int
    ) -> None:
        self._world.frames_in_fabric -= 1
        whole = spray is None or spray.arrived[egress] == spray.cells
        if spray and whole and self._world.carrier_losses != losses_before:
            for end, cells in spray.path:
                if not end.carrier:
                    end.chip.drops[Loss.CELL_LINK_FAILED] += cells
                    whole = False
        if egress.pipeline is None:
            egress.drop(Drop.POWER_OFF)
        elif whole:
            egress.pipeline.deliver(self.counters.system_port, parcel)
        else:
            egress.drop(Drop.REASSEMBLY_TIMEOUT)


def _request_credit(egress: "VirtualChip", request: CreditRequest) -> None:
    if egress.pipeline and (port := egress.pipeline.port_of(request.voq.counters.system_port)):
        port.scheduler.request(request)
