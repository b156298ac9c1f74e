"""Judges the virtual chips' tables, as `lab tables` gives them, by the oracle and the plan."""

from collections.abc import Mapping, Set
from typing import Any

from ddcos.base.errors import DdcosError
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable
from ddcos.platform.ids import Role, Slot
from ddcos_lab.chaos import oracle

PER_HOST_PORT = ("system_ports", "neighbors", "routes")


def check(
    fabric: Fabric,
    working: Set[PlannedCable],
    tables: Mapping[str, Mapping[str, Any]],
    learning: bool = False,
) -> None:
    """Every spray set is the oracle's, and each NCP has a system port, a host and a route per host port."""

    def plain(cable: PlannedCable) -> oracle.Cable:
        lower, upper = ((oracle.ChipSlot(*fabric.boxes[end.box].slot), end.link) for end in cable)
        return lower, upper

    cabling = oracle.Oracle(map(plain, fabric.topology.cables()))
    sprays = cabling.tables(set(map(plain, working)), balanced=not learning)
    for name in tables:
        box = fabric.boxes[name]
        due = {
            Slot(*ncp[:3]).name: [f"fab{n + 1}" for n in sorted(links)]
            for ncp, links in sprays[oracle.ChipSlot(*box.slot)].items()
        }
        if tables[name]["reachability"] != due:
            raise DdcosError(f"the chip of {name} sprays over {tables[name]['reachability']}, not {due}")
        for table in PER_HOST_PORT if box.role is Role.NCP else ():
            if tables[name][table] != fabric.host_port_count:
                raise DdcosError(
                    f"the chip of {name} has {tables[name][table]} {table}, not {fabric.host_port_count}"
                )
