"""Joins a box's state, change signals, notifications and RPCs to its datastore."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ddcos.base.masks import members
from ddcos.config import CandidateAbandoned, Commit, DataError, Datastore, Segment, Tree, Writer, get
from ddcos.sdk.chip import ChipUnavailable
from ddcos.sdk.tables import LinkSet
from ddcos.security.audit import AuditLog, AuditRecord
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.core.views import StateChanges
from ddcos_agent.northbound.alarms import Alarms, PublishedAlarm
from ddcos_agent.northbound.backend import CoreBackend
from ddcos_agent.northbound.configuration.ports import INTERFACE_LIST
from ddcos_agent.northbound.optics import Optics
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.bgp import bgp_state
from ddcos_agent.northbound.state.chip import ChipState
from ddcos_agent.northbound.state.fabric import FabricState, link_status
from ddcos_agent.northbound.state.hardware import HardwareState
from ddcos_agent.northbound.state.hosts import hosts_state
from ddcos_agent.northbound.state.interfaces import InterfaceState
from ddcos_agent.northbound.state.qos import QosState
from ddcos_agent.northbound.state.rib import rib_state
from ddcos_agent.northbound.state.system import SystemState, alarm_leaves
from ddcos_agent.northbound.state.trees import WallClock

_ALARMS = (Segment("ddcos-alarms:alarms"),)
_AUDIT = (Segment("ddcos-system:audit"),)
_BGP = (Segment("ddcos-bgp-state:bgp-state"),)
_CHIP = (Segment("ddcos-chip:chip"),)
_FABRIC = (Segment("ddcos-fabric:fabric-state"),)
_HARDWARE = (Segment("ietf-hardware:hardware"),)
_HOSTS = (Segment("ddcos-port:hosts"),)
_INTERFACES = INTERFACE_LIST[:1]
_LANES = (Segment("ddcos-optics:lanes"),)
_QOS = (Segment("ddcos-qos:qos-state"),)
_RIB = (Segment("ddcos-rib:rib"),)
_SYSTEM = (Segment("ietf-system:system-state"),)
_TABLES = (Segment("ddcos-chip:tables"),)

_AVAILABLE = (*_CHIP, Segment("available"))
_CHIPS = (*_FABRIC, Segment("chips"))
_DIRECTORY = (*_FABRIC, Segment("directory"))
_FAILING_WRITES = (*_FABRIC, Segment("failing-writes"))
_LINK_HISTORY = (*_FABRIC, Segment("link-history"))
_LINKS = (*_FABRIC, Segment("links"))
_REACHABILITY = (*_FABRIC, Segment("reachability"))
_USAGE = (*_CHIP, Segment("usage"))

_NAMED_CHANGES = 32
"""With more, it costs subscribers less to look at every interface than to be told of each."""
RESTART_DELAY_S = 0.2
"""Time for the reply to leave before the box restarts."""


class WatchedAuditLog(AuditLog):
    """Tells the datastore's subscribers of each new entry."""

    def __init__(self, path: Path, store: Datastore) -> None:
        super().__init__(path)
        self._store = store

    def record(self, *words: str, **named: str) -> AuditRecord:
        entry = super().record(*words, **named)
        self._store.state_changed(_AUDIT)
        return entry


