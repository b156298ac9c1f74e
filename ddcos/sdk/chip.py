"""`Chip`: all that an agent may know of its hardware. Nothing above it names a back end."""

import enum
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import msgspec

from ddcos.base.errors import DdcosError
from ddcos.sdk.counters import Counters, Sensors
from ddcos.sdk.events import Event, Packet
from ddcos.sdk.tables import Tables, Write


class Capability(enum.StrEnum):
    PROGRAMMED_REACHABILITY = "programmed-reachability"
    """The reachability table can be written and read. Without it the chips learn it themselves."""
    LINK_MESSAGES = "link-messages"
    LIVE_BREAKOUT = "live-breakout"
    """A port's speed and breakout can change without a chip restart."""
    SENSORS = "sensors"
    ON_CHIP_THRESHOLD = "on-chip-threshold"
    """A class's `on_chip_bytes` takes effect. Without it the chip decides when a VOQ moves to HBM."""
    LOSSY_ROCE_COUNTER = "lossy-roce-counter"
    """RoCE packets in a lossy class are counted. Without it they raise no alarm."""


class Limits(msgspec.Struct, frozen=True):
    switch_ids: int
    system_ports: int = 0
    voqs: int = 0
    neighbors: int = 0
    routes: int = 0
    ecmp_groups: int = 0
    ecmp_members: int = 0
    """Of all groups together."""


class Description(msgspec.Struct, frozen=True):
    platform: str
    serial: str
    backend: str
    """For people to read."""
    host_cages: int
    fabric_links: int
    limits: Limits
    capabilities: frozenset[Capability]
    missing: tuple[str, ...] = ()
    """For people to read: what the chip has turned out to lack, and what follows. It may change."""
    chip: int = 1
    """Which of its box's chips this is. The serial is the box's."""


class Cause(enum.StrEnum):
    TABLE_FULL = "table-full"
    INVALID = "invalid"
    UNSUPPORTED = "unsupported"
    NEEDS_RESTART = "needs-restart"
    HARDWARE = "hardware"


class Failure(msgspec.Struct, frozen=True):
    """Why a write did not land. Part of a block may have landed all the same; read-back tells."""

    cause: Cause
    detail: str


class ChipUnavailable(DdcosError):
    """The chip cannot be reached. Any part of a call that raised this may have landed."""


class Chip(Protocol):
    """One agent's session with one chip. The chip keeps forwarding when the session ends."""

    async def describe(self) -> Description: ...

    async def read_back(self) -> Tables:
        """A snapshot of what is really programmed, the caller's to keep."""

    async def apply(self, writes: Sequence[Write]) -> Sequence[Failure | None]:
        """Carries out the writes in order, going on past failures, and gives each one's result."""

    async def counters(self) -> Counters: ...

    async def sensors(self) -> Sensors: ...

    async def events(self) -> Sequence[Event]:
        """Waits for events. A session's first batch reports every link and port, even if all are down."""

    async def send(self, packets: Sequence[Packet]) -> None:
        """Sends at best effort: a packet that cannot go is dropped and counted."""

    async def close(self) -> None: ...


@runtime_checkable
class Checking(Protocol):
    """A chip that refuses some well-formed entries, and can tell so before anything is written."""

    async def check(self, writes: Sequence[Write]) -> Sequence[Failure | None]:
        """What each write alone would meet, as far as that is known without making it."""
