import time
from dataclasses import replace

import pytest

from ddcos.fabric.intent.selectors import Endpoint, expand
from ddcos.packets import ip
from ddcos.packets.lldp import Lldpdu
from ddcos.views.lldp import HostMap, LldpMatch
from ddcos.views.state import LldpNeighbor
from ddcos_controller.telemetry import hosts
from ddcos_controller.telemetry.host_list import host_list
from tests.controller.running import plan
from tests.controller.telemetry.servers import INTENT
from tests.support import eventually

MAC = "0c:42:a1:00:00:01"


def shown(lab):
    return [(alarm.kind, alarm.resource, alarm.host) for alarm in lab.telemetry.alarms()]


async def test_dead_ports_are_one_alarm_for_a_nic_a_server_a_rail_or_an_ncp(servers):
    for cut, resource, host in [
        ("ncp-1-1:eth1", "ncp-1-1:eth1", "gpu-001:nic0"),
        ("ncp-1-[1-2]:eth2", "ncp-1-1:eth2", "gpu-002"),
        ("ncp-1-2:eth[1-4]", "ncp-1-2:eth1", "gpu-[001-004]:nic1"),
        ("ncp-1-1:eth[1-36]", "ncp-1-1", "gpu-[001-004]:nic0"),
        ("ncp-1-3:eth7", "ncp-1-3:eth7", ""),
    ]:
        for end in expand(cut):
            servers.rack.cut(end)
        await eventually(lambda wanted=("host-port-down", resource, host): shown(servers) == [wanted])
        assert host in servers.telemetry.alarms()[0].text
        assert servers.telemetry.hosts.counts()["down"] == len(expand(cut))
        for end in expand(cut):
            servers.rack.mend(end)
        await eventually(lambda: not servers.alarms)


async def test_a_dead_nic_keeps_its_age_while_its_server_restarts(servers):
    servers.rack.cut("ncp-1-2:eth1")
    (before,) = await eventually(servers.telemetry.alarms)
    servers.rack.cut("ncp-1-1:eth1")
    await eventually(lambda: shown(servers) == [("host-port-down", "ncp-1-1:eth1", "gpu-001")])
    servers.rack.mend("ncp-1-1:eth1")
    await eventually(lambda: servers.telemetry.alarms() == [before])
    assert [record.host for record in await servers.telemetry.cleared(0)] == ["gpu-001:nic0"]


async def test_only_a_port_that_had_carrier_is_missed_after_the_controller_restarts(servers, monkeypatch):
    monkeypatch.setattr(hosts, "LINK_UP_S", 0.2)
    await servers.unwatch()
    servers.rack.cut("ncp-1-3:eth5")
    await servers.watch()
    await eventually(lambda: servers.alarms == [("host-port-down", "ncp-1-3:eth5")])

    await servers.unwatch()
    (servers.folder / "history.db").unlink()
    await servers.watch()
    assert servers.telemetry.hosts.counts()["unused"] == 1 and servers.alarms == []
    assert await servers.causes(since_s=time.time()) == []
    assert await servers.causes("ncp-1-3:eth5") == [("port-down", "ncp-1-3:eth5")]


async def test_a_port_that_the_intent_disables_is_no_fault(servers):
    servers.rack.cut("ncp-1-1:eth1")
    await eventually(lambda: servers.alarms)
    disabled = plan(INTENT | {"ports": [*INTENT["ports"], {"select": "ncp-1-1:eth1", "enabled": False}]})
    servers.telemetry.follow(disabled, dict.fromkeys(servers.boxes, "here"), {})
    assert servers.alarms == [] and servers.telemetry.hosts.counts()["disabled"] == 1


async def test_ports_that_were_shut_or_cut_before_the_window_are_findings(servers):
    shut = {"ietf-interfaces:interfaces": {"interface": [{"name": "eth2", "enabled": False}]}}
    await servers.boxes["ncp-1-1"].merge(shut)
    servers.rack.cut("ncp-1-2:eth3")
    await eventually(lambda: len(list(servers.telemetry.hosts.troubled())) == 2)
    diagnosis = await servers.diagnose(since_s=time.time())
    assert diagnosis.verdict == "faults"
    assert {(each.cause, each.host) for each in diagnosis.findings} == {
        ("port-down", "gpu-002:nic0"),
        ("port-down", "gpu-003:nic1"),
    }
    assert (await servers.diagnose("gpu-[001,004],ncf-1-1", since_s=time.time())).findings == []


async def test_the_ports_of_a_silent_box_are_unknown_and_its_dead_nic_has_not_cleared(servers):
    servers.rack.cut("ncp-1-2:eth1")
    (before,) = await eventually(servers.telemetry.alarms)
    await servers.boxes["ncp-1-2"].service.stop_management()
    await eventually(lambda: servers.alarms == [("box-unreachable", "ncp-1-2")])
    assert servers.telemetry.hosts.counts() == {"up": 72, "unknown": 36}
    assert servers.telemetry.alarms()[0].under == "ncp-1-2"
    await servers.boxes["ncp-1-2"].service.start_management()
    await eventually(lambda: servers.telemetry.alarms() == [before])


