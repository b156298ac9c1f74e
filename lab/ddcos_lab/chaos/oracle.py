"""What every chip's reachability table must be, worked out from the true cabling.

It sees the whole fabric at once and shares no code with the agents, so it can judge them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Set
from fractions import Fraction
from typing import NamedTuple

from ddcos.platform.ids import Role


class ChipSlot(NamedTuple):
    """A chip, by its box's slot."""

    role: Role
    group: int
    number: int
    chip: int = 1


End = tuple[ChipSlot, int]
Cable = tuple[End, End]
"""The end nearer the hosts comes first."""

SprayTables = dict[ChipSlot, dict[ChipSlot, frozenset[int]]]
"""Box, to destination NCP, to links."""

_Bundles = dict[ChipSlot, dict[ChipSlot, list[int]]]
"""Box, to peer, to the box's own links to that peer, lowest first."""


def _bundles(cables: Iterable[Cable]) -> _Bundles:
    bundles: _Bundles = defaultdict(dict)
    for (lower, lower_link), (upper, upper_link) in sorted(cables):
        bundles[lower].setdefault(upper, []).append(lower_link)
        bundles[upper].setdefault(lower, []).append(upper_link)
    for peers in bundles.values():
        for links in peers.values():
            links.sort()
    return bundles


class Oracle:
    def __init__(self, planned: Iterable[Cable]) -> None:
        self._planned = _bundles(planned)
        self._sides = {
            (box, role): {peer: i for i, peer in enumerate(sorted(p for p in peers if p.role is role))}
            for box, peers in self._planned.items()
            for role in Role
        }

    def tables(self, in_service: Set[Cable], balanced: bool = True) -> SprayTables:
        """Chips that learn by themselves do not balance: they spray over every link that leads there."""
        working = _bundles(in_service)
        boxes = {role: [box for box in self._planned if box.role is role] for role in Role}
        tables: SprayTables = {box: {} for box in self._planned}
        for destination in boxes[Role.NCP]:
            # A path goes up and then down, so the tiers are settled in the opposite order.
            shares = {destination: Fraction(1)}
            home = [ncf for ncf in boxes[Role.NCF] if ncf.group == destination.group]
            away = [ncf for ncf in boxes[Role.NCF] if ncf.group != destination.group]
            senders = [ncp for ncp in boxes[Role.NCP] if ncp != destination]
            for box in (*home, *boxes[Role.SPINE], *away, *senders):
                onward = [peer for peer in self._planned[box] if _leads(box, peer, destination)]
                preferred: list[int] = []
                usable: list[int] = []
                for peer in onward:
                    if peer in shares:
                        links = working[box].get(peer, [])
                        usable += links
                        preferred += links[: self._grant(peer, box, shares[peer])] if balanced else links
                if usable:
                    tables[box][destination] = frozenset(preferred or usable)
                    planned = sum(len(self._planned[box][peer]) for peer in onward)
                    shares[box] = Fraction(len(preferred), planned)
        return tables

    def _grant(self, grantor: ChipSlot, peer: ChipSlot, share: Fraction) -> int:
        parallel = len(self._planned[grantor][peer])
        if share == 1:
            return parallel
        side = self._sides[grantor, peer.role]
        each, spare = divmod(math.ceil(share * len(side) * parallel), len(side))
        offset = math.floor(len(side) * (Fraction(618, 1000) * (grantor.number - 1) % 1))
        return each + ((side[peer] + offset) % len(side) < spare)


def _leads(box: ChipSlot, peer: ChipSlot, destination: ChipSlot) -> bool:
    """Whether a cell for `destination` may step from `box` to `peer`."""
    if box.role is Role.NCP:
        return True
    if box.role is Role.SPINE:
        return peer.group == destination.group
    return peer == destination if box.group == destination.group else peer.role is Role.SPINE
