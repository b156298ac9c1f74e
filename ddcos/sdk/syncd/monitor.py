"""Turns what syncd reports of links, ports and queues into events, each only when something changed."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable

from ddcos.sdk.events import Event, LinkChanged, LinkErrors, LinkPeer, PfcStorm, PortChanged
from ddcos.sdk.syncd.board import Board
from ddcos.sdk.syncd.client import SaiClient
from ddcos.sdk.syncd.sai import LINK_ACTIVE, SaiType
from ddcos.sdk.syncd.translate.view import View

log = logging.getLogger(__name__)

_UP = "SAI_PORT_OPER_STATUS_UP"
_READY = "SAI_PORT_HOST_TX_READY_STATUS_READY"
_ERRORS = [
    SaiType.PORT.counter(name)
    for name in ("IF_IN_FABRIC_DATA_UNITS", "IF_IN_ERRORS", "IF_IN_FEC_NOT_CORRECTABLE_FRAMES")
]


class Monitor:
    def __init__(self, client: SaiClient, board: Board, emit: Callable[[Event], None]) -> None:
        self._client = client
        self._board = board
        self._emit = emit
        self._reported: dict[int | str, Event] = {}
        self._errors: dict[str, list[int]] = {}
        self._notified: set[str] = set()
        self._answers = False
        self._unanswered: dict[str, dict[str, str] | None] = {}
        self.lit_spares: list[str] = []
        """The names of the fabric ports that have a far end, and are not in the board file."""

    def forget(self) -> None:
        self._reported.clear()
        self._errors.clear()

    def _report(self, subject: int | str, event: Event) -> None:
        if self._reported.get(subject) != event:
            self._reported[subject] = event
            self._emit(event)

    async def poll(self, view: View | None, first: Event | None = None) -> None:
        """Fabric links have no notification, and a port's may be missed. `first` leads the report."""
        links, ports = (view.inventory.links, view.inventory.ports) if view else ({}, {})
        self._notified.clear()
        spares = view.inventory.spare_links if view else {}
        lanes = [key for keys in links.values() for key in keys.values()]
        states = await self._client.get(SaiType.PORT, [*lanes, *spares.values()], "FABRIC_ATTACHED")
        lit = {key for key, state in states.items() if state["FABRIC_ATTACHED"] == "true"}
        self.lit_spares = [name for name, key in spares.items() if key in lit]
        attached = [key for key in lanes if key in lit]
        peers = await self._client.get(
            SaiType.PORT, attached, "FABRIC_ATTACHED_SWITCH_ID", "FABRIC_ATTACHED_PORT_INDEX"
        )
        active = await self._active({key: peers.get(key) for key in attached})
        statuses = await self._client.get(SaiType.PORT, ports.values(), "OPER_STATUS")
        if links:
            await self._poll_errors(links)
        if first:
            self._emit(first)
        for link in range(self._board.platform.chip_links):
            keys = links.get(link, {}).values()
            if not (view and keys and lit.issuperset(keys)):
                # The far end cannot use a part of a link either.
                self._report(link, LinkChanged(link, False, None))
                continue
            ends = {
                _peer(view, len(keys), *map(int, peers[key].values())) if key in peers else None
                for key in keys
            }
            ready = [active[key][LINK_ACTIVE] == _READY for key in keys if key in active]
            peer = ends.pop() if len(ends) == 1 else None
            self._report(link, LinkChanged(link, True, peer, active=all(ready) if ready else None))
        for name in self._board.file.ports:
            # A notification that came meanwhile may be newer than the answer.
            if name not in self._notified or name not in self._reported:
                status = statuses.get(ports.get(name, ""), {}).get("OPER_STATUS")
                self._report(name, PortChanged(name, status == _UP))

    async def _active(self, peers: dict[str, dict[str, str] | None]) -> dict[str, dict[str, str]]:
        """A library that lacks this logs every read, so it is asked again only when a far end changes."""
        asked = [key for key, peer in peers.items() if self._unanswered.get(key, {}) != peer]
        found = await self._client.get(SaiType.PORT, asked, LINK_ACTIVE)
        self._answers |= bool(found)
        self._unanswered = {} if self._answers else peers
        return found

    async def _poll_errors(self, links: dict[int, dict[str, str]]) -> None:
        lanes = {key: link for link, keys in links.items() for key in keys.values()}
        grown: defaultdict[int, list[list[int]]] = defaultdict(list)
        for key, counts in zip(lanes, await self._client.database.polled_counts(lanes, _ERRORS), strict=True):
            if counts is not None:
                earlier, self._errors[key] = self._errors.get(key, counts), counts
                grown[lanes[key]].append(
                    [max(0, now - then) for now, then in zip(counts, earlier, strict=True)]
                )
        for link, rows in grown.items():
            cells, crc, fec = map(sum, zip(*rows, strict=True))
            if crc or fec:
                self._emit(LinkErrors(link, cells, crc, fec))

    def notified(self, view: View | None, message: str) -> str | None:
        """Gives the switch's id if this is a request to shut down."""
        try:
            name, text, *_ = json.loads(message)
            payload = json.loads(text)
            if name == "switch_shutdown_request":
                return str(payload["switch_id"])
            if view and self._reported and name == "port_state_change":
                for each in payload:
                    self._port(view, each["port_id"], each["port_state"] == _UP)
            elif view and name == "queue_pfc_deadlock":
                for each in payload:
                    self._storm(view, each["queue_id"], each["event"].endswith("DETECTED"))
        except (ValueError, KeyError, TypeError, AttributeError):
            log.warning("cannot read a notification from syncd: %.200r", message)
        return None

    def _port(self, view: View, key: str, up: bool) -> None:
        for name in self._board.file.ports:
            if view.inventory.ports.get(name) == key:
                self._notified.add(name)
                self._report(name, PortChanged(name, up))

    def _storm(self, view: View, key: str, active: bool) -> None:
        for name in view.tables.ports:
            for each in view.qos.classes if view.qos else ():
                if view.inventory.key(f"{name} queue {each.voq}") == key:
                    self._emit(PfcStorm(name, each.index, active))


def _peer(view: View, ports_a_link: int, switch_id: int, index: int) -> LinkPeer | None:
    """A chip answers with any of its ids, and with its own numbering of links."""
    plan = view.boot.plan
    switch_id = switch_id if (first := plan.chip_id(switch_id)) is None else first
    slot = plan.slot(switch_id)
    links = view.board.peer_links.get(slot.role) if slot else None
    if links is None:
        return LinkPeer(switch_id, index // ports_a_link)
    return LinkPeer(switch_id, links[index]) if index in links else None
