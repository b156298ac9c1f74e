"""Keeps a dead box's alarm while it boots, so that its links' first seconds raise none of their own."""

from collections.abc import Container, Mapping

from ddcos.fabric.plan.topology import PlannedLink
from ddcos_controller.telemetry.alarms import BOX_BLANK, BOX_DOWN, BOX_MISSING, Alarm, box_down
from ddcos_controller.telemetry.view import FabricView

LAST_LINKS_S = 10.0
"""How long the last links get, once most are back."""

_NOT_YET = frozenset({"down", "unidentified", "waiting", "damped", "silent", "one-way", "unknown"})


class BootGrace:
    def __init__(self) -> None:
        self._deadlines: dict[str, float | None] = {}
        """Boxes that were down. One has no deadline until most of its links are back."""
        self.starting: set[str] = set()

    @property
    def due_s(self) -> float:
        return min((at for at in self._deadlines.values() if at is not None), default=float("inf"))

    def hold(self, view: FabricView, roots: dict[str, Alarm], faulty: Container[str], now_s: float) -> None:
        """Adds the boxes that are starting to `roots`. `faulty` has the cables that were out before."""
        failed = {name for name, root in roots.items() if root.kind in (BOX_DOWN, BOX_BLANK, BOX_MISSING)}
        self._deadlines = {
            name: at for name, at in self._deadlines.items() if name in view.peers and view.live
        }
        self._deadlines |= {n: None for n in failed if n in self._deadlines or roots[n].kind == BOX_DOWN}
        self.starting = self._deadlines.keys() - failed
        for name, states in _awaited(view, self.starting, failed, faulty).items():
            live, deadline_s = name in view.live, self._deadlines[name]
            early = states.count("damped") if live else len(states)
            if 2 * early > len(view.peers[name]):
                self._deadlines[name] = None
            elif (live and not states) or (deadline_s is not None and now_s >= deadline_s):
                del self._deadlines[name]
                self.starting.remove(name)
                continue
            elif deadline_s is None:
                self._deadlines[name] = now_s + LAST_LINKS_S
            roots[name] = box_down(view, name, "was down; this alarm ends when its links are back")


def _awaited(
    view: FabricView, starting: set[str], failed: set[str], faulty: Container[str]
) -> Mapping[str, list[str]]:
    """For each starting box, the states of the links that should come back and have not."""
    states: dict[str, list[str]] = {name: [] for name in starting}
    for link, outage in view.outages.items() if starting else ():
        boxes = {link.lower.box, link.upper.box}
        if outage.state in _NOT_YET and failed.isdisjoint(boxes) and not _was_out(view, link, faulty):
            for name in boxes & starting:
                states[name].append(outage.state)
    return states


def _was_out(view: FabricView, link: PlannedLink, faulty: Container[str]) -> bool:
    cages = (str(end).partition(".")[0] for end in link)
    return any(name in faulty for name in (str(link.lower), str(view.cable_end(link.lower)), *cages))
