"""What the site calls its boxes, and where they stand. The slot stays the key; these are for people."""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Nameplate(NamedTuple):
    hostname: str | None = None
    rack: str | None = None
    rack_unit: int | None = None
    management_address: str | None = None

    @property
    def location(self) -> str | None:
        """Such as `rack r101, U40`."""
        parts = (self.rack and f"rack {self.rack}", self.rack_unit and f"U{self.rack_unit}")
        return ", ".join(part for part in parts if part) or None


class Nameplates:
    """By slot. A box that the intent says nothing about has a blank one."""

    def __init__(self, plates: Mapping[str, Nameplate] | None = None) -> None:
        self._plates = dict(plates or {})
        self.hostnames = {slot: plate.hostname for slot, plate in self._plates.items() if plate.hostname}
        self._slots = {name.lower(): slot for slot, name in self.hostnames.items()}
        short = Counter(name.partition(".")[0] for name in self._slots)
        for name, slot in list(self._slots.items()):
            if short[label := name.partition(".")[0]] == 1:
                self._slots[label] = slot

    def __getitem__(self, slot: str) -> Nameplate:
        return self._plates.get(slot, Nameplate())

    def __iter__(self) -> Iterator[str]:
        return iter(self._plates)

    def hostname(self, slot: str) -> str:
        """A box with no host name of its own goes by its slot."""
        return self.hostnames.get(slot, slot)

    def slot(self, name: str) -> str:
        """The slot of a host name, with or without its domain. Any other name is returned in lower case."""
        name = name.strip().lower()
        return self._slots.get(name.removesuffix("."), name)

    def closest(self, name: str) -> str | None:
        """The host name that a mistyped one may stand for."""
        close = difflib.get_close_matches(name[:100].strip().lower(), self._slots, n=1, cutoff=0.75)
        return self.hostname(self._slots[close[0]]) if close else None
