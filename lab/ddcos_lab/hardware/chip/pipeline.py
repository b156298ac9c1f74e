"""An NCP's packet pipeline, from power-on to power-off: classify, route, buffer; rewrite on the way out."""

import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ddcos.packets import ethernet, ip, pfc, udp
from ddcos.packets.ethernet import HEADER_BYTES, MIN_FRAME_BYTES, MalformedPacket, mac_bytes
from ddcos.platform.ids import INBAND_NETWORK
from ddcos.sdk.counters import Counters
from ddcos.sdk.events import Event, HostFrame, Packet, PfcStorm, PortChanged, RoutedPacket
from ddcos.sdk.forwarding import Forwarding, Way
from ddcos.sdk.tables import (
    Discard,
    Neighbor,
    Qos,
    RouterInterface,
    SystemPort,
    Table,
    ToInterface,
    TrafficClass,
)
from ddcos_lab.hardware.chip.drops import Drop
from ddcos_lab.hardware.chip.port import Policer, VirtualPort
from ddcos_lab.hardware.chip.voq import VirtualVoq, VoqPacket
from ddcos_lab.hardware.fabric.cells import usable_links
from ddcos_lab.hardware.fabric.messages import inband_peer
from ddcos_lab.hardware.hosts.wire import CellMeter

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip

_BEST_EFFORT = TrafficClass(0, "default", 0, (), False, 1, on_chip_bytes=1 << 20, limit_bytes=1 << 24)
_UNPROGRAMMED_QOS = Qos((_BEST_EFFORT,), 256, 0, credit_watchdog_ms=500, pfc_detect_ms=0, pfc_restore_ms=0)
_ETHERTYPES = {4: ethernet.IPV4.to_bytes(2), 6: ethernet.IPV6.to_bytes(2)}
_INBAND_FIRST, _INBAND_LAST = INBAND_NETWORK[0].packed, INBAND_NETWORK[-1].packed
_ROCE_PORT = udp.ROCE_PORT.to_bytes(2)
_FORWARDING_TABLES = frozenset({Table.IDENTITY, Table.SYSTEM_PORTS, Table.NEIGHBORS})
_NEIGHBOR_DISCOVERY = (b"\x87", b"\x88")
_BGP_PORT, _BFD_PORT = (179).to_bytes(2), (3784).to_bytes(2)


