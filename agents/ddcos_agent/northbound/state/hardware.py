"""`/ietf-hardware:hardware`: the chassis with its fans, power supplies and optics (RFC 8348)."""

from collections.abc import Iterator

from ddcos.config import Tree, Wanted
from ddcos.sdk.chip import Description
from ddcos.sdk.counters import Sensors
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.trees import keyed, present

_CHASSIS = "chassis"
_OUT_OF_RANGE = 10**9
"""RFC 8348's mark of overflow and underflow; a dark fibre may read as minus infinity."""


class HardwareState:
    def __init__(self, description: Description, readings: Readings) -> None:
        self._description = description
        self._readings = readings

    async def __call__(self, wanted: Wanted) -> Tree:
        """Built anew and not kept: it is large, and is asked for minutes apart."""
        sensors = await self._readings.sensors() or Sensors()
        chassis = {
            "name": _CHASSIS,
            "class": "iana-hardware:chassis",
            "serial-num": self._description.serial,
            "model-name": self._description.platform,
        }
        return {"component": keyed((chassis, *_parts(sensors)), "name")}


def _parts(sensors: Sensors) -> Iterator[Tree]:
    for number, fan in enumerate(sensors.fans, 1):
        yield _part(f"fan{number}", "fan", fan.ok)
        yield _sensor(f"fan{number}", "speed", fan.rpm, "rpm", "rpm", 0)
    for number, supply in enumerate(sensors.power_supplies, 1):
        yield _part(f"psu{number}", "power-supply", supply.ok)
        yield _sensor(f"psu{number}", "power", supply.watts, "watts", "W", 1)
    for cage, optic in sensors.optics.items():
        name = f"{cage}-optic"
        yield present({**_part(name, "module", True), "serial-num": optic.serial})
        yield _sensor(name, "rx-power", optic.rx_dbm, "other", "dBm", 2)
        yield _sensor(name, "tx-power", optic.tx_dbm, "other", "dBm", 2)
        yield _sensor(name, "temperature", optic.celsius, "celsius", "°C", 1)


def _part(name: str, kind: str, ok: bool) -> Tree:
    return {
        "name": name,
        "class": f"iana-hardware:{kind}",
        "parent": _CHASSIS,
        "is-fru": True,
        "state": {"oper-state": "enabled" if ok else "disabled"},
    }


def _sensor(parent: str, quantity: str, value: float, kind: str, units: str, decimals: int) -> Tree:
    data = {
        "value": round(max(-_OUT_OF_RANGE, min(value * 10**decimals, _OUT_OF_RANGE))),
        "value-type": kind,
        "value-scale": "units",
        "value-precision": decimals,
        "oper-status": "ok",
        "units-display": units,
    }
    name = f"{parent}-{quantity}"
    return {"name": name, "class": "iana-hardware:sensor", "parent": parent, "sensor-data": data}
