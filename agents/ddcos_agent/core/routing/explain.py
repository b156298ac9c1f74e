"""The RIB for people: every candidate route to a prefix, and why it won or lost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import or_

from ddcos.base.masks import members
from ddcos.sdk.fib import locate_prefix, prefix_text
from ddcos.sdk.tables import FibKey
from ddcos_agent.core.paths import LAST_RANK, InheritedPath, Protocol
from ddcos_agent.core.routing.router import Router
from ddcos_agent.core.routing.selection import FENCE, Candidate, Preference, alike, preference, tiers
from ddcos_agent.core.views import RouteView

_RULES = {
    "not_a_subnet": "a subnet comes first",
    "last_resort": "any route comes before a fence",
    "confirmed": "the chip's route stands until its NCP is heard",
    "only_announced": "any route comes before the drop of what is announced",
    "shared": "the tenant's own route comes before a shared one",
    "protocol": "static comes before BGP",
    "discards": "a next hop comes before a drop",
    "local_preference": "higher local preference",
    "as_path_length": "shorter AS path",
    "origin": "lower origin",
    "med": "lower MED",
}


def route_views(router: Router, vrf: str | None = None, prefix: str | None = None) -> Iterator[RouteView]:
    """Raises ValueError for text that is no prefix."""
    selected, wanted = router.rib.selected, -1
    if prefix is None:
        keys = [key for key in selected if vrf in (None, key.vrf)]
    else:
        located, bit = locate_prefix(vrf or "", prefix)
        tenants = {key.vrf for key in selected} if vrf is None else {vrf}
        keys, wanted = [located._replace(vrf=tenant) for tenant in tenants], 1 << bit
    for key in sorted(keys):
        found = {bit: views for mask, views in page_views(router, key, wanted) for bit in members(mask)}
        for bit in sorted(found):
            yield from (replace(view, prefix=prefix_text(key, bit)) for view in found[bit])


def page_views(
    router: Router, key: FibKey, wanted: int = -1, own_only: bool = False
) -> Iterator[tuple[int, list[RouteView]]]:
    """Masks of the prefixes that have the same candidates, each with the views of its first."""
    page = router.rib.selected.get(key)
    if page is None:
        return
    if own_only:
        own = (mask for each in page.sources.own if each.owner == router.own.owner for _, mask in each.paths)
        wanted &= reduce(or_, own, 0)
    masks: defaultdict[Candidate, int] = defaultdict(int)
    for candidate, mask in page.sources.candidates() if wanted else ():
        masks[candidate] |= mask & wanted
    barred = page.sources.barred
    inside = barred and barred & router.rib.inside_subnets(key)
    for candidates, mask in alike(masks):
        for part in filter(None, (mask & ~barred, mask & inside, mask & barred & ~inside)):
            first = (part & -part).bit_length() - 1
            yield part, list(_views(router, key, first, list(candidates), bool(part & barred)))


def _views(
    router: Router, key: FibKey, bit: int, found: list[Candidate], barred: bool
) -> Iterator[RouteView]:
    found.sort(key=lambda each: (preference(each), (each.path.next_hop,) if each.path.next_hop else ()))
    unusable = {each: why for each in found if (why := _unusable(router, key, bit, each, barred))}
    usable = [each for each in found if each not in unusable]
    best, *rest = tiers(usable) if usable else [[]]
    if best and best[0].path.protocol is Protocol.CONNECTED and len(best) > 1:
        best.sort(key=lambda each: bool(each.path.next_hop and router.death(each.path.next_hop)))
        unusable |= dict.fromkeys(best[1:], "another port has this subnet")
        del best[1:]
    for each in found:
        if each in unusable:
            reason = unusable[each]
        elif each not in best:
            reason = f"lost: {_rule(best[0], each)}"
        elif each == FENCE:
            reason = "keeps apart tenants that share a router"
        elif each.path.rank == LAST_RANK and each.path.next_hop is None:
            reason = "it is announced, so its unused parts are dropped"
        elif isinstance(each.path, InheritedPath):
            reason = _RULES["confirmed"]
        elif len(best) > 1:
            reason = f"one of {len(best)} equal routes"
        else:
            reason = (
                _rule(each, rest[0][0]) if rest else "the only usable route" if unusable else "the only route"
            )
        hop = each.path.next_hop
        yield RouteView(
            key.vrf,
            prefix_text(key, bit),
            each.path.protocol.name.lower(),
            hop.vrf if hop else key.vrf,
            hop.system_port if hop else None,
            (hop.address or None) if hop else None,
            each.path.rank if hop else None,
            each in best,
            reason,
        )


def _unusable(router: Router, key: FibKey, bit: int, candidate: Candidate, barred: bool) -> str | None:
    path = candidate.path
    if barred and path.protocol is Protocol.BGP:
        inside = router.rib.inside_subnets(key) >> bit & 1
        return "it lies inside a subnet of the fabric" if inside else "the chip has no room for it"
    return router.death(path.next_hop) if path.next_hop and path.protocol is not Protocol.CONNECTED else None


def _rule(winner: Candidate, loser: Candidate) -> str:
    pairs = zip(Preference._fields, preference(winner), preference(loser), strict=True)
    return next((_RULES[name] for name, first, second in pairs if first != second), _RULES["confirmed"])
