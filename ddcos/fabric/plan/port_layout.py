"""Which host ports there are, and who is on each: the `speed`, `breakout` and `host` of the intent's `ports`.

Entries are read in order. A list of host names is dealt to the ports as they are at its entry, so a later
breakout moves no name: `eth3/1` keeps the host of `eth3`. A list that does not fit there waits for the later
breakouts that make it fit.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ddcos.base.wording import counted, quoted
from ddcos.documents.problems import Malformed, Unbuildable, at
from ddcos.fabric.intent.model import HostsIntent, Intent, PortIntent
from ddcos.fabric.intent.selectors import Endpoint, expand, expand_items, split
from ddcos.fabric.plan.places import HostIndex, Lane, Place, Socket, host_cages, locate
from ddcos.fabric.plan.topology import PlannedBox, Topology
from ddcos.platform.model import PortMode, parse_mode

MAX_SELECTED = 500_000
"""Names that all of an intent's selectors may stand for together."""
NO_HOST = "none"

_LINK_KEYS = frozenset({"select", "enabled", "description"})


def port_name(cage: int, channel: int, mode: PortMode) -> str:
    return f"eth{cage}" if mode.channels == 1 else f"eth{cage}/{channel}"


class OtherBreakout(Malformed):
    """The cage exists, but does not have the channels that a name takes it to have."""


@dataclass(slots=True)
class _HostList:
    position: int
    text: str
    names: list[str]
    ports: list[Socket | Lane]
    spare: int = 0
    """Names less ports, as the ports are broken out so far."""
    is_dealt: bool = False

    @property
    def server(self) -> str | None:
        """One name with no NIC, which is that of every channel, even of a later breakout."""
        return self.names[0] if len(self.names) == 1 and ":" not in self.names[0] else None


