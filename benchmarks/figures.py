"""A measured figure, and the table in which figures are printed."""

from collections.abc import Iterable
from dataclasses import dataclass

from ddcos.terminal import print_table


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    peer: str | None = None
    peer_value: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _row(figure: Figure) -> list[str | None]:
    target = peer = ratio = None
    if figure.at_most is not None:
        target = f"≤ {_amount(figure.at_most, figure.unit)}"
    elif figure.at_least is not None:
        target = f"≥ {_amount(figure.at_least, figure.unit)}"
    if figure.peer_value is not None:
        peer = f"{figure.peer} {_amount(figure.peer_value, figure.unit)}"
        ratio = f"{figure.peer_value / figure.value:.3g}" if figure.value else None
    result = None if target is None else "met" if figure.met else "MISSED"
    return [figure.name, _amount(figure.value, figure.unit), target, result, peer, ratio]


def report(figures: Iterable[Figure]) -> None:
    print_table(["figure", "measured", "target", "result", "peer", "peer ÷ ours"], map(_row, figures))
