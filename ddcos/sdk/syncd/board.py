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
from ddcos.base.wording import counted, quoted
from ddcos.documents.problems import KeyPath, Malformed
from ddcos.documents.reader import ParsedDocument
from ddcos.documents.structs import to_struct
from ddcos.platform.catalogue import find_platform
from ddcos.platform.ids import Role, Slot
from ddcos.platform.model import Platform
from ddcos.platform.port_names import CAGE_LANES, host_lane
from ddcos.sdk.syncd import sai

DEFAULT_BOARD = "/etc/ddcos/board.yaml"
SERIAL_FILE = Path("/sys/class/dmi/id/product_serial")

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


class BoardChip(_Keys, frozen=True, kw_only=True):
    fabric_lanes: _ByLink = ()
    """The lanes of each link. The chip may have one port for them all, or one for each."""
    switch_index: Annotated[int, Meta(ge=0, le=255)] = 0
    hardware_info: Annotated[str, Meta(pattern="^[ -~]{0,64}$")] = ""


class BoardFile(BoardChip, frozen=True, kw_only=True):
    platform: str
    sai_version: str
    serial: str = ""
    chips: tuple[BoardChip, ...] = ()
    """Where a box has several. Otherwise the file itself has the one chip's keys."""
    optics: dict[str, _Index] = {}
    """Each cage's index in `sonic_platform`."""
    sonic_ports: dict[str, Annotated[str, Meta(pattern="^[A-Za-z0-9./_-]{1,64}$")]] = {}
    """What xcvrd calls each port."""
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
    chip: int
    """The one that this session has, from 1."""

    @property
    def own(self) -> BoardChip:
        return (self.file.chips or [self.file])[self.chip - 1]

    @property
    def is_ncp(self) -> bool:
        return self.platform.kind == "ncp"

    @cached_property
    def link_lanes(self) -> list[tuple[int, ...]]:
        return _each_link(self.own.fabric_lanes)

    @cached_property
    def peer_links(self) -> dict[Role, dict[int, int]]:
        """For each role that numbers its ports in its own way, the link of each port index."""
        return {
            role: {index: link for link, indexes in enumerate(_each_link(listed)) for index in indexes}
            for role, listed in self.file.peer_port_indexes.items()
        }

    def link_name(self, link: int) -> str:
        return self.platform.layout.chip_link_name(self.chip, link)

    def ports_of(self, ncp: str) -> dict[str, BoardPort]:
        return self.file.other_ncps.get(ncp, self.file.ports)


def load_board(path: str, chip: int = 1) -> Board:
    if path == DEFAULT_BOARD and not Path(path).exists():
        raise BadInput(
            f"there is no board file {path}; make one with `ddcos board import`, or add ?board=FILE"
        )
    document = ParsedDocument.read(Path(path))
    with document.locating():
        file = parse_board(document.value)
        try:
            platform = find_platform(file.platform)
        except Malformed as problem:
            problem.path = problem.path if problem.file else ("platform",)
            raise
        check_board(file, platform)
        if chip > platform.chips:
            reason = f"{platform.name} has {counted(platform.chips, 'chip')}; correct chip={chip} in the URL"
            raise Malformed(reason, ("platform",))
        return Board(file, path, platform, file.serial or _serial(), chip)


def check_board(file: BoardFile, platform: Platform) -> None:
    _check_version(file.sai_version)
    _check_lanes(file, platform)
    _check_cages(file, platform)
    if platform.kind == "ncp":
        _check_ncp(file, platform)


def parse_board(value: object) -> BoardFile:
    try:
        return to_struct(value, BoardFile, "docs/reference/platforms.md lists a board's keys")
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
    if len(file.chips or [file]) != platform.chips:
        reason = f"{platform.name} has {counted(platform.chips, 'chip')}; list each under chips"
        raise Malformed(reason, ("chips",))
    if file.chips and (file.fabric_lanes or file.switch_index or file.hardware_info):
        raise Malformed(
            "give fabric-lanes, switch-index and hardware-info for each chip, not beside them", ("chips",)
        )
    for n, chip in enumerate(file.chips or [file]):
        links = _each_link(chip.fabric_lanes)
        lanes = [lane for each in links for lane in each]
        if len(links) != platform.chip_links or () in links or len(lanes) != len(set(lanes)):
            reason = f"list different lanes for each of the chip's {platform.chip_links} fabric links"
            raise Malformed(reason, (*(("chips", n) if file.chips else ()), "fabric-lanes"))
    used: set[int] = set()
    for name, port in file.ports.items():
        if not port.lanes or used & set(port.lanes):
            raise Malformed("give this port lanes that no other port has", ("ports", name))
        used |= set(port.lanes)


def _check_cages(file: BoardFile, platform: Platform) -> None:
    counts = {"eth": platform.host_ports, "fab": platform.fabric_ports}
    cages = {f"{kind}{n}" for kind, count in counts.items() for n in range(1, count + 1)}
    for cage in file.optics:
        if cage not in cages:
            raise Malformed(f"{platform.name} has no such cage; name one such as fab1", ("optics", cage))
    for port in file.sonic_ports:
        if port not in file.ports and not platform.links(port):
            raise Malformed("name one of ports, or a fabric port such as fab1", ("sonic-ports", port))
    for key, given in (("optics", file.optics), ("sonic-ports", file.sonic_ports)):
        first: dict[object, str] = {}
        for name, value in given.items():
            if first.setdefault(value, name) != name:
                raise Malformed(f"{first[value]} has {value} too; correct one", (key, name))


def _check_ncp(file: BoardFile, platform: Platform) -> None:
    if not (file.cpu and file.recycle and file.recycle.lanes and file.ports):
        raise Malformed(
            "an NCP's board needs cpu, ports, and recycle with its lanes; see docs/reference/platforms.md"
        )
    for ncp in file.other_ncps:
        if (slot := Slot.parse(ncp)) is None or slot.role is not Role.NCP:
            raise Malformed(f"{quoted(ncp)} is not an NCP; write a name such as ncp-1-2", ("other-ncps", ncp))
    sections: dict[KeyPath, dict[str, BoardPort]] = {("ports",): file.ports}
    sections.update({("other-ncps", ncp): ports for ncp, ports in file.other_ncps.items()})
    for section, ports in sections.items():
        taken: Counter[object] = Counter()
        for name, port in ports.items():
            place = host_lane(name)
            if place is None or place[0] > platform.host_ports or place[1] > CAGE_LANES:
                reason = f"name a port from eth1 to eth{platform.host_ports}, or a channel such as eth1/2"
                raise Malformed(reason, (*section, name))
            if port.core >= platform.switch_ids:
                raise Malformed(f"give a core below {platform.switch_ids}", (*section, name))
            claims = [place, ("core", port.core, port.core_port)]
            taken.update(claims)
            if any(taken[claim] > 1 for claim in claims):
                raise Malformed("another port has this channel or core-port; correct one", (*section, name))
