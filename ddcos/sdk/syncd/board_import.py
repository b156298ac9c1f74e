"""Makes a board file from a SONiC device folder, with a platform file if no known platform fits the box."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec.structs import replace

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, natural
from ddcos.documents.problems import Malformed
from ddcos.platform.catalogue import builtin_platforms, find_platform, parse_platform, user_platforms
from ddcos.platform.model import Platform, PortMode
from ddcos.sdk.syncd import sai
from ddcos.sdk.syncd.board import check_board, parse_board
from ddcos.sdk.syncd.device_folder import DeviceFolder, SonicChip, SonicPort

_MODELS = {True: "ncp-18x400g", False: "ncf-96x200g"}
"""By whether a box has host ports, the platform that lends a new one its chip's limits."""


class ImportedBoard(NamedTuple):
    board: dict[str, Any]
    platform: dict[str, Any] | None
    """One that had to be made."""
    warnings: list[str]


def import_board(
    folder: DeviceFolder, platform_name: str | None, chip: int | None, serial: str | None
) -> ImportedBoard:
    count, warnings = folder.chip_count, []
    if chip is not None and not 1 <= chip <= count:
        raise BadInput(f"{folder.sku.name} has {counted(count, 'chip')}; give --chip from 1 to {count}")
    first = folder.chip((chip or 1) - 1)
    whole_box = count if chip is None else 1
    made = None
    if platform_name:
        platform = find_platform(platform_name)
        if misfit := _misfit(platform, first, whole_box):
            raise BadInput(f"{folder.sku.name} is no {platform.name}: {misfit}; leave --platform out")
    else:
        known = sorted(
            (builtin_platforms() | user_platforms()).values(), key=lambda each: (-each.chips, -_lanes(each))
        )
        fitting = next((each for each in known if not _misfit(each, first, whole_box)), None)
        platform = fitting or _new_platform(folder, first)
        made = None if fitting else msgspec.to_builtins(platform)
    chips = [first, *map(folder.chip, range(1, platform.chips))]
    if chip is None and count > len(chips):
        warnings.append(
            f"this is chip 1 of {count}; each is a box, so import each with its own --chip and --serial"
        )
    if spare := len(first.fabric_lanes) - _lanes(platform):
        warnings.append(
            f"the platform has no use for the last {counted(spare, 'fabric lane')}, which stay isolated"
        )
    warnings.append("the folder does not say which fabric lanes share a cable, so they are taken in order")
    optics = [ports[0].optic for ports in _cages(first)]
    if gap := next((n for n, optic in enumerate(optics) if optic != optics[0] + n), None):
        warnings.append(
            f"no port has index {optics[0] + gap}, so eth{gap + 1} is the cage of index {optics[gap]};"
            " check the names against the front panel"
        )
    if any(folder.sku.glob("**/gearbox_config.json")):
        warnings.append("this box has gearboxes, which ddcos does not program")
    board: dict[str, Any] = {"platform": platform.name, "sai-version": ".".join(map(str, sai.REQUIRED))}
    board |= {"serial": serial} if serial else {}
    each_chip = [_chip(platform, each) for each in chips]
    board |= {"chips": each_chip} if chips[1:] else each_chip[0]
    board |= _host_side(folder, first) if platform.kind == "ncp" else {}
    try:
        check_board(parse_board(board), platform)
    except Malformed as problem:
        raise BadInput(f"{folder.sku} makes no sound board file: {problem}") from None
    return ImportedBoard(board, made, warnings)


