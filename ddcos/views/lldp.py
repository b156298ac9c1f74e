"""Judges who speaks LLDP on a host port against a list of who should.

A port may have several speakers: the NIC's firmware, which gives no name, a BMC, a DPU and the server.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.places import HostName
from ddcos.views.state import LldpNeighbor

UNSURE_OF_NIC = "its LLDP does not say which NIC it is; name the NICs as the server does"

_MAC = re.compile(r"[0-9a-f]{2}(?>[:-][0-9a-f]{2}){5}")
_NUMBER = re.compile(r"[0-9]+")
_SIDECAR = re.compile(r"(?:^|[-_])(?:bmc|idrac|ilo|ipmi|xcc|dpu|bluefield|bf|localhost)[0-9]*(?:$|[-_])")
"""In the name of a computer that shares a server's port, or of one that nobody has named."""


class LldpMatch(enum.Enum):
    RIGHT = enum.auto()
    UNSURE = enum.auto()
    """The right server, which does not say that this is the listed NIC."""
    UNHEARD = enum.auto()
    WRONG = enum.auto()
    SHARED = enum.auto()
    """The right NIC, and another listed server too."""


class LldpCheck(NamedTuple):
    verdict: LldpMatch
    speaker: LldpNeighbor | None = None
    """The one who should not be there."""


def server_of(speaker: LldpNeighbor) -> str:
    return HostName.parse(speaker.system_name).server


def heard_name(speakers: Sequence[LldpNeighbor]) -> str | None:
    """What a port's server calls itself."""
    named = [each for each in speakers if each.system_name]
    return min(named, key=lambda each: bool(_SIDECAR.search(server_of(each)))).system_name if named else None


def speaker_name(speaker: LldpNeighbor) -> str:
    """`HOST:NIC`. By default lldpd sends a MAC address as the port id, and the NIC as its description."""
    nic = _MAC.fullmatch(speaker.port_id.lower()) and speaker.port_description
    return ":".join(filter(None, (speaker.system_name, nic or speaker.port_id)))


class HostMap:
    """The host that belongs on each listed port."""

    def __init__(self, hosts: Mapping[Endpoint, str]) -> None:
        self.hosts = hosts
        self.parts = {port: HostName.parse(name) for port, name in hosts.items()}
        ports = defaultdict(list)
        for port, name in self.parts.items():
            ports[name.server].append(port)
        self.ports: Mapping[str, list[Endpoint]] = dict(ports)
        """By server."""

    def fit(self, port: Endpoint, speaker: LldpNeighbor) -> LldpMatch:
        """Whether a speaker is the host of a listed port."""
        wanted = self.parts[port]
        if wanted.server != server_of(speaker):
            return LldpMatch.WRONG
        description = speaker.port_description.lower()
        said = {speaker.port_id.lower(), description, *description.split()} - {""}
        if not wanted.nic or wanted.nic in said:
            return LldpMatch.RIGHT
        siblings = self.ports[wanted.server]
        # A name of another shape, `ens3f0` beside `nic0`, is from another scheme, and says nothing.
        if _shape(wanted.nic) in map(_shape, said) or any(self.parts[each].nic in said for each in siblings):
            return LldpMatch.WRONG
        only_nic = len(siblings) == 1 and _shape(speaker.port_id.lower()) == "mac"
        return LldpMatch.RIGHT if only_nic else LldpMatch.UNSURE

    def judge(self, port: Endpoint, speakers: Sequence[LldpNeighbor]) -> LldpCheck:
        own = self.parts[port].server if port in self.parts else None
        fits: dict[LldpMatch, LldpNeighbor] = {}
        listed, sidecars, strangers = [], [], []
        for speaker in speakers:
            server = server_of(speaker)
            if server == own:
                fits.setdefault(self.fit(port, speaker), speaker)
            elif server in self.ports:
                listed.append(speaker)
            elif not _SIDECAR.search(server):
                strangers += [speaker] if server and own and not server.startswith(f"{own}-") else []
            elif (owner := _SIDECAR.sub("", server)) != own and owner in self.ports:
                sidecars.append(replace(speaker, system_name=owner, port_id="", port_description=""))
        if LldpMatch.RIGHT in fits:
            return LldpCheck(LldpMatch.SHARED, listed[0]) if listed else LldpCheck(LldpMatch.RIGHT)
        if wrong := fits.get(LldpMatch.WRONG) or next(iter(listed), None):
            return LldpCheck(LldpMatch.WRONG, wrong)
        if fits:
            return LldpCheck(LldpMatch.UNSURE)
        others = sidecars + strangers
        return LldpCheck(LldpMatch.WRONG, others[0]) if others else LldpCheck(LldpMatch.UNHEARD)


def _shape(nic: str) -> str:
    return "mac" if _MAC.fullmatch(nic) else _NUMBER.sub("#", nic)
