"""Fans, supplies, temperatures and optics, through the `sonic_platform` package that a box's vendor supplies.

Its calls wait on I²C and are not known to be thread-safe, so one thread makes them all, and keeps the last
readings. Any call may be unimplemented, and a value may be None or "N/A".
"""

import asyncio
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from time import monotonic
from typing import Any

from msgspec.structs import replace

from ddcos.platform.port_names import CAGE_LANES
from ddcos.sdk.counters import DARK_DBM, Fan, Optic, PowerSupply, Sensors, Temperature

PACKAGE = "sonic_platform"
STALE_S = 120.0
"""Readings that the package has not renewed for so long are dropped."""

_OPTICS_S = 1.0
"""Of each round, so that a box full of slow optics does not keep a failed fan waiting."""
_FIRST_WAIT_S = 2.0
_ELECTRICAL_LANES = {"QSFP-DD": 8, "OSFP-8X": 8, "QSFP+C": 4}


def installed() -> bool:
    return find_spec(PACKAGE) is not None


def open_chassis() -> Any:
    return import_module(f"{PACKAGE}.platform").Platform().get_chassis()


class BoxSensors:
    def __init__(self, optics: Mapping[str, int], interval_s: float) -> None:
        """`optics` gives each cage's index in the package. Nothing is read until somebody asks."""
        self._optics = optics
        self._interval_s = interval_s
        self._sensors = Sensors()
        self._read_s = math.inf
        self._error: str | None = None
        self._tried, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="sensors", daemon=True)

    @property
    def trouble(self) -> str | None:
        """Why there are no readings."""
        stuck = monotonic() - self._read_s > STALE_S
        return self._error or (f"{PACKAGE} has not answered for {STALE_S:g} s" if stuck else None)

    async def read(self) -> Sensors:
        if self._read_s == math.inf:
            self._read_s = monotonic()
            self._thread.start()
            await asyncio.to_thread(self._tried.wait, _FIRST_WAIT_S)
        return Sensors() if self.trouble else self._sensors

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        chassis, cages = None, itertools.cycle(self._optics)
        while not self._closed.is_set():
            try:
                chassis = chassis or open_chassis()
                self._sensors = replace(read_parts(chassis), optics=self._sensors.optics)
                self._sensors = replace(self._sensors, optics=self._renew(chassis, cages))
                self._error = None
            except (Exception, SystemExit) as error:
                self._error = f"{PACKAGE} failed ({error!r})"
            self._read_s = monotonic()
            self._tried.set()
            self._closed.wait(self._interval_s)

    def _renew(self, chassis: Any, cages: Iterable[str]) -> dict[str, Optic]:
        optics, until_s = dict(self._sensors.optics), monotonic() + _OPTICS_S
        for cage in itertools.islice(cages, len(self._optics)):
            if optic := read_optic(_ask(chassis, "get_sfp", self._optics[cage])):
                optics[cage] = optic
            else:
                optics.pop(cage, None)
            if monotonic() > until_s:
                break
        return {cage: optics[cage] for cage in self._optics if cage in optics}


def _ask(part: Any, call: str, *arguments: int, failing: Any = None) -> Any:
    """None if the package lacks the call. One part that cannot be read must not hide the others."""
    try:
        return getattr(part, call)(*arguments) if hasattr(part, call) else None
    except NotImplementedError:
        return None
    except Exception:
        return failing


def _number(value: object) -> float | None:
    try:
        number = float(str(value).removesuffix("dBm").removesuffix("C"))
    except ValueError:
        return None
    return None if math.isnan(number) or number == math.inf else max(number, -1e6)


def _judged(parts: Iterable[Any], *calls: str) -> list[tuple[Any, bool]]:
    """A part that is absent, or cannot be read, has failed. One of which nothing is known is left out."""
    judged = []
    for part in parts:
        verdicts = [each for call in calls if (each := _ask(part, call, failing=False)) is not None]
        present = _ask(part, "get_presence", failing=False)
        if verdicts or present is False:
            judged.append((part, present is not False and bool(verdicts[0])))
    return judged


def read_parts(chassis: Any) -> Sensors:
    def listed(holder: Any, call: str) -> list[Any]:
        ask: Callable[[], Any] = getattr(holder, call, list)
        try:
            return list(ask() or ())
        except NotImplementedError:
            return []

    drawers = listed(chassis, "get_all_fan_drawers")
    fans = listed(chassis, "get_all_fans") or [
        fan for each in drawers for fan in listed(each, "get_all_fans")
    ]
    temperatures = {}
    for number, thermal in enumerate(listed(chassis, "get_all_thermals"), 1):
        if (celsius := _number(_ask(thermal, "get_temperature"))) is not None:
            name = (
                " ".join(filter(str.isprintable, str(_ask(thermal, "get_name") or "").split()))
                or f"thermal{number}"
            )
            high = _number(_ask(thermal, "get_high_threshold")) or None
            temperatures[f"{name} {number}" if name in temperatures else name] = Temperature(celsius, high)
    supplies = _judged(listed(chassis, "get_all_psus"), "get_powergood_status", "get_status")
    return Sensors(
        tuple(
            Fan(ok, None, _number(_ask(fan, "get_speed")))
            for fan, ok in _judged(fans, "get_status", "get_speed")
        ),
        tuple(PowerSupply(ok, _number(_ask(supply, "get_power"))) for supply, ok in supplies),
        temperatures=temperatures,
    )


def read_optic(sfp: Any) -> Optic | None:
    """None for an empty cage, a copper cable, or a module that does not answer."""
    info = _ask(sfp, "get_presence") and _ask(sfp, "get_transceiver_info")
    if not info:
        return None
    values = _ask(sfp, "get_transceiver_dom_real_value") or _ask(sfp, "get_transceiver_bulk_status") or {}
    received, sent = (_levels(values, way, _optical_lanes(info)) for way in ("rx", "tx"))
    celsius = _number(values.get("temperature"))
    if not received or not sent or celsius is None:
        return None
    serial = "".join(filter(str.isprintable, str(info.get("serial") or ""))).strip()
    low = _number((_ask(sfp, "get_transceiver_threshold_info") or {}).get("rxpowerlowwarning"))
    return Optic(serial, min(received), min(sent), celsius, received, sent, low and max(low, DARK_DBM))


def _optical_lanes(info: Mapping[str, object]) -> int:
    """A CMIS module reports eight, and those that it lacks read as dark. Its counts are of one port."""
    host, media = (_number(info.get(f"{side}_lane_count")) for side in ("host", "media"))
    if not host or not media:
        return CAGE_LANES
    return int(_ELECTRICAL_LANES.get(str(info.get("type_abbrv_name")), host) * media / host)


def _levels(values: Mapping[str, object], way: str, lanes: int) -> tuple[float, ...]:
    levels = (_number(values.get(f"{way}{lane}power")) for lane in range(1, min(lanes, CAGE_LANES) + 1))
    return tuple(max(level, DARK_DBM) for level in levels if level is not None)
