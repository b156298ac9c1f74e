"""One pod of 136 boxes, on virtual chips: start-up, changes, repair, idle cost, and growth up to its size."""

from collections.abc import Iterator

from benchmarks import labs, lost_links, rollout, threads
from benchmarks.figures import Figure
from benchmarks.growth import boxes
from benchmarks.lost_links import RepairTargets
from ddcos.fabric.loader import load_fabric

SMALL = {"example": "small.yaml", "idle_s": 1, "starts": 1}


def measure(example: str = "pod.yaml", idle_s: float = labs.IDLE_S, starts: int = 3) -> Iterator[Figure]:
    fabric = load_fabric(labs.EXAMPLES / example)
    with labs.scratch_lab(example) as (lab, ready_s):
        yield Figure("pod: ready", ready_s, "s", at_most=8)
        yield Figure("pod: ready, CPU of the agents' thread", labs.agents_cpu_s(lab), "s")
        costs = boxes.costs(lab)
        with threads.watching(lab) as most_threads:
            yield from rollout.changes(lab, "pod", every_ncp_s=1)
        yield from lost_links.figures(lab, fabric, "pod", RepairTargets(20, 100, 100))
        yield Figure("pod: ddcos status", labs.command_ms(lab, "status"), "ms", at_most=500)
        yield Figure("pod: ddcos verify", labs.seconds(lambda: lab.ddcos("verify")), "s")
        yield Figure("ddcos --help", labs.command_ms(lab, "--help"), "ms", at_most=200)
        yield Figure("pod: idle CPU", labs.idle_cores(lab, idle_s), "cores", at_most=0.25)
        yield Figure("pod: memory", labs.memory_mib(labs.processes(lab)), "MiB", at_most=600)
    yield from threads.figures("pod", most_threads())
    yield from boxes.figures(len(fabric.boxes), costs, starts)
