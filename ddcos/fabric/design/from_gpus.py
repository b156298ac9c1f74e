"""From a number of GPUs to an intent: a non-blocking fabric with a rail-aligned host plan.

The layout follows from the size that the fabric is to reach, and a smaller stage is the first part of it.
So designing again with more GPUs and the same goal moves no cable.
"""

import contextlib
import math
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import quoted, spans
from ddcos.documents.problems import Unbuildable
from ddcos.fabric.design.materials import bill_of_materials, materials_document, materials_table
from ddcos.fabric.design.summary import summarize, warnings
from ddcos.fabric.intent.values import NAME_PATTERN
from ddcos.fabric.loader import parse_fabric
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.catalogue import builtin_platforms, find_platform
from ddcos.platform.model import Platform, PortMode, parse_mode
from ddcos.platform.port_names import HALF_LANES

RAILS = 8
"""GPUs in a server, each with a NIC and a host port of its own."""
MAX_GPUS = 1_000_000
DEFAULT_NCP = "ncp-36x200g"
DEFAULT_NCF = "ncf-96x200g"


@dataclass(frozen=True, slots=True)
class Design:
    gpus: int
    goal_gpus: int
    servers: int
    fabric: Fabric
    text: str
    """The intent, as commented YAML."""

    def summary(self) -> dict[str, Any]:
        summary = summarize(self.fabric)
        if self.gpus % RAILS:
            summary["warnings"].append(
                f"{self.gpus:,} GPUs do not fill their servers; the plan is for {self.servers * RAILS:,}"
            )
        figures = {"gpus": self.gpus, "grow_to": self.goal_gpus, "servers": self.servers}
        return summary | figures | materials_document(self.fabric) | {"intent": self.text}


