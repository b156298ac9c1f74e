"""What all the hardware of one rack shares: time, chance, the rate scale and the count of frames."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ddcos_lab.hardware.clock import Clock
from ddcos_lab.hardware.fabric.path_cache import PathCache

if TYPE_CHECKING:
    from ddcos_lab.hardware.fabric.links import LinkEnd
    from ddcos_lab.hardware.hosts.wire import HostCable
    from ddcos_lab.hardware.optics import FadingLaser

MessageKind = Literal["link", "inband", "credit"]
Interference = Callable[[MessageKind, str, str], Sequence[float]]
"""Given a message's kind and its two boxes, the delay of each copy that arrives: none loses it."""

_SLOWEST_WATCHDOG_SCALE = 1e-3


class FrameCounts(NamedTuple):
    """Frames that chips took from hosts and agents, and what became of them."""

    frames_in: int
    frames_out: int
    queued: int
    dropped: dict[str, int]

    @property
    def balanced(self) -> bool:
        return self.frames_in == self.frames_out + self.queued + sum(self.dropped.values())


class RackContext:
    def __init__(self, clock: Clock, seed: int, rate_scale: float, learning: bool) -> None:
        self.clock = clock
        self.random = random.Random(seed)
        self.stretch = 1 / rate_scale
        """What every hardware delay is multiplied by."""
        self.learning = learning
        self.path_cache = PathCache()
        self.interference: Interference | None = None
        self.messages: Counter[str] = Counter()
        self.mishaps: Counter[str] = Counter()
        self.pending = 0
        """Delayed messages, unread batches of events and announcements: what keeps the rack from idling."""
        self.carrier_losses = 0
        self.changes = 0
        """How often hands have touched the hardware."""
        self.spoiled = False
        """Whether a fault that takes single cells was ever planted."""
        self.lasers: dict[LinkEnd | HostCable, FadingLaser] = {}
        self.frames_in = 0
        self.frames_out = 0
        self.frames_in_fabric = 0
        self.dropped: Counter[str] = Counter()

    def lost_db(self, sender: "LinkEnd | HostCable") -> float:
        return laser.lost_db if (laser := self.lasers.get(sender)) else 0.0

    @property
    def lossless(self) -> bool:
        return not self.spoiled or self.path_cache.lossless()

    def spoil(self) -> None:
        self.spoiled = True
        self.path_cache.forget()

    def byte_s(self, speed_gbps: float) -> float:
        return 8e-9 / speed_gbps * self.stretch

    def watchdog_s(self, milliseconds: int) -> float:
        """Watchdogs keep wall time, until ports are so slow that ordinary waits would trip them."""
        return milliseconds / 1000 * max(1.0, self.stretch * _SLOWEST_WATCHDOG_SCALE)

    def hold(self, delay_s: float, action: Callable[..., None], *arguments: Any) -> None:
        """Runs an action later; the rack is not idle until then."""
        self.pending += 1
        self.clock.after(delay_s, self._release, action, arguments)

    def _release(self, action: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        self.pending -= 1
        action(*arguments)
