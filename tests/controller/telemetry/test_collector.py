import asyncio
from types import SimpleNamespace

from ddcos.views import ports
from ddcos_controller.intent.revisions import Revision
from ddcos_controller.rollout.health import TrialCommit
from ddcos_controller.rollout.health_check import begin_check
from ddcos_controller.telemetry import collector
from tests.support import eventually


async def test_streams_follow_links_ports_counters_and_sensors(lab):
    telemetry = lab.telemetry
    assert (len(telemetry.view.live), telemetry.view.links_up, lab.alarms) == (6, 160, [])
    state = telemetry.view.live["ncp-1-1"]
    assert state.sensors["fan1-speed"].value == lab.rack.chips["ncp-1-1"].platform.fans * 9000 // 4
    assert state.usage["system-ports"].used >= 144 and state.about.destinations == 3

    sent = await lab.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", count=20, size=4000)
    await eventually(lambda: sum(c.out_cells for c in state.link_counts.values()) == sum(sent.cells.values()))
    await eventually(lambda: state.voq_classes.get("0") and state.voq_classes["0"].packets == 20)
    lab.rack.cut("ncp-1-1:eth2")
    await eventually(lambda: state.ports["eth2"].oper_status == "down")


async def test_large_blank_fabric_is_read_on_request_and_streams_once_configured(lab, monkeypatch):
    monkeypatch.setattr(collector, "STREAMED_WHILE_BLANK", 5)
    telemetry, moved = lab.telemetry, dict.fromkeys(lab.boxes, "elsewhere")
    telemetry.follow(lab.plan, moved, {}, blank=True)
    assert len((await ports.links(lab.source())).items) == 320
    assert not telemetry.collector.streaming and not telemetry.view.live and not lab.alarms
    telemetry.follow(lab.plan, moved, {})
    await eventually(lambda: telemetry.view.links_up == 160)


async def test_cut_cable_is_one_alarm_and_one_link(lab):
    lab.rack.cut("ncf-1-2:fab3")
    await eventually(lambda: [alarm.grouped for alarm in lab.telemetry.alarms()] == [2])
    (alarm,) = lab.telemetry.alarms()
    assert (alarm.kind, alarm.resource, alarm.affects) == ("link-down", "ncp-1-1:fab23", ["ncf-1-2:fab3"])
    assert lab.telemetry.view.links_up == 159
    lab.rack.mend("ncf-1-2:fab3")
    await eventually(lambda: not lab.alarms and lab.telemetry.view.links_up == 160)


async def test_dead_ncf_is_one_alarm_in_the_status_and_in_the_history(lab):
    await lab.power_off("ncf-1-1")
    await eventually(lambda: lab.alarms == [("box-down", "ncf-1-1")])
    await eventually(lambda: lab.telemetry.alarms()[0].grouped == 80)
    assert (len(lab.telemetry.view.live), lab.telemetry.view.links_up) == (5, 80)
    shown = await ports.links(lab.source())
    assert list(shown.missing) == ["ncf-1-1"] and {row.box for row in shown.items} == {*lab.boxes} - {
        "ncf-1-1"
    }

    await lab.power_on("ncf-1-1")
    await eventually(lambda: not lab.alarms and lab.telemetry.view.links_up == 160)
    kinds = [record.kind for record in lab.telemetry.history.cleared(0)]
    assert kinds.count("box-down") == 1 and "link-down" not in kinds


async def test_swapped_cables_are_one_alarm_with_the_exchange(lab):
    lab.rack.swap("ncf-1-1:fab10", "ncf-1-1:fab50")
    await eventually(lambda: [alarm.grouped for alarm in lab.telemetry.alarms()] == [4])
    (alarm,) = lab.telemetry.alarms()
    assert (alarm.kind, alarm.resource) == ("miscabled", "ncf-1-1:fab10")
    assert alarm.text.endswith("exchange ncf-1-1:fab10 and ncf-1-1:fab50")
    assert alarm.affects == ["ncf-1-1:fab50", "ncp-1-1:fab10", "ncp-1-3:fab10"]
    assert await lab.causes("ncp-1-3") == [("lost-capacity", "ncf-1-1:fab10")]


