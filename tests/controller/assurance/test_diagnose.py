"""Each cause is injected, ended, and only then diagnosed."""

import asyncio
import time
from copy import deepcopy

import pytest

from ddcos.base.errors import BadInput
from ddcos_controller.assurance.status import status as status_of
from ddcos_controller.assurance.trace import trace
from ddcos_controller.cli.status import _lines
from ddcos_controller.rollout.outcome import RolloutStatus
from tests.support import eventually

VICTIM = "ncp-1-4:eth1"


async def send(lab, sources, packets=400, target=VICTIM, **options):
    address = lab.plan.host_port(target).ipv4.host
    flows = [lab.rack.host(source).send_flow(address, packets, **options) for source in sources]
    await eventually(lambda: all(flow.done.is_set() for flow in flows) and not lab.rack.ledger().queued)
    await lab.converged()


async def set_speed(lab, speed):
    entry = {"name": "eth1", "ddcos-port:host-port": {"speed": speed}}
    await lab.boxes["ncp-1-4"].merge({"ietf-interfaces:interfaces": {"interface": [entry]}})
    await lab.converged()


async def test_fabric_with_plain_traffic_is_clean(lab):
    await send(lab, ["ncp-1-1:eth1"])
    await lab.rack.ping("ncp-1-2:eth1", "ncp-1-3:eth1", count=200, size=4000)
    diagnosis = await lab.diagnose()
    assert diagnosis.clean and diagnosis.findings == []
    forgotten = await lab.diagnose(since_s=time.time() - 9 * 86_400, until_s=time.time() - 8 * 86_400)
    assert not forgotten.clean and "no telemetry" in forgotten.notes[0]
    moment_s = time.time() - 8 * 86_400
    assert (await lab.diagnose(since_s=moment_s, until_s=moment_s)).verdict == "unknown"


async def test_incast_is_named_for_those_it_touched(lab):
    await send(lab, [f"ncp-1-{box}:eth{port}" for box in (1, 2, 3) for port in (1, 2)], packets=500)
    (finding,) = (await lab.diagnose()).findings
    assert (finding.cause, finding.resource) == ("incast", VICTIM)
    assert finding.related == ["ncp-1-1", "ncp-1-2", "ncp-1-3"] and "ECN marks" in finding.evidence[1]
    assert await lab.causes("ncp-1-4:eth[2-36]") == []

    await eventually(lambda: list(lab.telemetry.history.windows(0)))
    await lab.unwatch()
    await lab.watch()
    assert await lab.causes(VICTIM) == [("incast", VICTIM)], "the history outlives the controller"
    assert await lab.causes(since_s=time.time()) == []


async def test_pausing_nic_is_not_mistaken_for_incast(lab):
    lab.rack.host(VICTIM).send_lldp("gpu-041")
    lab.rack.host(VICTIM).storm([3])
    address = lab.plan.host_port(VICTIM).ipv4.host
    for source in ("ncp-1-1:eth1", "ncp-1-2:eth1"):
        lab.rack.host(source).send_flow(address, 400)
    await eventually(lambda: ("pfc-storm", VICTIM) in lab.alarms)
    source = lab.plan.host_port("ncp-1-1:eth1")
    traces = [await trace(lab.plan, lab.telemetry.connect, source, address, dscp) for dscp in (26, 0)]
    assert [each.ok for each in traces] == [False, True], "a lossy class is never paused"
    lab.rack.host(VICTIM).stop_storm()
    await eventually(lambda: not lab.alarms)
    await lab.converged()
    (finding,) = (await lab.diagnose(hosts=["gpu-[041-041]"])).findings
    assert (finding.cause, finding.resource, finding.host, finding.ongoing) == (
        "pausing-nic",
        VICTIM,
        "gpu-041",
        False,
    )
    assert any("waited for it" in line for line in finding.evidence)
    assert await lab.causes() == [("pausing-nic", VICTIM)]
    with pytest.raises(BadInput, match="did you mean 'gpu-041'"):
        await lab.diagnose(hosts=["gpu-014"])


