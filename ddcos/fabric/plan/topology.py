"""Boxes, chips, cables and links: the wiring formulas, and look-ups that say what is wrong with a name."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, starmap
from typing import NamedTuple

from ddcos.base.shared import shared
from ddcos.base.wording import quoted
from ddcos.documents.problems import Malformed
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.nameplates import Nameplates
from ddcos.platform.ids import IdPlan, Role, Slot, chip_name
from ddcos.platform.model import Platform
from ddcos.platform.port_names import HALF_LANES, FabricLayout


class PlannedBox(NamedTuple):
    name: str
    slot: Slot
    platform: Platform
    switch_id: int
    """That of its first chip."""

    @property
    def role(self) -> Role:
        return self.slot.role

    @property
    def layout(self) -> FabricLayout:
        return self.platform.layout

    @property
    def chips(self) -> tuple[str, ...]:
        """Their names, which are keys of `Topology.chips`."""
        count = self.platform.chips
        return tuple(chip_name(self.name, number + 1, count) for number in range(count))


class PlannedChip(NamedTuple):
    name: str
    box: PlannedBox
    number: int
    switch_id: int


class PlannedLink(NamedTuple):
    lower: Endpoint
    """The end nearer the hosts."""
    upper: Endpoint


class PlannedCable(NamedTuple):
    """Its ends are cages, or the halves of split ones. It joins their lanes in order."""

    lower: Endpoint
    """The end nearer the hosts."""
    upper: Endpoint


@dataclass(frozen=True)
class Topology:
    ids: IdPlan
    ncp_platform: Platform
    ncf_platform: Platform
    spine_platform: Platform | None
    pods: int
    ncps_per_pod: int
    ncfs_per_pod: int
    spines_per_plane: int
    links_per_ncf: int
    links_per_spine: int
    """Parallel links between one NCF and one spine; 0 in a one-stage fabric."""
    absent: frozenset[str] = frozenset()
    """NCP slots that are empty. They are not among `boxes`, and have no cables."""
    nameplates: Nameplates = field(default_factory=Nameplates, compare=False)

    @cached_property
    def boxes(self) -> dict[str, PlannedBox]:
        """By name: NCPs, then NCFs, then spines."""
        tiers = (
            (Role.NCP, self.ncp_platform, self.pods, self.ncps_per_pod),
            (Role.NCF, self.ncf_platform, self.pods, self.ncfs_per_pod),
            (Role.SPINE, self.spine_platform, self.ncfs_per_pod, self.spines_per_plane),
        )
        slots = (
            (Slot(role, group + 1, number + 1), platform)
            for role, platform, groups, size in tiers
            if platform
            for group in range(groups)
            for number in range(size)
        )
        return {
            slot.name: PlannedBox(slot.name, slot, platform, self.ids.switch_id(slot))
            for slot, platform in slots
            if slot.name not in self.absent
        }

    @cached_property
    def ncps(self) -> tuple[PlannedBox, ...]:
        return tuple(box for box in self.boxes.values() if box.role is Role.NCP)

    @cached_property
    def pod_ncps(self) -> dict[int, tuple[str, ...]]:
        """The NCPs' names, by pod."""
        pods = groupby(self.ncps, lambda box: box.slot.group)
        return {pod: tuple(box.name for box in boxes) for pod, boxes in pods}

    @cached_property
    def chips(self) -> dict[str, PlannedChip]:
        return {
            name: PlannedChip(name, box, number, self.ids.switch_id(box.slot, number))
            for box in self.boxes.values()
            for number, name in enumerate(box.chips, 1)
        }

    @cached_property
    def links_per_cage(self) -> int:
        return self.ncp_platform.layout.links_per_cage

    @property
    def split(self) -> bool:
        """Whether each cage between NCPs and NCFs takes two cables."""
        return self.links_per_ncf % self.links_per_cage != 0

    @cached_property
    def links_per_ncp_cable(self) -> int:
        return HALF_LANES if self.split else self.links_per_cage

    @property
    def cables_per_ncf(self) -> int:
        return self.links_per_ncf // self.links_per_ncp_cable

    @property
    def cables_per_spine(self) -> int:
        return self.links_per_spine // self.links_per_cage

    @cached_property
    def first_uplink(self) -> int:
        """Of an NCF. With spines its upper cages face them; without, it has no uplink."""
        cages = self.ncf_platform.fabric_ports
        return (cages // 2 if self.links_per_spine else cages) * self.links_per_cage

    @property
    def cable_count(self) -> int:
        return self._count(self.cables_per_ncf, self.cables_per_spine)

    @property
    def link_count(self) -> int:
        return self._count(self.links_per_ncf, self.links_per_spine)

    def _count(self, per_ncf: int, per_spine: int) -> int:
        return self.ncfs_per_pod * (len(self.ncps) * per_ncf + self.pods * self.spines_per_plane * per_spine)

    def find_box(self, name: str) -> PlannedBox | None:
        """The one place where what a user calls a box becomes that box."""
        return self.boxes.get(self.nameplates.hostnames.slot(name))

    def box(self, name: str) -> PlannedBox:
        if box := self.find_box(name):
            return box
        if self.nameplates.hostnames.slot(name) in self.absent:
            raise Malformed(f"{name} is an empty slot; leave it out, or end its 'absent' under 'boxes'")
        if close := self.nameplates.hostnames.closest(name):
            raise Malformed(f"there is no box {quoted(name)}; did you mean '{close}'?")
        last = {box.role: box.name for box in self.boxes.values()}
        spans = ", ".join(f"{role}-1-1 to {end}" for role, end in last.items())
        raise Malformed(f"there is no box {quoted(name)}; this fabric has {spans}")

    def fabric_endpoint(self, text: str) -> Endpoint:
        """A cage, a half or a link that exists, cabled or not."""
        end = Endpoint.parse(text)
        box = self.box(end.box)
        if not box.platform.links(end.port):
            usage = box.layout.usage(box.platform.fabric_ports)
            raise Malformed(f"{end.box} has no fabric port {quoted(end.port)}; use {usage}")
        return Endpoint(box.name, end.port)

    def link_ends(self, end: Endpoint) -> list[Endpoint]:
        """The links of a cage, a half or a link."""
        layout = self.boxes[end.box].layout
        return [Endpoint(end.box, layout.name(link)) for link in layout.links(end.port)]

    def shortest(self, links: Iterable[Endpoint]) -> list[Endpoint]:
        """The fewest cages, halves and links that stand for just these links."""
        by_box: dict[str, list[int]] = {}
        for end in links:
            by_box.setdefault(end.box, []).append(end.link)
        return [
            Endpoint(box.name, port)
            for box in sorted(map(self.boxes.__getitem__, by_box), key=lambda box: box.switch_id)
            for port in box.layout.shortest(by_box[box.name])
        ]

    def chip_of(self, link: Endpoint) -> PlannedChip:
        box = self.boxes[link.box]
        return self.chips[box.chips[box.layout.on_chip(link.link)[0] - 1]]

    def cable_end(self, link: Endpoint) -> Endpoint:
        """The cage or half in which the plan has, or would have, this link's cable."""
        box, number = self.boxes[link.box], link.link
        return Endpoint(box.name, box.layout.name(number, self._cable_width(box.role, number)))

    def cable_ends(self, name: str) -> list[Endpoint]:
        """Every place for a cable on a box, in use or not."""
        box = self.boxes[name]
        return [Endpoint(name, box.layout.name(*place)) for place in self._cable_places(box)]

    def peer(self, end: Endpoint) -> Endpoint | None:
        """The far end of a link or a cable. None where the plan has none, and for a cage that is split."""
        box = self.boxes[end.box]
        links = box.layout.links(end.port)
        if not links or len(links) > self._cable_width(box.role, links[0]):
            return None
        return self._peer(box, links[0], len(links))

    def expected_peers(self, name: str) -> dict[str, Endpoint]:
        """By name, for the links that are cabled."""
        near, peers = self.boxes[name].layout, {}
        for port, far in self.cabled_peers(name).items():
            layout = self.boxes[far.box].layout
            for link, far_link in zip(near.links(port), layout.links(far.port), strict=True):
                peers[near.name(link)] = Endpoint(far.box, layout.name(far_link))
        return peers

    def cabled_peers(self, name: str) -> dict[str, Endpoint]:
        """The same for whole cables."""
        box = self.boxes[name]
        places, port = self._cable_places(box), box.layout.name
        return {port(link, width): peer for link, width in places if (peer := self._peer(box, link, width))}

    def cabling(self, name: str) -> "BoxCabling":
        slot = self.boxes[name].slot
        own_pod = f"{Role.NCP}-{slot.group}-"
        below = (each for each in self.absent if each.startswith(own_pod)) if slot.role is Role.NCF else ()
        if (absent := frozenset(below)) not in self._reduced:
            self._reduced[absent] = _wiring(replace(self, absent=absent, nameplates=Nameplates()))
        return BoxCabling(self._reduced[absent], name)

    @cached_property
    def _reduced(self) -> dict[frozenset[str], "_Wiring"]:
        return {}

    def links(self) -> Iterator[PlannedLink]:
        return starmap(PlannedLink, self._upward(self.expected_peers))

    def cables(self) -> Iterator[PlannedCable]:
        return starmap(PlannedCable, self._upward(self.cabled_peers))

    def _upward(self, peers: Callable[[str], dict[str, Endpoint]]) -> Iterator[tuple[Endpoint, Endpoint]]:
        for box in self.boxes.values():
            if box.role is not Role.SPINE:
                for port, peer in peers(box.name).items():
                    if not peer.box.startswith(Role.NCP):
                        yield Endpoint(box.name, port), peer

    def _cable_width(self, role: Role, link: int) -> int:
        is_low = role is Role.NCP or (role is Role.NCF and link < self.first_uplink)
        return self.links_per_ncp_cable if is_low else self.links_per_cage

    def _cable_places(self, box: PlannedBox) -> Iterator[tuple[int, int]]:
        """The first link of each, and how many it has."""
        link, count = 0, box.platform.fabric_links
        while link < count:
            yield link, (width := self._cable_width(box.role, link))
            link += width

    def _peer(self, near: PlannedBox, link: int, width: int) -> Endpoint | None:
        role, group, number = near.slot
        k, m, half = self.links_per_ncf, self.links_per_spine, self.first_uplink
        if role is Role.NCP:
            index, j = divmod(link, k)
            box, port = f"ncf-{group}-{index + 1}", (number - 1) * k + j
        elif role is Role.SPINE:
            index, j = divmod(link, m)
            box, port = f"ncf-{index + 1}-{group}", half + (number - 1) * m + j
        elif link >= half:
            index, j = divmod(link - half, m)
            box, port = f"spine-{number}-{index + 1}", (group - 1) * m + j
        else:
            index, j = divmod(link, k)
            box, port = f"ncp-{group}-{index + 1}", (number - 1) * k + j
        far = self.boxes.get(box)
        return Endpoint(far.name, far.layout.name(port, width)) if far else None


class _Wiring:
    """A topology with no names, and only those empty slots that some boxes would be cabled to."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.neighbors: dict[str, tuple[str, ...]] = {}


_wiring = shared(_Wiring)


class BoxCabling(NamedTuple):
    """Where one box's cables lead. It is compared without working that out."""

    wiring: _Wiring
    box: str

    @property
    def peers(self) -> dict[str, Endpoint]:
        return self.wiring.topology.cabled_peers(self.box)

    @property
    def neighbors(self) -> tuple[str, ...]:
        known = self.wiring.neighbors
        if self.box not in known:
            known[self.box] = tuple(dict.fromkeys(end.box for end in self.peers.values()))
        return known[self.box]
