"""Moments that another process can measure from, and that no step of a wall clock moves."""

from pathlib import Path

import msgspec


class Instant(msgspec.Struct, frozen=True):
    boot: str
    uptime_s: float

    @classmethod
    def now(cls) -> "Instant":
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return cls(boot, float(Path("/proc/uptime").read_text().split()[0]))

    def age_s(self) -> float | None:
        """None on another machine, or after this one has restarted."""
        now = self.now()
        return now.uptime_s - self.uptime_s if now.boot == self.boot else None
