"""Raises `packet-loss` for an NCP that drops traffic because it is partitioned from another in service.

`no-route` is as a rule the sender's mistake, and `unreachable` follows from a dead or drained NCP. But two
sound NCPs drop each other's traffic for the same reasons when no path joins them, or one lacks the other's
record.
"""

from collections.abc import Mapping

from ddcos.base.wording import natural, some
from ddcos.platform.ids import Role
from ddcos.views.state import UNKNOWN, BoxState
from ddcos_controller.telemetry.alarms import PACKET_LOSS, Alarm
from ddcos_controller.telemetry.collector import SampleRate
from ddcos_controller.telemetry.symptoms import Metric, Window
from ddcos_controller.telemetry.view import FabricView

PATIENCE_LAGS = 2
"""Links and records take a moment to come, and the boxes do not report at one time."""
_REASONS = ("no-route", "discard-route", "unreachable")
"""A shorter route that discards catches what would otherwise have no route."""


class PartitionWatch:
    def __init__(self) -> None:
        self._dropped_s: dict[str, float] = {}
        self._parted_s: dict[str, float] = {}
        """Since when each of the NCPs that drop has been partitioned."""
        self._looked_s = -float("inf")
        self.alarms: list[Alarm] = []

    def count(self, windows: list[Window], view: FabricView, pace: SampleRate, now_s: float) -> None:
        for window in windows:
            for resource, sign, _ in window.symptoms:
                if sign is Metric.DROPS and resource.partition(":")[2] in _REASONS:
                    self._dropped_s[window.box] = now_s
        if now_s - self._looked_s < pace.counters_s:
            return
        self._looked_s = now_s
        self._dropped_s = {name: at_s for name, at_s in self._dropped_s.items() if now_s - at_s < pace.hold_s}
        causes = _causes(view) if self._dropped_s else {}
        self._parted_s = {name: self._parted_s.get(name, now_s) for name in self._dropped_s if name in causes}
        due_s = now_s - PATIENCE_LAGS * pace.lag_s
        self.alarms = []
        if names := sorted((name for name, at_s in self._parted_s.items() if at_s <= due_s), key=natural):
            text = f"traffic is dropped in {some(names)}: {causes[names[0]]}"
            self.alarms = [Alarm(PACKET_LOSS, names[0], text, names[1:])]


def _causes(view: FabricView) -> dict[str, str]:
    """For each NCP in service that is partitioned from another, how, and what to do."""
    ncps = {
        name: state
        for name, state in view.witnesses.items()
        if name.startswith(Role.NCP) and view.capacity.get(name)
    }
    return _without_a_record(view, ncps) | (_without_a_path(view, ncps) if view.outages else {})


def _without_a_record(view: FabricView, ncps: Mapping[str, BoxState]) -> dict[str, str]:
    """Their chips hold fewer ports than these NCPs have between them."""
    inband_ports = view.plan.ids.ncp_count if view.plan else 0
    ports = inband_ports + sum(len(state.host_ports()) for state in ncps.values())
    return {
        name: f"{name} has not learned the hosts of every other NCP; 'ddcos verify' names the one"
        for name, state in ncps.items()
        if (held := state.usage.get("system-ports")) and held.used < ports
    }


def _without_a_path(view: FabricView, ncps: Mapping[str, BoxState]) -> dict[str, str]:
    """A path goes up and then down, so two NCPs have one if some chip is above both."""
    out = {link.lower for link, outage in view.outages.items() if outage.state != UNKNOWN}

    def neighbors(name: str, role: Role) -> set[str]:
        links = view.links_of(name)
        return {view.chip(far) for end, far in links if far.box.startswith(role) and end not in out}

    chips = view.plan.topology.chips if view.plan else ()
    spines = {name: neighbors(name, Role.SPINE) for name in chips if name.startswith(Role.NCF)}
    below: dict[frozenset[str], list[str]] = {}
    for name in ncps:
        ncfs = neighbors(name, Role.NCF)
        below.setdefault(frozenset(ncfs.union(*(spines[ncf] for ncf in ncfs))), []).append(name)
    return {
        name: f"no path joins {name} and {others[0]}; undrain or mend links, which 'ddcos show links' lists"
        for above, names in below.items()
        for other, others in below.items()
        if above.isdisjoint(other)
        for name in names
    }
