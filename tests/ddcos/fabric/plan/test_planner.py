import re
from ipaddress import ip_address
from itertools import product

import msgspec
import pytest

from ddcos.documents.problems import Malformed, Unbuildable
from ddcos.fabric.design.summary import summarize
from ddcos.fabric.intent.selectors import Endpoint, expand
from ddcos.fabric.plan.growth import incompatibility
from ddcos.platform.catalogue import find_platform
from tests.ddcos.fabric.intents import planned, refusal


def own_ncp(**figures):
    base = msgspec.to_builtins(find_platform("ncp-36x200g"))
    mine = base | {"name": "mine"} | {key.replace("_", "-"): value for key, value in figures.items()}
    return {"platforms": [mine], "topology.ncp.platform": "mine"}


def ports(*entries):
    return {"ports": [{"select": select, **settings} for select, settings in entries]}


def count(n):
    return range(1, n + 1)


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (
            "pod",
            {"ncp": 96, "ncf": 40, "spine": 0, "host_ports": 3456, "fabric_cables": 3840, "speedup": 1.11},
        ),
        ("six-pods", {"boxes": 648, "spine": 120, "host_ports": 10368, "fabric_cables": 23040}),
        ("two-stage", {"boxes": 24, "host_ports": 288}),
        ("features", {"host_ports": 148, "voqs_per_ncp": 148 * 8 + 9}),
    ],
)
def test_examples_have_their_published_size(example, expected):
    assert expected.items() <= summarize(planned(example)).items()


@pytest.mark.parametrize(
    ("example", "pods", "ncps", "ncfs", "k", "spines", "m"),
    [("small", 1, 4, 2, 20, 0, 0), ("thin", 1, 32, 8, 1, 0, 0), ("six-pods", 6, 48, 40, 1, 3, 16)],
)
def test_cables_follow_the_published_formulas_from_both_ends(example, pods, ncps, ncfs, k, spines, m):
    expected = {
        (f"ncp-{p}-{n}:fab{(f - 1) * k + j}", f"ncf-{p}-{f}:fab{(n - 1) * k + j}")
        for p, n, f, j in product(count(pods), count(ncps), count(ncfs), count(k))
    } | {
        (f"ncf-{p}-{f}:fab{48 + (s - 1) * m + j}", f"spine-{f}-{s}:fab{(p - 1) * m + j}")
        for p, f, s, j in product(count(pods), count(ncfs), count(spines), count(m))
    }
    topology = planned(example).topology
    assert sorted((str(a), str(b)) for a, b in topology.cables()) == sorted(expected)
    assert topology.cable_count == len(expected)
    seen = {
        (f"{box}:{port}", str(peer))
        for box in topology.boxes
        for port, peer in topology.expected_peers(box).items()
    }
    assert seen == expected | {(b, a) for a, b in expected}


def test_six_pods_fit_the_chip_with_the_moe_profile():
    fabric = planned("six-pods", {"qos.profile": "moe"})
    assert fabric.ids == planned("six-pods").ids
    assert fabric.voqs_per_ncp <= 65_536
    assert max(box.switch_id for box in fabric.boxes.values()) < 2047
    system_ports = {port.system_port for port in fabric.all_host_ports()}
    assert len(system_ports) == 10_368
    assert max(system_ports) < 32_768


def test_addresses_are_dense_with_the_ncp_on_the_even_one():
    every = list(planned("small", {"hosts.ipv6-pool": "fd00::/64"}).all_host_ports())
    assert [port.ipv4.ncp_interface for port in every] == [
        f"{ip_address('10.64.0.0') + 2 * n}/31" for n in range(144)
    ]
    assert (every[1].ipv4.host, every[1].ipv6.host_interface) == ("10.64.0.3", "fd00::3/127")


def test_growth_and_breakout_change_nothing_that_exists():
    old = planned("two-stage", {"topology.ncp.per-pod": 2, **ports(("ncp-1-1:eth1", {"breakout": "4x50g"}))})
    wider = ports(("ncp-1-1:eth1", {"breakout": "4x50g"}), ("ncp-1-2:eth7", {"breakout": "4x25g"}))
    new = planned("two-stage", {"topology.pods": 4, **wider})
    assert incompatibility(old, new) is None
    assert old.boxes.items() < new.boxes.items()
    assert set(old.topology.cables()) < set(new.topology.cables())

    def identities(fabric):
        return {(p.box, p.cage, p.channel, p.system_port, p.ipv4) for p in fabric.all_host_ports()}

    assert identities(old) < identities(new)
    assert len({each[3] for each in identities(new)}) == len({each[4] for each in identities(new)}) == 582


@pytest.mark.parametrize(
    ("old", "changes", "why"),
    [
        ("small", {"topology.ncf.per-pod": 4}, "links-per-ncf to 20"),
        ("two-stage", {"topology.spine.per-plane": 3}, "per-plane at 2"),
        ("two-stage", {"topology.pods": 1, "topology.spine": None}, "second stage"),
        ("two-stage", {"topology.max-pods": 3}, "pod slots from 4 to 3"),
        ("small", {"topology.ncp.platform": "ncp-18x400g"}, "topology.ncp.platform"),
    ],
)
def test_a_change_that_moves_cables_or_ids_is_explained(old, changes, why):
    assert why in incompatibility(planned(old), planned(old, changes))


