"""Decides which alarms stand, from what the boxes have said. It does no I/O, and is told the time."""

from collections.abc import Mapping

from ddcos.fabric.intent.selectors import Endpoint
from ddcos_controller.telemetry import alarms as kinds
from ddcos_controller.telemetry.alarms import (
    Alarm,
    Key,
    failed_boxes,
    wrong_speeds,
    wrong_tenants,
)
from ddcos_controller.telemetry.collector import SampleRate, Watched
from ddcos_controller.telemetry.counter_alarms import CounterAlarms
from ddcos_controller.telemetry.counting import Sampler
from ddcos_controller.telemetry.grouping import group_alarms
from ddcos_controller.telemetry.history import AlarmRecord, Suppression
from ddcos_controller.telemetry.hosts import HostWatch, PortState
from ddcos_controller.telemetry.link_alarms import switched_off
from ddcos_controller.telemetry.loss import LossWatch
from ddcos_controller.telemetry.one_sided import OneSidedReports
from ddcos_controller.telemetry.partitions import PartitionWatch
from ddcos_controller.telemetry.startups import BootGrace
from ddcos_controller.telemetry.symptoms import Window
from ddcos_controller.telemetry.view import FabricView

_HOST_TOPICS = frozenset({"contact", "ports", "lldp", "lldp_speakers"})
_ALWAYS_KNOWN = frozenset(
    {
        kinds.MANAGEMENT_DOWN,
        kinds.BOX_MISSING,
        kinds.PACKET_LOSS,
        kinds.TABLE_DAMAGED,
        kinds.STORE_FAILING,
        kinds.CERTIFICATE_EXPIRING,
        kinds.CLOCK_OFF,
    }
)
_OF_A_WHOLE_BOX = frozenset(
    {kinds.BOX_DOWN, kinds.BOX_UNREACHABLE, kinds.BOX_ISOLATED, kinds.BOX_BLANK, "wrong-key", "peer-silent"}
)


class Assessor:
    def __init__(self, had_carrier: Mapping[str, dict[str, str]] | None = None) -> None:
        self.counting = Sampler()
        self.hosts = HostWatch(had_carrier)
        self.placed: Mapping[str, int] = {}
        """The revision that each box should hold; empty while that is undecided."""
        self._loss = LossWatch()
        self._counter_alarms = CounterAlarms()
        self._parted = PartitionWatch()
        self._startups = BootGrace()
        self.one_sided = OneSidedReports()
        self._blind: set[str] = set()
        self._from_counters: list[Alarm] = []
        self._roots: dict[str, Alarm] = {}

    def hear(self, box: Watched, touched: set[str], now_s: float) -> set[str]:
        """After each change of a box. Returns the fabric ports that have just gained carrier."""
        was_blind = box.name in self._blind
        if "alarms" in touched or "contact" in touched:
            (self._blind.discard if box.state.sees_chip else self._blind.add)(box.name)
        if not touched.isdisjoint(_HOST_TOPICS) or was_blind != (box.name in self._blind):
            self.hosts.changed(box.name, returned="contact" in touched)
        self._loss.hear(box, touched, now_s)
        return self.counting.hear(box, touched, now_s)

    def count(self, view: FabricView, pace: SampleRate, now_s: float) -> list[Window]:
        """At every tick. Returns what went wrong since the last."""
        windows = self.counting.windows(view, pace, now_s)
        self._loss.count(windows, view, pace, now_s)
        self._counter_alarms.count(windows, view, pace, now_s)
        self._parted.count(windows, view, pace, now_s)
        return windows

    def outdated(self, now_s: float) -> bool:
        """Whether time or counters have changed the alarms since they were last asked for."""
        due = min(self.hosts.due_s, self._startups.due_s, self.one_sided.due_s) <= now_s
        return due or self._from_counters != self._counted_alarms()

    def alarms(
        self, view: FabricView, pace: SampleRate, now_s: float, standing: Mapping[Key, AlarmRecord]
    ) -> list[Alarm]:
        """`standing` has the alarms that are active already."""
        faulty = {record.resource for record in standing.values() if record.under}
        self.hosts.refresh(view, now_s)
        self._roots = roots = {alarm.resource: alarm for alarm in failed_boxes(view)}
        self._startups.hold(view, roots, faulty, now_s)
        self._from_counters = self._counted_alarms()
        return [
            *self.one_sided.believed(view, group_alarms(view, roots), standing, now_s, pace.queues_s + 1),
            *self.hosts.alarms(now_s),
            *self._from_counters,
            *wrong_speeds(view, self.placed),
            *wrong_tenants(view, self.placed),
            *switched_off(view),
        ]

    def _counted_alarms(self) -> list[Alarm]:
        """A box has one `packet-loss`, whatever the reasons. That it is partitioned says most."""
        found = (*self._loss.alarms, *self._parted.alarms, *self._counter_alarms.alarms)
        return list({alarm.key: alarm for alarm in found}.values())

    def cover(self, view: FabricView, record: AlarmRecord) -> Suppression | None:
        """What keeps it unknown whether an alarm that the last `alarms` did not give has cleared."""
        box, _, port = record.resource.partition(":")
        if record.kind in _ALWAYS_KNOWN or box not in view.peers:
            return None
        if record.kind in _OF_A_WHOLE_BOX and not port:
            return Suppression(box, len(view.names)) if not view.live and len(self._roots) > 1 else None
        if record.kind == kinds.WRONG_TENANT and not self.placed and box in view.witnesses:
            return Suppression("")
        on_cable = port.startswith("fab")
        ends = (record.resource, *(record.affects if on_cable else ()))
        boxes = [end.partition(":")[0] for end in ends]
        links = [link for end in ends for link in view.link_ends(end)] if on_cable else []
        for name in dict.fromkeys([*boxes, *map(view.chip, links)]):
            root = self._roots.get(name)
            unseen = on_cable or name not in view.witnesses or name in self._startups.starting
            if root and root.kind != kinds.BOX_UNREACHABLE and unseen:
                return Suppression(
                    name, view.link_count(name) // (view.plan.topology.links_per_cage if view.plan else 1)
                )
        if record.kind == kinds.DRAINED and not port:
            boxes += (far.box for far in view.peers[box].values())
        if not any(name in view.witnesses for name in boxes):
            return Suppression(box)
        waiting = self.hosts.port(Endpoint(box, port)) if record.kind == kinds.HOST_PORT_DOWN else None
        return Suppression("") if waiting and waiting.state in (PortState.DOWN, PortState.UNKNOWN) else None
