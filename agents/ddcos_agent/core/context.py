"""What the parts of one agent share: the time they were told, their outputs, alarms and link history."""

import math
from collections.abc import Callable

from ddcos.sdk.events import LinkChanged, Packet
from ddcos_agent.core.views import AgentAlarm, AgentCounters, AlarmKind, LinkTransition, StateChanges

NEVER = math.inf

STALL_S = 0.1
"""A deadline missed by more than this means that the agent was not running."""


class Context:
    """It outlives a change of identity and a lost chip, which both start the parts afresh."""

    def __init__(self, random_bits: Callable[[int], int], wall_s: float) -> None:
        self._random_bits = random_bits
        self.wall_s = wall_s
        """The caller's clock. Keepalives follow it, and views show it."""
        self.now_s = wall_s
        """The clock without the agent's own stalls, so that no peer is blamed for one."""
        self.stalled_s = 0.0
        self.deadline_s = NEVER
        self.dirty = False
        """An input has left work for the next turn."""
        self.outbox: list[Packet] = []
        self.changes = StateChanges()
        self.counters = AgentCounters()
        self.alarms: dict[tuple[AlarmKind, str], AgentAlarm] = {}
        self.history: dict[int, tuple[LinkTransition, ...]] = {}
        self.links: dict[int, LinkChanged] = {}
        self.ports_up: set[str] = set()
        self.storms: dict[str, set[int]] = {}

    def advance(self, wall_s: float) -> None:
        self.wall_s = wall_s
        now_s = wall_s - self.stalled_s
        if now_s > self.deadline_s + STALL_S:
            now_s = max(self.now_s, self.deadline_s + STALL_S)
            self.stalled_s = wall_s - now_s
        if now_s > self.now_s:
            self.now_s = now_s

    def token(self) -> int:
        """A nonce or an incarnation: never 0, which means none."""
        return self._random_bits(63) | 1

    def fraction(self) -> float:
        return self._random_bits(16) / 65536

    def raise_alarm(
        self,
        kind: AlarmKind,
        resource: str,
        text: str,
        far_box: str | None = None,
        far_port: str | None = None,
    ) -> None:
        old = self.alarms.get((kind, resource))
        if old is None or old.text != text:
            alarm = AgentAlarm(kind, resource, text, old.since_s if old else self.wall_s, far_box, far_port)
            self.alarms[kind, resource] = alarm
            self.changes.raised.append(alarm)

    def clear_alarm(self, kind: AlarmKind, resource: str) -> None:
        if alarm := self.alarms.pop((kind, resource), None):
            self.changes.cleared.append(alarm)


class Retry:
    """When to ask a peer again. The wait doubles, so a slow fabric is not made slower by its retries."""

    __slots__ = ("attempts", "retry_s")

    PATIENCE = 3
    """After this many unanswered messages the peer counts as absent, and the agent as idle."""

    def __init__(self) -> None:
        self.attempts = 0
        self.retry_s = NEVER

    def back_off(self, now_s: float, longest_s: float) -> None:
        self.retry_s = now_s + min(2.0 ** min(self.attempts, 10), longest_s)
        self.attempts += 1
