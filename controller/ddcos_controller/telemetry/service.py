"""Joins the collector, the view, the alarms and the journal, and keeps them in step with the controller."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client.core import Metric

from ddcos.fabric.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos_controller.telemetry.alarms import DRAINED, Alarm, group_alarms, switched_off, wrong_speeds
from ddcos_controller.telemetry.collector import Collector, Watched
from ddcos_controller.telemetry.journal import Journal, Spell, Window
from ddcos_controller.telemetry.state import BoxState
from ddcos_controller.telemetry.symptoms import Sign, Symptom, Tally, symptoms, tally
from ddcos_controller.telemetry.view import UP, FabricView, Wiring
from ddcos_controller.wakeup import Signal

TICK_S = 0.25
HOUSEKEEPING_S = 10.0
PRUNE_S = 120.0
LINK_UP_BURST_S = 5.0
"""Errors are normal while a link comes up."""

_STATUS = frozenset({"contact", "about", "links", "ports", "alarms"})
_COUNTS = frozenset({"contact", "link_counts", "port_counts", "classes", "worst_voqs", "voq_classes"})


@dataclass(slots=True)
class _Baseline:
    tally: Tally
    silent_since_s: float | None = None
    dark: set[str] = field(default_factory=set)
    lit_s: dict[str, float] = field(default_factory=dict)
    ports_up: dict[str, int] = field(default_factory=dict)
    """Host ports with carrier, and their speeds."""


class Telemetry:
    def __init__(self, new_client: Callable[[str], GnmiClient], history: Path) -> None:
        self.collector = Collector(new_client, self._heard)
        self.connect = self.collector.connect
        self.journal = Journal(history, time.time())
        self.changed = Signal()
        """Fires whenever `version` moves on."""
        self.version = 0
        """Counts changes of the plan and of box, link, port and alarm state; counters do not move it."""
        self.following: object = None
        """The caller's mark of what it last gave to `follow`."""
        self.alarm_sources: list[Callable[[], Iterable[Alarm]]] = []
        """Other services' alarms as they stand. Each is asked at every tick, so it answers from memory."""
        self.metric_sources: list[Callable[[], Iterable[Metric]]] = []
        """Other services' metrics. Each is asked at every scrape."""
        self._contributed: list[Alarm] = []
        self._wiring = Wiring(None)
        self._placed: Mapping[str, int] = {}
        self._view: FabricView | None = None
        self._reconciled = -1
        self._counted: dict[str, Watched] = {}
        self._baselines: dict[str, _Baseline] = {}
        self._carrier_losses: list[Window] = []

    def follow(
        self,
        plan: Fabric | None,
        inventory: Mapping[str, object],
        placed: Mapping[str, int],
        blank: bool = False,
    ) -> None:
        """`placed` gives the revision that each box should hold; it is empty while that is undecided.

        `blank` says that no revision has been put on the boxes yet.
        """
        if plan is not self._wiring.plan:
            self._wiring = Wiring(plan)
        self._placed = placed
        self.collector.follow(inventory, len(plan.boxes) if plan else 0, blank)
        self._baselines = {name: each for name, each in self._baselines.items() if name in inventory}
        self._invalidate()

    @property
    def view(self) -> FabricView:
        if self._view is None:
            self._view = FabricView(self._wiring, self.collector.boxes)
        return self._view

    def alarms(self) -> list[Spell]:
        """The active alarms, grouped by root, oldest first."""
        self._reconcile()
        spells = (spell for spell in self.journal.active.values() if spell.kind != DRAINED)
        return sorted(spells, key=lambda spell: spell.raised_s)

    async def run(self) -> None:
        kept_at = pruned_at = -float("inf")
        while True:
            began = time.monotonic()
            self.collector.expire()
            self.flush()
            if began - kept_at > HOUSEKEEPING_S:
                kept_at = began
                self.journal.still_watching(time.time())
            if began - pruned_at > PRUNE_S:
                pruned_at = began
                self.journal.prune(time.time())
            # However much is changing, this takes at most a tenth of the controller's time.
            await asyncio.sleep(max(TICK_S, min(9 * (time.monotonic() - began), HOUSEKEEPING_S)))

    async def close(self) -> None:
        await self.collector.close()
        self.journal.close(time.time())

    def flush(self) -> None:
        """Brings the journal up to date with all that has been heard."""
        self._reconcile()
        counted, self._counted = self._counted, {}
        windows, self._carrier_losses = self._carrier_losses, []
        for name, box in counted.items():
            known = self._baselines.get(name)
            if known and not box.live:
                known.silent_since_s = known.silent_since_s or box.heard_s
            elif box.live:
                now = tally(box.state, known.tally if known else Tally())
                if known is None:
                    # What the chip counted before anyone watched cannot be dated.
                    self._baselines[name] = _Baseline(
                        now, dark=_dark(box.state), ports_up=_ports_up(box.state)
                    )
                else:
                    windows.append(self._window(name, known, known.tally, now))
                    known.tally, known.silent_since_s = now, None
        if any(window.symptoms for window in windows):
            self.journal.record(window for window in windows if window.symptoms)

    def tallies(self) -> dict[str, Tally]:
        """Each box's counters as far as the journal has them."""
        self.flush()
        return {name: known.tally for name, known in self._baselines.items()}

    def window_since(self, name: str, before: Tally, fresh: BoxState) -> Window:
        """What a fresh reading adds to one of `tallies`."""
        return self._window(
            name, self._baselines.get(name) or _Baseline(before), before, tally(fresh, before)
        )

    def _window(self, name: str, known: _Baseline, before: Tally, after: Tally) -> Window:
        now_s, pace = time.time(), self.collector.pace
        lit_after_s = now_s - pace.counters_s - LINK_UP_BURST_S
        found = [
            symptom
            for symptom in symptoms(name, before, after, self.view.live)
            if symptom.sign not in (Sign.CRC_ERRORS, Sign.FEC_UNCORRECTABLE)
            or known.lit_s.get(symptom.resource.partition(":")[2], 0) < lit_after_s
        ]
        return Window(name, known.silent_since_s or now_s - pace.counters_s, now_s, found)

    def _heard(self, box: Watched) -> None:
        touched, box.touched = box.touched, set()
        if not touched.isdisjoint(_COUNTS):
            self._counted[box.name] = box
        if box.live and not touched.isdisjoint(("links", "contact")):
            self._note_carrier(box, "contact" in touched)
        if box.live and not touched.isdisjoint(("ports", "contact")):
            self._note_host_carrier(box, "contact" in touched)
        if not touched.isdisjoint(_STATUS):
            self._invalidate()

    def _note_carrier(self, box: Watched, returned: bool) -> None:
        known = self._baselines.get(box.name)
        if known is None:
            return
        links = box.state.links
        dark = _dark(box.state)
        for port in links.keys() if returned else known.dark - dark:
            known.lit_s[port] = time.time()
            far = self.collector.boxes.get(links[port].expected_box) if port in links else None
            if far and not far.live and not returned:
                self.collector.retry_now(far.name)
        known.dark = dark

    def _note_host_carrier(self, box: Watched, returned: bool) -> None:
        """A port that is shut or given a new speed has not lost carrier, and a silence cannot date a loss."""
        known = self._baselines.get(box.name)
        if known is None:
            return
        before, known.ports_up = known.ports_up, _ports_up(box.state)
        lost = [
            Symptom(f"{box.name}:{name}", Sign.CARRIER_LOSSES, 1)
            for name in before.keys() - known.ports_up.keys()
            if (port := box.state.ports.get(name))
            and (port.admin_status, port.oper_status, port.speed) == (UP, "down", before[name])
        ]
        if lost and not returned:
            now_s = time.time()
            self._carrier_losses.append(Window(box.name, now_s, now_s, lost))

    def _invalidate(self) -> None:
        self._view = None
        self.version += 1
        self.changed.fire()

    def _reconcile(self) -> None:
        contributed = [alarm for source in self.alarm_sources for alarm in source()]
        if contributed != self._contributed:
            self._contributed = contributed
            self._invalidate()
        if self._reconciled != self.version:
            view, self._reconciled = self.view, self.version
            alarms = [*group_alarms(view), *wrong_speeds(view, self._placed), *switched_off(view)]
            self.journal.reconcile(alarms + contributed, time.time(), may_clear=view.settled)


def _dark(state: BoxState) -> set[str]:
    return {port for port, link in state.links.items() if not link.carrier}


def _ports_up(state: BoxState) -> dict[str, int]:
    return {name: port.speed for name, port in state.ports.items() if port.oper_status == UP}
