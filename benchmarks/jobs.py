"""What a scheduler waits for on the pod with 432 servers of eight NICs."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import yaml

from benchmarks import labs, rehearse
from benchmarks.figures import Figure, report
from ddcos.base.errors import DdcosError
from ddcos_lab.scripting import ScriptedLab

RAILS = 8
PER_NCP = 36
SERVERS = 432
_RUNS = 5
_NOTE = "Each time is of the REST request, on virtual chips. All 136 agents share one process."


def host_list(first: int, count: int) -> str:
    return f"gpu-[{first:03}-{first + count - 1:03}]"


def write_intent(folder: Path) -> Path:
    """Each eight NCPs are the rails of 36 servers."""
    intent = yaml.safe_load((labs.EXAMPLES / "pod.yaml").read_text())
    intent["ports"] = [
        {
            "select": f"ncp-1-{group * RAILS + rail + 1}:eth[1-{PER_NCP}]",
            "host": f"{host_list(group * PER_NCP + 1, PER_NCP)}:nic{rail}",
        }
        for group in range(SERVERS // PER_NCP)
        for rail in range(RAILS)
    ]
    intent["tenants"] = [{"name": "storage", "hosts": [host_list(SERVERS, 1)]}]
    (file := folder / "rails.yaml").write_text(yaml.safe_dump(intent))
    return file


def start_job(api: httpx.Client, job: object, hosts: str, isolate: bool = True) -> None:
    body = {"hosts": [hosts], "isolate": isolate, "uses": ["storage"] * isolate}
    if (reply := api.put(f"allocations/{job}", json=body)).is_error or reply.json()["lagging"]:
        raise DdcosError(f"job {job} did not start on every chip: {reply.text[-500:]}")


def end_job(api: httpx.Client, job: object) -> None:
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
        result = api.post("preflight", json={"hosts": [host_list(1, 128)]}).raise_for_status().json()
        if (result["verdict"], result["nics"]) != ("ok", 128 * RAILS):
            raise DdcosError(f"preflight did not prove the sound servers: {str(result)[:500]}")

    def check_and_end() -> None:
        """A start that was quick because the chips never got it must not count."""
        for other, reaches in (("gpu-002", True), (f"gpu-{SERVERS}", True), ("gpu-200", False)):
            done = lab.ddcos("lab", "ping", "gpu-001:nic0", f"{other}:nic1", "--count", "1", check=False)
            if done.returncode != (not reaches):
                raise DdcosError(f"the job is not isolated as it should be: {done.stdout}{done.stderr}")
        end_job(api, "timed")

    yield from _timed(lab, "preflight of 128 servers", 1, preflight, lambda: None)
    for count, at_most_s in ((8, 1), (128, 3)):
        start = partial(start_job, api, "timed", host_list(1, count))
        yield from _timed(lab, f"isolating {count} servers", at_most_s, start, check_and_end)


@contextmanager
def rails_lab() -> Iterator[tuple[ScriptedLab, httpx.Client]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        labs.scratch_lab(write_intent(Path(folder))) as (lab, _),
        lab.api() as api,
    ):
        yield lab, api


def measure() -> Iterator[Figure]:
    with rails_lab() as (lab, api):
        yield from waits(lab, api)
        yield from rehearse.figures(lab, SERVERS)


if __name__ == "__main__":
    report(measure())
