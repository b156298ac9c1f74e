"""The hosts on an NCP's own ports: who is there, who is asked, and who has aged out."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import msgspec

from ddcos.packets import arp, ip, nd
from ddcos.packets.ethernet import is_multicast
from ddcos.platform.ids import ENCAP_BASE
from ddcos.sdk.events import HostFrame
from ddcos.sdk.tables import Neighbor, NextHop
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.ports import PortConfig
from ddcos_agent.core.views import HostView

PROBE_AFTER_S = 240.0
AGE_S = 300.0
"""A host is forgotten when it has been silent this long and has ignored `PROBES` probes."""
PROBES = 3
SOLICIT_S = 30.0
"""How often an address that ought to be on a port is asked for."""
FIRST_RETRY_S = 0.1
"""A host is ready a little after its link, so a new port is asked again soon, and then half as often."""
HOSTS_PER_PORT = 1024

_link = attrgetter("enabled", "vrf", "system_port", "addresses")
"""All that decides which hosts belong on a port."""


class Subnet(NamedTuple):
    own: str
    prefix: str
    first: int
    last: int
    """The range that hosts may use, which includes `own`."""
    size_bytes: int

    def admits(self, address: str) -> bool:
        packed = ip.address_bytes(address)
        inside = len(packed) == self.size_bytes and self.first <= int.from_bytes(packed) <= self.last
        return inside and address != self.own

    @property
    def partner(self) -> str | None:
        """The address that `host-config` gives the host: next after the NCP's, or at the top next before.

        Such a host has a fixed entry for its gateway and never asks for it, so the NCP has to ask first.
        """
        if self.first == self.last:
            return None
        own = int.from_bytes(ip.address_bytes(self.own))
        # An IPv6 subnet has no broadcast address, but the planner leaves its last address free too.
        top = self.last - (self.size_bytes > 4 and self.last - self.first > 1)
        return ip.address_text((own + 1 if own < top else own - 1).to_bytes(self.size_bytes))


@lru_cache(maxsize=1024)
def _subnet(text: str) -> Subnet:
    interface = ip.interface_address(text)
    network = interface.network
    first, last = int(network.network_address), int(network.broadcast_address)
    if last - first > 1:
        first, last = first + 1, last - (network.version == 4)
    return Subnet(str(interface.ip), str(network), first, last, network.max_prefixlen // 8)


@dataclass(slots=True)
class _Host:
    entry: Neighbor
    heard_s: float
    known_s: float
    probes: int = 0


class NeighborTable:
    def __init__(self, context: Context, config: BoxConfig) -> None:
        self._context = context
        self.mac = config.router_mac
        self._first_system_port = config.plan.system_ports(config.switch_id)[0]
        self.ports: dict[str, PortConfig] = {}
        self.subnets: dict[str, tuple[Subnet, ...]] = {}
        self._hosts: dict[str, dict[str, _Host]] = {}
        self._next_hops: dict[int, dict[str, None]] = {}
        self._solicit_s = context.now_s + SOLICIT_S
        self._index_tenants: dict[int, str] = {}
        """The tenant that each encap index was last given to, longest ago first."""
        self.due_s = NEVER
        self._new_ports: dict[str, None] = {}
        self._retry_wait_s = FIRST_RETRY_S
        self._oldest_s = context.now_s - PROBE_AFTER_S
        """No host was last heard before this."""
        self.changed = False
        self._read(config)

    def _read(self, config: BoxConfig) -> None:
        old, self.ports = self.ports, dict(config.ports)
        self.port_names = {port.system_port: name for name, port in self.ports.items()}
        self.subnets = {
            name: self.subnets[name]
            if name in old and old[name].addresses == port.addresses
            else tuple(map(_subnet, port.addresses))
            for name, port in self.ports.items()
        }

    def configure(self, config: BoxConfig) -> None:
        ports = self.ports
        self._read(config)
        same = {
            name for name, port in self.ports.items() if name in ports and _link(ports[name]) == _link(port)
        }
        for name in [name for name in self._hosts if name not in same]:
            for address, host in list(self._hosts[name].items()):
                if not self._belongs(name, host.entry):
                    self._forget(name, address)
                    # Only its tenant has changed: it is still on the wire, and gets another encap index.
                    port = self.ports.get(name)
                    if port and self._belongs(name, msgspec.structs.replace(host.entry, vrf=port.vrf)):
                        self.learn(name, address, host.entry.mac)
        for name in self.ports:
            if name not in same:
                self._solicit_new(name)

    def expect(self, next_hops: Iterable[NextHop]) -> None:
        """These ought to be on their ports, so they are asked for."""
        old, self._next_hops = self._next_hops, {}
        for hop in sorted(next_hops):
            self._next_hops.setdefault(hop.system_port, {})[hop.address] = None
        for system_port, addresses in self._next_hops.items():
            if addresses != old.get(system_port) and system_port in self.port_names:
                self._solicit_new(self.port_names[system_port])

    def _belongs(self, name: str, entry: Neighbor) -> bool:
        port = self.ports.get(name)
        if port is None or not port.enabled or (port.vrf, port.system_port) != (entry.vrf, entry.system_port):
            return False
        return self.subnet(name, entry.address) is not None

    def inherit(self, entries: Iterable[Neighbor]) -> None:
        for entry in entries:
            self._index_tenants[entry.encap_index] = entry.vrf
            name = self.port_names.get(entry.system_port)
            if name in self._context.ports_up and name and self._belongs(name, entry):
                # The host may have changed while the agent was away, so it is due a probe.
                heard_s = self._context.now_s - PROBE_AFTER_S
                self._hosts.setdefault(name, {})[entry.address] = _Host(entry, heard_s, self._context.now_s)

    def subnet(self, port: str, address: str) -> Subnet | None:
        for subnet in self.subnets.get(port, ()):
            if subnet.admits(address):
                return subnet
        return None

    def mac_of(self, port: str, address: str) -> str | None:
        host = self._hosts.get(port, {}).get(address)
        return host.entry.mac if host else None

    def heard_s(self, port: str, address: str) -> float:
        host = self._hosts.get(port, {}).get(address)
        return host.heard_s if host else -NEVER

    def lose(self, port: str, address: str) -> None:
        """The host is dead until it answers again."""
        if self.mac_of(port, address):
            self._forget(port, address)

    def known_for_s(self, port: str, address: str) -> float:
        host = self._hosts.get(port, {}).get(address)
        return self._context.now_s - host.known_s if host else 0

    def learn(self, name: str, address: str, mac: str) -> bool:
        """False for a claim that the host has no right to make."""
        context, port = self._context, self.ports[name]
        if self.subnet(name, address) is None or any(address == each.own for each in self.subnets[name]):
            context.counters.refuse("host-outside-subnet")
            return False
        if is_multicast(mac) or mac in (self.mac, "00:00:00:00:00:00"):
            context.counters.refuse("host-bad-mac")
            return False
        hosts = self._hosts.setdefault(name, {})
        old = hosts.get(address)
        if old and old.entry.mac == mac:
            old.heard_s, old.probes = context.now_s, 0
            return True
        if not old and len(hosts) >= HOSTS_PER_PORT:
            context.counters.refuse("too-many-hosts")
            return False
        index = old.entry.encap_index if old else self._encap_index(port, address, hosts.values())
        entry = Neighbor(port.vrf, address, mac, port.system_port, index)
        hosts[address] = _Host(entry, context.now_s, context.now_s)
        self.changed = context.dirty = context.changes.hosts = True
        return True

    def _encap_index(self, port: PortConfig, address: str, others: Iterable[_Host]) -> int:
        """It follows from port, tenant and address, so that a peer's stale entry names no other's host.

        A real chip's egress knows only this index. If it outlasted a change of tenant, an NCP that has not
        heard of the change would still deliver the old tenant's packets.
        """
        base = ENCAP_BASE + (port.system_port - self._first_system_port) * HOSTS_PER_PORT
        taken = {host.entry.encap_index for host in others}
        packed = ip.address_bytes(address)
        slot = 2 * int.from_bytes(packed[-2:]) + (len(packed) > 4) + zlib.crc32(port.vrf.encode())
        in_turn = (base + (slot + step) % HOSTS_PER_PORT for step in range(HOSTS_PER_PORT))
        used = self._index_tenants
        index = next(
            (each for each in in_turn if each not in taken and used.get(each, port.vrf) == port.vrf), None
        )
        if index is None:
            index = next(each for each in used if base <= each < base + HOSTS_PER_PORT and each not in taken)
        used.pop(index, None)
        used[index] = port.vrf
        return index

    def _forget(self, port: str, address: str) -> None:
        del self._hosts[port][address]
        self.changed = self._context.dirty = self._context.changes.hosts = True

    def port_changed(self, port: str, up: bool) -> None:
        if up:
            self._solicit_new(port)
        else:
            for address in list(self._hosts.get(port, ())):
                self._forget(port, address)

    def probe(self, port: str, address: str) -> None:
        if subnet := self.subnet(port, address):
            ask = arp.request if ip.version_of(address) == 4 else nd.solicit
            self._context.outbox.append(HostFrame(port, ask(self.mac, subnet.own, address)))
            self._context.dirty = True

    def greeted(self, port: str, mac: str) -> None:
        """Someone asks on a port. If it is the planned host, its other addresses may be new or have moved.

        Linux asks from a link-local address, or over IPv4 alone, and neither tells its IPv6 address.
        """
        for subnet in self.subnets[port]:
            if subnet.partner and self.mac_of(port, subnet.partner) != mac:
                self.probe(port, subnet.partner)

    def _solicit(self, name: str) -> bool:
        """Whether anyone had to be asked for."""
        port = self.ports.get(name)
        if port is None or name not in self._context.ports_up:
            return False
        partners = (subnet.partner for subnet in self.subnets[name])
        expected = dict.fromkeys((*partners, *self._next_hops.get(port.system_port, ())))
        missing = [address for address in expected if address and address not in self._hosts.get(name, ())]
        for address in missing:
            self.probe(name, address)
        return bool(missing)

    def _solicit_new(self, name: str) -> None:
        if self._solicit(name):
            self._new_ports[name], self._retry_wait_s = None, FIRST_RETRY_S
            self.due_s = min(self.due_s, self._context.now_s + FIRST_RETRY_S)

    def process(self) -> None:
        if self.due_s <= self._context.now_s:
            self._retry_wait_s *= 2
            unanswered = [name for name in self._new_ports if self._solicit(name)]
            self._new_ports = dict.fromkeys(unanswered if self._retry_wait_s < SOLICIT_S else ())
            self.due_s = self._context.now_s + self._retry_wait_s if self._new_ports else NEVER

    def keepalive_timer(self) -> None:
        now_s = self._context.now_s
        if now_s - self._oldest_s >= PROBE_AFTER_S:
            self._age(now_s)
        if self._solicit_s <= now_s:
            self._solicit_s = now_s + SOLICIT_S
            for port in self.ports:
                self._solicit(port)

    def _age(self, now_s: float) -> None:
        self._oldest_s = now_s
        for port, hosts in self._hosts.items():
            for address, host in list(hosts.items()):
                self._oldest_s = min(self._oldest_s, host.heard_s)
                if now_s - host.heard_s >= AGE_S and host.probes >= PROBES:
                    self._forget(port, address)
                elif now_s - host.heard_s >= PROBE_AFTER_S:
                    host.probes += 1
                    self.probe(port, address)

    def entries(self) -> tuple[Neighbor, ...]:
        entries = (host.entry for hosts in self._hosts.values() for host in hosts.values())
        return tuple(sorted(entries, key=lambda entry: entry.encap_index))

    def views(self) -> list[HostView]:
        stalled_s = self._context.stalled_s
        return [
            HostView(port, host.entry.vrf, address, host.entry.mac, host.heard_s + stalled_s)
            for port in self.ports
            for address, host in self._hosts.get(port, {}).items()
        ]
