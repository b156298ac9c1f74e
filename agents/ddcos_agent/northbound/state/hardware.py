"""`/ietf-hardware:hardware`: the chassis with its fans, power supplies and optics (RFC 8348)."""

from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

from ddcos.config import Selection, Tree
from ddcos.sdk.chip import Description
from ddcos.sdk.counters import Sensors
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.trees import keyed, present

_CHASSIS = "chassis"
_OUT_OF_RANGE = 10**9
"""RFC 8348's mark of overflow and underflow; a dark fibre may read as minus infinity."""


class _Unit(NamedTuple):
    kind: str
    display: str
    decimals: int


_RPM, _WATTS = _Unit("rpm", "rpm", 0), _Unit("watts", "W", 1)
_PERCENT = _Unit("other", "%", 0)
_DBM, _CELSIUS = _Unit("other", "dBm", 2), _Unit("celsius", "°C", 1)


class HardwareState:
    def __init__(self, description: Description, readings: Readings) -> None:
        self._description = description
        self._readings = readings

    async def __call__(self, wanted: Selection) -> Tree:
        """Built anew and not kept: it is large, and is asked for minutes apart."""
        sensors = await self._readings.sensors() or Sensors()
        if _only_values(wanted):
            values = ((name, _scaled(value, unit)) for name, _, value, unit in _readings(sensors))
            return {"component": {(name,): {"name": name, "sensor-data": {"value": v}} for name, v in values}}
        chassis = {
            "name": _CHASSIS,
            "class": "iana-hardware:chassis",
            "serial-num": self._description.serial,
            "model-name": self._description.platform,
        }
        readings = () if _members(wanted) == {"serial-num"} else starmap(_sensor, _readings(sensors))
        return {"component": keyed((chassis, *_parts(sensors), *readings), "name")}


def _parts(sensors: Sensors) -> Iterator[Tree]:
    for number, fan in enumerate(sensors.fans, 1):
        yield _part(f"fan{number}", "fan", fan.ok)
    for number, supply in enumerate(sensors.power_supplies, 1):
        yield _part(f"psu{number}", "power-supply", supply.ok)
    for cage, optic in sensors.optics.items():
        yield present({**_part(f"{cage}-optic", "module", True), "serial-num": optic.serial})


def _readings(sensors: Sensors) -> Iterator[tuple[str, str, float, _Unit]]:
    """Each sensor's name, its part, and what it reads."""
    for number, fan in enumerate(sensors.fans, 1):
        speed, unit = (fan.percent, _PERCENT) if fan.rpm is None else (fan.rpm, _RPM)
        if speed is not None:
            yield f"fan{number}-speed", f"fan{number}", speed, unit
    for number, supply in enumerate(sensors.power_supplies, 1):
        if supply.watts is not None:
            yield f"psu{number}-power", f"psu{number}", supply.watts, _WATTS
    for name, temperature in sensors.temperatures.items():
        yield f"{name}-temperature", _CHASSIS, temperature.celsius, _CELSIUS
    for cage, optic in sensors.optics.items():
        part = f"{cage}-optic"
        yield f"{part}-rx-power", part, optic.rx_dbm, _DBM
        yield f"{part}-tx-power", part, optic.tx_dbm, _DBM
        yield f"{part}-temperature", part, optic.celsius, _CELSIUS


def _members(wanted: Selection) -> set[str] | None:
    """Those that are asked of every component, if only some are."""
    each = wanted.child("component").every_entry
    return None if each is None or each.all else set(each.members)


def _only_values(wanted: Selection) -> bool:
    """As collectors sample."""
    each = wanted.child("component").every_entry
    if each is None or _members(wanted) != {"sensor-data"}:
        return False
    data = each.child("sensor-data")
    return not data.all and data.members.keys() == {"value"}


def _scaled(value: float, unit: _Unit) -> int:
    scaled: int = round(max(-_OUT_OF_RANGE, min(value * 10**unit.decimals, _OUT_OF_RANGE)))
    return scaled


def _part(name: str, kind: str, ok: bool) -> Tree:
    return {
        "name": name,
        "class": f"iana-hardware:{kind}",
        "parent": _CHASSIS,
        "is-fru": True,
        "state": {"oper-state": "enabled" if ok else "disabled"},
    }


def _sensor(name: str, parent: str, value: float, unit: _Unit) -> Tree:
    data = {
        "value": _scaled(value, unit),
        "value-type": unit.kind,
        "value-scale": "units",
        "value-precision": unit.decimals,
        "oper-status": "ok",
        "units-display": unit.display,
    }
    return {"name": name, "class": "iana-hardware:sensor", "parent": parent, "sensor-data": data}
