"""Groups host ports into the servers that the intent puts on them."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from ddcos.base.wording import natural
from ddcos.fabric.plan.places import HostName
from ddcos_lab.sim.snapshot import Snapshot


class SiteServers:
    """Ports are indexes into the snapshot's. One that the intent gives no host is a server by itself."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @cached_property
    def _names(self) -> dict[str, HostName]:
        if not any("host" in entry for entry in self._snapshot.intent.get("ports", ())):
            return {}
        ports = self._snapshot.plan.all_host_ports()
        return {str(port.endpoint): HostName.parse(port.host) for port in ports if port.host}

    def _name(self, port: int) -> HostName:
        endpoint = self._snapshot.ports[port].endpoint
        return self._names.get(endpoint) or HostName(endpoint, "", "")

    def group(self, ports: Iterable[int]) -> list[list[int]]:
        """Servers in the order in which they first appear, each with its ports in the order of its NICs."""
        servers: dict[tuple[str, str], list[int]] = {}
        for port in ports:
            servers.setdefault(self._name(port)[:2], []).append(port)
        return [sorted(own, key=lambda port: natural(self._name(port).nic)) for own in servers.values()]

    def usual_kind(self, servers: list[list[int]]) -> list[list[int]]:
        """Of servers with several NICs, those of the size that has most ports. NICs that are down count."""
        planned = Counter(name[:2] for name in self._names.values())
        sizes = [planned[self._name(own[0])[:2]] for own in servers]
        counts = Counter(size for size in sizes if size > 1)
        usual = max((size for size in counts if counts[size] > 1), key=lambda n: n * counts[n], default=None)
        return [own for own, size in zip(servers, sizes, strict=True) if size == usual]
