"""Six pods, 648 boxes: start-up, memory, idle cost, repair and changes, on virtual chips."""

from collections.abc import Iterator

from benchmarks import labs, lone_agent
from benchmarks.figures import Figure, report
from benchmarks.rollout import changes


def measure() -> Iterator[Figure]:
    with labs.scratch_lab("six-pods.yaml", *lone_agent.OPTIONS) as (lab, ready_s):
        yield Figure("six pods: ready", ready_s, "s", at_most=75)
        yield Figure("six pods: idle CPU", labs.idle_cores(lab), "cores", at_most=1)
        ends = [f"ncp-{n}-{7 * n}:fab{6 * n}" for n in (1, 3, 5)] + [
            f"ncf-{n}-{5 * n}:fab60" for n in (2, 4, 6)
        ]
        median, worst = labs.repair_ms(lab, [(f"cut {end}", f"mend {end}") for end in ends])
        yield Figure("six pods: cut link, median of 6", median, "ms", at_most=100)
        yield Figure("six pods: cut link, worst of 6", worst, "ms", at_most=300)
        boxes = ("ncf-1-1", "ncf-4-20", "spine-7-2")
        _, worst = labs.repair_ms(lab, [(f"power off {box}", f"power on {box}") for box in boxes])
        yield Figure("six pods: lost NCF, worst of 3", worst, "ms", at_most=1000)
        yield Figure("six pods: ddcos status", labs.command_ms(lab, "status"), "ms", at_most=500)
        lab.ddcos("verify")
        yield Figure("six pods: memory", labs.memory_mib(labs.processes(lab)), "MiB", at_most=2560)
        yield from changes(lab, "six pods, netconf", ncps=288, limit_s=20)
        yield lone_agent.memory(lab)


if __name__ == "__main__":
    report(measure())
