"""The NIC, NCCL and NVSHMEM settings that put a host's traffic into the fabric's classes."""

import math
import shlex
from dataclasses import dataclass
from typing import NamedTuple

from ddcos.fabric.qos.classes import CNP_DSCP, ClassSpec, QosSpec
from ddcos.fabric.qos.headroom import LinkParameters
from ddcos.packets.ip import ECT, NOT_ECT
from ddcos.packets.pfc import PRIORITIES


@dataclass(frozen=True)
class HostClass:
    name: str
    priority: int
    dscp: int
    traffic_class: int
    """The whole ToS byte, as NCCL and NVSHMEM want it: DSCP × 4 + the ECN bits."""
    lossless: bool
    ecn: bool
    environment: dict[str, str]
    """For a job that is to use this class; empty for a class that RDMA should not use."""


class HostSettings(NamedTuple):
    commands: tuple[str, ...]
    """Shell commands for an NVIDIA ConnectX NIC, to run as root."""
    classes: tuple[HostClass, ...]
    notes: tuple[str, ...]

    def comments(self) -> list[str]:
        """Each class's environment is only a comment, since a job takes only one."""
        lines = []
        for each in self.classes:
            if each.environment:
                control = "on" if each.ecn else "off"
                lines.append(f"# Jobs in class {each.name} (DSCP {each.dscp}, congestion control {control}):")
                lines.append(
                    "#   export " + " ".join(f"{key}={value}" for key, value in each.environment.items())
                )
        return [*lines, *(f"# {note}" for note in self.notes)]


def host_settings(spec: QosSpec, wire: LinkParameters, interface: str = "eth0") -> HostSettings:
    """`interface` is the NIC's name on the host."""
    nic = shlex.quote(interface)
    sysfs = f"/sys/class/net/{nic}/ecn"
    lossless = [each for each in spec.classes if each.lossless]
    pfc = ",".join(str(int(any(each.index == priority for each in lossless))) for priority in PRIORITIES)
    commands = [
        f"mlnx_qos -i {nic} --trust dscp --pfc {pfc} --cable_len {math.ceil(wire.cable_length_m)}",
        # mlnx_qos refuses these together with --trust.
        *(f"mlnx_qos -i {nic} --dscp2prio set,{dscp},{index}" for dscp, index in _remapped(spec).items()),
        *(
            f"echo {int(each.ecn)} > {sysfs}/{point}/enable/{each.index}"
            for each in lossless
            for point in ("roce_np", "roce_rp")
        ),
    ]
    if any(each.ecn for each in lossless):
        commands.append(f"echo {CNP_DSCP} > {sysfs}/roce_np/cnp_dscp")
    if marked := [each for each in lossless if each.dscp or each.index == 0]:
        # Storage and other RDMA-CM programs set no ToS of their own. Without -d, these tools take mlx5_0.
        device = f'"$(ls /sys/class/net/{nic}/device/infiniband)"'
        commands += [
            "modprobe rdma_cm",
            f"cma_roce_mode -d {device} -m 2",
            f"cma_roce_tos -d {device} -t {_class_settings(marked[0], spec).traffic_class}",
        ]
    notes = (
        "The traffic class is the whole ToS byte (DSCP x 4 + ECN bits), not the DSCP.",
        "Under DSCP trust the traffic class chooses the queue; the service level alone isolates nothing.",
        "NVSHMEM's GPU-initiated traffic ignores a host-wide traffic class, so set its variables too.",
    )
    reachable = [each for each in spec.classes if each.dscp or each.index == 0]
    return HostSettings(tuple(commands), tuple(_class_settings(each, spec) for each in reachable), notes)


def _remapped(spec: QosSpec) -> dict[int, int]:
    """The priority of each DSCP for which a NIC's own default, DSCP ÷ 8, is wrong.

    An unlisted DSCP is in class 0. It may keep another lossy priority, but must be paused as the NCP pauses.
    """
    listed = {dscp: each.index for each in spec.classes for dscp in each.dscp}
    lossless = {each.index for each in spec.classes if each.lossless}
    unlisted = {dscp: 0 for dscp in range(64) if lossless & {0, dscp // 8}}
    return {dscp: index for dscp, index in sorted((unlisted | listed).items()) if dscp // 8 != index}


def _class_settings(each: ClassSpec, spec: QosSpec) -> HostClass:
    taken = {dscp for other in spec.classes for dscp in other.dscp}
    dscp = each.dscp[0] if each.dscp else min(set(range(64)) - taken, default=0)
    tos = dscp * 4 + (ECT if each.ecn else NOT_ECT)
    variables = {
        "NCCL_IB_TC": tos,
        "NCCL_IB_SL": each.index,
        "NVSHMEM_IB_TRAFFIC_CLASS": tos,
        "NVSHMEM_IB_SL": each.index,
    }
    environment = {name: str(value) for name, value in variables.items()} if each.lossless else {}
    return HostClass(each.name, each.index, dscp, tos, each.lossless, each.ecn, environment)
