"""The traffic simulator's speed. Each figure includes laying the run out and summing it up."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, report

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def measure() -> Iterator[Figure]:
    from benchmarks.studies import rig
    from ddcos.fabric.loader import load_fabric
    from ddcos_lab.sim.programming import SimFaults, program
    from ddcos_lab.sim.settings import FabricKind

    pod = program(load_fabric(EXAMPLES / "pod.yaml"))
    six_pods = program(
        load_fabric(EXAMPLES / "six-pods.yaml"), SimFaults(cut=("ncp-1-1:fab[1-10]",), dead=("ncf-3-[1-5]",))
    )
    rig.run(pod, "incast,hosts=2")  # loads or compiles the engine
    spread = "on=ncp-[1-6]-[1-5]:eth[1-36],hosts=1024"
    for name, snapshot, fabric, work in (
        ("DDC, permutation", pod, FabricKind.DDC, "permutation,hosts=1024,size=2MB"),
        ("ECMP, permutation", pod, FabricKind.ECMP, "permutation,hosts=1024,size=2MB"),
        ("two-stage DDC, permutation", six_pods, FabricKind.DDC, f"permutation,size=8MB,{spread}"),
    ):
        began = time.process_time()
        packets = rig.run(snapshot, work, fabric=fabric).packets
        rate = packets / (time.process_time() - began)
        name, unit = f"sim, 1,024 hosts: {name}", "packets/CPU-s"
        yield Figure(name, rate, unit, at_least=500_000)
    for work in ("all-to-all", "permutation"):
        began = time.process_time()
        hosts = rig.run_flow_model(six_pods, work).hosts
        yield Figure(
            f"sim, flow model: {work}, {hosts:,} ports", time.process_time() - began, "s", at_most=10
        )


if __name__ == "__main__":
    report(measure())
