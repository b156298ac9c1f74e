"""Short ways to plan a fabric, have the agents program it, and run traffic on it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.catalogue import find_platform
from ddcos_lab.sim.estimate import estimate
from ddcos_lab.sim.packets import simulate
from ddcos_lab.sim.placement import Placement, place, read_requests
from ddcos_lab.sim.programming import SimFaults, program
from ddcos_lab.sim.results import Figures, Result
from ddcos_lab.sim.settings import SimSettings
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.traffic import PlacedJob, Traffic

Rows = Iterator[Sequence[str]]
"""The headings, then the rows."""
Study = Callable[[], Rows]

NCP_400G = "ncp-18x400g"
NCP_800G = "ncp-18x800g"
ROCE_CLASS = 3
PAYLOAD_SHARE = 4096 / (4096 + 86)
"""Of a host cable. The closed forms take nothing from the simulator's own code."""
CELL_SHARE = 4096 / (4096 + 58 + 18 * 16)
"""Of a fabric link: a frame of 4,154 bytes is 18 cells, each with a header of 16."""


def plan(
    ncps: int,
    ncfs: int,
    links: int | None = None,
    platform: str = "ncp-36x200g",
    link_gbps: int | None = None,
    mtu: int = 9000,
    cable_m: float = 30,
    **keys: Any,
) -> Fabric:
    names = [platform, "ncf-128x800g" if platform == NCP_800G else "ncf-96x200g"]
    if link_gbps:
        keys["platforms"] = [
            msgspec.to_builtins(find_platform(name))
            | {"name": f"{name}-slow", "fabric-speed-gbps": link_gbps}
            for name in names
        ]
        names = [f"{name}-slow" for name in names]
    topology = {
        "pods": 1,
        "ncp": {"platform": names[0], "per-pod": ncps} | ({"links-per-ncf": links} if links else {}),
        "ncf": {"platform": names[1], "per-pod": ncfs},
    }
    hosts = {"ipv4-pool": "10.64.0.0/14", "mtu": mtu, "cable-length-m": cable_m}
    return Fabric(parse_intent({"name": "study", "topology": topology, "hosts": hosts, **keys}))


def build(*shape: Any, faults: SimFaults | None = None, **keys: Any) -> Snapshot:
    return program(plan(*shape, **keys), faults)


def flows(
    snapshot: Snapshot,
    pairs: Sequence[tuple[str, str]],
    size_bytes: float,
    start_us: float = 0,
    limit_gbps: float = np.inf,
) -> PlacedJob:
    """Ends are `N:P`, for port P of NCP N."""
    numbers = snapshot.port_numbers()
    ends = [[numbers["ncp-1-" + end.replace(":", ":eth")] for end in pair] for pair in pairs]
    ports, hosts = np.unique(ends, return_inverse=True)
    traffic = Traffic([1] * len(ports))
    source, destination = hosts.reshape(-1, 2).T
    traffic.send("flows", source, destination, round(size_bytes), stream=np.arange(len(pairs)))
    return PlacedJob("flows", traffic, ports, ROCE_CLASS, start_us, limit_gbps)


def run(snapshot: Snapshot, *work: str | PlacedJob, **choices: Any) -> Result:
    """Each piece of work is a job, or what `--workload` takes."""
    settings = SimSettings(**choices)
    return simulate(snapshot, _jobs(snapshot, work, Placement(seed=settings.seed)), settings)


def run_flow_model(snapshot: Snapshot, *work: str | PlacedJob) -> Result:
    return estimate(snapshot, _jobs(snapshot, work, Placement(summed=True)))


def _jobs(snapshot: Snapshot, work: Sequence[str | PlacedJob], placement: Placement) -> list[PlacedJob]:
    texts = [each for each in work if isinstance(each, str)]
    placed = iter(place(snapshot, read_requests(texts), placement) if texts else ())
    return [next(placed) if isinstance(each, str) else each for each in work]


def time_us(figures: Figures) -> float:
    assert figures.completion_us is not None, "the traffic never finished"
    return figures.completion_us


def line_us(size_bytes: float, speed_gbps: float) -> float:
    """How long a host port takes over so much payload."""
    return size_bytes / (speed_gbps * PAYLOAD_SHARE * 125)
