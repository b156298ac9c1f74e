"""How long to wait before trying again."""

import random


class Backoff:
    """Waits that double up to a bound. Each is cut by up to half, so that boxes which fail together part."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s = self._wait_s = min(first_s, longest_s)
        self._longest_s = longest_s

    def next_s(self) -> float:
        wait_s, self._wait_s = self._wait_s, min(2 * self._wait_s, self._longest_s)
        return wait_s * random.uniform(0.5, 1)

    def reset(self) -> None:
        self._wait_s = self._first_s
