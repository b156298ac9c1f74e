"""Changes to one port, tenant or route, as pure functions from a plan to the next intent document."""

from collections.abc import Sequence
from ipaddress import ip_network
from typing import Any

from ddcos.errors import BadInput
from ddcos.fabric.planner import Fabric
from ddcos.fabric.selectors import Endpoint, expand
from ddcos_controller.problems import NotFound

Document = dict[str, Any]
_MODE_KEYS = ("speed", "breakout")


def set_port(plan: Fabric, port: str, settings: dict[str, Any]) -> Document:
    """Puts settings in an entry of the port's own, last so that it wins. None removes one."""
    document, select = plan.intent.document(), [str(Endpoint.parse(port))]
    entries = document.get("ports", [])
    replaced = settings.keys() | (_MODE_KEYS if settings.keys() & _MODE_KEYS else ())
    for entry in (entry for entry in entries if entry["select"] == select):
        for key in replaced:
            entry.pop(key, None)
    # An earlier entry stays where it is: moving it last would revive what later ones override.
    if not entries or entries[-1]["select"] != select:
        entries.append({"select": select})
    entries[-1] |= {key: value for key, value in settings.items() if value is not None}
    return document | {"ports": [entry for entry in entries if len(entry) > 1]}


def put_tenant(plan: Fabric, name: str, ports: Sequence[str], hosts: Sequence[str]) -> Document:
    document = plan.intent.document()
    tenant = {"name": name, "ports": [*ports, *_ports_of_hosts(plan, hosts)]}
    return document | {
        "tenants": list(({t["name"]: t for t in document.get("tenants", [])} | {name: tenant}).values())
    }


def _ports_of_hosts(plan: Fabric, selectors: Sequence[str]) -> list[str]:
    if not selectors:
        return []
    cabled: dict[str, list[str]] = {}
    for port in plan.all_host_ports():
        for name in {port.host, port.host.partition(":")[0]} if port.host else ():
            cabled.setdefault(name, []).append(str(port.endpoint))
    ports: dict[str, None] = {}
    for name in (name for selector in selectors for name in expand(selector)):
        if name not in cabled:
            raise BadInput(
                f"no port of the intent has the host '{name[:60]}'; name hosts with 'host:' under 'ports'"
            )
        ports |= dict.fromkeys(cabled[name])
    return list(ports)


def remove_tenant(plan: Fabric, name: str) -> Document:
    """Its routes go with it: they would otherwise leak into the default routing table."""
    document = plan.intent.document()
    tenants = [tenant for tenant in document.get("tenants", []) if tenant["name"] != name]
    if len(tenants) == len(plan.intent.tenants):
        raise NotFound(f"there is no tenant '{name[:60]}'; 'ddcos tenant list' shows them")
    routes = [route for route in document.get("routes", []) if _tenant_of(plan, route) != name]
    return document | {"tenants": tenants, "routes": routes}


def _tenant_of(plan: Fabric, route: dict[str, Any]) -> str:
    return str(route.get("tenant") or plan.select_ports(route["via"][0])[0].tenant)


def _is(plan: Fabric, route: dict[str, Any], prefix: str, tenant: str) -> bool:
    return bool(route["prefix"] == prefix and (_tenant_of(plan, route) or "default") == (tenant or "default"))


def _canonical(prefix: str) -> str:
    try:
        return str(ip_network(prefix.strip()))
    except ValueError as error:
        raise BadInput(f"{str(error)[:200]}; write a prefix such as 10.99.0.0/24") from None


def put_route(plan: Fabric, prefix: str, via: Sequence[str], tenant: str | None) -> Document:
    """Replaces the route to that prefix in the same routing table, if there is one."""
    document = plan.intent.document()
    route = {"prefix": _canonical(prefix), "via": list(via)} | ({"tenant": tenant} if tenant else {})
    routes, table = document.get("routes", []), _tenant_of(plan, route)
    same = [index for index, each in enumerate(routes) if _is(plan, each, _canonical(prefix), table)]
    kept = [each for index, each in enumerate(routes) if index not in same]
    kept.insert(same[0] if same else len(kept), route)
    return document | {"routes": kept}


def remove_route(plan: Fabric, prefix: str, tenant: str | None) -> Document:
    document, prefix = plan.intent.document(), _canonical(prefix)
    routes = [route for route in document.get("routes", []) if not _is(plan, route, prefix, tenant or "")]
    if len(routes) == len(plan.intent.routes):
        table = f"tenant '{tenant[:60]}'" if tenant else "the default routing table"
        raise NotFound(f"{table} has no route to {prefix}; 'ddcos route list' shows the intent's routes")
    return document | {"routes": routes}