@dataclass(frozen=True, slots=True)
class _Layout:
    """A block is the servers that share a set of NCPs: one NCP for each rail, a port for each server."""

    ncp: Platform
    ncf: Platform
    mode: PortMode
    goal_servers: int

    @property
    def ports(self) -> int:
        return self.ncp.host_ports * self.mode.channels

    @property
    def narrowest_cable(self) -> int:
        return min(self.ncp.layout.links_per_cage, HALF_LANES)

    @property
    def most_blocks_per_pod(self) -> int:
        """Under spines."""
        return self.ncf.fabric_links // 2 // self.narrowest_cable // RAILS

    @property
    def blocks(self) -> int:
        return math.ceil(self.goal_servers / self.ports)

    @property
    def has_spines(self) -> bool:
        return self.blocks * RAILS * self.narrowest_cable > self.ncf.fabric_links

    @property
    def pods(self) -> int:
        most = max(1, self.most_blocks_per_pod)
        return math.ceil(self.blocks / most) if self.has_spines else 1

    @property
    def blocks_per_pod(self) -> int:
        return math.ceil(self.blocks / self.pods)

    def rails_per_ncp(self, block: int) -> int:
        """The rails of a last, small block share NCPs."""
        servers = self.goal_servers - block * self.ports
        fitting = (rails for rails in (8, 4, 2) if rails * servers <= self.ports)
        return next(fitting, 1)

    def size(self, servers: int) -> tuple[int, int]:
        """The pods that the first `servers` need, and the NCPs in the fullest."""
        pods, in_last = self.end(servers)
        return pods, in_last if pods == 1 else self.blocks_per_pod * RAILS

    def end(self, servers: int) -> tuple[int, int]:
        """The pod and the number of the last NCP that the first `servers` need."""
        last = (servers - 1) // self.ports
        pod, place = divmod(last, self.blocks_per_pod)
        return pod + 1, place * RAILS + RAILS // self.rails_per_ncp(last)

    @property
    def ncps_cabled_for(self) -> int:
        """How many NCPs a pod's NCFs have ports for."""
        return self.ncf.fabric_links // (2 if self.has_spines else 1) // self.links_per_ncf

    @property
    def links_per_ncf(self) -> int:
        """The fewest NCFs that use every fabric port of an NCP, and never just one."""
        links, cage = self.ncp.fabric_links, self.ncp.layout.links_per_cage
        room = self.ncf.fabric_links // (2 if self.has_spines else 1) // self.size(self.goal_servers)[1]
        whole_cages = range(cage, min(room, links // 2) + 1, cage)
        return max((k for k in whole_cages if links % k == 0), default=self.narrowest_cable)

    @property
    def spines_per_plane(self) -> int:
        half = self.ncf.fabric_ports // 2
        even = (count for count in range(1, half + 1) if half % count == 0)
        return next((count for count in even if self.pods * (half // count) <= self.ncf.fabric_ports), half)


def platform_pair(ncp: str | None, ncf: str | None) -> tuple[Platform, Platform]:
    """One that is not named is the default or, if that does not fit the other, a built-in one that does."""
    chosen = [find_platform(ncp or DEFAULT_NCP), find_platform(ncf or DEFAULT_NCF)]
    for place, name in enumerate((ncp, ncf)):
        own, other = chosen[place], chosen[1 - place]
        if not name:
            fitting = (
                each for each in (own, *builtin_platforms().values()) if each.cage_mode == other.cage_mode
            )
            chosen[place] = next((each for each in fitting if each.kind == own.kind), own)
    return chosen[0], chosen[1]


def design(
    gpus: int,
    grow_to: int | None,
    ncp: Platform,
    ncf: Platform,
    name: str = "fabric",
    breakout: str | None = None,
) -> Design:
    goal = gpus if grow_to is None else grow_to
    if not 1 <= gpus <= MAX_GPUS or goal > MAX_GPUS:
        raise BadInput(
            f"{max(gpus, goal) if gpus > 0 else gpus:,} GPUs is out of range; use 1 to {MAX_GPUS:,}"
        )
    if goal < gpus:
        raise BadInput(
            f"the fabric cannot grow from {gpus:,} GPUs to {goal:,}; give --grow-to the larger number"
        )
    if not re.fullmatch(NAME_PATTERN, name):
        raise BadInput(f"{quoted(name)} cannot name a fabric; use up to 63 letters, digits, '.', '_' and '-'")
    for platform, kind in ((ncp, "ncp"), (ncf, "ncf")):
        if platform.kind != kind:
            raise BadInput(f"{platform.name} is not an {kind.upper()} platform; give it to --{platform.kind}")
    layout, servers = (
        _Layout(ncp, ncf, _mode(ncp, breakout), math.ceil(goal / RAILS)),
        math.ceil(gpus / RAILS),
    )
    if reason := _obstacle(layout):
        raise Refused(f"one fabric cannot hold {goal:,} GPUs: {reason}{_most_that_fits(layout)}")
    body = "\n".join([*_settings(layout, servers, name), *_host_plan(layout, servers)]) + "\n"
    fabric = parse_fabric(body, "the designed intent")
    return Design(gpus, goal, servers, fabric, _heading(gpus, goal, fabric) + body)


def _mode(ncp: Platform, breakout: str | None) -> PortMode:
    with contextlib.suppress(ValueError):
        if (mode := parse_mode(breakout) if breakout else ncp.planned) in ncp.modes:
            return mode
    modes = ", ".join(ncp.host_modes)
    raise BadInput(f"a port of {ncp.name} cannot run as {quoted(breakout)}; use one of: {modes}")


def _obstacle(layout: _Layout) -> str | None:
    try:
        parse_fabric("\n".join(_settings(layout, layout.goal_servers, "trial")))
    except Unbuildable as problem:
        return problem.reason.partition("; ")[0]
    return None


def _most_that_fits(layout: _Layout) -> str:
    pod_servers = layout.most_blocks_per_pod * layout.ports
    for pods in range(min(layout.pods - 1, layout.ncf.fabric_ports), 0, -1):
        if pod_servers and not _obstacle(replace(layout, goal_servers=pods * pod_servers)):
            return f"; the most that fits is {pods * pod_servers * RAILS:,}"
    return "; choose other platforms"


def _heading(gpus: int, goal: int, fabric: Fabric) -> str:
    growth = f", with room to grow to {goal:,}" if goal > gpus else ""
    lines = [f"A fabric for {gpus:,} GPUs in servers of {RAILS}{growth}.", ""]
    lines += materials_table(bill_of_materials(fabric))
    for warning in warnings(fabric):
        lines += ["", *textwrap.wrap(f"Warning: {warning}.", 100)]
    return "".join(f"# {line}".rstrip() + "\n" for line in [*lines, ""])


def _settings(layout: _Layout, servers: int, name: str) -> Iterator[str]:
    ncp, ncf, k = layout.ncp, layout.ncf, layout.links_per_ncf
    pods, per_pod = layout.size(servers)
    lines = [
        (f"name: {name!r}", ""),
        ("topology:", ""),
        (f"  pods: {pods}", f"{layout.pods} at full size" if layout.pods > pods else ""),
        ("  ncp:", "the line cards, which face the hosts"),
        (f"    platform: {ncp.name}", ""),
        (f"    per-pod: {per_pod}", f"up to {layout.ncps_cabled_for} with no cable moved"),
        (f"    links-per-ncf: {k}", "fixed once the fabric is cabled"),
        ("  ncf:", "the fabric cards; each is one plane"),
        (f"    platform: {ncf.name}", ""),
        (f"    per-pod: {ncp.fabric_links // k}", f"uses all {ncp.fabric_ports} fabric ports of an NCP"),
    ]
    if layout.has_spines:
        lines += [
            ("  spine:", "joins the pods; it cannot be added later"),
            (f"    platform: {ncf.name}", ""),
            (f"    per-plane: {layout.spines_per_plane}", ""),
        ]
    lines += [
        ("  min-capacity: 0.5", "the floor for drains and automatic isolation"),
        ("hosts:", ""),
        ("  ipv4-pool: 10.64.0.0/14", "a /31 for each port that is on no rail"),
        *([(f"  breakout: {layout.mode}", "of every cage")] if layout.mode != ncp.modes[0] else []),
        ("  mtu: 9000", ""),
        ("  cable-length-m: 30", "sizes PFC headroom: give the longest host cable"),
        ("qos:", ""),
        ("  profile: roce", "or pfc-only, or moe"),
    ]
    if (last := layout.end(servers)[1]) < per_pod:
        empty = f"ncp-{pods}-{spans(range(last + 1, per_pod + 1))}"
        lines += [
            ("boxes:", "slots that no host needs yet"),
            (f'  - {{select: "{empty}", absent: true}}', ""),
        ]
    return (f"{line:<30} # {comment}" if comment else line for line, comment in lines)


def _host_plan(layout: _Layout, servers: int) -> Iterator[str]:
    yield "# Rail-aligned: the same NIC of neighbouring servers goes to one NCP."
    yield "# 'ddcos cables check' compares these names with what the hosts send by LLDP."
    yield "ports:"
    width = layout.ports
    for block, first in enumerate(range(0, servers, width)):
        count, shared = min(width, servers - first), layout.rails_per_ncp(block)
        pod, place = divmod(block, layout.blocks_per_pod)
        hosts = f"gpu-[{first + 1:03}-{first + count:03}]"
        for rail in range(RAILS):
            box = f"ncp-{pod + 1}-{place * RAILS + rail // shared + 1}"
            start = rail % shared * (width // shared)
            select = ",".join(f"{box}:{ports}" for ports in _ports(start, count, layout.mode.channels))
            yield f'  - {{select: "{select}", host: "{hosts}:nic{rail}"}}'
    yield "  # A pool for each rail. A server's addresses follow from its number."
    for rail in range(RAILS):
        yield f'  - {{select: "gpu-[001-{servers:03}]:nic{rail}", ipv4-pool: 10.{100 + rail}.0.0/16}}'


def _ports(start: int, count: int, channels: int) -> Iterator[str]:
    """Selectors for so many of an NCP's ports, counted from 0 along its front panel."""
    while count:
        cage, channel = divmod(start, channels)
        if channel == 0 and count >= channels:
            taken = count - count % channels
            yield f"eth[{cage + 1}-{cage + taken // channels}]"
        else:
            taken = min(count, channels - channel)
            yield f"eth{cage + 1}/{spans(range(channel + 1, channel + taken + 1))}"
        start, count = start + taken, count - taken