class Publisher:
    def __init__(
        self,
        store: Datastore,
        agent: BoxAgent,
        backend: CoreBackend,
        readings: Readings,
        audit: AuditLog,
        optics: Optics,
    ) -> None:
        self._store = store
        self._agent = agent
        self._readings = readings
        self._restart: asyncio.TimerHandle | None = None
        self.alarms = Alarms(agent, readings, optics, self._polled_alarm_changed)
        self._links = {view.link: view for view in agent.links()}
        clock = WallClock()
        self._interfaces = InterfaceState(agent, readings, clock, self._interface_list)
        chip, system = ChipState(agent, readings), SystemState(agent, self.alarms, audit, clock)
        store.provide(_ALARMS, system.alarms)
        store.provide(_AUDIT, system.audit)
        store.provide(_BGP, partial(bgp_state, agent.first, clock))
        store.provide(_CHIP, chip.chip)
        store.provide(_FABRIC, FabricState(agent, readings, clock))
        store.provide(_HARDWARE, HardwareState(agent.description, readings))
        store.provide(_HOSTS, partial(hosts_state, agent.first))
        store.provide(_INTERFACES, self._interfaces)
        store.provide(_LANES, optics.state)
        store.provide(_QOS, QosState(agent.first, readings, backend))
        store.provide(_RIB, partial(rib_state, agent.first))
        store.provide(_SYSTEM, system.system)
        store.provide(_TABLES, chip.tables)
        store.register_rpc("ddcos-chip:clear-counters", self._clear_counters)
        store.listen(self._datastore_event)
        agent.listen(self._agent_changed)

    def offer_restart(self, rpc: str, restart: Callable[[], None] | None) -> None:
        self._store.register_rpc(rpc, partial(self._restart_soon, restart))

    def stop(self) -> None:
        if self._restart:
            self._restart.cancel()

    def hosts(self) -> dict[str, str]:
        """The host that is expected on each port that has one."""
        return {
            name: host
            for (name,), entry in self._interface_list().items()
            if (host := entry.get("ddcos-port:host-port", {}).get("expected-host"))
        }

    def _interface_list(self) -> dict[tuple[str], Tree]:
        interfaces: dict[tuple[str], Tree] = get(self._store.running, INTERFACE_LIST, {})
        return interfaces

    def _datastore_event(self, event: object) -> None:
        if isinstance(event, CandidateAbandoned):
            who = self._store.abandoned_by
            self.alarms.candidate_left_by(who.user if who else None)
        elif isinstance(event, Commit):
            self._readings.keep_ports({name for (name,) in self._interface_list()})
            changed = {change.path[0].name for change in event.changes}
            if changed & {"ddcos-qos:qos", "ddcos-fabric:fabric", _INTERFACES[0].name}:
                self._store.state_changed((*_QOS, Segment("thresholds")))
            if "ddcos-fabric:fabric" in changed:
                self._store.state_changed(_FABRIC)

    def _agent_changed(self, changes: StateChanges) -> None:
        store = self._store
        links = self._links_changed(changes.links)
        if changes.ports:
            self._interfaces.ports_changed(changes.ports, asyncio.get_running_loop().time())
        for port in sorted(changes.ports):
            store.notify("ddcos-port:port-changed", {"port": port, "up": self._agent.first.port_up(port)})
        if len(links) + len(changes.ports) > _NAMED_CHANGES:
            store.state_changed(INTERFACE_LIST)
        else:
            for name in (*self._interfaces.holding(links), *changes.ports):
                store.state_changed((*_INTERFACES, Segment("interface", (name,))))
        for alarms, active in ((changes.cleared, False), (changes.raised, True)):
            for alarm in alarms:
                self._announce(PublishedAlarm.of(alarm), active)
        any_alarm = bool(changes.raised or changes.cleared)
        for changed, path in (
            (links, _LINKS),
            (links, _LINK_HISTORY),
            (changes.reachability, _REACHABILITY),
            (changes.directory, _DIRECTORY),
            (changes.tables or any_alarm, _FAILING_WRITES),
            (changes.hosts, _HOSTS),
            (changes.tables or changes.directory or changes.bgp, _RIB),
            (changes.bgp, _BGP),
            (changes.tables, _TABLES),
            (changes.tables, _USAGE),
            (any_alarm, _AVAILABLE),
            (any_alarm, _CHIPS),
            (any_alarm, _ALARMS),
        ):
            if changed:
                store.state_changed(path)

    def _links_changed(self, named: LinkSet) -> list[int]:
        """Announces those that did. The core names all that may have, which after a commit is every one."""
        agent, changed = self._agent, []
        alike: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for link in members(named):
            if not agent.knows(link):
                changed += [link] if self._links.pop(link, None) else []
            elif (view := agent.link(link)) != self._links.get(link):
                self._links[link] = view
                changed.append(link)
                alike[view.state, view.reason].append(link)
        for links in alike.values():
            status = link_status(self._links[links[0]], agent.layout)
            for port in agent.layout.shortest(links):
                self._store.notify("ddcos-fabric:link-changed", {**status, "port": port})
        return changed

    def _polled_alarm_changed(self, alarm: PublishedAlarm, active: bool) -> None:
        self._announce(alarm, active)
        self._store.state_changed(_ALARMS)
        self._store.state_changed(_HARDWARE)
        self._store.state_changed(_LANES)

    def _announce(self, alarm: PublishedAlarm, active: bool) -> None:
        self._store.notify("ddcos-alarms:alarm-changed", {**alarm_leaves(alarm), "active": active})

    async def _clear_counters(self, arguments: Tree, who: Writer) -> None:
        ports = arguments.get("port", ())
        for port in ports:
            if (port,) not in self._interface_list() and not self._agent.platform.links(port):
                raise DataError(
                    "invalid-value", f"this box has no port '{port}'; /interfaces lists its ports"
                )
        try:
            await self._readings.clear_counters(ports)
        except ChipUnavailable as error:
            raise DataError("operation-failed", str(error)) from None
        self._interfaces.counters_cleared(ports, asyncio.get_running_loop().time())

    async def _restart_soon(self, restart: Callable[[], None] | None, arguments: Tree, who: Writer) -> None:
        if restart is None:
            raise DataError("operation-not-supported", "whatever runs this agent offers no such restart")
        self.stop()
        self._restart = asyncio.get_running_loop().call_later(RESTART_DELAY_S, restart)