def test_optional_keys_reach_ports_and_routes():
    fabric = planned("features")
    store = fabric.host_port("NCP-1-3:eth1")
    assert (store.wire, store.host, store.description) == ((100, 9000, 73), "store-001:nic0", "storage row B")
    assert list(fabric.host_ports("ncp-1-4"))[31:34] == ["eth32", "eth33/1", "eth33/2"]
    assert [fabric.host_port(f"ncp-1-2:eth{n}").tenant for n in (8, 9, 17)] == ["red", "blue", ""]
    assert fabric.routes("ncp-1-3") == (("", "10.99.0.0/24", "eth1", store.ipv4.host),)
    assert fabric.host_ports("ncf-1-1") == {}


def test_later_entries_win_and_host_names_pair_up_with_ports():
    fabric = planned(
        "small",
        {"drained": ["ncf-1-2", "ncp-1-1:fab[1-2]"]}
        | ports(
            ("ncp-1-1:eth2/2", {"enabled": False}),
            ("ncp-1-1:eth[1-2]", {"breakout": "2X100G", "mtu": 4200, "host": "gpu-[009-010]:nic[0-1]"}),
            ("ncp-1-1:eth1/1", {"mtu": 1500}),
            ("ncf-1-1:fab3", {"description": "patched"}),
        ),
    )
    assert [(p.mtu, p.host, p.enabled) for p in fabric.names.ports(["ncp-1-1:eth[1-2]"])] == [
        (1500, "gpu-009:nic0", None),
        (4200, "gpu-009:nic1", None),
        (4200, "gpu-010:nic0", None),
        (4200, "gpu-010:nic1", False),
    ]
    assert fabric.link_settings(Endpoint("ncf-1-1", "fab3")) == (None, "patched")
    assert (fabric.drained_boxes, len(fabric.drained_links)) == ({"ncf-1-2"}, 2)


def test_an_address_moves_once_its_old_port_gives_it_up():
    take = ("ncp-1-2:eth5", {"ipv4": "10.64.0.0/31"})
    assert "overlaps the subnet of ncp-1-1:eth1" in refusal("small", ports(take))
    fabric = planned("small", ports(take, ("ncp-1-1:eth1", {"ipv4": "none"})))
    assert fabric.host_port("ncp-1-2:eth5").ipv4 == ("10.64.0.0", "10.64.0.1", 31)
    assert fabric.host_port("ncp-1-1:eth1").ipv4 is None


def test_a_route_with_several_ports_lands_on_each_owner_in_their_tenant():
    fabric = planned("features", {"routes": [{"prefix": "FD99::/64", "via": "ncp-1-[1-2]:eth1"}]})
    assert fabric.routes("ncp-1-1") == (("red", "fd99::/64", "eth1", "fd00:64::1"),)
    assert fabric.routes("ncp-1-2") == (("red", "fd99::/64", "eth1", "fd00:64::49"),)


def test_the_400g_platform_also_runs_at_200g():
    fast = {"topology.ncp.platform": "ncp-18x400g"}
    assert planned("small", fast).host_port("ncp-1-1:eth18").speed_gbps == 400
    assert round(planned("small", fast | {"hosts.speed": "200G"}).speedup, 2) == 2.22


@pytest.mark.parametrize(
    ("example", "changes", "limit", "key"),
    [
        ("pod", {"topology.ncp.per-pod": 97}, "which has 96", "topology.ncp.per-pod"),
        ("pod", {"topology.ncf.per-pod": 41}, "has 40", "topology.ncf.per-pod"),
        ("small", {"topology.ncp.links-per-ncf": 21}, "has 40", "topology.ncp.links-per-ncf"),
        ("six-pods", {"topology.pods": 7}, "ports on each spine", "topology.pods"),
        ("six-pods", {"topology.ncp.per-pod": 49}, "48 facing down", "topology.ncp.per-pod"),
        ("six-pods", {"topology.pods": 12, "topology.spine.per-plane": 16}, "switch ids", "topology.pods"),
        ("six-pods", own_ncp(system_ports=8000), "system ports, but the limit is 8,000", "topology.pods"),
        ("six-pods", own_ncp(voqs=16384), "VOQs", "topology.pods"),
        ("pod", own_ncp(voqs=4096), "VOQs", "topology.ncp.per-pod"),
    ],
)
def test_a_refusal_names_the_limit_and_the_most_that_fits(example, changes, limit, key):
    message = refusal(example, changes)
    assert limit in message
    most = int(re.search(rf"most that fits is [a-z ]*{key.rpartition('.')[2]}: (\d+)", message)[1])
    planned(example, changes | {key: most})
    refusal(example, changes | {key: most + 1})


