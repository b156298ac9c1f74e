import asyncio
import dataclasses
import itertools
import zlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddcos.packets import arp, ethernet, icmp, ip, nd
from ddcos.packets.ethernet import Frame
from ddcos.packets.lldp import Lldpdu
from ddcos.sdk.events import HostFrame, RoutedPacket
from ddcos.sdk.tables import BlockKey
from ddcos_lab import virtual_time
from tests.agent.core.scenarios import Converged, fabric, on_virtual_time

END, MAC = "ncp-1-1:eth1", "02:00:00:00:00:99"
both_versions = pytest.mark.parametrize("version", [4, 6])


def dual_stack():
    return Converged(fabric(ncps=2, links=1, ipv6=True))


def known(world, owner="ncp-1-1"):
    """What the other NCP's chip holds."""
    return {
        entry.address: entry.mac
        for entry in world.tables("ncp-1-2").neighbors[BlockKey(world.switch_id(owner))]
    }


def frames_at(world, end=END):
    """Puts a mute listener in the host's place."""
    frames = []

    class Listener:
        def receive(self, frame):
            frames.append(Frame.parse(frame))

        def carrier_changed(self, up):
            pass

    return world.rack.attach(end, Listener()), frames


async def answer_to(world, packet):
    wire, frames = frames_at(world)
    wire.send(world.rack.host(END).frame(packet))
    await asyncio.sleep(0.1)
    (answer,) = (ip.Packet.parse(frame.payload) for frame in frames if frame.ethertype == packet.ethertype)
    return answer.source, icmp.IcmpMessage.parse(answer)


@both_versions
@on_virtual_time
async def test_hosts_reach_each_other_and_any_gateway(version):
    async with dual_stack() as world:
        assert await world.reaches(version=version)
        for end in (END, "ncp-1-1:eth2", "ncp-1-2:eth7"):
            assert await world.reaches(destination=world.rack.host(end).config.gateways[version], count=2)


def udp(host, destination):
    return ip.Packet(
        host.address(ip.version_of(destination)), destination, ip.UDP, bytes.fromhex("8000829a00080000")
    )


@pytest.mark.parametrize(("version", "kind"), [(4, (3, 3)), (6, (1, 4))])
@pytest.mark.parametrize("end", [END, "ncp-1-2:eth7"])
@on_virtual_time
async def test_udp_for_a_gateway_is_answered_with_port_unreachable(version, kind, end):
    async with dual_stack() as world:
        gateway = world.rack.host(end).config.gateways[version]
        source, message = await answer_to(world, udp(world.rack.host(END), gateway))
        assert (source, message[:2]) == (gateway, kind)


@pytest.mark.parametrize(("address", "kind"), [("192.0.2.1", (3, 0)), ("2001:db8::1", (1, 0))])
@on_virtual_time
async def test_a_packet_with_no_route_is_answered_with_network_unreachable(address, kind):
    async with dual_stack() as world:
        host = world.rack.host(END)
        source, message = await answer_to(world, udp(host, address))
        assert (source, message[:2]) == (host.config.gateways[ip.version_of(address)], kind)


@on_virtual_time
async def test_a_host_draws_only_so_many_errors_a_second_and_leaves_others_theirs():
    async with dual_stack() as world:
        other = "ncp-1-1:eth2"
        (wire, frames), (other_wire, other_frames) = frames_at(world), frames_at(world, other)
        for _ in range(300):
            wire.send(world.rack.host(END).frame(udp(world.rack.host(END), "192.0.2.1")))
            await asyncio.sleep(0.003)
        other_wire.send(world.rack.host(other).frame(udp(world.rack.host(other), "192.0.2.1")))
        await asyncio.sleep(0.05)
        answers = [sum(each.ethertype == ethernet.IPV4 for each in seen) for seen in (frames, other_frames)]
        assert answers == [100, 1]


@both_versions
@on_virtual_time
async def test_expired_packet_is_answered_with_time_exceeded(version):
    async with dual_stack() as world:
        host, far = world.rack.host(END), world.rack.host("ncp-1-2:eth1")
        packet = icmp.echo_request(host.address(version), far.address(version), 1, 1, b"")._replace(ttl=1)
        source, message = await answer_to(world, packet)
        assert (source, message.type) == (host.config.gateways[version], {4: 11, 6: 3}[version])


