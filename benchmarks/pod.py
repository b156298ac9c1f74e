"""One pod of 136 boxes: start-up, memory, idle cost and repair, on virtual chips."""

from collections.abc import Iterator

from benchmarks import labs
from benchmarks.figures import Figure, report


def measure() -> Iterator[Figure]:
    with labs.scratch_lab("pod.yaml") as (lab, ready_s):
        yield Figure("pod: ready", ready_s, "s", at_most=15)
        yield Figure("pod: idle CPU", labs.idle_cores(lab), "cores", at_most=0.25)
        ends = [f"ncp-1-{9 * n}:fab{4 * n}" for n in range(1, 10)]
        median, worst = labs.repair_ms(lab, [(f"cut {end}", f"mend {end}") for end in ends])
        yield Figure("pod: cut link, median of 9", median, "ms", at_most=20)
        yield Figure("pod: cut link, worst of 9", worst, "ms", at_most=100)
        ncfs = [f"ncf-1-{n}" for n in (1, 10, 20, 30, 40)]
        median, _ = labs.repair_ms(lab, [(f"power off {ncf}", f"power on {ncf}") for ncf in ncfs])
        yield Figure("pod: lost NCF, median of 5", median, "ms", at_most=100)
        yield Figure("pod: ddcos status", labs.command_ms(lab, "status"), "ms", at_most=500)
        yield Figure("pod: ddcos verify", labs.command_ms(lab, "verify"), "ms")
        yield Figure("pod: memory", labs.memory_mib(labs.processes(lab)), "MiB", at_most=600)
        yield Figure("ddcos --help", labs.command_ms(lab, "--help"), "ms", at_most=200)


if __name__ == "__main__":
    report(measure())
