"""What the controller adds to `Fabric.names`: the names that hosts send by LLDP, and tenants."""

from functools import lru_cache

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted, suggest
from ddcos.fabric.plan.names import Names
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos_controller.telemetry.view import FabricView


@lru_cache(maxsize=1)
def known_names(view: FabricView, plan: Fabric) -> Names:
    """Hosts are called what the intent calls them, or else what they send by LLDP.

    Their index takes a pass over every port, so the requests that come while nothing changes share it.
    """
    return plan.names.with_heard(view.host_name)


def tenant_ports(plan: Fabric, tenant: str) -> list[PlannedPort]:
    names = [each.name for each in plan.intent.tenants]
    if tenant not in names:
        fix = suggest(tenant, names) if names else "the intent has none"
        raise BadInput(f"there is no tenant {quoted(tenant)}; {fix}")
    return [port for port in plan.all_host_ports() if port.tenant == tenant]
