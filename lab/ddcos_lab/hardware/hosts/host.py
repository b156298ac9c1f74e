"""A lab host. It knows its own addresses, its gateways and its MAC, and learns the rest from frames."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address, ip_network
from typing import Protocol

from ddcos.base.errors import BadInput
from ddcos.packets import arp, ethernet, icmp, ip, lldp, nd, pfc
from ddcos.packets.ethernet import Frame, MalformedPacket
from ddcos.sdk.tables import ToInterface
from ddcos_lab.hardware.hosts.nic import VirtualNic
from ddcos_lab.hardware.hosts.roce import Arrivals, Flow, note_arrival
from ddcos_lab.hardware.hosts.wire import HostCable
from ddcos_lab.hardware.world import RackContext

_GATHER_S = 1e-3
_RETRIES_S = (1, 2, 4, 8, 16, 32, 64)
_AWAITED_TRIES = 3
"""After so many unanswered announcements, an NCP's hosts no longer keep the rack from idling."""
_LLDP_PERIOD_S = 30
_FIRST_FLOW_PORT = 49152
_IDENTIFIERS = 16384


@dataclass(frozen=True, slots=True)
class LabHostConfig:
    mac: str
    addresses: Mapping[int, str]
    """By IP version, like `gateways`."""
    gateways: Mapping[int, str]
    priorities: Mapping[int, int]
    """By DSCP: which pause holds a packet back."""
    name: str | None = None
    """`SYSTEM` or `SYSTEM:PORT`, sent by LLDP."""
    behind: tuple[str, ...] = ()
    """Prefixes routed through this host. It stands in for every address in them."""
    aliases: frozenset[str] = frozenset()
    """Further addresses in its subnets, of the next hops and peers that the intent puts on its port."""

    def owns(self, address: str) -> bool:
        return address in self.addresses.values() or address in self.aliases


class HostRouter(Protocol):
    """A routing protocol that runs on a lab host."""

    def hear(self, packet: ip.Packet) -> None: ...

    def carrier_changed(self, up: bool) -> None: ...

    def covers(self, address: str) -> bool:
        """Whether it announces a route to the address."""


class GatewayResolver:
    """Has one NCP's hosts ask for their gateways together, and again until they are answered."""

    def __init__(self, world: RackContext) -> None:
        self._world = world
        self._unanswered: dict[tuple[LabHost, int], None] = {}
        self._round = self._tries = 0
        self._awaited = False

    def add(self, host: "LabHost") -> None:
        gathering = bool(self._unanswered) and not self._tries
        self._unanswered.update(dict.fromkeys((host, version) for version in host.config.addresses))
        if not gathering:
            self._round += 1
            self._tries = 0
            self._world.clock.after(_GATHER_S, self._announce, self._round)
        self._account()

    def remove(self, host: "LabHost", *versions: int) -> None:
        for version in versions:
            self._unanswered.pop((host, version), None)
        self._account()

    def _announce(self, round_number: int) -> None:
        if round_number != self._round or not self._unanswered:
            return
        for host, version in list(self._unanswered):
            # Straight into the port, so that the agent hears them all in one batch of events.
            host.wire.arrive(host.gateway_request(version))
        if self._tries < len(_RETRIES_S):
            self._world.clock.after(_RETRIES_S[self._tries], self._announce, round_number)
        self._tries += 1
        self._account()

    def _account(self) -> None:
        awaited = bool(self._unanswered) and self._tries < _AWAITED_TRIES
        self._world.pending += awaited - self._awaited
        self._awaited = awaited


