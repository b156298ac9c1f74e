import pytest

from benchmarks import results
from benchmarks.__main__ import judge, run
from benchmarks.figures import Figure
from benchmarks.growth.scaling import Cost, Sizes, growth
from benchmarks.needs import program
from benchmarks.parts import Part, outcomes


def fast():
    yield Figure("lap", 2, "s", at_most=3, peer="hare", peer_value=10, note="The hare slept.")


def lacking():
    program("no-such-program", "no-such-package")
    yield from fast()


def ending_with(error):
    def measure():
        yield Figure("first half", 1, "s")
        raise error

    return measure


def giving(*figures):
    """One in each run."""
    remaining = iter(figures)
    return lambda: [next(remaining)]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "results.json"


@pytest.fixture
def bench(file):
    def run_parts(runs=1, most_runs=None, **measures):
        parts = {name: Part(lambda n=name: outcomes(n, measures[n]), most_runs) for name in measures}
        return run(parts, runs, file)

    return run_parts


def rows(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()][1:]


def test_a_part_that_fails_loses_no_figure(bench, capsys):
    assert bench(broken=ending_with(RuntimeError("a wheel came off")), fast=fast) == 1
    assert rows(capsys) == [
        "first half 1 s - - - - 1",
        "lap 2 s ≤ 3 s met hare 10 s 5 × 1",
        "broken - - FAILED - - -",
        "",
        "broken failed: RuntimeError: a wheel came off",
        "",
        "The hare slept.",
    ]


def test_a_missing_program_skips_its_part_and_names_the_package(bench, capsys):
    assert bench(lacking=lacking, fast=fast) == 0
    printed = rows(capsys)
    assert "lacking - - skipped - - -" in printed
    assert any("install Debian's no-such-package" in line for line in printed)


@pytest.mark.parametrize(
    ("times", "row", "status"),
    [((1, 9, 2), "climb 2 s (1–9) ≤ 3 s met - - 3", 0), ((4, 1, 5), "climb 4 s (1–5) ≤ 3 s MISSED - - 3", 1)],
)
def test_a_target_is_judged_by_the_median(bench, capsys, times, row, status):
    assert bench(3, climb=giving(*(Figure("climb", each, "s", at_most=3) for each in times))) == status
    assert rows(capsys) == [row]


def test_a_peer_has_a_median_and_a_range_and_its_target_follows(bench, capsys):
    bench(3, lap=giving(*(Figure("lap", 2, "s", each / 2, None, "hare", each) for each in (8, 20, 3))))
    assert rows(capsys) == ["lap 2 s (2–2) ≤ 4 s met hare 8 s (3–20) 4 × 3"]


def test_a_loss_in_one_run_is_a_miss(bench):
    assert bench(3, ping=giving(*(Figure("lost", each, "pings", at_most=0) for each in (0, 1, 0)))) == 1


def test_a_part_may_limit_its_runs(bench, file):
    bench(3, most_runs=1, fast=fast)
    assert len(results.load(file)["fast"].figures) == 1


def test_an_interrupted_run_keeps_what_it_has_and_goes_no_further(bench, file, capsys):
    assert bench(stopped=ending_with(KeyboardInterrupt()), fast=fast) == 1
    assert rows(capsys)[:3] == ["first half 1 s - - - - 1", "stopped - - FAILED - - -", ""]
    assert [figure.name for figure in results.load(file)["stopped"].figures] == ["first half"]


def test_each_part_is_printed_with_its_last_results(bench, file, capsys):
    bench(one=giving(Figure("walk", 5, "s")), other=giving(Figure("swim", 6, "s")))
    bench(one=giving(Figure("walk", 7, "s")), other=lacking)
    capsys.readouterr()
    judge(results.load(file).values())
    assert rows(capsys) == ["walk 7 s - - - - 1", "swim 6 s - - - - 1"]


@pytest.mark.parametrize(("power", "ratio", "met"), [(1, 1, True), (2, 10, False)])
def test_a_large_fixed_cost_does_not_hide_growth(power, ratio, met):
    def costs(size):
        return [Cost("work", 10**6 + size**power, "s", ratio_at_most=2)]

    *_, figure = growth("box", "boxes", Sizes(0, 10, 100), costs)
    assert (figure.value, figure.met) == (ratio, met)
