"""The part of the fabric that a diagnosis is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ddcos.fabric.plan.places import HostName
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.platform.ids import Role, Slot
from ddcos_controller.assurance.selection import known_names, tenant_ports
from ddcos_controller.telemetry.view import FabricView


@dataclass(frozen=True)
class Scope:
    ports: dict[str, PlannedPort]
    """By endpoint."""
    named: frozenset[str] = frozenset()
    """NCFs and fabric ports that were asked about."""
    job: tuple[PlannedPort, ...] = ()
    """The ports of hosts that were named together, and so should be alike."""
    everything: bool = False
    asked: frozenset[str] = frozenset()
    """Ports that were named, not just their box. Each must be up, even one that was never in use."""

    @cached_property
    def ncps(self) -> frozenset[str]:
        return frozenset(port.box for port in self.ports.values())

    @cached_property
    def _pods(self) -> frozenset[int]:
        return frozenset(slot.group for name in self.ncps if (slot := Slot.parse(name)))

    @cached_property
    def is_one_host(self) -> bool:
        """If so, all that it sends goes to ports outside the scope."""
        ports = self.ports.items()
        return len({HostName.parse(port.host).server if port.host else name for name, port in ports}) == 1

    def has_port(self, resource: str) -> bool:
        return self.everything or resource in self.ports

    def relies_on(self, resource: str, far_ends: Sequence[str] = ()) -> bool:
        """Whether this traffic crosses a box, or a cable that is given by its lower end."""
        if self.everything or any({end, end.partition(":")[0]} & self.named for end in (resource, *far_ends)):
            return True
        box, _, port = resource.partition(":")
        slot = Slot.parse(box)
        if slot is None or slot.role is Role.NCP:
            return box in self.ncps
        # Traffic within one pod turns round in the first stage; a lone port's partners may be anywhere.
        leaves_pod = len(self._pods) > 1 or len(self.ports) == 1
        if slot.role is Role.SPINE:
            return leaves_pod
        return slot.group in self._pods and (leaves_pod or not port)


def find_scope(
    view: FabricView, plan: Fabric, ends: Sequence[str], hosts: Sequence[str], tenant: str | None
) -> Scope:
    if not ends and not hosts and tenant is None:
        return Scope({str(port.endpoint): port for port in plan.all_host_ports()}, everything=True)
    named = known_names(view, plan).select([*ends, *hosts])
    asked = [*named.host_ports, *(tenant_ports(plan, tenant) if tenant is not None else ())]
    ports = [*asked, *(port for box in named.boxes for port in plan.host_ports(box).values())]
    return Scope(
        {str(port.endpoint): port for port in ports},
        frozenset([*named.boxes, *map(str, named.fabric_ports)]),
        named.by_host,
        asked=frozenset(str(port.endpoint) for port in asked),
    )
