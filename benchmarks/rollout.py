"""How long a change takes from the request to its confirmation on every box, on virtual chips."""

import statistics
import time
from collections.abc import Callable, Iterator

import httpx

from benchmarks import labs
from benchmarks.figures import Figure, report
from ddcos.base.errors import DdcosError
from ddcos_lab.scripting import ScriptedLab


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


def changes(lab: ScriptedLab, name: str, ncps: int, limit_s: float) -> Iterator[Figure]:
    with lab.api() as api:
        intent = api.get("intent").json()

        def every_port(mtu: int) -> httpx.Response:
            return api.put("intent", json=intent | {"hosts": intent["hosts"] | {"mtu": mtu}})

        def one_port(mtu: int) -> httpx.Response:
            return api.patch("ports/ncp-1-7:eth3", json={"mtu": mtu})

        one_ms = 1000 * _median_s(one_port, 7, 1)
        yield Figure(f"{name}: MTU of one port, median of 7", one_ms, "ms", at_most=500)
        all_s = _median_s(every_port, 3, ncps)
        yield Figure(f"{name}: MTU of every port of {ncps} NCPs, median of 3", all_s, "s", at_most=limit_s)
    # A change that was quick because the chips never got it must not count.
    lab.ddcos("lab", "wait")
    lab.ddcos("verify")


def measure() -> Iterator[Figure]:
    for driver in ("netconf", "gnmi"):
        with labs.scratch_lab("pod.yaml", "--driver", driver) as (lab, _):
            yield from changes(lab, f"pod, {driver}", ncps=96, limit_s=2)


if __name__ == "__main__":
    report(measure())