async def test_lost_capacity_is_named_for_ports_that_used_it(lab):
    ends = [f"ncp-1-2:fab{n}" for n in range(1, 9)]
    for end in ends:
        lab.rack.cut(end)
    await eventually(lambda: len(lab.alarms) == 8)
    for end in ends:
        lab.rack.mend(end)
    # Links that are still damped raise no alarm, but losing an NCF then would raise low-capacity too.
    await eventually(lambda: not lab.alarms and lab.telemetry.view.links_up == 160)
    (finding,) = (await lab.diagnose("ncp-1-2:eth5")).findings
    assert (finding.cause, finding.resource) == ("lost-capacity", "ncp-1-2")
    assert "32 of its 40" in finding.evidence[-1] and "0.89" in finding.evidence[-1]
    assert await lab.causes("ncp-1-3") == []

    since_s = time.time()
    await lab.power_off("ncf-1-2")
    await eventually(lambda: lab.alarms == [("box-down", "ncf-1-2")])
    await lab.power_on("ncf-1-2")
    await eventually(lambda: not lab.alarms)
    assert await lab.causes("ncp-1-3", since_s=since_s) == [("lost-capacity", "ncf-1-2")]
    assert await lab.causes("ncp-1-3", until_s=since_s) == []


async def test_bit_errors_are_not_mistaken_for_lost_capacity(lab):
    lab.rack.set_ber("ncf-1-1:fab7", 1e-6)
    await eventually(lambda: lab.telemetry.view.links_up == 159)
    lab.rack.set_ber("ncf-1-1:fab7", 0)
    (finding,) = (await lab.diagnose()).findings
    assert (finding.cause, finding.resource, finding.related) == (
        "bit-errors",
        "ncp-1-1:fab7",
        ["ncf-1-1:fab7"],
    )
    assert any("CRC errors" in line and "received" in line for line in finding.evidence)
    assert sum("optic" in line for line in finding.evidence) == 2


async def test_errors_while_a_link_comes_up_are_not_bit_errors(lab):
    lab.rack.set_link_up_burst("ncp-1-1:fab7", 5000)
    lab.rack.cut("ncp-1-1:fab7")
    await eventually(lambda: lab.alarms)
    lab.rack.mend("ncp-1-1:fab7")
    await eventually(lambda: "fab7" in lab.telemetry.view.live["ncp-1-1"].link_counts)
    assert await lab.causes() == [("lost-capacity", "ncp-1-1:fab7")]


async def test_host_port_that_flapped_is_named(lab):
    ports = lab.telemetry.view.live["ncp-1-4"].ports
    for step, status in [(lab.rack.cut, "down"), (lab.rack.mend, "up")] * 2:
        step(VICTIM)
        await eventually(lambda status=status: ports["eth1"].oper_status == status)
    (finding,) = (await lab.diagnose()).findings
    assert (finding.cause, finding.resource) == ("lost-carrier", VICTIM) and "2 times" in finding.evidence[0]
    await eventually(lambda: not lab.alarms)
    assert await lab.causes("ncp-1-3") == []


async def test_flap_that_is_too_brief_for_the_stream_is_named(lab):
    agent = lab.boxes["ncp-1-4"].service.agent
    for step, up in [(lab.rack.cut, False), (lab.rack.mend, True)]:
        step(VICTIM)
        while agent.first.port_up("eth1") != up:
            await asyncio.sleep(0)
    await lab.converged()
    assert await lab.causes() == [("lost-carrier", VICTIM)]
    await eventually(lambda: lab.telemetry.view.live["ncp-1-4"].ports["eth1"].brief_carrier_losses == 1)


async def test_wrong_dscp_is_named_at_the_sender(lab):
    await send(lab, ["ncp-1-1:eth3"], packets=20, dscp=6)
    (finding,) = (await lab.diagnose()).findings
    assert (finding.cause, finding.resource) == ("wrong-dscp", "ncp-1-1:eth3")
    assert finding.evidence[0].startswith("20 RoCE packets")


async def test_frames_above_the_mtu_are_not_mistaken_for_a_bad_fibre(lab):
    entry = {"name": "eth1", "ietf-ip:ipv4": {"mtu": 4200}}
    await lab.boxes["ncp-1-1"].merge({"ietf-interfaces:interfaces": {"interface": [entry]}})
    await lab.rack.ping("ncp-1-1:eth1", "ncp-1-3:eth1", count=3, size=8000)
    (finding,) = (await lab.diagnose()).findings
    assert (finding.cause, finding.resource) == ("wrong-mtu", "ncp-1-1:eth1")
    assert finding.evidence == ["Its host sent 3 frames above the port's MTU."]


async def test_wrong_speed_is_not_mistaken_for_incast(lab):
    await set_speed(lab, "100g")
    await eventually(lambda: lab.alarms == [("wrong-speed", VICTIM)])
    await send(lab, ["ncp-1-1:eth1"])
    await set_speed(lab, "200g")
    await eventually(lambda: not lab.alarms)
    (finding,) = (await lab.diagnose()).findings
    assert (finding.cause, finding.resource) == ("wrong-speed", VICTIM) and "100G" in finding.evidence[0]


