"""The RIB: every NCP's candidate routes go in, page by page, and the pages of the FIB that change come out.

`selection` ranks a page's candidates, `sharing` says which tenants' routes it takes, and `groups` turns the
result into targets by what is alive. Only pages that a change touches are looked at again.
"""

from collections import Counter
from collections.abc import Iterable

from ddcos.base.masks import lowest, members
from ddcos.sdk.fib import locate, page_bits, whole_page
from ddcos.sdk.tables import FibKey, Table
from ddcos_agent.core.paths import RoutePage
from ddcos_agent.core.programmer import Programmer
from ddcos_agent.core.routing.groups import NextHopGroups
from ddcos_agent.core.routing.selection import PageSources, SelectedPage, select
from ddcos_agent.core.routing.sharing import SharedServices

CONFIGURED_SHARE = 1 / 32
"""So much of the chip's routes is kept free of learned ones, so that a peer cannot crowd out a new subnet."""

_NONE: frozenset[RoutePage] = frozenset()
_EMPTY = select(PageSources(_NONE))


class Rib:
    def __init__(
        self, programmer: Programmer, groups: NextHopGroups, sharing: SharedServices, route_limit: int
    ) -> None:
        self._programmer = programmer
        self._groups = groups
        self._sharing = sharing
        self._room = route_limit - int(route_limit * CONFIGURED_SHARE)
        self._pages: dict[tuple[object, ...], frozenset[RoutePage]] = {}
        """By `RoutePage.place`."""
        self.selected: dict[FibKey, SelectedPage] = {}
        self._subnet_lengths: dict[tuple[str, int], Counter[int]] = {}
        self._longest_learned: Counter[int] = Counter()
        """By address size. It never falls."""
        self._dirty: set[FibKey] = set()
        self._retargeted: set[FibKey] = set()
        self.crowded: set[FibKey] = set()
        """The pages with learned routes that the chip has no room for."""

    def update(self, gone: Iterable[RoutePage], added: Iterable[RoutePage]) -> None:
        pages, dirty, sharing = self._pages, self._dirty, self._sharing
        for page in added:
            pages[page.place] = pages.get(page.place, _NONE) | {page}
            dirty.add(page.key)
            if page.next_hops:
                sharing.count_router(page.key.vrf, 1)
        for page in gone:
            if rest := pages.pop(page.place, _NONE) - {page}:
                pages[page.place] = rest
            dirty.add(page.key)
            if page.next_hops:
                sharing.count_router(page.key.vrf, -1)

    def review(self, owner: int) -> None:
        """Something has come alive at this NCP, or died."""
        self._retargeted.update(self._groups.review(owner))

    def retry(self) -> None:
        """Room may have come free."""
        self._retargeted.update(self._groups.regroup())
        if self._room > 0:
            self._dirty |= self.crowded

    @property
    def pending(self) -> bool:
        return bool(self._dirty or self._retargeted or self._sharing.stale)

    def process(self) -> None:
        self._spread()
        while self._dirty:
            # Shorter prefixes come first, since their subnets bar learned routes from the longer.
            keys, self._dirty = sorted(self._dirty), set()
            for key in keys:
                self._select(key)
        uses, write = self._groups.uses, self._programmer.set
        for key in sorted(self._retargeted):
            selected = self.selected.get(key, _EMPTY)
            write(Table.FIB, key, selected.page(tuple([uses[choice].target for choice in selected.choices])))
        self._retargeted = set()

    def _spread(self) -> None:
        """Marks the other tables' pages that a change reaches."""
        sharing, dirty = self._sharing, self._dirty
        changed = sharing.refresh() if sharing.stale else {}
        touched = [(key, sharing.readers.get(key.vrf, ())) for key in dirty] if sharing.readers else []
        if changed:
            touched += ((key, list(changed[key.vrf])) for key in self.selected if key.vrf in changed)
        dirty.update(FibKey(table, *key[1:]) for key, tables in touched for table in tables)

    def _select(self, key: FibKey) -> None:
        place = key[1:]
        pages = self._pages.get(place, _NONE)
        old, new = self.selected.get(key, _EMPTY), select(self._sharing.sources(key.vrf, pages))
        if len(new.sources.own) == len(pages) > 0:
            self._pages[place] = new.sources.own  # the agents of a process then hold one copy
        self.crowded.discard(key)
        if new.learned:
            new = self._admit(key, old, new)
        if new is old:
            return
        self._room -= new.count - old.count
        for choice in new.choices:
            self._groups.hold(choice, key)
        kept = set(new.choices)
        for choice in old.choices:
            if choice not in kept:
                self._groups.release(choice, key)
        if new is _EMPTY:
            del self.selected[key]
        else:
            self.selected[key] = new
        self._retargeted.add(key)
        if new.subnets != old.subnets:
            self._subnets_changed(key, bool(new.subnets) - bool(old.subnets))

    def _admit(self, key: FibKey, old: SelectedPage, new: SelectedPage) -> SelectedPage:
        if key.length > self._longest_learned[key.address_bits]:
            self._longest_learned[key.address_bits] = key.length
        if barred := self.inside_subnets(key) & new.learned:
            new = select(new.sources._replace(barred=barred))
        if new.count - old.count > max(self._room, 0) and (added := new.learned & ~old.learned):
            self.crowded.add(key)
            without = select(new.sources._replace(barred=barred | added))
            fitting = lowest(added, max(self._room - without.count + old.count, 0))
            new = select(new.sources._replace(barred=barred | added ^ fitting))
        return new

    def inside_subnets(self, key: FibKey) -> int:
        """The prefixes of a page that would take some of a subnet's hosts."""
        inside, within = 0, page_bits(key.length)
        for length in self._subnet_lengths.get(key[:2], ()):
            shift = key.length - length
            if shift <= 0:
                continue
            above, first = locate(key.vrf, key.address_bits, length, key.page << within >> shift)
            subnets = self.selected.get(above, _EMPTY).subnets >> first
            if shift >= within:
                inside |= whole_page(key) if subnets & 1 else 0
                continue
            for subnet in members(subnets % (1 << (1 << within - shift))):
                inside |= (1 << (1 << shift)) - 1 << (subnet << shift)
        return inside

    def _subnets_changed(self, key: FibKey, more_pages: int) -> None:
        lengths = self._subnet_lengths.pop(key[:2], Counter())
        lengths[key.length] += more_pages
        if lengths := +lengths:
            self._subnet_lengths[key[:2]] = lengths
        if self._longest_learned[key.address_bits] > key.length:
            self._dirty.update(
                other
                for other, selected in self.selected.items()
                if other.length > key.length
                and other[:2] == key[:2]
                and (selected.learned or selected.sources.barred)
            )
