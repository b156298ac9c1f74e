"""The faults that can be planted in one box."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Grey:
    """A fabric chip that looks healthy and harms the cells that cross it."""

    drop: float = 0.0
    """The share of cells that vanish."""
    corrupt: float = 0.0
    """The share of cells that the next chip receives with a CRC error."""
    destination: int | None = None
    """Harms only cells for this switch id."""

    def harms(self, destination: int) -> bool:
        return self.destination is None or self.destination == destination


@dataclass(slots=True)
class BoxFaults:
    _grey_changed: Callable[[], None]
    _grey: Grey | None = None
    silent_loss: float = 0.0
    """The share of data cells that vanish in a fabric chip, which neither counts nor reports them."""
    fans: set[int] = field(default_factory=set)
    """Those that have failed, counted from 0."""
    power_supplies: set[int] = field(default_factory=set)
    _good_writes: int = 0
    _bad_writes: int = 0
    _writes_until_stop: int | None = None

    @property
    def grey(self) -> Grey | None:
        return self._grey

    @grey.setter
    def grey(self, grey: Grey | None) -> None:
        self._grey = grey
        self._grey_changed()

    @property
    def spoils_writes(self) -> bool:
        return bool(self._good_writes or self._bad_writes) or self._writes_until_stop is not None

    def fail_write(self, after: int = 0, count: int = 1) -> None:
        """Lets `after` writes land, then fails `count`. Half of a failed block lands all the same."""
        self._good_writes, self._bad_writes = after, count

    def stop_after(self, writes: int | None) -> None:
        """After so many more writes the chip stops answering, until `resume` or a new session."""
        self._writes_until_stop = writes

    def next_write_fails(self) -> bool:
        if self._good_writes:
            self._good_writes -= 1
        elif self._bad_writes:
            self._bad_writes -= 1
            return True
        return False

    def stops_now(self, writes_done: int) -> bool:
        """Asked before a batch with 0, and after each write with 1."""
        if self._writes_until_stop is None:
            return False
        self._writes_until_stop -= writes_done
        if self._writes_until_stop > 0:
            return False
        self._writes_until_stop = None
        return True
