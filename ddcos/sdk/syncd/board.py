"""The board file: what syncd cannot tell about a box."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted
from ddcos.documents.problems import KeyPath, Malformed
from ddcos.documents.reader import ParsedDocument
from ddcos.documents.structs import to_struct
from ddcos.platform.catalogue import find_platform
from ddcos.platform.ids import Role, Slot
from ddcos.platform.model import Platform
from ddcos.platform.port_names import fabric_port_name, host_lane
from ddcos.sdk.syncd import sai

DEFAULT_BOARD = "/etc/ddcos/board.yaml"
SERIAL_FILE = Path("/sys/class/dmi/id/product_serial")
_MOST_CHANNELS = 4

_Index = Annotated[int, Meta(ge=0, le=65535)]
_ByLink = tuple[_Index | tuple[_Index, ...], ...]


def _each_link(numbers: _ByLink) -> list[tuple[int, ...]]:
    return [each if isinstance(each, tuple) else (each,) for each in numbers]


class _Keys(msgspec.Struct, frozen=True, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    pass


class BoardPort(_Keys, frozen=True):
    """A port as the vendor's configuration file numbers it."""

    core: _Index
    core_port: _Index
    speed_gbps: Annotated[int, Meta(ge=1, le=9999)]
    lanes: tuple[_Index, ...] = ()
    fec: Literal["rs", "fc", "none"] = "rs"


class BoardFile(_Keys, frozen=True, kw_only=True):
    platform: str
    sai_version: str
    fabric_lanes: _ByLink
    """The lanes of each link. The chip may have one port for them all, or one for each."""
    serial: str = ""
    switch_index: Annotated[int, Meta(ge=0, le=255)] = 0
    hardware_info: Annotated[str, Meta(pattern="^[ -~]{0,64}$")] = ""
    peer_port_indexes: dict[Role, _ByLink] = {}
    cpu: BoardPort | None = None
    recycle: BoardPort | None = None
    ports: dict[str, BoardPort] = {}
    other_ncps: dict[str, dict[str, BoardPort]] = {}
    """The ports of NCPs that differ from this one."""
    system_ports: Literal["boot", "added"] = "boot"
    reserved_ncps: _Index | None = None
    """In each pod; by default every slot of the id plan."""


@dataclass(frozen=True)
class Board:
    file: BoardFile
    path: str
    platform: Platform
    serial: str

    @property
    def is_ncp(self) -> bool:
        return self.platform.kind == "ncp"

    @cached_property
    def link_lanes(self) -> list[tuple[int, ...]]:
        return _each_link(self.file.fabric_lanes)

    @cached_property
    def peer_links(self) -> dict[Role, dict[int, int]]:
        """For each role that numbers its ports in its own way, the link of each port index."""
        return {
            role: {index: link for link, indexes in enumerate(_each_link(listed)) for index in indexes}
            for role, listed in self.file.peer_port_indexes.items()
        }

    def link_name(self, link: int) -> str:
        return fabric_port_name(link)

    def ports_of(self, ncp: str) -> dict[str, BoardPort]:
        return self.file.other_ncps.get(ncp, self.file.ports)


def load_board(path: str) -> Board:
    if path == DEFAULT_BOARD and not Path(path).exists():
        raise BadInput(f"there is no board file {path}; write one (see docs/porting.md), or add ?board=FILE")
    document = ParsedDocument.read(Path(path))
    with document.locating():
        file = _convert(document.value)
        try:
            platform = find_platform(file.platform)
        except Malformed as problem:
            problem.path = problem.path if problem.file else ("platform",)
            raise
        _check_lanes(file, platform)
        if platform.kind == "ncp":
            _check_ncp(file, platform)
        _check_version(file.sai_version)
        return Board(file, path, platform, file.serial or _serial())


def _convert(value: object) -> BoardFile:
    try:
        return to_struct(value, BoardFile, "docs/porting.md lists a board's keys")
    except Malformed as problem:
        # msgspec does not say which entry of a mapping is wrong.
        if isinstance(value, dict) and problem.path == ("ports",) and isinstance(value["ports"], dict):
            problem.path += tuple(name for name, port in value["ports"].items() if not _is_port(port))[:1]
        raise


def _is_port(value: object) -> bool:
    try:
        return bool(msgspec.convert(value, BoardPort, strict=False))
    except msgspec.ValidationError:
        return False


def _check_version(text: str) -> None:
    match = re.fullmatch(r"v?([0-9]{1,3})\.([0-9]{1,3})(\.[0-9]+)*", text)
    if not match:
        raise Malformed("write the release that syncd was built with, such as 1.17.5", ("sai-version",))
    if (int(match[1]), int(match[2])) < sai.REQUIRED:
        reason = (
            f"the agent's requests would stop a syncd with SAI {text}; "
            f"use one with SAI 1.{sai.REQUIRED[1]} or later, from SONiC 202505 on"
        )
        raise Malformed(reason, ("sai-version",))


def _serial() -> str:
    try:
        serial = SERIAL_FILE.read_text(errors="replace").strip()
    except OSError:
        serial = ""
    if not serial:
        raise Malformed(f"{SERIAL_FILE} gives no serial number; add the key serial")
    return serial


def _check_lanes(file: BoardFile, platform: Platform) -> None:
    links = _each_link(file.fabric_lanes)
    lanes = [lane for each in links for lane in each]
    if len(links) != platform.fabric_ports or () in links or len(lanes) != len(set(lanes)):
        reason = (
            f"list different lanes for each of the {platform.fabric_ports} fabric links of {platform.name}"
        )
        raise Malformed(reason, ("fabric-lanes",))
    used: set[int] = set()
    for name, port in file.ports.items():
        if not port.lanes or used & set(port.lanes):
            raise Malformed("give this port lanes that no other port has", ("ports", name))
        used |= set(port.lanes)


def _check_ncp(file: BoardFile, platform: Platform) -> None:
    if not (file.cpu and file.recycle and file.recycle.lanes and file.ports):
        raise Malformed("an NCP's board needs cpu, ports, and recycle with its lanes; see docs/porting.md")
    for ncp in file.other_ncps:
        if (slot := Slot.parse(ncp)) is None or slot.role is not Role.NCP:
            raise Malformed(f"{quoted(ncp)} is not an NCP; write a name such as ncp-1-2", ("other-ncps", ncp))
    sections: dict[KeyPath, dict[str, BoardPort]] = {("ports",): file.ports}
    sections.update({("other-ncps", ncp): ports for ncp, ports in file.other_ncps.items()})
    for section, ports in sections.items():
        taken: Counter[object] = Counter()
        for name, port in ports.items():
            place = host_lane(name)
            if place is None or place[0] > platform.host_ports or place[1] > _MOST_CHANNELS:
                reason = f"name a port from eth1 to eth{platform.host_ports}, or a channel such as eth1/2"
                raise Malformed(reason, (*section, name))
            if port.core >= platform.switch_ids:
                raise Malformed(f"give a core below {platform.switch_ids}", (*section, name))
            claims = [place, ("core", port.core, port.core_port)]
            taken.update(claims)
            if any(taken[claim] > 1 for claim in claims):
                raise Malformed("another port has this channel or core-port; correct one", (*section, name))
