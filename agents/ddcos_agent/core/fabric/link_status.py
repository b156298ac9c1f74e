"""The state of each fabric link, with its reason, history and alarm. It decides nothing: `links` does."""

import operator
from collections.abc import Callable

from ddcos.base.masks import members
from ddcos.platform.ids import Role
from ddcos.sdk.events import LinkPeer
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import Context
from ddcos_agent.core.fabric.links import DEFAULT_LINK, Links
from ddcos_agent.core.views import AlarmKind, LinkState, LinkTransition, LinkView

HISTORY_LENGTH = 12

_Row = tuple[Callable[[Links], LinkSet], LinkState, AlarmKind | None, str]
_S, _A = LinkState, AlarmKind
_WRONG_PEER = "worded from what the link shows, which may also make the alarm a duplicate id"

# A link is in the state of the first row that its facts match: facts, state, alarm, reason.
# fmt: off
STATES: list[_Row] = [
    (lambda f: f.working & ~f.errored & ~f.losing, _S.UP,         None, "in service"),
    (lambda f: f.working & ~f.errored,           _S.UP,           _A.CELLS_LOST,
        "in service although probes are lost through it: the box cannot spare it"),
    # In service with errors. A chip that loses cells has one alarm of its own.
    (lambda f: f.working & f.lossy & ~f.uplinks, _S.UP,           None,
        "in service despite cells lost inside this chip: only the far end may isolate it"),
    (lambda f: f.working & ~f.uplinks,           _S.UP,           _A.LINK_ERRORS,
        "in service despite {fault}: only the far end may isolate it"),
    (lambda f: f.working & f.unverified,         _S.UP,           _A.LINK_ERRORS,
        "in service despite {fault}: the chip does not say whether the box can spare it; drain it"),
    (lambda f: f.working,                        _S.UP,           _A.LINK_ERRORS,
        "in service despite {fault}: the box cannot spare it"),
    # Not identified.
    (lambda f: ~f.identified & f.disabled,       _S.DISABLED,     None, "disabled by configuration"),
    (lambda f: ~f.identified & f.peer_seen,      _S.MISCABLED,    _A.MISCABLED, _WRONG_PEER),
    (lambda f: ~f.identified & ~f.planned,       _S.UNUSED,       None, "no cable is planned"),
    (lambda f: ~f.carrier & f.drained,           _S.DRAINED,      None, "drained, and without carrier"),
    (lambda f: ~f.carrier,                       _S.DOWN,         _A.LINK_DOWN, "no carrier"),
    (lambda f: ~f.identified & f.rx_silent,      _S.ONE_WAY,      _A.LINK_ONE_WAY,
        "carrier is up, but nothing is heard any more"),
    (lambda f: ~f.identified,                    _S.UNIDENTIFIED, _A.LINK_UNIDENTIFIED,
        "carrier is up, but the far end gives no id: a blank box, or a dead receive fibre"),
    # Identified, and kept out of service.
    (lambda f: f.wrong_key,                      _S.MISCABLED,    _A.WRONG_KEY,
        "the far end signs with a key that this box does not have; give both the fabric's key"),
    (lambda f: f.duplicate,                      _S.MISCABLED,    _A.DUPLICATE_ID,
        "a second box answers with the far end's id; give it its own slot"),
    (lambda f: f.drained & f.draining,           _S.DRAINED,      None, "the {drained} is being drained"),
    (lambda f: f.drained,                        _S.DRAINED,      None, "the {drained} is drained"),
    (lambda f: f.silent,                         _S.SILENT,       _A.PEER_SILENT,
        "the far box's agent has been silent for longer than the grace time"),
    (lambda f: f.far_drained,                    _S.DRAINED,      None, "drained at the far end"),
    (lambda f: f.errored & f.lossy & ~f.uplinks, _S.ERRORS,       None,
        "isolated for cells lost inside this chip, until a clean soak"),
    (lambda f: f.errored,                        _S.ERRORS,       _A.LINK_ERRORS,
        "isolated for {fault}, until a clean soak"),
    (lambda f: f.losing,                         _S.ERRORS,       _A.CELLS_LOST,
        "isolated because probes are lost through it; it is tried again later"),
    (lambda f: f.flapping,                       _S.DAMPED,       _A.LINK_FLAPPING,
        "flapping: held out of service until it stays up"),
    (lambda f: f.held,                           _S.DAMPED,       None, "just back up"),
    (lambda f: f.err_disabled & f.on_trial,      _S.DAMPED,       None,
        "left out for a moment, to find where cells are lost"),
    (lambda f: f.err_disabled,                   _S.DAMPED,       None,
        "found isolated after a restart; being watched for errors"),
    (lambda f: f.far_rx_silent,                  _S.ONE_WAY,      _A.LINK_ONE_WAY,
        "the far end hears nothing on it"),
    # On its way into service.
    (lambda f: ~f.authenticated,                 _S.WAITING,      None,
        "the far box's agent has not answered yet"),
    (lambda f: f.unwritten,                      _S.WAITING,      None,
        "the chip has refused the link's entry"),
    (lambda f: f.opening,                        _S.WAITING,      None,
        "the chip has not put it in service yet"),
    (lambda f: f.inactive,                       _S.WAITING,      None,
        "isolated at the far end, or not heard there"),
    (lambda f: f.identified,                     _S.WAITING,      None, "isolated at the far end"),
]
# fmt: on

