"""Whether memory stays flat while traffic runs and an operator and a scraper keep asking.

    python -m benchmarks.steady [SECONDS]

The first fifth of the run (two minutes of ten) fills caches. Growth is from there to the end.
"""

import statistics
import sys
import time
from collections.abc import Iterator

import httpx

from benchmarks import labs
from benchmarks.figures import Figure, report
from ddcos.errors import DdcosError

POLL_S = 5
WARM_UP_SHARE = 0.2
SMOOTHED_SAMPLES = 5
GROWTH_MIB = 10


def _ask(api: httpx.Client, scraper: httpx.Client) -> None:
    """One round of what an operator and Prometheus ask: the controller, then every box that it lists."""
    status = api.get("status").raise_for_status().json()
    if status["boxes_up"] == 0:
        raise DdcosError("no box reports, so there is no load to measure; run this on a quieter machine")
    api.get("diagnose").raise_for_status()
    api.get(api.base_url.copy_with(path="/metrics")).raise_for_status()
    for group in api.get("prometheus/targets").raise_for_status().json():
        scraper.get(f"http://{group['targets'][0]}/metrics").raise_for_status()


def measure(duration_s: float = 600) -> Iterator[Figure]:
    with (
        labs.scratch_lab("two-stage.yaml") as (lab, _),
        lab.api() as api,
        httpx.Client(timeout=60, trust_env=False) as scraper,
    ):
        inventory = lab.inventory
        scraper.auth = httpx.BasicAuth(inventory["username"], inventory["password"])
        lab.ddcos("lab", "traffic", "all-to-all")
        every = labs.processes(lab)
        controller = [process for process in every if "controller" in process.cmdline()]
        parts = {"controller": controller, "lab": [process for process in every if process not in controller]}
        if not all(parts.values()):
            raise DdcosError("the controller cannot be told from the lab's other processes")
        samples: dict[str, list[float]] = {name: [] for name in parts}
        started, warm = time.monotonic(), 1
        while (elapsed_s := time.monotonic() - started) < duration_s:
            _ask(api, scraper)
            for name, processes in parts.items():
                samples[name].append(labs.memory_mib(processes))
            if elapsed_s <= WARM_UP_SHARE * duration_s:
                warm = len(samples["lab"])
            time.sleep(POLL_S - (time.monotonic() - started) % POLL_S)
    span = f"minute {WARM_UP_SHARE * duration_s / 60:.2g} to {duration_s / 60:.3g}"
    for name, mib in samples.items():
        first = statistics.median(mib[:warm][-SMOOTHED_SAMPLES:])
        last = statistics.median(mib[warm:][-SMOOTHED_SAMPLES:])
        yield Figure(f"24 boxes with traffic: {name} memory", last, "MiB")
        yield Figure(f"24 boxes with traffic: {name} growth, {span}", last - first, "MiB", at_most=GROWTH_MIB)


if __name__ == "__main__":
    report(measure(*map(float, sys.argv[1:2])))
