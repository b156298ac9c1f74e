"""A measured figure, and the table in which figures are printed."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

from ddcos.cli.terminal import print_table, say

_NOTE_COLUMNS = 110


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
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


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"


def _row(figure: Figure | Gap) -> list[str | None]:
    if isinstance(figure, Gap):
        return [figure.part, None, None, "FAILED" if figure.failed else "skipped", None, None]
    target = peer = ratio = None
    if figure.at_most is not None:
        target = f"≤ {_amount(figure.at_most, figure.unit)}"
    elif figure.at_least is not None:
        target = f"≥ {_amount(figure.at_least, figure.unit)}"
    if figure.peer_value is not None:
        peer = f"{figure.peer} {_amount(figure.peer_value, figure.unit)}"
        ratio = _amount(figure.peer_value / figure.value, "×") if figure.value else None
    result = None if target is None else "met" if figure.met else "MISSED"
    return [figure.name, _amount(figure.value, figure.unit), target, result, peer, ratio]


def describe(figure: Figure | Gap) -> str:
    """A row as one line."""
    if isinstance(figure, Gap):
        return f"{figure.part} {'failed' if figure.failed else 'was skipped'}: {figure.reason}"
    name, *cells = filter(None, _row(figure))
    return f"{name}: {'  '.join(cells)}"


def report(figures: Iterable[Figure | Gap]) -> None:
    figures = list(figures)
    print_table(["figure", "measured", "target", "result", "peer", "peer ÷ ours"], map(_row, figures))
    notes = (describe(figure) if isinstance(figure, Gap) else figure.note for figure in figures)
    for note in dict.fromkeys(filter(None, notes)):
        say(f"\n{textwrap.fill(note, _NOTE_COLUMNS)}")
