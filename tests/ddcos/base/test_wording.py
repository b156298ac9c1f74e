from hypothesis import given
from hypothesis import strategies as st

from ddcos.base.wording import quoted, ranges
from ddcos.fabric.intent.selectors import expand


@given(st.sets(st.integers(1, 120), min_size=1))
def test_ranges_read_back_as_a_selector(numbers):
    names = [f"fab{number}" for number in sorted(numbers)]
    assert expand(ranges(names)) == names


def test_ranges_fold_each_run_and_each_stem():
    assert ranges(["fab1", "fab2", "fab3", "fab7", "ncp-2-5"]) == "fab[1-3,7] ncp-2-5"


def test_quoted_value_is_short_and_cannot_move_the_cursor():
    text = quoted("\x1b[2J" + "x" * 10_000)
    assert text.isprintable() and len(text) < 100 and text.endswith("...'")
