"""One of an NCP's host ports: whether it is up, what it counts, and the parts that serve it."""

from functools import cached_property
from typing import TYPE_CHECKING

from ddcos.sdk.counters import ClassCounters, PortCounters
from ddcos.sdk.events import Event, PortChanged
from ddcos.sdk.tables import HostPort, PfcThresholds, RouterInterface
from ddcos_lab.hardware.chip.egress import Scheduler, Transmitter
from ddcos_lab.hardware.chip.pause import HostPause, IngressAccount
from ddcos_lab.hardware.fabric.links import FEC_CODEWORD_BYTES, chance_of_error

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.pipeline import Pipeline
    from ddcos_lab.hardware.hosts.wire import HostCable

PUNTS_PER_S = 1000
ROUTING_PUNTS_PER_S = 20_000
"""For BGP and BFD. A million routes are about 10,000 frames."""


class Policer:
    """A token bucket on the way to the agent. It holds half a second's frames."""

    __slots__ = ("_filled_at", "_per_s", "_tokens")

    def __init__(self, per_s: int = PUNTS_PER_S) -> None:
        self._per_s = per_s
        self._tokens = per_s / 2
        self._filled_at = 0.0

    def admits(self, now: float) -> bool:
        self._tokens = min(self._per_s / 2, self._tokens + (now - self._filled_at) * self._per_s)
        self._filled_at = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


class VirtualPort:
    def __init__(self, pipeline: "Pipeline", entry: HostPort) -> None:
        self.pipeline = pipeline
        self.chip = pipeline.chip
        self.clock = pipeline.chip.world.clock
        self.entry = entry
        self.byte_s = self.chip.world.byte_s(entry.speed_gbps)
        self.wire: HostCable | None = None
        """Its cable, while the port is up."""
        self.counters = PortCounters()
        self._codewords_counted_at = self.clock.now
        self.discovery_policer = Policer()
        """ARP, neighbour discovery and LLDP have their own, so that no other flood makes a host look dead."""
        self.transmitter = Transmitter(self)
        self.accounts: dict[int, IngressAccount] = {}
        self.pauses: dict[int, HostPause] = {}

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self)

    @cached_property
    def policer(self) -> Policer:
        return Policer()

    @cached_property
    def routing_policer(self) -> Policer:
        return Policer(ROUTING_PUNTS_PER_S)

    @property
    def interface(self) -> RouterInterface | None:
        return self.chip.tables.router_interfaces.get(self.entry.name)

    def reconfigure(self, entry: HostPort) -> None:
        """Only a change of speed or lanes takes the link down."""
        old, self.entry = self.entry, entry
        if (old.speed_gbps, old.cage, old.channels) != (entry.speed_gbps, entry.cage, entry.channels):
            self.set_carrier(None)
            self.byte_s = self.chip.world.byte_s(entry.speed_gbps)
        for index in [index for index in self.pauses if self.thresholds(index) is None]:
            self.pauses.pop(index).end()
        self.refresh()

    def refresh(self) -> None:
        wire = self.chip.wires.get(self.entry.name)
        lit = wire and wire.sink is not None and not wire.cut
        self.set_carrier(wire if lit and self.entry.enabled else None)

    def set_carrier(self, wire: "HostCable | None") -> None:
        self.count_codewords()
        old, self.wire = self.wire, wire
        if old is wire:
            return
        self.report(PortChanged(self.entry.name, wire is not None))
        if old:
            old.port = None
            self.transmitter.flush()
            while self.pauses:
                self.pauses.popitem()[1].end()
        if wire:
            wire.port = self
        if (changed := wire or old) and changed.sink is not None:
            changed.sink.carrier_changed(wire is not None)

    def count_codewords(self) -> None:
        """Brings `fec_uncorrectable` up to now. An idle link carries codewords too."""
        elapsed_s, self._codewords_counted_at = self.clock.now - self._codewords_counted_at, self.clock.now
        if self.wire and self.wire.ber:
            codewords = elapsed_s * self.entry.speed_gbps * 1e9 / 8 / FEC_CODEWORD_BYTES
            expected = codewords * chance_of_error(self.wire.ber, FEC_CODEWORD_BYTES)
            self.counters.fec_uncorrectable += int(expected + self.chip.world.random.random())

    def report(self, event: Event) -> None:
        if self.chip.session:
            self.chip.session.report(event)

    def thresholds(self, traffic_class: int) -> PfcThresholds | None:
        for thresholds in self.entry.pfc:
            if thresholds.traffic_class == traffic_class:
                return thresholds
        return None

    def class_counters(self, traffic_class: int) -> ClassCounters:
        classes = self.counters.classes
        return classes.get(traffic_class) or classes.setdefault(traffic_class, ClassCounters())

    def account(self, traffic_class: int) -> IngressAccount:
        accounts = self.accounts
        return accounts.get(traffic_class) or accounts.setdefault(
            traffic_class, IngressAccount(self, traffic_class)
        )

    def held_back(self, traffic_class: int) -> bool:
        """Whether the host's pause is being obeyed."""
        pause = self.pauses.get(traffic_class)
        return pause is not None and pause.obeyed

    def pause_received(self, traffic_class: int, quanta: int) -> None:
        self.class_counters(traffic_class).pause_frames_received += 1
        if self.thresholds(traffic_class) is not None:
            if traffic_class not in self.pauses:
                self.pauses[traffic_class] = HostPause(self, traffic_class)
            self.pauses[traffic_class].heard(quanta)
