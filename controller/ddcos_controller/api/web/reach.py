"""Who may reach whom: each routing table, with the others that it shares routes with."""

from collections import defaultdict

from pydantic import BaseModel, Field

from ddcos.allocated import is_job, job_and_run
from ddcos.fabric.plan.planner import Fabric
from ddcos.sdk.tables import DEFAULT_TABLE, table_named
from ddcos_controller.telemetry.host_list import host_list


class TenantReach(BaseModel):
    name: str = Field(description="A tenant, `default`, or an isolated job's tenant.")
    job: str | None
    ports: int
    hosts: str = Field(description="The servers that the intent names on them, as a host list.")
    uses: list[str]
    reaches: list[str] = Field(description="Those that it uses, and those that use it.")


def reach(plan: Fabric) -> list[TenantReach]:
    """As planned; `verify` proves it on the chips."""
    hosts: defaultdict[str, list[str]] = defaultdict(list)
    for port in plan.all_host_ports():
        hosts[port.tenant].append((port.host or "").partition(":")[0])
    return [
        TenantReach(
            name=name,
            job=job_and_run(name)[0] if is_job(name) else None,
            ports=len(hosts[table_named(name)]),
            hosts=host_list(set(hosts[table_named(name)])),
            uses=[table or DEFAULT_TABLE for table in plan.sharing.uses.get(name, ())],
            reaches=sorted(table or DEFAULT_TABLE for table in plan.sharing.partners(table_named(name))),
        )
        for name in (DEFAULT_TABLE, *(tenant.name for tenant in plan.intent.tenants))
    ]
