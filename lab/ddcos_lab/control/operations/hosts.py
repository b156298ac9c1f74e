"""Operations on a host port's cable: putting a real host on it, and capturing it."""

import asyncio
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos.hostconfig.server import interface_names, plan_nics, server_ports
from ddcos_lab.control.server import LabCaller
from ddcos_lab.realhosts.capture import Capture
from ddcos_lab.runtime.lab import Lab

if TYPE_CHECKING:
    from ddcos_lab.realhosts.host import RealHost

_FOLLOW_S = 0.25

_followers: set[asyncio.Task[None]] = set()


async def attach(lab: Lab, _caller: LabCaller, end: str, pid: int, bare: bool = False) -> int:
    """Keeps a real host on the ports while process `pid` lives, and returns the process to enter it by."""
    if sys.platform != "linux":
        raise Refused("real hosts need Linux's network namespaces; 'ddcos lab ping' works everywhere")
    from ddcos_lab.realhosts.host import HostNic, RealHost
    from ddcos_lab.realhosts.namespace import MAX_NICS

    ports = server_ports(lab.fabric.names, end)
    if len(ports) > MAX_NICS:
        raise BadInput(f"a real host has at most {MAX_NICS} NICs, not {len(ports):,}; name fewer ports")
    lab_hosts = [lab.rack.host(port.endpoint) for port in ports]
    sinks = [each.wire.sink for each in lab_hosts]
    running = [sink.host if isinstance(sink, HostNic) else None for sink in sinks]
    if host := next(filter(None, running), None):
        if set(running) != {host} or (bare and not host.bare):
            taken = ports[running.index(host)].endpoint
            raise Refused(
                f"{taken} already has a real host, which is not the one asked for; end its programs first"
            )
        _follow(host, lab.fabric)
        return await host.admit(pid)

    def give_back() -> None:
        follower.cancel()
        for nic in new.nics:
            if nic.plugged:
                # Not its planned port: the cable may have been moved since.
                lab.rack.detach(f"{nic.lab_host.wire.chip.name}:{nic.lab_host.wire.name}")

    async def follow(followed: Fabric) -> None:
        while all(nic.plugged for nic in new.nics):
            if lab.fabric is not followed:
                _follow(new, followed := lab.fabric)
            await asyncio.sleep(_FOLLOW_S)
        new.end()

    new = RealHost(lab_hosts, plan_nics(lab.fabric, ports, interface_names(ports)), give_back, bare)
    for port, nic in zip(ports, new.nics, strict=True):
        lab.rack.attach(port.endpoint, nic)
    follower = asyncio.create_task(follow(lab.fabric))
    _followers.add(follower)
    follower.add_done_callback(_followers.discard)
    keeper = await new.admit(pid)
    lab.list_real_host(new)
    return keeper


def _follow(host: "RealHost", fabric: Fabric) -> None:
    # An NCP that has left the intent stays racked, with its hosts.
    with suppress(DdcosError):
        ports = [fabric.host_port(str(nic.port.endpoint)) for nic in host.planned]
        host.follow(plan_nics(fabric, ports, [nic.interface for nic in host.planned]))


async def capture(
    lab: Lab,
    _caller: LabCaller,
    end: str,
    path: str,
    count: int | None,
    duration_s: float | None,
    snap_bytes: int,
) -> str:
    """Connects to the command's socket at `path`, and returns once frames are being sent there."""
    endpoint = lab.fabric.names.end(end)
    if endpoint.is_fabric:
        raise BadInput(f"{endpoint} carries cells, not frames; name a host port, such as ncp-1-1:eth1")
    # A port that the intent has and the rack lacks is refused here.
    lab.rack.host(endpoint)
    await asyncio.get_running_loop().create_unix_connection(
        lambda: Capture(lab.rack, str(endpoint), count, duration_s, snap_bytes), path
    )
    return str(endpoint)
