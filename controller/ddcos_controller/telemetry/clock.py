"""The time in which history is kept. It follows no step of the wall clock, so spans and ages stay true."""

import time

STEP_S = 1.0
TRUSTED_AFTER_S = 3600.0
"""A wall clock that was found set back at the start, and stays so for this long, is taken to be right."""


class HistoryClock:
    """Unix time as it was when the history began, and steady since."""

    def __init__(self, skew_s: float = 0.0, last_s: float = 0.0) -> None:
        """`skew_s` is the last run's `lasting_skew_s`, and `last_s` the latest time that it recorded."""
        wall_s = time.time()
        self._set_back = wall_s - skew_s < last_s
        # If it was set back meanwhile, nobody knows how long the controller was away; but it was away.
        self._began_s = last_s + STEP_S if self._set_back else wall_s - skew_s
        self._offset_s = self._began_s - time.monotonic()
        self._skew_s = wall_s - self._began_s

    def now(self) -> float:
        return time.monotonic() + self._offset_s

    @property
    def skew_s(self) -> float:
        """What to add to a time of the history, to get the time that the wall clock now has for it."""
        skew_s = time.time() - self.now()
        if abs(skew_s - self._skew_s) > STEP_S:
            self._skew_s, self._set_back = skew_s, False
        return self._skew_s

    @property
    def lasting_skew_s(self) -> float:
        skew_s = self.skew_s
        return 0.0 if self._set_back and self.now() - self._began_s < TRUSTED_AFTER_S else skew_s
