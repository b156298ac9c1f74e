"""The memory of one NCP's agent in a process of its own, holding the records of all its peers.

It is no part by itself: a part starts its lab with `OPTIONS`, and hands that lab to `memory`.
"""

from benchmarks import labs
from benchmarks.figures import Figure
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos_lab.scripting import ScriptedLab

BOX = "ncp-1-2"
OPTIONS = ("--own-process", BOX)


def memory(lab: ScriptedLab, name: str, at_most_mib: float | None = None) -> Figure:
    """Resident memory, once the box's chip holds the port and the host of every host port of the fabric."""
    lab.ddcos("lab", "wait")
    with lab.api() as api:
        host_ports = Fabric(parse_intent(api.get("intent").raise_for_status().json())).host_port_count
    chip = lab.json("lab", "tables", BOX)[BOX]
    if min(chip["system_ports"], chip["neighbors"]) < host_ports:
        raise DdcosError(
            f"{BOX} has programmed {chip['system_ports']} system ports and {chip['neighbors']} neighbours "
            f"of {host_ports}, so it lacks some peer's record"
        )
    mib = labs.memory_mib([labs.own_process(lab, BOX)])
    return Figure(f"{name}, one agent alone: memory", mib, "MiB", at_most=at_most_mib)
