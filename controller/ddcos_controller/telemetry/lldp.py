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
from ddcos_controller.telemetry.state import Lldp

UNSURE_OF_NIC = "its LLDP does not say which NIC it is; name the NICs as the server does"

_MAC = re.compile(r"[0-9a-f]{2}(?>[:-][0-9a-f]{2}){5}")
_NUMBER = re.compile(r"[0-9]+")
_SIDECAR = re.compile(r"(?:^|[-_])(?:bmc|idrac|ilo|ipmi|xcc|dpu|bluefield|bf|localhost)[0-9]*(?:$|[-_])")
"""In the name of a computer that shares a server's port, or of one that nobody has named."""


class Verdict(enum.Enum):
    RIGHT = enum.auto()
    UNSURE = enum.auto()
    """The right server, which does not say that this is the listed NIC."""
    UNHEARD = enum.auto()
    WRONG = enum.auto()
    SHARED = enum.auto()
    """The right NIC, and another listed server too."""


class Judgement(NamedTuple):
    verdict: Verdict
    speaker: Lldp | None = None
    """The one who should not be there."""


def server_of(speaker: Lldp) -> str:
    return HostName.parse(speaker.system_name).server


def heard_name(speakers: Sequence[Lldp]) -> str | None:
    """What a port's server calls itself."""
    named = [each for each in speakers if each.system_name]
    return min(named, key=lambda each: bool(_SIDECAR.search(server_of(each)))).system_name if named else None


def speaker_name(speaker: Lldp) -> str:
    """`HOST:NIC`. By default lldpd sends a MAC address as the port id, and the NIC as its description."""
    nic = _MAC.fullmatch(speaker.port_id.lower()) and speaker.port_description
    return ":".join(filter(None, (speaker.system_name, nic or speaker.port_id)))


class Roster:
    """The host that belongs on each listed port."""

    def __init__(self, hosts: Mapping[Endpoint, str]) -> None:
        self.hosts = hosts
        self.parts = {port: HostName.parse(name) for port, name in hosts.items()}
        ports = defaultdict(list)
        for port, name in self.parts.items():
            ports[name.server].append(port)
        self.ports: Mapping[str, list[Endpoint]] = dict(ports)
        """By server."""

    def fit(self, port: Endpoint, speaker: Lldp) -> Verdict:
        """Whether a speaker is the host of a listed port."""
        wanted = self.parts[port]
        if wanted.server != server_of(speaker):
            return Verdict.WRONG
        description = speaker.port_description.lower()
        said = {speaker.port_id.lower(), description, *description.split()} - {""}
        if not wanted.nic or wanted.nic in said:
            return Verdict.RIGHT
        siblings = self.ports[wanted.server]
        # A name of another shape, `ens3f0` beside `nic0`, is from another scheme, and says nothing.
        if _shape(wanted.nic) in map(_shape, said) or any(self.parts[each].nic in said for each in siblings):
            return Verdict.WRONG
        only_nic = len(siblings) == 1 and _shape(speaker.port_id.lower()) == "mac"
        return Verdict.RIGHT if only_nic else Verdict.UNSURE

    def judge(self, port: Endpoint, speakers: Sequence[Lldp]) -> Judgement:
        own = self.parts[port].server if port in self.parts else None
        fits: dict[Verdict, Lldp] = {}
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
        if Verdict.RIGHT in fits:
            return Judgement(Verdict.SHARED, listed[0]) if listed else Judgement(Verdict.RIGHT)
        if wrong := fits.get(Verdict.WRONG) or next(iter(listed), None):
            return Judgement(Verdict.WRONG, wrong)
        if fits:
            return Judgement(Verdict.UNSURE)
        others = sidecars + strangers
        return Judgement(Verdict.WRONG, others[0]) if others else Judgement(Verdict.UNHEARD)


def _shape(nic: str) -> str:
    return "mac" if _MAC.fullmatch(nic) else _NUMBER.sub("#", nic)
