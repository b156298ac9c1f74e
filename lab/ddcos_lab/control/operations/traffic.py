"""Operations that make the lab's hosts send. numpy is loaded only once a pattern is started."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING, Any

from ddcos.allocated import is_job
from ddcos.base.errors import BadInput, Refused
from ddcos.fabric.plan.planner import Fabric, JobTenant
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.fabric.qos.nic import host_settings
from ddcos_lab.control.server import LabCaller
from ddcos_lab.hardware import Rack
from ddcos_lab.runtime.lab import Lab
from ddcos_lab.traffic.frames import send_flows
from ddcos_lab.traffic.pattern import PatternShape, TrafficPattern

if TYPE_CHECKING:
    from ddcos_lab.traffic.runner import Runner

INCAST_SENDERS = 8
MOST_FRAMES = 1_000_000

_running: dict[Lab, "Runner"] = {}


async def start(
    lab: Lab,
    caller: LabCaller,
    shape: str,
    hosts: list[str],
    target: str | None,
    load: float,
    dscp: int | None,
    dry_run: bool,
) -> dict[str, Any]:
    pattern = _pattern(_with_jobs(lab.fabric, lab.rack), PatternShape(shape), hosts, target, load, dscp)
    if dry_run:
        return {"running": False, **_describe(pattern)}
    caller.report("Working out the rates", 0, 0)
    # Loading numpy on the loop would stall the agents.
    await asyncio.to_thread(import_module, "ddcos_lab.traffic.runner")
    from ddcos_lab.traffic.runner import Runner

    if lab in _running:
        _running[lab].stop()
    _running[lab] = Runner(lab.rack, pattern, lab.options.rate_scale)
    return await show(lab, caller)


async def stop(lab: Lab, _caller: LabCaller, dry_run: bool) -> list[str]:
    if lab not in _running:
        return []
    shape = _running[lab].pattern.shape
    if not dry_run:
        _running.pop(lab).stop()
    return [f"stop the {shape} traffic"]


async def show(lab: Lab, _caller: LabCaller) -> dict[str, Any]:
    runner = _running.get(lab)
    if runner is None:
        return {"running": False}
    await runner.refresh()
    return {
        "running": True,
        "running_s": runner.running_s,
        **_describe(runner.pattern),
        **asdict(runner.summary),
    }


async def flow(
    lab: Lab,
    caller: LabCaller,
    sources: list[str],
    target: str,
    packets: int,
    size: int | None,
    dscp: int | None,
    load: float,
) -> dict[str, Any]:
    receiver = lab.fabric.host_port(target)
    senders = [port for port in lab.fabric.names.ports(sources) if port != receiver]
    if not senders:
        raise BadInput(f"{receiver.endpoint} cannot send to itself; name another port as the source")
    total = packets * len(senders)
    if total > MOST_FRAMES:
        raise BadInput(
            f"{len(senders):,} × {packets:,} packets are more than {MOST_FRAMES:,}; "
            "lower --packets, or use 'ddcos lab traffic', which has no limit"
        )
    narrowest = min((*senders, receiver), key=lambda port: port.mtu)
    size = size or min(4096, narrowest.mtu)
    if size > narrowest.mtu:
        raise BadInput(f"--size {size} is over the MTU of {narrowest.endpoint}; use {narrowest.mtu} or less")
    dscp = _roce_dscp(lab.fabric, receiver) if dscp is None else dscp

    def carry_on(sent: int) -> bool:
        caller.report(f"Sending to {receiver.endpoint}", sent, total)
        return caller.present()

    ends = [str(port.endpoint) for port in senders]
    outcomes = await send_flows(lab.rack, ends, str(receiver.endpoint), packets, size, dscp, load, carry_on)
    return {
        "target": str(receiver.endpoint),
        "dscp": dscp,
        **{
            name: sum(getattr(each, name) for each in outcomes)
            for name in ("sent", "received", "marked", "pause_frames")
        },
        "flows": [each._asdict() for each in outcomes],
        "simulated": True,
    }


def _describe(pattern: TrafficPattern) -> dict[str, Any]:
    return {
        "pattern": pattern.shape.value,
        "hosts": len(pattern.hosts),
        "target": pattern.target,
        "load": pattern.load,
        "dscp": pattern.dscp,
        "simulated": True,
    }


def _with_jobs(fabric: Fabric, rack: Rack) -> Fabric:
    """The lab knows the intent; only the chips tell it which ports isolated jobs have."""
    jobs: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for box, chip in rack.chips.items():
        for port, interface in chip.tables.router_interfaces.items():
            if is_job(interface.vrf):
                jobs[interface.vrf][box].append(port)
    tenants = [JobTenant(name, ports, []) for name, ports in jobs.items()]
    return fabric.with_job_tenants(tenants) if tenants else fabric


def _pattern(
    fabric: Fabric,
    shape: PatternShape,
    hosts: Sequence[str],
    target: str | None,
    load: float,
    dscp: int | None,
) -> TrafficPattern:
    ports = fabric.names.ports(hosts) if hosts else _across_boxes(fabric)
    if shape is PatternShape.INCAST:
        receiver = fabric.host_port(target) if target else _default_target(fabric, ports if hosts else ())
        ports = [port for port in ports if port != receiver]
        if not hosts:
            ports = [port for port in ports if port.tenant == receiver.tenant]
            ports = sorted(ports, key=lambda port: port.box == receiver.box)[:INCAST_SENDERS]
        if not ports:
            raise BadInput(
                f"no other host would send to {receiver.endpoint}; name some, as 'ncp-1-2:eth[1-8]'"
            )
        target = str(receiver.endpoint)
    elif target:
        raise BadInput(f"--to is for an incast; {shape} has no single receiver")
    elif max(Counter(port.tenant for port in ports).values()) < 2:
        raise BadInput(f"{shape} needs two hosts or more in one tenant, such as 'ncp-1-[1-2]:eth1'")
    ends = tuple(str(port.endpoint) for port in ports)
    return TrafficPattern(shape, ends, target, load, _roce_dscp(fabric, ports[0]) if dscp is None else dscp)


def _across_boxes(fabric: Fabric) -> list[PlannedPort]:
    """Every host, each on another NCP than the one before, so that a ring crosses the fabric."""
    places: defaultdict[tuple[str, str], Iterator[int]] = defaultdict(count)
    return sorted(fabric.all_host_ports(), key=lambda port: next(places[port.box, port.tenant]))


def _default_target(fabric: Fabric, senders: Sequence[PlannedPort]) -> PlannedPort:
    taken = {port.system_port for port in senders}
    for port in fabric.all_host_ports():
        if port.system_port not in taken and (not senders or port.tenant == senders[0].tenant):
            return port
    raise Refused("every host of the tenant is a sender; name the receiver with --to")


def _roce_dscp(fabric: Fabric, port: PlannedPort) -> int:
    """The one that `host-config` would give the hosts."""
    return next((each.dscp for each in host_settings(fabric.qos, port.wire).classes if each.lossless), 0)
