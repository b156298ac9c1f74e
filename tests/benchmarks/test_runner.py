import pytest

from benchmarks.__main__ import run
from benchmarks.figures import Figure
from benchmarks.growth.scaling import Cost, Sizes, growth
from benchmarks.needs import program


def fast():
    yield Figure("lap", 2, "s", at_most=3, peer="hare", peer_value=10, note="The hare slept.")


def slow():
    yield Figure("climb", 4, "s", at_most=3)


def lacking():
    program("no-such-program", "no-such-package")
    yield from slow()


def ending_with(error):
    def measure():
        yield Figure("first half", 1, "s")
        raise error

    return measure


def rows(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_a_part_that_fails_loses_no_figure(capsys):
    assert run({"broken": ending_with(RuntimeError("a wheel came off")), "fast": fast}) == 1
    assert rows(capsys)[1:] == [
        "first half 1 s - - - -",
        "broken - - FAILED - -",
        "lap 2 s ≤ 3 s met hare 10 s 5 ×",
        "",
        "broken failed: RuntimeError: a wheel came off",
        "",
        "The hare slept.",
    ]


def test_a_missing_program_skips_its_part_and_names_the_package(capsys):
    assert run({"lacking": lacking, "fast": fast}) == 0
    printed = rows(capsys)
    assert "lacking - - skipped - -" in printed
    assert any("install Debian's no-such-package" in line for line in printed)


def test_a_missed_target_fails_the_run(capsys):
    assert run({"slow": slow}) == 1
    assert "climb 4 s ≤ 3 s MISSED - -" in rows(capsys)


def test_an_interrupted_run_prints_what_it_has_and_goes_no_further(capsys):
    assert run({"stopped": ending_with(KeyboardInterrupt()), "fast": fast}) == 1
    assert rows(capsys)[1:4] == ["first half 1 s - - - -", "stopped - - FAILED - -", ""]


@pytest.mark.parametrize(("power", "ratio"), [(1, 1), (2, 10)])
def test_a_large_fixed_cost_does_not_hide_growth(power, ratio):
    *_, figure = growth("box", "boxes", Sizes(0, 10, 100), lambda n: [Cost("work", 10**6 + n**power, "s")])
    assert figure.value == ratio
