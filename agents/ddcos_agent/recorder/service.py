"""Joins the recorder to a box: to what it hears, to the datastore that serves it, and to syslog."""

from collections.abc import Callable, Iterable
from functools import partial

from ddcos.base.hostnames import Hostnames
from ddcos.config import Commit, Datastore, Segment, get
from ddcos.events import EventKind
from ddcos.security.audit import AuditLog
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.folder import StateFolder
from ddcos_agent.northbound.alarms import PublishedAlarm
from ddcos_agent.northbound.configuration.hostname import configured_hostname, configured_hostnames
from ddcos_agent.northbound.state.fabric import link_status
from ddcos_agent.northbound.state.system import alarm_leaves, software_version
from ddcos_agent.recorder.log import Recorder
from ddcos_agent.recorder.sources import EventSources
from ddcos_agent.recorder.state import log_state
from ddcos_agent.recorder.syslog import SERVERS, Syslog

_LOG = (Segment("ddcos-log:log"),)
_SYSLOG_STATE = (Segment("ddcos-log:syslog-state"),)


class FlightRecorder:
    def __init__(
        self,
        folder: StateFolder,
        store: Datastore,
        agent: BoxAgent,
        audit: AuditLog,
        alarms: Iterable[PublishedAlarm],
        ca: Callable[[], bytes],
    ) -> None:
        self._store = store
        self._agent = agent
        self.recorder = recorder = Recorder(folder.event_log, self._slot)
        self._sources = EventSources(recorder, agent)
        self._syslog = Syslog(recorder, folder.syslog_places, self._names, ca)
        self._syslog.configure(store.running)
        recorder.listeners.append(partial(store.state_changed, _LOG))
        recorder.record(
            EventKind.AGENT_STARTED, "", f"ddcos {software_version()} on {agent.description.serial}"
        )
        links = (link_status(view, agent.layout) for view in (agent.links() if agent.config else ()))
        self._sources.begin(links, map(alarm_leaves, alarms))
        audit.listeners.append(self._sources.audited)
        self._deafen = store.listen(self._heard)
        store.provide(_LOG, partial(log_state, recorder))
        store.provide(_SYSLOG_STATE, self._syslog.state)

    def stop(self) -> None:
        self._deafen()
        self.recorder.close()
        self._syslog.stop()

    def _heard(self, event: object) -> None:
        if not isinstance(event, Commit):
            self._sources.heard(event)
        elif get(event.old, SERVERS) is not get(event.new, SERVERS):
            self._syslog.configure(event.new)

    def _slot(self) -> str:
        return self._agent.config.slot.name if self._agent.config else self._agent.description.serial

    def _names(self) -> tuple[str, Hostnames]:
        running = self._store.running
        return configured_hostname(running) or self._slot(), configured_hostnames(running)
