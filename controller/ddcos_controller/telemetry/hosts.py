"""Watches host ports: which should be up and are not, and which have the wrong host.

A port is watched if the intent names its host or routes through it, or if it has had carrier. Each NCP is
worked out again only when it has changed.
"""

import enum
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.places import HostName
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.views.lldp import HostMap, LldpCheck, LldpMatch, heard_name, server_of, speaker_name
from ddcos.views.state import UP, BoxState, LldpNeighbor, PortReading
from ddcos_controller.telemetry.alarms import HOST_MISCABLED, HOST_PORT_DOWN, Alarm
from ddcos_controller.telemetry.host_list import host_list
from ddcos_controller.telemetry.plugs import host_plugs, shared_port, tangles
from ddcos_controller.telemetry.view import FabricView

PORT_SHUT = "port-shut"
"""Not an alarm: it is kept in the history only, for `diagnose`."""

LINK_UP_S = 5.0
"""How long a port gets to come up when it, or its box, has just appeared."""
LLDP_TTL_S = 120.0
"""An agent that restarts has forgotten its neighbours, so a wrong one is believed for this long."""

_NEVER = float("inf")
_UNHEARD = LldpCheck(LldpMatch.UNHEARD)


class PortState(enum.StrEnum):
    UP = "up"
    DOWN = "down"
    SHUT = "shut"
    """Disabled on the box, though not by the intent."""
    DISABLED = "disabled"
    UNUSED = "unused"
    """Dark, and not watched."""
    UNKNOWN = "unknown"


@dataclass(slots=True)
class WatchedPort:
    end: Endpoint
    state: PortState
    host: str
    watched: bool
    speed: int = 0
    speakers: list[LldpNeighbor] = field(default_factory=list)
    judgement: LldpCheck = _UNHEARD
    alarm_s: float = _NEVER
    """When a port that is down raises its alarm."""
    recalled_until_s: float = -_NEVER
    """If `speakers` are from before its box was away, when they are given up."""


@dataclass(slots=True)
class _Ncp:
    ports: dict[str, WatchedPort] = field(default_factory=dict)
    counts: Counter[PortState] = field(default_factory=Counter)
    troubled: list[WatchedPort] = field(default_factory=list)


