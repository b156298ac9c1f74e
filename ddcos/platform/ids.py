"""The id plan: the rule by which every id and in-band address follows from a box's slot."""

import enum
import re
import sys
from functools import lru_cache
from ipaddress import IPv4Network
from typing import NamedTuple

import msgspec

from ddcos.platform.port_names import FabricLayout, fabric_layout

INBAND_NETWORK = IPv4Network("198.19.240.0/20")
"""Addresses of the in-band ports, which no host can reach (from the RFC 2544 range)."""

ENCAP_BASE = 0x200000
"""The first encap index that software may choose on DNX chips."""

_BOX_NAME = re.compile(r"(ncp|ncf|spine)-([1-9][0-9]{0,5})-([1-9][0-9]{0,5})")


class Role(enum.StrEnum):
    NCP = "ncp"
    NCF = "ncf"
    SPINE = "spine"


class Slot(NamedTuple):
    """A box's place, counted from 1. `group` is its pod, or for a spine its plane."""

    role: Role
    group: int
    number: int

    @property
    def name(self) -> str:
        return _slot_name(self)

    @classmethod
    def parse(cls, name: str) -> "Slot | None":
        match = _BOX_NAME.fullmatch(name)
        return cls(Role(match[1]), int(match[2]), int(match[3])) if match else None


@lru_cache(maxsize=4096)
def _slot_name(slot: Slot) -> str:
    return f"{slot.role}-{slot.group}-{slot.number}"


def chip_name(box: str, chip: int, chips: int) -> str:
    """A box's only chip goes by the box's name."""
    return box if chips == 1 else f"{box}:chip{chip}"


