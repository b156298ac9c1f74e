"""Changes to one port, tenant or route, as pure functions from a plan to the next intent document."""

from collections.abc import Sequence
from ipaddress import ip_network
from typing import Any, NamedTuple

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import quoted, some
from ddcos.fabric.plan.planner import Fabric
from ddcos.sdk.tables import table_named
from ddcos_controller.errors import NotFound
from ddcos_controller.intent.ownership import MODE_KEYS, port_entry, route_entry, tenant_entry
from ddcos_controller.intent.patches import Document


class Edited(NamedTuple):
    document: Document
    entries: Sequence[str] = ()
    """Those that the edit sets, which become the operator's."""


def set_port(plan: Fabric, port: str, settings: dict[str, Any]) -> Edited:
    """Puts settings in an entry of the port's own, last so that it wins. None removes one."""
    document, select = plan.intent.shared_document(), plan.names.pinned([port])
    entries = [dict(entry) for entry in document.get("ports", ())]
    replaced = settings.keys() | (MODE_KEYS if settings.keys() & MODE_KEYS else ())
    sets_mode = any(settings.get(key) for key in MODE_KEYS)
    for index, entry in enumerate(entries):
        if entry["select"] != select:
            _require_not_wider(plan, index, select, [key for key in entry if settings.get(key, "") is None])
            continue
        # Later entries for its channels stand on an earlier breakout, which the new mode then overrides.
        is_needed = sets_mode and any(
            "/" in each for later in entries[index + 1 :] for each in later["select"]
        )
        for key in replaced - (MODE_KEYS if is_needed else set()):
            entry.pop(key, None)
    # An earlier entry stays where it is: moving it last would revive what later ones override.
    if not entries or entries[-1]["select"] != select:
        entries.append({"select": select})
    entries[-1] |= {key: value for key, value in settings.items() if value is not None}
    entries = [entry for entry in entries if len(entry) > 1]
    return Edited(document | {"ports": entries}, [port_entry(select, key) for key in settings])


def _require_not_wider(plan: Fabric, position: int, select: list[str], removed: list[str]) -> None:
    """Removing a setting that was never made for exactly these ports would do nothing, in silence."""
    for key in removed:
        is_own = any(
            list(each.select) == select and key in each.shared_document() for each in plan.intent.ports
        )
        if not is_own and set(plan.entry_ends(position)) & set(plan.names.ends(select)):
            wider = ",".join(plan.intent.ports[position].select)
            raise Refused(f"{key} is set for {quoted(wider)}; remove it for just those, or give it a value")


def put_tenant(
    plan: Fabric, name: str, members: Sequence[str] | None, uses: Sequence[str] | None = None
) -> Edited:
    """None leaves the members, or what it uses, as they are."""
    document = plan.intent.shared_document()
    tenants = {tenant["name"]: tenant for tenant in document.get("tenants", [])}
    tenant = tenants[name] = dict(tenants.get(name, {"name": name}))
    if members is not None:
        tenant |= {"ports": plan.names.pinned(members), "hosts": []}
    if uses is not None:
        tenant["uses"] = list(dict.fromkeys(uses))
    return Edited(document | {"tenants": list(tenants.values())}, [tenant_entry(name)])


def remove_tenant(plan: Fabric, name: str) -> Edited:
    """Its routes go with it: they would otherwise leak into the default routing table."""
    document = plan.intent.shared_document()
    tenants = [tenant for tenant in document.get("tenants", []) if tenant["name"] != name]
    if len(tenants) == len(plan.intent.tenants):
        raise NotFound(f"there is no tenant '{name[:60]}'; 'ddcos tenant list' shows them")
    if users := [each.name for each in plan.intent.tenants if name in each.uses]:
        raise Refused(
            f"{name} is used by {some(users)}; first give each of those another --uses, or '--uses none'"
        )
    routes = zip(document.get("routes", ()), plan.route_tables, strict=True)
    return Edited(document | {"tenants": tenants, "routes": [each for each, own in routes if own != name]})


def _without_route(plan: Fabric, prefix: str, table: str) -> tuple[list[Document], int]:
    """The other routes, and where the first to this prefix stood: at the end if there was none."""
    routes, tables = list(plan.intent.shared_document().get("routes", ())), plan.route_tables
    same = [at for at, each in enumerate(routes) if each["prefix"] == prefix and tables[at] == table]
    for position in reversed(same):
        del routes[position]
    return routes, same[0] if same else len(routes)


def _canonical(prefix: str) -> str:
    try:
        return str(ip_network(prefix.strip()))
    except ValueError as error:
        raise BadInput(f"{str(error)[:200]}; write a prefix such as 10.99.0.0/24") from None


def put_route(
    plan: Fabric,
    prefix: str,
    via: Sequence[str],
    tenant: str | None,
    next_hop: str | None = None,
    drop: bool = False,
) -> Edited:
    """Replaces the route to that prefix in the same routing table, if there is one."""
    document, prefix = plan.intent.shared_document(), _canonical(prefix)
    given = {"via": plan.names.pinned(via), "tenant": tenant, "next-hop": next_hop, "drop": drop}
    route = {"prefix": prefix} | {key: value for key, value in given.items() if value}
    table = plan.names.ports(via)[0].tenant if via and not tenant else table_named(tenant)
    routes, position = _without_route(plan, prefix, table)
    routes.insert(position, route)
    return Edited(document | {"routes": routes}, [route_entry(prefix, table)])


def remove_route(plan: Fabric, prefix: str, tenant: str | None) -> Edited:
    document, prefix, table = plan.intent.shared_document(), _canonical(prefix), table_named(tenant)
    routes = _without_route(plan, prefix, table)[0]
    if len(routes) == len(plan.intent.routes):
        where = f"tenant '{table[:60]}'" if table else "the default routing table"
        raise NotFound(f"{where} has no route to {prefix}; 'ddcos route list' shows the intent's routes")
    return Edited(document | {"routes": routes})
