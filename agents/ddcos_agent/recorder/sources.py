"""Turns what a box announces, and its audit entries, into events."""

from collections.abc import Iterable
from functools import lru_cache

from ddcos.base.wording import ranges, some
from ddcos.config import Notification, StateChanged, Tree
from ddcos.events import EventKind, Severity
from ddcos.platform.port_names import FabricLayout
from ddcos.security.audit import AuditRecord
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.core.bgp.views import SessionState
from ddcos_agent.recorder.log import Recorder

_BGP, _HOSTS = "ddcos-bgp-state:bgp-state", "ddcos-port:hosts"
_ON_PURPOSE = ("drained", "disabled")
_MILD_ALARMS = frozenset({"candidate-abandoned", "roce-in-lossy-class"})
_AUDITED = {
    "login": EventKind.LOGIN,
    "logout": EventKind.LOGOUT,
    "commit": EventKind.CHANGE,
    "revert": EventKind.CHANGE,
}
READ = "read"
"""The audit's operation for a console command that changes nothing. It is no event."""


@lru_cache(maxsize=1024)
def _selector(layout: FabricLayout, links: tuple[int, ...]) -> str:
    """Of some links of one cage."""
    return ranges(map(layout.name, links))


class EventSources:
    def __init__(self, recorder: Recorder, agent: BoxAgent) -> None:
        self._recorder = recorder
        self._agent = agent
        self._links: dict[int, EventKind] = {}
        """The last event of each link that has had one."""
        self._speeds: dict[str, int] = {}
        """Of the ports that are up."""
        self._hosts: set[tuple[str, str]] = set()
        self._peers: set[tuple[str, str]] = set()
        """Those whose sessions are established. One that is lost is an alarm, and so an event already."""

    def begin(self, links: Iterable[Tree], alarms: Iterable[Tree]) -> None:
        """Records how things stand, since they may have changed while no agent ran."""
        for link in links:
            self._link(link)
        for name in self._agent.config.ports if self._agent.config else ():
            self._port(name, self._agent.first.port_up(name))
        for alarm in alarms:
            self._alarm(alarm, True)

    def heard(self, event: object) -> None:
        """Listens to the datastore."""
        if isinstance(event, Notification):
            match event.name:
                case "ddcos-fabric:link-changed":
                    self._link(event.data)
                case "ddcos-port:port-changed":
                    self._port(event.data["port"], event.data["up"])
                case "ddcos-alarms:alarm-changed":
                    self._alarm(event.data, event.data["active"])
        elif isinstance(event, StateChanged) and event.path and event.path[0].name == _HOSTS:
            self._hosts_changed()
        elif isinstance(event, StateChanged) and event.path and event.path[0].name == _BGP:
            self._sessions_changed()

    def audited(self, entry: AuditRecord) -> None:
        if entry.operation == READ:
            return
        kind = _AUDITED.get(entry.operation, EventKind.COMMAND)
        text = f"{entry.operation} by {entry.user or 'the box'} over {entry.protocol}"
        text += f" from {entry.source}" if entry.source else ""
        if entry.result != "ok":
            kind = EventKind.LOGIN_FAILED if kind is EventKind.LOGIN else EventKind.REFUSED
            text += f" failed ({entry.result})"
        text += f": {entry.detail}" if entry.detail else ""
        subject = f"{kind} {entry.user} {entry.source}" if kind in (EventKind.LOGIN, EventKind.LOGOUT) else ""
        self._recorder.record(kind, "", text, subject, user=entry.user)

    def _at(self, port: str) -> str:
        config = self._agent.config
        return f"{config.slot.name if config else self._agent.description.serial}:{port}"

    def _link(self, link: Tree) -> None:
        """The steps on the way into service are left out. A fault's alarm is an event of its own."""
        port, state = link["port"], link["state"]
        kind = (
            EventKind.LINK_UP
            if state == "up"
            else EventKind.LINK_DRAINED
            if state in _ON_PURPOSE
            else EventKind.LINK_OUT
        )
        layout = self._agent.layout
        links = [each for each in layout.links(port) if self._links.get(each, EventKind.LINK_OUT) is not kind]
        if links:
            self._links.update(dict.fromkeys(links, kind))
            text = link["reason"] if kind is not EventKind.LINK_OUT else f"out of service: {link['reason']}"
            self._recorder.record(kind, self._at(_selector(layout, tuple(links))), text, "link")

    def _port(self, name: str, up: bool) -> None:
        config, speed_gbps = self._agent.config, self._speeds.pop(name, None)
        port = config.ports.get(name) if config else None
        if port and up:
            self._speeds[name] = port.speed_gbps
            if speed_gbps != port.speed_gbps:
                self._recorder.record(EventKind.PORT_UP, self._at(name), f"up at {port.speed_gbps}G", "port")
        elif speed_gbps is not None:
            if port is None or port.speed_gbps != speed_gbps:
                kind, text = EventKind.PORT_RESET, "down for a new speed or breakout"
            elif port.enabled:
                kind, text = EventKind.PORT_DOWN, "lost carrier"
            else:
                kind, text = EventKind.PORT_SHUT, "shut by configuration"
            self._recorder.record(kind, self._at(name), text, "port")

    def _alarm(self, alarm: Tree, active: bool) -> None:
        kind, resource = alarm["kind"], alarm["resource"]
        far = f"{alarm['far-box']}:{alarm['far-port']}" if "far-port" in alarm else ""
        if active:
            severity = Severity.WARNING if kind in _MILD_ALARMS else Severity.ERROR
            self._recorder.add(severity, kind, resource, alarm["text"], kind, alarm=kind, far=far)
        else:
            self._recorder.record(
                EventKind.ALARM_CLEARED, resource, f"{kind} has ended", kind, alarm=kind, far=far
            )

    def _sessions_changed(self) -> None:
        sessions = self._agent.first.bgp_sessions()
        up = {(each.port, each.peer): each for each in sessions if each.state is SessionState.ESTABLISHED}
        before, self._peers = self._peers, set(up)
        for port, peer in sorted(up.keys() - before):
            who = f"{'the modelled peer ' * up[port, peer].modelled}{peer} (AS {up[port, peer].asn})"
            self._recorder.record(EventKind.BGP_UP, self._at(port), f"established with {who}", "bgp")

    def _hosts_changed(self) -> None:
        hosts = {(host.port, f"{host.address} at {host.mac}") for host in self._agent.first.hosts()}
        hosts |= {
            (each.port, f"{each.system_name or each.chassis_id} port {each.port_id} by LLDP")
            for each in self._agent.first.lldp()
        }
        before, self._hosts = self._hosts, hosts
        for kind, changed in ((EventKind.HOST_GONE, before - hosts), (EventKind.HOST_SEEN, hosts - before)):
            for port in sorted({port for port, _ in changed}):
                names = sorted(name for at, name in changed if at == port)
                self._recorder.record(kind, self._at(port), some(names), "host")
