"""One virtual chip: its tables, its links and, in an NCP, its packet pipeline."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from ddcos.base.errors import BadInput
from ddcos.sdk.admission import BLOCKS, Admission
from ddcos.sdk.chip import Capability, Cause, Description, Failure
from ddcos.sdk.counters import Counters
from ddcos.sdk.events import CellsDiscarded, Event
from ddcos.sdk.tables import Identity, LinkSet, Table, Tables, Write
from ddcos_lab.hardware.chip.drops import Drop
from ddcos_lab.hardware.chip.pipeline import Pipeline
from ddcos_lab.hardware.chip.session import ChipSession
from ddcos_lab.hardware.fabric.learning import Learner
from ddcos_lab.hardware.fabric.links import LinkEnd
from ddcos_lab.hardware.faults import BoxFaults
from ddcos_lab.hardware.hosts.wire import HostCable
from ddcos_lab.hardware.world import RackContext

if TYPE_CHECKING:
    from ddcos_lab.hardware.box import VirtualBox

_DISCARD_REPORT_S = 1.0
_PROGRAMMED = frozenset(Capability)
_LEARNING = _PROGRAMMED - {Capability.PROGRAMMED_REACHABILITY, Capability.LINK_MESSAGES}


class Load(Protocol):
    """Traffic that is modelled instead of sent. It shows only in the counters."""

    def add_to(self, counters: Counters) -> None: ...


class VirtualChip:
    def __init__(self, world: RackContext, name: str, box: "VirtualBox", number: int) -> None:
        self.world = world
        self.name = name
        self.box = box
        self.number = number
        self.platform = platform = box.platform
        self.ncp = platform.kind == "ncp"
        self.link_byte_s = world.byte_s(platform.fabric_speed_gbps)
        self.links = [LinkEnd(self, index) for index in range(platform.chip_links)]
        self.wires: dict[str, HostCable] = {}
        """The cables in its host ports, by port name."""
        self.with_carrier: LinkSet = 0
        self.in_service: LinkSet = 0
        self.learner = Learner(self) if world.learning else None
        self.faults = BoxFaults(world.spoil)
        self.session: ChipSession | None = None
        self.writes = 0
        """Every write that landed, even one that changed nothing. Power cycles do not reset it."""
        self.last_write_at: float | None = None
        self.powered = True
        self._unreported_discards = 0
        self._blank()

    def _blank(self) -> None:
        self.tables = Tables()
        self.identity: Identity | None = None
        self.cursors: dict[int, int] = {}
        self.drops: Counter[str] = Counter()
        self.load: Load | None = None
        self.admission = Admission(self.platform, self.world.learning)
        self.pipeline = Pipeline(self) if self.ncp and self.powered else None

    @property
    def serial(self) -> str:
        return self.box.serial

    def describe(self) -> Description:
        platform, capabilities = self.platform, _LEARNING if self.learner else _PROGRAMMED
        ports = platform.host_ports, platform.chip_links
        limits = self.admission.limits
        return Description(
            platform.name, self.serial, "virtual", *ports, limits, capabilities, chip=self.number
        )

    def open_session(self) -> ChipSession:
        if self.session:
            self.session.end("a newer session has replaced this one")
        self.session = ChipSession(self)
        if self.powered:
            self.session.report_everything()
        else:
            self.session.lose("it is powered off")
        return self.session

    def resume(self) -> None:
        """Answers again after `faults.stop_after`."""
        if self.session and self.powered:
            self.session.regain()

    def set_power(self, on: bool) -> None:
        if on == self.powered:
            return
        if self.session:
            self.session.lose("it is powered off")
        if self.pipeline:
            self.pipeline.power_off()
        self.powered = on
        self._blank()
        for end in self.links:
            end.clear_counters()
        self._identity_changed()
        self.resume()

    def present_state(self) -> Iterator[Event]:
        for end in self.links:
            end.reported = end.status()
            yield end.reported
        if self.pipeline:
            yield from self.pipeline.present_state()

    def reachability(self) -> dict[int, LinkSet]:
        """The table that cells are sprayed by, programmed or learned."""
        if self.learner is None:
            return dict(self.tables.reachability)
        return self.learner.table()

    def read_counters(self) -> Counters:
        self.world.clock.sync()
        links = {end.index: counted for end in self.links if (counted := end.counters())}
        counters = Counters(links=links, drops={str(reason): count for reason, count in self.drops.items()})
        if self.pipeline:
            self.pipeline.add_counters(counters)
        if self.load:
            self.load.add_to(counters)
        return counters

    def drop(self, reason: Drop, frames: int = 1) -> None:
        if frames:
            self.drops[reason] += frames
            self.world.dropped[reason.value] += frames

    def note_discards(self, cells: int) -> None:
        if not self._unreported_discards:
            self.world.clock.after(_DISCARD_REPORT_S, self._report_discards)
        self._unreported_discards += cells

    def _report_discards(self) -> None:
        cells, self._unreported_discards = self._unreported_discards, 0
        if self.session:
            self.session.report(CellsDiscarded(cells))

    def write(self, write: Write) -> Failure | None:
        if self.faults.next_write_fails():
            if write.table in BLOCKS and isinstance(write.value, tuple) and len(write.value) > 1:
                self._land(write._replace(value=write.value[: len(write.value) // 2]))
            return Failure(Cause.HARDWARE, f"the chip failed to write {write.table} {write.key}")
        failure = self._land(write)
        if failure is None:
            self.writes += 1
            self.last_write_at = self.world.clock.loop.time()
        return failure

    def write_all(self, writes: Sequence[Write]) -> list[Failure | None]:
        """`write` for each, where no fault is planted for any."""
        failures = list(map(self._land, writes))
        if landed := failures.count(None):
            self.writes += landed
            self.last_write_at = self.world.clock.loop.time()
        return failures

    def corrupt(self, write: Write) -> None:
        """Changes an entry behind the agent's back. It does not count as a write."""
        if not self.powered:
            raise BadInput(f"{self.name} is powered off and has no tables; power it on first")
        self.world.clock.sync()
        if failure := self._land(write):
            raise BadInput(f"the chip of {self.name} cannot hold that entry: {failure.detail}")

    def _land(self, write: Write) -> Failure | None:
        table, key, value = write
        entries = getattr(self.tables, table)
        old = entries.get(key)
        if failure := self.admission.admit(write, old):
            return failure
        if value == old:
            return None
        if value is None:
            del entries[key]
        else:
            entries[key] = value
        if table is Table.REACHABILITY:
            self.world.path_cache.forget()
            return None
        if table is Table.FABRIC_LINKS:
            self.links[key].refresh()
        elif table is Table.IDENTITY:
            self.identity = value
            self._identity_changed()
        if self.pipeline:
            self.pipeline.table_changed(table, key)
        return None

    def _identity_changed(self) -> None:
        self.world.path_cache.identify(self)
        for end in self.links:
            end.refresh()
            if end.far and end.far.chip.learner:
                end.far.chip.learner.relink(1 << end.far.index)
        if self.learner:
            self.learner.relink()
