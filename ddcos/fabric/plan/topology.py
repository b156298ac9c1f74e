"""Boxes and cables: the wiring formulas, and look-ups that say what is wrong with a name."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from ddcos.base.wording import quoted
from ddcos.documents.problems import Malformed
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.platform.ids import IdPlan, Role, Slot
from ddcos.platform.model import Platform
from ddcos.platform.port_names import fabric_link, fabric_port_name


class PlannedBox(NamedTuple):
    name: str
    slot: Slot
    platform: Platform
    switch_id: int

    @property
    def role(self) -> Role:
        return self.slot.role


class PlannedCable(NamedTuple):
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
    """Parallel cables between one NCF and one spine; 0 in a one-stage fabric."""
    absent: frozenset[str] = frozenset()
    """NCP slots that are empty. They are not among `boxes`, and have no cables."""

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

    @property
    def cable_count(self) -> int:
        up = self.pods * self.spines_per_plane * self.links_per_spine
        return self.ncfs_per_pod * (len(self.ncps) * self.links_per_ncf + up)

    def find_box(self, name: str) -> PlannedBox | None:
        """The one place where what a user calls a box becomes that box."""
        return self.boxes.get(name.strip().lower())

    def box(self, name: str) -> PlannedBox:
        if box := self.find_box(name):
            return box
        if name.strip().lower() in self.absent:
            raise Malformed(f"{name} is an empty slot; leave it out, or end its 'absent' under 'boxes'")
        last = {box.role: box.name for box in self.boxes.values()}
        spans = ", ".join(f"{role}-1-1 to {end}" for role, end in last.items())
        raise Malformed(f"there is no box {quoted(name)}; this fabric has {spans}")

    def fabric_endpoint(self, text: str) -> Endpoint:
        """A fabric port that exists, cabled or not."""
        end = Endpoint.parse(text)
        box = self.box(end.box)
        link, count = fabric_link(end.port), box.platform.fabric_ports
        if link is None or link >= count:
            raise Malformed(f"{end.box} has no fabric port {quoted(end.port)}; use fab1 to fab{count}")
        return Endpoint(box.name, end.port)

    def peer(self, end: Endpoint) -> Endpoint | None:
        """The far end of a fabric port's cable, or None for a port that the plan leaves empty."""
        return self._peer(self.boxes[end.box].slot, end.link)

    def expected_peers(self, name: str) -> dict[str, Endpoint]:
        """By port name, for the cabled ports."""
        box = self.boxes[name]
        peers = ((link, self._peer(box.slot, link)) for link in range(box.platform.fabric_ports))
        return {fabric_port_name(link): peer for link, peer in peers if peer}

    def cables(self) -> Iterator[PlannedCable]:
        for box in self.boxes.values():
            if box.role is not Role.SPINE:
                for port, peer in self.expected_peers(box.name).items():
                    if not peer.box.startswith(Role.NCP):
                        yield PlannedCable(Endpoint(box.name, port), peer)

    def _peer(self, slot: Slot, link: int) -> Endpoint | None:
        role, group, number = slot
        k, m, half = self.links_per_ncf, self.links_per_spine, self.ncf_platform.fabric_ports // 2
        if role is Role.NCP:
            index, j = divmod(link, k)
            count, box, port = self.ncfs_per_pod, f"ncf-{group}-{index + 1}", (number - 1) * k + j
        elif role is Role.SPINE:
            index, j = divmod(link, m)
            count, box, port = self.pods, f"ncf-{index + 1}-{group}", half + (number - 1) * m + j
        elif m and link >= half:
            index, j = divmod(link - half, m)
            count, box, port = self.spines_per_plane, f"spine-{number}-{index + 1}", (group - 1) * m + j
        else:
            index, j = divmod(link, k)
            count, box, port = self.ncps_per_pod, f"ncp-{group}-{index + 1}", (number - 1) * k + j
        return Endpoint(box, fabric_port_name(port)) if index < count and box not in self.absent else None
