import shlex
from itertools import product

import pytest

from ddcos.documents.problems import Malformed
from ddcos.fabric.qos.classes import PROFILES, QosSpec
from ddcos.fabric.qos.headroom import LinkParameters
from ddcos.fabric.qos.lossless import derive_qos, derive_thresholds, explain
from ddcos.fabric.qos.nic import host_settings
from ddcos.platform.catalogue import find_platform
from tests.ddcos.fabric.intents import ROOT, planned, refusal

NCP = find_platform("ncp-36x200g")
ROCE, MOE = QosSpec(PROFILES["roce"]), QosSpec(PROFILES["moe"])
USUAL = LinkParameters(200, 9000, 30)
WIRES = [LinkParameters(*each) for each in product((25, 50, 100, 200), (1280, 9216), (0.5, 73, 2000, 40_000))]


def roce(**values):
    return {
        "qos.classes": [{"name": "roce", **{key.replace("_", "-"): each for key, each in values.items()}}]
    }


def test_headroom_covers_the_worst_case_timeline_of_a_pause():
    quanta = {25: 80, 50: 147, 100: 394, 200: 453}
    for wire in WIRES:
        bits_per_s = wire.speed_gbps * 1e9
        frame_s, cable_s = (wire.mtu + 38) * 8 / bits_per_s, wire.cable_length_m * 5e-9
        pause_arrives_s = frame_s + 84 * 8 / bits_per_s + cable_s
        last_bit_arrives_s = pause_arrives_s + quanta[wire.speed_gbps] * 512 / bits_per_s + frame_s + cable_s
        after_xoff_bytes = wire.mtu + last_bit_arrives_s * bits_per_s / 8
        (pfc,), _ = derive_thresholds(ROCE, NCP, wire)
        assert after_xoff_bytes <= wire.in_flight_bytes <= pfc.headroom_bytes < 1.5 * after_xoff_bytes
        assert 0 < pfc.xon_bytes < pfc.xoff_bytes


def test_any_egress_port_marks_everything_before_any_ingress_port_pauses():
    derived = [derive_thresholds(ROCE, NCP, wire) for wire in WIRES]
    assert max(each.ecn[0].max_bytes for each in derived) < min(each.pfc[0].xon_bytes for each in derived)


@pytest.mark.parametrize(
    "other", [LinkParameters(100, 9000, 30), LinkParameters(200, 1500, 30), LinkParameters(200, 9000, 73)]
)
def test_thresholds_follow_speed_mtu_and_cable(other):
    ((pfc,), (ecn,)), ((usual_pfc,), (usual_ecn,)) = (derive_thresholds(ROCE, NCP, w) for w in (other, USUAL))
    assert pfc.headroom_bytes != usual_pfc.headroom_bytes
    assert pfc.xoff_bytes != usual_pfc.xoff_bytes
    assert pfc.xon_bytes != usual_pfc.xon_bytes
    assert ecn.min_bytes != usual_ecn.min_bytes


def test_profiles_classify_as_nics_expect():
    classes = {dscp: each for each in derive_qos(ROCE, NCP, 8).classes for dscp in each.dscp}
    assert {dscp: (each.index, each.lossless) for dscp, each in classes.items()} == {
        24: (3, True),
        26: (3, True),
        48: (6, False),
    }
    assert classes[48].weight == 0
    assert derive_thresholds(QosSpec(PROFILES["pfc-only"]), NCP, USUAL).ecn == ()
    pfc, ecn = derive_thresholds(MOE, NCP, USUAL)
    assert ([each.traffic_class for each in pfc], [each.traffic_class for each in ecn]) == ([2, 3, 4], [2])
    assert [each.voq for each in derive_qos(MOE, NCP, 5).classes] == [0, 1, 2, 3, 4]


def test_hand_set_figures_are_kept_and_the_rest_follow_them():
    spec = planned("small", roce(ecn_max_bytes=100_000, headroom_bytes=70_000)).qos
    (pfc,), (ecn,) = derive_thresholds(spec, NCP, USUAL)
    assert (pfc.headroom_bytes, ecn.min_bytes, ecn.max_bytes) == (70_000, 25_000, 100_000)
    assert 100_000 < pfc.xoff_bytes < 300_000
    whys = {figure.name: figure.why for figure in explain(spec, NCP, USUAL) if figure.traffic_class == 3}
    assert whys["headroom-bytes"].startswith("set by hand")
    assert whys["ecn-min-bytes"] == "ECN maximum ÷ 4"


