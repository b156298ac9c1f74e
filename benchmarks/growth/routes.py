"""Growth with static routes in the intent of `small.yaml`: one NCP owns them, and every NCP's chip gets them.

The costs are those of the lab's process and the controller together. A small edit is one request that names
only its change. A whole intent has to be read, however little of it is new.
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
REPEATS = 7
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

        def set_route(number: int) -> None:
            prefix = f"{_FIRST_PREFIX + 256 * (number * routes // REPEATS)}/{25 + number}"
            api.put(f"routes/{prefix}", json={"via": "ncp-1-1:eth1"}).raise_for_status()
            lab.ddcos("lab", "wait")

        def change_port(mtu: int) -> None:
            api.patch("ports/ncp-1-2:eth3", json={"mtu": mtu}).raise_for_status()
            lab.ddcos("lab", "wait")

        connected = held()
        load_ms, kib = cpu_ms(every, partial(apply, routes)), 1024 * labs.memory_mib(every)
        file_ms = [cpu_ms(every, partial(apply, routes + 1 + n)) for n in range(REPEATS)]
        route_ms = [cpu_ms(every, partial(set_route, n)) for n in range(REPEATS)]
        added = routes + 2 * REPEATS
        if (found := held()) != [count + added for count in connected]:
            raise DdcosError(f"the chips went from {connected} routes to {found}, not up by {added}")
        port_ms = [cpu_ms(every, partial(change_port, 4200 + n)) for n in range(REPEATS)]
        return [
            Cost("loading", 1000 * load_ms, "CPU-µs"),
            Cost("memory", kib, "KiB"),
            Cost("verify", 1000 * cpu_ms(every, lambda: lab.ddcos("verify")), "CPU-µs"),
            *(
                Cost(name, statistics.median(times), "CPU-ms", total=True, ratio_at_most=1.5)
                for name, times in (
                    ("one more route", route_ms),
                    ("another NCP's port changed", port_ms),
                    ("a whole intent with one more route", file_ms),
                )
            ),
        ]


def figures() -> Iterator[Figure]:
    return growth("route", "routes", SIZES, _costs)
