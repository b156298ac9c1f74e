"""Runs the studies named, or all, and prints each one's method and table as Markdown."""

import inspect
import sys

from benchmarks import studies
from benchmarks.studies import checks, congestion, published
from benchmarks.studies.rig import Study
from ddcos.cli.terminal import warn

STUDIES = {study.__name__: study for study in (*checks.STUDIES, *congestion.STUDIES, *published.STUDIES)}


def markdown(study: Study) -> str:
    head, *rows = study()
    table = "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))
    return f"\n## {study.__name__}\n\n{inspect.getdoc(study)}\n\n{table}"


def main(wanted: list[str]) -> int:
    if unknown := [name for name in wanted if name not in STUDIES]:
        warn(f"error: there is no study '{unknown[0]}'; choose from {', '.join(STUDIES)}")
        return 2
    print(inspect.getdoc(studies))
    for name in wanted or STUDIES:
        print(markdown(STUDIES[name]), end="", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
