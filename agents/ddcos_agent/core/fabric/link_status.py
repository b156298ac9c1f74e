"""Why each link is in its state, for people: state, reason, history and alarms. It decides nothing."""

import operator

from ddcos.base.masks import members
from ddcos.platform.ids import Role
from ddcos.sdk.events import LinkPeer
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import Context
from ddcos_agent.core.fabric.links import DEFAULT_LINK, Links
from ddcos_agent.core.views import AlarmKind, LinkState, LinkTransition, LinkView

HISTORY_LENGTH = 12

_Status = tuple[LinkState, str, AlarmKind | None]
_UP: _Status = (LinkState.UP, "in service", None)
_BLANK = LinkTransition(0.0, LinkState.UNUSED, "the box is not configured")
_RETURNING = (LinkState.DAMPED, LinkState.ERRORS)
"""A link that returns from these keeps its state until the chip has said what became of it."""
_facts = operator.attrgetter(*Links.__slots__)


def link_view(context: Context, config: BoxConfig | None, link: int) -> LinkView:
    event = context.links.get(link)
    history = context.history.get(link, ())
    last = history[-1] if history and config else _BLANK
    return LinkView(
        link=link,
        state=last.state,
        reason=last.reason,
        carrier=bool(event and event.carrier),
        seen=event.peer if event else None,
        expected=config.links.get(link, DEFAULT_LINK).expected if config else None,
        since_s=last.at_s,
        history=history,
    )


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
            for new, old in zip(facts, self._facts, strict=True):
                if new != old:
                    changed |= new ^ old
            self._facts = facts
        if not changed:
            return
        # Whether a wrong peer is a duplicate depends on what the other links show.
        changed |= self._miscabled
        self._miscabled = 0
        context.changes.links |= self.stale
        self.stale = 0
        transition = None
        for link in members(changed):
            history = context.history.get(link, ())
            if self._links.opening >> link & 1 and history and history[-1].state in _RETURNING:
                continue
            state, reason, alarm = self._status(link)
            if not history or history[-1].state is not state or history[-1].reason != reason:
                if transition is None or transition.state is not state or transition.reason != reason:
                    transition = LinkTransition(context.wall_s, state, reason)
                context.history[link] = (*history[1 - HISTORY_LENGTH :], transition)
                context.changes.links |= 1 << link
            if state is LinkState.MISCABLED:
                self._miscabled |= 1 << link
            if alarm or link in self._alarms:
                self._alarm(link, alarm, reason)

    def _status(self, link: int) -> _Status:
        links, bit = self._links, 1 << link
        if links.working & bit:
            if not links.errored & bit:
                return _UP
            if not links.uplinks & bit:
                why = "only the far end may isolate it"
            elif links.unverified & bit:
                why = "the chip does not say whether the box can spare it; drain it"
            else:
                why = "the box cannot spare it"
            fault, alarm = self._fault(bit)
            return LinkState.UP, f"in service despite {fault}: {why}", alarm
        if not links.identified & bit:
            return self._unidentified(link)
        if links.wrong_key & bit:
            reason = "the far end signs with a key that this box does not have; give both the fabric's key"
            return LinkState.MISCABLED, reason, AlarmKind.WRONG_KEY
        if links.duplicate & bit:
            reason = "a second box answers with the far end's id; give it its own slot"
            return LinkState.MISCABLED, reason, AlarmKind.DUPLICATE_ID
        if links.drained & bit:
            what = "box" if self.config.drained else "link"
            done = "is being drained" if links.draining & bit else "is drained"
            return LinkState.DRAINED, f"the {what} {done}", None
        if links.silent & bit:
            reason = "the far box's agent has been silent for longer than the grace time"
            return LinkState.SILENT, reason, AlarmKind.PEER_SILENT
        if links.far_drained & bit:
            return LinkState.DRAINED, "drained at the far end", None
        if links.errored & bit:
            fault, alarm = self._fault(bit)
            return LinkState.ERRORS, f"isolated for {fault}, until a clean soak", alarm
        if links.flapping & bit:
            return (
                LinkState.DAMPED,
                "flapping: held out of service until it stays up",
                AlarmKind.LINK_FLAPPING,
            )
        if links.held & bit:
            return LinkState.DAMPED, "just back up", None
        if links.err_disabled & bit:
            return LinkState.DAMPED, "found isolated after a restart; being watched for errors", None
        if links.far_rx_silent & bit:
            return LinkState.ONE_WAY, "the far end hears nothing on it", AlarmKind.LINK_ONE_WAY
        if not links.authenticated & bit:
            return LinkState.WAITING, "the far box's agent has not answered yet", None
        if links.unwritten & bit:
            return LinkState.WAITING, "the chip has refused the link's entry", None
        if links.opening & bit:
            return LinkState.WAITING, "the chip has not put it in service yet", None
        if links.inactive & bit:
            return LinkState.WAITING, "isolated at the far end, or not heard there", None
        return LinkState.WAITING, "isolated at the far end", None

    def _fault(self, bit: LinkSet) -> tuple[str, AlarmKind | None]:
        if not self._links.lossy & bit:
            return "CRC or FEC errors", AlarmKind.LINK_ERRORS
        if self._links.uplinks & bit:
            return "cells lost inside the far chip", AlarmKind.LINK_ERRORS
        # The box has one alarm of its own for this.
        return "cells lost inside this chip", None

    def _unidentified(self, link: int) -> _Status:
        links, bit, event = self._links, 1 << link, self._context.links[link]
        if links.disabled & bit:
            return LinkState.DISABLED, "disabled by configuration", None
        if event.carrier and event.peer:
            return self._wrong_peer(link, event.peer)
        if not links.planned & bit:
            return LinkState.UNUSED, "no cable is planned", None
        if links.drained & bit and not event.carrier:
            return LinkState.DRAINED, "drained, and without carrier", None
        if not event.carrier:
            return LinkState.DOWN, "no carrier", AlarmKind.LINK_DOWN
        if links.rx_silent & bit:
            return LinkState.ONE_WAY, "carrier is up, but nothing is heard any more", AlarmKind.LINK_ONE_WAY
        reason = "carrier is up, but the far end gives no id: a blank box, or a dead receive fibre"
        return LinkState.UNIDENTIFIED, reason, None if self.starting else AlarmKind.LINK_UNIDENTIFIED

    def _wrong_peer(self, link: int, seen: LinkPeer) -> _Status:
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
            what = f"cabled to a second {far}, which is also on fab{twins[0] + 1}: two boxes have one id"
        elif slot and slot.role is Role.NCP and config.slot.role is Role.NCP:
            what = f"cabled NCP to NCP, to {far}"
        else:
            what = f"cabled to {far}"
        return LinkState.MISCABLED, f"{what}; {fix}", kind

    def _end(self, peer: LinkPeer) -> str:
        return f"{self.config.plan.box_name(peer.switch_id)}:fab{peer.link + 1}"

    def _alarm(self, link: int, kind: AlarmKind | None, reason: str) -> None:
        context, resource = self._context, f"{self.config.slot.name}:fab{link + 1}"
        old = self._alarms.pop(link, None)
        if old and old is not kind:
            context.clear_alarm(old, resource)
        far = context.links[link].peer or self.config.links.get(link, DEFAULT_LINK).expected
        if kind and far:
            self._alarms[link] = kind
            box, port = self.config.plan.box_name(far.switch_id), f"fab{far.link + 1}"
            context.raise_alarm(kind, resource, f"{resource} to {box}:{port}: {reason}", box, port)