def _lanes_a_link(platform: Platform) -> int:
    """An 800G cage's link is one lane. Older links bind lanes of 50G."""
    return 1 if len(platform.fabric_lanes) > 1 else max(1, platform.fabric_speed_gbps // 50)


def _lanes(platform: Platform) -> int:
    return platform.chip_links * _lanes_a_link(platform)


def _cages(chip: SonicChip) -> list[list[SonicPort]]:
    cages: dict[int, list[SonicPort]] = {}
    for port in sorted(chip.ports, key=lambda port: natural(port.name)):
        if port.role == "Ext":
            cages.setdefault(port.optic, []).append(port)
    return [cages[optic] for optic in sorted(cages)]


def _modes(chip: SonicChip) -> list[PortMode]:
    return list(
        dict.fromkeys(PortMode(len(ports), port.speed_gbps) for ports in _cages(chip) for port in ports)
    )


def _cores(chip: SonicChip) -> int:
    return 1 + max((port.core for port in chip.ports), default=0)


def _misfit(platform: Platform, chip: SonicChip, chips: int) -> str | None:
    if platform.host_ports != len(_cages(chip)):
        return f"a chip has {counted(len(_cages(chip)), 'host cage')}, not {platform.host_ports}"
    if platform.chips not in (1, chips):
        return f"it has {counted(chips, 'chip')}, not {platform.chips}"
    if _lanes(platform) > len(chip.fabric_lanes):
        return f"a chip has {counted(len(chip.fabric_lanes), 'fabric lane')}, not {_lanes(platform)}"
    if mode := next((mode for mode in _modes(chip) if mode not in platform.modes), None):
        return f"it has ports of {mode}"
    if chip.ports and platform.switch_ids != _cores(chip):
        return f"a chip has {counted(_cores(chip), 'core')}, not {platform.switch_ids}"
    return None


def _new_platform(folder: DeviceFolder, chip: SonicChip) -> Platform:
    cages, modes = _cages(chip), _modes(chip)
    model = builtin_platforms()[_MODELS[bool(cages)]]
    figures: dict[str, Any] = {
        "name": re.sub("[^a-z0-9]+", "-", f"{model.kind}-{folder.sku.name.lower()}")[:64],
        "fabric-ports": len(chip.fabric_lanes) // _lanes_a_link(model),
        **folder.parts(),
    }
    if cages:
        widest = max(modes)
        plain = next(
            (mode for mode in modes if mode.channels == 1), PortMode(1, widest.channels * widest.speed_gbps)
        )
        listed = [str(mode) for mode in dict.fromkeys([plain, *modes])]
        figures |= {
            "host-ports": len(cages),
            "host-modes": listed,
            "planned-mode": str(widest),
            "switch-ids": _cores(chip),
        }
    try:
        return parse_platform(msgspec.to_builtins(replace(model, power_watts=None)) | figures)
    except Malformed as problem:
        raise BadInput(f"{folder.sku} makes no sound platform: {problem}") from None


def _chip(platform: Platform, chip: SonicChip) -> dict[str, Any]:
    width, lanes = _lanes_a_link(platform), chip.fabric_lanes[: _lanes(platform)]
    links: Sequence[object] = (
        lanes if width == 1 else [lanes[n : n + width] for n in range(0, len(lanes), width)]
    )
    address = {"hardware-info": chip.hardware_info} if chip.hardware_info else {}
    return {"switch-index": chip.switch_index, **address, "fabric-lanes": links}


def _port(port: SonicPort) -> dict[str, Any]:
    fec = port.fec or ("rs" if port.speed_gbps >= 50 else "none")
    numbers = {
        "lanes": list(port.lanes),
        "core": port.core,
        "core-port": port.core_port,
        "speed-gbps": port.speed_gbps,
    }
    return numbers | ({"fec": fec} if port.role == "Ext" and fec != "rs" else {})


def _host_side(folder: DeviceFolder, chip: SonicChip) -> dict[str, Any]:
    recycle = next((port for role in ("Inb", "Rec") for port in chip.ports if port.role == role), None)
    if recycle is None:
        raise BadInput(f"{folder.sku} has no port of role Inb or Rec, which agents talk through; add one")
    named = {
        f"eth{cage}" + (f"/{channel}" if ports[1:] else ""): port
        for cage, ports in enumerate(_cages(chip), 1)
        for channel, port in enumerate(ports, 1)
    }
    return {
        "cpu": {"core": chip.cpu[0], "core-port": chip.cpu[1], "speed-gbps": 10},
        "recycle": _port(recycle),
        "ports": {name: _port(port) for name, port in named.items()},
        "optics": {name.partition("/")[0]: port.optic for name, port in named.items()},
        "sonic-ports": {name: port.name for name, port in named.items()},
    }


class _Dumper(yaml.SafeDumper):
    """A port, or the lanes of a link, on each line."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, True if "core" in mapping else flow_style)

    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(
            tag, sequence, not any(isinstance(each, dict | list) for each in sequence)
        )


def as_yaml(document: dict[str, Any], comments: Sequence[str]) -> str:
    heading = "".join(f"# {' '.join(each.split())}\n" for each in comments)
    return heading + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=110)
