"""What the intent says an NCP's chip holds, worked out apart from the agents that program it."""

from functools import lru_cache
from ipaddress import ip_interface

from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import Addresses, PlannedPort
from ddcos.fabric.qos import lossless
from ddcos.platform.ids import ENCAP_BASE, IdPlan
from ddcos.sdk.tables import HostPort, InbandPort, Route, SystemPort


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
            port.tenant,
            tuple(sorted(each.ncp_interface for each in addresses(port))),
            *lossless.derive_thresholds(plan.qos, platform, port.wire),
        )
        for name, port in plan.host_ports(box).items()
    }


def system_ports(plan: Fabric, ports: dict[str, HostPort]) -> list[SystemPort]:
    voqs = plan.ids.voqs_per_port
    return [
        SystemPort(p.system_port, p.name, p.speed_gbps, p.mtu, p.vrf, voqs, p.ecn) for p in ports.values()
    ]


def routes(plan: Fabric, box: str) -> list[Route]:
    ports = plan.host_ports(box)
    subnets = [
        Route(port.tenant, str(ip_interface(each.ncp_interface).network), port.system_port)
        for port in ports.values()
        for each in addresses(port)
    ]
    return subnets + [
        Route(r.tenant, r.prefix, ports[r.port].system_port, r.next_hop) for r in plan.routes(box)
    ]


@lru_cache(maxsize=1)
def inband_ports(ids: IdPlan) -> dict[int, InbandPort]:
    return {
        ncp: InbandPort(ids.system_ports(ncp)[0], ids.inband_address(ncp), ids.router_mac(ncp), ENCAP_BASE)
        for ncp in ids.ncp_ids
    }
