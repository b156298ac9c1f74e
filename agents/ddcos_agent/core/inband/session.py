"""Which run of a peer's agent is the living one, and which of its messages are new.

An incarnation is a random value. It is adopted only from a message that echoes a nonce drawn since the last
adoption, so neither a clock nor a disk is needed, and a dead incarnation can never come back.
"""

import enum

from ddcos_agent.core.context import Context, Retry
from ddcos_agent.core.inband.wire import AgentMessage

SEQUENCES = 1 << 64
"""Numbers wrap, and are compared as in RFC 1982."""
REORDER_WINDOW = 1 << 16
"""A message older than this was not overtaken on its way: it is a replay, or our count is wrong."""
UNPROVEN_ANSWERS_PER_S = 4
"""Old messages that are still on their way must not draw answers that in turn become old messages."""


class Freshness(enum.Enum):
    NEW = enum.auto()
    ADOPTED = enum.auto()
    """New, and the first of its incarnation."""
    OLD = enum.auto()
    UNPROVEN = enum.auto()
    """From an incarnation that has not shown that it is alive."""


class PeerSession(Retry):
    __slots__ = (
        "_answers",
        "_answers_until_s",
        "_last_unproven",
        "challenge",
        "echo",
        "heard_s",
        "incarnation",
        "owed",
        "received",
        "sent",
        "switch_id",
    )

    def __init__(self, switch_id: int, now_s: float) -> None:
        super().__init__()
        self.switch_id = switch_id
        self.heard_s = now_s
        self.incarnation = 0
        self.received = 0
        self.sent = 0
        self.challenge = 0
        self.echo = 0
        self._answers = 0
        self._answers_until_s = now_s
        self._last_unproven = 0
        self.owed = False
        """The peer is due a message."""

    def judge(self, message: AgentMessage, context: Context) -> Freshness:
        answers = self.challenge != 0 and message.echo == self.challenge
        known = self.incarnation != 0 and message.incarnation == self.incarnation
        ahead = (message.sequence - self.received) % SEQUENCES
        if known and 0 < ahead < SEQUENCES // 2:
            verdict = Freshness.NEW
        elif known and -ahead % SEQUENCES < REORDER_WINDOW:
            return Freshness.OLD
        elif answers and message.incarnation:
            verdict = Freshness.ADOPTED
            self.incarnation = message.incarnation
        else:
            verdict = Freshness.UNPROVEN
            if not self._may_answer(message, context.now_s):
                return verdict
            if not self.challenge:
                self.challenge, self.owed = context.token(), True
        if verdict is not Freshness.UNPROVEN:
            self.received, self.heard_s = message.sequence, context.now_s
            if answers:
                self.challenge = 0
        if message.ask:
            self.owed = True
        if message.challenge and message.challenge != self.echo:
            self.echo, self.owed = message.challenge, True
        return verdict

    def _may_answer(self, message: AgentMessage, now_s: float) -> bool:
        if now_s >= self._answers_until_s:
            self._answers, self._answers_until_s = 0, now_s + 1
        mark = message.incarnation ^ message.sequence
        if mark == self._last_unproven or self._answers >= UNPROVEN_ANSWERS_PER_S:
            return False
        self._last_unproven = mark
        self._answers += 1
        return True

    def next_sequence(self, context: Context) -> int:
        if not self.incarnation and not self.challenge:
            self.challenge = context.token()
        self.owed = False
        self.sent = (self.sent + 1) % SEQUENCES
        return self.sent
