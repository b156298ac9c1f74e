"""What the site calls its boxes, and where they stand. The slot stays the key; these are for people."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ddcos.base.hostnames import Hostnames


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
        self.hostnames = Hostnames(
            {slot: plate.hostname for slot, plate in self._plates.items() if plate.hostname},
            {slot: plate.location for slot, plate in self._plates.items() if plate.location},
        )

    def __getitem__(self, slot: str) -> Nameplate:
        return self._plates.get(slot, Nameplate())

    def __iter__(self) -> Iterator[str]:
        return iter(self._plates)
