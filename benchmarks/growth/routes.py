"""Growth with static routes in the intent of `small.yaml`: one NCP owns them, and every NCP's chip gets them.

The costs are those of the lab's process and the controller together.
"""

import statistics
from collections.abc import Iterator
from functools import partial
from ipaddress import IPv4Address

from benchmarks import labs
from benchmarks.figures import Figure
from benchmarks.growth.scaling import Cost, Sizes, cpu_ms, growth
from ddcos.base.errors import DdcosError

SIZES = Sizes(0, 1000, 10_000)
REPEATS = 3
_FIRST_PREFIX = IPv4Address("100.64.0.0")


def _costs(routes: int) -> list[Cost]:
    with labs.scratch_lab("small.yaml") as (lab, _), lab.api() as api:
        every, intent = labs.processes(lab), api.get("intent").raise_for_status().json()

        def held() -> list[int]:
            return [chip["routes"] for chip in lab.json("lab", "tables", "ncp-1-[1-4]").values()]

        def apply(count: int) -> None:
            entries = [
                {"prefix": f"{_FIRST_PREFIX + 256 * n}/24", "via": "ncp-1-1:eth1"} for n in range(count)
            ]
            api.put("intent", json=intent | {"routes": entries}).raise_for_status()
            lab.ddcos("lab", "wait")

        def change_port(mtu: int) -> None:
            api.patch("ports/ncp-1-2:eth3", json={"mtu": mtu}).raise_for_status()
            lab.ddcos("lab", "wait")

        connected = held()
        load_ms, kib = cpu_ms(every, partial(apply, routes)), 1024 * labs.memory_mib(every)
        add_ms = [cpu_ms(every, partial(apply, routes + 1 + n)) for n in range(REPEATS)]
        if (found := held()) != [count + routes + REPEATS for count in connected]:
            raise DdcosError(
                f"the chips went from {connected} routes to {found}, not up by {routes + REPEATS}"
            )
        port_ms = [cpu_ms(every, partial(change_port, 4200 + n)) for n in range(REPEATS)]
        return [
            Cost("loading", 1000 * load_ms, "CPU-µs"),
            Cost("memory", kib, "KiB"),
            Cost("verify", 1000 * cpu_ms(every, lambda: lab.ddcos("verify")), "CPU-µs"),
            Cost("an intent with one more route", statistics.median(add_ms), "CPU-ms", total=True),
            Cost("another NCP's port changed", statistics.median(port_ms), "CPU-ms", total=True),
            Cost("idling", 1000 * labs.idle_cores(lab), "CPU-ms/s", total=True),
        ]


def figures() -> Iterator[Figure]:
    return growth("route", "routes", SIZES, _costs)
