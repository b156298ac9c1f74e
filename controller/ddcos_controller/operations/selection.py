"""Finds host ports by what people call them: endpoints, boxes, host names and tenants."""

from collections.abc import Iterable

from ddcos.errors import BadInput
from ddcos.fabric.ids import Slot
from ddcos.fabric.names import Names
from ddcos.fabric.planner import Fabric
from ddcos.fabric.ports import PlannedPort
from ddcos.fabric.selectors import expand
from ddcos.fabric.selectors import expand_all as expand_all
from ddcos.wording import quoted, suggest
from ddcos_controller.telemetry.view import FabricView


def known_names(view: FabricView, plan: Fabric) -> Names:
    """Hosts are called what the intent calls them, or else what they send by LLDP."""
    return plan.names.with_heard(view.host_name)


def is_place(text: str) -> bool:
    """Whether it names boxes or their ports, not hosts."""
    return Slot.parse(expand(text)[0].partition(":")[0].strip().lower()) is not None


def hosts_ports(view: FabricView, plan: Fabric, selectors: Iterable[str]) -> list[PlannedPort]:
    """`gpu-001` is all of that host's ports, and `gpu-001:nic5` one. Names are the intent's, or LLDP's."""
    return known_names(view, plan).ports(selectors)


def tenant_ports(plan: Fabric, tenant: str) -> list[PlannedPort]:
    names = [each.name for each in plan.intent.tenants]
    if tenant not in names:
        fix = suggest(tenant, names) if names else "the intent has none"
        raise BadInput(f"there is no tenant {quoted(tenant)}; {fix}")
    return [port for port in plan.all_host_ports() if port.tenant == tenant]


def one_port(view: FabricView, plan: Fabric, text: str) -> PlannedPort:
    """An endpoint, or a host that has one port."""
    return known_names(view, plan).port(text)
