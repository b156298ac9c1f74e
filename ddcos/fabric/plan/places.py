"""What one name stands for: a box, a fabric port, a host cage or channel, or the ports of a server."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ddcos.base.wording import natural, quoted, some
from ddcos.documents.problems import Malformed
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedBox, Topology
from ddcos.platform.ids import Role
from ddcos.platform.port_names import host_lane

_LIKE_A_BOX = re.compile(r"\s*(ncp|ncf|spine)[-_ ]?[0-9]", re.IGNORECASE)
_LIKE_AN_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}|[0-9a-f]*(:[0-9a-f]*){2,}", re.IGNORECASE)


class Lane(NamedTuple):
    """A host port's place, which a breakout does not change: `eth3` and `eth3/1` are one lane."""

    box: str
    cage: int
    channel: int


class Socket(NamedTuple):
    """A host port as it was written. With no channel it is the whole cage, however that is broken out."""

    box: str
    cage: int
    channel: int | None


Place = PlannedBox | Endpoint | Socket | Lane
"""An `Endpoint` here is one fabric link, and a `Lane` was found by its host's name."""


class HostName(NamedTuple):
    """`gpu-001.example.net:nic3` in its parts, in lower case. All but the first may be empty."""

    server: str
    domain: str
    nic: str

    @classmethod
    def parse(cls, text: str) -> "HostName":
        machine, _, nic = (part.strip() for part in text.lower().partition(":"))
        server, _, domain = machine.partition(".")
        return cls(machine, "", nic) if server.isdigit() else cls(server, domain.rstrip("."), nic)

    def is_on(self, other: "HostName") -> bool:
        """Whether both are of one server. Schedulers and LLDP give or omit the domain as they please."""
        return self.server == other.server and (
            self.domain == other.domain or "" in (self.domain, other.domain)
        )


class HostIndex:
    """The host on each lane, and each server's lanes."""

    def __init__(self) -> None:
        self.names: dict[Lane, str] = {}
        self._servers: defaultdict[str, dict[Lane, HostName]] = defaultdict(dict)

    def put(self, lane: Lane, name: str | None) -> None:
        if old := self.names.pop(lane, None):
            del self._servers[HostName.parse(old).server][lane]
        if name:
            self.names[lane], parts = name, HostName.parse(name)
            self._servers[parts.server][lane] = parts

    def has(self, name: str) -> bool:
        wanted = HostName.parse(name)
        lanes = self._servers.get(wanted.server, {})
        return any(each.is_on(wanted) and wanted.nic in ("", each.nic) for each in lanes.values())

    def is_spelt(self, name: str) -> bool:
        """Whether a server or a NIC has exactly this name, with no domain added."""
        wanted = HostName.parse(name)
        lanes = self._servers.get(wanted.server, {})
        return any(each.domain == wanted.domain and wanted.nic in ("", each.nic) for each in lanes.values())

    def find(self, name: str) -> list[Lane]:
        """A server's lanes, or one NIC's. Empty if there is none."""
        wanted = HostName.parse(name)
        found = {
            lane: each for lane, each in self._servers.get(wanted.server, {}).items() if each.is_on(wanted)
        }
        domains = {each.domain for each in found.values()}
        if len(domains - {""}) > 1:
            if "" not in domains:
                servers = [f"{wanted.server}.{domain}" for domain in sorted(domains)]
                raise Malformed(f"{quoted(name)} could be {some(servers)}; give its domain")
            found = {lane: each for lane, each in found.items() if not each.domain}
        lanes = [lane for lane, each in found.items() if wanted.nic in ("", each.nic)]
        return sorted(lanes, key=lambda lane: (natural(found[lane].nic), natural(lane.box), lane))

    def repeats(self) -> Iterator[tuple[Lane, Lane]]:
        """Pairs of lanes that have one NIC."""
        for lanes in self._servers.values():
            nics: dict[str, list[Lane]] = {}
            for lane, name in lanes.items():
                earlier = nics.setdefault(name.nic, [])
                if name.nic and (twin := next((e for e in earlier if name.is_on(lanes[e])), None)):
                    yield twin, lane
                elif name.nic:
                    earlier.append(lane)

    def is_near(self, server: str) -> bool:
        """Whether it is a server's name, or nearly."""
        return bool(difflib.get_close_matches(server[:100].lower(), self._servers, n=1, cutoff=0.75))

    def unknown(self, name: str) -> Malformed:
        """The error for a name that `find` does not know."""
        machine = name.partition(":")[0]
        if lanes := self.find(machine):
            known = list(dict.fromkeys(self.names[lane] for lane in lanes))
            return Malformed(f"no port has a host called {quoted(name)}; that server has {some(known)}")
        servers = [server for server, lanes in self._servers.items() if lanes]
        typed = machine[:100].lower()
        other_zeros = [server for server in servers if natural(server) == natural(typed)]
        if _LIKE_AN_ADDRESS.fullmatch(name):
            fix = "name its port or host, not its address; 'ddcos show neighbors' has both"
        elif close := other_zeros or difflib.get_close_matches(typed, servers, n=1):
            fix = f"did you mean '{close[0]}'?"
        elif servers:
            fix = f"the hosts are {some(servers)}"
        else:
            fix = "write BOX:PORT, such as ncp-1-1:eth1, or name hosts under 'ports' in the intent"
        return Malformed(f"no port has a host called {quoted(name)}; {fix}")


def locate(name: str, topology: Topology, hosts: HostIndex) -> Sequence[Place]:
    """At least one place, or `Malformed`. A box's name wins over a host's."""
    owner, colon, port = name.partition(":")
    if not owner.strip() or (colon and not port.strip()):
        raise Malformed(f"{quoted(name)} is not an endpoint; write BOX:PORT, such as ncp-1-1:eth1, or a host")
    if box := topology.find_box(owner):
        if not colon:
            return [box]
        if port.strip().lower().startswith("chip"):
            return _links_of_chip(topology, box, port.strip().lower())
        if Endpoint.parse(name).is_fabric:
            return topology.link_ends(topology.fabric_endpoint(name))
        return [_socket(box, port)]
    if lanes := hosts.find(name):
        return lanes
    names = topology.nameplates.hostnames
    if _LIKE_A_BOX.match(names.slot(owner)) or (names.closest(owner) and not hosts.is_near(owner)):
        topology.box(owner)
    raise hosts.unknown(name)


def _links_of_chip(topology: Topology, box: PlannedBox, port: str) -> list[Endpoint]:
    if (name := f"{box.name}:{port}") not in box.chips:
        raise Malformed(f"{box.name} has no {quoted(port)}; name {' or '.join(box.chips)}")
    links = (Endpoint(box.name, link) for link in topology.expected_peers(box.name))
    return [link for link in links if topology.chip_of(link).name == name]


def host_cages(box: PlannedBox) -> range:
    if box.role is not Role.NCP:
        raise Malformed(f"{box.name} has no host ports, only fab1 to fab{box.platform.fabric_ports}")
    return range(1, box.platform.host_ports + 1)


def _socket(box: PlannedBox, port: str) -> Socket:
    cages, lane = host_cages(box), host_lane(port := port.strip().lower())
    if lane is None or lane[0] not in cages:
        raise Malformed(f"{box.name} has no host port {quoted(port)}; use eth1 to eth{cages[-1]}")
    return Socket(box.name, lane[0], lane[1] if "/" in port else None)
