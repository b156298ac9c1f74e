"""What the benchmarks of whole labs share: a scratch lab, and the memory and CPU of all its processes."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from ddcos_lab.scripting import ScriptedLab, running_lab

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


@contextmanager
def scratch_lab(example: str, *options: str) -> Iterator[tuple[ScriptedLab, float]]:
    """A new lab, and the seconds that `lab up` took."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with running_lab(Path(folder, "lab"), EXAMPLES / example, *options) as lab:
            yield lab, time.monotonic() - started


def processes(lab: ScriptedLab) -> list[psutil.Process]:
    return [psutil.Process(pid) for pid in lab.inventory["pids"]]


def memory_mib(of: Sequence[psutil.Process]) -> float:
    """Resident memory, summed: pages that the processes share count more than once."""
    return sum(int(process.memory_info().rss) for process in of) / 2**20


def cpu_s(of: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in of)


def idle_cores(lab: ScriptedLab, window_s: float = 60) -> float:
    """Over a window long enough to hold every periodic task once."""
    every = processes(lab)
    before = cpu_s(every)
    time.sleep(window_s)
    return (cpu_s(every) - before) / window_s


def repair_ms(lab: ScriptedLab, faults: Sequence[tuple[str, str]]) -> tuple[float, float]:
    """The median and the worst time from a fault to the last table write. Each fault is then undone."""
    times = []
    for fault, repair in faults:
        lab.ddcos("lab", *fault.split())
        times.append(1000 * lab.json("lab", "wait")["convergence_s"])
        lab.ddcos("lab", *repair.split())
        lab.ddcos("lab", "wait")
    return statistics.median(times), max(times)


def command_ms(lab: ScriptedLab, *arguments: str) -> float:
    times = []
    for _ in range(7):
        started = time.monotonic()
        lab.ddcos(*arguments)
        times.append(1000 * (time.monotonic() - started))
    return statistics.median(times)
