"""Flap damping, error isolation and the floor under both.

Only the end nearer the hosts takes a link out of service, since it alone can count what it has left.
"""

import math
from collections.abc import Callable

from ddcos.base.masks import mask_of, members
from ddcos.sdk.events import CellsDiscarded, LinkErrors
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.fabric.links import Links
from ddcos_agent.core.views import AlarmKind

HOLD_S = 0.2
"""How long a link that has been down must stay up."""
FLAPPING_HOLD_S = 1.0
"""The same for a flapping link that the box cannot spare."""
LONGEST_DAMPING_S = 16.0
FLAP_HALF_LIFE_S = 30.0
FLAPPING_PENALTY = 2.5
"""Each loss of the link adds 1 to its penalty, so the third in quick succession makes it a flapping link."""

START_UP_S = 4.0
"""SerDes training makes errors; those of a link's first seconds are ignored."""
CELLS_PER_CRC_ERROR = 61_035_156
"""The limit that SONiC's fabric monitor uses."""
QUIET_S = 2.5
"""A chip reports errors about once a second, so this much silence means that they have stopped."""
MOST_DOUBLINGS = 4
"""Errors that only traffic shows pass every soak, so a link's soak doubles each time that they return."""
FORGIVEN_AFTER_SOAKS = 32


def capacity_floor(min_capacity: float, planned: LinkSet) -> int:
    # Rounding first keeps 0.7 × 10 from becoming 8.
    return max(1, math.ceil(round(min_capacity * planned.bit_count(), 9)))