async def test_fabric_with_a_silent_box_is_not_called_clean(lab):
    await lab.stop_agent("ncp-1-1")
    diagnosis = await lab.diagnose()
    assert not diagnosis.clean and list(diagnosis.missing) == ["ncp-1-1"]

    await eventually(lambda: "ncp-1-1" not in lab.telemetry.view.live)
    until_s = time.time()
    await eventually(lambda: time.time() > until_s + lab.telemetry.collector.pace.counters_s)
    past = await lab.diagnose(until_s=until_s)
    assert not past.clean and list(past.missing) == ["ncp-1-1"]


async def test_window_with_a_few_seconds_of_telemetry_is_unknown(lab):
    diagnosis = await lab.diagnose(since_s=time.time() - 3600)
    assert (diagnosis.verdict, diagnosis.clean, diagnosis.findings) == ("unknown", False, [])


async def test_window_in_which_a_box_was_briefly_silent_is_unknown(lab):
    await lab.boxes["ncp-1-2"].service.stop_management()
    await eventually(lambda: "ncp-1-2" not in lab.telemetry.view.live)
    await lab.boxes["ncp-1-2"].service.start_management()
    await eventually(lambda: not lab.alarms)
    assert [(await lab.diagnose(ncp)).verdict for ncp in ("ncp-1-2", "ncp-1-3")] == ["unknown", "clean"]


async def test_boxes_that_were_off_in_turn_are_not_added_up(lab):
    for ncf in ("ncf-1-1", "ncf-1-2"):
        await lab.power_off(ncf)
        await eventually(lambda ncf=ncf: lab.alarms == [("box-down", ncf)])
        await lab.power_on(ncf)
        await eventually(lambda: not lab.alarms)
    await lab.power_off("ncf-1-1")
    await eventually(lambda: lab.alarms == [("box-down", "ncf-1-1")])
    findings = (await lab.diagnose()).findings
    assert len(findings) == 2 and all("as few as 20 of its 40" in each.evidence[-1] for each in findings)


async def test_findings_past_the_limit_are_counted_and_not_listed(lab, monkeypatch):
    monkeypatch.setattr("ddcos_controller.assurance.diagnose.MAX_FINDINGS", 1)
    for victim in (VICTIM, "ncp-1-4:eth2"):
        await send(lab, [f"ncp-1-{box}:eth{port}" for box in (1, 2, 3) for port in (1, 2)], 500, victim)
    diagnosis = await lab.diagnose()
    assert len(diagnosis.findings) == 1 and "Only the first 1 of 2" in diagnosis.notes[-1]


async def test_a_cut_that_one_end_has_reported_is_not_clean_while_its_alarm_waits(lab):
    telemetry = lab.telemetry
    far = telemetry.collector.boxes[lab.plan.topology.peer(lab.plan.endpoint("ncp-1-2:fab1")).box]
    far.state = deepcopy(far.state)  # its stream goes on filling the original, so its word never arrives
    telemetry.collector.pace = telemetry.collector.pace._replace(queues_s=10)
    lab.rack.cut("ncp-1-2:fab1")
    await eventually(lambda: telemetry.view.live["ncp-1-2"].alarms)
    diagnosis = await lab.diagnose("ncp-1-2:eth1")
    assert (lab.alarms, diagnosis.verdict) == ([], "unknown") and "ncp-1-2:fab1" in diagnosis.notes[0]
    assert (await lab.diagnose("ncp-1-3:eth1")).clean
    rollout = RolloutStatus.model_construct(
        revision=1, lagging={}, pending=None, store_reachable=True, leader="a"
    )
    assert "ncp-1-2:fab1" in dict(_lines(status_of(telemetry, rollout, {}).model_dump()))["Alarms"]


async def test_an_alarm_that_waited_is_dated_from_its_first_report(lab):
    telemetry = lab.telemetry
    far = telemetry.collector.boxes[lab.plan.topology.peer(lab.plan.endpoint("ncp-1-2:fab1")).box]
    far.state = deepcopy(far.state)
    lab.rack.cut("ncp-1-2:fab1")
    await eventually(telemetry.unconfirmed)
    waiting_s = time.time()
    await eventually(lambda: lab.alarms)
    assert await lab.causes("ncp-1-2:eth1", until_s=waiting_s) == [("lost-capacity", "ncp-1-2:fab1")]


async def test_an_incast_is_ongoing_until_a_sample_is_without_it(lab):
    async def ongoing():
        return [each.ongoing for each in (await lab.diagnose(VICTIM)).findings]

    async def ended():
        return await ongoing() == [False]

    await send(lab, [f"ncp-1-{box}:eth{port}" for box in (1, 2, 3) for port in (1, 2)], packets=500)
    assert await ongoing() == [True]
    await eventually(ended)