class PortLayout:
    def __init__(self, intent: Intent, topology: Topology) -> None:
        self._topology = topology
        self._budget = MAX_SELECTED
        self.modes: dict[tuple[str, int], PortMode] = {}
        self.hosts = HostIndex()
        self.origins: dict[tuple[Lane, str], int] = {}
        """Which entry of `ports` last set a lane's key."""
        self.selected: list[list[Place]] = []
        """For each entry of `ports`. An NCP is given as its cages."""
        self.pooled: dict[int, list[Lane]] = {}
        """For each entry that has a pool, its ports as they were broken out at that entry."""
        self._channels_until: dict[Lane, int] = {}
        """The last entry that took a channel away."""
        self._cage_hosts: dict[tuple[str, int], tuple[int, str]] = {}
        """The last entry to name a whole cage's host, and the name that it leaves to new channels."""
        self._waiting: defaultdict[tuple[str, int], list[_HostList]] = defaultdict(list)
        self._unfit: dict[object, Malformed] = {}
        with at("hosts", "breakout" if intent.hosts.breakout else "speed"):
            self.default_mode = self._chosen_mode(intent.hosts)
        lists = [each for numbered in enumerate(intent.ports) if (each := self._read(*numbered))]
        for position, places in enumerate(self.selected):
            with at("ports", position, "select"):
                self._check_channels(places, position)
        for each in lists:
            if not each.is_dealt:
                self._deal_unfit(each)
        for lane in [lane for lane in self.hosts.names if not self.remaining_lanes(lane)]:
            self.hosts.put(lane, None)

    @property
    def count(self) -> int:
        usual = self.default_mode.channels
        extra = sum(mode.channels - usual for mode in self.modes.values())
        return len(self._topology.ncps) * self._topology.ids.host_cages * usual + extra

    def mode(self, box: str, cage: int) -> PortMode:
        return self.modes.get((box, cage), self.default_mode)

    def last_default_lane(self) -> Lane | None:
        """The last channel of the last cage that no entry of `ports` gives a mode."""
        cages = range(self._topology.ids.host_cages, 0, -1)
        places = ((box.name, cage) for box in reversed(self._topology.ncps) for cage in cages)
        return next(
            (Lane(*each, self.default_mode.channels) for each in places if each not in self.modes), None
        )

    def port_name(self, lane: Lane) -> str:
        return port_name(lane.cage, lane.channel, self.mode(lane.box, lane.cage))

    def label(self, lane: Lane) -> str:
        return f"{lane.box}:{self.port_name(lane)}"

    def box_lanes(self, box: str) -> Iterator[Lane]:
        for cage in range(1, self._topology.boxes[box].platform.host_ports + 1):
            for channel in range(1, self.mode(box, cage).channels + 1):
                yield Lane(box, cage, channel)

    def places(self, selectors: Iterable[str]) -> list[Place]:
        """What the intent's own selectors name, against one budget for them all."""
        places: list[Place] = []
        for name in (name for selector in selectors for name in expand(selector)):
            found = locate(name, self._topology, self.hosts)
            self.spend(len(found))
            places += found
        return places

    def names(self, selectors: Iterable[str]) -> list[str]:
        """The same as endpoints, one for each port of a server or an NCP."""
        names = []
        for place in self.places(selectors):
            if isinstance(place, Socket):
                names.append(f"{place.box}:eth{place.cage}" + (f"/{place.channel}" if place.channel else ""))
            else:
                names += map(self.label, self.lanes(place))
        return names

    def lanes(self, place: Place) -> list[Lane]:
        """An NCP stands for its host ports, and a broken-out cage for its channels."""
        if isinstance(place, Endpoint):
            last = host_cages(self._topology.boxes[place.box])[-1]
            raise Malformed(f"{place.box} has no host port {quoted(place.port)}; use eth1 to eth{last}")
        if isinstance(place, PlannedBox):
            host_cages(place)
            return list(self.box_lanes(place.name))
        box, cage, channel = place
        channels = self.mode(box, cage).channels
        if channel and isinstance(place, Socket):
            if channels == 1:
                raise OtherBreakout(
                    f"{box}:eth{cage} is not broken out; write eth{cage}, or give it a breakout"
                )
            if channel > channels:
                raise OtherBreakout(
                    f"{box}:eth{cage} has {channels} channels; use eth{cage}/1 to eth{cage}/{channels}"
                )
        return self.remaining_lanes(place)

    def lane(self, text: str) -> Lane:
        """The one port of a name that has no range."""
        return self.only_lane(text, locate(text, self._topology, self.hosts))

    def only_lane(self, text: str, places: Sequence[Place]) -> Lane:
        first, *others = dict.fromkeys(lane for place in places for lane in self.lanes(place))
        if not others:
            return first
        if len(places) == 1 and isinstance(places[0], Socket):
            raise OtherBreakout(
                f"{text} is broken out; use {self.label(first)} to {self.port_name(others[-1])}"
            )
        host = self.hosts.names.get(first, "")
        example = host if ":" in host and isinstance(places[0], Lane) else self.label(first)
        raise Malformed(f"{quoted(text)} has {len(others) + 1:,} ports; name one, such as {example}")

    def remaining_lanes(self, place: PlannedBox | Socket | Lane) -> list[Lane]:
        """Without the channels that a later entry took away."""
        if isinstance(place, PlannedBox):
            return self.lanes(place)
        box, cage, channel = place
        channels = range(1, self.mode(box, cage).channels + 1)
        return [Lane(box, cage, each) for each in channels if channel in (None, each)]

    def flaws(self) -> dict[object, Malformed]:
        """What the planner can live with, but new input may not have."""
        flaws = dict(self._unfit)
        for pair in self.hosts.repeats():
            first, second = sorted(pair, key=lambda lane: self.origins[lane, "host"])
            name, path = self.hosts.names[second], ("ports", self.origins[second, "host"], "host")
            reason = f"{name} is named on both {self.label(first)} and {self.label(second)}"
            fix = f"a NIC has one cable, so give one of them another host, or 'host: {NO_HOST}'"
            flaws[name.lower(), pair[1]] = Malformed(f"{reason}; {fix}", path)
        return flaws

    def spend(self, names: int) -> None:
        self._budget -= names
        if self._budget < 0:
            raise Malformed(f"selectors stand for more than {MAX_SELECTED:,} names in all; merge entries")

    def _chosen_mode(self, entry: HostsIntent | PortIntent) -> PortMode:
        platform = self._topology.ncp_platform
        mode = parse_mode(entry.breakout or entry.speed or platform.host_modes[0])
        if mode not in platform.modes:
            modes = ", ".join(map(str, platform.modes))
            raise Unbuildable(f"a port of {platform.name} cannot run as {mode}; use one of: {modes}")
        if entry.speed and parse_mode(entry.speed).speed_gbps != mode.speed_gbps:
            raise Malformed(f"breakout {mode} contradicts speed {entry.speed}; remove the speed")
        return mode

    def _read(self, position: int, entry: PortIntent) -> _HostList | None:
        ports: list[Socket | Lane] = []
        links: list[Endpoint] = []
        with at("ports", position, "select"):
            for place in self.places(entry.select):
                if isinstance(place, PlannedBox):
                    self.spend(len(host_cages(place)))
                    ports += [Socket(place.name, cage, None) for cage in host_cages(place)]
                elif isinstance(place, Endpoint):
                    links.append(place)
                elif isinstance(place, Socket) or self.remaining_lanes(place):
                    ports.append(place)
            if links and {key for key, value in entry if value is not None} - _LINK_KEYS:
                port = self._topology.shortest(links)[0]
                raise Malformed(f"{quoted(port)} is a fabric port; set only enabled and description on it")
        self.selected.append([*ports, *links])
        if entry.speed or entry.breakout:
            self._set_modes(entry, ports, position)
        if entry.ipv4_pool or entry.ipv6_pool:
            self.pooled[position] = list(dict.fromkeys(self._lanes_now(ports)))
        if not entry.host:
            return None
        with at("ports", position, "host"):
            names = expand_items(split(entry.host, at_spaces=False))
            self.spend(len(names))
        return self._offer(_HostList(position, entry.host, names, ports))

    def _set_modes(self, entry: PortIntent, ports: list[Socket | Lane], position: int) -> None:
        key = "breakout" if entry.breakout else "speed"
        with at("ports", position, key):
            mode = self._chosen_mode(entry)
        for port in ports:
            is_whole = self.mode(port.box, port.cage).channels == 1 and isinstance(port, Lane)
            if port.channel and not is_whole:
                reason = f"the channels of a port share one {key}; select {port.box}:eth{port.cage}"
                raise Malformed(reason, ("ports", position, "select"))
        changed: list[_HostList] = []
        for box, cage, _ in ports:
            for waiting in self._waiting.get((box, cage), ()):
                self.spend(1)
                waiting.spare -= mode.channels - self.mode(box, cage).channels
                changed.append(waiting)
            before, self.modes[box, cage] = self.mode(box, cage).channels, mode
            for channel in range(mode.channels + 1 if mode.channels > 1 else 1, before + 1):
                self._channels_until[Lane(box, cage, channel)] = position
            for channel in range(before + 1, mode.channels + 1):
                self._name(Lane(box, cage, channel), *self._cage_hosts.get((box, cage), (-1, NO_HOST)))
            self.origins[Lane(box, cage, 1), "mode"] = position
        for waiting in changed:
            if not waiting.spare and not waiting.is_dealt:
                self._deal(waiting, self._lanes_now(waiting.ports))

    def _check_channels(self, places: list[Place], position: int) -> None:
        """An entry may name a channel that a later one makes, or that a later one takes away."""
        for place in places:
            if isinstance(place, Socket) and place.channel:
                lane = Lane(place.box, place.cage, place.channel)
                if self._channels_until.get(lane, -1) < position:
                    self.lanes(place)

    def _lanes_now(self, ports: list[Socket | Lane]) -> list[Lane]:
        return [
            lane
            for box, cage, channel in ports
            for lane in (
                [Lane(box, cage, channel)] if channel else self.remaining_lanes(Socket(box, cage, None))
            )
        ]

    def _offer(self, hosts: _HostList) -> _HostList:
        lanes = self._lanes_now(hosts.ports)
        hosts.spare = 0 if hosts.server else len(hosts.names) - len(lanes)
        if not hosts.spare:
            self._deal(hosts, lanes)
        elif len(hosts.names) == len(hosts.ports):
            self._deal(hosts, [Lane(box, cage, channel or 1) for box, cage, channel in hosts.ports])
        else:
            for box, cage, channel in hosts.ports:
                if not channel:
                    self._waiting[box, cage].append(hosts)
        return hosts

    def _deal_unfit(self, hosts: _HostList) -> None:
        """A stored intent may have one NIC for many ports, or a name with a comma in it."""
        lanes = self._lanes_now(hosts.ports)
        if len(hosts.names) > 1:
            path = ("ports", hosts.position, "host")
            reason = f"{len(hosts.names)} host names for {counted(len(lanes), 'port')}"
            problem = Malformed(f"{reason}; give one, or one for each", path)
            with at(*path):
                hosts.names = expand_items([hosts.text])
            if len(hosts.names) not in (1, len(lanes)):
                raise problem
            self._unfit[hosts.text] = problem
        self._deal(hosts, lanes)

    def _deal(self, hosts: _HostList, lanes: list[Lane]) -> None:
        hosts.is_dealt = True
        for box, cage, channel in hosts.ports:
            if not channel and self._cage_hosts.get((box, cage), (-1, ""))[0] <= hosts.position:
                self._cage_hosts[box, cage] = hosts.position, hosts.server or NO_HOST
                for further in range(2, self.mode(box, cage).channels + 1):
                    self._name(Lane(box, cage, further), hosts.position, NO_HOST)
        for number, lane in enumerate(lanes):
            self._name(lane, hosts.position, hosts.names[number % len(hosts.names)])

    def _name(self, lane: Lane, position: int, name: str) -> None:
        if self.origins.get((lane, "host"), -1) <= position:
            self.origins[lane, "host"] = position
            self.hosts.put(lane, None if name.lower() == NO_HOST else name)
