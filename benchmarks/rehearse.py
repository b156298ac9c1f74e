"""`ddcos rehearse` of one drain, on the pod with 432 servers of eight NICs that all run jobs."""

import resource
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import labs
from benchmarks.figures import Figure, report
from benchmarks.jobs import SERVERS, write_intent
from ddcos.base.errors import DdcosError

_JOB_SERVERS = 48
_ISOLATED = 2
_RUNS = 3
_NOTE = "The whole command, from its start to its exit. The live fabric is a lab on the same machine."


def _children_cpu_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, labs.scratch_lab(write_intent(Path(folder))) as (lab, _):
        firsts = range(1, SERVERS, _JOB_SERVERS)
        for job, first in enumerate(firsts):
            hosts = f"gpu-[{first:03}-{min(first + _JOB_SERVERS, SERVERS) - 1:03}]"  # the last is storage
            lab.ddcos("allocation", "start", str(job), "--hosts", hosts, *["--isolate"] * (job < _ISOLATED))
        lab.ddcos("lab", "wait")
        every, runs = labs.processes(lab), []
        for _run in range(_RUNS):
            began = time.monotonic(), _children_cpu_s(), labs.cpu_s(every)
            found = lab.json("rehearse", "--drain", "ncf-1-1")
            ended = time.monotonic(), _children_cpu_s(), labs.cpu_s(every)
            runs.append([end - start for start, end in zip(began, ended, strict=True)])
            links = found["before"]["links_in_service"], found["after"]["links_in_service"]
            if links != (3840, 3744) or sum(bool(job["slowdown"]) for job in found["jobs"]) != len(firsts):
                raise DdcosError(f"the twin was not drained, or a job was not simulated: {found}")
    wall_s, own_s, fabric_s = map(statistics.median, zip(*runs, strict=True))
    yield Figure(f"rehearse of one drain, median of {_RUNS}", wall_s, "s", at_most=30, note=_NOTE)
    yield Figure("rehearse of one drain: CPU of the command", own_s, "s")
    yield Figure("rehearse of one drain: CPU of the live controller, agents and chips", fabric_s, "s")


if __name__ == "__main__":
    report(measure())
