"""Makes a link's alarm wait for the far end's word, so that a dying box is never dozens of cables first.

A box's death reaches the controller as one report from each neighbour, and only the last makes it the box's
fault. A cable that fails is reported by both its ends at once, and so does not wait.
"""

from collections.abc import Container, Sequence
from math import inf

from ddcos.views.state import UP
from ddcos_controller.telemetry.alarms import LOW_CAPACITY, Alarm, Key
from ddcos_controller.telemetry.link_alarms import CONSEQUENCES
from ddcos_controller.telemetry.view import FabricView


class OneSidedReports:
    def __init__(self) -> None:
        self._believed_s: dict[Key, float] = {}
        """From when each box's own alarm counts, even if no other bears it out."""
        self.due_s = inf
        self.waiting: list[tuple[Alarm, float]] = []
        """The alarms that are held back, each with when it was first reported."""

    def believed(
        self, view: FabricView, alarms: Sequence[Alarm], standing: Container[Key], now_s: float, wait_s: float
    ) -> list[Alarm]:
        """Those that need not wait. No alarm that is `standing` is taken back."""
        before, self._believed_s, self.due_s = self._believed_s, {}, inf
        held_s = {key: since_s for alarm, since_s in self.waiting for key in alarm.grouped}
        self.waiting = []
        waiting: set[Key] = set()
        for alarm in alarms:
            if alarm.kind in CONSEQUENCES and ":fab" in alarm.resource:
                latest_s = now_s if alarm.key in standing or _both_ends_agree(view, alarm) else now_s + wait_s
                believed_s = min([latest_s, *(before.get(key, inf) for key in alarm.grouped)])
                self._believed_s |= dict.fromkeys(alarm.grouped, believed_s)
                if believed_s > now_s:
                    self.due_s = min(self.due_s, believed_s)
                    self.waiting.append((alarm, believed_s - wait_s))
                    waiting.add(alarm.key)
                    # NCPs that a dead NCF leaves short share one alarm too, once it is known to be dead.
                    waiting.add((LOW_CAPACITY, alarm.resource.partition(":")[0]))
                else:
                    alarm.waited_s = now_s - min([now_s, *(held_s.get(key, inf) for key in alarm.grouped)])
        return [alarm for alarm in alarms if alarm.key not in waiting or alarm.key in standing]


def _both_ends_agree(view: FabricView, alarm: Alarm) -> bool:
    return any(
        all((link := view.link(end)) and link.state != UP for end in ends)
        for ends in view.links_of(alarm.resource)
    )
