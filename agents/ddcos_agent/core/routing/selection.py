"""The one rule by which every NCP ranks a prefix's candidate routes. Nothing here knows what is alive.

Candidates are put in tiers, best first. The best tier with a live next hop forwards, as ECMP. Results follow
from their inputs alone, so the order in which routes arrive cannot matter, and the agents of a process
share them.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from ddcos.base.cache import AgingCache
from ddcos.base.masks import members
from ddcos.sdk.fib import make_page
from ddcos.sdk.tables import Discard, Entry, FibPage, NextHop, Target, ToInterface
from ddcos_agent.core.paths import InheritedPath, Protocol, RoutePage, RoutePath

DISCARD = Discard()
_REMEMBERED_PAGES = 4
_FEW_RIVALS = 64


class Candidate(NamedTuple):
    path: RoutePath
    shared: bool
    """It belongs to another tenant."""


class Preference(NamedTuple):
    """Compared in this order; the lowest wins."""

    not_a_subnet: bool
    last_resort: bool
    confirmed: bool
    only_announced: bool
    shared: bool
    protocol: Protocol
    discards: bool
    local_preference: int = 0
    as_path_length: int = 0
    origin: int = 0
    med: int = 0


FENCE = Candidate(InheritedPath(Protocol.STATIC, None), shared=True)
"""Discards what is for a tenant that could otherwise be reached by way of a shared router."""


def preference(candidate: Candidate) -> Preference:
    path = candidate.path
    inherited, discards = isinstance(path, InheritedPath), path.next_hop is None
    routed = path.protocol is not Protocol.CONNECTED
    bgp = (-path.rank[0], *path.rank[1:]) if path.rank else ()
    return Preference(
        routed,
        inherited and discards,
        routed and not inherited,
        discards and path.protocol is Protocol.BGP,
        candidate.shared,
        path.protocol,
        discards,
        *bgp,
    )


class RouteChoice(Entry, frozen=True):
    """How some prefixes are forwarded, given what is alive. Routes with equal choices share a group."""

    tiers: tuple[tuple[NextHop, ...], ...]
    discards: bool = False
    """With no live next hop the prefix discards. Otherwise it gives way to a shorter one."""
    subnet: bool = False
    """Several ports claim one subnet. Its next hops have no address."""

    @property
    def next_hops(self) -> list[NextHop]:
        return [hop for tier in self.tiers for hop in tier]


@lru_cache(maxsize=1 << 14)
def entry_id(entry: RouteChoice | NextHop) -> int:
    """The key of a group or next hop. It follows from the content, so a restarted agent finds its own."""
    return int.from_bytes(hashlib.blake2b(msgspec.msgpack.encode(entry), digest_size=8).digest()) >> 1


def tiers(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    ranked = [list(tier) for _, tier in groupby(sorted(candidates, key=preference), preference)]
    best = ranked[0]
    beside = {hop for path, _ in best if isinstance(path, InheritedPath) for hop in path.beside}
    for tier in ranked[1:] if beside else ():
        best += (each for each in tier if each.path.next_hop in beside)
        tier[:] = (each for each in tier if each.path.next_hop not in beside)
    return [tier for tier in ranked if tier]


def _choose(candidates: frozenset[Candidate]) -> RouteChoice | Target:
    """A target where liveness plays no part."""
    ranked = tiers(candidates)
    subnet = ranked[0][0].path.protocol is Protocol.CONNECTED
    found: list[tuple[NextHop, ...]] = []
    seen: set[NextHop] = set()
    for tier in ranked[:1] if subnet else ranked:
        hops = {path.next_hop for path, _ in tier if path.next_hop}
        if not hops:
            return RouteChoice(tuple(found), discards=True) if found else DISCARD
        if hops - seen:
            found.append(tuple(sorted(hops - seen)))
            seen |= hops
    if subnet and len(seen) == 1:
        return ToInterface(found[0][0].vrf, found[0][0].system_port)
    return RouteChoice(tuple(found), subnet=subnet)


_choices = AgingCache(_choose, limit=1 << 15, fewest_new=256)
"""BGP's attributes and jobs' tenants make new candidates for ever."""


class PageSources(NamedTuple):
    """All that decides one page of one table."""

    own: frozenset[RoutePage]
    used: frozenset[RoutePage] = frozenset()
    """Of the tenants that this one uses."""
    users: frozenset[RoutePage] = frozenset()
    """Of those that use it. Their discard routes are their own affair."""
    fenced: int = 0
    barred: int = 0
    """The prefixes whose learned routes are ignored."""

    def candidates(self) -> Iterator[tuple[Candidate, int]]:
        for page in self.own:
            yield from ((Candidate(path, False), mask) for path, mask in page.paths)
        for page in self.used:
            yield from ((Candidate(path, True), mask) for path, mask in page.paths if path != FENCE.path)
        for page in self.users:
            yield from ((Candidate(path, True), mask) for path, mask in page.paths if path.next_hop)
        yield FENCE, self.fenced


class SelectedPage:
    """The choices for the prefixes of one page."""

    __slots__ = (
        "__weakref__",
        "_fixed",
        "_masks",
        "_pages",
        "choices",
        "count",
        "learned",
        "sources",
        "subnets",
    )

    def __init__(self, sources: PageSources) -> None:
        self.sources = sources
        self.learned = self.subnets = self.count = 0
        masks: defaultdict[Candidate, int] = defaultdict(int)
        for candidate, mask in sources.candidates():
            if candidate.path.protocol is Protocol.BGP:
                mask &= ~sources.barred
                self.learned |= mask
            elif candidate.path.protocol is Protocol.CONNECTED:
                self.subnets |= mask
            masks[candidate] |= mask
        self._fixed: defaultdict[Target, int] = defaultdict(int)
        choices: defaultdict[RouteChoice, int] = defaultdict(int)
        for candidates, mask in alike(masks):
            chosen = _choices[frozenset(candidates)]
            self.count += mask.bit_count()
            if isinstance(chosen, RouteChoice):
                choices[chosen] |= mask
            else:
                self._fixed[chosen] |= mask
        self.choices = tuple(sorted(choices, key=choices.__getitem__))
        self._masks = tuple(map(choices.__getitem__, self.choices))
        self._pages: dict[tuple[Target | None, ...], FibPage | None] = {}

    def page(self, targets: tuple[Target | None, ...]) -> FibPage | None:
        """Given the target of each of `choices`, or None for one that gives way."""
        if targets not in self._pages:
            masks = self._fixed.copy()
            for target, mask in zip(targets, self._masks, strict=True):
                if target is not None:
                    masks[target] |= mask
            if len(self._pages) >= _REMEMBERED_PAGES:
                self._pages.clear()
            self._pages[targets] = make_page(masks)
        return self._pages[targets]


_Classes = list[tuple[tuple[Candidate, ...], int]]


def alike(masks: dict[Candidate, int]) -> _Classes:
    """Sorts a page's prefixes by the candidates that they have."""
    seen = contested = 0
    for mask in masks.values():
        contested |= seen & mask
        seen |= mask
    if not contested:
        return [((each,), mask) for each, mask in masks.items() if mask]
    rivals = {each: mask & contested for each, mask in masks.items() if mask & contested}
    # Masks cost the rivals times the classes, which a peer that ranks each route apart would make quadratic.
    classes = _by_prefix(rivals) if len(rivals) > _FEW_RIVALS else _by_mask(rivals, contested)
    return classes + [((each,), mask & ~contested) for each, mask in masks.items() if mask & ~contested]


def _by_mask(rivals: dict[Candidate, int], contested: int) -> _Classes:
    classes: _Classes = [((), contested)]
    for candidate, mask in rivals.items():
        inside = [((*others, candidate), each & mask) for others, each in classes if each & mask]
        classes = inside + [(others, each & ~mask) for others, each in classes if each & ~mask]
    return classes


def _by_prefix(rivals: dict[Candidate, int]) -> _Classes:
    candidates: defaultdict[int, list[Candidate]] = defaultdict(list)
    for candidate, mask in rivals.items():
        for bit in members(mask):
            candidates[bit].append(candidate)
    classes: defaultdict[tuple[Candidate, ...], int] = defaultdict(int)
    for bit, some in candidates.items():
        classes[tuple(some)] |= 1 << bit
    return list(classes.items())


_selected: WeakValueDictionary[PageSources, SelectedPage] = WeakValueDictionary()


def select(sources: PageSources) -> SelectedPage:
    return _selected.get(sources) or _selected.setdefault(sources, SelectedPage(sources))
