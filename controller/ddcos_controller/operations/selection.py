"""Finds host ports by what people call them: endpoints, boxes, host names and tenants."""

import difflib
from collections import defaultdict
from collections.abc import Iterable

from ddcos.errors import BadInput
from ddcos.fabric.ids import Slot
from ddcos.fabric.planner import Fabric
from ddcos.fabric.ports import PlannedPort
from ddcos.fabric.selectors import MAX_NAMES, expand
from ddcos.wording import quoted, some, suggest
from ddcos_controller.telemetry.view import FabricView


def expand_all(selectors: Iterable[str]) -> list[str]:
    """The limit on names holds for all the selectors together."""
    names: list[str] = []
    for selector in selectors:
        names += expand(selector, MAX_NAMES - len(names))
    return names


def is_place(text: str) -> bool:
    """Whether it names boxes or their ports, not hosts."""
    return Slot.parse(expand(text)[0].partition(":")[0].strip().lower()) is not None


def hosts_ports(view: FabricView, plan: Fabric, selectors: Iterable[str]) -> list[PlannedPort]:
    """`gpu-001` is all of that host's ports, and `gpu-001:nic5` one. Names are the intent's, or LLDP's."""
    known: defaultdict[str, list[PlannedPort]] = defaultdict(list)
    for port in plan.all_host_ports():
        if name := (view.host_name(port.endpoint) or "").lower():
            machine = name.partition(":")[0]
            for alias in {name, machine, machine.partition(".")[0]}:
                known[alias].append(port)
    names = expand_all(selectors)
    for name in names:
        if name.lower() not in known:
            fix = (
                _nearest(name, list(known))
                if known
                else "name hosts under 'ports' in the intent, or run LLDP on them"
            )
            raise BadInput(f"no port has a host called {quoted(name)}; {fix}")
    return [port for name in names for port in known[name.lower()]]


def _nearest(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name[:100].lower(), known, n=1)
    return f"did you mean '{close[0]}'?" if close else f"the hosts are {some(known)}"


def tenant_ports(plan: Fabric, tenant: str) -> list[PlannedPort]:
    names = [each.name for each in plan.intent.tenants]
    if tenant not in names:
        fix = suggest(tenant, names) if names else "the intent has none"
        raise BadInput(f"there is no tenant {quoted(tenant)}; {fix}")
    return [port for port in plan.all_host_ports() if port.tenant == tenant]


def one_port(view: FabricView, plan: Fabric, text: str) -> PlannedPort:
    """An endpoint, or a host that has one port."""
    if is_place(text) or not any(view.host_name(port.endpoint) for port in plan.all_host_ports()):
        return plan.host_port(text)
    ports = hosts_ports(view, plan, [text])
    if len(ports) > 1:
        raise BadInput(f"{quoted(text)} has {len(ports)} ports; name one, such as {ports[0].endpoint}")
    return ports[0]
