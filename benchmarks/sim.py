"""The traffic simulator's speed. Each figure includes laying the run out and summing it up."""

import time
from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.labs import EXAMPLES

SMALL = {"one_stage": "small.yaml", "two_stages": "two-stage.yaml", "hosts": 128}


def measure(
    one_stage: str = "pod.yaml", two_stages: str = "six-pods.yaml", hosts: int = 1024
) -> Iterator[Figure]:
    from benchmarks.studies import rig
    from ddcos.fabric.loader import load_fabric
    from ddcos_lab.sim.programming import SimFaults, program
    from ddcos_lab.sim.settings import FabricKind

    pod, fabric = program(load_fabric(EXAMPLES / one_stage)), load_fabric(EXAMPLES / two_stages)
    pods, dead = fabric.intent.topology.pods, fabric.topology.ncfs_per_pod // 8 or 1
    six_pods = program(fabric, SimFaults(cut=("ncp-1-1:fab[1-10]",), dead=(f"ncf-2-[1-{dead}]",)))
    rig.run(pod, "incast,hosts=2")  # loads or compiles the engine
    spread = f"on=ncp-[1-{pods}]-[1-{-(-hosts // (36 * pods))}]:eth[1-36],hosts={hosts}"
    for name, snapshot, kind, work in (
        ("DDC, permutation", pod, FabricKind.DDC, f"permutation,hosts={hosts},size=2MB"),
        ("ECMP, permutation", pod, FabricKind.ECMP, f"permutation,hosts={hosts},size=2MB"),
        ("two-stage DDC, permutation", six_pods, FabricKind.DDC, f"permutation,size=8MB,{spread}"),
    ):
        began = time.process_time()
        packets = rig.run(snapshot, work, fabric=kind).packets
        rate = packets / (time.process_time() - began)
        yield Figure(f"sim, {hosts:,} hosts: {name}", rate, "packets/CPU-s", at_least=500_000)
    for work in ("all-to-all", "permutation"):
        began = time.process_time()
        ports = rig.run_flow_model(six_pods, work).hosts
        yield Figure(
            f"sim, flow model: {work}, {ports:,} ports", time.process_time() - began, "s", at_most=10
        )
