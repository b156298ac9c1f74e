import contextlib

import pytest
from msgspec.structs import replace

from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.destinations import find_pairs
from ddcos.fabric.plan.planner import Fabric
from ddcos.sdk.tables import BlockKey, Discard, FabricLink, Table, ToInterface, Write
from ddcos.views import tables
from ddcos_controller.assurance.trace import trace
from tests.agent.northbound.documents import interface
from tests.agent.running import example
from tests.controller.telemetry.rig import watched_fabric
from tests.ddcos.sdk.routing_writes import rerouted
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")


def unaudited(name):
    """So that no agent repairs a planted entry before it is looked for."""
    return Fabric(parse_intent({**example(name).intent.document(), "timers": {"audit-s": 3600}}))


@contextlib.contextmanager
def corrupted(lab, box, table, key, change):
    chip = lab.rack.chips[box]
    old = chip.tables[table].get(key)
    chip.corrupt(Write(table, key, change(old)))
    yield
    chip.corrupt(Write(table, key, old))


def route(lab, box, prefix, target, vrf=""):
    table, key, page = rerouted(lab.rack.chips[box].tables, prefix, target, vrf)
    return box, table, key, lambda _: page


def first(**fields):
    return lambda block: (replace(block[0], **fields), *block[1:])


async def traced(lab, source, destination):
    ((port, address, meant),) = find_pairs(lab.plan, lab.plan.names, source, destination, ipv6=False)
    return await trace(lab.plan, lab.telemetry.connect, port, address, None, meant)


@pytest.fixture
async def lab(tmp_path):
    async with watched_fabric(tmp_path, unaudited("small")) as watched:
        yield watched


