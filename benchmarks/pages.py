"""Writes the saved results into the manual's tables, and each target's verdict into benchmarks/README.md.

What belongs to a part with no saved results is left as it is.

Example: python -m benchmarks.pages
"""

import argparse
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import results
from benchmarks.cells import PAGES, PEER, Rows
from benchmarks.figures import Spread, spreads
from benchmarks.results import REPO, PartResults
from ddcos.base.errors import BadInput
from ddcos.cli.terminal import warn

Saved = Mapping[str, PartResults]
TARGETS_PAGE = "benchmarks/README.md"
_GENERATED = re.compile(r"(?<=<!-- targets -->\n).*(?=<!-- end -->)", re.DOTALL)


def _line(cells: Sequence[str]) -> str:
    return "".join(f"| {cell} " if cell else "| " for cell in cells) + "|"


def _cell(source: str | None, saved: Saved) -> str | None:
    part, _, pattern = (source or "").removesuffix(PEER).partition("/")
    if not source or part not in saved:
        return None
    found = [each for each in spreads(saved[part].figures) if fnmatchcase(each.median.name, pattern)]
    if len(found) != 1:
        raise BadInput(f"{len(found)} figures of {part} match '{pattern}'; run it again, or mend cells.py")
    return found[0].peer if source.endswith(PEER) else found[0].measured


def with_figures(text: str, rows: Rows, saved: Saved) -> str:
    for label, sources in rows.items():
        lines = re.findall(rf"^\| {re.escape(label)} \|.*\|$", text, re.MULTILINE)
        if len(lines) != 1 or lines[0].count("|") != len(sources) + 2:
            raise BadInput(f"no one row is '{label}' with {len(sources)} cells; mend the page or cells.py")
        old = [cell.strip() for cell in lines[0].split("|")[2:-1]]
        new = (_cell(source, saved) or cell for source, cell in zip(sources, old, strict=True))
        text = text.replace(lines[0], _line([label, *new]))
    return text


def _verdict(spread: Spread) -> str:
    figure = spread.median
    bound = figure.at_most or figure.at_least
    if spread.met:
        return "met"
    return f"**missed**: {figure.value / bound:.2f} times that" if bound else "**missed**"


def _section(part: PartResults) -> Iterator[str]:
    """Checks that something never happens, or happens at all, are listed only when they fail."""
    yield f"{part.origin}; runs: {len(part.runs_s)}."
    yield from (f"**Failed**: {gap.reason}" for gap in dict.fromkeys(part.gaps) if gap.failed)
    rows = [
        _line([each.median.name, each.target, _verdict(each)])
        for each in spreads(part.figures)
        if each.target and not (each.met and (each.median.at_most == 0 or each.median.at_least == 1))
    ]
    if rows:
        yield "\n".join([_line(["Figure", "Target", "Result"]), "|---|---|---|", *rows])


def with_verdicts(text: str, saved: Saved) -> str:
    (old,) = _GENERATED.findall(text)
    sections = dict(re.findall(r"^### (\w+)\n\n(.*?)\n\n(?=### |\Z)", old, re.MULTILINE | re.DOTALL))
    for name, part in saved.items():
        if part.gaps or any(each.target for each in spreads(part.figures)):
            sections[name] = "\n\n".join(_section(part))
    new = "".join(f"### {name}\n\n{sections[name]}\n\n" for name in sorted(sections))
    return _GENERATED.sub(lambda _: f"\n{new}", text)


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.pages", description=__doc__)
    parser.add_argument("--results", type=Path, default=results.DEFAULT_FILE, metavar="FILE")
    file = parser.parse_args(words).results
    texts = {page: (REPO / page).read_text(encoding="utf-8") for page in (*PAGES, TARGETS_PAGE)}
    try:
        if not (saved := results.load(file)):
            raise BadInput(f"{file} has no results; run 'make bench' first")
        if small := [name for name, part in saved.items() if part.small]:
            raise BadInput(f"the results of {small[0]} are a trial's; run it again without --small")
        texts |= {page: with_figures(texts[page], rows, saved) for page, rows in PAGES.items()}
    except BadInput as error:
        parser.error(str(error))
    texts[TARGETS_PAGE] = with_verdicts(texts[TARGETS_PAGE], saved)
    for page, text in texts.items():
        (REPO / page).write_text(text, encoding="utf-8")
    warn(f"Wrote the results of {', '.join(saved)} into {', '.join(texts)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
