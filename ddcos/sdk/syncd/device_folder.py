"""Reads a SONiC device folder, such as `device/nokia/x86_64-nokia_ixr7250e_36x400g-r0`.

It holds a folder for each port layout (a SKU), which on a box with several chips holds one for each chip.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ddcos.base.errors import BadInput
from ddcos.base.text import SPREADSHEET, to_text
from ddcos.base.wording import quoted, suggest

MAX_BYTES = 4 * 2**20
_PORTS, _FABRIC = "port_config.ini", "fabric_port_config.ini"
_ROLES = ("Ext", "Int", "Inb", "Rec", "Dpc")
_CPU = re.compile(r"^ucode_port_0(?:\.\w+)?\s*=\s*CPU\.0:core_([0-9]{1,2})\.([0-9]{1,4})", re.MULTILINE)
_NUMBERS = re.compile(r"[0-9]{1,6}(,[0-9]{1,6})*")


class SonicPort(NamedTuple):
    name: str
    lanes: tuple[int, ...]
    role: str
    """`Ext` for the front panel; `Inb` and `Rec` are recycle ports."""
    optic: int
    speed_gbps: int
    core: int
    core_port: int
    fec: str | None


class SonicChip(NamedTuple):
    fabric_lanes: list[int]
    ports: list[SonicPort]
    cpu: tuple[int, int]
    """Its core, and its port there."""
    switch_index: int
    hardware_info: str


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        advice = "copy the folder with `cp -rL`" if path.is_symlink() else "give a whole device folder"
        raise BadInput(f"cannot read {path}: {error.strerror}; {advice}") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB; give SONiC's own file")
    return "\n".join(to_text(data, path, SPREADSHEET).rstrip("\x1a").splitlines()) if data.strip() else ""


def _there(path: Path) -> bool:
    return path.is_file() or path.is_symlink()


def _json(path: Path) -> Any:
    try:
        return json.loads(_text(path))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not JSON ({error}); correct it") from None


class _Row(NamedTuple):
    place: str
    cells: dict[str, str]

    def numbers(self, column: str) -> tuple[int, ...]:
        text = self.cells.get(column)
        if text is None:
            raise BadInput(
                f"{self.place}: this port has no {column}; give the folder of a box with VOQ chips"
            )
        if not _NUMBERS.fullmatch(text):
            raise BadInput(f"{self.place}: {column} is {quoted(text)}; write whole numbers")
        return tuple(map(int, text.split(",")))


def _rows(path: Path) -> Iterator[_Row]:
    """A comment that begins with `name` gives the columns."""
    columns = ["name", "lanes", "alias", "index"]
    for number, line in enumerate(_text(path).split("\n"), 1):
        words = line.lstrip().lstrip("#").split()
        if line.lstrip().startswith("#"):
            columns = words if words[:1] == ["name"] else columns
        elif words:
            yield _Row(f"{path}:{number}", dict(zip(columns, words, strict=False)))


def _port(row: _Row) -> SonicPort:
    optic, speed, core, core_port = (
        row.numbers(each)[0] for each in ("index", "speed", "core_id", "core_port_id")
    )
    cells = row.cells
    if (role := cells.get("role", "Ext").capitalize()) not in _ROLES:
        raise BadInput(f"{row.place}: role is {quoted(cells['role'])}; write one of {', '.join(_ROLES)}")
    if role == "Ext" and speed < 1000:
        raise BadInput(f"{row.place}: speed is {speed}; write it in Mb/s, such as 800000")
    return SonicPort(
        cells["name"],
        row.numbers("lanes"),
        role,
        optic,
        speed // 1000,
        core,
        core_port,
        cells.get("fec"),
    )


def _is_sku(folder: Path) -> bool:
    return any(_there(folder / part / name) for part in ("", "0") for name in (_PORTS, _FABRIC))


@dataclass(frozen=True)
class DeviceFolder:
    device: Path
    sku: Path

    @classmethod
    def find(cls, folder: Path, sku: str | None) -> "DeviceFolder":
        """Takes the device's folder, or one SKU's."""
        try:
            skus = {
                each.name: each
                for each in sorted(folder.iterdir())
                if not each.name.isdecimal() and _is_sku(each)
            }
        except OSError as error:
            raise BadInput(f"cannot list {folder}: {error.strerror}; give a SONiC device folder") from None
        if not skus and _is_sku(folder) and sku is None:
            return cls(folder.absolute().parent, folder.absolute())
        if not skus:
            raise BadInput(f"no folder in {folder} has a {_PORTS} or a {_FABRIC}; give a SONiC device folder")
        if sku is None and _there(folder / "default_sku"):
            sku = next(iter(_text(folder / "default_sku").split()), None)
        if sku is None and len(skus) > 1:
            raise BadInput(f"{folder} has several port layouts; give --sku with one of {', '.join(skus)}")
        if (sku := sku or next(iter(skus))) not in skus:
            raise BadInput(f"{folder} has no port layout {quoted(sku)}; {suggest(sku, skus)}")
        return cls(folder, skus[sku])

    @property
    def chip_count(self) -> int:
        return next(n for n in range(1, 1000) if not (self.sku / str(n)).is_dir())

    def _nearest(self, index: int, name: str) -> Path | None:
        return next(
            filter(_there, (each / name for each in (self.sku / str(index), self.sku, self.device))), None
        )

    def chip(self, index: int) -> SonicChip:
        """From 0, as SONiC counts."""
        fabric, ports = self._nearest(index, _FABRIC), self._nearest(index, _PORTS)
        lanes = [lane for row in (_rows(fabric) if fabric else ()) for lane in row.numbers("lanes")]
        if not lanes:
            reason = f"{self.sku} lists no lanes in a {_FABRIC}, so it shows no way into a cell fabric"
            raise BadInput(f"{reason}; add that file, or give another folder")
        listed = list(map(_port, _rows(ports))) if ports else []
        if ports and not listed:
            raise BadInput(f"{ports} lists no ports; copy it again, or remove it if this is a fabric box")
        return SonicChip(lanes, listed, self._cpu(ports), *self._context(index))

    def _cpu(self, ports: Path | None) -> tuple[int, int]:
        for path in sorted(ports.parent.glob("*.bcm")) if ports else ():
            if match := _CPU.search(_text(path)):
                return int(match[1]), int(match[2])
        return 0, 0

    def _context(self, index: int) -> tuple[int, str]:
        """The chip's index and address for syncd. Its context may list every chip of the box."""
        conf, context = self._nearest(index, "asic.conf"), self._nearest(index, "context_config.json")
        match = re.search(rf"^DEV_ID_ASIC_{index}=(\S+)", _text(conf), re.MULTILINE) if conf else None
        if context is None:
            return 0, ""
        try:
            switches = [
                (int(each["index"]), str(each["hwinfo"]))
                for each in _json(context)["CONTEXTS"][0]["switches"]
            ]
        except (LookupError, TypeError, ValueError):
            raise BadInput(f"{context} lists no switches with an index and a hwinfo; correct it") from None
        own = [each for each in switches if (each[1] == match[1] if match else each[0] == index)]
        if not own and len(switches) != 1:
            raise BadInput(
                f"{context} does not say which switch is chip {index + 1}; correct it or asic.conf"
            )
        return (own or switches)[0]

    def parts(self) -> dict[str, int]:
        """How many `fans` and `psus` the box has, if the folder says."""
        if path := self._nearest(0, "platform.json"):
            with suppress(LookupError, TypeError, AttributeError):
                chassis = _json(path)["chassis"]
                in_drawers = sum(len(each.get("fans", ())) for each in chassis.get("fan_drawers", ()))
                return {
                    "fans": len(chassis.get("fans", ())) or in_drawers,
                    "psus": len(chassis.get("psus", ())),
                }
        return {}
