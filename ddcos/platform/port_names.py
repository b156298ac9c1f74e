"""Between ports' names and numbers.

`eth3/2` is host cage 3, channel 2. `fab7` is a fabric cage. Where a cage has eight links, `fab7/1` and
`fab7/2` are its halves and `fab7.1` to `fab7.8` its links; elsewhere the cage is the link.

A box link counts a box's links from 0, along its front panel. A chip link counts those of one chip.
"""

import re
import sys
from collections.abc import Iterable
from functools import cache, lru_cache

from ddcos.base.masks import mask_of, members
from ddcos.base.wording import ranges

CAGE_LANES = 8
HALF_LANES = CAGE_LANES // 2

_FABRIC_PORT = re.compile(r"fab([1-9][0-9]{0,3})(?:/([12])|\.([1-8]))?")
_HOST_PORT = re.compile(r"eth([1-9][0-9]{0,3})(?:/([1-9]))?")
_NO_LINKS = range(0)
_REMEMBERED = 8192


@lru_cache(maxsize=1024)
def fabric_port_name(link: int) -> str:
    """Only where a cage is one link; `FabricLayout.name` serves every platform."""
    return f"fab{link + 1}"


@lru_cache(maxsize=4096)
def fabric_link(name: str) -> int | None:
    """The box link with this name. `fab7` is taken for a link, so ask the layout of what a user wrote."""
    match = _FABRIC_PORT.fullmatch(name)
    if not match or match[2]:
        return None
    return (int(match[1]) - 1) * CAGE_LANES + int(match[3]) - 1 if match[3] else int(match[1]) - 1


def is_fabric_port(name: str) -> bool:
    return bool(_FABRIC_PORT.fullmatch(name))


@lru_cache(maxsize=1024)
def host_lane(name: str) -> tuple[int, int] | None:
    """A host port's cage and channel. A port that is not broken out is channel 1."""
    match = _HOST_PORT.fullmatch(name)
    return (int(match[1]), int(match[2] or 1)) if match else None


class FabricLayout:
    """How every fabric cage of a box divides into links, and which chip has each. Chips count from 1."""

    def __init__(self, lanes: str) -> None:
        self.lanes = lanes
        """A digit for each lane of a cage: its chip."""
        self.links_per_cage = len(lanes)
        self.chips = len(set(lanes))
        self._per_chip = self.links_per_cage // self.chips
        self._places = [(int(chip), lanes[:lane].count(chip)) for lane, chip in enumerate(lanes)]
        self._lanes = {place: lane for lane, place in enumerate(self._places)}
        # A large fabric asks these millions of times, of the same few thousand names.
        self.name = lru_cache(maxsize=_REMEMBERED)(self._name)
        self.links = lru_cache(maxsize=_REMEMBERED)(self._links)
        self.on_chip = lru_cache(maxsize=_REMEMBERED)(self._on_chip)
        self.box_link = lru_cache(maxsize=_REMEMBERED)(self._box_link)

    def _name(self, link: int, width: int = 1) -> str:
        """A box link's name or, by its `width` in links, that of the half or the cage that holds it."""
        cage, lane = divmod(link, self.links_per_cage)
        whole = width == self.links_per_cage
        part = "" if whole else f".{lane + 1}" if width == 1 else f"/{lane // width + 1}"
        return sys.intern(f"fab{cage + 1}{part}")

    def cage(self, link: int) -> str:
        return self.name(link, self.links_per_cage)

    def link(self, name: str) -> int | None:
        """None for anything but one link's name."""
        links = self.links(name)
        return links[0] if len(links) == 1 else None

    def _links(self, port: str) -> range:
        """The box links of a cage, a half or a link. Empty for a name of a form that this box lacks."""
        match, per_cage = _FABRIC_PORT.fullmatch(port), self.links_per_cage
        if not match or (per_cage == 1 and (match[2] or match[3])):
            return _NO_LINKS
        width = HALF_LANES if match[2] else 1 if match[3] else per_cage
        first = (int(match[1]) - 1) * per_cage + (int(match[2] or match[3] or 1) - 1) * width
        return range(first, first + width)

    def _on_chip(self, link: int) -> tuple[int, int]:
        """A box link's chip, and its number there."""
        cage, lane = divmod(link, self.links_per_cage)
        chip, place = self._places[lane]
        return chip, cage * self._per_chip + place

    def _box_link(self, chip: int, link: int) -> int:
        cage, place = divmod(link, self._per_chip)
        return cage * self.links_per_cage + self._lanes[chip, place]

    def box_mask(self, chip: int, links: int) -> int:
        return links if self.chips == 1 else mask_of(self.box_link(chip, link) for link in members(links))

    def chip_link_name(self, chip: int, link: int) -> str:
        return self.name(self.box_link(chip, link))

    def shortest(self, links: Iterable[int]) -> list[str]:
        """The fewest names that stand for just these box links, in front-panel order."""
        names, width, left = [], self.links_per_cage, mask_of(links)
        while left:
            link = (left & -left).bit_length() - 1
            for size in (width, min(HALF_LANES, width), 1):
                whole = ((1 << size) - 1) << link
                if link % size == 0 and left & whole == whole:
                    break
            names.append(self.name(link, size))
            left ^= whole
        return names

    def text(self, links: int) -> str:
        """A mask of box links as selectors: `fab[1-6] fab7/1 fab7.[5-6]`."""
        return ranges(self.shortest(members(links)))

    def usage(self, cages: int) -> str:
        """The names that a box with so many cages has, for an error."""
        parts = ", or a part of one such as fab1/2 or fab1.8" if self.links_per_cage > 1 else ""
        return f"fab1 to fab{cages}{parts}"


fabric_layout = cache(FabricLayout)
