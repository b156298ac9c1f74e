"""Runs the studies named, or all, and rewrites what stands between each one's marks in the docs."""

import re
import sys
from pathlib import Path

from benchmarks.studies import checks, congestion, published
from benchmarks.studies.rig import Study
from ddcos.cli.terminal import warn

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGES: dict[str, tuple[Study, ...]] = {
    "simulated-results.md": (*checks.STUDIES, *published.STUDIES),
    "simulated-congestion.md": congestion.STUDIES,
}


def markdown(study: Study) -> str:
    head, *rows = study()
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


def main(wanted: list[str]) -> int:
    known = [study.__name__ for studies in PAGES.values() for study in studies]
    if unknown := [name for name in wanted if name not in known]:
        warn(f"error: there is no study '{unknown[0]}'; choose from {', '.join(known)}")
        return 2
    for page, studies in PAGES.items():
        for study in (study for study in studies if study.__name__ in (wanted or known)):
            warn(f"Simulating {study.__name__} ...")
            table, text = markdown(study), (DOCS / page).read_text(encoding="utf-8")
            place = re.search(f"<!-- {study.__name__} -->\n(.*?)<!-- end -->", text, re.DOTALL)
            if place is None:
                warn(f"error: docs/{page} has no '<!-- {study.__name__} -->' and '<!-- end -->'; add them")
                return 1
            (DOCS / page).write_text(
                f"{text[: place.start(1)]}\n{table}\n{text[place.end(1) :]}", encoding="utf-8"
            )
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
