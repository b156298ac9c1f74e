import time
from dataclasses import replace

import pytest

from ddcos.packets import ip
from ddcos.sdk.tables import BlockKey, Table, Write
from ddcos.views.state import BoxState
from ddcos_agent.core.l3 import punts
from ddcos_controller.telemetry import collector
from ddcos_controller.telemetry.cell_accounting import CellAccounting
from tests.agent.running import TESTER
from tests.controller.api.web.planned import planned_view
from tests.controller.running import plan
from tests.controller.telemetry.rig import watched_fabric
from tests.controller.telemetry.servers import INTENT
from tests.support import eventually


@pytest.fixture(autouse=True)
def quick_samples(monkeypatch):
    monkeypatch.setattr(collector, "PACES", (collector.SampleRate(12, 0.2, 0.2, 30, 0.5),))


async def ping(lab):
    return await lab.rack.ping("ncp-1-1:eth1", "ncp-1-3:eth1", count=10, size=4000, timeout_s=0.1)


async def alarms_after_traffic(lab, wanted):
    """A short burst, once there are samples from before it."""
    began = time.monotonic()
    await eventually(lambda: time.monotonic() - began > lab.telemetry.collector.pace.lag_s + 0.5)
    assert (await ping(lab)).received < 10
    await eventually(lambda: lab.alarms == wanted)


async def test_a_chip_that_counts_its_loss_is_named_once(servers):
    servers.rack.chips["ncf-1-1"].corrupt(
        Write(Table.REACHABILITY, servers.plan.boxes["ncp-1-3"].switch_id, None)
    )
    await alarms_after_traffic(servers, [("packet-loss", "ncf-1-1")])
    diagnosis = await servers.diagnose()
    assert [(each.cause, each.resource) for each in diagnosis.findings] == [("packet-loss", "ncf-1-1")]
    assert {"cell-unreachable", "reassembly-timeout"} <= {each.reason for each in diagnosis.drops}


@pytest.mark.parametrize(("place", "named"), [("ncf-1-2", "ncf-1-2"), ("ncf-1-1:fab10", "ncp-1-3:fab2")])
async def test_cells_that_vanish_are_traced_to_their_box_or_link(servers, place, named):
    servers.rack.set_silent_loss(place, 0.2)
    await alarms_after_traffic(servers, [("packet-loss", named)])
    assert not any(
        reason.startswith("cell-") for chip in servers.rack.chips.values() for reason in chip.drops
    )
    assert await servers.causes() == [("packet-loss", named)]


async def test_a_single_host_is_not_clean_while_its_packets_are_lost_at_another_ncp(servers):
    servers.rack.set_silent_loss("ncf-1-1:fab10", 0.5)
    await alarms_after_traffic(servers, [("packet-loss", "ncp-1-3:fab2")])
    diagnosis = await servers.diagnose("gpu-004:nic1")
    assert diagnosis.verdict == "unknown" and "ncp-1-3:fab2" in diagnosis.notes[0]
    # This one's NCP has missed replies, but is not to blame.
    assert await servers.causes("gpu-004:nic0") == [("packet-loss", "ncp-1-3:fab2")]


async def test_a_chip_that_has_lost_a_hosts_entry_raises_packet_loss(servers, monkeypatch):
    monkeypatch.setattr(punts, "SPREAD_S", 0.1)
    chip, owner = servers.rack.chips["ncp-1-1"], servers.plan.boxes["ncp-1-3"].switch_id
    for key in [key for key in chip.tables.neighbors if key.owner == owner]:
        chip.corrupt(Write(Table.NEIGHBORS, key, None))
    await alarms_after_traffic(servers, [("packet-loss", "ncp-1-3")])
    assert [(each.reason, each.count) for each in (await servers.diagnose()).drops] == [
        ("neighbor-missing", 10)
    ]


