"""Runs the soak with options. Exits with 1 if a target is missed."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks import labs
from benchmarks.figures import report
from benchmarks.soak import HOUR_S, measure


def main(
    seconds: Annotated[float, typer.Option(min=10, help="How long to sample.")] = HOUR_S,
    seed: Annotated[int, typer.Option(help="Picks the faults, changes and requests.")] = 1,
    fabric: Annotated[Path, typer.Option(exists=True, help="A bare intent with three NCPs or more.")] = (
        labs.EXAMPLES / "pod.yaml"
    ),
    pace: Annotated[float, typer.Option(min=0.1, help="Divides every pause, to show leaks sooner.")] = 1,
    driver: Annotated[str, typer.Option(help="As for 'ddcos lab up'.")] = "gnmi",
) -> None:
    figures = list(measure(seconds, seed, fabric, pace, driver))
    report(figures)
    raise typer.Exit(0 if all(figure.met for figure in figures) else 1)


if __name__ == "__main__":
    typer.run(main)
