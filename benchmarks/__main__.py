"""Runs the parts named, or all of them, saves their figures, and prints one table.

Exits with 1 if a target is missed or a part fails. A part that this machine cannot run is listed as skipped.

Example: python -m benchmarks --runs 5 pod frr
"""

import argparse
import signal
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from benchmarks import results
from benchmarks.figures import Figure, Gap, describe, report, spreads
from benchmarks.parts import Part, find_parts
from benchmarks.results import PartResults
from ddcos.base.errors import BadInput
from ddcos.cli.terminal import warn


def _run_once(name: str, part: Part, kept: PartResults, file: Path) -> None:
    started = time.monotonic()
    with closing(part.run()) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, Figure):
                kept.figures.append(outcome)
            else:
                kept.gaps.append(outcome)
            if kept.figures:  # a part that could not start leaves its earlier results alone
                results.save(file, name, kept)
            warn(f"  {describe(outcome)}")
    kept.runs_s.append(time.monotonic() - started)
    warn(f"  ({kept.runs_s[-1]:.0f} s)")


def run(parts: Mapping[str, Part], runs: int, file: Path, small: bool = False) -> int:
    """In rounds, so that a part's runs are spread over the machine's good and bad minutes."""
    origin = results.origin()
    found = {name: PartResults(origin, small) for name in parts}
    for number, name in ((number, name) for number in range(runs) for name in parts):
        due, kept = min(runs, parts[name].most_runs or runs), found[name]
        if number >= due or any(not gap.failed for gap in kept.gaps):
            continue
        warn(f"Measuring {name}, run {number + 1} of {due} ...")
        try:
            _run_once(name, parts[name], kept, file)
        except KeyboardInterrupt:
            kept.gaps.append(Gap(name, "interrupted, and nothing was run after it", failed=True))
            break
        finally:
            if kept.figures:
                results.save(file, name, kept)
    return judge(found.values())


def judge(parts: Iterable[PartResults]) -> int:
    outcomes = [outcome for part in parts for outcome in part.outcomes]
    report(outcomes)
    failed = any(isinstance(outcome, Gap) and outcome.failed for outcome in outcomes)
    return int(failed or not all(spread.met for spread in spreads(outcomes)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="of each part (default: 3)")
    parser.add_argument("--results", type=Path, metavar="FILE", help="(default: .bench/results.json)")
    parser.add_argument("--saved", action="store_true", help="print the saved results, and measure nothing")
    parser.add_argument(
        "--small", action="store_true", help="try the parts on small fabrics; saved in .bench/small.json"
    )
    return parser


def main(words: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(words)
    file = options.results or results.DEFAULT_FILE.with_stem("small" if options.small else "results")
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    try:
        saved = results.load(file)
    except BadInput as error:
        parser.error(str(error))
    parts = find_parts(options.small)
    if unknown := [name for name in options.parts if name not in parts]:
        parser.error(f"there is no benchmark '{unknown[0]}'; choose from {', '.join(parts)}")
    wanted = options.parts or list(parts)
    if options.small:
        warn("These are trials on small fabrics, whatever the figures' names say.")
    if options.saved:
        unmeasured = (Gap(name, f"{file} has no figure of it", failed=False) for name in wanted)
        return judge(saved.get(gap.part) or PartResults("", gaps=[gap]) for gap in unmeasured)
    # A part's labs are detached, and would outlive a run that ended without unwinding.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    return run({name: parts[name] for name in wanted}, options.runs, file, options.small)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
