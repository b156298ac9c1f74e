"""How long a change takes from the request to its confirmation on every box, on virtual chips.

The parts `pod` and `six_pods` measure the default driver. This part is the pod by NETCONF, with no target.
"""

import statistics
import time
from collections.abc import Iterator

import httpx

from benchmarks import labs
from benchmarks.figures import Figure
from ddcos.base.errors import DdcosError
from ddcos_lab.scripting import ScriptedLab

SMALL = {"example": "small.yaml"}


def _change_s(api: httpx.Client, method: str, path: str, body: object, boxes: int) -> float:
    started = time.monotonic()
    response = api.request(method, path, json=body)
    taken_s = time.monotonic() - started
    if response.is_error or len(response.json()["changed"]) != boxes or response.json()["lagging"]:
        raise DdcosError(f"the change did not land on {boxes} boxes: {response.text[:500]}")
    return taken_s


def set_every_mtu(lab: ScriptedLab, mtu: int) -> float:
    """Returns the seconds that it took."""
    ncps = sum(box["role"] == "ncp" for box in lab.inventory["boxes"])
    with lab.api() as api:
        intent = api.get("intent").raise_for_status().json()
        return _change_s(api, "PUT", "intent", intent | {"hosts": intent["hosts"] | {"mtu": mtu}}, ncps)


def changes(lab: ScriptedLab, name: str, every_ncp_s: float | None) -> Iterator[Figure]:
    """With no target for a change to every NCP, one port's has none either."""
    with lab.api() as api:
        one_s = [_change_s(api, "PATCH", "ports/ncp-1-2:eth3", {"mtu": 4200 + n}, 1) for n in range(7)]
    yield Figure(f"{name}: a change to one port", 1000 * statistics.median(one_s), "ms", every_ncp_s and 500)
    every_s, agents_s = [], []
    for mtu in range(4200, 4203):
        before_s = labs.agents_cpu_s(lab)
        every_s.append(set_every_mtu(lab, mtu))
        agents_s.append(labs.agents_cpu_s(lab) - before_s)
        lab.ddcos("lab", "wait")
    # A change that was quick because the chips never got it must not count.
    lab.ddcos("verify")
    yield Figure(f"{name}: a change to every NCP", statistics.median(every_s), "s", every_ncp_s)
    yield Figure(
        f"{name}: a change to every NCP, CPU of the agents' thread", statistics.median(agents_s), "s"
    )


def measure(example: str = "pod.yaml") -> Iterator[Figure]:
    with labs.scratch_lab(example, "--driver", "netconf") as (lab, _):
        yield from changes(lab, "pod by NETCONF", None)
