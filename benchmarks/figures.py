"""A measured figure, what several runs make of it, and the table in which figures are printed."""

import statistics
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ddcos.cli.terminal import print_table, say

_NOTE_COLUMNS = 110


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    """The same in every run."""
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    peer: str | None = None
    peer_value: float | None = None
    note: str | None = None
    """What a reader must know of the figure. It is printed once, under the table."""

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )


@dataclass(frozen=True, slots=True)
class Gap:
    """Stands for the figures that a part did not give."""

    part: str
    reason: str
    failed: bool
    """Otherwise it was skipped."""


@dataclass(frozen=True, slots=True)
class Spread:
    """One figure in each of its runs."""

    runs: Sequence[Figure]

    @property
    def median(self) -> Figure:
        """A target that follows from a peer's figure is the median of the runs' too."""
        fields = ("value", "at_most", "at_least", "peer_value")
        found = {field: values for field in fields if (values := self._values(field))}
        medians: dict[str, Any] = {field: statistics.median(values) for field, values in found.items()}
        return replace(self.runs[-1], **medians)

    @property
    def met(self) -> bool:
        """By the median. What must never happen, such as a loss, may happen in no run."""
        median = self.median
        return all(run.met for run in self.runs) if median.at_most == 0 else median.met

    @property
    def measured(self) -> str:
        return _spread(self._values("value"), self.runs[-1].unit)

    @property
    def peer(self) -> str | None:
        values = self._values("peer_value")
        return _spread(values, self.runs[-1].unit) if values else None

    @property
    def target(self) -> str | None:
        median = self.median
        if median.at_most is not None:
            return f"≤ {_amount(median.at_most, median.unit)}"
        return None if median.at_least is None else f"≥ {_amount(median.at_least, median.unit)}"

    @property
    def ratio(self) -> str | None:
        median = self.median
        return _amount(median.peer_value / median.value, "×") if median.peer_value and median.value else None

    def _values(self, field: str) -> list[float]:
        return [value for run in self.runs if (value := getattr(run, field)) is not None]


def spreads(results: Iterable[Figure | Gap]) -> list[Spread]:
    """Gathers the runs of each figure, by its name."""
    named: dict[str, list[Figure]] = {}
    for result in results:
        if isinstance(result, Figure):
            named.setdefault(result.name, []).append(result)
    return list(map(Spread, named.values()))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def _amount(value: float, unit: str) -> str:
    return f"{_number(value)} {unit}".rstrip()


def _spread(values: Sequence[float], unit: str) -> str:
    median = _amount(statistics.median(values), unit)
    return f"{median} ({_number(min(values))}–{_number(max(values))})" if len(values) > 1 else median


def _row(spread: Spread) -> list[str | None]:
    figure, result = spread.median, spread.target and ("met" if spread.met else "MISSED")
    peer = spread.peer and f"{figure.peer} {spread.peer}"
    return [figure.name, spread.measured, spread.target, result, peer, spread.ratio]


def describe(result: Figure | Gap) -> str:
    """One run's, as one line."""
    if isinstance(result, Gap):
        return f"{result.part} {'failed' if result.failed else 'was skipped'}: {result.reason}"
    name, *cells = filter(None, _row(Spread([result])))
    return f"{name}: {'  '.join(cells)}"


def report(results: Iterable[Figure | Gap]) -> None:
    """Figures of one name are the runs of one row."""
    results = list(results)
    gaps = dict.fromkeys(result for result in results if isinstance(result, Gap))
    rows = [[*_row(spread), str(len(spread.runs))] for spread in spreads(results)]
    rows += [[gap.part, None, None, "FAILED" if gap.failed else "skipped", None, None, None] for gap in gaps]
    print_table(["figure", "median (range)", "target", "result", "peer", "peer ÷ ours", "runs"], rows)
    notes = (describe(result) if isinstance(result, Gap) else result.note for result in results)
    for note in dict.fromkeys(filter(None, notes)):
        say(f"\n{textwrap.fill(note, _NOTE_COLUMNS)}")
