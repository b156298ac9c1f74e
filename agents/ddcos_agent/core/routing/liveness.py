"""Which next hops are alive, anywhere in the fabric.

A next hop is alive while its NCP has it as a neighbour and that NCP can be reached. The NCP watches its own
(`l3.next_hops`), and says so in its record. Whether it can be reached, an agent knows where it programs
reachability. Where the chips learn that themselves, it sends echoes, which the far chip turns round with no
help from its agent: an agent that is away is not a dead box.
"""

from ddcos.base.masks import SwitchSet
from ddcos.sdk.events import InbandEcho
from ddcos_agent.core.context import NEVER, Context

ECHO_INTERVAL_S = 0.2
MISSED_ECHOES = 3
"""So a dead NCP is known within 0.8 s. They are counted, not timed, so that a slow agent blames nobody."""
REPEATS = 7
"""More echoes for an NCP that has just missed one, so that links with errors do not make it seem dead."""


class NcpWatch:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unanswered: list[SwitchSet] = []
        """For each of the last echoes, oldest first, the NCPs that have not been heard since."""
        self.dead: SwitchSet = 0
        self.due_s = NEVER

    @property
    def doubtful(self) -> bool:
        """Some NCP has missed an echo, and is not dead yet."""
        return any(each & ~self.dead for each in self._unanswered[:-1])

    def echoed(self, echo: InbandEcho) -> None:
        self._unanswered = [each & ~echo.switch_ids for each in self._unanswered]
        if self.dead & echo.switch_ids:
            self.dead &= ~echo.switch_ids
            self._context.dirty = True

    def process(self, watched: SwitchSet) -> None:
        now_s = self._context.now_s
        self.dead &= watched
        if not watched:
            self._unanswered, self.due_s = [], NEVER
        elif self.due_s <= now_s or not self._unanswered:
            if len(self._unanswered) == MISSED_ECHOES:
                self.dead |= self._unanswered.pop(0) & watched
            if self._unanswered and (missed := self._unanswered[-1] & watched & ~self.dead):
                self._context.outbox += [InbandEcho(missed)] * REPEATS
            self._unanswered.append(watched)
            self._context.outbox.append(InbandEcho(watched))
            self.due_s = now_s + ECHO_INTERVAL_S
