"""The forecast against what real agents then program into the virtual chips."""

import itertools
import random

import pytest

from ddcos.base.errors import Refused
from ddcos.fabric.loader import parse_fabric
from ddcos.views.graph import Graph
from ddcos_controller.assurance.forecast import expected_sprays, forecast
from ddcos_controller.maintenance.convergence import Survey
from ddcos_controller.maintenance.restart.order import plan_waves, restart_order
from ddcos_lab import virtual_time
from ddcos_lab.chaos.world import ChaosFabric
from tests.controller.assurance.spraying import worst_ratio

INTENT = """
name: forecast
topology:
  pods: {pods}
  ncp: {{platform: ncp-36x200g, per-pod: 3, links-per-ncf: 3}}
  ncf: {{platform: ncf-96x200g, per-pod: 4}}
  {spine}
hosts: {{ipv4-pool: 10.64.0.0/14}}
"""
ONE_STAGE = parse_fabric(INTENT.format(pods=1, spine=""))
TWO_STAGE = parse_fabric(INTENT.format(pods=2, spine="spine: {platform: ncf-96x200g, per-plane: 2}"))


def graph_of(fabric, cut=()):
    return Graph.of(fabric, fabric.topology.links()).without(ends=cut)


@pytest.mark.parametrize("learning", [False, True])
@pytest.mark.parametrize(("fabric", "seed"), [(each, n) for each in (ONE_STAGE, TWO_STAGE) for n in range(4)])
def test_the_forecast_equals_the_figure_from_the_chips_tables(fabric, seed, learning):
    chance = random.Random(seed)
    cables = [cable.lower for cable in fabric.topology.cables()]
    cut = chance.sample(cables, len(cables) // (8 - 2 * seed))
    ends = [fabric.topology.peer(end) for end in chance.sample(cables, 3)]
    boxes = [chance.choice([name for name in fabric.boxes if not name.startswith("ncp")])]
    foreseen = forecast(graph_of(fabric, cut), not learning, boxes, ends)
    tables = expected_sprays(graph_of(fabric, cut).without(boxes, ends), not learning)

    async def scenario():
        async with ChaosFabric(fabric, seed, learning) as world:
            await world.settle()
            for end in cut:
                world.rack.cut(end)
            for target in (*boxes, *map(str, ends)):
                await world.drain(target)
            await world.settle()
            for name, box in fabric.boxes.items():
                own = {box.switch_id: 0}
                assert world.rack.chips[name].reachability() | own == tables[name] | own, name
            return worst_ratio(fabric, lambda box, ncp: [f"fab{n + 1}" for n in world.sprays(box, ncp)])

    assert foreseen.worst.ratio == pytest.approx(virtual_time.run(scenario()))


def test_cell_headers_are_taken_off_the_bandwidth():
    worst = forecast(graph_of(ONE_STAGE), True, ["ncf-1-1"]).worst
    assert (worst.ratio, worst.gbps) == (0.75, 9 * 200 * 240 / 256)


def test_hosts_are_cut_off_by_their_ncp_s_drain_or_by_its_last_links():
    uplinks = [cable.lower for cable in ONE_STAGE.topology.cables() if cable.lower.box == "ncp-1-2"]
    drained = forecast(graph_of(ONE_STAGE), True, ["ncp-1-2"])
    assert (drained.cut_off, drained.below_floor) == (["ncp-1-2"], False)
    stranded = forecast(graph_of(ONE_STAGE, uplinks[3:]), True, ["ncf-1-1"])
    assert (stranded.cut_off, stranded.worst.ratio) == (["ncp-1-2"], 0)


def test_what_is_out_of_service_already_never_breaks_the_floor():
    uplinks = [cable.lower for cable in ONE_STAGE.topology.cables() if cable.lower.box == "ncp-1-2"]
    assert not forecast(graph_of(ONE_STAGE, uplinks[1:]), True, ends=uplinks[1:2]).below_floor
    assert forecast(graph_of(ONE_STAGE, uplinks), True, ["ncf-1-1"]).worst.ratio == 0.75


def waves(graph, most=None, force=False):
    return plan_waves(
        Survey(graph, True, {}), restart_order(graph.plan, list(graph.plan.boxes)), [], most, force
    )


def test_waves_take_every_box_once_and_keep_the_floor():
    graph = graph_of(TWO_STAGE, [TWO_STAGE.endpoint("ncp-2-1:fab12")])
    planned = waves(graph)
    assert sorted(name for wave in planned for name in wave) == sorted(TWO_STAGE.boxes)
    fabric_waves = [wave for wave in planned if not wave[0].startswith("ncp")]
    assert fabric_waves[0] == ["ncf-1-1"]
    assert 2 < len(fabric_waves) < 6
    for wave in fabric_waves:
        tables = expected_sprays(graph.without(wave), True)

        def ports(box, ncp, tables=tables):
            links = tables[box].get(TWO_STAGE.boxes[ncp].switch_id, 0)
            return [f"fab{n + 1}" for n in range(96) if links >> n & 1]

        assert worst_ratio(TWO_STAGE, ports) >= 0.5
    assert max(map(len, waves(graph, most=2))) == 2


@pytest.mark.parametrize("faults", [0, 3, 12])
def test_a_wave_is_as_large_as_the_floor_allows(faults):
    cut = random.Random(faults).sample([cable.lower for cable in TWO_STAGE.topology.cables()], faults)
    graph = graph_of(TWO_STAGE, cut)
    planned = [wave for wave in waves(graph) if not wave[0].startswith("ncp")]
    assert not any(forecast(graph, True, wave).below_floor for wave in planned)
    assert len(planned) > 2
    for wave, following in itertools.pairwise(planned[1:]):
        assert forecast(graph, True, [*wave, following[0]]).below_floor


def test_a_box_that_cannot_be_spared_needs_force():
    graph = graph_of(ONE_STAGE).without(["ncf-1-3", "ncf-1-4"])
    with pytest.raises(Refused, match=r"ncf-1-1 cannot be drained: .* 0\.25 of its bandwidth"):
        waves(graph)
    assert waves(graph, force=True)[:2] == [["ncf-1-1"], ["ncf-1-2"]]
