"""What the intent says an NCP's chip holds, worked out apart from the agents that program it."""

from collections.abc import Collection
from functools import lru_cache

from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import Addresses, PlannedPort
from ddcos.fabric.qos import lossless
from ddcos.platform.ids import ENCAP_BASE, IdPlan
from ddcos.sdk.tables import HostPort, InbandPort, RouterInterface, SystemPort


def addresses(port: PlannedPort) -> list[Addresses]:
    return [each for each in (port.ipv4, port.ipv6) if each]


def host_ports(plan: Fabric, box: str) -> dict[str, HostPort]:
    platform = plan.boxes[box].platform
    return {
        name: HostPort(
            name,
            port.cage,
            port.channel,
            port.channels,
            port.speed_gbps,
            port.mtu,
            port.enabled is not False,
            port.system_port,
            *lossless.derive_thresholds(plan.qos, platform, port.wire),
        )
        for name, port in plan.host_ports(box).items()
    }


def system_ports(plan: Fabric, box: str, ports: dict[str, HostPort]) -> list[SystemPort]:
    voqs, planned = plan.ids.voqs_per_port, plan.host_ports(box)
    return [
        SystemPort(p.system_port, p.name, p.speed_gbps, p.mtu, planned[p.name].tenant, voqs, p.ecn)
        for p in ports.values()
    ]


def router_interfaces(plan: Fabric, box: str, peering: Collection[str]) -> dict[str, RouterInterface]:
    """What a BGP peer sends may come from any source that has a route."""
    return {
        name: RouterInterface(
            name,
            port.tenant,
            tuple(sorted(each.ncp_interface for each in addresses(port))),
            name not in peering,
        )
        for name, port in plan.host_ports(box).items()
    }


@lru_cache(maxsize=1)
def inband_ports(ids: IdPlan) -> dict[int, InbandPort]:
    return {
        ncp: InbandPort(ids.system_ports(ncp)[0], ids.inband_address(ncp), ids.router_mac(ncp), ENCAP_BASE)
        for ncp in ids.ncp_ids
    }
