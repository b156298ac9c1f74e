"""Finds the parts, and runs one in a new process, so that no run finds the caches warmed by another."""

import multiprocessing
import os
import pkgutil
import signal
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NamedTuple

import benchmarks
from benchmarks.figures import Figure, Gap
from benchmarks.needs import Skipped
from ddcos.cli.terminal import warn


class Part(NamedTuple):
    run: Callable[[], Generator[Figure | Gap, None, None]]
    most_runs: int | None = None


def find_parts(small: bool) -> dict[str, Part]:
    """With `small`, those that have a quick trial. A module that cannot be imported is a part that fails."""
    parts = {}
    for name in (each.name for each in pkgutil.iter_modules(benchmarks.__path__) if each.name != "__main__"):
        run = partial(_in_new_process, name, small)
        try:
            module = import_module(f"benchmarks.{name}")
        except Exception:
            parts[name] = Part(run, 1)
            continue
        if hasattr(module, "SMALL" if small else "measure"):
            parts[name] = Part(run, getattr(module, "RUNS", None))
    return parts


def outcomes(name: str, measure: Callable[[], Iterable[Figure]]) -> Iterator[Figure | Gap]:
    try:
        yield from measure()
    except Skipped as reason:
        yield Gap(name, str(reason), failed=False)
    except Exception as error:
        warn(traceback.format_exc())
        yield Gap(name, f"{type(error).__name__}: {error}".splitlines()[0], failed=True)


def _send_outcomes(name: str, small: bool, parent: Connection) -> None:
    def measure() -> Iterator[Figure]:
        module = import_module(f"benchmarks.{name}")
        yield from module.measure(**module.SMALL) if small else module.measure()

    # Its labs are detached, so it must unwind. A second signal, from the terminal, would cut that short.
    os.setsid()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        for outcome in outcomes(name, measure):
            parent.send(outcome)


def _in_new_process(name: str, small: bool) -> Generator[Figure | Gap, None, None]:
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe(duplex=False)
    process = spawn.Process(target=_send_outcomes, args=(name, small, theirs))
    process.start()
    theirs.close()
    try:
        while True:
            yield ours.recv()
    except EOFError:
        process.join()
        if process.exitcode:
            yield Gap(name, f"its process ended with status {process.exitcode}", failed=True)
    finally:
        process.terminate()
        process.join()
