"""Rehearsals from given conditions, with no live fabric."""

import base64

import msgspec
import pytest
import yaml

from ddcos.base.errors import BadInput
from ddcos.fabric.loader import load_fabric, parse_fabric
from ddcos.packets.bgp import pack_prefixes
from ddcos_controller.scheduling.twin_model import (
    Conditions,
    TwinChange,
    TwinJob,
    TwinModel,
    TwinPaths,
    TwinPeer,
)
from ddcos_lab.peering.peer import made_up_prefixes
from ddcos_lab.rehearsal import wording
from ddcos_lab.rehearsal.run import Scenario, rehearse
from ddcos_lab.rehearsal.twin import Twin
from tests.support import EXAMPLES

INTENT = yaml.safe_load("""
name: twin
topology: {ncp: {platform: ncp-36x200g, per-pod: 3}, ncf: {platform: ncf-96x200g, per-pod: 4}}
hosts: {ipv4-pool: 10.64.0.0/14}
ports:
  - {select: "ncp-1-1:eth[1-32]", host: "gpu-[1-4]:nic[0-7]"}
  - {select: "ncp-1-2:eth[1-32]", host: "gpu-[5-8]:nic[0-7]"}
  - {select: "ncp-1-3:eth36", host: "edge:et1", ipv4: 192.0.2.1/31}
routes: [{prefix: 198.51.100.0/24, via: ["ncp-1-3:eth1"]}]
bgp: {asn: 65000, peers: [{port: "ncp-1-3:eth36", asn: 65100, import: [11.0.0.0/8]}]}
""")
LIVE = parse_fabric(yaml.safe_dump(INTENT))


def job(name, *servers, tenant=None):
    ports = [str(port.endpoint) for port in LIVE.names.ports(servers)]
    return TwinJob(id=name, ports=ports, tenant=tenant, uses=[])


CROSSING = [
    job(str(n), f"gpu-{n}", f"gpu-{n + 4}", tenant="job:1:a" if n == 1 else None) for n in (1, 2, 3, 4)
]
NLRI = base64.b64encode(pack_prefixes(made_up_prefixes(20), 32)).decode()
PATHS = TwinPaths(local_preference=100, as_path_length=2, origin=0, med=0, nlri=NLRI)
PEER = TwinPeer(port="ncp-1-3:eth36", address="192.0.2.0", asn=65100, filtered=1, paths=[PATHS])


def play(file=None, drain=(), fail=(), jobs=(), most=None, live=LIVE, **conditions):
    conditions.setdefault("links_in_service", live.topology.link_count)
    change = file and TwinChange(intent=INTENT | file, objections=[], unset_secrets=[])
    model = TwinModel(revision=1, intent={}, jobs=jobs, conditions=Conditions(**conditions), change=change)
    return rehearse(live, model, Scenario(file and "new.yaml", drain, fail, most), lambda *_: None)


def kinds(found):
    return [each.kind for each in found.findings]


@pytest.mark.parametrize("learning", [False, True])
def test_slowdown_follows_the_links_that_are_left(learning):
    """32 NICs fill more than 30 links, so from there on time goes inversely with their number."""
    down = [
        f"ncp-1-1:fab{n}"
        for n in range(1, 41)
        if LIVE.topology.peer(LIVE.endpoint(f"ncp-1-1:fab{n}")).box == "ncf-1-4"
    ]
    found = play(
        drain=["ncf-1-1"], jobs=CROSSING, links_down=down, links_in_service=110, learning_chips=learning
    )
    assert [each.slowdown for each in found.jobs] == pytest.approx([30 / 20] * 4, rel=0.01)
    assert found.ok and found.after.verify == "ok"
    assert found.jobs[0].text.startswith("this drain slows job 1's all-reduce by 50%")


def test_a_job_within_one_ncp_is_not_slowed_and_one_past_the_limit_is_a_finding():
    jobs = [job("near", "gpu-[1-2]"), *CROSSING[2:]]
    found = play(drain=["ncf-1-[1-3]"], jobs=jobs, most=1.05)
    assert {each.id: each.slowdown > 1.5 for each in found.jobs} == {"near": False, "3": True, "4": True}
    assert kinds(found) == ["job", "job", "capacity"]


def test_a_job_that_loses_a_nic_stops():
    found = play(fail=["gpu-5:nic3"], jobs=CROSSING[:2])
    assert [(each.effect, each.slowdown) for each in found.jobs] == [("stops", None), ("runs", 1.0)]
    assert found.findings[0].text == "this failure stops job 1: it loses gpu-5:nic3"


def test_a_job_is_told_what_it_loses_of_a_tenant_that_it_uses():
    live = parse_fabric(yaml.safe_dump(INTENT | {"tenants": [{"name": "storage", "hosts": ["gpu-8"]}]}))
    reads = CROSSING[0].model_copy(update={"uses": ["storage"]})
    found = play(fail=["gpu-8:nic0"], jobs=[reads, CROSSING[1]], live=live)
    assert [each.text.endswith("it loses gpu-8:nic0") for each in found.jobs] == [True, False]


