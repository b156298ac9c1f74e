"""Small edits of the intent, each one call and one revision. They answer when the change has ended."""

from typing import Annotated, Any

from fastapi import Path, Response
from pydantic import create_model

from ddcos.fabric.intent import values
from ddcos.fabric.intent.model import PortIntent, RouteIntent, TenantIntent
from ddcos.fabric.intent.section import Listed, Section
from ddcos.fabric.intent.selectors import MAX_SELECTOR_LENGTH
from ddcos.fabric.intent.system import Address
from ddcos.sdk.tables import DEFAULT_TABLE
from ddcos_controller.api.access import This, Who, router
from ddcos_controller.api.intent import Base, How, tagged
from ddcos_controller.intent import edits
from ddcos_controller.maintenance import ports
from ddcos_controller.rollout.outcome import Outcome

routes = router("edits")

_Port = Annotated[
    str, Path(max_length=MAX_SELECTOR_LENGTH, description="Ports, NCPs, servers or NICs, with ranges.")
]
_Tenant = Annotated[str, Path(max_length=63)]
_Prefix = Annotated[str, Path(max_length=64, examples=["10.99.0.0/24"])]

_PORT_FIELDS: dict[str, Any] = {
    name: (field.annotation, field) for name, field in PortIntent.model_fields.items() if name != "select"
}
PortSettings = create_model("PortSettings", __base__=Section, __module__=__name__, **_PORT_FIELDS)


class TenantMembers(Section):
    ports: values.Selectors = ()
    hosts: values.Selectors = ()
    """Such as `gpu-[001-064]`: every port that the intent cables to those hosts."""
    uses: Annotated[tuple[values.Name, ...], Listed] | None = None
    """Tenants, or `default`. If left out they stay; if given alone, the ports stay."""

    @property
    def selectors(self) -> list[str] | None:
        return None if self.model_fields_set == {"uses"} else [*self.ports, *self.hosts]


class NextHops(Section):
    via: values.Selectors = ()
    tenant: values.Name | None = None
    next_hop: Address | None = None
    drop: bool = False


@routes.patch("/ports/{port:path}", response_model=Outcome)
async def set_port(
    replica: This,
    caller: Who,
    response: Response,
    port: _Port,
    settings: PortSettings,  # type: ignore[valid-type]
    options: How,
    base: Base,
) -> Any:
    """Sets some of a port's settings. A null removes one that was set for exactly this port."""
    given = Section.model_dump(settings, mode="json", by_alias=True, exclude_unset=True)
    services = replica.changes, replica.telemetry, replica.audit
    return tagged(response, await ports.set_port(*services, caller, port, given, options, base))


@routes.get("/tenants", response_model_exclude_unset=True)
async def list_tenants(replica: This) -> list[TenantIntent]:
    await replica.cache.refresh()
    tenants = current.intent.tenants if (current := replica.revisions.current) else ()
    return [TenantIntent.model_validate({"ports": []} | tenant.document()) for tenant in tenants]


@routes.put("/tenants/{name}", response_model=Outcome)
async def put_tenant(
    replica: This,
    caller: Who,
    response: Response,
    name: _Tenant,
    members: TenantMembers,
    options: How,
    base: Base,
) -> Any:
    """Creates a tenant, or replaces its ports or the tenants that it uses."""
    outcome = await replica.changes.edit(
        caller,
        f"set tenant {name}",
        lambda now: edits.put_tenant(now.plan, name, members.selectors, members.uses),
        options,
        base,
    )
    return tagged(response, outcome)


@routes.delete("/tenants/{name}", response_model=Outcome)
async def delete_tenant(
    replica: This, caller: Who, response: Response, name: _Tenant, options: How, base: Base
) -> Any:
    """Removes a tenant and its routes. Its ports return to the default routing table."""
    outcome = await replica.changes.edit(
        caller, f"remove tenant {name}", lambda now: edits.remove_tenant(now.plan, name), options, base
    )
    return tagged(response, outcome)


@routes.get("/routes", response_model_exclude_unset=True)
async def list_static_routes(replica: This) -> list[RouteIntent]:
    """The intent's static routes, each with its tenant or `default`."""
    await replica.cache.refresh()
    if not (current := replica.revisions.current):
        return []
    tables = zip(current.intent.routes, current.plan.route_tables, strict=True)
    return [
        RouteIntent.model_validate({"via": [], **route.document(), "tenant": table or DEFAULT_TABLE})
        for route, table in tables
    ]


@routes.put("/routes/{prefix:path}", response_model=Outcome)
async def put_route(
    replica: This, caller: Who, response: Response, prefix: _Prefix, hops: NextHops, options: How, base: Base
) -> Any:
    """Creates a static route, or replaces its next hops."""
    outcome = await replica.changes.edit(
        caller,
        f"set route {prefix}",
        lambda now: edits.put_route(now.plan, prefix, hops.via, hops.tenant, hops.next_hop, hops.drop),
        options,
        base,
    )
    return tagged(response, outcome)


@routes.delete("/routes/{prefix:path}", response_model=Outcome)
async def delete_route(
    replica: This,
    caller: Who,
    response: Response,
    prefix: _Prefix,
    options: How,
    base: Base,
    tenant: str | None = None,
) -> Any:
    outcome = await replica.changes.edit(
        caller,
        f"remove route {prefix}",
        lambda now: edits.remove_route(now.plan, prefix, tenant),
        options,
        base,
    )
    return tagged(response, outcome)