class Pipeline:
    def __init__(self, chip: "VirtualChip") -> None:
        self.chip = chip
        self.powered = True
        self.ports: dict[str, VirtualPort] = {}
        self.voqs: dict[tuple[int, int], VirtualVoq] = {}
        self.mac: str | None = None
        self.headroom_bytes = self.on_chip_bytes = self.hbm_bytes = 0
        self._world = chip.world
        self._packed_mac = b""
        self.forwarding = Forwarding(chip.tables)
        self._encaps: dict[int, Neighbor] | None = None
        self._system_ports: dict[int, VirtualPort] | None = None
        self._remote_policer = Policer()
        self._fabric_free_at = 0.0
        self._load_qos()

    def table_changed(self, table: Table, key: Any) -> None:
        if table in _FORWARDING_TABLES:
            self.forwarding, self._encaps = Forwarding(self.chip.tables), None
        if table is Table.IDENTITY:
            identity = self.chip.identity
            self.mac = identity.plan.router_mac(identity.switch_id) if identity else None
            self._packed_mac = mac_bytes(self.mac or "")
        elif table is Table.QOS:
            self._load_qos()
        elif table is Table.PORTS:
            self._load_port(key)

    def power_off(self) -> None:
        self.powered = False
        for port in self.ports.values():
            port.set_carrier(None)
        for voq in self.voqs.values():
            voq.flush(Drop.POWER_OFF)

    def present_state(self) -> Iterator[Event]:
        for name, port in self.ports.items():
            yield PortChanged(name, port.wire is not None)
            yield from (PfcStorm(name, index, True) for index, pause in port.pauses.items() if pause.storm)

    def add_counters(self, counters: Counters) -> None:
        for name, port in self.ports.items():
            port.count_codewords()
            own = port.counters
            if own.in_packets or own.out_packets or own.out_discards or own.fec_uncorrectable:
                classes = {index: replace(each) for index, each in port.counters.classes.items()}
                counters.ports[name] = replace(port.counters, classes=classes)
        counters.voqs = [voq.read_counters() for _, voq in sorted(self.voqs.items())]

    @property
    def queued_frames(self) -> int:
        in_voqs = sum(len(voq.parcels) for voq in self.voqs.values())
        return in_voqs + sum(port.transmitter.queued_frames for port in self.ports.values())

    def port_of(self, system_port: int) -> VirtualPort | None:
        if self._system_ports is None:
            self._system_ports = {port.entry.system_port: port for port in self.ports.values()}
        return self._system_ports.get(system_port)

    def receive(self, port: VirtualPort, frame: bytes, meter: CellMeter | None) -> None:
        self._world.frames_in += 1
        port.counters.in_packets += 1
        port.counters.in_bytes += len(frame)
        try:
            damaged = port.wire and port.wire.damages(frame)
            reason = Drop.FRAME_CRC if damaged else self._classify(port, frame, meter)
        except MalformedPacket:
            reason = Drop.MALFORMED
        if reason:
            self.refuse(port, reason)

    def send_frame(self, name: str, frame: bytes) -> None:
        port = self.ports.get(name)
        if port and port.wire:
            self._world.frames_out += 1
            port.transmitter.send_first(frame)
        else:
            self.chip.drop(Drop.PORT_DOWN)

    def route_for_agent(self, vrf: str, packet: bytes) -> None:
        try:
            reason = self._route(vrf, packet, ip.IpHeader.parse(packet), None, b"", None)
        except MalformedPacket:
            reason = Drop.MALFORMED
        if reason:
            self.chip.drop(reason)

    def deliver(self, system_port: int, parcel: VoqPacket) -> None:
        port, neighbor = self.port_of(system_port), self._encap(parcel.encap_index)
        if port is None:
            self.chip.drop(Drop.NO_SYSTEM_PORT)
        elif neighbor is None or neighbor.system_port != system_port:
            self.chip.drop(Drop.NO_ENCAP)
        elif port.interface is None or port.interface.vrf != neighbor.vrf:
            self.chip.drop(Drop.WRONG_VRF)
        elif len(parcel.packet) > port.entry.mtu:
            self.chip.drop(Drop.OVERSIZE)
        else:
            header = mac_bytes(neighbor.mac) + self._packed_mac + _ETHERTYPES[parcel.packet[0] >> 4]
            port.transmitter.enqueue(
                parcel.traffic_class, (header + parcel.packet).ljust(MIN_FRAME_BYTES, b"\0")
            )

    def book_fabric(self, credit_bytes: int) -> float:
        """When a credit may be granted, if all ports together are to ask no more than the links carry."""
        at = max(self._fabric_free_at, self._world.clock.now)
        efficiency = 1 - self.chip.platform.cell_header_bytes / self.qos.cell_bytes
        links = max(1, self.chip.in_service.bit_count())
        self._fabric_free_at = at + credit_bytes * self.chip.link_byte_s / (links * efficiency)
        return at

    def release(self, parcel: VoqPacket) -> None:
        if parcel.in_hbm:
            self.hbm_bytes -= parcel.size_bytes
        else:
            self.on_chip_bytes -= parcel.size_bytes
        if parcel.account:
            parcel.account.release(parcel.size_bytes)

    def refuse(self, port: VirtualPort | None, reason: Drop, traffic_class: int | None = None) -> None:
        self.chip.drop(reason)
        if port is None:
            return
        if reason in (Drop.FRAME_CRC, Drop.MALFORMED, Drop.OVERSIZE):
            port.counters.in_errors += 1
            port.counters.in_oversize_frames += reason is Drop.OVERSIZE
        else:
            port.counters.in_discards += 1
        if traffic_class is not None:
            port.class_counters(traffic_class).in_drops += 1

    def _load_qos(self) -> None:
        self.qos = self.chip.tables.qos.get(0, _UNPROGRAMMED_QOS)
        self.weights = {each.index: each.weight for each in self.qos.classes}
        self._classes = {dscp: each for each in self.qos.classes for dscp in each.dscp}
        self._default_class = next((each for each in self.qos.classes if each.index == 0), _BEST_EFFORT)

    def _load_port(self, name: str) -> None:
        self._system_ports = None
        entry = self.chip.tables.ports.get(name)
        if entry is None:
            self.ports.pop(name).set_carrier(None)
        elif name in self.ports:
            self.ports[name].reconfigure(entry)
        else:
            port = self.ports[name] = VirtualPort(self, entry)
            port.refresh()
            if port.wire is None:
                port.report(PortChanged(name, False))

    def _encap(self, encap_index: int) -> Neighbor | None:
        if self._encaps is None:
            own_id = self.chip.identity.switch_id if self.chip.identity else None
            blocks = [block for key, block in sorted(self.chip.tables.neighbors.items()) if key[0] == own_id]
            self._encaps = {neighbor.encap_index: neighbor for block in blocks for neighbor in block}
        return self._encaps.get(encap_index)

    def _classify(self, port: VirtualPort, frame: bytes, meter: CellMeter | None) -> Drop | None:
        if len(frame) < HEADER_BYTES:
            return Drop.MALFORMED
        ethertype, payload = int.from_bytes(frame[12:14]), frame[HEADER_BYTES:]
        if len(payload) > port.entry.mtu:
            return Drop.OVERSIZE
        if ethertype == ethernet.MAC_CONTROL:
            for traffic_class, quanta in pfc.parse(payload).items():
                port.pause_received(traffic_class, quanta)
            self._world.frames_out += 1
            return None
        to_router = frame[:6] == self._packed_mac
        if not to_router and not frame[0] & 1:
            return Drop.WRONG_MAC
        if ethertype in (ethernet.ARP, ethernet.LLDP):
            return self._punt(port, frame, port.discovery_policer)
        if ethertype not in (ethernet.IPV4, ethernet.IPV6):
            return Drop.UNKNOWN_PROTOCOL
        header = ip.IpHeader.parse(payload)
        if frame[12:14] != _ETHERTYPES[payload[0] >> 4]:
            return Drop.MALFORMED
        interface = port.interface
        if interface is None:
            return Drop.NO_INTERFACE
        own = _own_addresses(interface.addresses)
        if _stays_on_link(header.destination) or (
            _stays_on_link(header.source) and header.destination in own
        ):
            return self._punt(port, frame, _policer(port, header, payload))
        if not to_router:
            return Drop.WRONG_MAC
        if header.source in own or not self._may_send(port, interface, header.source):
            return Drop.SOURCE_ADDRESS
        if len(header.destination) == 4 and _INBAND_FIRST <= header.destination <= _INBAND_LAST:
            return Drop.INBAND_PROTECTED
        if header.destination in own:
            return self._punt(port, frame, _policer(port, header, payload))
        if header.ttl <= 1:
            return self._punt(port, frame, port.policer)
        return self._route(interface.vrf, payload, header, port, frame, meter)

    def _may_send(self, port: VirtualPort, interface: RouterInterface, source: bytes) -> bool:
        match = self.forwarding.match(interface.vrf, source)
        if match is None:
            return False
        if isinstance(match.target, ToInterface):
            return match.target.system_port == port.entry.system_port
        hops = self.forwarding.next_hops(match.target)
        return any(hop.system_port == port.entry.system_port or not interface.strict_source for hop in hops)

    def _route(
        self,
        vrf: str,
        packet: bytes,
        header: ip.IpHeader,
        port: VirtualPort | None,
        frame: bytes,
        meter: CellMeter | None,
    ) -> Drop | None:
        if self.chip.identity is None:
            return Drop.NO_IDENTITY
        own_id = self.chip.identity.switch_id
        match = self.forwarding.match(vrf, header.destination)
        if match is None:
            if port and self.chip.session and port.policer.admits(self._world.clock.now):
                self.chip.session.offer(HostFrame(port.entry.name, frame))
            return Drop.NO_ROUTE
        hops = self.forwarding.ways(match.target, header.destination)
        if not hops:
            return Drop.DISCARD_ROUTE if isinstance(match.target, Discard) else Drop.NO_NEIGHBOR
        ports = packet[header.header_bytes : header.header_bytes + 4]
        if header.fragment or header.protocol not in (ip.TCP, ip.UDP):
            ports = b""
        hop = hops[0] if len(hops) == 1 else self._choose(hops, header, ports, own_id)
        if hop.port is None or hop.owner is None:
            return Drop.NO_SYSTEM_PORT
        if hop.port.vrf != hop.vrf:
            return Drop.WRONG_VRF
        if header.total_bytes > hop.port.mtu:
            return self._punt(port, frame, port.policer) if port else Drop.OVERSIZE
        if hop.neighbor is None:
            if hop.via is not None:
                return Drop.NO_NEIGHBOR
            return self._punt_to_owner(port, hop.owner, RoutedPacket(hop.vrf, packet[: header.total_bytes]))

        traffic_class = self._classes.get(header.dscp, self._default_class)
        size_bytes = max(HEADER_BYTES + header.total_bytes, MIN_FRAME_BYTES)
        if port:
            counters = port.class_counters(traffic_class.index)
            counters.in_packets += 1
            counters.in_bytes += size_bytes
            if (
                header.protocol == ip.UDP
                and ports[2:] == _ROCE_PORT
                and not _suits_roce(traffic_class, packet, header)
            ):
                port.counters.roce_in_lossy_packets += 1
        if traffic_class.voq >= hop.port.voqs:
            return Drop.NO_VOQ
        if not self._reaches(hop.owner):
            return Drop.UNREACHABLE
        key = hop.port.id, traffic_class.voq
        voq = self.voqs.get(key) or self.voqs.setdefault(
            key, VirtualVoq(self, hop.port.id, traffic_class.index)
        )
        voq.source_id, voq.destination = own_id, hop.owner
        parcel = VoqPacket(b"", size_bytes, hop.neighbor.encap_index, traffic_class.index, port, meter)
        if reason := self._buffer(voq, parcel, traffic_class):
            voq.counters.drops += 1
            self.refuse(port, reason, traffic_class.index)
            return None
        ecn = ip.CE if header.ecn and self._marks(voq, hop.port, traffic_class.index) else header.ecn
        parcel.packet = ip.rewrite(packet, header, header.ttl - 1 if port else header.ttl, ecn)
        voq.enqueue(parcel)
        return None

    def _reaches(self, switch_id: int) -> bool:
        identity = self.chip.identity
        return bool((identity and identity.switch_id == switch_id) or usable_links(self.chip, switch_id))

    def _choose(self, hops: list[Way], header: ip.IpHeader, ports: bytes, own_id: int) -> Way:
        # A CRC alone is linear, so flows that differ in a few bits would fall on few ways; hence the mixing.
        flow = zlib.crc32(header.source + header.destination + bytes((header.protocol,)) + ports, own_id)
        return hops[(flow * 0x9E3779B1 & 0xFFFFFFFF) * len(hops) >> 32]

    def _buffer(self, voq: VirtualVoq, parcel: VoqPacket, traffic_class: TrafficClass) -> Drop | None:
        platform, size_bytes = self.chip.platform, parcel.size_bytes
        depth_bytes = voq.counters.depth_bytes + size_bytes
        if depth_bytes > traffic_class.limit_bytes:
            return Drop.VOQ_FULL
        parcel.in_hbm = (
            depth_bytes > traffic_class.on_chip_bytes
            or self.on_chip_bytes + size_bytes > platform.on_chip_buffer_bytes
        )
        if parcel.in_hbm and self.hbm_bytes + size_bytes > platform.hbm_bytes:
            return Drop.HBM_FULL
        if parcel.ingress and traffic_class.lossless:
            parcel.account = parcel.ingress.account(traffic_class.index)
            if not parcel.account.admit(size_bytes):
                return Drop.HEADROOM
        if parcel.in_hbm:
            self.hbm_bytes += size_bytes
        else:
            self.on_chip_bytes += size_bytes
        return None

    def _marks(self, voq: VirtualVoq, port: SystemPort, traffic_class: int) -> bool:
        depth_bytes = voq.counters.depth_bytes
        for curve in port.ecn:
            if curve.traffic_class == traffic_class and depth_bytes > curve.min_bytes:
                if depth_bytes < curve.max_bytes:
                    ramp = (depth_bytes - curve.min_bytes) / (curve.max_bytes - curve.min_bytes)
                    if self._world.random.random() >= ramp * curve.max_percent / 100:
                        return False
                voq.counters.ecn_marks += 1
                return True
        return False

    def _punt(self, port: VirtualPort, frame: bytes, policer: Policer) -> Drop | None:
        return self._hand_to_agent(HostFrame(port.entry.name, frame), policer)

    def _punt_to_owner(self, port: VirtualPort | None, owner: int, packet: RoutedPacket) -> Drop | None:
        if port and not port.policer.admits(self._world.clock.now):
            return Drop.PUNT_POLICER
        identity = self.chip.identity
        chip = self.chip if identity and identity.switch_id == owner else inband_peer(self.chip, owner)
        if chip is None or chip.pipeline is None:
            return Drop.UNREACHABLE
        if reason := chip.pipeline._hand_to_agent(packet, chip.pipeline._remote_policer):
            chip.drop(reason)
        return None

    def _hand_to_agent(self, packet: Packet, policer: Policer) -> Drop | None:
        if not policer.admits(self._world.clock.now):
            return Drop.PUNT_POLICER
        if self.chip.session is None or not self.chip.session.offer(packet):
            return Drop.NO_AGENT
        self._world.frames_out += 1
        return None


