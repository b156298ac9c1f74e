"""What is read from the chip for people: counters since they were last cleared, sensors and tables."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Container
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct, structs

from ddcos.sdk.chip import Capability, ChipUnavailable
from ddcos.sdk.counters import Counters, Sensors, VoqCounters
from ddcos.security.files import write_private
from ddcos_agent.box_agent import BoxChips

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_K = TypeVar("_K")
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
    def __init__(
        self,
        chips: BoxChips,
        cleared_file: Path,
        own_drops: Callable[[], dict[str, int]],
    ) -> None:
        """Chips cannot clear counters, so their values at the time are remembered, in `cleared_file` too."""
        self._chips = chips
        self._own_drops = own_drops
        self._has_sensors = Capability.SENSORS in chips.description.capabilities
        self._cleared_file = cleared_file
        self._cleared = Counters()
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self._cleared = msgspec.msgpack.decode(cleared_file.read_bytes(), type=Counters)
        self.counters = Reading(self._counters)
        self.sensors = Reading(self._sensors)
        self.tables = Reading(chips.read_back)

    async def missing(self) -> dict[int, tuple[str, ...]]:
        """By chip, what its back end has found that it cannot do."""
        found = {}
        for number, chip in enumerate(self._chips.sessions, 1):
            with suppress(ChipUnavailable):
                found[number] = (await chip.describe()).missing
        return found

    async def clear_counters(self, ports: Collection[str]) -> None:
        """Of these ports, or with none of everything."""
        now, old = await self._totals(), self._cleared
        if ports:
            links = {link for port in ports for link in self._chips.platform.links(port)}
            now = structs.replace(
                old,
                ports=old.ports | {name: port for name, port in now.ports.items() if name in ports},
                links=old.links | {n: link for n, link in now.links.items() if n in links},
            )
        self._remember(now)
        self.counters.forget()

    def keep_ports(self, names: Container[str]) -> None:
        """A port that is removed and made again counts from zero, however soon it passes its old values."""
        ports = {name: port for name, port in self._cleared.ports.items() if name in names}
        self._remember(structs.replace(self._cleared, ports=ports))

    def _remember(self, cleared: Counters) -> None:
        if cleared != self._cleared:
            self._cleared = cleared
            try:
                write_private(self._cleared_file, msgspec.msgpack.encode(cleared))
            except OSError as error:
                log.warning("cleared counters will return at the next start: %s", error)

    async def _totals(self) -> Counters:
        counters = await self._chips.counters()
        return structs.replace(counters, drops=counters.drops | self._own_drops())

    async def _counters(self) -> Counters:
        cleared, now = self._cleared, await self._totals()
        if cleared == Counters():
            return now
        ports, cleared_ports = _rows_since(now.ports, cleared.ports)
        links, cleared_links = _rows_since(now.links, cleared.links)
        voqs, cleared_voqs = _rows_since(_by_key(now.voqs), _by_key(cleared.voqs))
        drops, cleared_drops = _rows_since(now.drops, cleared.drops)
        if cleared is self._cleared:
            self._remember(Counters(cleared_ports, cleared_links, list(cleared_voqs.values()), cleared_drops))
        return Counters(ports, links, list(voqs.values()), drops)

    async def _sensors(self) -> Sensors:
        return await self._chips.sensors() if self._has_sensors else Sensors()


class _Restarted(Exception):
    """A counter is below its remembered value, so its whole row has counted from zero since."""


def _by_key(voqs: list[VoqCounters]) -> dict[tuple[int, int], VoqCounters]:
    return {(voq.system_port, voq.traffic_class): voq for voq in voqs}


def _rows_since(now: dict[_K, _T], then: dict[_K, _T]) -> tuple[dict[_K, _T], dict[_K, _T]]:
    """The rows as they are shown, and those of `then` that still hold."""
    shown, holding = dict(now), {}
    for key, old in then.items():
        with suppress(_Restarted):
            shown[key] = _since(now.get(key), old)
            holding[key] = old
    return shown, holding


def _since(now: Any, then: Any) -> Any:
    if isinstance(now, dict):
        return now | {key: _since(now.get(key), old) for key, old in then.items()}
    if isinstance(now, Struct):
        counted = (name for name in now.__struct_fields__ if name not in _NOT_COUNTERS)
        return structs.replace(now, **{n: _since(getattr(now, n), getattr(then, n)) for n in counted})
    if now is None or now < then:
        raise _Restarted
    return now - then
