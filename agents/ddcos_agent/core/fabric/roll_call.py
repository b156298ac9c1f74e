"""Lets an NCP do without half or more of its planes, while every other NCP shows that it is still reached.

Where chips learn reachability, nothing tells an agent what lies behind a link, so it keeps most of its
planes. In a fabric of two NCFs that would mean keeping one that loses cells.
"""

from collections.abc import Callable, Sequence

from ddcos_agent.core.context import NEVER, Context

CALL_S = 0.25
FRESH_S = 1.5
"""The longest that two NCPs are parted because one does without a plane."""
HOLD_OFF_S = 30.0
"""After a peer went missing. It may be out of reach for a reason that its planes do not show."""
MOST_PEERS = 32
"""A fabric with more NCPs has more planes, and can spare one by the usual rule."""


class RollCall:
    def __init__(
        self, context: Context, peers: Callable[[], Sequence[int]], call: Callable[[int], None]
    ) -> None:
        self._context = context
        self._peers = peers
        self._call = call
        self._heard: dict[int, tuple[float, int]] = {}
        """By peer: when it last answered, and its planes."""
        self._wanted_s = self._vouched_s = self._refusing_s = -NEVER
        self.due_s = NEVER

    def vouches(self, planes: int) -> bool:
        """Whether every peer can be reached over these planes alone. Asking keeps the calls going."""
        now_s, peers = self._context.now_s, self._peers()
        if len(peers) > MOST_PEERS or now_s < self._refusing_s:
            return False
        self._wanted_s, self.due_s = now_s, min(self.due_s, now_s + CALL_S)
        answers = [self._heard.get(peer, (-NEVER, 0)) for peer in peers]
        if any(now_s - heard_s > FRESH_S for heard_s, _ in answers):
            if now_s - self._vouched_s <= FRESH_S:
                self._refusing_s = now_s + HOLD_OFF_S
            return False
        if not all(planes & theirs for _, theirs in answers):
            return False
        self._vouched_s = now_s
        return True

    def heard(self, peer: int, planes: int) -> None:
        if self.due_s != NEVER:
            self._heard[peer] = self._context.now_s, planes

    def process(self) -> None:
        now_s = self._context.now_s
        if now_s < self.due_s:
            return
        if now_s - self._wanted_s > FRESH_S:
            self.due_s, self._heard = NEVER, {}
            return
        self.due_s = now_s + CALL_S
        for peer in self._peers():
            if now_s - self._heard.get(peer, (-NEVER, 0))[0] > CALL_S:
                self._call(peer)
