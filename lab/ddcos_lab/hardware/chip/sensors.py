"""What a virtual box's fans, power supplies and optics read. The values are plausible, not measured."""

from math import log10
from typing import TYPE_CHECKING

from ddcos.sdk.counters import Fan, Optic, PowerSupply, Sensors

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip

_FAN_RPM = 9000
_WATTS_PER_CAGE = 12.0
_TX_DBM = 1.0
_RX_DBM = -1.5
_DARK_DBM = -40.0
_OPTIC_CELSIUS = 42.0


def read_sensors(chip: "VirtualChip") -> Sensors:
    """Those of the chip's whole box. A cage reads as its brightest lane."""
    platform, faults = chip.platform, chip.box.chips[0].faults
    fans = [index not in faults.fans for index in range(platform.fans)]
    supplies = [index not in faults.power_supplies for index in range(platform.psus)]
    watts = platform.power_watts or _WATTS_PER_CAGE * (platform.host_ports + platform.fabric_ports)
    received_dbm: dict[str, float] = {}
    for link, end in enumerate(chip.box.links):
        if end.far:
            cage, dbm = (
                platform.layout.cage(link),
                _received_dbm(end.carrier and not end.far.mute, end.cable.ber),
            )
            received_dbm[cage] = max(received_dbm.get(cage, dbm), dbm)
    for port, wire in chip.wires.items():
        cage = port.partition("/")[0]
        received_dbm[cage] = max(received_dbm.get(cage, _DARK_DBM), _received_dbm(not wire.cut, 0))
    celsius = _OPTIC_CELSIUS + 3 * fans.count(False)
    return Sensors(
        tuple(Fan(ok, _FAN_RPM * len(fans) // sum(fans) if ok else 0) for ok in fans),
        tuple(PowerSupply(ok, watts / sum(supplies) if ok else 0.0) for ok in supplies),
        {cage: Optic(f"{chip.serial}-{cage}", dbm, _TX_DBM, celsius) for cage, dbm in received_dbm.items()},
    )


def _received_dbm(lit: bool, ber: float) -> float:
    """A fibre with errors is a dim one: a decibel for each decade above 1e-15."""
    if not lit:
        return _DARK_DBM
    return round(_RX_DBM - (max(0.0, 15 + log10(ber)) if ber else 0), 1)
