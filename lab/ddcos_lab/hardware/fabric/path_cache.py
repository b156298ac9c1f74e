"""Where a control cell arrives whichever links chance picks, so that it need not be followed hop by hop.

It is worked out from the same tables and cables that `cells.follow` reads, and forgotten when any changes.
"""

from collections import defaultdict
from typing import TYPE_CHECKING

from ddcos_lab.hardware.fabric.cells import MAX_LINKS_CROSSED, usable_links

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip
    from ddcos_lab.hardware.fabric.links import LinkEnd

QUIET_CELLS = 2048
"""So many cells are followed after each change: they cost about what working it all out again does."""


class PathCache:
    def __init__(self) -> None:
        self._followed = 0
        self._from_ncp: dict[VirtualChip, int] = {}
        self._onward: dict[tuple[VirtualChip, int], int] = {}
        self._ncps: dict[int, VirtualChip | None] = {}
        """By switch id; None where two chips have it."""
        self._ids: dict[VirtualChip, int] = {}
        self._holders: defaultdict[int, set[VirtualChip]] = defaultdict(set)
        """Of each switch id, kept as identities are written."""
        self.suspects: set[LinkEnd] = set()
        """Every end whose link has such a fault is among these."""
        self._lossless: bool | None = None

    def lossless(self) -> bool:
        """Whether no chip, and no link in service, has a fault that takes single cells."""
        if self._lossless is None:
            self.suspects = {end for end in self.suspects if end.worst_ber or end.cable.silent_loss}
            self._lossless = not (
                any(end.chip.in_service >> end.index & 1 for end in self.suspects)
                or any(chip.faults.grey or chip.faults.silent_loss for chip in self._ids)
            )
        return self._lossless

    def identify(self, chip: "VirtualChip") -> None:
        if chip in self._ids:
            self._holders[self._ids.pop(chip)].remove(chip)
        if chip.identity:
            self._ids[chip] = chip.identity.switch_id
            self._holders[chip.identity.switch_id].add(chip)

    def forget(self) -> None:
        if self._from_ncp:
            self._from_ncp, self._onward, self._ncps = {}, {}, {}
        self._followed, self._lossless = 0, None

    def arrival(self, source: "VirtualChip", destination: int) -> "VirtualChip | None":
        """None says nothing: the cell must be followed. A chip that learns has learned the destination."""
        if source.learner:
            # What chips have learned leads there, unless a fault takes single cells on the way.
            if not source.world.lossless:
                return None
            holder, *twins = self._holders[destination]
            return None if twins or not holder.ncp else holder
        reached = self._from_ncp.get(source)
        if reached is None:
            self._followed += 1
            if self._followed <= QUIET_CELLS:
                return None
            reached = self._from_ncp[source] = self._reached(source, MAX_LINKS_CROSSED)
        return self._ncps[destination] if reached >> destination & 1 else None

    def _reached(self, chip: "VirtualChip", links_left: int) -> int:
        """A mask of the switch ids to which every way from this chip is sound and short enough."""
        sprays: dict[int, int] = {}
        for destination, links in chip.tables.reachability.items():
            sprays[links] = sprays.get(links, 0) | 1 << destination
        reached = 0
        for destinations in sprays.values():
            if usable := usable_links(chip, destinations.bit_length() - 1):
                for link in usable:
                    end = chip.links[link]
                    sound = end.carrier and not (end.mute or end.cable.ber or end.tx_ber)
                    destinations &= self._beyond(end.far.chip, links_left - 1) if sound and end.far else 0
                reached |= destinations
        return reached

    def _beyond(self, chip: "VirtualChip", links_left: int) -> int:
        if chip.ncp:
            if chip.identity is None:
                return 0
            switch_id = chip.identity.switch_id
            self._ncps[switch_id] = chip if self._ncps.get(switch_id, chip) is chip else None
            return 1 << switch_id
        if chip.faults.grey or not links_left:
            return 0
        if (chip, links_left) not in self._onward:
            self._onward[chip, links_left] = self._reached(chip, links_left)
        return self._onward[chip, links_left]
