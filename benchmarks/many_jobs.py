"""What 1,000 jobs leave behind on the pod: in time per job, in memory and in the store."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from benchmarks import labs
from benchmarks.figures import Figure, report
from benchmarks.jobs import end_job, host_list, rails_lab, start_job
from ddcos_controller.scheduling.records import KEPT_DAYS, KEPT_RUNS
from ddcos_lab.scripting import ScriptedLab

SMALL = {"jobs": 25}
_PARTS = 5
_ISOLATED_EVERY = 5
_FLAT = 1.1
_HISTORY = ("allocation/run/", "allocation/end/", "audit/")
_NOTE = (
    f"The store keeps ended jobs for {KEPT_DAYS} days, for diagnosis, and at most {KEPT_RUNS:,}. "
    "An isolated job is in the audit too. So the whole store cannot be flat until it holds that history."
)


class _Mark(NamedTuple):
    job_s: float
    job_cpu_s: float
    memory_mib: float
    store_bytes: int
    other_bytes: int
    """Of keys and values that are not history."""


def _store_bytes(lab: ScriptedLab) -> tuple[int, int]:
    (store,) = lab.folder.rglob("controller.db")
    with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as db:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        entries = db.execute("SELECT key, LENGTH(key) + LENGTH(value) FROM entry").fetchall()
    return int((pages - free) * size), sum(length for key, length in entries if not key.startswith(_HISTORY))


def measure(jobs: int = 1000) -> Iterator[Figure]:
    """Compares the last fifth with the second, since the first fills the lists of recent work."""
    part, marks = jobs // _PARTS, []
    with rails_lab() as (lab, api):
        every = labs.processes(lab)
        for first in range(0, jobs, part):
            began_s, cpu_s = time.monotonic(), labs.cpu_s(every)
            for job in range(first, first + part):
                start_job(api, job, host_list(1 + job * 8 % 416, 8), isolate=job % _ISOLATED_EVERY == 0)
                end_job(api, job)
            job_s, job_cpu_s = (time.monotonic() - began_s) / part, (labs.cpu_s(every) - cpu_s) / part
            marks.append(_Mark(job_s, job_cpu_s, labs.memory_mib(every), *_store_bytes(lab)))
    second, last, name = marks[1], marks[-1], f"{jobs:,} jobs of 8 servers, 1 in {_ISOLATED_EVERY} isolated"
    yield Figure(f"{name}: start and end of one, in the last fifth", last.job_s, "s")
    kinds = "time per job", "CPU per job", "memory of all processes", "the store", "the store but for history"
    for what, early, late in zip(kinds, second, last, strict=True):
        yield Figure(f"{name}: {what}, last fifth ÷ second", late / early, "×", at_most=_FLAT)
    kept = (last.store_bytes - second.store_bytes) / (jobs - 2 * part)
    yield Figure(f"{name}: the store grows, for each job, by", kept, "B", note=_NOTE)


if __name__ == "__main__":
    report(measure())
