"""From the names that a user gives a command to boxes and ports. Every command resolves them here.

A selector is a list, as `selectors` reads it, of boxes, endpoints, servers and NICs. Results keep the order
in which they were named, without repeats. A name that is unknown, or of the wrong kind, is an error.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from ddcos.base.hostnames import folded
from ddcos.base.wording import quoted, some
from ddcos.documents.problems import Malformed
from ddcos.fabric.intent.selectors import MAX_NAMES, Endpoint, expand_items, split
from ddcos.fabric.plan.places import HostIndex, Lane, Place, Socket, locate
from ddcos.fabric.plan.ports import PlannedPort, PortTable
from ddcos.fabric.plan.topology import PlannedBox, Topology


class NamedTargets(NamedTuple):
    """Everything that was named, by kind. A box is not broken down into its ports."""

    boxes: tuple[str, ...]
    fabric_ports: tuple[Endpoint, ...]
    """Link by link."""
    host_ports: tuple[PlannedPort, ...]
    by_host: tuple[PlannedPort, ...]
    """Those of `host_ports` that were named by their server or NIC."""

    @property
    def ends(self) -> tuple[Endpoint, ...]:
        return (*(port.endpoint for port in self.host_ports), *self.fabric_ports)

    @property
    def boxes_touched(self) -> tuple[str, ...]:
        """The boxes that were named, and those with a port that was: what a report has to read."""
        return tuple(dict.fromkeys([*self.boxes, *(end.box for end in self.ends)]))


class Names:
    def __init__(
        self, topology: Topology, ports: PortTable, heard: Callable[[Endpoint], str | None] | None = None
    ) -> None:
        self._topology = topology
        self._ports = ports
        self._heard = heard

    def with_heard(self, heard: Callable[[Endpoint], str | None]) -> "Names":
        """Also knows what hosts call themselves. For reports only: a host can claim any name."""
        return Names(self._topology, self._ports, heard)

    def select(self, selectors: Iterable[str]) -> NamedTargets:
        places = self._places(selectors)
        return NamedTargets(
            tuple(dict.fromkeys(place.name for place in places if isinstance(place, PlannedBox))),
            tuple(dict.fromkeys(place for place in places if isinstance(place, Endpoint))),
            tuple(self._host_ports(place for place in places if isinstance(place, Socket | Lane))),
            tuple(self._host_ports(place for place in places if isinstance(place, Lane))),
        )

    def ports(self, selectors: Iterable[str]) -> list[PlannedPort]:
        """Host ports. An NCP or a server stands for all of its, and a broken-out cage for its channels."""
        return self._host_ports(self._places(selectors))

    def port(self, selector: str) -> PlannedPort:
        return self._ports.port(self._ports.only_lane(selector, self._places([selector])))

    def ends(self, selectors: Iterable[str]) -> list[Endpoint]:
        """The same as `ports`, and fabric links too."""
        ends: list[Endpoint] = []
        for place in self._places(selectors):
            if isinstance(place, Endpoint):
                ends.append(place)
            else:
                ends += (port.endpoint for port in self._host_ports([place]))
        return list(dict.fromkeys(ends))

    def end(self, selector: str) -> Endpoint:
        """One host port, or one fabric cage, half or link."""
        places = self._places([selector])
        if not isinstance(places[0], Endpoint):
            return self._ports.port(self._ports.only_lane(selector, places)).endpoint
        ports = self._topology.shortest(place for place in places if isinstance(place, Endpoint))
        if (count := len({*ports, *(place for place in places if not isinstance(place, Endpoint))})) > 1:
            raise Malformed(f"{quoted(selector)} has {count:,} ports; name one, such as {ports[0]}")
        return ports[0]

    def boxes(self, selectors: Iterable[str]) -> list[str]:
        """Boxes that are named as such. A server never stands for its NCP here, which others share."""
        names = []
        for name in self._expand(selectors):
            if ":" not in name and not self._topology.find_box(name) and not self._hosts.find(name):
                self._topology.box(name)
            found = self._locate(name)
            if not isinstance(found[0], PlannedBox):
                boxes = some(self.select([name]).boxes_touched)
                raise Malformed(f"{quoted(name)} is not a box; it is on {boxes}, so name that if you mean it")
            names.append(found[0].name)
        return list(dict.fromkeys(names))

    def box(self, selector: str) -> PlannedBox:
        first, *others = self.boxes([selector])
        if others:
            raise Malformed(f"{quoted(selector)} is {len(others) + 1:,} boxes; name one, such as {first}")
        return self._topology.boxes[first]

    def has_host(self, name: str) -> bool:
        """Whether a server or a NIC is known by this one name, which is not a list."""
        return self._hosts.has(name)

    def server_ports(self, port: PlannedPort) -> list[PlannedPort]:
        """Every port of the server that is on this one, in the order of its NICs' names."""
        server = self.server(port)
        return self._host_ports(self._hosts.find(server)) if server else [port]

    def server(self, port: PlannedPort) -> str | None:
        name = self._hosts.names.get(Lane(port.box, port.cage, port.channel))
        return name.partition(":")[0] if name else None

    def pinned(self, selectors: Iterable[str]) -> list[str]:
        """Selectors to store in an intent: a server becomes its ports, a host name its slot. Ranges stay."""
        items = [item for selector in selectors for item in self._split(selector)]
        self._places(items)
        pinned: list[str] = []
        for item in items:
            places = self._places([item])
            if any(isinstance(place, Lane) for place in places):
                pinned += map(str, self.ends([item]))
            else:
                pinned += self._by_slot(item.lower())
        return list(dict.fromkeys(pinned))

    def _by_slot(self, item: str) -> list[str]:
        """A box may be given another host name, but keeps its slot."""
        owners, colon, port = item.partition(":")
        names = expand_items([owners])
        slots = [self._topology.nameplates.hostnames.slot(name) for name in names]
        return [item] if slots == names else [boxes + colon + port for boxes in folded(slots)]

    @cached_property
    def _hosts(self) -> HostIndex:
        if self._heard is None:
            return self._ports.hosts
        hosts = HostIndex()
        for lane in (lane for box in self._topology.ncps for lane in self._ports.box_lanes(box.name)):
            end = Endpoint(lane.box, self._ports.port_name(lane))
            hosts.put(lane, self._ports.hosts.names.get(lane) or self._heard(end))
        return hosts

    def _split(self, selector: str) -> list[str]:
        """A host's own name may have a space in it."""
        items = split(selector)
        return [selector] if len(items) > 1 and self._hosts.is_spelt(selector) else items

    def _expand(self, selectors: Iterable[str]) -> Iterable[str]:
        return dict.fromkeys(expand_items(item for selector in selectors for item in self._split(selector)))

    def _locate(self, name: str) -> Sequence[Place]:
        is_box = self._topology.find_box(name.partition(":")[0])
        return locate(name, self._topology, self._ports.hosts if is_box else self._hosts)

    def _places(self, selectors: Iterable[str]) -> list[Place]:
        places: list[Place] = []
        for name in self._expand(selectors):
            places += self._locate(name)
            if len(places) > MAX_NAMES:
                raise Malformed(f"these names stand for more than {MAX_NAMES:,} ports; name fewer")
        return places

    def _host_ports(self, places: Iterable[Place]) -> list[PlannedPort]:
        lanes = dict.fromkeys(lane for place in places for lane in self._ports.lanes(place))
        return [self._ports.port(lane) for lane in lanes]