async def test_every_kind_of_wrong_entry_is_named_with_its_box(lab):
    two = lab.plan.boxes["ncp-1-2"].switch_id
    block = BlockKey(two)
    elsewhere = ToInterface("", lab.plan.host_port("ncp-1-2:eth2").system_port)
    subnet = "10.64.0.72/31"
    # Box, table, key, change, words in the finding, and where a trace to ncp-1-2:eth1 stops.
    cases = [
        (
            *route(lab, "ncp-1-1", subnet, None),
            f"{subnet}: is missing; it should lead to ncp-1-2:eth1",
            "route",
        ),
        (*route(lab, "ncp-1-1", subnet, Discard()), "discards its packets, but should lead", "route"),
        (*route(lab, "ncp-1-1", subnet, elsewhere), "leads to ncp-1-2:eth2, but should", "neighbor"),
        (*route(lab, "ncp-1-3", "10.64.0.1/32", elsewhere), "10.64.0.1/32: should not be there", None),
        (
            "ncp-1-1",
            Table.NEIGHBORS,
            block,
            lambda b: b[1:],
            "10.64.0.73 on ncp-1-2:eth1: is missing",
            "neighbor",
        ),
        ("ncp-1-1", Table.NEIGHBORS, block, first(encap_index=0x200FFF), "encap_index is 2101247", "encap"),
        ("ncp-1-2", Table.NEIGHBORS, block, first(encap_index=0x200FFF), "encap_index is 2101247", "encap"),
        ("ncp-1-2", Table.NEIGHBORS, block, first(mac="02:00:00:00:00:99"), "mac is", "encap"),
        ("ncp-1-1", Table.SYSTEM_PORTS, block, lambda b: b[1:], "(ncp-1-2:eth1): is missing", "system-port"),
        ("ncp-1-1", Table.SYSTEM_PORTS, block, first(voqs=1), "voqs is 1, not 8", "voq"),
        ("ncp-1-4", Table.INBAND_PORTS, two, lambda e: replace(e, encap_index=0x200001), "ncp-1-2", None),
        (
            "ncp-1-4",
            Table.ROUTER_INTERFACES,
            "eth3",
            lambda e: replace(e, vrf="red"),
            "eth3: vrf is 'red'",
            None,
        ),
        ("ncp-1-4", Table.PORTS, "eth3", lambda e: replace(e, mtu=1500), "eth3: mtu is 1500", None),
        ("ncp-1-4", Table.QOS, 0, lambda e: replace(e, cell_bytes=128), "cell_bytes is 128", None),
        ("ncp-1-1", Table.REACHABILITY, two, lambda _: None, "ncp-1-2: is missing", "links"),
        ("ncp-1-1", Table.REACHABILITY, two, lambda links: links & ~1, "lists fab[2-40]", None),
        (
            "ncf-1-2",
            Table.REACHABILITY,
            two,
            lambda links: links | 1 << 40,
            "fab41 leads to ncp-1-3",
            "links",
        ),
        ("ncf-1-1", Table.REACHABILITY, two, lambda _: None, "ncp-1-2: is missing", "links"),
    ]
    assert (await lab.verify()).ok
    for box, table, key, change, words, stage in cases:
        with corrupted(lab, box, table, key, change):
            verdict = await lab.verify()
            assert [(f.box, f.table) for f in verdict.findings] == [(box, table)], verdict.findings
            assert not verdict.ok and words in verdict.findings[0].text
            stop = (await traced(lab, "ncp-1-1:eth1", "ncp-1-2:eth1")).stops_at
            assert (stop and stop.stage) == stage, words
            if stage:
                assert (await lab.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", 4, 4000, 26)).received < 4, words
    assert (await lab.verify()).ok


async def test_only_ports_that_are_up_with_a_host_are_counted(lab):
    lab.rack.cut("ncp-1-1:eth1")
    lab.rack.swap("ncp-1-1:eth2", "ncp-1-2:eth2")
    lab.rack.host("ncp-1-3:eth4").storm([3])
    await lab.boxes["ncp-1-3"].merge(interface("eth3", enabled=False))
    await eventually(lambda: ("pfc-storm", "ncp-1-3:eth4") in lab.alarms)
    await lab.converged()
    verdict = await lab.verify()
    assert {f"{each.box}:{each.port}": each.state for each in verdict.unproved} == {
        "ncp-1-1:eth1": "down",
        "ncp-1-1:eth2": "silent",
        "ncp-1-2:eth2": "silent",
        "ncp-1-3:eth3": "disabled",
        "ncp-1-3:eth4": "pausing",
    }
    assert (verdict.host_ports, verdict.host_ports_total) == (139, 144)
    assert not (await traced(lab, "ncp-1-1:eth2", "ncp-1-4:eth1")).ok, "its host is on another port"


async def test_a_fabric_with_no_hosts_yet_has_right_tables_and_proves_nothing(lab):
    for port in lab.plan.all_host_ports():
        lab.rack.cut(str(port.endpoint))
    await lab.converged()
    verdict = await lab.verify()
    assert (verdict.ok, verdict.verdict, verdict.host_ports) == (True, "unknown", 0)


async def test_what_lies_behind_an_unreadable_ncp_is_unknown(lab):
    await lab.stop_agent("ncp-1-2")
    verdict, path = await lab.verify(), await traced(lab, "ncp-1-1:eth1", "ncp-1-2:eth1")
    assert (verdict.ok, verdict.verdict, verdict.host_ports) == (False, "unknown", 108)
    assert {(each.box, each.state) for each in verdict.unproved} == {("ncp-1-2", "unknown")}
    assert (path.ok, path.verdict) == (False, "unknown")


async def test_trace_and_ping_both_reach_a_gateway(lab):
    gateway = lab.plan.host_port("ncp-1-2:eth1").ipv4.ncp
    assert (await lab.rack.ping("ncp-1-1:eth1", gateway)).received == 1
    assert (await traced(lab, "ncp-1-1:eth1", gateway)).verdict == "delivered"


async def test_trace_and_ping_both_stop_at_a_source_with_no_route_back(lab):
    with corrupted(lab, *route(lab, "ncp-1-1", "10.64.0.0/31", None)):
        assert (await lab.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", timeout_s=0.05)).received == 0
        assert (await traced(lab, "ncp-1-1:eth1", "ncp-1-2:eth1")).stops_at.stage == "ingress"


async def test_link_isolated_behind_the_agents_back_is_found(lab):
    lab.rack.chips["ncp-1-1"].tables.fabric_links[4] = FabricLink()
    assert ("ncp-1-1", "fabric_links", "fab5") in [
        (f.box, f.table, f.entry) for f in (await lab.verify()).findings
    ]


async def test_passes_while_a_path_is_left_and_fails_when_none_is(lab):
    lab.rack.cut("ncp-1-1:fab21")
    await lab.power_off("ncf-1-1")
    await lab.converged()
    verdict = await lab.verify()
    assert verdict.ok and "ncf-1-1" in verdict.notes[0] and "81 of 160" in verdict.notes[1]

    for link in range(22, 41):
        lab.rack.cut(f"ncp-1-1:fab{link}")
    await lab.converged()
    (finding,) = (await lab.verify()).findings
    assert (finding.box, finding.entry) == (
        "ncp-1-1",
        "ncp-1-2, ncp-1-3, ncp-1-4",
    ) and "no path" in finding.text


async def test_drained_ncf_passes_and_an_unreadable_one_in_use_does_not(lab):
    await lab.boxes["ncf-1-1"].merge({"ddcos-fabric:fabric": {"drained": True}})
    await lab.converged()
    assert (await lab.verify()).findings == []
    await lab.stop_agent("ncf-1-2")
    (finding,) = (await lab.verify()).findings
    assert finding.box == "ncf-1-2" and "cells still cross it" in finding.text


async def test_tenants_reach_their_own_and_no_others(tmp_path):
    async with watched_fabric(tmp_path, unaudited("features")) as lab:
        assert (await lab.verify()).findings == []
        assert (await traced(lab, "ncp-1-1:eth1", "ncp-1-2:eth8")).ok
        assert (await traced(lab, "ncp-1-4:eth33/2", "10.99.0.7")).ok
        stop = (await traced(lab, "ncp-1-1:eth1", "ncp-1-2:eth9")).stops_at
        assert stop.stage == "route" and "tenant blue" in stop.text
        assert await lab.causes() == []

        blue = lab.plan.host_port("ncp-1-2:eth9")
        leak = route(lab, "ncp-1-1", f"{blue.ipv4.ncp}/31", ToInterface("blue", blue.system_port), "red")
        with corrupted(lab, *leak):
            (finding,) = (await lab.verify()).findings
        assert finding.box == "ncp-1-1"
        assert "in tenant red: leads into another tenant, to ncp-1-2:eth9" in finding.text


async def test_derived_table_is_the_one_that_learning_chips_hold(tmp_path):
    async with watched_fabric(tmp_path, example("two-stage"), learning=True) as lab:
        for end in ("ncp-1-1:fab1", "ncf-2-3:fab49", *(f"ncp-2-2:fab{n}" for n in range(11, 21))):
            lab.rack.cut(end)
        await lab.power_off("spine-1-1")
        await lab.converged()
        verdict = await lab.verify()
        assert (verdict.findings, verdict.reachability) == ([], "derived")
        derived = {name: {} for name in lab.boxes.keys() - lab.stopped}
        for row in (await tables.reachability(lab.source())).items:
            assert row.source == "derived"
            links = sum(1 << int(port[3:]) - 1 for port in row.ports)
            derived[row.box] |= {lab.plan.boxes[ncp].switch_id: links for ncp in row.destinations}
        assert derived == {name: lab.rack.chips[name].reachability() for name in derived}
        steps = (await traced(lab, "ncp-1-1:eth1", "ncp-2-2:eth1")).steps
        assert [step.ok for step in steps if step.stage == "links"] == [True] * 4


async def test_findings_past_the_limit_are_counted_and_not_listed(lab, monkeypatch):
    monkeypatch.setattr("ddcos_controller.assurance.verify.MAX_FINDINGS", 1)
    block = BlockKey(lab.plan.boxes["ncp-1-2"].switch_id)
    with (
        corrupted(lab, "ncp-1-1", Table.NEIGHBORS, block, lambda b: b[1:]),
        corrupted(lab, "ncp-1-3", Table.NEIGHBORS, block, lambda b: b[2:]),
    ):
        verdict = await lab.verify()
    assert (verdict.ok, len(verdict.findings)) == (False, 1) and verdict.omitted
