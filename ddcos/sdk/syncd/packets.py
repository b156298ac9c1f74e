"""The shim's packets over netdevs: host frames as they are, and messages as UDP on the recycle port.

A chip traps a packet for an unknown host where it came in, but only the port's owner can ask for that host.
So such packets, and those that an agent routes, go to the owner in-band, with their tenant's name.
"""

from collections import Counter, deque
from collections.abc import Callable
from math import inf
from time import monotonic

import msgspec

from ddcos.base.masks import members
from ddcos.packets import ethernet, ip, nd
from ddcos.packets.ethernet import Frame, MalformedPacket
from ddcos.packets.udp import Datagram
from ddcos.sdk.events import Event, HostFrame, InbandEcho, InbandMessage, Packet, RoutedPacket
from ddcos.sdk.syncd.inventory import RECYCLE
from ddcos.sdk.syncd.netdevs import Netdevs, Opener
from ddcos.sdk.syncd.translate.inband import ECHO_TTL, INBAND_MTU, echo_address, echo_from
from ddcos.sdk.syncd.translate.traps import ERRORS_A_SECOND, netdev_name
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.tables import RouterInterface, ToInterface

MESSAGE_PORT, RELAY_PORT, ECHO_PORT = 49390, 49391, 49392

_ROUND_S = 0.1
"""Echoes that are repeated within this time are one round."""
_RELAYED = msgspec.msgpack.Decoder(tuple[str, bytes])