def test_a_small_pool_is_refused_with_the_smallest_that_fits():
    assert "a /19, such as 10.64.0.0/19" in refusal("pod", {"hosts.ipv4-pool": "10.64.0.0/20"})
    assert planned("pod", {"hosts.ipv4-pool": "10.64.0.0/19"}).host_port_count == 3456


def test_fewer_pod_slots_make_room_for_more_classes():
    changes = {"topology.spine.per-plane": 6, "qos.profile": "moe"}
    assert "max-pods to 7" in refusal("six-pods", changes)
    assert planned("six-pods", changes | {"topology.max-pods": 7}).ids.voqs_per_port == 5


@pytest.mark.parametrize(
    ("example", "changes", "words"),
    [
        ("pod", {"topology.pods": 2}, "need spines"),
        ("small", {"hosts.ipv4-pool": "198.18.0.0/15"}, "in-band"),
        ("small", ports(("ncp-1-1:eth1", {"speed": "400g"})), "use one of: 200g, 100g"),
        ("six-pods", ports(("ncp-1-1:eth21", {"breakout": "4x50g"})), "fits on eth1 to eth20"),
        ("six-pods", ports(("ncp-1-[1-15]:eth[1-36]", {"breakout": "2x100g"})), "at most 506 ports"),
        (
            "small",
            {"tenants": [{"name": n, "ports": "ncp-1-1:eth[2-3]"} for n in "ab"]},
            "overlap at ncp-1-1:eth2",
        ),
        (
            "features",
            {"routes": [{"prefix": "10.9.0.0/16", "via": "ncp-1-1:eth[8-9]"}]},
            "never cross tenants",
        ),
        ("small", {"routes": [{"prefix": "fd99::/64", "via": "ncp-1-1:eth1"}]}, "hosts.ipv6-pool"),
        ("small", own_ncp(neighbors=100), "144 neighbour entries"),
        ("small", own_ncp(routes=100), "remove 44"),
        ("small", {"timers.keepalive-s": 100}, "grace-s to 200"),
    ],
)
def test_what_cannot_be_built_is_refused(example, changes, words):
    assert words in refusal(example, changes)


def test_warnings_appear_only_where_they_apply():
    def warnings(example):
        return " ".join(summarize(planned(example))["warnings"])

    assert "oversubscribed" in warnings("thin")
    assert "cannot take a second pod" in warnings("pod")
    assert "oversubscribed" not in warnings("pod")
    assert warnings("six-pods") == ""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ncp-1-1", "name one, such as ncp-1-1:eth1"),
        ("ncp-1-9:eth1", "ncp-1-1 to ncp-1-4"),
        ("ncp-1-1:eth37", "eth1 to eth36"),
        ("ncp-1-1:eth1/1", "not broken out"),
        ("ncp-1-4:eth33", "eth33/1 to eth33/2"),
        ("ncp-1-4:eth33/3", "has 2 channels"),
        ("ncf-1-1:eth1", "no host ports"),
        ("ncp-1-1:fab41", "fab1 to fab40"),
    ],
)
def test_a_wrong_endpoint_is_told_what_exists(text, words):
    with pytest.raises(Malformed, match=words):
        planned("features").endpoint(text)


def test_selectors_expand_in_order_and_keep_leading_zeros():
    assert expand("a[1-2]:b[7, 9-10]") == ["a1:b7", "a1:b9", "a1:b10", "a2:b7", "a2:b9", "a2:b10"]
    assert expand("gpu-[099-100]") == ["gpu-099", "gpu-100"]


@pytest.mark.parametrize(
    "selector", ["a[1-999999999][1-999999999]", "a[3-1]", "a[1-2", "a[x]", "a[]", "a" * 2000]
)
def test_a_bad_or_endless_selector_is_refused(selector):
    with pytest.raises(Malformed):
        expand(selector)


def test_an_absent_ncp_has_no_cables_and_renumbers_nothing():
    full = planned("small")
    fabric = planned(
        "small",
        {"boxes": [{"select": "ncp-1-[2-3]", "absent": True}, {"select": "ncp-1-3", "absent": False}]},
    )
    assert list(fabric.topology.cables()) == [
        each for each in full.topology.cables() if each.lower.box != "ncp-1-2"
    ]
    assert list(fabric.all_host_ports()) == [port for port in full.all_host_ports() if port.box != "ncp-1-2"]
    assert "fab21" not in fabric.topology.expected_peers("ncf-1-1")


@pytest.mark.parametrize(
    ("select", "more", "kind", "cause"),
    [
        ("ncf-1-1", {}, Malformed, "only an NCP's slot"),
        ("ncp-1-[1-4]", {}, Unbuildable, "every NCP of pod 1"),
        ("ncp-1-2", {"ports": [{"select": "ncp-1-2:eth1", "mtu": 4200}]}, Malformed, "is an empty slot"),
    ],
)
def test_an_absent_box_that_makes_no_sense_is_refused(select, more, kind, cause):
    assert cause in refusal("small", {"boxes": [{"select": select, "absent": True}]} | more, kind)
