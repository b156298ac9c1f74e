"""Priority flow control on a host port: pausing the host, obeying its pauses, and the PFC watchdog."""

from math import inf
from typing import TYPE_CHECKING

from ddcos.packets import pfc
from ddcos.sdk.events import PfcStorm

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.port import VirtualPort


class IngressAccount:
    """The bytes that one port has received in one lossless class and the NCP still holds."""

    def __init__(self, port: "VirtualPort", traffic_class: int) -> None:
        self._port = port
        self._class = traffic_class
        self._held_bytes = 0
        self._headroom_bytes = 0
        """The part of them that arrived after the host was told to pause."""
        self._pausing = False
        self._counted_to = 0.0
        self._pause_number = 0

    def admit(self, size_bytes: int) -> bool:
        port, pipeline = self._port, self._port.pipeline
        thresholds = port.thresholds(self._class)
        if thresholds and self._pausing and self._held_bytes >= thresholds.xoff_bytes:
            if (
                self._headroom_bytes + size_bytes > thresholds.headroom_bytes
                or pipeline.headroom_bytes + size_bytes > pipeline.qos.headroom_pool_bytes
            ):
                return False
            self._headroom_bytes += size_bytes
            pipeline.headroom_bytes += size_bytes
        self._held_bytes += size_bytes
        if thresholds and not self._pausing and self._held_bytes >= thresholds.xoff_bytes:
            self._pausing, self._counted_to = True, port.clock.now
            self._pause_number += 1
            self._keep_paused(self._pause_number)
        return True

    def release(self, size_bytes: int) -> None:
        self._held_bytes -= size_bytes
        if not self._pausing:
            return
        thresholds = self._port.thresholds(self._class)
        resume = thresholds is None or self._held_bytes <= thresholds.xon_bytes
        freed = self._headroom_bytes if resume else min(size_bytes, self._headroom_bytes)
        self._headroom_bytes -= freed
        self._port.pipeline.headroom_bytes -= freed
        if resume:
            self._pausing = False
            self._send(0)

    def _keep_paused(self, pause_number: int) -> None:
        if self._pausing and pause_number == self._pause_number:
            port = self._port
            self._send(pfc.MAX_QUANTA)
            port.clock.after(
                pfc.MAX_QUANTA * pfc.QUANTUM_BYTES * port.byte_s / 2, self._keep_paused, pause_number
            )

    def _send(self, quanta: int) -> None:
        port, now = self._port, self._port.clock.now
        if port.wire and port.pipeline.mac:
            counters = port.class_counters(self._class)
            counters.pause_frames_sent += 1
            counters.pause_sent_ns += round((now - self._counted_to) * 1e9)
            port.transmitter.send_first(pfc.frame(port.pipeline.mac, {self._class: quanta}))
        self._counted_to = now


class HostPause:
    """A host's pause of one class.

    The watchdog goes on reading pause frames while it discards the class. A storm therefore ends only
    when the host has left the class unpaused for the whole restore time.
    """

    def __init__(self, port: "VirtualPort", traffic_class: int) -> None:
        self._port = port
        self._class = traffic_class
        self._since = 0.0
        self._until = -inf
        self._check_at = inf
        self.obeyed = False
        self.storm = False

    def heard(self, quanta: int) -> None:
        port, now = self._port, self._port.clock.now
        if now >= self._until:
            if not quanta:
                return
            self._since = now
        until = now + quanta * pfc.QUANTUM_BYTES * port.byte_s
        port.class_counters(self._class).pause_received_ns += round((until - max(now, self._until)) * 1e9)
        self._until = until
        self._settle()

    def end(self) -> None:
        self._until = -inf
        self._settle()

    def _settle(self) -> None:
        port, now = self._port, self._port.clock.now
        qos, world = port.pipeline.qos, port.chip.world
        paused = now < self._until
        detect_at = self._since + world.watchdog_s(qos.pfc_detect_ms) if qos.pfc_detect_ms else inf
        restore_at = self._until + world.watchdog_s(qos.pfc_restore_ms)
        storm = bool(qos.pfc_detect_ms) and (now < restore_at if self.storm else paused and now >= detect_at)
        if storm != self.storm:
            self.storm = storm
            port.report(PfcStorm(port.entry.name, self._class, storm))
            if storm:
                port.transmitter.discard_storm(self._class)
        was_obeyed, self.obeyed = self.obeyed, paused and not storm
        if was_obeyed and not self.obeyed:
            port.transmitter.drain()
            port.scheduler.wake()
        due = restore_at if storm else min(self._until, detect_at) if paused else inf
        if due < self._check_at:
            self._check_at = due
            port.clock.at(due, self._check, due)

    def _check(self, due: float) -> None:
        if due == self._check_at:
            self._check_at = inf
            self._settle()
