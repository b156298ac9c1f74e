"""Joins the collector, the view, the assessor and the history, and keeps them in step with the controller."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from prometheus_client.core import Metric

from ddcos.base.signals import Signal
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.views.state import BoxState
from ddcos_controller.telemetry.alarms import DRAINED, STORE_FAILING, Alarm
from ddcos_controller.telemetry.assessor import Assessor
from ddcos_controller.telemetry.backfill import Backfill
from ddcos_controller.telemetry.clock import HistoryClock
from ddcos_controller.telemetry.collector import Collector, Watched
from ddcos_controller.telemetry.history import AlarmRecord, History
from ddcos_controller.telemetry.host_groups import group_ports
from ddcos_controller.telemetry.hosts import PORT_SHUT, HostWatch
from ddcos_controller.telemetry.symptoms import Sample, Window, sample
from ddcos_controller.telemetry.view import FabricView, Wiring

TICK_S = 0.25
HOUSEKEEPING_S = 10.0
PRUNE_S = 120.0
SAME_EVENT_SAMPLES = 0.75
"""Alarms that are raised within this much of a heartbeat may be the first signs of one failure."""

_STATUS = frozenset({"contact", "about", "links", "ports", "alarms", "lldp", "lldp_speakers"})


def _mtus(plan: Fabric) -> object:
    return plan.intent.hosts.mtu, [(entry.select, entry.mtu) for entry in plan.intent.ports if entry.mtu]


class Telemetry:
    def __init__(self, new_client: Callable[[str], GnmiClient], history: Path) -> None:
        self.collector = Collector(new_client, self._heard)
        self.connect = self.collector.connect
        self.history = History(history)
        self.clock = HistoryClock(*self.history.clock)
        self.backfill = Backfill(self.history, self.clock, self.connect)
        self._filling: asyncio.Task[None] | None = None
        self.changed = Signal()
        """Fires whenever `version` moves on."""
        self.version = 0
        """Counts changes of the plan and of box, link, port and alarm state; counters do not move it."""
        self.alarm_sources: list[Callable[[], Iterable[Alarm]]] = [self._history_alarm]
        """Other services' alarms as they stand. Each is asked at every tick, so it answers from memory."""
        self.metric_sources: list[Callable[[], Iterable[Metric]]] = []
        """Other services' metrics. Each is asked at every scrape."""
        self.mtus_since_s = 0.0
        """When the intent last changed an MTU, by the history's clock."""
        self._assessor = Assessor(self.history.had_carrier)
        self._contributed: list[Alarm] = []
        self._wiring = Wiring(None)
        self._view: FabricView | None = None
        self._reconciled = -1
        self._shown: list[AlarmRecord] | None = None
        self._watched_s: float | None = None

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
            if plan and self._wiring.plan and _mtus(plan) != _mtus(self._wiring.plan):
                self.mtus_since_s = self.clock.now()
            self._wiring = Wiring(plan)
        self._assessor.placed = placed
        self.collector.follow(inventory, len(plan.boxes) if plan else 0, blank)
        self._assessor.counting.keep(inventory)
        self._invalidate()

    @property
    def view(self) -> FabricView:
        if self._view is None:
            self._view = FabricView(self._wiring, self.collector.boxes)
        return self._view

    @property
    def hosts(self) -> HostWatch:
        self._reconcile()
        return self._assessor.hosts

    def alarms(self) -> list[AlarmRecord]:
        """The active alarms, grouped by root, oldest first. Their times are the wall clock's."""
        self._reconcile()
        if self._shown is None:
            self._shown = self._grouped(list(self.history.active.values()))
        return self._by_wall_clock(self._shown)

    def unconfirmed(self) -> list[tuple[Alarm, float]]:
        """Links' alarms that wait for the far end's word, each with since when, by the history's clock."""
        self._reconcile()
        return self._assessor.one_sided.waiting

    async def cleared(self, since_unix_s: float) -> list[AlarmRecord]:
        """The same for those that have cleared."""
        await self.fill_history()
        records = await asyncio.to_thread(self.history.cleared, since_unix_s - self.clock.skew_s)
        return self._by_wall_clock(self._grouped(records))

    async def fill_history(self) -> None:
        """From the logs of the boxes that were not heard for a while, and now are."""
        self.flush()
        if await self.backfill.fill(self.view):
            self._invalidate()

    async def run(self) -> None:
        kept_at = pruned_at = -float("inf")
        while True:
            began = time.monotonic()
            self.collector.expire()
            self.flush()
            if self.backfill.due(self.view) and (self._filling is None or self._filling.done()):
                self._filling = asyncio.create_task(self.fill_history())
            if began - kept_at > HOUSEKEEPING_S:
                kept_at = began
                self._still_watching()
                self.history.file.look_for_damaged()
            if began - pruned_at > PRUNE_S:
                pruned_at = began
                self.history.prune(self.clock.now())
            # However much is changing, this takes at most a tenth of the controller's time.
            await asyncio.sleep(max(TICK_S, min(9 * (time.monotonic() - began), HOUSEKEEPING_S)))

    async def close(self) -> None:
        if self._filling:
            self._filling.cancel()
        self.flush()
        await self.collector.close()
        self._still_watching()
        self.history.file.close()

    def _still_watching(self) -> None:
        self.backfill.save(self.view, self._assessor.counting.samples())
        self.history.still_watching(self.clock.now(), self.clock.lasting_skew_s)

    def flush(self) -> None:
        """Brings the history up to date with all that has been heard."""
        view, now_s, hosts = self.view, self.clock.now(), self._assessor.hosts
        if windows := self._assessor.count(view, self.collector.pace, now_s):
            self.history.record(windows)
        self.backfill.sampled(view, self._assessor.counting.samples)
        self._reconcile()
        if hosts.unsaved and self.history.save_had_carrier({n: hosts.had_carrier[n] for n in hosts.unsaved}):
            hosts.unsaved.clear()
        if self._watched_s is not None or (view.plan and view.settled):
            # A controller that was suspended has missed what came and went meanwhile.
            if (
                self._watched_s is None
                or now_s - self._watched_s > HOUSEKEEPING_S + self.collector.pace.silence_s
            ):
                self.history.begin_watch(now_s)
                if self._watched_s is not None:
                    self.backfill.missed(view.names, self._watched_s)
                else:
                    self._still_watching()
            self._watched_s = now_s

    def samples(self) -> dict[str, Sample]:
        """Each box's counters as far as the history has them."""
        self.flush()
        return self._assessor.counting.samples()

    def window_since(self, name: str, before: Sample, fresh: BoxState) -> Window:
        """What a fresh reading adds to one of `samples`."""
        after, pace = sample(fresh, before), self.collector.pace
        return self._assessor.counting.window(name, before, after, self.view, pace, self.clock.now())

    def _heard(self, box: Watched) -> None:
        touched, box.touched = box.touched, set()
        if "contact" in touched:
            self.backfill.hear(box)
        for port in self._assessor.hear(box, touched, self.clock.now()):
            link = box.state.links.get(port)
            if link and (far := self.collector.boxes.get(link.expected_box)) and not far.live:
                self.collector.retry_now(far.name)
        if not touched.isdisjoint(_STATUS):
            self._invalidate()

    def _invalidate(self) -> None:
        self._view = None
        self.version += 1
        self.changed.fire()

    def _history_alarm(self) -> Iterator[Alarm]:
        if trouble := self.history.file.trouble:
            yield Alarm(STORE_FAILING, "history", trouble)

    def _reconcile(self) -> None:
        now_s, assessor, pace = self.clock.now(), self._assessor, self.collector.pace
        contributed = [alarm for source in self.alarm_sources for alarm in source()]
        if contributed != self._contributed or (
            self._reconciled == self.version and assessor.outdated(now_s)
        ):
            self._contributed = contributed
            self._invalidate()
        if self._reconciled != self.version:
            view, self._reconciled, self._shown = self.view, self.version, None
            alarms = assessor.alarms(view, pace, now_s, self.history.active) + contributed
            same_event_s = SAME_EVENT_SAMPLES * pace.queues_s
            self.history.reconcile(alarms, now_s, view.settled, partial(assessor.cover, view), same_event_s)

    def _grouped(self, records: Sequence[AlarmRecord]) -> list[AlarmRecord]:
        alarms = [record for record in records if record.kind not in (DRAINED, PORT_SHUT)]
        return sorted(group_ports(alarms, self._assessor.hosts.watched()), key=lambda record: record.raised_s)

    def _by_wall_clock(self, records: list[AlarmRecord]) -> list[AlarmRecord]:
        skew_s = self.clock.skew_s
        return [
            replace(
                record,
                raised_s=record.raised_s + skew_s,
                cleared_s=record.cleared_s and record.cleared_s + skew_s,
            )
            for record in records
        ]
