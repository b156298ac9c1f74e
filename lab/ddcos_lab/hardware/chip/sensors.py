"""What a virtual box's fans, power supplies and optics read. The values are plausible, not measured."""

from functools import lru_cache
from math import log10
from typing import TYPE_CHECKING

from ddcos.sdk.counters import DARK_DBM, Fan, Optic, PowerSupply, Sensors, Temperature

if TYPE_CHECKING:
    from ddcos_lab.hardware.box import VirtualBox
    from ddcos_lab.hardware.chip.chip import VirtualChip

_FAN_RPM, _FULL_RPM = 9000, 20_000
_WATTS_PER_CAGE = 12.0
_TX_DBM = 1.0
_RX_DBM = -1.5
_OPTIC_CELSIUS = 42.0

_Lanes = dict[str, list[tuple[float, float]]]
"""By cage, the light that each lane receives and sends."""


def read_sensors(chip: "VirtualChip") -> Sensors:
    """Those of the chip's whole box."""
    platform, faults = chip.platform, chip.box.chips[0].faults
    fans = [index not in faults.fans for index in range(platform.fans)]
    supplies = [index not in faults.power_supplies for index in range(platform.psus)]
    watts = platform.power_watts or _WATTS_PER_CAGE * (platform.host_ports + platform.fabric_ports)
    celsius, box = _OPTIC_CELSIUS + 3 * fans.count(False), chip.box
    if box.fabric_optics is None or box.fabric_optics[0] != celsius:
        box.fabric_optics = celsius, _optics(chip, _fabric_lanes(box), celsius)
    speeds = [_FAN_RPM * len(fans) // sum(fans) if ok else 0 for ok in fans]
    return Sensors(
        tuple(Fan(rpm > 0, rpm, min(100.0, 100 * rpm / _FULL_RPM)) for rpm in speeds),
        tuple(PowerSupply(ok, watts / sum(supplies) if ok else 0.0) for ok in supplies),
        box.fabric_optics[1] | _optics(chip, _host_lanes(chip), celsius),
        {"outlet": Temperature(celsius)},
    )


def _fabric_lanes(box: "VirtualBox") -> _Lanes:
    lanes: _Lanes = {}
    width, lost_db = box.platform.layout.links_per_cage, box.chips[0].world.lost_db
    for first in range(0, len(box.links), width):
        ends = box.links[first : first + width]
        if any(end.far for end in ends):
            lanes[box.platform.layout.cage(first)] = [
                (
                    _received_dbm(end.cable.ber, lost_db(end.far))
                    if end.far and end.carrier and not end.far.mute
                    else DARK_DBM,
                    round(_TX_DBM - lost_db(end), 2),
                )
                for end in ends
            ]
    return lanes


def _host_lanes(chip: "VirtualChip") -> _Lanes:
    """A port of a breakout counts as one lane."""
    lanes: _Lanes = {}
    for port, wire in chip.wires.items():
        rx_dbm = DARK_DBM if wire.cut else _received_dbm(0, chip.world.lost_db(wire))
        lanes.setdefault(port.partition("/")[0], []).append((rx_dbm, _TX_DBM))
    return lanes


def _optics(chip: "VirtualChip", lanes: _Lanes, celsius: float) -> dict[str, Optic]:
    optics = {}
    for cage, levels in lanes.items():
        received, sent = _apart(tuple(levels))
        optics[cage] = Optic(f"{chip.serial}-{cage}", min(received), min(sent), celsius, received, sent)
    return optics


@lru_cache(maxsize=256)
def _apart(levels: tuple[tuple[float, float], ...]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Sound cages read alike, and share these."""
    received, sent = zip(*levels, strict=True)
    return received, sent


def _received_dbm(ber: float, faded_db: float) -> float:
    """A fibre with errors is a dim one: a decibel for each decade above 1e-15."""
    return round(_RX_DBM - faded_db - (round(max(0.0, 15 + log10(ber)), 1) if ber else 0), 2)
