"""What a scheduler waits for on the pod with 432 servers of eight NICs, and what 1,000 jobs leave behind."""

import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import yaml

from benchmarks import labs
from benchmarks.figures import Figure, report
from ddcos.base.errors import DdcosError
from ddcos_lab.scripting import ScriptedLab

RAILS = 8
PER_NCP = 36
SERVERS = 432
JOBS = 1000
_PART = 200
_RUNS = 5
_ISOLATED_EVERY = 5
_NOTE = "Each time is of the REST request, on virtual chips. All 136 agents share one process."


def _hosts(first: int, count: int) -> str:
    return f"gpu-[{first:03}-{first + count - 1:03}]"


def write_intent(folder: Path) -> Path:
    """Each eight NCPs are the rails of 36 servers."""
    intent = yaml.safe_load((labs.EXAMPLES / "pod.yaml").read_text())
    intent["ports"] = [
        {
            "select": f"ncp-1-{group * RAILS + rail + 1}:eth[1-{PER_NCP}]",
            "host": f"{_hosts(group * PER_NCP + 1, PER_NCP)}:nic{rail}",
        }
        for group in range(SERVERS // PER_NCP)
        for rail in range(RAILS)
    ]
    intent["tenants"] = [{"name": "storage", "hosts": [_hosts(SERVERS, 1)]}]
    (file := folder / "rails.yaml").write_text(yaml.safe_dump(intent))
    return file


def _start(api: httpx.Client, job: object, hosts: str, isolate: bool = True) -> None:
    body = {"hosts": [hosts], "isolate": isolate, "uses": ["storage"] * isolate}
    if (reply := api.put(f"allocations/{job}", json=body)).is_error or reply.json()["lagging"]:
        raise DdcosError(f"job {job} did not start on every chip: {reply.text[-500:]}")


def _end(api: httpx.Client, job: object) -> None:
    if (reply := api.delete(f"allocations/{job}")).is_error or reply.json()["lagging"]:
        raise DdcosError(f"job {job} did not end on every chip: {reply.text[-500:]}")


def _timed(
    lab: ScriptedLab, name: str, at_most_s: float, work: Callable[[], None], undo: Callable[[], None]
) -> Iterator[Figure]:
    every, times, costs = labs.processes(lab), [], []
    for _ in range(_RUNS):
        lab.ddcos("lab", "wait")
        began_s, cpu_s = time.monotonic(), labs.cpu_s(every)
        work()
        times.append(time.monotonic() - began_s)
        costs.append(labs.cpu_s(every) - cpu_s)
        undo()
    yield Figure(f"{name}, median of {_RUNS}", statistics.median(times), "s", at_most=at_most_s, note=_NOTE)
    yield Figure(f"{name}: CPU of controller, agents and chips", statistics.median(costs), "s")


def waits(lab: ScriptedLab, api: httpx.Client) -> Iterator[Figure]:
    def preflight() -> None:
        result = api.post("preflight", json={"hosts": [_hosts(1, 128)]}).raise_for_status().json()
        if (result["verdict"], result["nics"]) != ("ok", 128 * RAILS):
            raise DdcosError(f"preflight did not prove the sound servers: {str(result)[:500]}")

    def check_and_end() -> None:
        """A start that was quick because the chips never got it must not count."""
        for other, reaches in (("gpu-002", True), (f"gpu-{SERVERS}", True), ("gpu-200", False)):
            done = lab.ddcos("lab", "ping", "gpu-001:nic0", f"{other}:nic1", "--count", "1", check=False)
            if done.returncode != (not reaches):
                raise DdcosError(f"the job is not isolated as it should be: {done.stdout}{done.stderr}")
        _end(api, "timed")

    yield from _timed(lab, "preflight of 128 servers", 1, preflight, lambda: None)
    for count, at_most_s in ((8, 1), (128, 3)):
        start = partial(_start, api, "timed", _hosts(1, count))
        yield from _timed(lab, f"isolating {count} servers", at_most_s, start, check_and_end)


def churn(lab: ScriptedLab, api: httpx.Client) -> Iterator[Figure]:
    """Compares the last fifth with the second, since the first fills the lists of recent work."""
    every, marks = labs.processes(lab), []
    for first in range(0, JOBS, _PART):
        began_s, cpu_s = time.monotonic(), labs.cpu_s(every)
        for job in range(first, first + _PART):
            _start(api, job, _hosts(1 + job * 8 % 416, 8), isolate=job % _ISOLATED_EVERY == 0)
            _end(api, job)
        spent = time.monotonic() - began_s, labs.cpu_s(every) - cpu_s
        marks.append((*(each / _PART for each in spent), labs.memory_mib(every), _store_bytes(lab)))
    second, last, name = marks[1], marks[-1], f"{JOBS:,} jobs of 8 servers, 1 in {_ISOLATED_EVERY} isolated"
    yield Figure(f"{name}: start and end of one, in the last fifth", last[0], "s")
    for index, what in enumerate(("time per job", "CPU per job", "memory of all processes")):
        yield Figure(f"{name}: {what}, last fifth ÷ second", last[index] / second[index], "×", at_most=1.1)
    kept = (last[3] - second[3]) / (JOBS - 2 * _PART)
    note = "The store keeps a bounded number of ended jobs and audit entries, so this growth has an end."
    yield Figure(f"{name}: the store grows, for each job, by", kept, "B", note=note)


def _store_bytes(lab: ScriptedLab) -> int:
    (store,) = lab.folder.rglob("controller.db")
    with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as db:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
    return int((pages - free) * size)


def measure() -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        labs.scratch_lab(write_intent(Path(folder))) as (lab, _),
        lab.api() as api,
    ):
        yield from waits(lab, api)
        yield from churn(lab, api)


if __name__ == "__main__":
    report(measure())
