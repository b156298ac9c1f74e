"""Fits a topology to its platforms: the wiring's parameters, the id plan, and what cannot be built.

The id plan's bounds never depend on how many NCPs or pods there are today, so growth renumbers nothing.
"""

from typing import NamedTuple

from ddcos.base.wording import counted, quoted, suggest
from ddcos.documents.problems import Malformed, Unbuildable
from ddcos.fabric.intent.model import Intent, TierIntent, TopologyIntent
from ddcos.fabric.plan.box_entries import with_box_entries
from ddcos.fabric.plan.topology import Topology
from ddcos.platform.catalogue import builtin_platforms
from ddcos.platform.ids import IdPlan
from ddcos.platform.model import Platform
from ddcos.platform.port_names import HALF_LANES
from ddcos.sdk.tables import INBAND_VOQS, MAX_VOQS_PER_PORT

MIN_VOQS_PER_PORT = 3
"""Enough for best effort, RoCE and CNP; no pod slots are reserved beyond what leaves this many."""


class _Budget(NamedTuple):
    """Something of which the fabric needs `fixed`, and more for each pod slot."""

    what: str
    limit: int
    per_pod: int
    fixed: int = 0

    @property
    def pods(self) -> int:
        return max(0, (self.limit - self.fixed) // self.per_pod)


def size_topology(intent: Intent) -> Topology:
    wanted = intent.topology
    platforms = _platforms(intent)
    ncp = _platform(platforms, "ncp", wanted.ncp)
    ncf = _platform(platforms, "ncf", wanted.ncf)
    spine = _platform(platforms, "spine", wanted.spine) if wanted.spine else None
    for key, platform in (("ncf", ncf), ("spine", spine)):
        if platform and platform.cage_mode != ncp.cage_mode:
            reason = f"{platform.name} has {str(platform.cage_mode).replace('g', 'G')} fabric ports"
            fix = f"use a platform with {str(ncp.cage_mode).replace('g', 'G')} ones, as {ncp.name} has"
            raise Unbuildable(f"{reason}; {fix}", ("topology", key, "platform"))

    lanes = ncp.layout.links_per_cage
    down_links = (ncf.fabric_ports // 2 if spine else ncf.fabric_ports) * lanes
    k = _links_per_ncf(wanted, ncp, down_links)
    m = _cables_per_spine(wanted, ncf, spine) * lanes
    ncp_slots, plane_slots = down_links // k, ncp.fabric_links // k
    chip_ids = max(platform.switch_ids for platform in (ncf, spine) if platform)
    ncf_ids, spine_ids = (plane_slots * chip_ids * platform.chips for platform in (ncf, spine or ncf))
    spines = wanted.spine.per_plane if wanted.spine else 0
    id_limit = min(platform.switch_id_limit for platform in (ncp, ncf, spine) if platform)

    def budgets(slots: int) -> list[_Budget]:
        voqs = ncp.planned_ports * MIN_VOQS_PER_PORT + INBAND_VOQS
        return [
            _Budget("switch ids", id_limit, slots * ncp.switch_ids + ncf_ids, spine_ids * spines),
            _Budget("system ports", ncp.system_ports, slots * (ncp.planned_ports + 1)),
            _Budget(f"VOQs (at {MIN_VOQS_PER_PORT} a port)", ncp.voqs, slots * voqs),
        ]

    # A small chip may hold fewer NCPs than the NCFs have ports for.
    while ncp_slots > wanted.ncp.per_pod and any(budget.pods == 0 for budget in budgets(ncp_slots)):
        ncp_slots -= 1
    tightest = min(budgets(ncp_slots), key=lambda budget: budget.pods)
    if wanted.pods > tightest.pods:
        needed = tightest.fixed + wanted.pods * tightest.per_pod
        reason = f"{wanted.pods} × {ncp_slots} NCP slots need {needed:,} {tightest.what}"
        reason += f", but the limit is {tightest.limit:,}"
        fitting = next((n for n in range(ncp_slots, 0, -1) if all(each.pods for each in budgets(n))), 0)
        if tightest.pods:
            raise Unbuildable(f"{reason}; the most that fits is pods: {tightest.pods}", ("topology", "pods"))
        fix = (
            f"the most that fits is one pod with per-pod: {fitting}"
            if fitting
            else "use fewer spines per plane"
        )
        raise Unbuildable(f"{reason}; {fix}", ("topology", "ncp", "per-pod"))

    pod_slots = min(spine.fabric_links // m if spine else 1, tightest.pods, wanted.max_pods or tightest.pods)
    slots = pod_slots * ncp_slots
    channels = max(mode.channels for mode in ncp.modes)
    ids = IdPlan(
        pod_slots=pod_slots,
        ncp_slots=ncp_slots,
        plane_slots=plane_slots,
        spine_slots=spines,
        switch_ids_per_ncp=ncp.switch_ids,
        host_cages=ncp.host_ports,
        system_ports_per_ncp=min(1 + channels * ncp.host_ports, ncp.system_ports // slots),
        voqs_per_port=min(MAX_VOQS_PER_PORT, (ncp.voqs // slots - INBAND_VOQS) // ncp.planned_ports),
        switch_ids_per_fabric_chip=chip_ids,
        ncp_lanes=ncp.layout.lanes,
        ncf_lanes=ncf.layout.lanes,
        spine_lanes=spine.layout.lanes if spine else "1",
    )
    full = Topology(ids, ncp, ncf, spine, wanted.pods, wanted.ncp.per_pod, wanted.ncf.per_pod, spines, k, m)
    return with_box_entries(full, intent.boxes) if intent.boxes else full


def _platforms(intent: Intent) -> dict[str, Platform]:
    known = dict(builtin_platforms())
    for position, platform in enumerate(intent.platforms):
        if known.setdefault(platform.name, platform) != platform:
            reason = f"there already is a platform '{platform.name}'; rename this one"
            raise Malformed(reason, ("platforms", position, "name"))
    return known


def _platform(known: dict[str, Platform], key: str, boxes: TierIntent) -> Platform:
    kind = "ncp" if key == "ncp" else "ncf"
    choices = {name: platform for name, platform in known.items() if platform.kind == kind}
    if boxes.platform not in choices:
        reason = (
            f"there is no {kind.upper()} platform {quoted(boxes.platform)};"
            f" {suggest(boxes.platform, choices)}"
        )
        raise Malformed(reason, ("topology", key, "platform"))
    return choices[boxes.platform]


def _links_per_ncf(wanted: TopologyIntent, ncp: Platform, down_links: int) -> int:
    """Whole cages, unless there are more NCFs than cages or the intent asks for an odd number of halves."""
    ncps, ncfs, links = wanted.ncp.per_pod, wanted.ncf.per_pod, ncp.fabric_links
    cage = ncp.layout.links_per_cage
    least = min(cage, HALF_LANES)
    unit, plugs = ("ports", "fabric ports") if cage == 1 else ("links", "half cages")
    if ncfs * least > links:
        reason = f"{ncfs} NCFs need {ncfs} {plugs} on each NCP, but {ncp.name} has {links // least}"
        raise Unbuildable(
            f"{reason}; the most that fits is per-pod: {links // least}", ("topology", "ncf", "per-pod")
        )
    k = wanted.ncp.links_per_ncf or ncp.fabric_ports // ncfs * cage or least
    if k % least:
        reason = f"a cable of {ncp.name} has {cage} links, or {least} in a split cage"
        raise Malformed(f"{reason}; use a multiple of {least}", ("topology", "ncp", "links-per-ncf"))
    if k * ncfs > links:
        reason = (
            f"{ncfs} NCFs × {k} links need {k * ncfs} fabric {unit} on each NCP, but {ncp.name} has {links}"
        )
        fix = f"the most that fits is links-per-ncf: {links // ncfs // least * least}"
        raise Unbuildable(f"{reason}; {fix}", ("topology", "ncp", "links-per-ncf"))
    if k * ncps > down_links:
        reason = f"{ncps} NCPs × {counted(k, 'link')} need {k * ncps} {unit} on each NCF"
        reason += f", which has {down_links}{' facing down' if wanted.spine else ''}"
        fixes = [f"the most that fits is per-pod: {down_links // k}"] if k <= down_links else []
        if fewer := down_links // ncps // least * least:
            fixes.append(f"use links-per-ncf: {fewer} (up to {links // fewer} NCFs per pod)")
        else:
            fixes.append("use more pods" if wanted.spine else "use spines and several pods")
        raise Unbuildable(f"{reason}; {', or '.join(fixes)}", ("topology", "ncp", "per-pod"))
    return k


def _cables_per_spine(wanted: TopologyIntent, ncf: Platform, spine: Platform | None) -> int:
    pods, half = wanted.pods, ncf.fabric_ports // 2
    if wanted.max_pods and pods > wanted.max_pods:
        reason = f"ids are reserved for {wanted.max_pods} pods; use that many, or raise max-pods"
        raise Unbuildable(reason, ("topology", "pods"))
    if spine is None or wanted.spine is None:
        if pods > 1:
            example = f"spine: {{platform: {ncf.name}, per-plane: {(pods + 1) // 2}}}"
            raise Unbuildable(f"{pods} pods need spines to join them; add '{example}'", ("topology", "pods"))
        return 0
    if wanted.spine.per_plane > half:
        reason = f"{wanted.spine.per_plane} spines need as many ports on each NCF, which has {half} facing up"
        raise Unbuildable(
            f"{reason}; the most that fits is per-plane: {half}", ("topology", "spine", "per-plane")
        )
    m = half // wanted.spine.per_plane
    if pods * m > spine.fabric_ports:
        reason = f"{pods} pods × {counted(m, 'cable')} need {pods * m} ports on each spine"
        reason += f", which has {spine.fabric_ports}"
        fix = f"the most that fits is pods: {spine.fabric_ports // m}"
        if enough := [n for n in range(1, half + 1) if pods * (half // n) <= spine.fabric_ports]:
            fix += f", or use per-plane: {enough[0]}"
        raise Unbuildable(f"{reason}; {fix}", ("topology", "pods"))
    return m