def test_classes_without_a_profile_stand_alone():
    classes = [{"name": "rest", "index": 0}, {"name": "rdma", "index": 5, "dscp": 40, "strict": "yes"}]
    spec = planned("small", {"qos": {"classes": classes}}).qos
    assert [(each.name, each.dscp, each.weight) for each in spec.classes] == [
        ("rest", (), 10),
        ("rdma", (40,), 0),
    ]
    assert "did you mean 'roce'" in refusal("small", {"qos.classes": [{"name": "rocee"}]}, Malformed)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            roce(headroom_bytes=64_513),
            "3 frames × 9,042 + cable 7,576 + host response 28,992 + MAC and PHY 820",
        ),
        (
            roce(xoff_bytes=500_000),
            "qos.classes[0].xoff-bytes: on ncp-1-1, class roce: PFC would act before ECN",
        ),
        (roce(xon_bytes=5_000_000), "must be below XOFF"),
        (roce(ecn_min_bytes=9, ecn_max_bytes=8), "above its maximum"),
        (roce(limit_bytes=2_000_000), "so it would drop"),
        (roce(on_chip_bytes=2**30), "more than the buffer"),
        (roce(dscp=[48]), "dscp 48 already belongs"),
        (roce(lossless=False, xoff_bytes=5), "no effect"),
        ({"qos": {"classes": [{"name": "a", "index": 1}]}}, "index 0"),
        ({"qos.headroom-pool-bytes": 10**6}, "36 × 80,896 B (200G, MTU 9000, 30 m) = 2,912,256 B"),
        ({"hosts.cable-length-m": 10_000}, "hosts.cable-length-m: on ncp-1-1, the ports' headroom"),
        ({"ports": [{"select": "ncp-1-3:eth[1-4]", "cable-length-m": 40_000}]}, "ports[0].cable-length-m"),
        ({"qos.pfc-detect-ms": 400}, "400 ms + one poll of 400 ms = 800 ms"),
        ({"qos.cell-bytes": 512}, "use 64 to 256"),
    ],
)
def test_an_unsafe_setting_is_refused_with_its_arithmetic(changes, words):
    assert words in refusal("small", changes)


def test_moe_fits_the_headroom_pool_with_every_port_broken_out():
    changes = {"qos.profile": "moe", "ports": [{"select": "ncp-1-1:eth[1-36]", "breakout": "4x50g"}]}
    assert len(planned("small", changes).host_ports("ncp-1-1")) == 144


def test_nic_settings_use_the_whole_tos_byte():
    settings = host_settings(ROCE, USUAL, "eth2")
    script = "\n".join([*settings.commands, *settings.comments()])
    assert "mlnx_qos -i eth2 --trust dscp --pfc 0,0,0,1,0,0,0,0" in script
    assert "NCCL_IB_TC=106 NCCL_IB_SL=3 NVSHMEM_IB_TRAFFIC_CLASS=106 NVSHMEM_IB_SL=3" in script
    moe = host_settings(MOE, USUAL)
    assert {each.name: each.traffic_class for each in moe.classes if each.lossless} == {
        "storage": 74,
        "expert-bulk": 104,
        "expert-low-latency": 136,
    }
    assert "echo 0 > /sys/class/net/eth0/ecn/roce_rp/enable/3" in moe.commands


def test_nic_commands_remap_unusual_dscp_and_quote_the_interface():
    settings = host_settings(planned("small", roce(dscp=4)).qos, USUAL, "a; b")
    assert ["mlnx_qos", "-i", "a; b", "--dscp2prio", "set,4,3"] in map(shlex.split, settings.commands)


def test_the_manuals_worked_example_is_what_is_derived():
    manual = (ROOT / "docs" / "reference" / "thresholds.md").read_text()
    for figure in explain(ROCE, NCP, USUAL):
        assert f"| {figure.value:,} |" in manual, figure