async def test_crossed_rails_are_one_alarm_and_one_finding_with_the_exchange(servers):
    servers.rack.swap("ncp-1-1:eth1", "ncp-1-2:eth1")
    await eventually(lambda: shown(servers) == [("host-miscabled", "ncp-1-1:eth1", "gpu-001")])
    fix = "exchange ncp-1-1:eth1 and ncp-1-2:eth1"
    assert servers.telemetry.alarms()[0].text.endswith(fix)
    findings = (await servers.diagnose(hosts=["gpu-001:nic1"])).findings
    assert (findings[0].cause, findings[0].fix) == ("wrong-host", fix)

    await servers.boxes["ncp-1-1"].restart()
    await servers.boxes["ncp-1-2"].restart()
    await eventually(lambda: servers.alarms == [("host-miscabled", "ncp-1-1:eth1")])
    servers.rack.swap("ncp-1-1:eth1", "ncp-1-2:eth1")
    await eventually(lambda: not servers.telemetry.alarms())


async def test_nameless_firmware_does_not_hide_a_wrong_server(servers):
    servers.rack.swap("ncp-1-1:eth1", "ncp-1-1:eth2")
    await servers.converged()
    for port in ("eth1", "eth2"):
        servers.rack.host(f"ncp-1-1:{port}").wire.send(Lldpdu(MAC, MAC).frame(MAC))
    state = servers.telemetry.view.live["ncp-1-1"]
    await eventually(lambda: len(state.speakers("eth1")) == len(state.speakers("eth2")) == 2)
    assert shown(servers) == [("host-miscabled", "ncp-1-1:eth1", "gpu-[001-002]:nic0")]


async def test_a_host_that_does_not_name_itself_leaves_the_verdict_unknown(servers):
    host = servers.rack.host("ncp-1-1:eth3")
    host.wire.send(Lldpdu(host.config.mac, "nic0", ttl_s=0).frame(host.config.mac))
    await eventually(lambda: not servers.telemetry.view.live["ncp-1-1"].speakers("eth3"))
    diagnosis = await servers.diagnose()
    assert diagnosis.verdict == "unknown" and "ncp-1-1:eth3" in diagnosis.notes[0]


async def test_hosts_are_unknown_until_a_restarted_agent_has_heard_them(servers):
    await servers.boxes["ncp-1-1"].restart()
    await eventually(lambda: servers.telemetry.hosts.counts() == {"up": 108})
    await eventually(lambda: not servers.telemetry.view.live["ncp-1-1"].speakers("eth1"))
    diagnosis = await servers.diagnose("gpu-001", since_s=time.time())
    assert diagnosis.verdict == "unknown"
    assert any("which host is on ncp-1-1:eth1" in note for note in diagnosis.notes)


async def test_a_name_that_was_withdrawn_from_a_spare_port_is_forgotten(servers):
    host, spare = servers.rack.host("ncp-1-1:eth5"), Endpoint("ncp-1-1", "eth5")
    host.reconfigure(replace(host.config, name="gpu-001:nic0"))
    await eventually(lambda: servers.telemetry.hosts.port(spare).host == "gpu-001")
    host.reconfigure(replace(host.config, name=None))
    await eventually(lambda: not servers.telemetry.hosts.port(spare).host)
    servers.rack.cut("ncp-1-1:eth1")
    await eventually(lambda: shown(servers) == [("host-port-down", "ncp-1-1:eth1", "gpu-001:nic0")])


async def test_a_spare_port_is_not_missed_once_its_misplaced_nic_is_home(servers):
    servers.rack.cut("ncp-1-1:eth1")
    servers.rack.swap("ncp-1-1:eth1", "ncp-1-3:eth5")
    await eventually(lambda: servers.alarms == [("host-miscabled", "ncp-1-1:eth1")])
    servers.rack.cut("ncp-1-3:eth5")
    await eventually(lambda: servers.telemetry.hosts.counts()["down"] == 2)
    servers.rack.swap("ncp-1-1:eth1", "ncp-1-3:eth5")
    servers.rack.mend("ncp-1-1:eth1")
    await eventually(lambda: servers.telemetry.hosts.counts() == {"up": 107, "unused": 1})
    assert servers.alarms == []


async def test_an_ncp_that_was_down_names_its_hosts_in_the_history(servers):
    await servers.power_off("ncp-1-2")
    await eventually(lambda: servers.alarms == [("box-down", "ncp-1-2")])
    await servers.power_on("ncp-1-2")
    await servers.converged()
    await eventually(lambda: not servers.alarms)
    (record,) = await servers.telemetry.cleared(0)
    assert record.host == "gpu-[001-004]:nic1" and record.host in record.text


