"""The id plan: the rule by which every id and in-band address follows from a box's slot."""

import enum
import re
from ipaddress import IPv4Network
from typing import NamedTuple

import msgspec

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
        return f"{self.role}-{self.group}-{self.number}"

    @classmethod
    def parse(cls, name: str) -> "Slot | None":
        match = _BOX_NAME.fullmatch(name)
        return cls(Role(match[1]), int(match[2]), int(match[3])) if match else None


class IdPlan(msgspec.Struct, frozen=True, cache_hash=True):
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

    @property
    def ncp_count(self) -> int:
        return self.pod_slots * self.ncp_slots

    @property
    def first_ncf_id(self) -> int:
        return self.ncp_count * self.switch_ids_per_ncp

    @property
    def first_spine_id(self) -> int:
        return self.first_ncf_id + self.pod_slots * self.plane_slots

    @property
    def switch_id_count(self) -> int:
        return self.first_spine_id + self.plane_slots * self.spine_slots

    @property
    def ncp_ids(self) -> range:
        """The switch id of every NCP slot, filled or not."""
        return range(0, self.first_ncf_id, self.switch_ids_per_ncp)

    def switch_id(self, slot: Slot) -> int:
        group, number = slot.group - 1, slot.number - 1
        match slot.role:
            case Role.NCP:
                return (group * self.ncp_slots + number) * self.switch_ids_per_ncp
            case Role.NCF:
                return self.first_ncf_id + group * self.plane_slots + number
            case Role.SPINE:
                return self.first_spine_id + group * self.spine_slots + number

    def slot(self, switch_id: int) -> Slot | None:
        """The slot that owns a switch id, or None for an id that the plan never hands out."""
        if switch_id in self.ncp_ids:
            role, index, size = Role.NCP, switch_id // self.switch_ids_per_ncp, self.ncp_slots
        elif self.first_ncf_id <= switch_id < self.first_spine_id:
            role, index, size = Role.NCF, switch_id - self.first_ncf_id, self.plane_slots
        elif self.first_spine_id <= switch_id < self.switch_id_count:
            role, index, size = Role.SPINE, switch_id - self.first_spine_id, self.spine_slots
        else:
            return None
        return Slot(role, index // size + 1, index % size + 1)

    def box_name(self, switch_id: int) -> str:
        slot = self.slot(switch_id)
        return slot.name if slot else f"switch-{switch_id}"

    def system_ports(self, ncp_id: int) -> range:
        """An NCP's block of system port ids. The first is its in-band port."""
        first = ncp_id // self.switch_ids_per_ncp * self.system_ports_per_ncp
        return range(first, first + self.system_ports_per_ncp)

    def owner(self, system_port: int) -> int:
        return system_port // self.system_ports_per_ncp * self.switch_ids_per_ncp

    def port_offset(self, cage: int, channel: int = 1) -> int | None:
        """Where `eth<cage>/<channel>` lies in its NCP's block, or None when the block is too small.

        First channels come first, then second channels, then each cage's third and fourth. So a
        breakout never renumbers another port, and a short block loses only the last fourfold breakouts.
        """
        if channel <= 2:
            offset = (channel - 1) * self.host_cages + cage
        else:
            offset = 2 * self.host_cages + 2 * (cage - 1) + channel - 2
        return offset if offset < self.system_ports_per_ncp else None

    def router_mac(self, ncp_id: int) -> str:
        """The MAC address of an NCP's router interfaces, its in-band port included."""
        return f"02:dd:c0:00:{ncp_id >> 8:02x}:{ncp_id & 0xFF:02x}"

    def inband_address(self, ncp_id: int) -> str:
        return str(INBAND_NETWORK[ncp_id + 1])