def test_a_file_that_parts_a_jobs_servers_stops_it():
    found = play({"tenants": [{"name": "other", "hosts": ["gpu-6"]}]}, jobs=CROSSING[:2])
    assert [each.effect for each in found.jobs] == ["runs", "stops"]


def test_a_job_whose_servers_are_apart_already_is_unknown():
    found = play(jobs=[job("9", "gpu-[1-2]"), job("1", "gpu-1", tenant="job:1:a")])
    assert (found.verdict, found.jobs[1].slowdown) == ("unknown", None)


def test_a_drain_that_brings_bad_links_back_is_a_finding():
    bad = [str(link.lower) for link in LIVE.topology.links() if link.lower.box == "ncp-1-1"]
    bad = [end for end in bad if LIVE.topology.peer(LIVE.endpoint(end)).box == "ncf-1-4"][:2]
    found = play(drain=["ncf-1-[1-2]"], links_with_errors=bad, links_in_service=118)
    assert (kinds(found), found.unknown) == (["errors"], [])


def test_what_was_broken_before_is_no_finding():
    found = play(drain=["ncf-1-1"], dead_boxes=["ncp-1-2"], ports_down=["ncp-1-1:eth1"], links_in_service=80)
    assert found.ok and (found.before.host_ports, found.after.links_in_service) == (71, 60)


def test_routes_that_lose_their_last_way_are_findings():
    found = play(fail=["edge", "ncp-1-3:eth1"], peers=[PEER])
    assert kinds(found) == ["hosts", "routes"] and "for 21 routes: 11.0.0.0/24" in found.findings[1].text


def test_a_route_whose_next_hop_is_silent_already_is_not_lost():
    assert kinds(play(fail=["ncp-1-3:eth1"], silent_ports=["ncp-1-3:eth1"])) == ["hosts"]


def test_a_route_that_the_file_drops_is_no_finding_but_one_that_it_filters_is():
    peers = [INTENT["bgp"]["peers"][0] | {"import": ["11.0.0.0/20", "12.0.0.0/8"]}]
    found = play({"routes": [], "bgp": {"asn": 65000, "peers": peers}}, peers=[PEER])
    assert kinds(found) == ["routes"] and "for 4 routes: 11.0.16.0/24" in found.findings[0].text
    assert "unknown which of the routes that ncp-1-3:eth36 filters" in found.notes[-1]


def test_a_peer_with_another_number_than_the_files_does_not_come_up():
    peers = [INTENT["bgp"]["peers"][0] | {"asn": 65101}]
    found = play({"bgp": {"asn": 65000, "peers": peers}}, peers=[PEER])
    assert (kinds(found), found.after.bgp_sessions) == (["routes"], 0)


@pytest.mark.parametrize(("ncps", "links", "ports"), [(4, 160, 144), (2, 80, 72)])
def test_a_file_adds_and_removes_boxes(ncps, links, ports):
    ncp = {"platform": "ncp-36x200g", "per-pod": ncps, "links-per-ncf": 10}
    file = {
        "topology": INTENT["topology"] | {"ncp": ncp},
        "ports": INTENT["ports"][:2],
        "routes": [],
        "bgp": None,
    }
    found = play(file)
    assert (found.after.links_in_service, found.after.host_ports, found.findings) == (links, ports, [])


def test_verify_catches_a_change_that_does_not_reach_a_chip(monkeypatch):
    async def only_the_plan(twin, new):
        twin.fabric = new
        return []

    monkeypatch.setattr(Twin, "apply", only_the_plan)
    found = play({"tenants": [{"name": "other", "hosts": ["gpu-6"]}]})
    assert set(kinds(found)) == {"verify"} and found.after.verify == "failed"


def test_a_twin_that_differs_from_the_fabric_gives_no_ok():
    found = play(links_in_service=119)
    assert (found.ok, found.verdict) == (False, "unknown") and "120 links" in found.unknown[0]


def test_one_chip_of_an_800g_box_fails():
    found = play(fail=["ncf-1-1:chip2"], live=(live := load_fabric(EXAMPLES / "lanes-800g.yaml")))
    lost = live.topology.link_count // live.topology.ncfs_per_pod // 2
    assert found.ok and found.before.links_in_service - found.after.links_in_service == lost


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"drain": ["gpu-1"]}, "host port"),
        ({"fail": ["ncf-1-1:fab90"]}, "no cable"),
        ({"fail": ["gpu-9"]}, "gpu-9"),
    ],
)
def test_a_wrong_target_is_bad_input(asked, words):
    with pytest.raises(BadInput, match=words):
        play(**asked)


def test_markdown_keeps_names_as_text():
    notes = ["on <b>x</b> [a](b) @all `y`, *z* www.example.net #12"]
    page = "\n".join(wording.markdown(msgspec.structs.replace(play(), notes=notes), str))
    assert page.endswith("- on `<b>x</b>` `[a](b)` `@all` `` `y` ``, `*z*` `www.example.net` `#12`")
