"""Follows a cable through patch panels and circuits.

A cable list does not say which front port of a panel leads to which rear port, so this goes by their names:
`Front 7` leads to `Rear 7`, or over a trunk to `Front 7` of the panel at its other end. That is usual but not
certain, and the caller must treat the result so.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

_MAX_PANELS = 16
_FACE = re.compile(r"front|rear|back|port|(?<![a-z])[fr]p?(?![a-z])")
_TRUNK = re.compile(r"rear|back|trunk|mpo|mtp|(?<![a-z])rp?(?![a-z])")
_PANEL_PORT = re.compile(r"front|rear|(?<![a-z])(mpo|mtp|lc)(?![a-z])")
_PANEL = re.compile(r"panel|cassette|(?<![a-z])(patch|pp|fpp|odf)(?![a-z])")


class Jack(NamedTuple):
    """A port of any device, in lower case."""

    site: str
    device: str
    port: str


class Panels:
    def __init__(
        self, cables: Iterable[tuple[Jack, Jack]], passive: set[Jack], is_active: Callable[[str], bool]
    ) -> None:
        """`passive` holds jacks known to be on panels, and `is_active` knows devices that are not panels."""
        self._passive = {jack[:2] for jack in passive}
        self._is_active = cache(is_active)
        self._numbered: defaultdict[tuple[str, str, str], dict[tuple[Jack, Jack], None]] = defaultdict(dict)
        self._trunks: defaultdict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
        for one, other in cables:
            for near, far in ((one, other), (other, one)):
                self._numbered[*near[:2], _number(near.port)][near, far] = None
                if _TRUNK.search(near.port) and _TRUNK.search(far.port):
                    self._trunks[near[:2]].add(far[:2])

    def is_panel(self, source: Jack, jack: Jack) -> bool:
        """Whether the cable from `source` goes on from `jack`."""
        if not jack.port or self._is_active(jack.device):
            return False
        named = _PANEL.search(jack.device) or _PANEL_PORT.search(jack.port)
        return bool(jack[:2] in self._passive or named or self._onward(source, jack))

    def follow(self, source: Jack, jack: Jack) -> Jack | None:
        """Where the cable from `source` into a panel's `jack` ends, if the names tell."""
        for _ in range(_MAX_PANELS):
            if not (cable := self._onward(source, jack)):
                return None
            source, jack = cable
            if not self.is_panel(source, jack):
                return jack
        return None

    def _onward(self, source: Jack, jack: Jack) -> tuple[Jack, Jack] | None:
        number = _number(jack.port)
        here = self._numbered.get((*jack[:2], number), {})
        if len(here) == 2:
            return next(cable for cable in here if cable != (jack, source))
        panels = self._trunks.get(jack[:2], set()) - {source[:2]}
        if len(here) == 1 and len(panels) == 1:
            there = self._numbered.get((*min(panels), number), {})
            fronts = [(near, far) for near, far in there if far[:2] != jack[:2]]
            return fronts[0] if len(fronts) == 1 else None
        return None


def _number(port: str) -> str:
    """What the front and the rear of one position have in common: `7` of `Front 07` and of `R7`."""
    return " ".join(part.lstrip("0") or "0" for part in re.findall(r"[a-z]+|[0-9]+", _FACE.sub(" ", port)))