@pytest.mark.parametrize(("placed", "alarms"), [(0, [("wrong-tenant", "ncp-1-1", "gpu-001:nic0")]), (1, [])])
async def test_a_port_outside_its_tenant_is_an_alarm_unless_its_box_is_behind(servers, placed, alarms):
    red = plan(INTENT | {"tenants": [{"name": "red", "ports": ["ncp-1-1:eth1"]}]})
    servers.telemetry.follow(red, dict.fromkeys(servers.boxes, "here"), dict.fromkeys(servers.boxes, placed))
    assert shown(servers) == alarms


async def test_a_port_that_is_put_in_a_tenant_on_its_box_is_an_alarm_and_a_finding(servers):
    await servers.boxes["ncp-1-1"].merge(
        {
            "ddcos-tenant:tenants": {"tenant": [{"name": "red"}]},
            "ietf-interfaces:interfaces": {"interface": [{"name": "eth1", "ddcos-tenant:tenant": "red"}]},
        }
    )
    await eventually(lambda: shown(servers) == [("wrong-tenant", "ncp-1-1", "gpu-001:nic0")])
    assert "eth1 (red, not default); run 'ddcos drift'" in servers.telemetry.alarms()[0].text
    assert await servers.causes("gpu-001") == [("wrong-tenant", "ncp-1-1")]
    assert await servers.causes("gpu-002") == []


async def test_one_rails_address_on_the_other_rail_is_a_finding(servers):
    nic0, nic1, other = map(servers.rack.host, ("ncp-1-1:eth1", "ncp-1-2:eth1", "ncp-1-2:eth2"))
    for _ in range(5):
        nic0.wire.send(nic0.frame(ip.Packet(nic1.address(4), other.address(4), ip.UDP, bytes(16))))
    await eventually(lambda: servers.rack.ledger().dropped.get("source-address") == 5)
    (finding,) = (await servers.diagnose()).findings
    assert (finding.cause, finding.host) == ("wrong-source", "gpu-001:nic0")
    assert finding.evidence[0].startswith("5 packets") and "host-config ncp-1-1:eth1" in finding.fix
    assert await servers.causes("gpu-002") == []


PORT = Endpoint("ncp-1-1", "eth1")
ROSTER = HostMap(
    {PORT: "gpu-1:ens1", Endpoint("ncp-1-2", "eth1"): "gpu-1:ens2", Endpoint("ncp-1-1", "eth2"): "gpu-2:ens1"}
)
FIRMWARE, BMC = LldpNeighbor("", MAC), LldpNeighbor("gpu-1-bmc", MAC, "eth0")


@pytest.mark.parametrize(
    ("speakers", "verdict"),
    [
        ([FIRMWARE, BMC, LldpNeighbor("GPU-1.example.net", MAC, "ens1")], LldpMatch.RIGHT),
        ([LldpNeighbor("gpu-1", "ens1", "rail 0"), LldpNeighbor("some-dpu", "p0")], LldpMatch.RIGHT),
        ([LldpNeighbor("gpu-1", MAC, "ens2")], LldpMatch.WRONG),
        (
            [LldpNeighbor("gpu-1", MAC, "Interface 4 as ens2"), LldpNeighbor("gpu-1", MAC, "bond0")],
            LldpMatch.WRONG,
        ),
        ([FIRMWARE, LldpNeighbor("gpu-2", MAC, "ens1")], LldpMatch.WRONG),
        ([LldpNeighbor("gpu-2-bmc", MAC)], LldpMatch.WRONG),
        ([LldpNeighbor("db-1", "eno1")], LldpMatch.WRONG),
        ([LldpNeighbor("gpu-1", "ens1"), LldpNeighbor("gpu-2", "ens1")], LldpMatch.SHARED),
        ([LldpNeighbor("gpu-1", MAC)], LldpMatch.UNSURE),
        ([LldpNeighbor("gpu-1", "enp65s0np0")], LldpMatch.UNSURE),
        (
            [FIRMWARE, BMC, LldpNeighbor("idrac-7X2K9", MAC), LldpNeighbor("localhost.localdomain", MAC)],
            LldpMatch.UNHEARD,
        ),
    ],
)
def test_all_of_a_ports_speakers_are_judged(speakers, verdict):
    assert ROSTER.judge(PORT, speakers).verdict is ROSTER.judge(PORT, speakers[::-1]).verdict is verdict


@pytest.mark.parametrize("text", ["gpu-[001-004,009]", "n[8-9,10-11]:nic3", "store,r1-n[1-2]b", "gpu-007"])
def test_a_host_list_reads_back_as_its_hosts(text):
    assert host_list(reversed(expand(text))) == text