@both_versions
@on_virtual_time
async def test_oversized_packet_is_answered_with_the_egress_ports_mtu(version):
    async with dual_stack() as world:
        ports = dict(world.configs["ncp-1-2"].ports)
        await world.reconfigure(
            "ncp-1-2", ports={**ports, "eth1": msgspec.structs.replace(ports["eth1"], mtu=1500)}
        )
        await world.converge()
        addresses = (world.rack.host(end).address(version) for end in (END, "ncp-1-2:eth1"))
        _, message = await answer_to(world, icmp.echo_request(*addresses, 1, 1, bytes(2000)))
        assert (message.type, int.from_bytes(message.body[:4])) == ({4: 3, 6: 2}[version], 1500)


@on_virtual_time
async def test_silent_host_is_found_on_link_up_and_kept_by_probes_until_it_stops_answering():
    async with dual_stack() as world:
        host = world.rack.host(END)
        addresses, host.silent = set(host.config.addresses.values()), True
        world.rack.cut(END)
        await world.settle()
        assert not addresses & known(world).keys()
        world.rack.mend(END)
        await world.settle()
        writes = world.writes()
        await asyncio.sleep(500)
        assert addresses <= known(world).keys() and world.writes() == writes
        _, frames = frames_at(world)
        await asyncio.sleep(320)
        assert not addresses & known(world).keys()
        assert sum(frame.ethertype == ethernet.ARP for frame in frames) >= 3


@on_virtual_time
async def test_silent_host_that_is_ready_a_second_after_its_link_is_found_at_once():
    async with dual_stack() as world:
        host = world.rack.host(END)
        host.silent = True
        world.rack.cut(END)
        frames_at(world)
        await world.settle()
        world.rack.mend(END)
        await asyncio.sleep(1)
        world.rack.detach(END)
        await asyncio.sleep(1)
        assert set(host.config.addresses.values()) <= known(world).keys()


@on_virtual_time
async def test_host_cannot_claim_an_address_outside_its_subnet_nor_the_gateways():
    async with dual_stack() as world:
        before, (wire, frames) = known(world), frames_at(world)
        gateways, other = world.rack.host(END).config.gateways, world.rack.host("ncp-1-1:eth2")
        wire.send(arp.request(MAC, other.address(4), gateways[4]))
        wire.send(arp.request(MAC, gateways[4], gateways[4]))
        wire.send(nd.solicit(MAC, other.address(6), gateways[6]))
        wire.send(nd.advertise(MAC, other.address(6), MAC, nd.UNSPECIFIED))
        await world.settle()
        assert (
            known(world) == before and [frame for frame in frames if frame.ethertype != ethernet.LLDP] == []
        )
        assert world.agents["ncp-1-1"].counters().refusals == {"host-outside-subnet": 4}


@on_virtual_time
async def test_encap_index_is_not_carried_into_another_tenant():
    names = itertools.combinations((f"job{number}" for number in range(2000)), 2)
    twins = next(pair for pair in names if len({zlib.crc32(name.encode()) % 1024 for name in pair}) == 1)
    async with dual_stack() as world:
        port, indexes = world.configs["ncp-1-1"].ports["eth1"], []
        for tenant in ("", *twins, "red"):
            ports = {**world.configs["ncp-1-1"].ports, "eth1": msgspec.structs.replace(port, vrf=tenant)}
            await world.reconfigure("ncp-1-1", ports=ports)
            await world.settle()
            block = world.tables("ncp-1-1").neighbors[BlockKey(world.switch_id("ncp-1-1"))]
            indexes += [each.encap_index for each in block if each.system_port == port.system_port]
        assert len(set(indexes)) == len(indexes) == 8


@on_virtual_time
async def test_new_nic_replaces_the_old_one():
    async with dual_stack() as world:
        host = world.rack.host(END)
        frames_at(world)[0].send(arp.request(MAC, host.address(4), host.config.gateways[4]))
        await world.settle()
        assert known(world)[host.address(4)] == MAC


@both_versions
@on_virtual_time
async def test_new_nic_that_asks_once_is_learned_at_all_its_addresses(version):
    async with dual_stack() as world:
        host = world.rack.host(END)
        host.reconfigure(dataclasses.replace(host.config, mac=MAC))
        over_ipv6 = nd.solicit(MAC, nd.link_local(MAC), host.config.gateways[6])
        host.wire.send(host.gateway_request(4) if version == 4 else over_ipv6)
        await asyncio.sleep(2)
        assert {known(world)[address] for address in host.config.addresses.values()} == {MAC}


