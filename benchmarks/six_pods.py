"""Six pods, 648 boxes, on virtual chips: start-up, changes, repair and idle cost."""

from collections.abc import Iterator

from benchmarks import labs, lone_agent, lost_links, rollout, threads
from benchmarks.figures import Figure
from benchmarks.lost_links import RepairTargets
from ddcos.fabric.loader import load_fabric

SMALL = {"example": "two-stage.yaml", "idle_s": 1}


def measure(example: str = "six-pods.yaml", idle_s: float = labs.IDLE_S) -> Iterator[Figure]:
    fabric = load_fabric(labs.EXAMPLES / example)
    with labs.scratch_lab(example, *lone_agent.OPTIONS) as (lab, ready_s):
        yield Figure("six pods: ready", ready_s, "s", at_most=35)
        yield Figure("six pods: ready, CPU of the agents' thread", labs.agents_cpu_s(lab), "s")
        with threads.watching(lab) as most_threads:
            yield from rollout.changes(lab, "six pods", every_ncp_s=20)
        yield from lost_links.figures(lab, fabric, "six pods", RepairTargets(100, 300, 1000))
        yield Figure("six pods: ddcos status", labs.command_ms(lab, "status"), "ms", at_most=500)
        yield Figure("six pods: idle CPU", labs.idle_cores(lab, idle_s), "cores", at_most=1)
        yield Figure("six pods: memory", labs.memory_mib(labs.processes(lab)), "MiB", at_most=2560)
        yield lone_agent.memory(lab, "six pods", at_most_mib=150)
    yield from threads.figures("six pods", most_threads())
