"""Routes that prove and explain: verify, trace, diagnose and host-config."""

from ipaddress import ip_address
from typing import Annotated

from fastapi import Depends, Query
from pydantic import BaseModel

from ddcos.errors import Refused
from ddcos.fabric.nic import host_settings
from ddcos.fabric.planner import Fabric
from ddcos_controller.api.access import router
from ddcos_controller.moments import parse_since
from ddcos_controller.operations.diagnose import Diagnosis, diagnose
from ddcos_controller.operations.diagnose.scope import find_scope
from ddcos_controller.operations.selection import one_port
from ddcos_controller.operations.trace import Trace, address_of, trace
from ddcos_controller.operations.verify import Verdict, verify
from ddcos_controller.revisions import NO_INTENT
from ddcos_controller.telemetry.part import Tel

routes = router("explain")


async def _plan(telemetry: Tel) -> Fabric:
    if telemetry.view.plan is None:
        raise Refused(NO_INTENT)
    return telemetry.view.plan


Plan = Annotated[Fabric, Depends(_plan)]
_End = Annotated[str, Query(max_length=256, description="A host port, `BOX:PORT`, or its host's name.")]


class HostClass(BaseModel):
    name: str
    priority: int
    dscp: int
    traffic_class: int
    lossless: bool
    ecn: bool
    environment: dict[str, str]


class HostConfig(BaseModel):
    endpoint: str
    addresses: list[str]
    gateways: list[str]
    speed_gbps: int
    mtu: int
    commands: list[str]
    classes: list[HostClass]
    notes: list[str]
    script: str


@routes.get("/verify")
async def get_verify(telemetry: Tel, plan: Plan) -> Verdict:
    """Reads every chip's tables, and proves from them who reaches whom. A failed proof is a 200 too."""
    return await verify(plan, telemetry.connect)


@routes.get("/host-config")
async def get_host_config(
    telemetry: Tel,
    plan: Plan,
    end: _End,
    interface: Annotated[
        str, Query(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}$", description="The NIC's name.")
    ] = "eth0",
) -> HostConfig:
    """The NIC, NCCL and NVSHMEM settings that match a port."""
    port = one_port(telemetry.view, plan, end)
    settings = host_settings(plan.qos, port.wire, interface)
    families = [each for each in (port.ipv4, port.ipv6) if each]
    return HostConfig(
        endpoint=str(port.endpoint),
        addresses=[each.host_interface for each in families],
        gateways=[each.ncp for each in families],
        speed_gbps=port.speed_gbps,
        mtu=port.mtu,
        commands=list(settings.commands),
        classes=[HostClass(**each._asdict()) for each in settings.classes],
        notes=list(settings.notes),
        script=settings.script(),
    )


@routes.get("/trace")
async def get_trace(
    telemetry: Tel,
    plan: Plan,
    source: _End,
    destination: Annotated[str, Query(max_length=256, description="As `source`, or an IP address.")],
    dscp: Annotated[
        int | None, Query(ge=0, le=63, description="By default the first lossless class's.")
    ] = None,
    ipv6: bool = False,
) -> Trace:
    """Follows a packet through the chips' tables, and says where it would stop."""
    view = telemetry.view
    ingress = one_port(view, plan, source)
    try:
        address = str(ip_address(destination.strip().partition("%")[0]))
    except ValueError:
        address = address_of(one_port(view, plan, destination), ingress, ipv6)
    return await trace(plan, telemetry.connect, ingress, address, dscp)


@routes.get("/diagnose")
async def get_diagnose(
    telemetry: Tel,
    plan: Plan,
    end: Annotated[list[str] | None, Query(max_length=1000, description="Ports, boxes or hosts.")] = None,
    hosts: Annotated[list[str] | None, Query(max_length=1000, description="Such as `gpu-[001-064]`.")] = None,
    tenant: str | None = None,
    since: Annotated[str, Query(description="`30m` ago, or a time.")] = "15m",
    until: Annotated[str | None, Query(description="Likewise; by default now.")] = None,
) -> Diagnosis:
    """What slowed these ports in a past window, with the evidence. With no selection, the whole fabric."""
    scope = find_scope(telemetry.view, plan, end or (), hosts or (), tenant)
    until_s = None if until is None else parse_since(until).timestamp()
    return await diagnose(telemetry, plan, scope, parse_since(since).timestamp(), until_s)
