"""The tree that schedulers are given."""

import yaml

from ddcos.fabric.loader import parse_fabric
from ddcos_controller.scheduling.placement import places
from ddcos_controller.scheduling.slurm import switches, topology_conf, topology_yaml
from tests.controller.running import plan
from tests.support import EXAMPLES

TWO_PODS = plan(
    yaml.safe_load((EXAMPLES / "two-stage.yaml").read_text())
    | {
        "ports": [
            {"select": "ncp-1-1:eth[1-2]", "host": "a-[1-2].example.net:nic0"},
            {"select": "ncp-1-2:eth[1-2]", "host": "a-[1-2].example.net:nic1"},
            {"select": "ncp-2-1:eth1", "host": "b-1"},
            {"select": "ncp-2-2:eth1", "host": "b-2"},
            {"select": "ncp-2-2:eth2", "host": "x Nodes=a-1"},
        ]
    }
)


def tree(fabric, hosts=None):
    return switches([each.model_dump() for each in places(fabric, fabric.names, hosts)])


def test_ncps_that_share_servers_are_one_leaf_and_a_name_that_is_no_nodes_is_left_out():
    assert topology_conf(tree(TWO_PODS)).splitlines() == [
        "SwitchName=ncp-1-1 Nodes=a-[1-2]",
        "SwitchName=ncp-2-1 Nodes=b-1",
        "SwitchName=ncp-2-2 Nodes=b-2",
        "SwitchName=pod-1 Switches=ncp-1-1",
        "SwitchName=pod-2 Switches=ncp-2-[1-2]",
        "SwitchName=spines Switches=pod-[1-2]",
    ]


def test_the_yaml_begins_with_its_name_as_slurm_requires():
    text = topology_yaml(tree(TWO_PODS, ["b-1"]))
    assert text.startswith("- topology: fabric\n")
    assert yaml.safe_load(text)[0]["tree"]["switches"] == [
        {"switch": "ncp-2-1", "nodes": "b-1"},
        {"switch": "pod-2", "children": "ncp-2-1"},
    ]


def test_bgp_peers_are_no_nodes():
    assert "edge" not in topology_conf(tree(parse_fabric((EXAMPLES / "site.yaml").read_text())))
