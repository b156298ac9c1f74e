"""Alarms for what only counters show, other than loss: a bad host cable, and a chip's damaged table."""

from ddcos.fabric.intent.selectors import Endpoint
from ddcos_controller.telemetry.alarms import LINK_ERRORS, TABLE_DAMAGED, Alarm, Key
from ddcos_controller.telemetry.collector import SampleRate
from ddcos_controller.telemetry.symptoms import Metric, Window
from ddcos_controller.telemetry.view import FabricView


class CounterAlarms:
    def __init__(self) -> None:
        self._seen_s: dict[Key, float] = {}
        self._raised: dict[Key, Alarm] = {}

    @property
    def alarms(self) -> list[Alarm]:
        return list(self._raised.values())

    def count(self, windows: list[Window], view: FabricView, pace: SampleRate, now_s: float) -> None:
        for window in windows:
            for resource, sign, _ in window.symptoms:
                end = Endpoint(window.box, resource.partition(":")[2])
                if sign is Metric.AUDIT_REPAIRS:
                    text = (
                        f"{end.box} found entries of its chip's tables changed, and put them right;"
                        " traffic may have been lost. If it happens again, replace the box"
                    )
                    self._raise(Alarm(TABLE_DAMAGED, end.box, text), now_s)
                elif sign in (Metric.DAMAGED_FRAMES, Metric.FEC_UNCORRECTABLE) and not end.is_fabric:
                    self._note_errors(end, view, now_s)
        for key in [key for key, at_s in self._seen_s.items() if now_s - at_s >= pace.hold_s]:
            del self._seen_s[key]
            self._raised.pop(key, None)

    def _note_errors(self, end: Endpoint, view: FabricView, now_s: float) -> None:
        """One sample with errors may be a stray burst."""
        if self._seen_s.setdefault((LINK_ERRORS, str(end)), now_s) < now_s:
            host = view.host_name(end) or ""
            text = f"{end} receives errors from {host or 'its host'}; clean or replace the cable"
            self._raise(Alarm(LINK_ERRORS, str(end), text, host=host), now_s)

    def _raise(self, alarm: Alarm, now_s: float) -> None:
        self._raised[alarm.key], self._seen_s[alarm.key] = alarm, now_s