class Packets:
    def __init__(self, opener: Opener, emit: Callable[[Event], None], drops: Counter[str]) -> None:
        self.netdevs = Netdevs(opener, self._received)
        self._emit = emit
        self._drops = drops
        self._view: View | None = None
        self._errors_s: deque[float] = deque(maxlen=ERRORS_A_SECOND // 20)
        """When the last packets came from hosts through the policer that echoes must pass too."""
        self._echoed = self._echoed_before = 0
        """The NCPs that answered the last two rounds of echoes."""
        self._round_s = -inf

    def follow(self, view: View | None) -> None:
        self._view = view
        mtus = {name: port.mtu for name, port in view.tables.ports.items()} if view else {}
        if view and view.boot.switch_id in view.tables.inband_ports:
            mtus[RECYCLE] = INBAND_MTU
        self.netdevs.follow({port: (netdev_name(port), mtu) for port, mtu in mtus.items()})

    def send(self, packet: Packet) -> None:
        view = self._view
        if view and isinstance(packet, HostFrame):
            self._transmit(packet.port if packet.port in view.tables.ports else "", packet.frame)
        elif view and isinstance(packet, InbandMessage):
            self._send_inband(view, packet.switch_id, MESSAGE_PORT, packet.payload)
        elif view and isinstance(packet, InbandEcho):
            self._echo(view, packet)
        elif view and isinstance(packet, RoutedPacket):
            try:
                self._route(view, packet, relay=True)
            except MalformedPacket:
                self._drops["malformed"] += 1
        else:
            self._drops["unsendable"] += 1

    def _transmit(self, port: str, frame: bytes) -> None:
        if not self.netdevs.send(port, frame):
            self._drops["unsendable"] += 1

    def _echo(self, view: View, echo: InbandEcho) -> None:
        own, errors_s = view.tables.inband_ports.get(view.boot.switch_id), self._errors_s
        if own is None:
            self._drops["unsendable"] += 1
            return
        if len(errors_s) == errors_s.maxlen and monotonic() - errors_s[0] < 1:
            # Hosts may be filling the policer. Silence would then prove nothing, and cut off every next hop.
            self._emit(InbandEcho(echo.switch_ids & (self._echoed | self._echoed_before)))
        elif monotonic() - self._round_s > _ROUND_S:
            self._echoed_before, self._echoed, self._round_s = self._echoed, 0, monotonic()
        for far in members(echo.switch_ids):
            packet = Datagram(ECHO_PORT, ECHO_PORT, b"").packet(
                own.address, echo_address(view.boot.switch_id, far)
            )
            self._transmit(RECYCLE, packet._replace(ttl=ECHO_TTL).frame(view.mac, view.mac))

    def _send_inband(self, view: View, switch_id: int, udp_port: int, payload: bytes) -> None:
        own, peer = (view.tables.inband_ports.get(each) for each in (view.boot.switch_id, switch_id))
        if own is None or peer is None or len(payload) > INBAND_MTU:
            self._drops["unsendable"] += 1
            return
        # Addressed to this chip's own router, which finds the peer.
        packet = Datagram(udp_port, udp_port, payload).packet(own.address, peer.address)
        self._transmit(RECYCLE, packet.frame(view.mac, view.mac))

    def _route(self, view: View, routed: RoutedPacket, relay: bool) -> None:
        header = ip.IpHeader.parse(routed.packet)
        _, target = view.index.lookup(routed.vrf, header.destination)
        hosts = view.index.hosts_of(target, ip.address_text(header.destination))
        host = next((host for host in hosts if view.is_local(host.system_port)), None)
        if host is None:
            owned = view.index.system_port(hosts[0].system_port) if hosts and relay else None
            if owned is None:
                self._drops["no-route"] += 1
            else:
                relayed = msgspec.msgpack.encode((hosts[0].vrf, routed.packet))
                self._send_inband(view, owned.owner, RELAY_PORT, relayed)
        elif (neighbor := view.index.neighbor(host)) and (port := view.local_ports.get(host.system_port)):
            ethertype = ethernet.IPV4 if len(header.destination) == 4 else ethernet.IPV6
            self._transmit(port.name, Frame(neighbor.mac, view.mac, ethertype, routed.packet).encode())
        elif isinstance(target, ToInterface):
            self._emit(RoutedPacket(host.vrf, routed.packet))
        else:
            self._drops["no-neighbor"] += 1

    def _received(self, port: str, data: bytes) -> None:
        view = self._view
        if view is None:
            return
        try:
            frame = Frame.parse(data)
            if port == RECYCLE:
                self._inband(view, frame)
            elif (entry := view.tables.router_interfaces.get(port)) and self._for_unknown_host(
                view, entry, frame
            ):
                unpadded = frame.payload[: ip.IpHeader.parse(frame.payload).total_bytes]
                self._route(view, RoutedPacket(entry.vrf, unpadded), relay=True)
            else:
                self._emit(HostFrame(port, data))
        except (MalformedPacket, msgspec.DecodeError):
            self._drops["malformed"] += 1

    def _inband(self, view: View, frame: Frame) -> None:
        packet, ports = ip.Packet.parse(frame.payload), view.tables.inband_ports
        sender = next((id for id, port in ports.items() if port.address == packet.source), None)
        if sender is None or packet.protocol != ip.UDP:
            raise MalformedPacket("not from an agent")
        datagram = Datagram.parse(packet)
        if datagram.destination_port == MESSAGE_PORT:
            self._emit(InbandMessage(sender, datagram.payload))
        elif datagram.destination_port == ECHO_PORT and sender == view.boot.switch_id and packet.ttl == 1:
            far = 1 << echo_from(packet.destination)
            self._echoed |= far
            self._emit(InbandEcho(far))
        elif datagram.destination_port == RELAY_PORT:
            self._route(view, RoutedPacket(*_RELAYED.decode(datagram.payload)), relay=False)
        else:
            raise MalformedPacket("not to an agent")

    def _for_unknown_host(self, view: View, interface: RouterInterface, frame: Frame) -> bool:
        """A netdev does not say why a frame was trapped, so every other reason is ruled out."""
        if frame.ethertype not in (ethernet.IPV4, ethernet.IPV6) or frame.destination != view.mac:
            return False
        packet = ip.Packet.parse(frame.payload)
        own = any(address.partition("/")[0] == packet.destination for address in interface.addresses)
        if own or packet.destination.startswith("fe80:") or nd.parse(packet):
            return False
        _, target = view.index.lookup(interface.vrf, packet.destination)
        hosts = view.index.hosts_of(target, packet.destination)
        if packet.ttl > 1 and isinstance(target, ToInterface) and not view.index.neighbor(hosts[0]):
            return True
        if packet.ttl <= 1 or hosts:
            self._errors_s.append(monotonic())
        return False
