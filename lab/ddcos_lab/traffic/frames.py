"""Bounded RoCE-like flows of real frames from lab hosts to one port, and what came of each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ddcos.base.errors import Refused
from ddcos_lab.hardware import Rack
from ddcos_lab.hardware.hosts.host import LabHost

_LOOK_EVERY_PACKETS = 200
_LONGEST_LOOK_S = 0.2


class FlowResult(NamedTuple):
    source: str
    sent: int
    received: int
    marked: int
    pause_frames: int
    gbps: float | None
    """As received, before the lab's rate scale."""


async def send_flows(
    rack: Rack,
    sources: Sequence[str],
    target: str,
    packets: int,
    size: int,
    dscp: int,
    load: float,
    carry_on: Callable[[int], bool],
) -> list[FlowResult]:
    """`carry_on` hears how many packets have been sent, and can end the flows early."""
    senders, receiver = [rack.host(end) for end in sources], rack.host(target)
    if receiver.wire.sink is not receiver:
        raise Refused(f"a real host is on {target}; end its 'lab exec', or name another port")
    version = min(receiver.config.addresses)
    speeds = [_speed_gbps(end, host, version) for end, host in zip(sources, senders, strict=True)]
    world = receiver.wire.chip.world
    pauses_before = [host.nic.pause_frames for host in senders]
    flows = [
        host.send_flow(receiver.address(version), packets, size, load * speed, dscp)
        for host, speed in zip(senders, speeds, strict=True)
    ]
    look_s = _LOOK_EVERY_PACKETS * size * world.byte_s(max(speeds))
    try:
        while carry_on(sum(flow.sent for flow in flows)):
            await rack.clock.sleep(min(look_s, _LONGEST_LOOK_S))
            if all(flow.done.is_set() for flow in flows) and not _queued(senders, receiver):
                # The last frames are on their cables, and in the fabric.
                await rack.clock.sleep(look_s + sum(host.wire.delay_s for host in (*senders, receiver)))
                break
    finally:
        for flow in flows:
            flow.stop()

    outcomes = []
    for end, host, flow, before in zip(sources, senders, flows, pauses_before, strict=True):
        came = receiver.arrivals.pop(flow.key, None)
        gbps = None
        if came and came.last_at > came.first_at:
            gbps = (came.packets - 1) * size * world.byte_s(1) / (came.last_at - came.first_at)
        counts = (came.packets, came.marked) if came else (0, 0)
        outcomes.append(FlowResult(end, flow.sent, *counts, host.nic.pause_frames - before, gbps))
    return outcomes


def _speed_gbps(end: str, host: LabHost, version: int) -> int:
    if host.wire.port is None:
        raise Refused(f"{end} is down, so its host cannot send; see 'ddcos show ports {host.wire.chip.name}'")
    if version not in host.gateway_macs:
        raise Refused(f"the host on {end} has not found its gateway yet; 'ddcos lab wait' waits for it")
    return host.wire.port.entry.speed_gbps


def _queued(senders: Sequence[LabHost], receiver: LabHost) -> bool:
    port = receiver.wire.port
    if port is None:
        return False
    pipelines = {host.wire.chip.pipeline for host in senders}
    return bool(port.transmitter.queued_frames) or any(
        voq.parcels and voq.counters.system_port == port.entry.system_port
        for pipeline in pipelines
        if pipeline
        for voq in pipeline.voqs.values()
    )
