"""What a rehearsal found. The field names are those of the JSON that `ddcos rehearse` prints."""

from typing import Literal

import msgspec


class Harm(msgspec.Struct):
    kind: Literal["objection", "refused", "verify", "capacity", "errors", "hosts", "routes", "job"]
    text: str


class JobOutlook(msgspec.Struct):
    id: str
    effect: Literal["runs", "stops", "unknown"]
    slowdown: float | None
    """Its all-reduce's time after the change ÷ before. None unless it runs."""
    all_to_all_slowdown: float | None
    text: str


class TwinFigures(msgspec.Struct):
    links_in_service: int
    host_ports: int
    """Up, on an NCP that reaches the others."""
    bgp_sessions: int
    worst_pair_ratio: float | None
    verify: str


class Rehearsal(msgspec.Struct, kw_only=True):
    ok: bool
    verdict: Literal["ok", "failed", "unknown"]
    simulated: bool = True
    fabric: str
    revision: int
    change: str
    findings: list[Harm]
    jobs: list[JobOutlook]
    unknown: list[str]
    notes: list[str]
    before: TwinFigures
    after: TwinFigures
