"""The virtual back end: one agent's `Chip` session with one virtual chip."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ddcos.sdk.chip import ChipUnavailable, Description, Failure
from ddcos.sdk.counters import Counters, Sensors
from ddcos.sdk.events import ChipLost, ChipReturned, Event, Packet
from ddcos.sdk.tables import Tables, Write
from ddcos_lab.hardware.chip.sensors import read_sensors
from ddcos_lab.hardware.fabric import messages

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip

MAX_UNREAD_EVENTS = 16384


class ChipSession:
    def __init__(self, chip: "VirtualChip") -> None:
        self._chip = chip
        self._unread: list[Event] = []
        self._reader: asyncio.Future[None] | None = None
        """What the one caller of `events` waits on."""
        self._lost: str | None = None
        self._ended: str | None = None
        self._sensed: tuple[object, Sensors] | None = None

    async def describe(self) -> Description:
        return self._reach().describe()

    async def read_back(self) -> Tables:
        return self._reach().tables.copy()

    async def apply(self, writes: Sequence[Write]) -> Sequence[Failure | None]:
        chip = self._reach()
        if not chip.faults.spoils_writes:
            return chip.write_all(writes)
        results = []
        self._stop_if_due(0)
        for write in writes:
            results.append(chip.write(write))
            self._stop_if_due(1)
        return results

    async def counters(self) -> Counters:
        return self._reach().read_counters()

    async def sensors(self) -> Sensors:
        # Agents poll, and the answer changes only when something is done to the hardware.
        chip = self._reach()
        faults = chip.box.chips[0].faults
        state = (
            chip.world.changes,
            *(each.with_carrier for each in chip.box.chips),
            tuple(chip.wires),
            *faults.fans,
            None,
            *faults.power_supplies,
        )
        if self._sensed is None or self._sensed[0] != state:
            self._sensed = state, read_sensors(chip)
        return self._sensed[1]

    async def events(self) -> Sequence[Event]:
        while not self._unread:
            if self._ended:
                raise ChipUnavailable(self._ended)
            self._reader = self._chip.world.clock.loop.create_future()
            await self._reader
        return self._take()

    async def send(self, packets: Sequence[Packet]) -> None:
        chip = self._reach()
        for packet in packets:
            messages.send(chip, packet)

    async def close(self) -> None:
        self.end("the session is closed")

    # What follows is the chip's side.

    def report(self, event: Event) -> None:
        if self._lost:
            return
        if len(self._unread) >= 2 * MAX_UNREAD_EVENTS:
            # An agent this far behind is better served by the present state than by its history.
            self.lose("its agent has stopped reading events")
            self.regain()
        self._append(event)

    def offer(self, packet: Packet) -> bool:
        if self._lost or len(self._unread) >= MAX_UNREAD_EVENTS:
            return False
        if self._unread:
            self._unread.append(packet)
        else:
            self._append(packet)
        return True

    def report_everything(self) -> None:
        for event in self._chip.present_state():
            self._append(event)

    def lose(self, why: str) -> None:
        if not self._lost:
            self._lost = f"the chip of {self._chip.name} does not answer: {why}"
            self._take()
            self._append(ChipLost(self._lost))

    def regain(self) -> None:
        if self._lost:
            self._lost = None
            self._append(ChipReturned())
            self.report_everything()

    def end(self, why: str) -> None:
        if not self._ended:
            self._ended = f"the chip of {self._chip.name} cannot be used: {why}"
            self._chip.session = None
            self._take()
            self._wake_reader()

    def _reach(self) -> "VirtualChip":
        if problem := self._ended or self._lost:
            raise ChipUnavailable(problem)
        self._chip.world.clock.sync()
        return self._chip

    def _stop_if_due(self, writes_done: int) -> None:
        if self._chip.faults.stops_now(writes_done):
            self.lose("it stopped in the middle of a write")
            self._reach()

    def _append(self, event: Event) -> None:
        if not self._unread:
            self._chip.world.pending += 1
            self._wake_reader()
        self._unread.append(event)

    def _wake_reader(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)

    def _take(self) -> list[Event]:
        events, self._unread = self._unread, []
        if events:
            self._chip.world.pending -= 1
        return events