@on_virtual_time
async def test_traffic_for_an_unknown_address_in_a_wide_subnet_makes_the_ncp_ask_once_a_second():
    async with dual_stack() as world:
        ports = dict(world.configs["ncp-1-1"].ports)
        ports["eth1"] = msgspec.structs.replace(ports["eth1"], addresses=("192.0.2.1/24",))
        await world.reconfigure("ncp-1-1", ports=ports)
        await world.settle()
        _, frames = frames_at(world)
        assert not await world.steady_ping(1.9, "ncp-1-2:eth1", "192.0.2.9")
        asked = [arp.Arp.parse(frame.payload) for frame in frames if frame.ethertype == ethernet.ARP]
        assert [each.target_address for each in asked].count("192.0.2.9") == 2


@pytest.mark.parametrize(
    ("own", "planned"),
    [
        ("192.0.2.1/24", "192.0.2.2"),
        ("192.0.2.254/24", "192.0.2.253"),
        ("2001:db8::1/64", "2001:db8::2"),
        ("2001:db8::e/124", "2001:db8::d"),
    ],
)
@on_virtual_time
async def test_planned_host_of_a_wide_subnet_is_found_though_it_never_asks_for_its_gateway(own, planned):
    async with dual_stack() as world:
        host, version = world.rack.host(END), ip.version_of(planned)
        host.silent = True
        host.reconfigure(dataclasses.replace(host.config, addresses={version: planned}))
        ports = dict(world.configs["ncp-1-1"].ports)
        ports["eth1"] = msgspec.structs.replace(ports["eth1"], addresses=(own,))
        await world.reconfigure("ncp-1-1", ports=ports)
        await world.settle()
        assert known(world)[planned] == host.config.mac


@on_virtual_time
async def test_lldp_is_sent_learned_and_aged():
    async with dual_stack() as world:
        wire, frames = frames_at(world)
        wire.send(Lldpdu("chassis", "nic0", 45, "gpu-001").frame(MAC))
        await asyncio.sleep(40)
        assert [(each.port, each.system_name, each.port_id) for each in world.agents["ncp-1-1"].lldp()] == [
            ("eth1", "gpu-001", "nic0")
        ]
        sent = {Lldpdu.parse(frame.payload) for frame in frames if frame.ethertype == ethernet.LLDP}
        assert {(each.system_name, each.port_id) for each in sent} == {("ncp-1-1", "eth1")}
        await asyncio.sleep(20)
        assert world.agents["ncp-1-1"].lldp() == []


@on_virtual_time
async def test_storm_on_every_class_is_one_alarm_until_it_ends():
    async with dual_stack() as world:
        raised = []
        world.agents["ncp-1-1"].listen(lambda changes: raised.extend(changes.raised))
        world.rack.host(END).storm()
        await world.steady_ping(2, "ncp-1-2:eth1", END, interval_s=0.2)
        assert [(alarm.kind.value, alarm.resource) for alarm in raised] == [("pfc-storm", END)]
        await world.restart("ncp-1-1")
        await asyncio.sleep(0.1)
        assert set(world.alarms()) == {("pfc-storm", END)}
        world.rack.host(END).stop_storm()
        await asyncio.sleep(2)
        assert world.alarms() == {}


def test_damaged_frames_never_stop_the_agent():
    damaged = []
    frames = [
        arp.request(MAC, "10.64.0.1", "10.64.0.0"),
        nd.solicit(MAC, "fd00:64::1", "fd00:64::"),
        Lldpdu("a", "b").frame(MAC),
        icmp.echo_request("10.64.0.1", "10.64.0.0", 1, 1, b"x").frame(MAC, MAC),
        ip.Packet("fd00:64::1", "fd00:64::9", ip.UDP, bytes(8), ttl=1).frame(MAC, MAC),
    ]

    @given(st.sampled_from(frames), st.integers(0, 90), st.binary(max_size=4), st.integers(0, 200))
    def collect(frame, position, patch, length):
        damaged.append((frame[:position] + patch + frame[position + len(patch) :])[:length])

    async def scenario():
        async with dual_stack() as world:
            for frame in damaged:
                world.rack.chips["ncp-1-1"].session.offer(HostFrame("eth1", frame))
                world.rack.chips["ncp-1-1"].session.offer(RoutedPacket("", frame[14:]))
            await world.settle()
            assert world.agents["ncp-1-1"].counters().refusals["host-malformed"] and world.alarms() == {}
            assert await world.reaches("ncp-1-1:eth2")

    collect()
    virtual_time.run(scenario())
