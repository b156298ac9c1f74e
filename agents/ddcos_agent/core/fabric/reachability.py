"""Which links lead to which NCP, and what to tell each peer. Knows nothing of chips, clocks or sockets.

A path goes up, then down. An NCP announces itself. An NCF announces downward all that it reaches, and upward
its own pod's NCPs. A spine never announces a pod's NCPs to that pod. A box writes its table before it sends
its adverts, and repeats them in every keepalive.

Input balancing keeps a half-failed plane from attracting a full share. A box's share of a destination is its
preferred links towards it ÷ its planned ones, and it grants each peer links in that proportion (`grant`).
The peer prefers so many of its lowest working links. The rest are last resorts, which are programmed only
when no preferred link is left, so balancing never loses a path. Links that are being drained come last.

Destinations that share all their links are handled as one class, so the work follows the number of faults
and not the number of NCPs.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from ddcos.base.masks import SwitchSet, lowest, members
from ddcos.fabric.plan.balancing import grant
from ddcos.platform.ids import Role
from ddcos.sdk.tables import LinkSet, Table
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.fabric.adjacency import Adjacencies, Adjacency
from ddcos_agent.core.fabric.adverts import LEAVING, Advert, make_advert
from ddcos_agent.core.fabric.links import Links
from ddcos_agent.core.programmer import Programmer

GAIN_INTERVAL_S = 1.0
GAIN_DELAY_S = 0.01
"""Links come up in crowds, and the first of a crowd should not use up the second's gain alone."""
RECOVERY_S = 3.0
"""How long a restarted agent waits for its peers' adverts before it trusts its own guesses."""

Paths = tuple[LinkSet, LinkSet, LinkSet]
"""Preferred links, all working links, and links that are being drained somewhere on the way."""

Classes = list[tuple[SwitchSet, Paths]]


def classify(offers: Mapping[SwitchSet, Paths]) -> Classes:
    """Splits overlapping sets of destinations into disjoint ones, each with the union of its paths."""
    classes: Classes = []
    covered = 0
    for destinations, paths in offers.items():
        if destinations & covered:
            for position in range(len(classes)):
                known, old = classes[position]
                if shared := known & destinations:
                    classes[position] = (shared, (old[0] | paths[0], old[1] | paths[1], old[2] | paths[2]))
                    if shared != known:
                        classes.append((known ^ shared, old))
        if new := destinations & ~covered:
            classes.append((new, paths))
            covered |= new
    return classes


def _alike(peers: list[Adjacency]) -> Iterator[tuple[Advert | None, SwitchSet, LinkSet, int]]:
    """Runs of peers that have one link each and say the same, as one: with its links, and how many."""
    said: Advert | None = None
    behind = joined = count = 0
    for peer in peers:
        _, links, _, _, hears, _ = peer.bundle
        if links & links - 1:
            yield peer.advert, hears, links, 1
        elif peer.advert is said and hears == behind:
            joined, count = joined | links, count + 1
        else:
            if count:
                yield said, behind, joined, count
            said, behind, joined, count = peer.advert, hears, links, 1
    yield said, behind, joined, count


class Advertiser(Protocol):
    def adverts(self, classes: Classes) -> Iterable[tuple[Adjacency, Advert]]: ...


class Origin:
    """An NCP advertises itself, over every link."""

    def __init__(self, config: BoxConfig, peers: list[Adjacency]) -> None:
        widest = max((peer.bundle.links.bit_count() for peer in peers), default=0)
        advert = make_advert({widest: 1 << config.switch_id})
        self._unsaid = [(peer, advert) for peer in peers]

    def adverts(self, classes: Classes) -> Iterable[tuple[Adjacency, Advert]]:
        unsaid, self._unsaid = self._unsaid, []
        return unsaid


class Transit:
    """An NCF or a spine advertises what it reaches, and grants no more input than it has output."""

    def __init__(self, config: BoxConfig, peers: list[Adjacency]) -> None:
        self._number = config.slot.number - 1
        self._peers = peers
        above = sum(peer.bundle.above for peer in peers)
        self._side_sizes = {True: above, False: len(peers) - above}
        towards: dict[SwitchSet, int] = {}
        for bundle in (peer.bundle for peer in peers):
            towards[bundle.hears] = towards.get(bundle.hears, 0) + bundle.links.bit_count()
        self._planned: dict[int, SwitchSet] = {}
        for destinations, count in towards.items():
            self._planned[count] = self._planned.get(count, 0) | destinations
        # A peer does not mind hearing of itself, and so all the NCPs of a pod can share one advert.
        self._ncps_below = config.slot.role is Role.NCF

    def adverts(self, classes: Classes) -> Iterable[tuple[Adjacency, Advert]]:
        shares: dict[tuple[int, int], SwitchSet] = {}
        for destinations, (preferred, working, _) in classes:
            for planned, towards in self._planned.items():
                if shared := destinations & towards:
                    share = (preferred.bit_count() if working else LEAVING, planned)
                    shares[share] = shares.get(share, 0) | shared
        made: dict[tuple[SwitchSet, tuple[int, ...]], Advert] = {}
        for peer in self._peers:
            _, links, above, place, _, tells = peer.bundle
            size, parallel = self._side_sizes[above], links.bit_count()
            grants = tuple(
                [
                    LEAVING
                    if count == LEAVING
                    else grant(count, planned, size, parallel, place, self._number)
                    for count, planned in shares
                ]
            )
            if self._ncps_below and not above:
                tells = -1
            advert = made.get((tells, grants))
            if advert is None:
                groups: dict[int, SwitchSet] = {}
                for granted_links, destinations in zip(grants, shares.values(), strict=True):
                    groups[granted_links] = groups.get(granted_links, 0) | destinations & tells
                advert = made[tells, grants] = make_advert(groups)
            yield peer, advert


