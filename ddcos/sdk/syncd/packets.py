"""The shim's packets over netdevs: host frames as they are, and messages as UDP on the recycle port.

A chip traps a packet for an unknown host where it came in, but only the port's owner can ask for that host.
So such packets, and those that an agent routes, go to the owner in-band, with their tenant's name.
"""

from collections import Counter
from collections.abc import Callable

import msgspec

from ddcos.packets import ethernet, ip, nd
from ddcos.packets.ethernet import Frame, MalformedPacket
from ddcos.packets.udp import Datagram
from ddcos.sdk.events import Event, HostFrame, InbandMessage, Packet, RoutedPacket
from ddcos.sdk.syncd.inventory import RECYCLE
from ddcos.sdk.syncd.netdevs import Netdevs, Opener
from ddcos.sdk.syncd.translate.inband import INBAND_MTU
from ddcos.sdk.syncd.translate.traps import netdev_name
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.tables import HostPort

MESSAGE_PORT, RELAY_PORT = 49390, 49391

_RELAYED = msgspec.msgpack.Decoder(tuple[str, bytes])


class Packets:
    def __init__(self, opener: Opener, emit: Callable[[Event], None], drops: Counter[str]) -> None:
        self.netdevs = Netdevs(opener, self._received)
        self._emit = emit
        self._drops = drops
        self._view: View | None = None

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
        hops = view.rib.lookup(routed.vrf, header.destination)
        hop = next((hop for hop in hops if relay or hop.owner == view.boot.switch_id), None)
        if hop is None or hop.owner is None or hop.port is None:
            self._drops["no-route"] += 1
        elif hop.owner != view.boot.switch_id:
            self._send_inband(
                view, hop.owner, RELAY_PORT, msgspec.msgpack.encode((routed.vrf, routed.packet))
            )
        elif hop.neighbor:
            ethertype = ethernet.IPV4 if len(header.destination) == 4 else ethernet.IPV6
            self._transmit(
                hop.port.name, Frame(hop.neighbor.mac, view.mac, ethertype, routed.packet).encode()
            )
        elif hop.route.via is None:
            self._emit(routed)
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
            elif (entry := view.tables.ports.get(port)) and _for_unknown_host(view, entry, frame):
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
        elif datagram.destination_port == RELAY_PORT:
            self._route(view, RoutedPacket(*_RELAYED.decode(datagram.payload)), relay=False)
        else:
            raise MalformedPacket("not to an agent")


def _for_unknown_host(view: View, port: HostPort, frame: Frame) -> bool:
    """A netdev does not say why a frame was trapped, so every other reason is ruled out."""
    if frame.ethertype not in (ethernet.IPV4, ethernet.IPV6) or frame.destination != view.mac:
        return False
    packet = ip.Packet.parse(frame.payload)
    own = any(address.partition("/")[0] == packet.destination for address in port.addresses)
    if own or packet.ttl <= 1 or packet.destination.startswith("fe80:") or nd.parse(packet):
        return False
    return any(
        hop.route.via is None and not hop.neighbor for hop in view.rib.lookup(port.vrf, packet.destination)
    )
