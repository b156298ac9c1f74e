"""The history is true: of a boot, of a fault under another, of a failing file and a jumping clock."""

import copy
import sqlite3
import time

import pytest

from ddcos_controller.telemetry.alarms import Alarm
from ddcos_controller.telemetry.assessor import Assessor
from ddcos_controller.telemetry.clock import HistoryClock
from ddcos_controller.telemetry.collector import PACES
from ddcos_controller.telemetry.history import History
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.view import FabricView, Wiring
from tests.support import eventually

YEAR_S = 365 * 86_400


@pytest.mark.parametrize("box", ["ncf-1-1", "ncp-1-1"])
async def test_a_box_that_boots_is_one_alarm_and_then_none(servers, box):
    await servers.power_off(box)
    await eventually(lambda: servers.alarms == [("box-down", box)])
    servers.rack.power_on(box)
    await eventually(lambda: "is starting" in servers.telemetry.alarms()[0].text)
    await servers.power_on(box)

    def ended():
        assert servers.alarms in ([], [("box-down", box)])
        return not servers.alarms

    await eventually(ended)
    assert [(record.kind, record.resource) for record in await servers.telemetry.cleared(0)] == [
        ("box-down", box)
    ]


async def test_a_cut_stays_under_a_box_that_dies_later(servers):
    servers.rack.cut("ncp-1-2:fab3")
    (cut,) = await eventually(lambda: [each for each in servers.telemetry.alarms() if each.grouped == 2])
    await eventually(lambda: time.time() > cut.raised_s + 1)
    await servers.power_off("ncf-1-1")
    await eventually(lambda: ("box-down", "ncf-1-1") in servers.alarms)
    hidden = servers.telemetry.alarms()[0]
    assert (hidden.resource, hidden.under, hidden.raised_s) == (cut.resource, "ncf-1-1", cut.raised_s)
    await servers.power_on("ncf-1-1")
    await eventually(lambda: servers.telemetry.alarms() == [cut])
    assert "link-down" not in [record.kind for record in await servers.telemetry.cleared(0)]


async def test_no_alarm_clears_while_nothing_is_heard(servers):
    servers.rack.cut("ncp-1-2:fab3")
    await eventually(servers.telemetry.alarms)
    await servers.unwatch()
    for box in servers.boxes.values():
        await box.service.stop_management()
    await servers.watch()
    assert [(each.kind, each.under) for each in servers.telemetry.alarms()] == [
        ("link-down", "ncp-1-2"),
        ("management-down", ""),
    ]
    assert servers.telemetry.view.capacity == {} and await servers.telemetry.cleared(0) == []


@pytest.mark.parametrize("step_s", [YEAR_S, -YEAR_S])
async def test_a_step_of_the_wall_clock_changes_no_age_and_no_window(servers, monkeypatch, step_s):
    servers.rack.cut("ncp-1-1:eth1")
    await eventually(lambda: servers.alarms)
    servers.rack.mend("ncp-1-1:eth1")
    await eventually(lambda: not servers.alarms)
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + step_s)
    servers.telemetry.history.prune(servers.telemetry.clock.now())
    for _ in range(2):
        (record,) = await servers.telemetry.cleared(time.time() - 60)
        assert time.time() - 60 < record.raised_s < record.cleared_s < time.time()
        assert await servers.causes(since_s=time.time() - 60) == [("lost-carrier", "ncp-1-1:eth1")]
        assert await servers.causes(since_s=time.time() - 120, until_s=time.time() - 60) == []
        await servers.unwatch()
        await servers.watch()


def test_a_clock_that_was_set_back_while_stopped_does_not_run_the_history_backwards():
    last_s = time.time() + YEAR_S
    clock = HistoryClock(0, last_s)
    assert clock.now() > last_s and clock.now() + clock.skew_s == pytest.approx(time.time(), abs=1)


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
async def test_an_emptied_or_damaged_history_is_an_alarm_until_it_is_moved_away(tmp_path, content):
    (tmp_path / "history.db").write_bytes(content)
    telemetry = Telemetry(None, tmp_path / "history.db")
    (alarm,) = telemetry.alarms()
    assert alarm.kind == "store-failing" and "history.damaged" in alarm.text
    (tmp_path / "history.damaged").unlink()
    telemetry.history.file.look_for_damaged()
    assert telemetry.alarms() == []
    await telemetry.close()


async def test_a_full_disk_is_an_alarm_and_a_gap_in_the_history(servers):
    telemetry = servers.telemetry
    db: sqlite3.Connection = telemetry.history.file._db
    db.execute("PRAGMA max_page_count = 1")
    for port in range(1, 37):
        servers.rack.cut(f"ncp-1-3:eth{port}")
    await eventually(lambda: ("store-failing", "history") in servers.alarms)
    assert any("disk is full" in alarm.text for alarm in telemetry.alarms())
    assert (await servers.diagnose("ncp-1-1")).verdict == "unknown"

    db.execute("PRAGMA max_page_count = 100000")
    telemetry.history.still_watching(telemetry.clock.now())
    await eventually(lambda: servers.alarms == [("host-port-down", "ncp-1-3")])
    assert (await servers.diagnose("ncp-1-1", since_s=time.time())).verdict == "clean"
    assert db.execute("SELECT COUNT(*) FROM port_spells").fetchone() == (36,)


@pytest.mark.parametrize("box", ["ncf-1-1", "ncp-1-1"])
@pytest.mark.parametrize("stream_breaks", [True, False])
async def test_a_box_that_dies_is_never_more_than_one_alarm(servers, stream_breaks, box):
    """A box that loses power closes no connection, so its neighbours' reports may come before or after."""
    heard, seen = copy.deepcopy(servers.telemetry.collector.boxes), set()
    await servers.power_off(box)
    await eventually(lambda: servers.alarms == [("box-down", box)])
    neighbours = [name for name in heard if name != box]
    assessor, wiring = Assessor(), Wiring(servers.plan)
    for name in [box] * stream_breaks + neighbours:
        heard[name] = servers.telemetry.collector.boxes[name]
        alarms = assessor.alarms(FabricView(wiring, heard), PACES[0], 0, {})
        seen |= {alarm.resource for alarm in alarms}
    assert seen == {box}


async def test_a_cut_that_only_one_end_can_report_is_an_alarm_too(servers):
    await servers.boxes["ncf-1-1"].service.stop_management()
    servers.rack.cut("ncp-1-2:fab3")
    await eventually(lambda: ("link-down", "ncp-1-2:fab3") in servers.alarms)
    await servers.unwatch()
    await servers.watch()
    assert ("link-down", "ncp-1-2:fab3") in servers.alarms and await servers.telemetry.cleared(0) == []


def test_a_cleared_miscabling_is_remembered_as_it_stood_and_not_as_its_repair_left_it(tmp_path):
    history = History(tmp_path / "history.db", 0)
    for now_s, text in ((0, "one end is wrong"), (1, "exchange both"), (600, "connect the loose plug")):
        history.reconcile([Alarm("miscabled", "ncf-1-1:fab1", text)], now_s, True)
    history.reconcile([], 630, True)
    assert [record.text for record in history.cleared(0)] == ["exchange both"]
    history.close(630)
