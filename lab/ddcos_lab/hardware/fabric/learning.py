"""Reachability as real chips learn it: up, then down, over the links that are in service.

It is worked out when asked for. A change forgets only what was worked out from it: whatever is known
rests on things that are known, so forgetting can stop wherever it meets something already forgotten.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ddcos.platform.ids import Role
from ddcos.sdk.tables import LinkSet
from ddcos_lab.hardware.fabric.links import members

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip

_TIER = {Role.NCP: 0, Role.NCF: 1, Role.SPINE: 2}
_UP, _DOWN = 1, -1


class Learner:
    """Sets of destinations are bit masks of switch ids."""

    def __init__(self, chip: "VirtualChip") -> None:
        self._chip = chip
        self._below: int | None = None
        self._reached: int | None = None
        self._links: dict[int, LinkSet] = {}

    def links_to(self, destination: int) -> LinkSet:
        links = self._links.get(destination)
        if links is None:
            if not self.reached() >> destination & 1:
                links = 0
            elif self.below() >> destination & 1:
                links = sum(bit for bit, far in self._side(_DOWN) if far.below() >> destination & 1)
            else:
                links = sum(bit for bit, far in self._side(_UP) if far.reached() >> destination & 1)
            self._links[destination] = links
        return links

    def table(self) -> dict[int, LinkSet]:
        return {ncp: links for ncp in members(self.reached()) if (links := self.links_to(ncp))}

    def below(self) -> int:
        if self._below is None:
            identity = self._chip.identity
            found = 1 << identity.switch_id if identity and identity.role is Role.NCP else 0
            for _, far in self._side(_DOWN):
                found |= far.below()
            self._below = found
        return self._below

    def reached(self) -> int:
        if self._reached is None:
            found = self.below()
            for _, far in self._side(_UP):
                found |= far.reached()
            self._reached = found
        return self._reached

    def forget(self) -> None:
        if self._below is not None:
            self._below = None
            self._forget_reached()
            for _, far in self._side(_UP):
                far.forget()

    def _forget_reached(self) -> None:
        if self._reached is not None:
            self._reached = None
            self._links.clear()
            for _, far in self._side(_DOWN):
                far._forget_reached()

    def _side(self, direction: int) -> Iterator[tuple[LinkSet, "Learner"]]:
        chip = self._chip
        if chip.identity is None:
            return
        tier = _TIER[chip.identity.role] + direction
        for link in members(chip.in_service):
            far = chip.links[link].far
            if far and far.chip.identity and far.chip.learner and _TIER[far.chip.identity.role] == tier:
                yield 1 << link, far.chip.learner
