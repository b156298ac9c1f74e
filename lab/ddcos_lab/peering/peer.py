"""A lab host as a BGP router."""

from collections import defaultdict
from collections.abc import Iterable
from ipaddress import ip_network

from ddcos.packets import bgp, ip
from ddcos.packets.bgp import PathAttributes, Prefix
from ddcos_lab.hardware.hosts.host import LabHost
from ddcos_lab.peering.connection import RESET, SYN, ModelledStream, TcpSegment

PROBE_S = 1.0
_RETRY_S = 0.1
_AWAITED_RETRIES = 10
"""After so many in vain, the peer tries only once a second, and no longer keeps the rack from idling."""
_FIRST_MADE_UP = {32: 11 << 24, 128: 0x2A00 << 112}
_MADE_UP_LENGTH = {32: 24, 128: 48}


def as_prefix(text: str) -> Prefix:
    network = ip_network(text)
    return int(network.network_address), network.prefixlen


def made_up_prefixes(count: int, address_bits: int = 32) -> list[Prefix]:
    """Consecutive /24s from 11.0.0.0, or /48s from 2a00::."""
    first, length = _FIRST_MADE_UP[address_bits], _MADE_UP_LENGTH[address_bits]
    return [(first + (number << address_bits - length), length) for number in range(count)]


class ModelledPeer:
    """One session, in the family of its address. It keeps its routes, and reconnects whenever it can."""

    def __init__(self, host: LabHost, address: str, asn: int) -> None:
        self.address, self.asn = address, asn
        self.address_bits = 8 * len(ip.address_bytes(address))
        self.routes: dict[Prefix, PathAttributes] = {}
        self.heard: dict[Prefix, PathAttributes] = {}
        """What the fabric announces. It outlasts a restart of the agent, until End-of-RIB."""
        self.established = False
        self._host = host
        self._world = host.wire.chip.world
        self._running = True
        self._stream: ModelledStream | None = None
        self._reader = bgp.MessageReader()
        self._stale: set[Prefix] = set()
        self._lengths: set[int] = set()
        self._round = self._retries = self._flaps = 0
        host.peers[address] = self
        self._connect()

    @classmethod
    def on(cls, host: LabHost, address: str, asn: int) -> "ModelledPeer":
        """The host's peer with this address, which is made if there is none."""
        peer = host.peers.get(address)
        if not isinstance(peer, cls):
            return cls(host, address, asn)
        peer.asn = asn
        return peer

    @property
    def settled(self) -> bool:
        """The agent has all that was sent, or has stopped answering."""
        return not self._awaited

    def announce(self, prefixes: Iterable[Prefix], attributes: PathAttributes | None = None) -> None:
        """By default, with a path of the peer's own AS alone."""
        new = dict.fromkeys(prefixes, attributes or PathAttributes((self.asn,)))
        self.routes |= new
        self._lengths.update(length for _, length in new)
        if self.established:
            self.send(self._announcements(new))

    def withdraw(self, prefixes: Iterable[Prefix] | None = None) -> int:
        """With no prefixes, all. Returns how many it had."""
        named = list(self.routes) if prefixes is None else prefixes
        gone = [prefix for prefix in named if self.routes.pop(prefix, None)]
        self.send(b"".join(bgp.withdrawals(gone, self.address_bits)))
        return len(gone)

    def send(self, data: bytes) -> None:
        """Any bytes at all, if the session is up."""
        if self._stream and self.established:
            self._stream.write(data)
        self._hurry()

    def stop(self) -> None:
        """Closes the session until `start`."""
        self._running = False
        self._flaps += 1
        self._close()

    def start(self) -> None:
        if not self._running:
            self._running = True
            self._connect()

    def flap(self, down_s: float) -> None:
        self.stop()
        self._world.hold(down_s, self._end_flap, self._flaps)

    def _end_flap(self, flap: int) -> None:
        if flap == self._flaps:
            self.start()

    # What its host calls

    def covers(self, address: str) -> bool:
        packed = ip.address_bytes(address)
        number, bits = int.from_bytes(packed), self.address_bits
        networks = ((number >> bits - length << bits - length, length) for length in self._lengths)
        return 8 * len(packed) == bits and any(network in self.routes for network in networks)

    def carrier_changed(self, up: bool) -> None:
        if up:
            self._connect()
        else:
            self._close()

    def hear(self, packet: ip.Packet) -> None:
        segment, stream = TcpSegment.within(packet), self._stream
        if segment is None or stream is None:
            return
        if segment.flags & RESET:
            if self.established:
                self._connect()
        elif segment.flags & SYN:
            if not self.established and segment.sequence == stream.first:
                self.established, self._stale, self._reader = True, set(self.heard), bgp.MessageReader()
                self.send(self._announcements(self.routes) + bgp.end_of_rib(self.address_bits))
        elif self.established:
            for _, body in self._reader.read(stream.hear(segment)):
                self._learn(bgp.parse_update(body, self.address_bits))

    def _learn(self, update: bgp.Update) -> None:
        for prefix in bgp.read_prefixes(b"".join(update.withdrawn), self.address_bits):
            self.heard.pop(prefix, None)
        for prefix in bgp.read_prefixes(b"".join(update.announced), self.address_bits):
            assert update.attributes
            self.heard[prefix] = update.attributes
            self._stale.discard(prefix)
        if update.end_of_rib:
            self.heard = {prefix: each for prefix, each in self.heard.items() if prefix not in self._stale}

    def _announcements(self, routes: dict[Prefix, PathAttributes]) -> bytes:
        groups: defaultdict[PathAttributes, list[Prefix]] = defaultdict(list)
        for prefix, attributes in routes.items():
            groups[attributes].append(prefix)
        next_hop = ip.address_bytes(self.address)
        return b"".join(
            each
            for attributes, group in groups.items()
            for each in bgp.announcements(group, attributes, next_hop)
        )

    def _connect(self) -> None:
        self._stream, self.established = None, False
        if self._running and self._host.up and (port := self._host.wire.port):
            self._stream = ModelledStream(self._world.random.getrandbits(32), port.entry.mtu, self._transmit)
            self._transmit(TcpSegment(SYN, self._stream.first))
            self._hurry()

    def _close(self) -> None:
        if self._stream:
            self._transmit(TcpSegment(RESET, self._stream.first))
        self._stream, self.established, self.heard = None, False, {}

    def _transmit(self, segment: TcpSegment) -> None:
        host, version = self._host, ip.version_of(self.address)
        if version not in host.gateway_macs:
            host.announce()
        elif host.wire.port and version in host.config.gateways:
            host.wire.send(host.frame(segment.packet(self.address, host.config.gateways[version])))

    @property
    def _awaited(self) -> bool:
        stream = self._stream
        return bool(
            stream and self._retries < _AWAITED_RETRIES and not (self.established and stream.delivered)
        )

    def _hurry(self) -> None:
        self._round += 1
        self._retries = 0
        self._world.hold(_RETRY_S, self._tick, self._round)

    def _tick(self, round_number: int) -> None:
        if round_number != self._round or self._stream is None:
            return
        self._retries += 1
        if not self.established:
            self._transmit(TcpSegment(SYN, self._stream.first))
        else:
            self._retries = 0 if self._stream.resend() else self._retries
            self._stream.probe()
        if self._awaited:
            self._world.hold(_RETRY_S, self._tick, round_number)
        else:
            self._world.clock.after(PROBE_S, self._tick, round_number)
