"""Follows each box's counters from sample to sample, and gives what went wrong in between as windows."""

from collections.abc import Container
from dataclasses import dataclass, field

from ddcos.views.state import UP, BoxState
from ddcos_controller.telemetry.collector import SampleRate, Watched
from ddcos_controller.telemetry.symptoms import Metric, Sample, Symptom, Window, sample, symptoms
from ddcos_controller.telemetry.view import FabricView

LINK_UP_BURST_S = 5.0
"""Errors are normal while a link comes up."""

_COUNTS = frozenset(
    {"contact", "about", "link_counts", "port_counts", "classes", "worst_voqs", "voq_classes", "drops"}
)


@dataclass(slots=True)
class _Baseline:
    sample: Sample
    serial: str = ""
    dark: set[str] = field(default_factory=set)
    ports_up: dict[str, int] = field(default_factory=dict)
    """Host ports with carrier, and their speeds."""
    lit_s: dict[str, float] = field(default_factory=dict)
    silent_since_s: float | None = None


class Sampler:
    def __init__(self) -> None:
        self._baselines: dict[str, _Baseline] = {}
        self._counted: set[str] = set()
        self._carrier_losses: list[Window] = []

    def hear(self, box: Watched, touched: set[str], now_s: float) -> set[str]:
        """Returns the fabric ports that have just gained carrier."""
        if not touched.isdisjoint(_COUNTS):
            self._counted.add(box.name)
        known, returned = self._baselines.get(box.name), "contact" in touched
        if known is None:
            return set()
        if not box.live:
            known.silent_since_s = known.silent_since_s or now_s - box.silent_for_s
            return set()
        if returned or "ports" in touched:
            self._note_host_carrier(box, known, returned, now_s)
        if not returned and "links" not in touched:
            return set()
        before, known.dark = known.dark, _dark(box.state)
        known.lit_s |= dict.fromkeys(box.state.links if returned else before - known.dark, now_s)
        return set() if returned else before - known.dark

    def keep(self, boxes: Container[str]) -> None:
        self._baselines = {name: each for name, each in self._baselines.items() if name in boxes}

    def windows(self, view: FabricView, pace: SampleRate, now_s: float) -> list[Window]:
        """Since the last call. Only those with something in them."""
        counted, self._counted = self._counted, set()
        windows, self._carrier_losses = self._carrier_losses, []
        for name in counted:
            box, known = view.boxes.get(name), self._baselines.get(name)
            if box is None or not box.live:
                continue
            state = box.state
            if known and known.silent_since_s:
                windows.append(
                    Window(name, known.silent_since_s, now_s, [Symptom(f"{name}:", Metric.SILENCE, 1)])
                )
            if known and known.serial == state.about.serial:
                after = sample(state, known.sample, whole=bool(known.silent_since_s) and state.sees_chip)
                windows.append(self.window(name, known.sample, after, view, pace, now_s))
                known.sample, known.silent_since_s = after, None
            elif state.sees_chip:
                # What the chip counted before anyone watched cannot be dated.
                first = sample(state, Sample())
                self._baselines[name] = _Baseline(first, state.about.serial, _dark(state), _ports_up(state))
        return [window for window in windows if window.symptoms]

    def samples(self) -> dict[str, Sample]:
        """Each box's counters as far as `windows` has given them."""
        return {name: known.sample for name, known in self._baselines.items()}

    def window(
        self, name: str, before: Sample, after: Sample, view: FabricView, pace: SampleRate, now_s: float
    ) -> Window:
        known = self._baselines.get(name) or _Baseline(before)
        lit_after_s = now_s - pace.counters_s - LINK_UP_BURST_S
        found = [
            symptom
            for symptom in symptoms(name, before, after, view.live)
            if symptom.sign not in (Metric.CRC_ERRORS, Metric.FEC_UNCORRECTABLE)
            or known.lit_s.get(symptom.resource.partition(":")[2], -float("inf")) < lit_after_s
        ]
        return Window(name, known.silent_since_s or now_s - pace.counters_s, now_s, found)

    def _note_host_carrier(self, box: Watched, known: _Baseline, returned: bool, now_s: float) -> None:
        """A port that is shut or given a new speed has not lost carrier, and a silence cannot date a loss."""
        before, known.ports_up = known.ports_up, _ports_up(box.state)
        known.lit_s |= dict.fromkeys(known.ports_up.keys() - before.keys(), now_s)
        lost = [
            Symptom(f"{box.name}:{name}", Metric.CARRIER_LOSSES, 1)
            for name in before.keys() - known.ports_up.keys()
            if (port := box.state.ports.get(name))
            and (port.admin_status, port.oper_status, port.speed) == (UP, "down", before[name])
        ]
        if not returned:
            self._carrier_losses.append(Window(box.name, now_s, now_s, lost))


def _dark(state: BoxState) -> set[str]:
    return {port for port, link in state.links.items() if not link.carrier}


def _ports_up(state: BoxState) -> dict[str, int]:
    return {name: port.speed for name, port in state.ports.items() if port.oper_status == UP}
