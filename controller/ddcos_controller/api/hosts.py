"""The route that says how to set up a host."""

import asyncio
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from ddcos.fabric.intent.selectors import MAX_SELECTOR_LENGTH
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.qos.nic import HostClass, host_settings
from ddcos.hostconfig import netplan, shell
from ddcos.hostconfig.server import DEFAULT_INTERFACE, NicConfig, interface_names, plan_nics, server_ports
from ddcos_controller.api.access import Tel, router
from ddcos_controller.api.explain import Plan
from ddcos_controller.assurance.selection import known_names

routes = router("explain")

Format = Literal["shell", "netplan"]


class HostPortConfig(BaseModel):
    endpoint: str
    interface: str
    addresses: list[str]
    gateways: list[str]
    gateway_mac: str
    speed_gbps: int
    mtu: int


class HostConfig(HostPortConfig):
    """The fields of one port are those of the first NIC."""

    nics: list[HostPortConfig]
    commands: list[str] = Field(description="Shell lines for every NIC, to run as root in this order.")
    classes: list[HostClass]
    notes: list[str]
    script: str = Field(description="The shell script, or the netplan file.")
    files: dict[str, str] = Field(description="For netplan: every file to install, by its path.")


@routes.get("/host-config")
async def get_host_config(
    telemetry: Tel,
    plan: Plan,
    end: Annotated[
        str, Query(max_length=MAX_SELECTOR_LENGTH, description="A server, one of its NICs, or host ports.")
    ],
    interface: Annotated[
        str, Query(description="The NICs' names on the host: `ens1,ens2`, or `nic0=ens1,nic1=ens2`.")
    ] = DEFAULT_INTERFACE,
    form: Annotated[Format, Query(alias="format")] = "shell",
) -> HostConfig:
    """How to set up a server's NICs: addresses, routes, ARP, PFC, ToS, NCCL and NVSHMEM."""
    view = telemetry.view
    ports = server_ports(known_names(view, plan), end, view.host_name)
    nics = await asyncio.to_thread(plan_nics, plan, ports, interface_names(ports, interface))
    return await asyncio.to_thread(_config, plan, nics, form)


def _config(plan: Fabric, nics: list[NicConfig], form: Format) -> HostConfig:
    settings = [host_settings(plan.qos, nic.port.wire, nic.interface) for nic in nics]
    files = netplan.files(plan.qos, nics) if form == "netplan" else {}
    ports = [
        HostPortConfig(
            endpoint=str(nic.port.endpoint),
            interface=nic.interface,
            addresses=[family.addresses.host_interface for family in nic.families],
            gateways=[family.addresses.ncp for family in nic.families],
            gateway_mac=nic.gateway_mac,
            speed_gbps=nic.port.speed_gbps,
            mtu=nic.port.mtu,
        )
        for nic in nics
    ]
    return HostConfig(
        **ports[0].model_dump(),
        nics=ports,
        commands=[
            *(line for nic in nics for line in (*shell.sysctl_commands(nic), *shell.network_commands(nic))),
            *(line for each in settings for line in each.commands),
        ],
        classes=list(settings[0].classes),
        notes=list(settings[0].notes),
        script=files[netplan.NETPLAN_FILE] if files else shell.script(plan.qos, nics),
        files=files,
    )
