"""Answers what the chip punts: ARP, neighbour discovery, ping, and packets that it cannot forward."""

from collections import Counter
from dataclasses import dataclass
from ipaddress import ip_address

from ddcos.packets import arp, ethernet, icmp, ip, nd
from ddcos.packets.ethernet import Frame, MalformedPacket
from ddcos.packets.lldp import Lldpdu
from ddcos.sdk.events import HostFrame, RoutedPacket
from ddcos.sdk.forwarding import Forwarding
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.l3.lldp import LldpNeighbors
from ddcos_agent.core.l3.neighbors import PROBES, NeighborTable
from ddcos_agent.core.ports import PortConfig
from ddcos_agent.core.programmer import Programmer

PROBE_INTERVAL_S = 1.0
"""RFC 1122 §2.3.2.1: at most one request a second for one address."""
FORGET_RESOLUTION_S = 10.0
MAX_RESOLUTIONS = 256
ERRORS_PER_S = 100
"""ICMP errors that one port, or one tenant's packets from other NCPs, may draw (RFC 1812 §4.3.2.8)."""
SPREAD_S = 3.0
"""A host that has been known for so long should be in every NCP's chip."""


@dataclass(slots=True)
class _Resolution:
    probed_s: float = -NEVER
    probes: int = 0


class PuntHandler:
    def __init__(
        self, context: Context, programmer: Programmer, neighbors: NeighborTable, lldp: LldpNeighbors
    ) -> None:
        self._context = context
        self._programmer = programmer
        self._table = neighbors
        self._lldp = lldp
        self._link_local = nd.link_local(neighbors.mac)
        self._resolutions: dict[tuple[str, str], _Resolution] = {}
        self._errors: Counter[tuple[str, str]] = Counter()
        self._errors_until_s = -NEVER

    def frame(self, punted: HostFrame) -> None:
        port = self._table.ports.get(punted.port)
        if port is None or not port.enabled or port.name not in self._context.ports_up:
            self._context.counters.refuse("host-unknown-port")
            return
        try:
            frame = Frame.parse(punted.frame)
            if frame.ethertype == ethernet.ARP:
                self._arp(port, arp.Arp.parse(frame.payload))
            elif frame.ethertype == ethernet.LLDP:
                self._lldp.hear(port.name, Lldpdu.parse(frame.payload))
            elif frame.ethertype in (ethernet.IPV4, ethernet.IPV6):
                self._ip(port, frame)
        except MalformedPacket:
            self._context.counters.refuse("host-malformed")

    def _send(self, packet: HostFrame | RoutedPacket) -> None:
        self._context.outbox.append(packet)
        self._context.dirty = True

    def _is_own(self, port: str, address: str) -> bool:
        return address == self._link_local or any(each.own == address for each in self._table.subnets[port])

    def _arp(self, port: PortConfig, message: arp.Arp) -> None:
        # A host that checks whether an address is free has none yet (RFC 5227).
        checking = message.sender_address == "0.0.0.0"
        if not checking and not self._table.learn(port.name, message.sender_address, message.sender_mac):
            return
        if message.operation == arp.REQUEST and self._is_own(port.name, message.target_address):
            self._send(HostFrame(port.name, arp.reply(self._table.mac, message)))
            self._table.greeted(port.name, message.sender_mac)

    def _discovery(
        self, port: PortConfig, frame: Frame, packet: ip.Packet, message: nd.Solicitation | nd.Advertisement
    ) -> None:
        soliciting = isinstance(message, nd.Solicitation)
        address, mac = packet.source if soliciting else message.target, message.mac or frame.source
        # Link-local addresses mean nothing on other ports, so they are answered and never published.
        routable = address != nd.UNSPECIFIED and not ip_address(address).is_link_local
        if routable and not self._table.learn(port.name, address, mac):
            return
        if soliciting and self._is_own(port.name, message.target):
            answer = nd.advertise(self._table.mac, message.target, mac, packet.source, router=True)
            self._send(HostFrame(port.name, answer))
        if soliciting and not routable:
            self._table.greeted(port.name, mac)

    def _ip(self, port: PortConfig, frame: Frame) -> None:
        packet = ip.Packet.parse(frame.payload)
        if discovery := nd.parse(packet):
            self._discovery(port, frame, packet, discovery)
            return
        if ethernet.is_multicast(frame.destination) or ethernet.is_multicast(frame.source):
            return
        source = self._address_on(port.name, packet.source)
        if self._is_own(port.name, packet.destination):
            answer = self._for_us(port.vrf, port.name, packet, frame.payload)
        elif source is None or ip_address(packet.destination).is_link_local:
            return
        else:
            answer = self._limited(
                port.vrf, port.name, self._undeliverable(port, source, packet, frame.payload)
            )
        if answer:
            # It goes back the way it came, so a forged source address cannot aim it at another host.
            self._send(HostFrame(port.name, answer.frame(frame.source, self._table.mac)))

    def _address_on(self, port: str, peer: str) -> str | None:
        if subnet := self._table.subnet(port, peer):
            return subnet.own
        family = (
            each.own for each in self._table.subnets[port] if ip.version_of(each.own) == ip.version_of(peer)
        )
        return next(family, None)

    def _for_us(self, vrf: str, port: str, packet: ip.Packet, raw: bytes) -> ip.Packet | None:
        if packet.protocol == ip.UDP:
            return self._limited(vrf, port, icmp.port_unreachable(packet.destination, raw))
        echo = icmp.parse_echo(packet)
        return icmp.echo_reply(packet) if echo and not echo.reply else None

    def _undeliverable(
        self, port: PortConfig, source: str, packet: ip.Packet, raw: bytes
    ) -> ip.Packet | None:
        if packet.ttl <= 1:
            return icmp.time_exceeded(source, raw)
        forwarding = Forwarding(self._programmer.tables)
        match = forwarding.match(port.vrf, packet.destination)
        if match is None:
            return icmp.network_unreachable(source, raw)
        ways = forwarding.ways(match.target, packet.destination)
        mtu = min((way.port.mtu for way in ways if way.port), default=None)
        too_big = mtu is not None and ip.IpHeader.parse(raw).total_bytes > mtu
        return icmp.too_big(source, raw, mtu) if mtu and too_big else None

    def _limited(self, vrf: str, port: str, error: ip.Packet | None) -> ip.Packet | None:
        if self._errors_until_s <= self._context.now_s:
            self._errors, self._errors_until_s = Counter(), self._context.now_s + 1
        self._errors[vrf, port] += error is not None
        return error if self._errors[vrf, port] <= ERRORS_PER_S else None

    def routed(self, routed: RoutedPacket) -> None:
        """A packet for one of this NCP's subnets that no neighbour entry matched."""
        try:
            packet = ip.Packet.parse(routed.packet)
            ports = [name for name, port in self._table.ports.items() if port.vrf == routed.vrf]
            answer = None
            if any(self._is_own(port, packet.destination) for port in ports):
                answer = self._for_us(routed.vrf, "", packet, routed.packet)
            else:
                for port in ports:
                    if subnet := self._table.subnet(port, packet.destination):
                        self._count_drop(port, packet.destination, subnet.partner)
                        if self._given_up(port, packet.destination):
                            answer = icmp.unreachable(subnet.own, routed.packet)
        except MalformedPacket:
            self._context.counters.refuse("host-malformed")
            return
        if answer:
            self._send(RoutedPacket(routed.vrf, answer.encode()))

    def _count_drop(self, port: str, address: str, planned_host: str | None) -> None:
        """Not for a dark port, which has its own alarm, nor for an address where nobody need be."""
        if self._table.known_for_s(port, address) > SPREAD_S:
            self._context.counters.drop("neighbor-missing")
        elif address == planned_host and port in self._context.ports_up:
            self._context.counters.drop("host-silent")

    def _given_up(self, port: str, address: str) -> bool:
        """Asks for an address that traffic wants, and says whether it has been asked for in vain."""
        now_s = self._context.now_s
        if self._table.mac_of(port, address):
            return False
        resolution = self._resolutions.get((port, address))
        if resolution is None or now_s - resolution.probed_s > FORGET_RESOLUTION_S:
            if len(self._resolutions) >= MAX_RESOLUTIONS:
                since_s = now_s - PROBE_INTERVAL_S
                self._resolutions = {
                    key: each for key, each in self._resolutions.items() if each.probed_s > since_s
                }
            if len(self._resolutions) >= MAX_RESOLUTIONS:
                return False
            resolution = self._resolutions[port, address] = _Resolution()
        if now_s - resolution.probed_s < PROBE_INTERVAL_S:
            return False
        resolution.probed_s = now_s
        resolution.probes += 1
        self._table.probe(port, address)
        return resolution.probes > PROBES
