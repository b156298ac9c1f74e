"""Operations on a host port's cable: putting a real host on it, and capturing it."""

import asyncio
import sys
from contextlib import suppress

from ddcos.errors import BadInput, DdcosError, Refused
from ddcos_lab.control_server import Caller
from ddcos_lab.lab import Lab
from ddcos_lab.realhosts.capture import Capture

_FOLLOW_S = 0.25

_followers: set[asyncio.Task[None]] = set()


async def attach(lab: Lab, _caller: Caller, end: str, pid: int) -> int:
    """Keeps a real host on the port while process `pid` lives, and returns the process to enter it by."""
    if sys.platform != "linux":
        raise Refused("real hosts need Linux's network namespaces; 'ddcos lab ping' works everywhere")
    from ddcos_lab.realhosts.host import RealHost

    await lab.follow_intent()
    port = lab.fabric.host_port(end)
    end = str(port.endpoint)
    lab_host = lab.rack.host(end)
    if isinstance(lab_host.wire.sink, RealHost):
        lab_host.wire.sink.follow(port)
        return await lab_host.wire.sink.admit(pid)

    def give_back() -> None:
        follower.cancel()
        if lab_host.wire.sink is host:
            # Not `end`: the host's cable may have been moved since.
            lab.rack.detach(f"{lab_host.wire.chip.name}:{lab_host.wire.name}")

    async def follow() -> None:
        while True:
            await asyncio.sleep(_FOLLOW_S)
            if lab_host.wire.sink is not host:
                host.end()
                return
            # An NCP that has left the intent stays racked, with its hosts.
            with suppress(DdcosError):
                host.follow(lab.fabric.host_port(end))

    host = RealHost(lab_host, port, give_back)
    lab.rack.attach(end, host)
    follower = asyncio.create_task(follow())
    _followers.add(follower)
    follower.add_done_callback(_followers.discard)
    keeper = await host.admit(pid)
    lab.list_real_host(host)
    return keeper


async def capture(
    lab: Lab,
    _caller: Caller,
    end: str,
    path: str,
    count: int | None,
    duration_s: float | None,
    snap_bytes: int,
) -> str:
    """Connects to the command's socket at `path`, and returns once frames are being sent there."""
    await lab.follow_intent()
    endpoint = lab.fabric.endpoint(end)
    if endpoint.is_fabric:
        raise BadInput(f"{endpoint} carries cells, not frames; name a host port, such as ncp-1-1:eth1")
    # A port that the intent has and the rack lacks is refused here.
    lab.rack.host(endpoint)
    await asyncio.get_running_loop().create_unix_connection(
        lambda: Capture(lab.rack, str(endpoint), count, duration_s, snap_bytes), path
    )
    return str(endpoint)