class IdPlan(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True):
    """Bounds fixed when the fabric is created. Switch ids go to NCPs, then NCFs, then spines."""

    pod_slots: int
    ncp_slots: int
    """NCPs that one pod can hold."""
    plane_slots: int
    """First-stage NCFs that one pod can hold."""
    spine_slots: int
    """Spines that one plane can hold; 0 in a one-stage fabric."""
    switch_ids_per_ncp: int
    host_cages: int
    """Front-panel host ports of an NCP, before breakout."""
    system_ports_per_ncp: int
    voqs_per_port: int
    switch_ids_per_fabric_chip: int = 1
    ncp_lanes: str = "1"
    """`FabricLayout.lanes`, by which a box names the far end of a link from what its chip reports."""
    ncf_lanes: str = "1"
    spine_lanes: str = "1"

    def __post_init__(self) -> None:
        # msgspec knows a default by identity, and equal plans must encode to equal bytes.
        for name in ("ncp_lanes", "ncf_lanes", "spine_lanes"):
            msgspec.structs.force_setattr(self, name, sys.intern(getattr(self, name)))

    def layout(self, role: Role) -> FabricLayout:
        return fabric_layout(
            self.ncp_lanes if role is Role.NCP else self.ncf_lanes if role is Role.NCF else self.spine_lanes
        )

    def ids_per_chip(self, role: Role) -> int:
        return self.switch_ids_per_ncp if role is Role.NCP else self.switch_ids_per_fabric_chip

    def ids_per_box(self, role: Role) -> int:
        return self.ids_per_chip(role) * self.layout(role).chips

    @property
    def ncp_count(self) -> int:
        return self.pod_slots * self.ncp_slots

    @property
    def first_ncf_id(self) -> int:
        return self.ncp_count * self.switch_ids_per_ncp

    @property
    def first_spine_id(self) -> int:
        return self.first_ncf_id + self.pod_slots * self.plane_slots * self.ids_per_box(Role.NCF)

    @property
    def switch_id_count(self) -> int:
        return self.first_spine_id + self.plane_slots * self.spine_slots * self.ids_per_box(Role.SPINE)

    @property
    def ncp_ids(self) -> range:
        """The switch id of every NCP slot, filled or not."""
        return range(0, self.first_ncf_id, self.switch_ids_per_ncp)

    def switch_id(self, slot: Slot, chip: int = 1) -> int:
        first, size = self._tier(slot.role)
        index = (slot.group - 1) * size + slot.number - 1
        return first + index * self.ids_per_box(slot.role) + (chip - 1) * self.ids_per_chip(slot.role)

    def slot(self, switch_id: int) -> Slot | None:
        """The slot that owns a switch id, or None for an id that the plan never hands out."""
        owner = _owner(self, switch_id)
        return owner.slot if owner and owner.switch_id == switch_id else None

    def chip_id(self, any_id: int) -> int | None:
        """The switch id of the chip that takes this id, which may be that of one of its further cores."""
        owner = _owner(self, any_id)
        return owner.switch_id if owner else None

    def chip(self, switch_id: int) -> int:
        owner = _owner(self, switch_id)
        return owner.chip if owner else 1

    def box_name(self, switch_id: int) -> str:
        owner = _owner(self, switch_id)
        return owner.box if owner and owner.switch_id == switch_id else f"switch-{switch_id}"

    def chip_name(self, switch_id: int) -> str:
        slot = self.slot(switch_id)
        chips = self.layout(slot.role).chips if slot else 1
        return chip_name(self.box_name(switch_id), self.chip(switch_id), chips)

    def port_name(self, switch_id: int, link: int) -> str:
        """The front-panel name of a chip's link."""
        owner = _owner(self, switch_id)
        if owner is None:
            return self.layout(Role.NCP).name(link)
        return owner.layout.chip_link_name(owner.chip, link)

    def end_name(self, switch_id: int, link: int) -> str:
        return f"{self.box_name(switch_id)}:{self.port_name(switch_id, link)}"

    def _tier(self, role: Role) -> tuple[int, int]:
        """A role's first switch id, and the slots in each of its groups."""
        if role is Role.NCP:
            return 0, self.ncp_slots
        return (
            (self.first_ncf_id, self.plane_slots)
            if role is Role.NCF
            else (self.first_spine_id, self.spine_slots)
        )

    def system_ports(self, ncp_id: int) -> range:
        """An NCP's block of system port ids. The first is its in-band port."""
        first = ncp_id // self.switch_ids_per_ncp * self.system_ports_per_ncp
        return range(first, first + self.system_ports_per_ncp)

    def owner(self, system_port: int) -> int:
        return system_port // self.system_ports_per_ncp * self.switch_ids_per_ncp

    def port_offset(self, cage: int, channel: int = 1) -> int | None:
        """Where `eth<cage>/<channel>` lies in its NCP's block, or None when the block is too small.

        First channels come first, then second channels, then each cage's third and fourth, then its last
        four. So a breakout never renumbers another port, and a short block loses only the widest breakouts.
        """
        if channel <= 2:
            offset = (channel - 1) * self.host_cages + cage
        else:
            width = 2 if channel <= 4 else 4
            offset = width * (self.host_cages + cage - 2) + channel
        return offset if offset < self.system_ports_per_ncp else None

    def router_mac(self, ncp_id: int) -> str:
        """The MAC address of an NCP's router interfaces, its in-band port included."""
        return f"02:dd:c0:00:{ncp_id >> 8:02x}:{ncp_id & 0xFF:02x}"

    def inband_address(self, ncp_id: int) -> str:
        return str(INBAND_NETWORK[ncp_id + 1])


class _Owner(NamedTuple):
    slot: Slot
    box: str
    chip: int
    switch_id: int
    layout: FabricLayout


@lru_cache(maxsize=8192)
def _owner(plan: IdPlan, any_id: int) -> _Owner | None:
    if not 0 <= any_id < plan.switch_id_count:
        return None
    role = (
        Role.NCP if any_id < plan.first_ncf_id else Role.NCF if any_id < plan.first_spine_id else Role.SPINE
    )
    first, size = plan._tier(role)
    index, within = divmod(any_id - first, plan.ids_per_box(role))
    chip, core = divmod(within, plan.ids_per_chip(role))
    slot = Slot(role, index // size + 1, index % size + 1)
    return _Owner(slot, slot.name, chip + 1, any_id - core, plan.layout(role))