class HostWatch:
    def __init__(self, had_carrier: Mapping[str, dict[str, str]] | None = None) -> None:
        self.had_carrier = dict(had_carrier or {})
        """By NCP, the ports that have had carrier, each with the name that its host last gave."""
        self.unsaved: set[str] = set()
        """NCPs whose `had_carrier` has changed. Whoever stores it clears this."""
        self._plan: Fabric | None = None
        self._roster = HostMap({})
        self._ncps: dict[str, _Ncp] = {}
        self._due: dict[str, float] = {}
        self._returned: set[str] = set()
        self._strays: dict[Endpoint, list[Endpoint]] = {}
        """Spare ports in which a misplaced host was heard, each with the ports that this left wrong."""

    @property
    def due_s(self) -> float:
        return min(self._due.values(), default=_NEVER)

    def changed(self, box: str, returned: bool) -> None:
        self._due[box] = -_NEVER
        if returned:
            self._returned.add(box)

    def refresh(self, view: FabricView, now_s: float) -> None:
        if view.plan is not self._plan:
            self._follow(view.plan)
        for name in [name for name, due_s in self._due.items() if due_s <= now_s]:
            del self._due[name]
            if view.plan and name in self._ncps:
                self._refresh(view.plan, name, view.witnesses.get(name), now_s)
        for end in self._vacated():
            if view.plan and self.had_carrier.get(end.box, {}).pop(end.port, None) is not None:
                self.unsaved.add(end.box)
                self._refresh(view.plan, end.box, view.witnesses.get(end.box), now_s)

    def _vacated(self) -> Iterator[Endpoint]:
        """Spare ports that are dark because their host has been moved to where it belongs."""
        for end, homes in list(self._strays.items()):
            if all(port.judgement.verdict is LldpMatch.RIGHT for port in filter(None, map(self.port, homes))):
                del self._strays[end]
                if (port := self.port(end)) and port.state is PortState.DOWN:
                    yield end

    def port(self, end: Endpoint) -> WatchedPort | None:
        return self._ncps[end.box].ports.get(end.port) if end.box in self._ncps else None

    def watched(self) -> Iterator[WatchedPort]:
        return (port for ncp in self._ncps.values() for port in ncp.ports.values() if port.watched)

    def troubled(self) -> Iterator[WatchedPort]:
        """Those that are down, shut or miscabled."""
        return (port for ncp in self._ncps.values() for port in ncp.troubled)

    def counts(self) -> Counter[PortState]:
        return sum((ncp.counts for ncp in self._ncps.values()), Counter())

    def alarms(self, now_s: float) -> Iterator[Alarm]:
        """One for each port that is down; `host_groups` puts those together."""
        for port in self.troubled():
            if port.state is PortState.SHUT:
                yield Alarm(PORT_SHUT, str(port.end), f"{port.end} is shut on its box", host=port.host)
            elif port.alarm_s <= now_s:
                place = f"{port.host} on {port.end}" if port.host else port.end
                text = f"{place} has no carrier; check the host, its NIC and the cable"
                yield Alarm(HOST_PORT_DOWN, str(port.end), text, host=port.host)
        yield from self._miscabled()

    def _follow(self, plan: Fabric | None) -> None:
        old, self._plan = self._plan, plan
        self._ncps = {
            box.name: self._ncps.get(box.name) or _Ncp() for box in (plan.topology.ncps if plan else ())
        }
        if plan is None:
            return
        changed = set(plan.boxes_unlike(old) if old else plan.boxes)
        hosts = {end: host for end, host in self._roster.hosts.items() if end.box not in changed}
        for name in changed & self._ncps.keys():
            hosts |= {port.endpoint: port.host for port in plan.host_ports(name).values() if port.host}
        if hosts != self._roster.hosts:
            self._roster, changed = HostMap(hosts), set(self._ncps)
        self._due |= dict.fromkeys(changed, -_NEVER)

    def _refresh(self, plan: Fabric, name: str, state: BoxState | None, now_s: float) -> None:
        ncp, before = self._ncps[name], self.had_carrier.get(name, {})
        returned = name in self._returned
        self._returned.discard(name)
        bgp = plan.bgp(name)
        routed = {hop.port for hop in plan.next_hops(name)}
        routed |= {session.port for session in bgp.sessions} if bgp else set()
        ports, had_carrier, dues = {}, {}, []
        for planned in plan.host_ports(name).values():
            old, actual = ncp.ports.get(planned.name), state.ports.get(planned.name) if state else None
            expected = bool(planned.host) or planned.name in routed or planned.name in before
            port = ports[planned.name] = _assess(planned, actual, expected, before.get(planned.name, ""))
            if port.state is PortState.UNKNOWN and old:
                port.speakers = old.speakers
            elif port.state is PortState.UP and state:
                port.speakers = [replace(speaker) for speaker in state.speakers(planned.name)]
                if not port.speakers and old and self._roster.judge(port.end, old.speakers).speaker:
                    was_away = returned or old.state is PortState.UNKNOWN
                    until_s = now_s + LLDP_TTL_S if was_away else old.recalled_until_s
                    if now_s < until_s:
                        port.speakers, port.recalled_until_s = old.speakers, until_s
                        dues.append(until_s)
                port.judgement = self._roster.judge(port.end, port.speakers)
                elsewhere = HostName.parse(port.host).server in self._roster.ports
                port.host = planned.host or heard_name(port.speakers) or ("" if elsewhere else port.host)
            elif port.state is PortState.DOWN:
                lost = old and old.state is PortState.UP and old.speed == port.speed
                port.alarm_s = now_s if lost else min(old.alarm_s if old else _NEVER, now_s + LINK_UP_S)
                dues += [port.alarm_s] if port.alarm_s > now_s else []
            if port.state is PortState.UP or (planned.name in before and planned.enabled is not False):
                had_carrier[planned.name] = "" if planned.host else port.host
        ncp.ports, ncp.counts = ports, Counter(port.state for port in ports.values())
        ncp.troubled = [
            p for p in ports.values() if p.state in (PortState.DOWN, PortState.SHUT) or p.judgement.speaker
        ]
        if dues:
            self._due[name] = min(dues)
        if had_carrier != before:
            self.had_carrier[name] = had_carrier
            self.unsaved.add(name)

    def _miscabled(self) -> Iterator[Alarm]:
        roster = self._roster
        heard = {port.end: port.judgement.speaker for port in self.troubled() if port.judgement.speaker}
        servers = [
            *map(server_of, heard.values()),
            *(roster.parts[e].server for e in heard if e in roster.parts),
        ]
        listed = [end for server in dict.fromkeys(servers) for end in roster.ports.get(server, ())]
        ports = [port for end in dict.fromkeys([*listed, *heard]) if (port := self.port(end))]
        dark = {port.end for port in ports if port.state is PortState.DOWN}
        for tangle in tangles(
            *host_plugs(roster, listed, {port.end: port.judgement for port in ports}, dark)
        ):
            homes = [end for end in tangle.ports if end in roster.hosts]
            self._strays |= {end: homes for end in tangle.ports if end not in roster.hosts}
            wrong = next(end for end in tangle.ports if end in heard)
            instead = f"not {roster.hosts[wrong]}" if wrong in roster.hosts else "which belongs elsewhere"
            text = f"{wrong} has {speaker_name(heard[wrong])}, {instead}; {tangle.fix}"
            first, *others = map(str, tangle.ports)
            yield Alarm(
                HOST_MISCABLED, first, text, others, host=host_list(map(roster.hosts.get, tangle.ports))
            )
        for port in ports:
            if port.judgement.verdict is LldpMatch.SHARED:
                step = shared_port(port.end, roster, speaker_name(heard[port.end]))
                yield Alarm(HOST_MISCABLED, str(port.end), f"{step.why}; {step.fix}", host=port.host)


def _assess(planned: PlannedPort, actual: PortReading | None, expected: bool, last_name: str) -> WatchedPort:
    enabled = planned.enabled is not False
    if actual is None or not actual.oper_status:
        state = PortState.UNKNOWN
    elif actual.oper_status == UP:
        state, expected = PortState.UP, True
    elif not enabled:
        state = PortState.DISABLED
    elif actual.admin_status != UP:
        state = PortState.SHUT if expected else PortState.DISABLED
    else:
        state = PortState.DOWN if expected else PortState.UNUSED
    host = planned.host or last_name
    return WatchedPort(planned.endpoint, state, host, expected and enabled, actual.speed if actual else 0)
