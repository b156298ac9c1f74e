import struct
import subprocess
from contextlib import suppress
from ipaddress import ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddcos.packets import arp, ethernet, icmp, ip, lldp, nd, pfc, udp
from ddcos.packets.ethernet import Frame, MalformedPacket
from tests.support import require

MAC, OTHER_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
V4, V6 = ("10.0.0.1", "10.0.0.0"), ("fd00::1", "fd00::")
PING4, PING6 = (icmp.echo_request(*ends, 7, 9, b"odd", dscp=26) for ends in (V4, V6))
WHO_HAS = arp.Arp(arp.REQUEST, MAC, V4[0], "00:00:00:00:00:00", V4[1])
NEIGHBOR = lldp.Lldpdu("chassis", "nic0", 120, "gpu-1", "uplink")


def framed(packet):
    return packet.frame(OTHER_MAC, MAC)


def marked(packet):
    data = packet.encode()
    return Frame(
        OTHER_MAC, MAC, packet.ethertype, ip.rewrite(data, ip.IpHeader.parse(data), 63, ip.CE)
    ).encode()


GOOD4, GOOD6 = "icmp.checksum.status==1 && ip.checksum.status==1", "icmpv6.checksum.status==1"
AS_WIRESHARK_SEES_THEM = [
    (arp.request(MAC, *V4), "arp.opcode==1 && arp.dst.proto_ipv4==10.0.0.0"),
    (arp.reply(OTHER_MAC, WHO_HAS), f"arp.opcode==2 && arp.src.hw_mac=={OTHER_MAC} && eth.dst=={MAC}"),
    (marked(PING4), f"{GOOD4} && icmp.seq==9 && ip.ttl==63 && ip.dsfield.dscp==26 && ip.dsfield.ecn==3"),
    (marked(PING6), f"{GOOD6} && ipv6.hlim==63 && ipv6.tclass.dscp==26 && ipv6.tclass.ecn==3"),
    (framed(icmp.echo_reply(PING4)), f"{GOOD4} && icmp.type==0 && icmp.ident==7"),
    (framed(icmp.echo_reply(PING6)), f"{GOOD6} && icmpv6.type==129"),
    (framed(icmp.too_big(V4[1], PING4.encode(), 1500)), f"{GOOD4} && icmp.code==4 && icmp.mtu==1500"),
    (framed(icmp.too_big(V6[1], PING6.encode(), 1500)), f"{GOOD6} && icmpv6.mtu==1500"),
    (framed(icmp.time_exceeded(V4[1], PING4.encode())), f"{GOOD4} && icmp.type==11"),
    (framed(icmp.unreachable(V6[1], PING6.encode())), f"{GOOD6} && icmpv6.type==1 && icmpv6.code==3"),
    (nd.solicit(MAC, *V6), f"{GOOD6} && ipv6.dst==ff02::1:ff00:0 && icmpv6.opt.linkaddr=={MAC}"),
    (nd.advertise(MAC, V6[1], OTHER_MAC, V6[0], True), "icmpv6.nd.na.flag.r==1 && icmpv6.nd.na.flag.s==1"),
    (framed(udp.Datagram(61000, 61001, b"odd").packet(*V4)), "udp.checksum.status==1 && udp.dstport==61001"),
    (framed(udp.Datagram(61000, 61001, b"odd").packet(*V6)), "udp.checksum.status==1 && ipv6"),
    (pfc.frame(MAC, {3: 65535}), "macc.cbfc.enbv==8 && macc.cbfc.pause_time.c3==65535"),
    (NEIGHBOR.frame(MAC), 'lldp.tlv.system.name=="gpu-1" && lldp.time_to_live==120'),
]
FRAMES = [frame for frame, _ in AS_WIRESHARK_SEES_THEM]


def decode(data):
    frame = Frame.parse(data)
    parsers = {ethernet.ARP: arp.Arp.parse, ethernet.LLDP: lldp.Lldpdu.parse, ethernet.MAC_CONTROL: pfc.parse}
    if frame.ethertype in parsers:
        return parsers[frame.ethertype](frame.payload)
    packet = ip.Packet.parse(frame.payload)
    return (
        udp.Datagram.parse(packet)
        if packet.protocol == ip.UDP
        else nd.parse(packet) or icmp.parse_echo(packet)
    )