@lru_cache(maxsize=1 << 15)
def _own_addresses(addresses: tuple[str, ...]) -> frozenset[bytes]:
    return frozenset(ip.interface_address(address).packed for address in addresses)


def _policer(port: VirtualPort, header: ip.IpHeader, packet: bytes) -> Policer:
    """For a packet to the NCP itself."""
    start = packet[header.header_bytes : header.header_bytes + 4]
    if header.protocol == ip.ICMPV6 and start[:1] in _NEIGHBOR_DISCOVERY:
        return port.discovery_policer
    bgp = header.protocol == ip.TCP and _BGP_PORT in (start[:2], start[2:])
    return (
        port.routing_policer if bgp or (header.protocol, start[2:]) == (ip.UDP, _BFD_PORT) else port.policer
    )


def _stays_on_link(address: bytes) -> bool:
    """IPv6 multicast, link-local or unspecified."""
    if len(address) == 4:
        return False
    return address[0] == 0xFF or (address[0] == 0xFE and address[1] & 0xC0 == 0x80) or not any(address)


def _suits_roce(traffic_class: TrafficClass, packet: bytes, header: ip.IpHeader) -> bool:
    """Congestion notifications (opcode 0x81) belong in a lossy class; no other RoCE packet does."""
    opcode_at = header.header_bytes + udp.HEADER_BYTES
    return traffic_class.lossless or packet[opcode_at : opcode_at + 1] == b"\x81"
