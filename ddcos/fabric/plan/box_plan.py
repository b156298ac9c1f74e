"""All that a plan decides for one box, as a value that is cheap to make and to compare.

A box's configuration is compiled from this alone, so a box with an equal one need not be compiled again.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ddcos.fabric.intent.model import TimersIntent
from ddcos.fabric.intent.system import SystemIntent
from ddcos.fabric.plan.bgp import BoxBgp
from ddcos.fabric.plan.ports import BoxPorts, LinkSettings
from ddcos.fabric.plan.routing import BoxRoutes
from ddcos.fabric.plan.topology import BoxCabling, PlannedBox
from ddcos.fabric.qos.classes import QosSpec
from ddcos.platform.ids import IdPlan


class HostSidePlan(NamedTuple):
    """What only an NCP has."""

    ports: BoxPorts
    qos: QosSpec
    tenants: Mapping[str, tuple[str, ...]]
    """Those with a port here, and the tables that each uses."""
    routes: BoxRoutes
    discards: Mapping[str, tuple[str, ...]]
    bgp: BoxBgp | None


class BoxPlan(NamedTuple):
    box: PlannedBox
    fabric: str
    ids: IdPlan
    timers: TimersIntent
    min_capacity: float
    system: SystemIntent
    hostname: str | None
    location: str | None
    neighbors: tuple[tuple[str, str], ...]
    """The boxes at the far ends of its cables that have a host name, each with that."""
    cabling: BoxCabling
    link_settings: Mapping[int, LinkSettings]
    drained: bool
    drained_links: frozenset[int]
    """Drained at either end: on SAI, isolating one end of a link stops only the cells towards that end."""
    host_side: HostSidePlan | None

    @property
    def secrets(self) -> set[str]:
        """The names of those that the box is given."""
        system, bgp = self.system, self.host_side.bgp if self.host_side else None
        named: tuple[Any, ...] = (
            *system.users,
            *system.radius,
            *system.tacacs,
            *(bgp.sessions if bgp else ()),
        )
        return {each.secret for each in named if each.secret}