async def test_packets_for_a_host_that_has_carrier_and_does_not_answer_are_not_clean(servers):
    host = servers.rack.host("ncp-1-2:eth1")
    address = host.address(4)
    servers.rack.cut("ncp-1-2:eth1")
    await eventually(lambda: servers.alarms)
    host.reconfigure(replace(host.config, addresses={}))
    servers.rack.mend("ncp-1-2:eth1")
    await servers.converged()
    await eventually(lambda: not servers.alarms)
    up_s = time.time()
    await eventually(lambda: time.time() - up_s > 4 * servers.telemetry.collector.pace.lag_s)
    since_s, sender = time.time(), servers.rack.host("ncp-1-1:eth2")
    sender.wire.send(sender.frame(ip.Packet(sender.address(4), address, ip.UDP, bytes(16))))
    await eventually(lambda: "host-silent" in servers.telemetry.view.live["ncp-1-2"].drops)
    assert await servers.causes(since_s=since_s) == [("drops", "ncp-1-2")]
    assert (await servers.diagnose("gpu-002", since_s=since_s)).verdict == "unknown"


async def test_a_box_that_cannot_be_read_is_found_by_its_peers_counts(servers):
    await servers.boxes["ncf-1-2"].service.stop_management()
    await eventually(lambda: servers.alarms)
    servers.rack.set_silent_loss("ncf-1-2", 0.5)
    await alarms_after_traffic(servers, [("box-unreachable", "ncf-1-2"), ("packet-loss", "ncf-1-2")])


async def test_traffic_for_a_dead_ncp_is_that_boxs_alarm_alone(servers):
    await servers.power_off("ncp-1-3")
    await eventually(lambda: servers.alarms == [("box-down", "ncp-1-3")])
    began = time.monotonic()
    while time.monotonic() - began < 2 * servers.telemetry.collector.pace.lag_s:
        assert (await ping(servers)).received == 0
    assert servers.alarms == [("box-down", "ncp-1-3")]


async def test_counters_that_are_reset_or_away_make_no_finding(servers):
    box, state = servers.boxes["ncp-1-1"], servers.telemetry.view.live["ncp-1-1"]
    await servers.rack.ping("ncp-1-1:eth1", "192.0.2.1", count=9, timeout_s=0.05)
    await eventually(lambda: state.drops and state.ports["eth1"].in_discards)
    assert await servers.causes() == [("drops", "ncp-1-1:eth1")]
    since_s = time.time()

    box.chip.session.lose("it is being tested")
    await eventually(lambda: not state.drops and not state.sees_chip)
    assert servers.telemetry.hosts.counts()["unknown"] == 36
    servers.telemetry.flush()
    box.chip.resume()
    await eventually(lambda: state.drops and not servers.alarms)
    await box.store.call("ddcos-chip:clear-counters", {}, TESTER)
    await eventually(lambda: not state.ports["eth1"].in_discards)
    servers.telemetry.flush()
    await box.restart()
    await eventually(lambda: servers.telemetry.view.live.get("ncp-1-1", state) is not state)
    assert await servers.causes(since_s=since_s) == [("chip-fault", "ncp-1-1")]


def test_steady_traffic_that_is_sampled_out_of_step_blames_only_the_lossy_cable():
    view, accounting, cells_per_s = planned_view("small"), CellAccounting(), 10**7
    for second in range(60):
        for number, (name, peers) in enumerate(view.peers.items()):
            at_s, state = second + number / 7, BoxState()
            for port in peers:
                lost = 0.2 * max(0, at_s - 10) if (name, port) == ("ncp-1-2", "fab3") else 0
                state.link_counts[port].out_cells = int(at_s * cells_per_s)
                state.link_counts[port].in_cells = int((at_s - lost) * cells_per_s)
            accounting.sample(name, state, peers, 2, at_s)
        found = accounting.lost(view, 10, 2, second + 0.9) if second > 12 else {}
        assert {str(cable.lower) for cable in found} <= {"ncp-1-2:fab3"}
    assert 0 < sum(found.values()) <= 0.2 * 50 * cells_per_s


async def test_an_entry_that_an_audit_repairs_is_an_alarm_and_a_finding(tmp_path):
    async with watched_fabric(tmp_path, plan(INTENT | {"timers": {"audit-s": 1}})) as lab:
        owner = lab.plan.boxes["ncp-1-3"].switch_id
        lab.rack.chips["ncp-1-1"].corrupt(Write(Table.NEIGHBORS, BlockKey(owner), None))
        await eventually(lambda: lab.alarms == [("table-damaged", "ncp-1-1")])
        assert await lab.causes() == [("chip-fault", "ncp-1-1")]
