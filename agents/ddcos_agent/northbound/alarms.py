"""A box's alarms: the core's, and those that only counters and sensors reveal."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from ddcos.sdk.counters import Counters, Sensors
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.core import views
from ddcos_agent.northbound.optics import Optics
from ddcos_agent.northbound.readings import Readings

CANDIDATE_ABANDONED = "candidate-abandoned"
CHIP_LIMITED = "chip-limited"
FAN_FAILED = "fan-failed"
OPTIC_DEGRADING = "optic-degrading"
OVERHEATING = "overheating"
POWER_SUPPLY_FAILED = "psu-failed"
ROCE_IN_LOSSY_CLASS = "roce-in-lossy-class"

COOLING_C = 3
"""How far below its limit a temperature must fall before its alarm clears."""
ROCE_QUIET_S = 60.0
"""How long after the last such packet the alarm is cleared: longer than the pauses within a job."""


class PublishedAlarm(NamedTuple):
    kind: str
    resource: str
    text: str
    since_s: float
    far_box: str | None = None
    far_port: str | None = None

    @classmethod
    def of(cls, alarm: views.AgentAlarm) -> "PublishedAlarm":
        return cls(str(alarm.kind), alarm.resource, alarm.text, alarm.since_s, alarm.far_box, alarm.far_port)


class Alarms:
    def __init__(
        self,
        agent: BoxAgent,
        readings: Readings,
        optics: Optics,
        on_change: Callable[[PublishedAlarm, bool], None],
    ) -> None:
        """`on_change` hears of this class's own alarms; the agent announces the core's."""
        self._agent = agent
        self._readings = readings
        self._optics = optics
        self._on_change = on_change
        self._own: dict[tuple[str, str], PublishedAlarm] = {}
        self._polled: dict[tuple[str, str], str] = {}
        self._far_ends: dict[tuple[str, str], list[str | None]] = {}
        self._candidate_user: str | None = None
        self._hot: set[str] = set()
        self._roce: dict[tuple[str, str], str] = {}
        self._roce_packets: dict[str, int] | None = None
        self._roce_seen_s: dict[str, float] = {}

    def raised(self) -> list[PublishedAlarm]:
        return [*map(PublishedAlarm.of, self._agent.alarms()), *self._own.values()]

    async def check(self) -> None:
        """Reads counters and sensors, and raises or clears what they show."""
        sensors = await self._readings.sensors()
        counters = await self._readings.counters()
        missing = dict.fromkeys(text for texts in (await self._readings.missing()).values() for text in texts)
        if sensors is None:
            return
        now_s, box = asyncio.get_running_loop().time(), self._box
        if counters is not None:
            self._roce = self._misclassified_roce(box, counters, now_s)
        self._polled = _failed_parts(box, sensors) | self._overheating(box, sensors) | self._roce
        if missing:
            self._polled[CHIP_LIMITED, box] = "; ".join(missing)
        if counters is not None:
            self._optics.update(sensors, counters, now_s)
        self._far_ends = {}
        for resource, text, *far_end in self._optics.faults():
            self._polled[OPTIC_DEGRADING, resource] = text
            self._far_ends[OPTIC_DEGRADING, resource] = far_end
        self._update()

    def candidate_left_by(self, user: str | None) -> None:
        """Who left uncommitted edits in the candidate, or None once they are gone."""
        self._candidate_user = user
        self._update()

    @property
    def _box(self) -> str:
        config = self._agent.config
        return config.slot.name if config else self._agent.description.serial

    def _update(self) -> None:
        now_s, faults = asyncio.get_running_loop().time(), dict(self._polled)
        if self._candidate_user is not None:
            faults[CANDIDATE_ABANDONED, self._box] = (
                f"{self._candidate_user} left uncommitted edits in the NETCONF candidate; commit or discard"
                " them, or run 'ddcos apply FILE --overwrite'"
            )
        for key in self._own.keys() - faults.keys():
            self._on_change(self._own.pop(key), False)
        for key, text in faults.items():
            old = self._own.get(key)
            if old is None or old.text != text:
                self._own[key] = PublishedAlarm(
                    *key, text, old.since_s if old else now_s, *self._far_ends.get(key, ())
                )
                self._on_change(self._own[key], True)

    def _overheating(self, box: str, sensors: Sensors) -> dict[tuple[str, str], str]:
        limits = {
            name: each.limit_celsius
            for name, each in sensors.temperatures.items()
            if each.limit_celsius and each.celsius >= each.limit_celsius - COOLING_C * (name in self._hot)
        }
        self._hot = set(limits)
        hot = ", and ".join(f"{name} has reached its limit of {limit:g} °C" for name, limit in limits.items())
        return {(OVERHEATING, box): f"{hot}; check the fans and the airflow"} if hot else {}

    def _misclassified_roce(self, box: str, counters: Counters, now_s: float) -> dict[tuple[str, str], str]:
        packets = {name: port.roce_in_lossy_packets for name, port in counters.ports.items()}
        # What the chip counted before this agent started may be long past.
        before = packets if self._roce_packets is None else self._roce_packets
        self._roce_packets = packets
        self._roce_seen_s |= {name: now_s for name, count in packets.items() if count > before.get(name, 0)}
        self._roce_seen_s = {name: at for name, at in self._roce_seen_s.items() if now_s - at < ROCE_QUIET_S}
        return {
            (ROCE_IN_LOSSY_CLASS, f"{box}:{name}"): "RoCE traffic arrives in a lossy class; "
            f"give the host the DSCP that 'ddcos host-config {box}:{name}' prints"
            for name in self._roce_seen_s
        }


def _failed_parts(box: str, sensors: Sensors) -> dict[tuple[str, str], str]:
    faults = {}
    for kind, noun, parts in (
        (FAN_FAILED, "fan", [fan.ok for fan in sensors.fans]),
        (POWER_SUPPLY_FAILED, "psu", [supply.ok for supply in sensors.power_supplies]),
    ):
        if failed := [f"{noun}{number}" for number, ok in enumerate(parts, 1) if not ok]:
            faults[kind, box] = f"{', '.join(failed)} failed; {len(parts) - len(failed)} of {len(parts)} work"
    return faults
