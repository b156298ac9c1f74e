"""The link map: how the boxes are laid out, and only what differs from healthy."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedLink, Topology
from ddcos.platform.ids import Role, Slot
from ddcos.views.links import lost_chips
from ddcos.views.state import UP
from ddcos_controller.telemetry.view import FabricView, Outage, link_of

_IN_SERVICE = Outage(UP, "")
_Marked = Mapping[PlannedLink, Outage]
BoxCondition = Literal["absent", "stale", "blank", "drained"]


class Pod(BaseModel):
    number: int
    ncps: list[str]
    ncfs: list[str]
    spines: list[list[str]] = Field(description="For each of `ncfs`, the spines of its plane.")


class CableOut(BaseModel):
    index: int = Field(description="Which of the parallel cables between the two boxes, from 0.")
    lower_port: str = Field(description="The cable's end or, if it is `partial`, the links that are out.")
    upper_port: str
    state: str
    reason: str
    partial: bool = Field(default=False, description="Some of its links are in service.")
    links: list[str] = Field(default=[], description="If it is `partial`, the state of each of its links.")


class Bundle(BaseModel):
    """Two boxes between which some cable is out of service."""

    lower: str = Field(description="The box nearer the hosts.")
    upper: str
    out: list[CableOut]


class MappedLink(BaseModel):
    lower_port: str
    upper_port: str
    chip: int = Field(description="Of the upper box, from 1.")
    state: str = Field(description="`failing` if it is in service with an alarm, whose kind is the reason.")
    reason: str


class CableLinks(BaseModel):
    lower_port: str = Field(description="A cage, or half of one.")
    upper_port: str
    links: list[MappedLink]


class LinkMap(BaseModel):
    version: int = Field(description="Give it as `after` to wait for a change. Each replica has its own.")
    pods: list[Pod] = Field(default=[], description="Empty before the first intent.")
    hostnames: dict[str, str] = Field(default={}, description="By slot, for the boxes that have one.")
    locations: dict[str, str] = Field(default={}, description="Likewise, such as `rack r101, U40`.")
    border: list[str] = Field(default=[], description="The NCPs that have BGP peers.")
    links_per_ncf: int = 0
    links_per_spine: int = 0
    cables_per_ncf: int = 0
    cables_per_spine: int = 0
    split: bool = Field(default=False, description="A cable between an NCP and an NCF is half a cage.")
    chips_per_ncf: int = 1
    lost_chips: dict[str, list[int]] = Field(default={}, description="By box, those that it cannot reach.")
    boxes: dict[str, BoxCondition] = Field(default={}, description="Those that are not simply up.")
    bundles: list[Bundle] = Field(
        default=[], description="Nothing is known, or listed, between two boxes that are stale or absent."
    )
    failing: list[Bundle] = Field(
        default=[],
        description="Cables with a link that is in service but has an alarm, such as for its optic.",
    )


def link_map(view: FabricView, version: int) -> LinkMap:
    if view.plan is None:
        return LinkMap(version=version)
    topology = view.plan.topology
    seen = {
        link: outage
        for link, outage in view.outages.items()
        if link.lower.box in view.witnesses or link.upper.box in view.witnesses
    }
    return LinkMap(
        version=version,
        pods=[_pod(topology, number) for number in range(1, topology.pods + 1)],
        hostnames=dict(view.plan.hostnames.by_slot),
        locations={
            name: where for name in topology.nameplates if (where := topology.nameplates[name].location)
        },
        border=[box.name for box in topology.ncps if (bgp := view.plan.bgp(box.name)) and bgp.sessions],
        links_per_ncf=topology.links_per_ncf,
        links_per_spine=topology.links_per_spine,
        cables_per_ncf=topology.cables_per_ncf,
        cables_per_spine=topology.cables_per_spine,
        split=topology.split,
        chips_per_ncf=topology.ncf_platform.chips,
        lost_chips={
            name: sorted(lost) for name, state in view.witnesses.items() if (lost := lost_chips(state))
        },
        boxes={name: condition for name in view.names if (condition := _condition(view, name))},
        bundles=_bundles(view, topology, seen),
        failing=_bundles(view, topology, _failing(view)),
    )


def _failing(view: FabricView) -> dict[PlannedLink, Outage]:
    found = {}
    for name, state in view.witnesses.items():
        for kind, resource in state.alarms:
            port = resource.partition(":")[2]
            if far := view.peers.get(name, {}).get(port):
                found[link_of(Endpoint(name, port), far)] = Outage("failing", kind)
    return {link: why for link, why in found.items() if link not in view.outages}


def _bundles(view: FabricView, topology: Topology, marked: _Marked) -> list[Bundle]:
    bundles: defaultdict[tuple[str, str], list[CableOut]] = defaultdict(list)
    cables: defaultdict[Endpoint, list[PlannedLink]] = defaultdict(list)
    for link in marked:
        cables[topology.cable_end(link.lower)].append(link)
    for links in cables.values():
        first = min(links)
        bundles[first.lower.box, first.upper.box].append(_cable_out(view, topology, sorted(links), marked))
    return [
        Bundle(lower=lower, upper=upper, out=sorted(out, key=lambda cable: cable.index))
        for (lower, upper), out in bundles.items()
    ]


def _pod(topology: Topology, number: int) -> Pod:
    def names(role: Role, group: int, count: int) -> list[str]:
        return [Slot(role, group, each + 1).name for each in range(count)]

    planes = range(1, topology.ncfs_per_pod + 1)
    return Pod(
        number=number,
        ncps=list(topology.pod_ncps[number]),
        ncfs=names(Role.NCF, number, topology.ncfs_per_pod),
        spines=[names(Role.SPINE, plane, topology.spines_per_plane) for plane in planes],
    )


def cables_between(view: FabricView, topology: Topology, lower: str, upper: str) -> list[CableLinks]:
    marked = {**_failing(view), **view.outages}
    return [
        CableLinks(
            lower_port=port, upper_port=far.port, links=_links(view, topology, Endpoint(lower, port), marked)
        )
        for port, far in topology.cabled_peers(lower).items()
        if far.box == upper
    ]


def _links(view: FabricView, topology: Topology, cable: Endpoint, marked: _Marked) -> list[MappedLink]:
    return [
        MappedLink(
            lower_port=near.port,
            upper_port=far.port,
            chip=topology.chip_of(far).number,
            state=(outage := marked.get(link_of(near, far), _IN_SERVICE)).state,
            reason=outage.reason,
        )
        for near, far in view.links_of(str(cable))
    ]


def _cable_out(view: FabricView, topology: Topology, links: list[PlannedLink], marked: _Marked) -> CableOut:
    # NCPs and spines face one way only, so their ports are whole bundles from the first on.
    if links[0].lower.box.startswith(Role.NCP):
        place, width = links[0].lower.link % topology.links_per_ncf, topology.links_per_ncp_cable
    else:
        place, width = links[0].upper.link % topology.links_per_spine, topology.links_per_cage
    lower, upper = (
        " ".join(end.port for end in topology.shortest(ends)) for ends in zip(*links, strict=True)
    )
    outage, partial = marked[links[0]], len(links) < width
    each = _links(view, topology, topology.cable_end(links[0].lower), marked) if partial else []
    return CableOut(
        index=place // width,
        lower_port=lower,
        upper_port=upper,
        state=outage.state,
        reason=outage.reason,
        partial=partial,
        links=[link.state for link in each],
    )


def _condition(view: FabricView, name: str) -> BoxCondition | None:
    if name not in view.witnesses:
        return "stale" if name in view.boxes else "absent"
    if not view.live[name].about.box:
        return "blank"
    return "drained" if view.plan and name in view.plan.drained_boxes else None