def test_tshark_reads_every_kind_of_frame_as_meant(tmp_path):
    records = b"".join(struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in FRAMES)
    (tmp_path / "frames.pcap").write_bytes(struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + records)
    tests = [f"(frame.number=={n} && {test})" for n, (_, test) in enumerate(AS_WIRESHARK_SEES_THEM, 1)]
    command = [require("tshark"), "-n", "-r", tmp_path / "frames.pcap", "-T", "fields", "-e", "frame.number"]
    command += ["-o", "ip.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE"]
    command += ["-Y", f"!_ws.malformed && ({' || '.join(tests)})"]
    matched = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert matched == [str(number + 1) for number in range(len(FRAMES))]


@pytest.mark.parametrize(
    ("frame", "meaning"),
    [
        (arp.request(MAC, *V4), WHO_HAS),
        (framed(PING4), icmp.Echo(False, 7, 9, b"odd")),
        (framed(icmp.echo_reply(PING6)), icmp.Echo(True, 7, 9, b"odd")),
        (nd.solicit(MAC, *V6), nd.Solicitation(V6[1], MAC)),
        (nd.advertise(MAC, V6[0], OTHER_MAC, "::"), nd.Advertisement(V6[0], MAC, False)),
        (framed(udp.Datagram(1, 2, b"x").packet(*V6)), udp.Datagram(1, 2, b"x")),
        (pfc.frame(MAC, {3: 9, 4: 0}), {3: 9, 4: 0}),
        (NEIGHBOR.frame(MAC), NEIGHBOR),
    ],
)
def test_a_frame_parses_to_what_it_was_made_from(frame, meaning):
    assert decode(frame) == meaning


@settings(max_examples=500)
@given(st.sampled_from(FRAMES), st.integers(0, 110), st.binary(max_size=3), st.integers(0, 200))
def test_a_damaged_frame_raises_nothing_but_malformed(frame, position, patch, length):
    with suppress(MalformedPacket):
        decode((frame[:position] + patch + frame[position + len(patch) :])[:length])


def test_a_changed_byte_fails_its_checksum():
    for position in (22, 42):
        frame = bytearray(framed(PING4))
        frame[position] ^= 1
        with pytest.raises(MalformedPacket, match="checksum"):
            decode(bytes(frame))


def test_the_checksum_is_that_of_rfc_1071s_example():
    assert ip.checksum(bytes.fromhex("0001 f203 f4f5 f6f7")) == 0xFFFF - 0xDDF2


def test_neighbor_discovery_that_crossed_a_router_is_refused():
    packet = ip.Packet.parse(Frame.parse(nd.solicit(MAC, *V6)).payload)
    with pytest.raises(MalformedPacket, match="hop limit"):
        nd.parse(packet._replace(ttl=254))


@pytest.mark.parametrize("ping", [PING4, PING6])
def test_no_error_is_sent_about_an_error_or_a_multicast(ping):
    error = icmp.time_exceeded(ping.destination, ping.encode())
    multicast = ping._replace(destination="224.0.0.1" if ping.version == 4 else "ff02::1")
    assert [icmp.time_exceeded(ping.source, each.encode()) for each in (error, multicast)] == [None, None]


def test_a_hosts_name_cannot_carry_terminal_controls():
    assert decode(NEIGHBOR._replace(system_name="a\x1b[2J\n").frame(MAC)).system_name == "a\ufffd[2J\ufffd"


def test_a_link_local_address_follows_from_the_mac():
    assert nd.link_local("34:56:78:9a:bc:de") == "fe80::3656:78ff:fe9a:bcde"


@pytest.mark.parametrize(
    "text", ["0.0.0.0/0", "10.1.2.0/23", "255.255.255.255/32", "10.0.0.1", "fd00:1::/32"]
)
def test_a_prefix_is_read_as_ipaddress_reads_it(text):
    network = ip_network(text)
    assert ip.parse_prefix(text) == (network.max_prefixlen, network.prefixlen, int(network[0]))


@pytest.mark.parametrize("text", ["10.1.3.0/23", "10.0.0.0/33", "010.0.0.0/8", "256.0.0.0/8", "10.0.0/8", ""])
def test_what_is_no_prefix_is_refused(text):
    with pytest.raises(ValueError, match=r"host bits|IPv4 or IPv6"):
        ip.parse_prefix(text)
