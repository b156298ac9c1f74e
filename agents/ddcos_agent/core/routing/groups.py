"""Gives each choice its target in the chip, and keeps the next hops and groups that the targets need.

A choice with several candidates is a group, even while only one is in use. A lost next hop then changes the
group's members, and none of its routes.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ddcos.base.masks import SwitchSet, mask_of
from ddcos.sdk.chip import Limits
from ddcos.sdk.tables import FibKey, NextHop, NextHopGroup, Table, Target, ToGroup, ToInterface, ToNextHop
from ddcos_agent.core.programmer import Programmer
from ddcos_agent.core.routing.selection import DISCARD, RouteChoice, entry_id


@dataclass(slots=True)
class ChoiceUse:
    pages: set[FibKey] = field(default_factory=set)
    target: Target | None = None
    members: tuple[NextHop, ...] = ()


class NextHopGroups:
    def __init__(
        self,
        programmer: Programmer,
        limits: Limits,
        own: int,
        owner_of: Callable[[int], int],
        alive: Callable[[NextHop], bool],
    ) -> None:
        self._programmer = programmer
        self._limits = limits
        self._own = own
        self._owner_of = owner_of
        self._alive = alive
        self.uses: dict[RouteChoice, ChoiceUse] = {}
        self._by_owner: dict[int, set[RouteChoice]] = {}
        self._next_hops: Counter[NextHop] = Counter()
        self._booked: dict[int, int] = {}
        """Each group's id, with the most members that it can have."""
        self._room: list[int] | None = None
        self.ungrouped: set[RouteChoice] = set()
        """Those that the chip has no group for. Each uses one next hop."""
        self.owners: SwitchSet = 0
        """The NCPs whose life decides some choice."""

    def hold(self, choice: RouteChoice, page: FibKey) -> None:
        use = self.uses.get(choice)
        if use is None:
            use = self.uses[choice] = ChoiceUse()
            owners = {self._owner_of(hop.system_port) for hop in choice.next_hops}
            for owner in owners:
                self._by_owner.setdefault(owner, set()).add(choice)
            self.owners |= mask_of(owners)
            self._resolve(choice, use)
        use.pages.add(page)

    def release(self, choice: RouteChoice, page: FibKey) -> None:
        use = self.uses[choice]
        use.pages.remove(page)
        if use.pages:
            return
        del self.uses[choice]
        for owner in {self._owner_of(hop.system_port) for hop in choice.next_hops}:
            self._by_owner[owner].remove(choice)
            if not self._by_owner[owner]:
                del self._by_owner[owner]
                self.owners &= ~(1 << owner)
        self.ungrouped.discard(choice)
        self._program(choice, use, None, ())

    def begin_round(self) -> None:
        """What earlier rounds removed has left the chip by now."""
        self._room = None

    def review(self, owner: int) -> Iterator[FibKey]:
        """After a change in what is alive at an NCP. Gives the pages to write again."""
        return self._review(list(self._by_owner.get(owner, ())))

    def regroup(self) -> Iterator[FibKey]:
        return self._review(list(self.ungrouped))

    def _review(self, choices: list[RouteChoice]) -> Iterator[FibKey]:
        for choice in sorted(choices, key=entry_id):
            use = self.uses[choice]
            old = use.target
            self._resolve(choice, use)
            if use.target != old:
                yield from use.pages

    def _resolve(self, choice: RouteChoice, use: ChoiceUse) -> None:
        live = next(filter(None, (tuple(filter(self._alive, tier)) for tier in choice.tiers)), ())
        self.ungrouped.discard(choice)
        if choice.subnet:
            hop = (live or choice.tiers[0])[0]
            use.target = ToInterface(hop.vrf, hop.system_port)
        elif not live:
            self._program(choice, use, DISCARD if choice.discards else None, ())
        elif len(choice.next_hops) > 1 and self._book(choice):
            self._program(choice, use, ToGroup(entry_id(choice)), live)
        else:
            # An own port comes first, since its traffic must pass the source check.
            hop = min(live, key=lambda each: self._owner_of(each.system_port) != self._own)
            self._program(choice, use, ToNextHop(entry_id(hop)), (hop,))

    def _book(self, choice: RouteChoice) -> bool:
        """A group that the chip has keeps its place, also through a restart."""
        group, width = entry_id(choice), max(map(len, choice.tiers))
        if group in self._booked:
            return True
        in_chip = self._programmer.tables.next_hop_groups
        if self._room is None:
            widths = {each: len(entry.members) for each, entry in in_chip.items()} | self._booked
            self._room = [
                self._limits.ecmp_groups - len(widths),
                self._limits.ecmp_members - sum(widths.values()),
            ]
        if group not in in_chip:
            if self._room[0] < 1 or self._room[1] < width:
                self.ungrouped.add(choice)
                return False
            self._room = [self._room[0] - 1, self._room[1] - width]
        self._booked[group] = width
        return True

    def _program(
        self, choice: RouteChoice, use: ChoiceUse, target: Target | None, members: tuple[NextHop, ...]
    ) -> None:
        programmer = self._programmer
        if (target, members) == (use.target, use.members):
            return
        for hop in members:
            self._next_hops[hop] += 1
            programmer.set(Table.NEXT_HOPS, entry_id(hop), hop)
        for hop in use.members:
            self._next_hops[hop] -= 1
            if not self._next_hops[hop]:
                del self._next_hops[hop]
                programmer.set(Table.NEXT_HOPS, entry_id(hop), None)
        if isinstance(target, ToGroup):
            programmer.set(Table.NEXT_HOP_GROUPS, target.id, NextHopGroup(tuple(map(entry_id, members))))
        elif isinstance(use.target, ToGroup):
            del self._booked[use.target.id]
            programmer.set(Table.NEXT_HOP_GROUPS, use.target.id, None)
        use.target, use.members = target, members
