"""What is read from the chip for people: counters since they were last cleared, sensors and tables."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Generic, TypeVar

from msgspec import Struct, structs

from ddcos.fabric.port_names import fabric_port_name
from ddcos.sdk.chip import Capability, Chip, ChipUnavailable, Description
from ddcos.sdk.counters import Counters, Sensors, VoqCounters

_T = TypeVar("_T")
_S = TypeVar("_S", bound=Struct)
_NOT_COUNTERS = frozenset({"system_port", "traffic_class", "depth_bytes", "watermark_bytes"})


class Reading(Generic[_T]):
    """One call to the chip, shared by all that ask in the same turn of the event loop, so never stale."""

    def __init__(self, read: Callable[[], Awaitable[_T]]) -> None:
        self._read = read
        self._value: _T | None = None

    async def __call__(self) -> _T | None:
        """None while the chip is unavailable: the box stays manageable without it."""
        if self._value is None:
            try:
                self._value = await self._read()
            except ChipUnavailable:
                return None
            asyncio.get_running_loop().call_soon(self.forget)
        return self._value

    def forget(self) -> None:
        self._value = None


class Readings:
    def __init__(self, chip: Chip, description: Description) -> None:
        self._chip = chip
        self._has_sensors = Capability.SENSORS in description.capabilities
        self._cleared = Counters()
        self.counters = Reading(self._counters)
        self.sensors = Reading(self._sensors)
        self.tables = Reading(chip.read_back)

    async def clear_counters(self, ports: Collection[str]) -> None:
        """Of these ports, or with none of everything. Chips cannot clear, so their values are remembered."""
        now = await self._chip.counters()
        if ports:
            self._cleared.ports |= {name: port for name, port in now.ports.items() if name in ports}
            self._cleared.links |= {n: link for n, link in now.links.items() if fabric_port_name(n) in ports}
        else:
            self._cleared = now
        self.counters.forget()

    async def _counters(self) -> Counters:
        now, cleared = await self._chip.counters(), self._cleared
        if cleared == Counters():
            return now
        voqs = {_voq_key(voq): voq for voq in cleared.voqs}
        return Counters(
            ports=_since(now.ports, cleared.ports),
            links=_since(now.links, cleared.links),
            voqs=[_struct_since(voq, voqs.get(_voq_key(voq))) for voq in now.voqs],
            drops=_since(now.drops, cleared.drops),
        )

    async def _sensors(self) -> Sensors:
        return await self._chip.sensors() if self._has_sensors else Sensors()


def _voq_key(voq: VoqCounters) -> tuple[int, int]:
    return voq.system_port, voq.traffic_class


def _since(now: Any, then: Any) -> Any:
    if then is None:
        return now
    if isinstance(now, dict):
        return {key: _since(value, then.get(key)) for key, value in now.items()}
    if isinstance(now, Struct):
        return _struct_since(now, then)
    return now - then if now >= then else now  # a lower count means that the chip has restarted


def _struct_since(now: _S, then: _S | None) -> _S:
    if then is None:
        return now
    counted = (name for name in now.__struct_fields__ if name not in _NOT_COUNTERS)
    return structs.replace(now, **{name: _since(getattr(now, name), getattr(then, name)) for name in counted})
