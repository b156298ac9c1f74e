"""Which host ports and routes the proof covers. Right tables say nothing of a port with no host on it."""

import enum
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from pydantic import BaseModel

from ddcos.base.wording import counted, ranges, some
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.packets.ip import version_of
from ddcos.views.readback import ChipDump
from ddcos.views.state import BoxState
from ddcos_controller.assurance.verify.offers import Peering

_BOXES_NAMED = 16


class Gap(enum.StrEnum):
    UNKNOWN = "unknown"
    DOWN = "down"
    DISABLED = "disabled"
    DRAINED = "drained"
    SILENT = "silent"
    PAUSING = "pausing"
    NO_ADDRESS = "no-address"


_WORDS = {
    Gap.UNKNOWN: "Unknown, since the NCP's ports cannot be read",
    Gap.DOWN: "Down, with no carrier",
    Gap.DISABLED: "Disabled",
    Gap.DRAINED: "On a drained NCP",
    Gap.SILENT: "Up, but no host has been heard at each of the port's addresses",
    Gap.PAUSING: "Up, but the host does not stop sending PFC pauses",
    Gap.NO_ADDRESS: "Up, but with no address of the IP version that the others have",
}


class UnprovedPort(BaseModel):
    box: str
    port: str
    host: str | None
    state: Gap


def unproved_ports(
    plan: Fabric, chips: Mapping[str, ChipDump], states: Mapping[str, BoxState]
) -> list[UnprovedPort]:
    versions: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for port in plan.all_host_ports():
        versions[port.tenant].update(_versions(port))
    found = []
    for name in (box.name for box in plan.topology.ncps):
        chip, state = chips.get(name), states.get(name)
        heard = {(host.port, version_of(host.address)) for host in chip.hosts} if chip else set()
        for port in plan.host_ports(name).values():
            entry = chip.tables.ports.get(port.name) if chip else None
            status = state.ports[port.name].oper_status if state and port.name in state.ports else ""
            if entry is None or state is None or not status:
                gap = Gap.UNKNOWN
            elif not entry.enabled:
                gap = Gap.DISABLED
            elif status != "up":
                gap = Gap.DOWN
            elif name in plan.drained_boxes:
                gap = Gap.DRAINED
            elif not any(version in _versions(port) for version, _ in versions[port.tenant].most_common(1)):
                gap = Gap.NO_ADDRESS
            elif any((port.name, version) not in heard for version in _versions(port)):
                gap = Gap.SILENT
            elif ("pfc-storm", str(port.endpoint)) in state.alarms:
                gap = Gap.PAUSING
            else:
                continue
            found.append(UnprovedPort(box=name, port=port.name, host=port.host, state=gap))
    return found


def _versions(port: PlannedPort) -> list[int]:
    return [version for version, addresses in ((4, port.ipv4), (6, port.ipv6)) if addresses]


def port_notes(unproved: Sequence[UnprovedPort]) -> Iterator[str]:
    for gap, words in _WORDS.items():
        if ports := [each for each in unproved if each.state is gap]:
            boxes = [
                ranges(f"{box}:{each.port}" for each in group)
                for box, group in groupby(ports, lambda each: each.box)
            ]
            more = f", and on {len(boxes) - _BOXES_NAMED:,} more NCPs" if len(boxes) > _BOXES_NAMED else ""
            hosts = [each.host for each in ports if each.host]
            named = f" ({some(hosts)})" if hosts else ""
            yield f"{words}: {counted(len(ports), 'port')}, {' '.join(boxes[:_BOXES_NAMED])}{more}{named}."


def session_notes(plan: Fabric, peering: Mapping[str, Peering]) -> Iterator[str]:
    down = [
        f"{each.peer} on {box}:{each.port}"
        for box, own in peering.items()
        for each in own.sessions
        if each.state != "established" and box not in plan.drained_boxes
    ]
    if down:
        yield f"BGP sessions that are not established: {some(down)}."
    if relearning := [box for box, own in peering.items() if own.relearning]:
        yield f"Routes not judged until the peers have sent them again: those of {some(relearning)}."


def dead_routes(plan: Fabric, chips: Mapping[str, ChipDump]) -> list[str]:
    """The intent's prefixes of which every next hop is known to be gone."""
    alive: dict[tuple[str, str], bool] = {}
    for name in (box.name for box in plan.topology.ncps):
        heard = {(host.port, host.address) for host in chips[name].hosts} if name in chips else None
        for route in plan.routes(name):
            possible = heard is None or (route.port, route.next_hop) in heard
            key = route.tenant, route.prefix
            alive[key] = alive.get(key, False) or (possible and name not in plan.drained_boxes)
    return [
        f"{prefix} in tenant {tenant}" if tenant else prefix
        for (tenant, prefix), up in alive.items()
        if not up
    ]
