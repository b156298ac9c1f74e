"""The fabric link protocol: which links may carry data.

A link enters service in three steps, and each end takes them by itself:

    identified ──signed hello──► authenticated ──nothing holds it──► offered ──far end too──► working

The chip identifies a link when it has carrier and shows the planned peer. The peer's agent authenticates it
with a hello signed with the fabric's key; chips that learn reachability carry no hellos, so there the chip's
word is enough. This end then offers it, by lifting its isolation, unless it is held down, err-disabled or
drained. It works once the far end has done the same.

Every fact is a bit mask of links, so one operation handles them all. Events move the handshake's facts by
`TRANSITIONS`, and `decide` derives the rest. `link_status.STATES` names the state that they add up to.
"""

from dataclasses import dataclass
from typing import Literal

from ddcos.sdk.events import LinkChanged, LinkPeer
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.config import BoxConfig, LinkConfig

DEFAULT_LINK = LinkConfig()

LinkEvent = Literal[
    "found", "lost", "hello", "peer-heard", "restarted", "rekeyed", "bad-mac", "duplicate-id", "timeout"
]

# fmt: off
TRANSITIONS: dict[LinkEvent, tuple[list[str], list[str]]] = {
    # event          sets               clears
    "found":        (["identified"],    []),
    "lost":         ([],                ["identified", "authenticated", "wrong_key", "duplicate", "silent"]),
    "hello":        (["authenticated"], ["wrong_key", "duplicate"]),
    "bad-mac":      (["wrong_key"],     ["authenticated"]),  # an authenticated link is forgiven one
    "duplicate-id": (["duplicate"],     []),
    # These apply to all the links of a peer.
    "peer-heard":   ([],                ["silent"]),
    "restarted":    ([],                ["authenticated"]),
    "timeout":      (["silent"],        ["authenticated"]),  # no hello for the grace time
    "rekeyed":      ([],                ["authenticated"]),  # none of the old keys is left
}
# fmt: on


@dataclass(slots=True)
class Links:
    # From the configuration.
    planned: LinkSet = 0
    uplinks: LinkSet = 0
    """Planned links of which this box is the end nearer the hosts."""
    disabled: LinkSet = 0
    drained: LinkSet = 0

    # From the chip.
    carrier: LinkSet = 0
    peer_seen: LinkSet = 0
    """With carrier, and showing some peer."""
    identified: LinkSet = 0
    """Enabled, with carrier, and showing the expected peer."""
    rx_silent: LinkSet = 0
    """The peer vanished and the carrier did not."""
    far_isolated: LinkSet = 0
    far_unknown: LinkSet = 0
    """The chip cannot tell whether the far end has isolated these."""
    inactive: LinkSet = 0
    """The chip says only that one end or the other isolates these."""

    # From peers' messages.
    authenticated: LinkSet = 0
    """The peer's living agent has signed a message on the link since it was identified."""
    wrong_key: LinkSet = 0
    duplicate: LinkSet = 0
    silent: LinkSet = 0
    far_blocked: LinkSet = 0
    far_drained: LinkSet = 0
    far_rx_errors: LinkSet = 0
    far_rx_silent: LinkSet = 0
    far_lossy: LinkSet = 0
    unverified: LinkSet = 0
    """Neither the chip nor a message can tell whether the far end uses these."""

    # From link health.
    held: LinkSet = 0
    """Just back up: out of service whatever the capacity."""
    flapping: LinkSet = 0
    errored: LinkSet = 0
    rx_errors: LinkSet = 0
    """Errors are arriving at this end now."""
    lossy: LinkSet = 0
    """Errored because the chip at the upper end discards cells."""
    on_probation: LinkSet = 0
    """Found isolated by a restarted agent, which does not know why."""
    err_disabled: LinkSet = 0
    """Suspect for any reason, and the box can spare them."""

    # From the search for lost cells.
    losing: LinkSet = 0
    """Probes are lost through these."""
    on_trial: LinkSet = 0
    """To be left out for a moment, to see whether the loss ends."""

    # Decided from all the above.
    draining: LinkSet = 0
    offered: LinkSet = 0
    """Not isolated at this end."""
    opening: LinkSet = 0
    """Offered a moment ago, and the chip has yet to say that they are active."""
    unwritten: LinkSet = 0
    """The chip has refused the link's entry."""
    working: LinkSet = 0
    leaving: LinkSet = 0
    """Being drained at either end: they still carry cells, but are used only where nothing else is left."""

    def configure(self, config: BoxConfig, count: int) -> None:
        own = config.switch_id
        self.planned = self.uplinks = self.disabled = self.drained = 0
        for link in range(count):
            bit, link_config = 1 << link, config.links.get(link, DEFAULT_LINK)
            if link_config.expected:
                self.planned |= bit
                if link_config.expected.switch_id > own:
                    self.uplinks |= bit
            if not link_config.enabled:
                self.disabled |= bit
            if link_config.drained or config.drained:
                self.drained |= bit

    def observe(self, event: LinkChanged, expected: LinkPeer | None) -> None:
        bit = 1 << event.link
        self.carrier = self.carrier | bit if event.carrier else self.carrier & ~bit
        self.peer_seen = self.peer_seen | bit if event.carrier and event.peer else self.peer_seen & ~bit
        if not event.carrier or event.peer is not None:
            if self.rx_silent:
                self.rx_silent &= ~bit
        elif self.identified & bit:
            self.rx_silent |= bit
        right = event.carrier and expected is not None and event.peer == expected and not self.disabled & bit
        if bool(right) != bool(self.identified & bit):
            self.on("found" if right else "lost", bit)
        self.far_isolated = self.far_isolated | bit if event.far_isolated else self.far_isolated & ~bit
        unknown = event.far_isolated is None and event.active is None
        self.far_unknown = self.far_unknown | bit if unknown else self.far_unknown & ~bit
        inactive = event.far_isolated is None and event.active is False
        self.inactive = self.inactive | bit if inactive else self.inactive & ~bit

    def on(self, event: LinkEvent, links: LinkSet) -> None:
        sets, clears = TRANSITIONS[event]
        for fact in sets:
            setattr(self, fact, getattr(self, fact) | links)
        for fact in clears:
            setattr(self, fact, getattr(self, fact) & ~links)

    @property
    def barred(self) -> LinkSet:
        return self.held | self.err_disabled | self.drained & ~self.draining

    @property
    def far_out(self) -> LinkSet:
        return self.far_isolated | self.far_blocked & self.far_unknown

    @property
    def available(self) -> LinkSet:
        """The links that would work if none were err-disabled here. Of inactive ones that is only a hope."""
        return self.authenticated & ~(
            self.held | self.drained | self.far_drained | self.far_out | self.unwritten
        )

    def decide(self) -> None:
        self.offered = self.authenticated & ~self.barred
        passing = self.offered & ~(self.far_out | self.unwritten | self.inactive)
        self.leaving = passing & (self.drained | self.far_drained)
        self.working = passing & ~self.leaving
