"""How long a change takes from the request to its confirmation on every box, on virtual chips."""

import statistics
import time
from collections.abc import Callable, Iterator

import httpx

from benchmarks import labs
from benchmarks.figures import Figure, report
from ddcos.errors import DdcosError


def _median_s(change: Callable[[int], httpx.Response], runs: int, boxes: int) -> float:
    """Each run sets another MTU, and must change exactly so many boxes."""
    times = []
    for run in range(runs):
        started = time.monotonic()
        response = change(4200 + run)
        times.append(time.monotonic() - started)
        if response.is_error or len(response.json()["changed"]) != boxes or response.json()["lagging"]:
            raise DdcosError(f"the change did not land on {boxes} boxes: {response.text[:500]}")
    return statistics.median(times)


def _fabric(example: str, driver: str, ncps: int, limit_s: float) -> Iterator[Figure]:
    with labs.scratch_lab(f"{example}.yaml", "--driver", driver) as (lab, _), lab.api() as api:
        intent, name = api.get("intent").json(), f"{example}, {driver}"

        def every_port(mtu: int) -> httpx.Response:
            return api.put("intent", json=intent | {"hosts": intent["hosts"] | {"mtu": mtu}})

        def one_port(mtu: int) -> httpx.Response:
            return api.patch("ports/ncp-1-7:eth3", json={"mtu": mtu})

        one_ms = 1000 * _median_s(one_port, 7, 1)
        yield Figure(f"{name}: MTU of one port, median of 7", one_ms, "ms", at_most=500)
        all_s = _median_s(every_port, 3, ncps)
        yield Figure(f"{name}: MTU of every port of {ncps} NCPs, median of 3", all_s, "s", at_most=limit_s)


def measure() -> Iterator[Figure]:
    yield from _fabric("pod", "netconf", 96, 5)
    yield from _fabric("pod", "gnmi", 96, 5)
    yield from _fabric("six-pods", "netconf", 288, 20)


if __name__ == "__main__":
    report(measure())
