"""What counts as a failing lane, from readings made up here."""

import random

import msgspec
import pytest

from ddcos.sdk.counters import DARK_DBM, Optic
from ddcos_agent.northbound.lanes import Carried, LaneWatch, Trend

CAGES = {"fab1": [Carried("fab1.1", 100), Carried("fab1.2", 100)]}
BITS_A_POLL = 5 * 100e9


class Polled:
    """The second lane is the one that changes."""

    def __init__(self, remembered=None):
        self.watch, self.now_s, self.corrected = LaneWatch(remembered or {}), 0, 0

    def read(self, rx_dbm=-1.0, ber=0.0, serial="A", times=4, low_dbm=None):
        optic = Optic(serial, min(-1.0, rx_dbm), 1.0, 40.0, (-1.0, rx_dbm), (1.0, 1.0), low_dbm)
        for _ in range(times):
            self.now_s += 5
            self.corrected += round(ber * BITS_A_POLL)
            counts = {"fab1.2": self.corrected} if self.corrected else {}
            self.watch.update(CAGES, {"fab1": optic}, counts, self.now_s)
        return {port: lane.fault for port, lane in self.watch.failing().items()}


@pytest.fixture
def polled():
    polled = Polled()
    polled.read()
    return polled


def test_a_fade_is_named_at_its_lane(polled):
    assert polled.read(-2.5) == {}
    assert polled.read(-4) == {"fab1.2": "it receives 3 dB less light than it did"}


def test_corrected_errors_that_rise_are_named_with_their_rate(polled):
    assert polled.read(ber=1e-6) == {"fab1.2": "FEC corrects one bit in 1e6"}
    assert [lane.ber for lane in polled.watch.lanes()] == [0, pytest.approx(1e-6, rel=0.01)]


def test_a_lane_that_was_always_noisy_and_jitters_is_left_alone():
    polled, chance = Polled(), random.Random(1)
    for _ in range(500):
        assert polled.read(chance.uniform(-4.5, -3.5), 10 ** chance.uniform(-7, -6), times=1) == {}


def test_one_bad_reading_is_no_trend(polled):
    assert polled.read(-9, 1e-5, times=1) == {}


def test_a_lane_below_the_optics_own_limit_is_named_though_it_never_changed():
    assert "less than the -8 dBm" in Polled().read(-9, low_dbm=-8)["fab1.2"]


def test_a_fault_does_not_come_and_go_at_its_limit(polled):
    polled.read(-3.1)
    assert polled.read(-2.9) != {}
    assert polled.read(-1.5) == {}


def test_a_new_optic_starts_afresh(polled):
    polled.read(-4)
    assert polled.read(-4, serial="B") == {}


@pytest.mark.parametrize(("back_dbm", "failing"), [(-4, ["fab1.2"]), (-3.2, [])])
def test_only_another_level_after_darkness_is_taken_for_a_repair(polled, back_dbm, failing):
    polled.read(-4)
    assert polled.read(DARK_DBM) == {}
    assert list(polled.read(back_dbm)) == failing


def test_a_restart_does_not_forget_a_fade(polled):
    before = polled.read(-4)
    saved = msgspec.json.encode(polled.watch.remembered())
    assert Polled(msgspec.json.decode(saved, type=dict[str, Trend])).read(-4, times=1) == before != {}
