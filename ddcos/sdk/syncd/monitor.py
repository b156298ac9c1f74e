"""Turns what syncd reports of links, ports and queues into events, each only when something changed."""

import json
import logging
from collections.abc import Callable

from ddcos.sdk.events import Event, LinkChanged, LinkErrors, LinkPeer, PfcStorm, PortChanged
from ddcos.sdk.syncd.board import Board
from ddcos.sdk.syncd.client import SaiClient
from ddcos.sdk.syncd.sai import ATTRIBUTES, LINK_ACTIVE, SaiType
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
        self._errors: dict[int, list[int]] = {}
        self._notified: set[str] = set()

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
        states = await self._client.get(SaiType.PORT, links.values(), "FABRIC_ATTACHED")
        attached = [key for key, state in states.items() if state["FABRIC_ATTACHED"] == "true"]
        peers = await self._client.get(
            SaiType.PORT, attached, "FABRIC_ATTACHED_SWITCH_ID", "FABRIC_ATTACHED_PORT_INDEX"
        )
        active = await self._active(attached)
        statuses = await self._client.get(SaiType.PORT, ports.values(), "OPER_STATUS")
        if links:
            await self._poll_errors(links)
        if first:
            self._emit(first)
        for link in range(self._board.platform.fabric_ports):
            key = links.get(link)
            peer = _peer(view, *map(int, peers[key].values())) if view and key in peers else None
            self._report(link, LinkChanged(link, key in attached, peer, active=active.get(key or "")))
        for name in self._board.file.ports:
            # A notification that came meanwhile may be newer than the answer.
            if name not in self._notified or name not in self._reported:
                status = statuses.get(ports.get(name, ""), {}).get("OPER_STATUS")
                self._report(name, PortChanged(name, status == _UP))

    async def _active(self, keys: list[str]) -> dict[str, bool]:
        """Of the links for which the library says it."""
        if self._board.version < ATTRIBUTES[SaiType.PORT][LINK_ACTIVE].since:
            return {}
        found = await self._client.get(SaiType.PORT, keys, LINK_ACTIVE)
        return {key: each[LINK_ACTIVE] == _READY for key, each in found.items()}

    async def _poll_errors(self, links: dict[int, str]) -> None:
        polled = await self._client.database.polled_counts(links.values(), _ERRORS)
        for link, counts in zip(links, polled, strict=True):
            if counts is None:
                continue
            earlier, self._errors[link] = self._errors.get(link, counts), counts
            cells, crc, fec = (max(0, now - then) for now, then in zip(counts, earlier, strict=True))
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


def _peer(view: View, switch_id: int, index: int) -> LinkPeer | None:
    """An NCP answers with the id of any of its cores, and every chip with its own numbering of links."""
    plan = view.boot.plan
    if switch_id < plan.first_ncf_id:
        switch_id -= switch_id % plan.switch_ids_per_ncp
    slot = plan.slot(switch_id)
    indexes = view.board.file.peer_port_indexes.get(slot.role) if slot else None
    if indexes is None:
        return LinkPeer(switch_id, index)
    return LinkPeer(switch_id, indexes.index(index)) if index in indexes else None
