"""What the benchmarks of whole labs share: a scratch lab, and the memory and CPU of all its processes."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks import chips
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos_lab.scripting import ScriptedLab, running_lab

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
_MOST_JUDGED = 136
"""Chips whose tables are checked after a fault: all of a pod's. More would swell the lab's memory."""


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


def idle_cores(lab: ScriptedLab, window_s: float = 60) -> float:
    """Over a window long enough to hold every periodic task once."""
    every = processes(lab)
    before = cpu_s(every)
    time.sleep(window_s)
    return (cpu_s(every) - before) / window_s


def repair_ms(lab: ScriptedLab, faults: Sequence[tuple[str, str]]) -> tuple[float, float]:
    """The median and the worst time from a fault to the last table write. Each fault is then undone."""
    with lab.api() as api:
        fabric = Fabric(parse_intent(api.get("intent").raise_for_status().json()))
    judged, times = list(fabric.boxes)[:: -(-len(fabric.boxes) // _MOST_JUDGED)], []
    for fault, repair in faults:
        lab.ddcos("lab", *fault.split())
        times.append(1000 * lab.json("lab", "wait")["convergence_s"])
        if not times[-1]:
            raise DdcosError(f"no chip was written to after '{fault}'")
        lost, cables = fault.split()[-1], fabric.topology.cables()
        working = {cable for cable in cables if all(lost not in (end.box, str(end)) for end in cable)}
        chips.check(fabric, working, lab.json("lab", "tables", *judged))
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
