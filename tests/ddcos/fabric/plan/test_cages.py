"""Platforms whose cages hold eight links, and whose fabric boxes hold two chips."""

from collections import Counter
from pathlib import Path

import pytest

from ddcos.documents.problems import Malformed, Unbuildable
from ddcos.fabric.design.from_gpus import design, platform_pair
from ddcos.fabric.design.materials import bill_of_materials
from ddcos.fabric.design.summary import summarize
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.loader import load_fabric, parse_fabric
from ddcos.fabric.plan.growth import incompatibility
from ddcos.platform.catalogue import find_platform, parse_platform

EXAMPLES = Path(__file__).parents[4] / "examples"
ZONE = load_fabric(EXAMPLES / "zone.yaml")
SPLIT = load_fabric(EXAMPLES / "split-800g.yaml")


def pod(ncps=4, ncfs=2, ncp="", more="", hosts="breakout: 2x400g"):
    return parse_fabric(
        f"name: x\nhosts: {{ipv4-pool: 10.64.0.0/14, {hosts}}}\ntopology:\n"
        f"  ncp: {{platform: ncp-18x800g, per-pod: {ncps}, {ncp}}}\n"
        f"  ncf: {{platform: ncf-128x800g, per-pod: {ncfs}}}\n{more}"
    )


@pytest.mark.parametrize(
    ("name", "counts"),
    [("zone", (168, 208, 4608, 5120, 20480)), ("four-zones", (752, 992, 18432, 30720, 163840))],
)
def test_the_examples_have_the_published_size(name, counts):
    summary = summarize(load_fabric(EXAMPLES / f"{name}.yaml"))
    keys = ("boxes", "chips", "host_ports", "fabric_cables", "fabric_links")
    assert tuple(summary[key] for key in keys) == counts


@pytest.mark.parametrize(
    ("near", "far"),
    [
        ("ncp-1-1:fab1/2", "ncf-1-2:fab1/1"),
        ("ncp-1-2:fab1/1", "ncf-1-1:fab1/2"),
        ("ncp-1-1:fab1.6", "ncf-1-2:fab1.2"),
        ("ncp-1-128:fab20/2", "ncf-1-40:fab64/2"),
    ],
)
def test_the_wiring_rule_counts_halves(near, far):
    near, far = Endpoint.parse(near), Endpoint.parse(far)
    assert (ZONE.topology.peer(near), ZONE.topology.peer(far)) == (far, near)


def test_a_cable_joins_its_lanes_in_order():
    topology = SPLIT.topology
    lanes = [pair for ends in topology.cables() for pair in zip(*map(topology.link_ends, ends), strict=True)]
    assert lanes == list(topology.links())
    assert len({end for pair in lanes for end in pair}) == 2 * topology.link_count


def test_half_a_cage_has_two_links_to_each_chip():
    far = ZONE.topology.expected_peers("ncp-1-7").values()
    chips = Counter(ZONE.topology.chip_of(end).name for end in far)
    assert (len(chips), set(chips.values())) == (80, {2})


def test_the_id_plan_names_the_far_end_from_what_a_chip_reports():
    ids, taken = SPLIT.ids, []
    for chip in SPLIT.topology.chips.values():
        taken += range(chip.switch_id, chip.switch_id + chip.box.platform.switch_ids)
        assert (ids.chip_name(chip.switch_id), ids.chip_id(taken[-1])) == (chip.name, chip.switch_id)
    assert len(set(taken)) == len(taken)
    assert ids.end_name(SPLIT.topology.chips["ncf-2-1:chip2"].switch_id, 6) == "ncf-2-1:fab2.7"


@pytest.mark.parametrize(("port", "lanes"), [("fab7", "12345678"), ("fab7/2", "5678"), ("FAB7.3", "3")])
def test_a_fabric_port_is_a_cage_a_half_or_a_link(port, lanes):
    fabric = pod(more=f"drained: ['ncp-1-1:{port}']")
    assert fabric.drained_links == {Endpoint("ncp-1-1", f"fab7.{lane}") for lane in lanes}
    assert fabric.endpoint(f"ncp-1-1:{port}") == ("ncp-1-1", port.lower())


@pytest.mark.parametrize("port", ["fab21", "fab7/3", "fab7.9", "fab7.0", "fab7/1.1"])
def test_a_port_that_a_cage_lacks_is_refused(port):
    with pytest.raises(Malformed, match="use fab1 to fab20, or a part of one"):
        ZONE.endpoint(f"ncp-1-1:{port}")


def test_links_are_told_by_the_fewest_names():
    links = ZONE.names.ends(["ncp-1-1:fab[1-2]", "ncp-1-1:fab3.[2-8]"])
    names = [end.port for end in ZONE.topology.shortest(links)]
    assert names == ["fab1", "fab2", "fab3.2", "fab3.3", "fab3.4", "fab3/2"]


def test_a_pod_that_starts_with_split_cages_grows_to_forty_ncfs():
    assert incompatibility(pod(ncfs=20, ncp="links-per-ncf: 4"), pod(ncps=200, ncfs=40)) is None


def test_less_than_half_a_cage_is_refused():
    with pytest.raises(Malformed, match="use a multiple of 4"):
        pod(ncp="links-per-ncf: 2")
    with pytest.raises(Unbuildable, match="the most that fits is per-pod: 40"):
        pod(ncfs=41)


def test_eightfold_breakout_renumbers_no_port():
    before, after = (pod(hosts=f"breakout: {mode}").host_ports("ncp-1-2") for mode in ("2x100g", "8x100g"))
    assert len({port.system_port for port in after.values()}) == 144
    assert all(after[name][8:] == port[8:] for name, port in before.items())


def test_a_default_breakout_must_fit_the_system_ports():
    with pytest.raises(Unbuildable, match=r"hosts.breakout.*8x100g fits on eth1 to eth13"):
        pod(ncps=128, ncfs=40, hosts="breakout: 8x100g")


def test_a_split_cage_is_one_optic_and_two_cables():
    items = {each[:2]: each.quantity for each in bill_of_materials(ZONE) if each.item.startswith("fabric")}
    assert items == {("fabric cable", "400G"): 5120, ("fabric optic", "2x400G"): 128 * 20 + 40 * 64}


def test_the_design_for_18432_gpus_is_four_zones():
    designed = design(18432, None, *platform_pair("ncp-18x800g", None)).fabric
    assert designed.topology == load_fabric(EXAMPLES / "four-zones.yaml").topology
    assert all(port.host for port in designed.host_ports("ncp-4-128").values())


def test_a_design_may_end_inside_a_cage():
    fabric = design(104, None, *platform_pair(None, "ncf-128x800g")).fabric
    assert sum(bool(port.host) for port in fabric.all_host_ports()) == 104


@pytest.mark.parametrize("lanes", [[1, 2], [1, 1, 1, 1, 2, 2, 2, 2], [2] * 8, [1, 1, 1, 2] * 2])
def test_lanes_that_a_split_cage_could_not_share_are_refused(lanes):
    document = {"name": "x", "kind": "ncf", "fabric-ports": 4, "fabric-speed-gbps": 100}
    with pytest.raises(Malformed, match="fabric-lanes"):
        parse_platform(document | {"rack-units": 1, "fans": 1, "psus": 1, "fabric-lanes": lanes})


def test_the_four_cores_share_the_cages():
    platform = find_platform("ncp-18x800g")
    assert Counter(map(platform.core, range(1, 19))) == {0: 5, 1: 4, 2: 4, 3: 5}
