"""Runs the parts named, or all of them, and prints one table.

Exits with 1 if a target is missed or a part fails. A part that this machine cannot run is listed as skipped.
"""

import pkgutil
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module

import benchmarks
from benchmarks.figures import Figure, Gap, describe, report
from benchmarks.needs import Skipped
from ddcos.base.errors import BadInput
from ddcos.cli.terminal import warn

Measure = Callable[[], Iterable[Figure]]


def _failing(error: Exception) -> Measure:
    def measure() -> Iterable[Figure]:
        raise error

    return measure


def find_parts() -> dict[str, Measure]:
    """A module that cannot be imported counts as a part that fails."""
    parts = {}
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            try:
                measure = getattr(import_module(f"benchmarks.{module.name}"), "measure", None)
            except Exception as error:
                measure = _failing(error)
            if measure:
                parts[module.name] = measure
    return parts


def _results(name: str, measure: Measure) -> Iterator[Figure | Gap]:
    try:
        yield from measure()
    except Skipped as reason:
        yield Gap(name, str(reason), failed=False)
    except Exception as error:
        warn(traceback.format_exc())
        yield Gap(name, f"{type(error).__name__}: {error}".splitlines()[0], failed=True)


def run(parts: Mapping[str, Measure]) -> int:
    results: list[Figure | Gap] = []
    for name, measure in parts.items():
        warn(f"Measuring {name} ...")
        started = time.monotonic()
        try:
            for result in _results(name, measure):
                results.append(result)
                warn(f"  {describe(result)}")
        except KeyboardInterrupt:
            results.append(Gap(name, "interrupted, and the parts after it were not run", failed=True))
            break
        warn(f"  ({time.monotonic() - started:.0f} s)")
    report(results)
    return int(any(result.failed if isinstance(result, Gap) else not result.met for result in results))


def main(wanted: list[str]) -> int:
    parts = find_parts()
    if unknown := [name for name in wanted if name not in parts]:
        warn(f"error: there is no benchmark '{unknown[0]}'; choose from {', '.join(parts)}")
        return BadInput.exit_status
    # A part's labs are detached, and would outlive a run that ended without unwinding.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    return run({name: parts[name] for name in wanted or parts})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