async def test_boxes_out_of_touch_are_stale_and_return_by_themselves(lab):
    await lab.boxes["ncp-1-3"].service.stop_management()
    await eventually(lambda: lab.alarms == [("box-unreachable", "ncp-1-3")])
    assert lab.telemetry.view.links_up == 160, "its neighbours vouch for its links"

    for name in lab.boxes.keys() - {"ncp-1-3"}:
        await lab.boxes[name].service.stop_management()
    await eventually(lambda: [kind for kind, _ in lab.alarms] == ["management-down"])
    assert (lab.telemetry.view.live, lab.telemetry.view.links_up) == ({}, 0)

    lab.rack.cut("ncp-1-1:fab1")
    for box in lab.boxes.values():
        await box.service.start_management()
    await eventually(
        lambda: lab.alarms == [("link-down", "ncp-1-1:fab1")] and len(lab.telemetry.view.live) == 6
    )


async def test_box_that_hangs_with_its_connection_open_goes_stale(lab, monkeypatch):
    monkeypatch.setattr(collector.SampleRate, "silence_s", 2.5)
    released = asyncio.Event()

    async def hang(_):
        await released.wait()

    lab.boxes["ncf-1-2"].store.provide("/ietf-system:system-state", hang)
    box = lab.telemetry.view.boxes["ncf-1-2"]
    await eventually(lambda: not box.live)
    assert "sent nothing" in box.reason and lab.telemetry.collector.breaks == 0
    released.set()
    await eventually(lambda: box.live)


async def test_alarm_history_survives_a_restart(lab):
    lab.rack.cut("ncp-1-1:fab1")
    lab.rack.cut("ncp-1-2:fab2")
    await eventually(lambda: len(lab.alarms) == 2)
    raised = {alarm.resource: alarm.raised_s for alarm in lab.telemetry.alarms()}
    await lab.unwatch()
    lab.rack.mend("ncp-1-2:fab2")
    await lab.converged()
    await lab.watch()
    assert [(a.resource, a.raised_s) for a in lab.telemetry.alarms()] == [
        ("ncp-1-1:fab1", raised["ncp-1-1:fab1"])
    ]
    assert [record.resource for record in lab.telemetry.history.cleared(0)] == ["ncp-1-2:fab2"]


async def test_health_check_blames_a_change_for_lost_links_but_not_for_a_cut(lab):
    revision = Revision(0, lab.plan, ())
    check = await begin_check(lab.telemetry, TrialCommit(revision, revision, ["ncp-1-1"]))
    lab.rack.cut("ncp-1-1:fab2")
    await eventually(lambda: lab.alarms)
    assert await check() == []

    wrong = {
        "name": "fab1",
        "ddcos-fabric:fabric-link": {"expected-peer": {"box": "ncf-1-2", "port": "fab90"}},
    }
    await lab.boxes["ncp-1-1"].merge({"ietf-interfaces:interfaces": {"interface": [wrong]}})
    (problem,) = await eventually(check)
    assert problem.startswith("ncp-1-1:fab1 was in service and is now miscabled")


async def test_a_sampled_diagnosis_asks_only_the_boxes_that_do_not_stream(lab, monkeypatch):
    await lab.boxes["ncp-1-3"].service.stop_management()
    await eventually(lambda: lab.alarms)
    asked, connect = [], lab.telemetry.connect
    monkeypatch.setattr(lab.telemetry, "connect", lambda name: asked.append(name) or connect(name))
    found = await lab.diagnose(sampled=True)
    assert (found.verdict, list(found.missing), asked) == ("unknown", ["ncp-1-3"], ["ncp-1-3"])


async def test_box_that_waits_its_turn_at_a_start_is_not_called_silent(monkeypatch):
    now = SimpleNamespace(s=1000.0)
    monkeypatch.setattr(collector, "time", SimpleNamespace(monotonic=lambda: now.s))
    answers = {"ncp-1-1": asyncio.Event(), "ncp-1-2": asyncio.Event()}

    def client(name):
        async def subscribe(_):
            await answers[name].wait()
            yield SimpleNamespace(deleted=[], paths=[], values=[], sync=True)
            await asyncio.Event().wait()

        return SimpleNamespace(subscribe=subscribe, close=lambda: asyncio.sleep(0))

    streams = collector.Collector(client, lambda _: None)
    streams.follow(dict.fromkeys(answers, "here"), 2)
    now.s += 8
    answers["ncp-1-1"].set()
    await eventually(lambda: streams.boxes["ncp-1-1"].live)
    for expected in ("connecting", "stale"):
        now.s += 8
        streams.expire()
        assert streams.boxes["ncp-1-2"].contact == expected
    await streams.close()