class LabHost:
    def __init__(self, wire: HostCable, config: LabHostConfig, announcer: GatewayResolver) -> None:
        self.wire = wire
        self.config = config
        self.announcer = announcer
        self.mishaps = wire.chip.world.mishaps
        self.up = False
        self.silent = False
        """A silent host answers, but does not announce itself."""
        self.gateway_macs: dict[int, str] = {}
        self.on_echo: dict[int, Callable[[icmp.Echo], None]] = {}
        """Who awaits echo replies, by identifier."""
        self.hung = False
        """Its link stays up, and it answers nothing."""
        self.peers: dict[str, HostRouter] = {}
        """By the address that each speaks from."""
        self._lldp_round = self._identifier = 0

    @cached_property
    def nic(self) -> VirtualNic:
        return VirtualNic(self)

    @cached_property
    def arrivals(self) -> dict[tuple[str, int], Arrivals]:
        """What has come of each RoCE flow, by `Flow.key`."""
        return {}

    def reconfigure(self, config: LabHostConfig) -> None:
        old, self.config = self.config, config
        if self.up and old.name and old.name != config.name:
            # The carrier stays, so the NCP would go on hearing the old name until its time ran out.
            self.wire.arrive(self._lldp_frame(old.name, ttl_s=0))
        if self.up and (old.addresses, old.gateways, old.name) != (
            config.addresses,
            config.gateways,
            config.name,
        ):
            self.carrier_changed(False)
            self.carrier_changed(True)

    def carrier_changed(self, up: bool) -> None:
        self.up = up
        self._lldp_round += 1
        for peer in self.peers.values():
            peer.carrier_changed(up)
        if not up:
            self.announcer.remove(self, 4, 6)
            return
        if not self.silent:
            self.announce()
        if self.config.name:
            self.wire.chip.world.hold(_GATHER_S, self._repeat_lldp, self._lldp_round)

    def announce(self) -> None:
        if self.up:
            self.announcer.add(self)

    def gateway_request(self, version: int) -> bytes:
        ask = arp.request if version == 4 else nd.solicit
        return ask(self.config.mac, self.config.addresses[version], self.config.gateways[version])

    def address(self, version: int) -> str:
        if version not in self.config.addresses:
            place = f"{self.wire.chip.name}:{self.wire.name}"
            raise BadInput(f"the host on {place} has no IPv{version} address; set hosts.ipv{version}-pool")
        return self.config.addresses[version]

    def frame(self, packet: ip.Packet) -> bytes:
        return packet.frame(self.gateway_macs.get(packet.version, ethernet.BROADCAST), self.config.mac)

    def send_lldp(self, name: str) -> None:
        self.wire.send(self._lldp_frame(name))

    def send_flow(
        self, address: str, packets: int, size: int = 4096, rate_gbps: float | None = None, dscp: int = 26
    ) -> Flow:
        """RoCE-like IP packets of `size` bytes, at line rate or at a rate before the rack's scale."""
        flow = Flow(self, address, _FIRST_FLOW_PORT + self.next_identifier(), packets, size, rate_gbps, dscp)
        self.nic.start(flow)
        return flow

    def next_identifier(self) -> int:
        """Tells a ping or flow from earlier ones, whose packets may still be on their way."""
        self._identifier = (self._identifier + 1) % _IDENTIFIERS
        return self._identifier

    def storm(self, classes: Iterable[int] = pfc.PRIORITIES) -> None:
        self.nic.storm(tuple(classes))

    def stop_storm(self) -> None:
        self.nic.storm(())

    def receive(self, frame: bytes) -> None:
        if self.hung:
            return
        try:
            parsed = Frame.parse(frame)
            if parsed.destination != self.config.mac and not ethernet.is_multicast(parsed.destination):
                self.mishaps["misdelivered"] += 1
            elif parsed.ethertype == ethernet.MAC_CONTROL:
                self.nic.pause_arrived(pfc.parse(parsed.payload))
            elif parsed.ethertype == ethernet.ARP:
                self._hear_arp(arp.Arp.parse(parsed.payload))
            elif parsed.ethertype in (ethernet.IPV4, ethernet.IPV6):
                self._hear_ip(ip.Packet.parse(parsed.payload), parsed.source)
        except MalformedPacket:
            self.mishaps["corrupted"] += 1

    def _hear_arp(self, message: arp.Arp) -> None:
        self._learn(message.sender_address, message.sender_mac)
        if message.operation == arp.REQUEST and self.config.owns(message.target_address):
            self.wire.send(arp.reply(self.config.mac, message))

    def _hear_ip(self, packet: ip.Packet, source_mac: str) -> None:
        discovery = nd.parse(packet)
        if isinstance(discovery, nd.Advertisement):
            self._learn(discovery.target, discovery.mac or source_mac)
        elif discovery:
            if self.config.owns(discovery.target):
                self._learn(packet.source, discovery.mac or source_mac)
                self.wire.send(nd.advertise(self.config.mac, discovery.target, source_mac, packet.source))
        elif self.config.owns(packet.destination):
            self._take(packet, source_mac)
        elif not self._is_next_hop(packet.destination):
            self.mishaps["misdelivered"] += 1
        elif not self._is_on_fabric(packet.destination):
            self._take(packet, source_mac)

    def _take(self, packet: ip.Packet, source_mac: str) -> None:
        if packet.protocol == ip.UDP:
            note_arrival(self, packet)
        elif packet.protocol == ip.TCP:
            if peer := self.peers.get(packet.destination):
                peer.hear(packet)
        elif echo := icmp.parse_echo(packet):
            if not echo.reply:
                reply = icmp.echo_reply(packet).frame(source_mac, self.config.mac)
                self.nic.send_one(reply, self.config.priorities.get(packet.dscp, 0))
            elif awaiting := self.on_echo.get(echo.identifier):
                awaiting(echo)

    def _is_next_hop(self, address: str) -> bool:
        """By the intent, or by a route that was set on its NCP: whoever set that has put the prefix here."""
        if any(ip_address(address) in ip_network(prefix) for prefix in self.config.behind):
            return True
        if any(peer.covers(address) for peer in self.peers.values()):
            return True
        port = self.wire.port
        match = port and port.interface and port.pipeline.forwarding.match(port.interface.vrf, address)
        hops = port.pipeline.forwarding.next_hops(match.target) if port and match else ()
        return any(hop.address in self.config.addresses.values() for hop in hops)

    def _is_on_fabric(self, address: str) -> bool:
        """A border gets another tenant's addresses by its default route, and must not answer for them."""
        chip = self.wire.chip
        tables = {port.vrf for block in chip.tables.system_ports.values() for port in block}
        matches = (chip.pipeline.forwarding.match(vrf, address) for vrf in tables) if chip.pipeline else ()
        return any(match and isinstance(match.target, ToInterface) for match in matches)

    def _learn(self, address: str, mac: str) -> None:
        version = ip.version_of(address)
        if address == self.config.gateways.get(version):
            self.gateway_macs[version] = mac
            self.announcer.remove(self, version)

    def _lldp_frame(self, name: str, ttl_s: int = 4 * _LLDP_PERIOD_S) -> bytes:
        system, _, port = name.partition(":")
        return lldp.Lldpdu(self.config.mac, port or "eth0", ttl_s, system).frame(self.config.mac)

    def _repeat_lldp(self, round_number: int) -> None:
        if round_number == self._lldp_round and self.config.name:
            self.wire.arrive(self._lldp_frame(self.config.name))
            self.wire.chip.world.clock.after(_LLDP_PERIOD_S, self._repeat_lldp, round_number)
