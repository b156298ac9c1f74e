"""Notices two NCPs with one id, whose cables are each right as far as they go.

An incarnation is adopted only on proof that it is alive, so one that returns after another was adopted
belongs to a second box.
"""

from ddcos.platform.ids import IdPlan
from ddcos_agent.core.context import Context
from ddcos_agent.core.views import AlarmKind


class Twins:
    def __init__(self, context: Context, plan: IdPlan) -> None:
        self._context = context
        self._plan = plan
        self._replaced: dict[int, int] = {}
        """By peer, the incarnation before its present one."""
        self._seen_s: dict[int, float] = {}

    def adopted(self, switch_id: int, old: int, new: int) -> None:
        if not old or old == new:
            return
        if self._replaced.get(switch_id) == new:
            name, self._seen_s[switch_id] = self._plan.box_name(switch_id), self._context.now_s
            text = f"two boxes answer as {name}, so traffic to it is lost; give one of them its own slot"
            self._context.raise_alarm(AlarmKind.DUPLICATE_ID, name, text)
        self._replaced[switch_id] = old

    def forget_before(self, since_s: float) -> None:
        for switch_id in [each for each, seen_s in self._seen_s.items() if seen_s < since_s]:
            del self._seen_s[switch_id]
            self._context.clear_alarm(AlarmKind.DUPLICATE_ID, self._plan.box_name(switch_id))
            self._context.dirty = True
