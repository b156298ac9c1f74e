"""What happened while the controller was away, as it tells it afterwards."""

import asyncio
import contextlib
import time

import pytest

from ddcos.events import Event, EventKind, Severity
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.replay import amend, faults
from ddcos_controller.telemetry.view import FabricView, Wiring
from tests.agent.running import example
from tests.controller.running import TINY, intent, plan
from tests.controller.telemetry.rig import watched_fabric
from tests.support import eventually

TWO_PLANES = intent(topology=TINY["topology"] | {"ncf": {"platform": "ncf-96x200g", "per-pod": 2}})


@contextlib.asynccontextmanager
async def away(lab):
    await lab.unwatch()
    try:
        yield
        await lab.converged()
    finally:
        lab.back_s = time.time()
        await lab.watch()


async def test_a_time_away_is_clean_only_if_logs_and_counters_show_it(tmp_path):
    async with watched_fabric(tmp_path, plan(TINY)) as lab:
        async with away(lab):
            await lab.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1")
        quiet = await lab.diagnose()
        assert quiet.verdict == "clean" and "logs and counters cover" in quiet.notes[0]
        async with away(lab):
            await lab.boxes["ncf-1-1"].restart()
        blind = await lab.diagnose()
        assert blind.verdict == "unknown" and "on ncf-1-1 the agent started anew" in blind.notes[0]


async def test_faults_that_came_and_went_are_found_with_their_times(tmp_path):
    async with watched_fabric(tmp_path, plan(TWO_PLANES)) as lab:
        lab.rack.cut("ncp-1-2:eth2")
        await eventually(lambda: lab.alarms)
        async with away(lab):
            lab.rack.cut("ncp-1-1:eth1")
            lab.rack.cut("ncp-1-2:eth3")
            lab.rack.host("ncp-1-1:eth7").storm([3])
            await asyncio.sleep(0.05)
            lab.rack.host("ncp-1-1:eth7").stop_storm()
            await lab.power_off("ncf-1-2")
            await lab.converged()
            await lab.power_on("ncf-1-2")
            lab.rack.mend("ncp-1-1:eth1")
            lab.rack.mend("ncp-1-2:eth2")
        findings = {(each.cause, each.resource): each for each in (await lab.diagnose()).findings}
        assert {key for key in findings if "eth" in key[1] or "ncf" in key[1]} == {
            ("lost-capacity", "ncf-1-2"),
            ("lost-carrier", "ncp-1-1:eth1"),
            ("lost-carrier", "ncp-1-2:eth2"),
            ("lost-carrier", "ncp-1-2:eth3"),
            ("pausing-nic", "ncp-1-1:eth7"),
        }
        ended = {(each.kind, each.resource): each for each in await lab.telemetry.cleared(0)}
        assert not [key for key in ended if "fab" in key[1]] and ("box-down", "ncf-1-2") in ended
        assert all(each.cleared_s < lab.back_s for each in ended.values())


def replayed(fabric, logs, *known):
    view = FabricView(Wiring(fabric), {})
    amendment = amend(view, {box: faults(view, box, events) for box, events in logs.items()}, known)
    return [
        (each.kind, each.resource, each.raised_s, each.cleared_s) for each in amendment.records
    ], amendment


def storm(*times):
    """Raised and cleared in turn. None leaves one out."""
    kinds = ["pfc-storm", EventKind.ALARM_CLEARED] * len(times)
    return [
        Event(0, at, Severity.ERROR, kind, "ncp-1-1:eth1", "", "pfc-storm")
        for at, kind in zip(times, kinds, strict=False)
        if at
    ]


@pytest.mark.parametrize(
    ("logged", "known", "spans"),
    [
        ((20, 30, 40, 50), None, [(20, 30), (40, 50)]),
        ((20,), (100, None), [(20, None)]),
        ((None, 30), (5, 100), [(5, 30)]),
        ((None, 30, 60), (5, None), [(5, 30), (60, None)]),
        ((None, 30), (5, 10), []),
        ((None, 30), None, []),
    ],
    ids=["within", "lasting", "ended", "ended and back", "another", "never known"],
)
def test_a_record_gets_the_times_that_the_log_gives(logged, known, spans):
    records = [AlarmRecord("pfc-storm", "ncp-1-1:eth1", "", [], 0, *known)] if known else []
    found, _ = replayed(plan(TINY), {"ncp-1-1": storm(*logged)}, *records)
    assert [each[2:] for each in found] == spans


def test_the_links_of_a_cut_cable_at_both_its_ends_are_one_record():
    fabric, logs = example("small-800g"), {}
    for link in fabric.topology.link_ends(fabric.endpoint("ncp-1-1:fab2")):
        for near, far in ((link, fabric.topology.peer(link)), (fabric.topology.peer(link), link)):
            logs.setdefault(near.box, []).extend(
                Event(0, at, Severity.ERROR, kind, str(near), "", "link-down", str(far))
                for at, kind in ((20, "link-down"), (30, EventKind.ALARM_CLEARED))
            )
    assert replayed(fabric, logs)[0] == [("link-down", "ncp-1-1:fab2", 20, 30)]


def test_a_link_that_was_drained_at_one_end_keeps_its_times():
    fabric, near = plan(TINY), "ncp-1-1:fab2"
    far = str(fabric.topology.peer(fabric.endpoint(near)))
    logs = {
        end.partition(":")[0]: [
            Event(0, at, Severity.NOTICE, kind, end, "", far=other)
            for at, kind in ((20, out), (30, EventKind.LINK_UP))
        ]
        for end, other, out in ((near, far, EventKind.LINK_DRAINED), (far, near, EventKind.LINK_OUT))
    }
    assert replayed(fabric, logs)[0] == [("drained", near, 20, 30)]
