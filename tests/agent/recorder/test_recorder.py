"""What a box records, and what becomes of it."""

import time
from contextlib import nullcontext

import pytest

from ddcos.events import Event, EventKind, Severity
from ddcos.security.linelog import LineLog
from ddcos.views.log import EventFilter, log
from ddcos.views.narrowing import RowFilter
from ddcos.views.source import Source
from ddcos_agent.recorder.log import EVENTS_PER_WINDOW, Recorder
from tests.agent.running import running_box, running_fabric
from tests.controller.running import TINY, edit_port, plan
from tests.support import eventually


async def read(box, *ports, **wanted):
    async with box.gnmi(reader=True) as client:
        source = Source(lambda _: nullcontext(client), [box.name], False, named=RowFilter((), ports))
        return (await log(source, EventFilter(**wanted))).items


async def kinds(box, *ports, **wanted):
    return [row.kind for row in await read(box, *ports, **wanted)]


@pytest.fixture
async def recorder(tmp_path):
    made = Recorder(tmp_path / "events.log", lambda: "ncp-1-1")
    yield made
    made.close()


async def test_each_ports_story_outlasts_a_restart(tmp_path):
    async with running_fabric(tmp_path, plan(TINY)) as lab:
        box, rack = lab.boxes["ncp-1-1"], lab.rack
        await lab.converged()
        await rack.ping("ncp-1-1:eth4", "ncp-1-2:eth1")
        for step in (rack.cut, rack.mend):
            step("ncp-1-1:fab1")
            step("ncp-1-1:eth1")
            await lab.converged()
        await edit_port(box, "eth2", enabled=False)
        await edit_port(box, "eth3", **{"ddcos-port:host-port": {"speed": "100g"}})
        await lab.converged()
        await box.restart()
        await lab.converged()
        link = await kinds(box, "ncp-1-1:fab1")
        assert link[:5] == ["link-up", "link-out", "link-down", "alarm-cleared", "link-up"]
        cut, shut, slowed = [await kinds(box, f"ncp-1-1:eth{n}", kinds=["port"]) for n in (1, 2, 3)]
        assert (cut, shut) == (["port-up", "port-down", "port-up", "port-up"], ["port-up", "port-shut"])
        assert "port-down" not in slowed and "host-seen" in await kinds(box, "ncp-1-1:eth4")
        assert await kinds(box, kinds=["agent"]) == ["agent-started", "agent-stopped", "agent-started"]
        assert "by admin over gnmi" in (await read(box, kinds=["change"]))[-1].text


async def test_a_long_log_is_read_whole_or_from_its_end(tmp_path):
    async with running_box(tmp_path) as box:
        for number in range(1200):
            box.service.recorder.record(EventKind.UPGRADE_FAILED, "", str(number))
        for limit in (5000, 3):
            rows = await read(box, kinds=["upgrade"], severity=Severity.ERROR, limit=limit)
            assert [int(row.text) for row in rows] == list(range(1200))[-limit:]


async def test_a_flapping_port_is_rationed_and_its_last_state_kept(recorder):
    for kind in (EventKind.PORT_UP, EventKind.PORT_DOWN) * 500:
        recorder.record(kind, "ncp-1-1:eth1", "it did", "port")
    recorder.release()
    *listed, last = recorder.log.entries()
    assert (len(listed), last.kind) == (EVENTS_PER_WINDOW, "port-down")
    assert last.text == "it did (after 979 unlisted events)"


async def test_a_flapping_cable_leaves_the_last_state_of_each_link_in_order(recorder):
    for kind in (EventKind.LINK_OUT, EventKind.LINK_UP) * 50:
        recorder.record(kind, "ncp-1-1:fab7.[1-8]", "it did", "link")
    recorder.record(EventKind.LINK_OUT, "ncp-1-1:fab7.3", "it did", "link")
    recorder.release()
    assert [(each.kind, each.resource) for each in recorder.log.entries()[EVENTS_PER_WINDOW:]] == [
        ("link-up", "ncp-1-1:fab7.[1-8]"),
        (EventKind.LINK_OUT, "ncp-1-1:fab7.3"),
    ]


async def test_links_that_change_together_share_an_event(recorder):
    for link in (1, 2, 3, 10):
        recorder.record(EventKind.LINK_UP, f"ncp-1-1:fab{link}", "in service", "link")
    assert [each.resource for each in await eventually(recorder.log.entries)] == ["ncp-1-1:fab[1-3,10]"]


async def test_a_step_of_the_clock_is_an_event(recorder, monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() - 3600)
    recorder.flush()
    assert [(each.kind, round(each.step_s)) for each in recorder.log.entries()] == [("clock-stepped", -3600)]


def test_the_log_is_bounded_and_goes_on_after_a_torn_line(tmp_path):
    def event(sequence):
        return Event(sequence, 0.0, Severity.INFO, "login", "ncp-1-1", "x" * 100)

    file = tmp_path / "events.log"
    first = LineLog(Event, file, 40_000)
    for sequence in range(1, 1001):
        first.append([event(sequence)])
    file.write_bytes(file.read_bytes()[:-20])
    second = LineLog(Event, file, 40_000)
    second.append([event(second.last_sequence + 1)])
    kept = [each.sequence for each in second.entries()]
    assert kept == list(range(kept[0], 1001)) and len(kept) > 200
    assert sum(each.stat().st_size for each in tmp_path.iterdir()) <= 80_000