_BLANK = LinkTransition(0.0, LinkState.UNUSED, "the box is not configured")
_RETURNING = (LinkState.DAMPED, LinkState.ERRORS)
"""A link that returns from these keeps its state until the chip has said what became of it."""
_facts = operator.attrgetter(*{fact for row in STATES for fact in row[0].__code__.co_names})
"""Those that the rows read. Only a link for which one of them has changed is matched again."""


def link_view(context: Context, config: BoxConfig | None, link: int) -> LinkView:
    event = context.links.get(link)
    history = context.history.get(link, ())
    last = history[-1] if history and config else _BLANK
    carrier, seen = (event.carrier, event.peer) if event else (False, None)
    expected = config.links.get(link, DEFAULT_LINK).expected if config else None
    return LinkView(link, last.state, last.reason, carrier, seen, expected, last.at_s, history)


class LinkStatus:
    def __init__(self, context: Context, links: Links, config: BoxConfig) -> None:
        self._context = context
        self._links = links
        self.config = config
        self.stale: LinkSet = 0
        """Links to describe again although none of their masks has changed."""
        self.starting = True
        """Peers may not be configured yet, so a nameless far end is no alarm."""
        self._facts = _facts(links)
        self._alarms: dict[int, AlarmKind] = {}
        self._miscabled: LinkSet = 0

    def process(self) -> None:
        context, facts = self._context, _facts(self._links)
        changed = self.stale
        if facts != self._facts:
            for difference in filter(None, map(operator.xor, facts, self._facts)):
                changed |= difference
            self._facts = facts
        if not changed:
            return
        # Whether a wrong peer is a duplicate depends on what the other links show.
        changed |= self._miscabled
        self._miscabled = 0
        context.changes.links |= self.stale
        self.stale = 0
        transition = None
        for link, (_, state, alarm, reason) in self._match(changed):
            history = context.history.get(link, ())
            if self._links.opening >> link & 1 and history and history[-1].state in _RETURNING:
                continue
            if reason is _WRONG_PEER and (seen := context.links[link].peer):
                alarm, reason = self._wrong_peer(link, seen)
            elif "{" in reason:
                lossy = self._links.lossy >> link & 1
                fault = "cells lost inside the far chip" if lossy else "CRC or FEC errors"
                reason = reason.format(fault=fault, drained="box" if self.config.drained else "link")
            elif alarm and self.starting and state is LinkState.UNIDENTIFIED:
                alarm = None
            if not history or history[-1].state is not state or history[-1].reason != reason:
                if transition is None or transition.state is not state or transition.reason != reason:
                    transition = LinkTransition(context.wall_s, state, reason)
                context.history[link] = (*history[1 - HISTORY_LENGTH :], transition)
                context.changes.links |= 1 << link
            if state is LinkState.MISCABLED:
                self._miscabled |= 1 << link
            if alarm or link in self._alarms:
                self._alarm(link, alarm, reason)

    def _match(self, left: LinkSet) -> list[tuple[int, _Row]]:
        rows, links = [], self._links
        for row in STATES:
            if matched := row[0](links) & left:
                for link in members(matched):
                    rows.append((link, row))
                if not (left := left ^ matched):
                    break
        return sorted(rows)

    def _wrong_peer(self, link: int, seen: LinkPeer) -> tuple[AlarmKind, str]:
        config, events = self.config, self._context.links
        expected = config.links.get(link, DEFAULT_LINK).expected
        fix = f"it should go to {self._end(expected)}" if expected else "no cable is planned here"
        far, slot = self._end(seen), config.plan.slot(seen.switch_id)
        kind = AlarmKind.MISCABLED
        if seen.switch_id == config.switch_id:
            back = events.get(seen.link)
            if back and back.peer == LinkPeer(config.switch_id, link):
                what = f"looped back to {far}"
            else:
                kind, what = AlarmKind.DUPLICATE_ID, f"cabled to {far}, another box with this box's id"
        elif twins := [other for other, event in events.items() if event.peer == seen and other != link]:
            kind = AlarmKind.DUPLICATE_ID
            twin = config.port_name(twins[0])
            what = f"cabled to a second {far}, which is also on {twin}: two boxes have one id"
        elif slot and slot.role is Role.NCP and config.slot.role is Role.NCP:
            what = f"cabled NCP to NCP, to {far}"
        else:
            what = f"cabled to {far}"
        return kind, f"{what}; {fix}"

    def _end(self, peer: LinkPeer) -> str:
        return self.config.plan.end_name(peer.switch_id, peer.link)

    def _alarm(self, link: int, kind: AlarmKind | None, reason: str) -> None:
        context, resource = self._context, self.config.plan.end_name(self.config.switch_id, link)
        old = self._alarms.pop(link, None)
        if old and old is not kind:
            context.clear_alarm(old, resource)
        far = context.links[link].peer or self.config.links.get(link, DEFAULT_LINK).expected
        if kind and far:
            self._alarms[link] = kind
            box, port = self._end(far).split(":")
            context.raise_alarm(kind, resource, f"{resource} to {box}:{port}: {reason}", box, port)
