import random
from collections import Counter

import pytest

from ddcos.base.masks import members
from ddcos.views.graph import Graph
from ddcos_controller.assurance.bandwidth import worst_pair
from tests.agent.running import example


def whole(plan):
    return Graph.of(plan, plan.topology.links())


def rate_by_pouring(graph, source, destination):
    """Pours one unit in, link by link, and sees which link is fullest."""
    held, fullest = {source.name: 1.0}, 0.0
    while held:
        reached = Counter()
        for box, share in held.items():
            links = members(graph.derived[box].get(destination.switch_id, 0))
            if not links:
                return 0.0
            fullest = max(fullest, share / len(links))
            for link in links:
                reached[graph.far[box][link][0]] += share / len(links)
        held = {box: share for box, share in reached.items() if box != destination.name}
    return 1 / fullest


def test_one_lost_plane_of_forty_leaves_39_links():
    graph = whole(example("pod")).without(["ncf-1-7"])
    pair = worst_pair(graph, graph.derived)
    assert (pair.links, pair.ratio) == (39, 39 / 40) and 0.9 * 39 * 200 < pair.gbps < 39 * 200


@pytest.mark.parametrize("seed", range(6))
def test_worst_pair_agrees_with_following_every_link(seed):
    plan, chance = example("two-stage" if seed % 2 else "small"), random.Random(seed)
    cables = list(plan.topology.cables())
    graph = whole(plan).without(ends=[c.lower for c in chance.sample(cables, len(cables) * (seed + 1) // 7)])
    ncps = plan.topology.ncps
    expected = min(rate_by_pouring(graph, a, b) for a in ncps for b in ncps if a != b)
    assert worst_pair(graph, graph.derived).links == pytest.approx(expected)


def test_cut_off_ncp_has_no_bandwidth_unless_it_is_left_out():
    graph = whole(example("small")).without(["ncp-1-2"])
    assert worst_pair(graph, graph.derived).ratio == 0
    assert worst_pair(graph, graph.derived, ["ncp-1-2"]).ratio == 1
