"""The route that says how to set up a host."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from ddcos.fabric.nic import host_settings
from ddcos_controller.api.access import router
from ddcos_controller.api.explain import Plan
from ddcos_controller.operations.selection import one_port
from ddcos_controller.telemetry.part import Tel

routes = router("explain")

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