class Reachability:
    def __init__(
        self, context: Context, links: Links, adjacencies: Adjacencies, programmer: Programmer
    ) -> None:
        self._context = context
        self._links = links
        self._adjacencies = adjacencies
        self._programmer = programmer
        self._advertiser: Advertiser | None = None
        self._sprays: dict[LinkSet, SwitchSet] = {}
        self.reach: SwitchSet = 0
        self._used = (0, 0)
        self._gain_s = NEVER
        self._next_gain_s = -NEVER
        self._recovery_s = NEVER
        self._inherited: dict[LinkSet, SwitchSet] = {}
        self._reconfigured = False

    @property
    def due_s(self) -> float:
        return min(self._gain_s, self._recovery_s)

    def configure(self, advertiser: Advertiser) -> None:
        self._advertiser = advertiser
        self._reconfigured = True

    def table(self) -> dict[int, LinkSet]:
        return {each: links for links, group in self._sprays.items() for each in members(group)}

    def inherit(self, table: Mapping[int, LinkSet]) -> None:
        """Takes over the last agent's table, and works out from it what each peer must have said."""
        for destination, links in table.items():
            self._sprays[links] = self._sprays.get(links, 0) | 1 << destination
            self.reach |= 1 << destination
        self._inherited = self._sprays
        for peer in self._adjacencies.all:
            bundle = peer.bundle
            if not bundle.links & self._links.authenticated:
                continue
            grants: dict[int, SwitchSet] = {}
            for links, destinations in self._sprays.items():
                if count := (links & bundle.links).bit_count():
                    grants[count] = grants.get(count, 0) | destinations & bundle.hears
            if bundle.hears == 1 << bundle.switch_id:
                # An NCP says only that it is there.
                peer.advert = make_advert({bundle.links.bit_count(): bundle.hears})
            else:
                peer.advert, peer.guessed = make_advert(grants), True
        self._recovery_s = self._context.now_s + RECOVERY_S

    def through(self, links: LinkSet) -> SwitchSet:
        reach = 0
        for peer in self._adjacencies.all:
            if peer.advert and peer.bundle.links & links:
                reach |= peer.advert.reach & peer.bundle.hears
        return reach

    def process(self) -> None:
        """A withdrawal acts at once; a gain waits until a second has passed since the last."""
        links, adjacencies, now_s = self._links, self._adjacencies, self._context.now_s
        working, leaving = self._used
        lost = adjacencies.lost or working & ~links.working or leaving & ~links.leaving
        if (adjacencies.gained or (links.working, links.leaving) != self._used) and self._gain_s == NEVER:
            self._gain_s = max(now_s + GAIN_DELAY_S, self._next_gain_s)
        adjacencies.gained = adjacencies.lost = False
        if self._recovery_s <= now_s:
            self._recovery_s, lost = NEVER, True
        if self._gain_s <= now_s:
            self._next_gain_s = now_s + GAIN_INTERVAL_S
        elif not lost and not self._reconfigured:
            return
        self._gain_s, self._reconfigured = NEVER, False
        self._used = (links.working, links.leaving)
        self._update()

    def _update(self) -> None:
        classes = classify(self._offers())
        unheard: SwitchSet = 0
        if self._recovery_s != NEVER:
            passing = self._links.working | self._links.leaving
            for peer in self._adjacencies.all:
                if peer.guessed and peer.bundle.links & passing:
                    unheard |= peer.bundle.hears
            if not unheard:
                self._recovery_s = NEVER
        self._program(classes, unheard)
        if self._advertiser:
            for peer, advert in self._advertiser.adverts(classes):
                # A guess cannot tell a preferred link from a last resort, so no advert rests on one yet.
                if not unheard & peer.bundle.tells:
                    self._adjacencies.tell(peer, advert)

    def _offers(self) -> dict[SwitchSet, Paths]:
        working, leaving = self._used
        offers: dict[SwitchSet, Paths] = {}
        for advert, hears, links, peers in _alike(self._adjacencies.all):
            good, going = links & working, links & leaving
            if advert is None or not (good or going):
                continue
            for granted_links, destinations in advert.grants:
                destinations &= hears
                if not destinations:
                    continue
                preferred, usable, last = offers.get(destinations, (0, 0, 0))
                if granted_links == LEAVING:
                    offers[destinations] = (preferred, usable, last | good | going)
                else:
                    granted = lowest(good, granted_links * peers)
                    offers[destinations] = (preferred | granted, usable | good, last | going)
        return offers

    def _program(self, classes: Classes, unheard: SwitchSet) -> None:
        sprays: dict[LinkSet, SwitchSet] = {}
        kept = reach = 0
        if unheard:
            for links, destinations in self._inherited.items():
                links &= self._links.working | self._links.leaving
                if links and destinations & unheard:
                    sprays[links] = sprays.get(links, 0) | destinations & unheard
                    kept |= destinations & unheard
        for destinations, (preferred, usable, last) in classes:
            if destinations := destinations & ~kept:
                links = preferred or usable or last
                sprays[links] = sprays.get(links, 0) | destinations
                reach |= destinations
        reach |= kept
        if sprays == self._sprays:
            return
        for links, destinations in sprays.items():
            if changed := destinations & ~self._sprays.get(links, 0):
                self._programmer.set_many(Table.REACHABILITY, members(changed), links)
        self._programmer.set_many(Table.REACHABILITY, members(self.reach & ~reach), None)
        self._sprays, self.reach = sprays, reach
        self._context.changes.reachability = True
