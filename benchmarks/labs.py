"""What the benchmarks of whole labs share: a scratch lab, and the memory and CPU of all its processes."""

import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from ddcos.base.errors import DdcosError
from ddcos_lab.control.client import call
from ddcos_lab.scripting import ScriptedLab, running_lab

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
IDLE_S = 60
"""Holds every periodic task once. A lab's boxes all audit their chips in the same half minute."""


@contextmanager
def scratch_lab(example: str | Path, *options: str) -> Iterator[tuple[ScriptedLab, float]]:
    """A new lab of an example's name or an intent's full path, and the seconds that `lab up` took."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with running_lab(Path(folder, "lab"), EXAMPLES / example, *options) as lab:
            yield lab, time.monotonic() - started


def processes(lab: ScriptedLab) -> list[psutil.Process]:
    return [psutil.Process(pid) for pid in lab.inventory["pids"]]


def own_process(lab: ScriptedLab, box: str) -> psutil.Process:
    """The agent of a box that the lab was given with `--own-process`."""
    (pid,) = (entry["pid"] for entry in lab.inventory["boxes"] if entry["name"] == box)
    if pid is None:
        raise DdcosError(
            f"the agent of {box} has no process of its own; start the lab with --own-process {box}"
        )
    return psutil.Process(pid)


def memory_mib(of: Sequence[psutil.Process]) -> float:
    """Resident memory, summed: pages that the processes share count more than once."""
    return sum(int(process.memory_info().rss) for process in of) / 2**20


def cpu_s(of: Sequence[psutil.Process]) -> float:
    """User and system time of all their threads."""
    if sys.platform == "linux":
        # The id that clock_getcpuclockid(3) gives. /proc counts in ticks of 10 ms, too coarse for a repair.
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in of)
    return sum(sum(process.cpu_times()[:2]) for process in of)


def agents_cpu_s(lab: ScriptedLab) -> float:
    """Of the one thread that runs the lab's agents and chips. What they do can take no less time."""
    process = processes(lab)[0]
    (loop,) = (thread for thread in process.threads() if thread.id == process.pid)
    return float(loop.user_time + loop.system_time)


def commands_cpu_s() -> float:
    """Of all the commands that this process has run."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def idle_cores(lab: ScriptedLab, window_s: float = IDLE_S) -> float:
    every = processes(lab)
    before = cpu_s(every)
    time.sleep(window_s)
    return (cpu_s(every) - before) / window_s


def seconds(action: Callable[[], object]) -> float:
    started = time.monotonic()
    action()
    return time.monotonic() - started


def command_ms(lab: ScriptedLab, *arguments: str) -> float:
    return 1000 * statistics.median(seconds(lambda: lab.ddcos(*arguments)) for _ in range(5))


def await_that(what: str, condition: Callable[[], object], patience_s: float = 60) -> None:
    deadline = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline:
            raise DdcosError(f"waited {patience_s:g} s for {what}")
        time.sleep(0.1)


def asker(lab: ScriptedLab) -> Callable[..., Any]:
    """Calls the lab's operations from this process, which takes less from the lab than a command does."""
    os.environ["DDCOS_LAB"] = str(lab.folder)
    return call
