"""Streams the frames on one host cable to a `lab capture` command. A slow reader never slows the lab."""

import asyncio
import time
from typing import cast

from ddcos_lab.hardware import Rack
from ddcos_lab.realhosts import pcap

_BACKLOG_BYTES = 32 << 20


class Capture(asyncio.Protocol):
    """Ends at its count or its time, or when the command closes its side."""

    def __init__(
        self, rack: Rack, end: str, count: int | None, duration_s: float | None, snap_bytes: int
    ) -> None:
        self._rack = rack
        self._end = end
        self._left = count
        self._duration_s = duration_s
        self._snap_bytes = snap_bytes
        self._origin_ns = time.time_ns() - round(rack.clock.sync() * 1e9)
        self._missed = 0
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._untap = self._rack.tap(self._end, self._see)
        if self._duration_s is not None:
            self._timer = asyncio.get_running_loop().call_later(self._duration_s, self._finish)

    def eof_received(self) -> None:
        self._finish()

    def connection_lost(self, _error: Exception | None) -> None:
        self._untap()
        if self._timer:
            self._timer.cancel()

    def _see(self, frame: bytes, _towards_chip: bool, at_s: float) -> None:
        if self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size() > _BACKLOG_BYTES:
            self._missed += 1
            return
        self._transport.write(pcap.record(frame, self._origin_ns + round(at_s * 1e9), self._snap_bytes))
        if self._left is not None:
            self._left -= 1
            if not self._left:
                self._finish()

    def _finish(self) -> None:
        if not self._transport.is_closing():
            self._transport.write(pcap.end_of_stream(self._missed))
            self._transport.close()
