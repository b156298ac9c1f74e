"""What the chips' tables will hold once some boxes and links are drained, and what that leaves. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ddcos.base.masks import mask_of, members
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.balancing import grant
from ddcos.platform.ids import Role
from ddcos.sdk.tables import LinkSet
from ddcos.views.graph import Graph, Sprays

if TYPE_CHECKING:
    from ddcos_controller.assurance.bandwidth import NcpPair

_ROUNDING = 1e-9

_Offer = tuple[int, LinkSet, LinkSet]
"""Destinations, as a mask of switch ids, with the preferred and all the working links towards them."""
_Shares = dict[tuple[int, int], int]
"""Destinations by a box's share towards them: its preferred links, and its planned links."""


class Forecast(NamedTuple):
    worst: "NcpPair | None"
    """None when fewer than two NCPs stay in service."""
    cut_off: list[str]
    """NCPs whose hosts reach no other NCP's any more."""
    links_lost: int
    floor: float

    @property
    def below_floor(self) -> bool:
        """A drain of what is out of service already takes nothing away, however little there is."""
        return bool(self.links_lost and self.worst and self.worst.ratio < self.floor - _ROUNDING)


def forecast(
    now: Graph, balanced: bool, boxes: Collection[str] = (), ends: Collection[Endpoint] = ()
) -> Forecast:
    """`balanced` is false where chips learn reachability themselves."""
    from ddcos_controller.assurance.bandwidth import worst_pair  # numpy would slow every start

    after, ncps = now.without(boxes, ends), [box.name for box in now.plan.topology.ncps]
    sprays = expected_sprays(after, balanced)
    absent = {name for name in ncps if name in boxes or not now.far[name]}
    cut_off = [name for name in ncps if now.far[name] and not after.far[name]]
    if alone := [name for name in ncps if after.far[name] and not _reaches_others(after, sprays, name)]:
        staying = len(ncps) - len(absent)
        cut_off += [name for name in alone if staying > 1 and _reaches_others(now, now.derived, name)]
    lost = now.link_count - after.link_count
    return Forecast(worst_pair(after, sprays, absent), cut_off, lost, now.plan.intent.topology.min_capacity)


def _reaches_others(graph: Graph, sprays: Sprays, name: str) -> bool:
    return any(destination != graph.plan.boxes[name].switch_id for destination in sprays[name])


def expected_sprays(graph: Graph, balanced: bool) -> Sprays:
    """The reachability tables of a fabric that has settled with these links in service."""
    return _Balancer(graph).sprays if balanced else graph.derived


class _Balancer:
    """Follows the grants from each destination outwards: its NCFs, the spines, the far NCFs, the NCPs."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        topology = graph.plan.topology
        self._boxes = {name: chip.box for name, chip in topology.chips.items()}
        self.sprays: dict[str, dict[int, LinkSet]] = {name: {} for name in self._boxes}
        tiers, spines = {role: graph.tier(role) for role in Role}, topology.spines_per_plane
        k, m = (
            links // topology.ncf_platform.chips
            for links in (topology.links_per_ncf, topology.links_per_spine)
        )

        down = {name: self._settle(name, self._attached(name), k) for name in tiers[Role.NCF]}
        across = {
            name: self._settle(
                name, self._granted(name, -1, down, spines, m, self._boxes[name].slot.number), m
            )
            for name in tiers[Role.SPINE]
        }
        pods: defaultdict[int, int] = defaultdict(int)
        for ncp in topology.ncps:
            pods[ncp.slot.group] |= 1 << ncp.switch_id
        for name in tiers[Role.NCF]:
            pod = self._boxes[name].slot.group
            offers = self._granted(name, 1, across, topology.pods, m, pod, ~pods[pod])
            for share, destinations in self._settle(name, offers, spines * m).items():
                down[name][share] = down[name].get(share, 0) | destinations
        for ncp in topology.ncps:
            pod_ncps = topology.pod_ncps[ncp.slot.group]
            place = pod_ncps.index(ncp.name) + 1
            offers = self._granted(ncp.name, 1, down, len(pod_ncps), k, place, ~(1 << ncp.switch_id))
            self._settle(ncp.name, offers, 1)

    def _attached(self, ncf: str) -> Iterator[_Offer]:
        for ncp, links in self._graph.side(ncf, -1).items():
            yield 1 << self._boxes[ncp].switch_id, links, links

    def _granted(
        self,
        name: str,
        step: int,
        shares: Mapping[str, _Shares],
        peers: int,
        parallel: int,
        place: int,
        wanted: int = -1,
    ) -> Iterator[_Offer]:
        """What the neighbours on one side offer a box that is number `place` of their `peers` like it."""
        for box, links in self._graph.side(name, step).items():
            number = self._boxes[box].slot.number
            for share, destinations in shares[box].items():
                count = grant(*share, peers, parallel, place - 1, number - 1)
                preferred = links if count >= parallel else mask_of(members(links)[:count])
                yield destinations & wanted, preferred, links

    def _settle(self, name: str, offers: Iterable[_Offer], planned: int) -> _Shares:
        alike: dict[int, tuple[LinkSet, LinkSet]] = {}
        for destinations, preferred, working in offers:
            known = alike.get(destinations, (0, 0))
            alike[destinations] = known[0] | preferred, known[1] | working
        paths: dict[int, tuple[LinkSet, LinkSet]] = {}
        for destinations, pair in alike.items():
            for ncp in members(destinations):
                paths[ncp] = (paths[ncp][0] | pair[0], paths[ncp][1] | pair[1]) if ncp in paths else pair
        shares: _Shares = {}
        for ncp, (preferred, working) in paths.items():
            self.sprays[name][ncp] = preferred or working
            share = preferred.bit_count(), planned
            shares[share] = shares.get(share, 0) | 1 << ncp
        return shares
