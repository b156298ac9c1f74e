import pytest

from benchmarks.cells import PAGES
from benchmarks.figures import Figure
from benchmarks.pages import TARGETS_PAGE, with_figures, with_verdicts
from benchmarks.results import REPO, PartResults
from ddcos.base.errors import BadInput

TABLE = "| | Ours | Hare | Why |\n|---|---|---|---|\n| Lap | 9 s | 8 s | Sleep |\n| Swim | 7 s | | |\n"
ROWS = {"Lap": ["race/lap of *", "race/lap of *@peer", None], "Swim": ["pool/swim", None, None]}


def part(*figures):
    return PartResults("Today", figures=list(figures), runs_s=[1])


def test_figures_fill_their_cells_and_leave_those_of_other_parts():
    laps = (Figure("lap of 400 m", each, "s", peer="hare", peer_value=2 * each) for each in (3, 1, 2))
    filled = with_figures(TABLE, ROWS, {"race": part(*laps)})
    assert filled.splitlines()[2:] == ["| Lap | 2 s (1–3) | 4 s (2–6) | Sleep |", "| Swim | 7 s | | |"]


def test_a_cell_whose_figure_is_gone_is_an_error():
    with pytest.raises(BadInput, match="0 figures of pool match 'swim'"):
        with_figures(TABLE, ROWS, {"pool": part(Figure("dive", 1, "s"))})


@pytest.mark.parametrize("page", PAGES)
def test_the_manual_has_a_row_for_every_figure(page):
    text = (REPO / page).read_text()
    assert with_figures(text, PAGES[page], {}) == text


def test_verdicts_replace_those_of_their_own_part():
    first = {"race": part(Figure("lap", 9, "s", at_most=3)), "pool": part(Figure("swim", 3, "s", at_most=2))}
    page = with_verdicts((REPO / TARGETS_PAGE).read_text(), first)
    page = with_verdicts(page, {"race": part(Figure("lap", 2, "s", at_most=3))})
    assert [line for line in page.splitlines() if line.startswith(("| lap", "| swim"))] == [
        "| swim | ≤ 2 s | **missed**: 1.50 times that |",
        "| lap | ≤ 3 s | met |",
    ]
