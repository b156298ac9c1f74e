"""Finds where cells vanish, by comparing what each cable's ends, and each box's neighbours, have counted.

Boxes are sampled at different moments, so two counters never match. But a sample shows at least what was
counted before it, and one that arrives a `lag_s` later shows at most. So from time `a` to time `b`,

    lost >= (sent[b] - sent[a + lag]) - (received[b + lag] - received[a])

which is exact for traffic that has ended, and never blames a sound cable for traffic that has not.
"""

from array import array
from collections import Counter, deque
from collections.abc import Mapping
from operator import lt

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedLink
from ddcos.platform.ids import Role
from ddcos.views.state import BoxState, LinkCounts
from ddcos_controller.telemetry.view import FabricView, link_of

KEPT_LAGS = 6
OWN_BALANCE_SHARE = 0.01
"""A chip's own counters are read a few milliseconds apart, so a smaller difference proves nothing."""

_IDLE = LinkCounts()
_Counts = Mapping[str, "array[int]"]
"""For each box, cells in and cells out of each planned port in turn."""


class CellAccounting:
    def __init__(self) -> None:
        self._samples: dict[str, deque[tuple[float, array[int]]]] = {}
        self._whole_since_s = -float("inf")
        self._start: tuple[_Counts, _Counts] | None = None
        """At `a`, and at `a + lag`."""

    def sample(
        self, name: str, state: BoxState, ports: Mapping[str, object], lag_s: float, now_s: float
    ) -> None:
        links = [state.link_counts.get(port, _IDLE) for port in ports]
        counts = array("Q", [count for link in links for count in (link.in_cells, link.out_cells)])
        samples = self._samples.setdefault(name, deque())
        if not samples or len(counts) != len(samples[-1][1]) or any(map(lt, counts, samples[-1][1])):
            samples.clear()
            self.begin_anew(now_s)
        samples.append((now_s, counts))
        while len(samples) > 1 and samples[1][0] < now_s - KEPT_LAGS * lag_s:
            samples.popleft()

    def forget(self, name: str) -> None:
        self._samples.pop(name, None)

    def begin_anew(self, now_s: float) -> None:
        """What was counted until now is reset, or explained."""
        self._whole_since_s, self._start = max(self._whole_since_s, now_s), None

    def lost(
        self, view: FabricView, since_s: float, lag_s: float, now_s: float
    ) -> dict[str | PlannedLink, int]:
        """How many cells at least were lost in each box, chip, cable or link, since about `since_s`."""
        if self._start is None:
            start_s = max(since_s - lag_s, self._whole_since_s, now_s - KEPT_LAGS * lag_s)
            if now_s < start_s + lag_s:
                return {}
            self._start = self._at(start_s), self._at(start_s + lag_s)
        (first, second), third, last = self._start, self._at(now_s - lag_s), self._at(now_s)
        places = {
            name: {port: 2 * index for index, port in enumerate(view.peers[name])}
            for name in view.witnesses.keys() & view.peers.keys() & first.keys() & third.keys()
        }

        def sent(end: Endpoint) -> int:
            at = places[end.box][end.port] + 1
            return third[end.box][at] - second[end.box][at]

        def received(end: Endpoint) -> int:
            at = places[end.box][end.port]
            return last[end.box][at] - first[end.box][at]

        on_links: Counter[PlannedLink] = Counter()
        for name in places:
            for port, far in view.peers[name].items():
                if far.box in places and (cells := sent(end := Endpoint(name, port)) - received(far)) > 0:
                    on_links[link_of(end, far)] += cells
        found = _blame_boxes(_by_cable(view, on_links))
        beside_links = {end.box for link in on_links for end in link}
        in_chips: dict[str, int] = {}
        for name, chip in view.plan.topology.chips.items() if view.plan else ():
            box, links = chip.box.name, [] if chip.box.role is Role.NCP else list(view.links_of(name))
            cells = 0
            if box not in beside_links and all(far.box in places for _, far in links):
                cells = sum(sent(far) - received(far) for _, far in links)
            if box in places:
                own = [places[box][end.port] for end, _ in links]
                cells_in, cells_out = (
                    sum(last[box][at + n] - first[box][at + n] for at in own) for n in (0, 1)
                )
                if cells_in - cells_out > OWN_BALANCE_SHARE * cells_in:
                    cells = cells_in - cells_out
            if cells > 0:
                in_chips[name] = cells
        return found | {
            name: sum(map(in_chips.__getitem__, chips)) for name, chips in view.by_box(in_chips).items()
        }

    def _at(self, time_s: float) -> _Counts:
        found = {}
        for name, samples in self._samples.items():
            if known := [counts for at_s, counts in samples if at_s <= time_s]:
                found[name] = known[-1]
        return found


def _by_cable(view: FabricView, on_links: Counter[PlannedLink]) -> Counter[PlannedLink]:
    """Several lossy links of one cable go by the cable's ends."""
    cables = {link: PlannedLink(*map(view.cable_end, link)) for link in on_links}
    lanes, found = Counter(cables.values()), Counter[PlannedLink]()
    for link, cable in cables.items():
        found[cable if lanes[cable] > 1 else link] += on_links[link]
    return found


def _blame_boxes(on_cables: Counter[PlannedLink]) -> dict[str | PlannedLink, int]:
    """Three lossy cables that share a box are that box's doing."""
    left = dict(on_cables)
    found: dict[str | PlannedLink, int] = {}
    for name, _ in Counter(end.box for cable in reversed(left) for end in reversed(cable)).most_common():
        own = [cable for cable in left if name in (cable.lower.box, cable.upper.box)]
        if len(own) > 2:
            found[name] = sum(map(left.pop, own))
    found.update(left.items())
    return found