class LinkHealth:
    def __init__(self, context: Context, links: Links, config: BoxConfig) -> None:
        self._context = context
        self._links = links
        self.config = config
        self._up_s: dict[int, float] = {}
        self._penalties: dict[int, tuple[float, float]] = {}
        self._strikes: dict[int, float] = {}
        # Each of these maps a link to the time at which it leaves that condition.
        self._held: dict[int, float] = {}
        self._flapping: dict[int, float] = {}
        self._errored: dict[int, float] = {}
        self._rx_errors: dict[int, float] = {}
        self._probation: dict[int, float] = {}
        self._reprieved: dict[int, float] = {}
        self._far_rx_errors: LinkSet = 0
        self._offences: dict[int, tuple[int, float]] = {}
        self._discard_strike_s = -NEVER
        self._discarding_s = NEVER
        """When the alarm for this chip's own discards clears."""
        self.due_s = NEVER

    @property
    def busy(self) -> bool:
        """A soak counts only once the errors have stopped, since until then it has no end."""
        links = self._links
        soaking = links.err_disabled & links.errored & ~(links.rx_errors | links.far_rx_errors)
        return bool(self._held or self._flapping or self._probation or soaking)

    def put_on_probation(self, isolated: LinkSet) -> None:
        self._probation = dict.fromkeys(members(isolated), self._context.now_s + QUIET_S)

    def link_lost(self, link: int) -> None:
        if self._links.uplinks >> link & 1:
            self._penalties[link] = (self._penalty(link) + 1, self._context.now_s)
            for condition in (self._held, self._flapping, self._probation):
                condition.pop(link, None)

    def link_found(self, link: int) -> None:
        now_s = self._up_s[link] = self._context.now_s
        if link not in self._penalties:
            return
        penalty = self._penalty(link)
        if penalty < FLAPPING_PENALTY:
            self._held[link] = now_s + HOLD_S
        else:
            self._held[link] = now_s + FLAPPING_HOLD_S
            self._flapping[link] = now_s + min(2 ** (penalty - 2), LONGEST_DAMPING_S)

    def _penalty(self, link: int) -> float:
        """It is capped, so that a link that flapped for a week is forgiven as soon as any other."""
        penalty, at_s = self._penalties.get(link, (0.0, self._context.now_s))
        return min(8.0, penalty * math.pow(0.5, (self._context.now_s - at_s) / FLAP_HALF_LIFE_S))

    def errors(self, report: LinkErrors) -> None:
        """One bad report may be a stray burst; a second within the soak time marks the link."""
        link, now_s = report.link, self._context.now_s
        bad = report.fec_uncorrectable or report.crc_errors * CELLS_PER_CRC_ERROR > report.cells
        training = now_s < self._up_s.get(link, -NEVER) + START_UP_S and link not in self._errored
        if not bad or training or not self._links.identified >> link & 1:
            return
        if now_s < self._strikes.get(link, -NEVER) or link in self._probation:
            self._mark(link)
            self._rx_errors[link] = now_s + QUIET_S
            self._context.dirty = True
        self._strikes[link] = now_s + self._soak_s

    def discards(self, report: CellsDiscarded) -> None:
        """Every cell that crosses a chip uses a link below it, so the boxes there are asked to avoid it."""
        context, links, box = self._context, self._links, self.config.chip_name
        if not report.cells:
            return
        if context.now_s < self._discard_strike_s:
            below = links.identified & ~links.uplinks
            links.lossy |= below
            for link in members(below):
                self._mark(link)
                self._rx_errors[link] = context.now_s + QUIET_S
            ends = (self._errored[link] for link in members(below))
            self._discarding_s = max(ends, default=context.now_s + self._soak_s) + QUIET_S
            text = f"the chip of {box} is losing cells to an internal fault; drain the box and replace it"
            context.raise_alarm(AlarmKind.CELLS_DISCARDED, box, text)
            context.dirty = True
        self._discard_strike_s = context.now_s + self._soak_s

    @property
    def _soak_s(self) -> float:
        return max(self.config.timers.soak_s, QUIET_S)

    def _mark(self, link: int) -> None:
        now_s = self._context.now_s
        doublings, last_s = self._offences.get(link, (0, -NEVER))
        if link not in self._errored and not self._far_rx_errors >> link & 1:
            forgiven = now_s - last_s > FORGIVEN_AFTER_SOAKS * self._soak_s
            doublings = 0 if forgiven else min(doublings + 1, MOST_DOUBLINGS)
        self._offences[link] = (doublings, now_s)
        self._errored[link] = now_s + self._soak_s * (1 << doublings)

    def process(self, needed: Callable[[int, LinkSet], bool]) -> None:
        """`needed(link, kept)` says whether some path would be lost with only the `kept` links."""
        links, now_s = self._links, self._context.now_s
        far_rx_errors = links.far_rx_errors & links.uplinks & links.identified
        if far_rx_errors != self._far_rx_errors:
            for link in members(self._far_rx_errors ^ far_rx_errors):
                self._mark(link)
            self._far_rx_errors = far_rx_errors
        if self._discarding_s <= now_s:
            self._discarding_s = NEVER
            self._context.clear_alarm(AlarmKind.CELLS_DISCARDED, self.config.chip_name)
        self.due_s = self._discarding_s
        links.held = self._current(self._held)
        links.flapping = self._current(self._flapping)
        links.errored = self._current(self._errored) | far_rx_errors
        links.lossy = (links.lossy | links.far_lossy) & links.errored
        links.rx_errors = self._current(self._rx_errors)
        links.on_probation = self._current(self._probation)
        suspects = links.flapping | links.errored | links.on_probation | links.losing | links.on_trial
        suspects &= links.uplinks
        links.err_disabled = suspects & ~self._kept(suspects, needed) if suspects else 0
        self._current(self._reprieved)

    def _current(self, condition: dict[int, float]) -> LinkSet:
        if not condition:
            return 0
        for link, until_s in list(condition.items()):
            if until_s <= self._context.now_s:
                del condition[link]
            else:
                self.due_s = min(self.due_s, until_s)
        return mask_of(condition)

    def _kept(self, suspects: LinkSet, needed: Callable[[int, LinkSet], bool]) -> LinkSet:
        links, context = self._links, self._context
        available = links.available & links.uplinks & ~links.inactive
        kept = available & (~suspects | self._current(self._reprieved))
        # Links in service go first, so that the choice is stable; then those that at least corrupt nothing.
        candidates = sorted(
            members(available & ~kept),
            key=lambda link: (~links.offered >> link & 1, (links.errored | links.losing) >> link & 1),
        )
        for link in candidates:
            if needed(link, kept):
                kept |= 1 << link
                if links.err_disabled & links.errored & 1 << link:
                    # Two boxes may each have isolated the other's last path. Both now restore theirs, and a
                    # random wait lets only one of them try again.
                    wait_s = self.config.timers.soak_s * (0.5 + context.fraction())
                    self._reprieved[link] = context.now_s + wait_s
        floor = capacity_floor(self.config.min_capacity, links.uplinks)
        for link in candidates:
            if (kept & ~links.unverified).bit_count() < floor:
                kept |= 1 << link
        # Only opening an inactive link shows whether its far end is open. So all are opened, and as
        # they become active the rules above choose among them.
        short = kept.bit_count() < floor
        untried = members(links.available & links.inactive & suspects)
        return kept | mask_of(link for link in untried if short or needed(link, kept))
