"""What a user may call a box and its ports, judged from the box's own configuration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ddcos.base.errors import BadInput
from ddcos.base.hostnames import Hostnames
from ddcos.base.wording import quoted
from ddcos.fabric.intent.selectors import expand_all
from ddcos.fabric.plan.places import HostName
from ddcos.gnmi.client import GnmiClient
from ddcos.platform.catalogue import find_platform
from ddcos.views.reading import bare, read_state
from ddcos.views.state import IDENTITY, LINKS, BoxState

INTERFACES = "/ietf-interfaces:interfaces"


@dataclass(frozen=True, slots=True)
class OwnNames:
    box: str
    """The slot, or a blank box's serial."""
    hostname: str
    known: Hostnames
    """Its own and its neighbours'."""
    interfaces: dict[str, dict[str, Any]]
    """Their configuration."""
    state: BoxState

    @classmethod
    async def read(cls, client: GnmiClient) -> "OwnNames":
        state = await read_state(client, IDENTITY + LINKS)
        entries = bare(await client.get(INTERFACES, data_type="config") or {}).get("interface", [])
        system = bare(await client.get("/ietf-system:system", data_type="config") or {})
        box = state.about.box or state.about.serial
        known = Hostnames.known_to(state.about.box, system.get("hostname"), system.get("neighbour", ()))
        return cls(
            box, system.get("hostname", box), known, {entry["name"]: bare(entry) for entry in entries}, state
        )

    @property
    def hosts(self) -> dict[str, str]:
        """By port."""
        return {
            port: host
            for port, entry in self.interfaces.items()
            if (host := entry.get("host-port", {}).get("expected-host"))
        }

    def select(self, selectors: Sequence[str]) -> list[str]:
        """`BOX` and `BOX:PORT`, from ports, endpoints, the box's names, and its servers and their NICs."""
        found: list[str] = []
        for name in expand_all(selectors, limit=10_000):
            first, _, rest = name.lower().partition(":")
            is_own = first in (
                self.box.lower(),
                self.hostname.lower(),
                self.hostname.lower().partition(".")[0],
            )
            if is_own and not rest:
                found.append(self.box)
            elif ports := self._ports(rest) if is_own else self._ports(name.lower()) or self._of_host(name):
                found += [f"{self.box}:{port}" for port in ports]
            else:
                raise BadInput(
                    f"{self.hostname} has no port or host {quoted(name)}; 'show ports' and 'show links' list"
                    " them, and other boxes are out of its reach"
                )
        return list(dict.fromkeys(found))

    def to_drain(self, selectors: Sequence[str]) -> list[str]:
        named = self.select(selectors)
        for name in named:
            if (port := name.partition(":")[2]) and not self._links(port):
                raise BadInput(
                    f"{port} is a host port, which has no drain; 'port set {port} enabled=false' shuts it"
                )
        return named

    def with_links(self, ends: Sequence[str]) -> Iterator[str]:
        """A fabric port is also its links, and its cage."""
        for end in ends:
            links = self._links(end.partition(":")[2])
            yield end
            yield from (f"{self.box}:{name}" for link in links for name in (link, link.partition(".")[0]))

    def _links(self, port: str) -> list[str]:
        layout = find_platform(self.state.about.platform).layout
        return [name for name in map(layout.name, layout.links(port)) if name in self.state.links]

    def _ports(self, name: str) -> list[str]:
        """A host cage that is broken out stands for its ports."""
        if name in self.interfaces or self._links(name):
            return [name]
        return [port for port in self.interfaces if port.partition("/")[0] == name]

    def _of_host(self, name: str) -> list[str]:
        wanted = HostName.parse(name)
        hosts = ((port, HostName.parse(host)) for port, host in self.hosts.items())
        return [port for port, host in hosts if host.server == wanted.server and wanted.nic in ("", host.nic)]
