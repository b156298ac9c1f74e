"""One zone and four of 800G boxes, on virtual chips that learn reachability."""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from benchmarks import labs, lone_agent
from benchmarks.figures import Figure
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import load_fabric
from ddcos_lab.scripting import ScriptedLab

SMALL = {"zone": "small-800g.yaml", "four_zones": "small-800g.yaml"}
_NCF = "ncf-1-2"
_STEADY_S = 3
_await = partial(labs.await_that, patience_s=300)


class Targets(NamedTuple):
    ready_s: float
    memory_mib: float
    verify_s: float
    alarm_s: float


def measure(zone: str = "zone.yaml", four_zones: str = "four-zones.yaml") -> Iterator[Figure]:
    yield from one_fabric("zone", zone, Targets(30, 1024, 5, 5))
    yield from one_fabric("four zones", four_zones, Targets(120, 4096, 30, 15), with_lone_agent=True)


def one_fabric(name: str, example: str, targets: Targets, with_lone_agent: bool = False) -> Iterator[Figure]:
    fabric = load_fabric(labs.EXAMPLES / example)
    options = lone_agent.OPTIONS if with_lone_agent else ()
    with labs.scratch_lab(example, *options) as (lab, ready_s):
        yield Figure(f"{name}: ready", ready_s, "s", at_most=targets.ready_s)
        every = labs.processes(lab)
        yield Figure(f"{name}: ready, CPU", spent_s := labs.cpu_s(every), "s")
        yield Figure(f"{name}: ready, CPU of the agents' thread", labs.agents_cpu_s(lab), "s")
        verify_s = labs.seconds(lambda: lab.ddcos("verify"))
        yield Figure(f"{name}: verify", verify_s, "s", at_most=targets.verify_s)
        yield Figure(f"{name}: verify, CPU", labs.cpu_s(every) - spent_s, "s")
        unevenness = _spray(lab, f"{fabric.topology.ncps[-1].name}:eth18/2")
        yield Figure(f"{name}: most less fewest cells, of 160 links", unevenness, "cells", at_most=1)
        yield Figure(f"{name}: a lost NCF is one alarm", _lost_ncf_s(lab), "s", at_most=targets.alarm_s)
        memory_mib = labs.memory_mib(labs.processes(lab))
        yield Figure(f"{name}: memory", memory_mib, "MiB", at_most=targets.memory_mib)
        if with_lone_agent:
            yield lone_agent.memory(lab, name)
            yield from _lone_start(lab, f"{name}, one agent alone", fabric.host_port_count)


def _spray(lab: ScriptedLab, destination: str) -> int:
    cells = lab.json("lab", "ping", "ncp-1-1:eth1/1", destination, "--count", 400, "--size", 4000)["cells"]
    if len(cells) != 160:
        raise DdcosError(f"the ping left by {len(cells)} links, not 160")
    return int(max(cells.values()) - min(cells.values()))


def _lost_ncf_s(lab: ScriptedLab) -> float:
    """From the command until the controller has just one alarm, which then stays as it is."""
    with lab.api() as api:

        def alarms() -> list[tuple[str, str]]:
            listed = api.get("status").raise_for_status().json()["alarms"]
            return [(alarm["kind"], alarm["resource"]) for alarm in listed]

        _await("a fabric with no alarm", lambda: not alarms())
        started = time.monotonic()
        lab.ddcos("lab", "power", "off", _NCF)
        _await("one alarm", lambda: alarms() == [("box-down", _NCF)])
        taken_s = time.monotonic() - started
        time.sleep(_STEADY_S)
        if (later := alarms()) != [("box-down", _NCF)]:
            raise DdcosError(f"the lost NCF became {len(later)} alarms, such as {later[:3]}")
        lab.ddcos("lab", "power", "on", _NCF)
        _await("the alarm to clear", lambda: not alarms())
    return taken_s


def _lone_start(lab: ScriptedLab, name: str, host_ports: int) -> Iterator[Figure]:
    """From a cold chip and a stored configuration. Its peers share one core, and that is in the time."""
    box = lone_agent.BOX
    lab.ddcos("lab", "power", "off", box)
    started = time.monotonic()
    lab.ddcos("lab", "power", "on", box)
    yield Figure(f"{name}: start until it serves", time.monotonic() - started, "s")
    _await("every host", lambda: lab.json("lab", "tables", box)[box]["neighbors"] >= host_ports)
    yield Figure(f"{name}: start until its chip has every host", time.monotonic() - started, "s")
    yield Figure(f"{name}: CPU until then", labs.cpu_s([labs.own_process(lab, box)]), "s")
