"""The box as a system: its software and clock, its alarms, its audit log, and the hosts it has learned."""

import asyncio
import platform
import time
from functools import cache
from importlib.metadata import version

from ddcos.config import Selection, Tree
from ddcos.security.audit import AuditLog, AuditRecord
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.northbound.alarms import Alarms, PublishedAlarm
from ddcos_agent.northbound.state.trees import WallClock, keyed, present, timestamp

AUDIT_ENTRIES = 200
"""How many of the newest a read returns; the log file holds more."""
_AUDIT_KEPT_S = 10
"""Entries stay in memory only while they are being read."""


@cache
def software_version() -> str:
    return version("ddcos")


class SystemState:
    def __init__(self, agent: BoxAgent, alarms: Alarms, audit: AuditLog, clock: WallClock) -> None:
        self._agent = agent
        self._alarms = alarms
        self._audit = audit
        self._audit_entries: dict[tuple[int, ...], Tree] = {}
        self._audit_sequence = 0
        self._audit_expiry: asyncio.TimerHandle | None = None
        self._clock = clock

    async def system(self, wanted: Selection) -> Tree:
        booted = self._clock.date(self._clock.started_s)
        return {
            "platform": {"os-name": "ddcos", "os-release": software_version(), "machine": platform.machine()},
            "clock": {"current-datetime": timestamp(time.time()), "boot-datetime": booted},
        }

    async def alarms(self, wanted: Selection) -> Tree:
        alarms = ({**alarm_leaves(a), "raised": self._clock.date(a.since_s)} for a in self._alarms.raised())
        return present({"alarm": keyed(alarms, "kind", "resource")})

    async def audit(self, wanted: Selection) -> Tree:
        if "entry" in wanted:
            self._read_audit()
        return present({"last-sequence": self._audit.last_sequence, "entry": self._audit_entries})

    def _read_audit(self) -> None:
        if fresh := self._audit.entries(self._audit_sequence, AUDIT_ENTRIES):
            entries = [*self._audit_entries.values(), *map(_audit_entry, fresh)]
            self._audit_entries = keyed(entries[-AUDIT_ENTRIES:], "sequence")
            self._audit_sequence = fresh[-1].sequence
        if self._audit_expiry:
            self._audit_expiry.cancel()
        self._audit_expiry = asyncio.get_running_loop().call_later(_AUDIT_KEPT_S, self._forget_audit)

    def _forget_audit(self) -> None:
        self._audit_entries, self._audit_sequence = {}, 0


def alarm_leaves(alarm: PublishedAlarm) -> Tree:
    far_end = {"far-box": alarm.far_box, "far-port": alarm.far_port}
    return present({"kind": alarm.kind, "resource": alarm.resource, "text": alarm.text, **far_end})


def _audit_entry(entry: AuditRecord) -> Tree:
    names = ("sequence", "user", "protocol", "source", "operation", "detail", "result")
    return present({"time": timestamp(entry.time_ns / 1e9), **{name: getattr(entry, name) for name in names}})
