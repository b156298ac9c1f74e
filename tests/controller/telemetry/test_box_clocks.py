import time
from types import SimpleNamespace

import pytest

from ddcos_agent.northbound.state import system
from ddcos_controller.telemetry import box_clocks
from ddcos_controller.telemetry.box_clocks import clock_alarms, offset_after
from tests.controller.running import running_site
from tests.support import eventually


@pytest.mark.parametrize(
    ("known_s", "span_s", "held_s"),
    [
        (None, (-0.1, 0.1), 0),
        (None, (-30, 0.1), None),  # a slow answer
        (0, (-30, 0.1), 0),
        (0, (-61, -59), -60),
        (-60, (-60.4, -60.2), -60),
        (3, (1.4, 1.6), 3),
        (3, (0.4, 0.6), 0),
        (0, (1.4, 1.6), 0),
    ],
)
def test_only_a_whole_span_beyond_the_limit_counts(known_s, span_s, held_s):
    assert offset_after(known_s, *span_s) == held_s


def test_a_box_that_is_off_alone_is_named():
    (alarm,) = clock_alarms({"ncp-1-1": 0, "ncp-1-2": -7200, "ncf-1-1": None}, has_ntp=False)
    assert alarm.resource == "ncp-1-2"
    assert alarm.text == "the clock of ncp-1-2 is 2 h behind the controller's; add system.ntp to the intent"


async def test_the_alarm_follows_the_boxes_clocks(tmp_path, monkeypatch):
    monkeypatch.setattr(box_clocks, "_TICK_S", 0.05)
    monkeypatch.setattr(box_clocks, "_SHORTEST_ROUND_S", 0.1)

    async def alarms():
        return [
            (each["resource"], each["text"])
            for each in (await site.get("status"))["alarms"]
            if each["kind"] == "clock-off"
        ]

    async def none_left():
        return not await alarms()

    async with running_site(tmp_path) as site:
        with monkeypatch.context() as patch:
            patch.setattr(system, "time", SimpleNamespace(time=lambda: time.time() + 300))
            blamed = [
                ("controller", "the controller's clock is 5 min behind every box's; check its time servers")
            ]

            async def blames_the_controller():
                return await alarms() == blamed

            await eventually(blames_the_controller)
        await eventually(none_left)
