"""Raises `packet-loss` for traffic that the fabric accepted and lost, unless another alarm says why.

A drop is judged one `lag_s` after it was sampled, when every box has told what happened at that time. A chip
that counts its own loss is named. Packets that only their ingress or egress NCP missed are the aftermath of
some other fault; if no chip admits to one, the `CellAccounting` looks for it.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from ddcos.base.wording import natural, some
from ddcos.fabric.plan.topology import PlannedLink
from ddcos.platform.ids import Role
from ddcos.sdk.drops import Stage, drop_reason
from ddcos.views.state import UP
from ddcos_controller.telemetry.alarms import CELLS_LOST, LINK_ERRORS, PACKET_LOSS, Alarm
from ddcos_controller.telemetry.cell_accounting import CellAccounting
from ddcos_controller.telemetry.collector import SampleRate, Watched
from ddcos_controller.telemetry.symptoms import Metric, Window
from ddcos_controller.telemetry.view import FabricView

EXCUSED_SAMPLES = 3
"""Traffic in flight is lost when a link or a port goes. Loss that outlasts so many samples is not that."""

LOSS_STAGES = frozenset({Stage.TABLES, Stage.CELLS, Stage.AFTERMATH})
_OWN_ALARM = {"cell-crc": LINK_ERRORS, "cell-internal": "cells-discarded"}
_LONG_AGO = -float("inf")


class _Drop(NamedTuple):
    box: str
    reason: str
    began_s: float
    ended_s: float


class LossWatch:
    def __init__(self) -> None:
        self._accounting = CellAccounting()
        self._sampled: set[str] = set()
        self._links_up: dict[str, int] = {}
        self._link_lost_s = self._ports_changed_s = self._cells_lost_s = self._paused_s = _LONG_AGO
        self._waiting: deque[_Drop] = deque()
        self._excused: dict[tuple[str, str], tuple[int, float]] = {}
        self._counted: dict[tuple[str, str], float] = {}
        """By box and reason, when it was last held against the box."""
        self._unexplained_since_s: float | None = None
        self._searched_s = _LONG_AGO
        self._vanished: dict[str | PlannedLink, tuple[int, float]] = {}
        """By place, the most cells that it is known to have lost, and when that last rose."""
        self.alarms: list[Alarm] = []

    def hear(self, box: Watched, touched: set[str], now_s: float) -> None:
        if "contact" in touched:
            self._accounting.forget(box.name)
        if box.live and not touched.isdisjoint(("contact", "link_counts")):
            self._sampled.add(box.name)
        if not touched.isdisjoint(("contact", "links")):
            up = sum(link.state == UP for link in box.state.links.values())
            if up < self._links_up.get(box.name, 0):
                self._link_lost_s = now_s
            self._links_up[box.name] = up
        if "contact" not in touched and not touched.isdisjoint(("ports", "about")):
            self._ports_changed_s = now_s

    def count(self, windows: list[Window], view: FabricView, pace: SampleRate, now_s: float) -> None:
        sampled, self._sampled = self._sampled, set()
        for name in sampled & view.live.keys() & view.peers.keys():
            self._accounting.sample(name, view.live[name], view.peers[name], pace.lag_s, now_s)
        for window in windows:
            self._note(window)
        while self._waiting and self._waiting[0].ended_s + pace.lag_s <= now_s:
            self._judge(self._waiting.popleft(), view, pace, now_s)
        self._counted = {
            (box, reason): at_s
            for (box, reason), at_s in self._counted.items()
            if now_s - at_s < pace.hold_s and box in view.peers and not _has_own_alarm(view, box, reason)
        }
        victims = [key for key in self._counted if drop_reason(key[1]).stage is Stage.AFTERMATH]
        if not victims and self._unexplained_since_s is not None:
            self._unexplained_since_s, self._vanished = None, {}
            self._accounting.begin_anew(now_s - pace.hold_s)
        self.alarms = [*self._admitted(), *self._unadmitted(victims, view, pace, now_s)]

    def _note(self, window: Window) -> None:
        for resource, sign, _ in window.symptoms:
            if sign is Metric.PAUSED_NS:
                self._paused_s = window.ended_s
            elif sign is Metric.DROPS:
                reason = resource.partition(":")[2]
                if (stage := drop_reason(reason).stage) in LOSS_STAGES:
                    self._waiting.append(_Drop(window.box, reason, window.began_s, window.ended_s))
                if stage is Stage.CELLS and reason.startswith("cell-"):
                    self._cells_lost_s = window.ended_s
                    self._accounting.begin_anew(window.ended_s)

    def _judge(self, drop: _Drop, view: FabricView, pace: SampleRate, now_s: float) -> None:
        stage, key, since_s = drop_reason(drop.reason).stage, drop[:2], drop.began_s - pace.lag_s
        if stage is Stage.AFTERMATH and (self._cells_lost_s >= since_s or _errors_in_service(view)):
            return
        if drop.reason == "credit-watchdog" and self._paused_s >= since_s:
            return
        if drop.reason == "unreachable" and _an_ncp_is_cut_off(view):
            return
        disturbed_s = max(self._link_lost_s, self._ports_changed_s if stage is Stage.TABLES else _LONG_AGO)
        if disturbed_s >= drop.began_s - 1:
            samples, last_s = self._excused.get(key, (0, _LONG_AGO))
            samples = samples + 1 if last_s >= since_s else 1
            self._excused[key] = samples, drop.ended_s
            if samples <= EXCUSED_SAMPLES:
                return
        self._counted[key] = now_s
        if stage is Stage.AFTERMATH and self._unexplained_since_s is None:
            self._unexplained_since_s = drop.began_s - pace.counters_s

    def _admitted(self) -> Iterator[Alarm]:
        """One for each box that counts its own loss. Boxes that give the same reason share one."""
        boxes = defaultdict(list)
        for box, reason in self._counted:
            if drop_reason(reason).stage is not Stage.AFTERMATH:
                boxes[reason].append(box)
        named: set[str] = set()
        for reason, names in sorted(boxes.items()):
            if names := sorted(set(names) - named, key=natural):
                named.update(names)
                _, cause, fix = drop_reason(reason)
                text = f"traffic is dropped in {some(names)} ({reason}): {cause}; {fix.format(names[0])}"
                yield Alarm(PACKET_LOSS, names[0], text, names[1:])

    def _unadmitted(
        self, victims: list[tuple[str, str]], view: FabricView, pace: SampleRate, now_s: float
    ) -> Iterator[Alarm]:
        if self._unexplained_since_s is None:
            return
        if now_s - self._searched_s >= pace.counters_s:
            self._searched_s = now_s
            for place, cells in self._accounting.lost(
                view, self._unexplained_since_s, pace.lag_s, now_s
            ).items():
                if cells > self._vanished.get(place, (0, 0))[0]:
                    self._vanished[place] = cells, now_s
        last_s = max(self._counted[key] for key in victims)
        places = [place for place, (_, at_s) in self._vanished.items() if last_s - at_s < pace.hold_s]
        ncps = list(dict.fromkeys(box for box, _ in victims))
        for place in places:
            alarm = _vanishing(place)
            alarm.grouped = [(PACKET_LOSS, ncp) for ncp in ncps]
            yield alarm
        if not places:
            text = (
                f"packets of {some(ncps)} are lost inside the fabric ({victims[0][1]}), and the counters"
                " do not show where yet; run 'ddcos verify'"
            )
            yield Alarm(PACKET_LOSS, ncps[0], text, ncps[1:])


def _vanishing(place: str | PlannedLink) -> Alarm:
    if isinstance(place, str):
        text = f"cells vanish in {place}, unreported: more enter than leave; drain and replace it"
        return Alarm(PACKET_LOSS, place, text)
    text = (
        f"cells vanish between {place.lower} and {place.upper}, with no error: more are sent than arrive;"
        " drain the link, and replace its cable and optics"
    )
    return Alarm(PACKET_LOSS, str(place.lower), text, [str(place.upper)])


def _has_own_alarm(view: FabricView, box: str, reason: str) -> bool:
    kind = _OWN_ALARM.get(reason)
    return bool(kind) and box in view.live and any(each == kind for each, _ in view.live[box].alarms)


def _errors_in_service(view: FabricView) -> bool:
    """Whether a link that is known to lose cells still carries them, because it cannot be spared."""
    return any(
        kind in (LINK_ERRORS, CELLS_LOST)
        and (link := state.links.get(resource.partition(":")[2]))
        and link.state == UP
        for state in view.live.values()
        for kind, resource in state.alarms
    )


def _an_ncp_is_cut_off(view: FabricView) -> bool:
    return any(not share for name, share in view.capacity.items() if name.startswith(Role.NCP))
