"""The workloads by name."""

from typing import NamedTuple

from ddcos_lab.sim.workloads import collectives, deepep, hccl, storage
from ddcos_lab.sim.workloads.options import Generator


class Workload(NamedTuple):
    generate: Generator
    usual_ports: int = 512
    """The most ports that it takes unless it is told otherwise."""
    sums: bool = False
    """For the flow-level model it makes few flows, and so takes every port."""


WORKLOADS = {
    "permutation": Workload(collectives.permutation, sums=True),
    "incast": Workload(collectives.incast, sums=True),
    "all-to-all": Workload(collectives.all_to_all, sums=True),
    "all-reduce": Workload(collectives.all_reduce, sums=True),
    "all-gather": Workload(collectives.all_gather, sums=True),
    "reduce-scatter": Workload(collectives.reduce_scatter, sums=True),
    "deepep-normal": Workload(deepep.normal, 64),
    "deepep-low-latency": Workload(deepep.low_latency, 256),
    "3fs-read": Workload(storage.read),
    "3fs-dataloader": Workload(storage.dataloader),
    "3fs-checkpoint": Workload(storage.checkpoint, 256),
    "3fs-graysort": Workload(storage.graysort, 128),
    "3fs-kvcache": Workload(storage.kvcache),
    "hccl": Workload(hccl.hccl),
}
