"""Reachability as real chips learn it: up, then down, over the links that are in service.

It is worked out when asked for. A change forgets only what was worked out from it: whatever is known
rests on things that are known, so forgetting can stop wherever it meets something already forgotten.
"""

from typing import TYPE_CHECKING

from ddcos.base.masks import members
from ddcos.platform.ids import Role
from ddcos.sdk.tables import LinkSet

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip

_TIER = {Role.NCP: 0, Role.NCF: 1, Role.SPINE: 2}
_DOWN, _UP = 0, 1


class Learner:
    """Sets of destinations are bit masks of switch ids."""

    def __init__(self, chip: "VirtualChip") -> None:
        self._chip = chip
        self._sides: tuple[_Side, _Side] = {}, {}
        self._changed: LinkSet = -1
        """The links of which `_sides` is out of date."""
        self._below: int | None = None
        self._reached: int | None = None
        self._ways: dict[int, LinkSet] | None = None
        """Destinations that are offered together, and the links over which they are."""
        self._links: dict[int, LinkSet] = {}

    def links_to(self, destination: int) -> LinkSet:
        links = self._links.get(destination)
        if links is None:
            bit = 1 << destination
            links = self._links[destination] = sum(
                own for each, own in self._all_ways().items() if each & bit
            )
        return links

    def table(self) -> dict[int, LinkSet]:
        table: dict[int, LinkSet] = {}
        for destinations, links in self._all_ways().items():
            for ncp in members(destinations):
                table[ncp] = table.get(ncp, 0) | links
        return dict(sorted(table.items()))

    def below(self) -> int:
        if self._below is None:
            identity = self._chip.identity
            found = 1 << identity.switch_id if identity and identity.role is Role.NCP else 0
            for far in self._peers()[_DOWN]:
                found |= far.below()
            self._below = found
        return self._below

    def reached(self) -> int:
        if self._reached is None:
            found = self.below()
            for far in self._peers()[_UP]:
                found |= far.reached()
            self._reached = found
        return self._reached

    def relink(self, links: LinkSet = -1) -> None:
        """These links have entered or left service, or a chip on them has another identity."""
        if not self._changed:
            self._forget()
        self._changed |= links

    def _forget(self) -> None:
        if self._below is not None:
            self._below = None
            self._forget_reached()
            for far in self._peers()[_UP]:
                far._forget()

    def _forget_reached(self) -> None:
        if self._reached is not None:
            self._reached = self._ways = None
            self._links.clear()
            for far in self._peers()[_DOWN]:
                if far._reached is not None:
                    far._forget_reached()

    def _all_ways(self) -> dict[int, LinkSet]:
        if self._ways is None:
            beyond, (down, up) = self.reached() & ~self.below(), self._peers()
            ways: dict[int, LinkSet] = {}
            self._ways = ways
            for far, links in down.items():
                ways[far.below()] = ways.get(far.below(), 0) | links
            for far, links in up.items():
                offered = far.reached() & beyond
                ways[offered] = ways.get(offered, 0) | links
        return self._ways

    def _peers(self) -> "tuple[_Side, _Side]":
        if self._changed:
            chip, changed, self._changed = self._chip, self._changed, 0
            for side in self._sides:
                for peer in [peer for peer, links in side.items() if links & changed]:
                    side[peer] &= ~changed
                    if not side[peer]:
                        del side[peer]
            for link in members(chip.in_service & changed):
                end = chip.links[link].far
                if end and chip.identity and end.chip.identity and (far := end.chip.learner):
                    step = _TIER[end.chip.identity.role] - _TIER[chip.identity.role]
                    if step in (-1, 1):
                        side = self._sides[_UP if step == 1 else _DOWN]
                        side[far] = side.get(far, 0) | 1 << link
        return self._sides


_Side = dict[Learner, LinkSet]
