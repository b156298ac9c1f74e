import asyncio

import pytest
from msgspec.structs import replace

from ddcos.base.errors import BadInput
from ddcos.packets import arp, icmp, ip, lldp
from ddcos.packets.ethernet import Frame
from ddcos.sdk import events, fib
from ddcos.sdk.tables import BlockKey, Discard, FabricLink, Table, Write
from ddcos_lab.hardware import Grey
from ddcos_lab.hardware.chip.port import PUNTS_PER_S
from tests.ddcos.sdk.routing_writes import routing_writes
from tests.lab.hardware.bench import A, B, Bench, C, on_virtual_time, plan

SOURCE, TARGET = f"{A}:eth1", f"{B}:eth1"


@pytest.mark.parametrize("learning", [False, True])
@on_virtual_time
async def test_pings_spread_evenly_over_forty_links(learning):
    bench = Bench(plan(ncps=2, ncfs=40), learning=learning)
    result = await bench.rack.ping(SOURCE, TARGET, count=400, size=4000)
    assert (result.received, len(result.cells)) == (400, 40)
    assert max(result.cells.values()) <= 1.01 * min(result.cells.values())
    counted = bench.chips[A].read_counters().links
    assert result.cells == {f"fab{link + 1}": each.out_cells for link, each in counted.items()}
    assert sum(result.cells.values()) == 400 * 17  # 4,014 B in cells that carry 240 B


async def test_a_ping_also_works_on_a_real_loop():
    bench = Bench()
    assert (await bench.rack.ping(SOURCE, TARGET, count=20)).received == 20
    bench.rack.close()


@on_virtual_time
async def test_two_stages_carry_traffic_between_pods_and_turn_local_traffic_round():
    bench = Bench(plan("two-stage"))
    spines = [chip for name, chip in bench.chips.items() if name.startswith("spine")]
    assert (await bench.rack.ping(SOURCE, TARGET, count=20, size=9000)).received == 20
    assert not any(chip.read_counters().links for chip in spines)
    assert (await bench.rack.ping(SOURCE, "ncp-2-1:eth1", count=20, size=9000)).received == 20
    assert all(chip.read_counters().links for chip in spines)


@on_virtual_time
async def test_traffic_within_an_ncp_uses_no_link():
    result = await Bench().rack.ping(SOURCE, f"{A}:eth2")
    assert (result.received, result.cells) == (1, {})


@on_virtual_time
async def test_a_rate_scale_stretches_a_round_trip_alike():
    fast, slow = [(await Bench(rate_scale=scale).rack.ping(SOURCE, TARGET)) for scale in (1, 0.001)]
    assert slow.round_trips_s[0] == pytest.approx(1000 * fast.round_trips_s[0], rel=1e-3)


def first(**changes):
    return lambda block: (replace(block[0], **changes), *block[1:])


@pytest.mark.parametrize(
    ("box", "table", "spoil", "reason"),
    [
        (A, Table.REACHABILITY, lambda links: None, "unreachable"),
        ("ncf-1-1", Table.REACHABILITY, lambda links: links | 1 << 40, "reassembly-timeout"),
        ("ncf-1-1", Table.REACHABILITY, lambda links: None, "lost-in-fabric"),
        (A, Table.SYSTEM_PORTS, lambda block: block[1:], "no-system-port"),
        (A, Table.SYSTEM_PORTS, first(vrf="red"), "wrong-vrf"),
        (A, Table.SYSTEM_PORTS, first(voqs=0), "no-voq"),
        (A, Table.NEIGHBORS, first(encap_index=7), "no-encap"),
        (A, Table.NEIGHBORS, lambda block: block[1:], "no-agent"),
        (B, Table.NEIGHBORS, first(encap_index=7), "no-encap"),
        (B, Table.NEIGHBORS, first(mac="02:00:00:00:00:99"), None),
    ],
)
@on_virtual_time
async def test_any_wrong_entry_loses_frames_for_a_reason(box, table, spoil, reason):
    bench = Bench()
    chip, key = bench.chips[box], bench.id(B) if table is Table.REACHABILITY else BlockKey(bench.id(B))
    right, writes = chip.tables[table][key], chip.writes
    chip.corrupt(Write(table, key, spoil(right)))
    lost = 20 - (await bench.rack.ping(SOURCE, TARGET, count=20, size=4000)).received
    assert lost > 0
    dropped = (await bench.run()).dropped
    assert sum(dropped.values()) + bench.rack.mishaps()["misdelivered"] == lost
    assert reason in dropped if reason else not dropped
    chip.corrupt(Write(table, key, right))
    assert (await bench.rack.ping(SOURCE, TARGET, count=20, size=4000)).received == 20
    assert chip.writes == writes


@pytest.mark.parametrize(("target", "reason"), [(None, "no-route"), (Discard(), "discard-route")])
@on_virtual_time
async def test_a_packet_goes_where_the_fib_says(target, reason):
    bench = Bench()
    key, bit = fib.locate_prefix("", bench.fabric.host_port(TARGET).ipv4.ncp + "/31")
    routes = {each: mask & ~(1 << bit) for each, mask in bench.chips[A].tables.fib[key].routes}
    bench.write(A, Table.FIB, key, fib.make_page(routes | ({target: 1 << bit} if target else {})))
    assert (await bench.rack.ping(SOURCE, TARGET)).received == 0
    assert (await bench.run()).dropped == {reason: 1}


@on_virtual_time
async def test_a_chip_skips_a_dead_link_without_its_agent():
    bench = Bench()
    bench.rack.cut(f"{A}:fab3")
    result = await bench.rack.ping(SOURCE, TARGET, count=20, size=9000)
    assert (result.received, len(result.cells), "fab3" in result.cells) == (20, 39, False)


@pytest.mark.parametrize("learning", [False, True])
@on_virtual_time
async def test_isolating_the_last_link_of_a_plane_under_load_loses_nothing(learning):
    bench = Bench(plan(ncfs=40), learning=learning)
    arrivals = bench.flow(SOURCE, TARGET, 200)
    bench.rack.clock.after(10e-6, bench.write, B, Table.FABRIC_LINKS, 5, FabricLink(isolated=True))
    assert (await bench.run()).dropped == {}
    assert (arrivals().packets, arrivals().out_of_order) == (200, 0)


@pytest.mark.parametrize("grey", [Grey(drop=0.001), Grey(corrupt=0.001)])
@on_virtual_time
async def test_a_grey_ncf_costs_whole_frames_and_never_order_or_memory(grey):
    bench = Bench()
    session = bench.rack.session(B)
    await session.events()
    bench.chips["ncf-1-2"].faults.grey = grey
    arrivals = bench.flow(SOURCE, TARGET, 1000)
    ledger = await bench.run()
    assert 0 < 1000 - arrivals().packets < 30
    assert (ledger.queued, ledger.dropped) == (0, {"reassembly-timeout": 1000 - arrivals().packets})
    assert arrivals().out_of_order == 0
    if grey.corrupt:
        assert {event.link // 20 for event in await session.events()} == {1}
    else:
        assert bench.chips["ncf-1-2"].read_counters().drops["cell-internal"] > 0


@on_virtual_time
async def test_a_grey_ncf_can_swallow_one_destination_alone():
    bench = Bench()
    bench.chips["ncf-1-1"].faults.grey = Grey(drop=1, destination=bench.id(B))
    assert (await bench.rack.ping(SOURCE, TARGET, count=10, size=9000)).received == 0
    assert (await bench.rack.ping(SOURCE, f"{C}:eth1", count=10, size=9000)).received == 10


@pytest.mark.parametrize("fault", ["one-way", "bit-errors"])
@on_virtual_time
async def test_a_sick_link_loses_frames_until_it_is_isolated(fault):
    bench = Bench()
    bench.rack.fail_one_way(f"{A}:fab1") if fault == "one-way" else bench.rack.set_ber(f"{A}:fab1", 1e-3)
    assert (await bench.rack.ping(SOURCE, TARGET, count=20, size=4000)).received < 20
    bench.write(A, Table.FABRIC_LINKS, 0, FabricLink(isolated=True))
    assert (await bench.rack.ping(SOURCE, TARGET, count=20, size=4000)).received == 20


@on_virtual_time
async def test_tenants_routes_breakouts_and_ipv6_follow_the_tables():
    bench = Bench(plan("features"))
    for source, destination, version, received in [
        (SOURCE, TARGET, 4, 1),
        (SOURCE, TARGET, 6, 1),
        (SOURCE, f"{B}:eth9", 4, 0),
        (SOURCE, f"{B}:eth9", 6, 0),
        (f"{A}:eth20", "10.99.0.7", 4, 1),
        (f"{A}:eth20", "ncp-1-4:eth33/2", 4, 1),
    ]:
        assert (await bench.rack.ping(source, destination, version=version)).received == received


@on_virtual_time
async def test_ecmp_keeps_a_flow_on_one_way_and_uses_both():
    ways = [TARGET, f"{C}:eth1"]
    bench = Bench(plan(routes=[{"prefix": "10.99.0.0/24", "via": way} for way in ways]))
    for _ in range(40):
        bench.rack.host(SOURCE).send_flow("10.99.0.1", 3, size=100)
    await bench.run()
    flows = [[each.packets for each in bench.rack.host(way).arrivals.values()] for way in ways]
    assert flows[0] + flows[1] == [3] * 40
    assert min(map(len, flows)) >= 10
    bench.write(A, Table.REACHABILITY, bench.id(C), None)
    for _ in range(40):
        bench.rack.host(SOURCE).send_flow("10.99.0.1", 3, size=100)
    assert (await bench.run()).dropped["unreachable"] >= 30  # pruning a group is the agent's work


@on_virtual_time
async def test_concurrent_pings_between_one_pair_keep_apart():
    rack = Bench().rack
    results = await asyncio.gather(*(rack.ping(SOURCE, TARGET, count=count) for count in (5, 9)))
    assert ([result.received for result in results], rack.mishaps()) == ([5, 9], {})


@on_virtual_time
async def test_hosts_notice_frames_that_are_reordered_doubled_or_damaged():
    bench = Bench()
    host, held = bench.rack.host(SOURCE), []
    pinging = asyncio.create_task(bench.rack.ping(SOURCE, TARGET, count=3))
    host.receive, receive = held.append, host.receive
    await bench.run(0.01)
    for frame in (held[1], held[0], held[0], held[2][:-1] + bytes([held[2][-1] ^ 1])):
        receive(frame)
    assert (await pinging).received == 2
    assert bench.rack.mishaps() == {"reordered": 1, "duplicated": 1, "corrupted": 1}


class Injector:
    """Sends hand-made packets from the host on SOURCE, and listens as the agents of A and B."""

    def __init__(self, **changes):
        self.bench = bench = Bench(plan(**changes))
        self.host, self.target = bench.rack.host(SOURCE), bench.rack.host(TARGET).address(4)
        self.sessions = {box: bench.rack.session(box) for box in (A, B)}
        self.delivered = []
        bench.rack.tap(TARGET, lambda frame, inward, at: None if inward else self.delivered.append(frame))

    def frame(self, source=None, destination=None, size=8, **changes):
        packet = icmp.echo_request(
            source or self.host.address(4), destination or self.target, 1, 1, bytes(size)
        )
        return self.host.frame(packet._replace(**changes))

    async def send(self, *frames):
        for frame in frames:
            self.host.wire.send(frame)
        return (await self.bench.run(0.01)).dropped

    async def punted(self, box=A):
        return [event for event in await self.sessions[box].events() if isinstance(event, events.Packet)]


@on_virtual_time
async def test_a_frame_is_rewritten_as_by_one_router():
    injector = Injector()
    await injector.send(injector.frame(dscp=26))
    frame = Frame.parse(injector.delivered[0])
    macs = (
        injector.bench.rack.host(TARGET).config.mac,
        injector.bench.fabric.ids.router_mac(injector.bench.id(B)),
    )
    assert (frame[:2], ip.Packet.parse(frame.payload)[4:6]) == (macs, (63, 26))


@on_virtual_time
async def test_exceptions_and_frames_for_the_router_go_to_the_agent():
    injector = Injector(ports=[{"select": TARGET, "mtu": 1500}])
    config = injector.host.config
    frames = [
        injector.frame(ttl=1),
        injector.frame(size=2000),
        injector.frame(destination=config.gateways[4]),
        arp.request(config.mac, config.addresses[4], config.gateways[4]),
        lldp.Lldpdu("gpu-1", "nic0").frame(config.mac),
    ]
    assert await injector.send(*frames) == {}
    assert await injector.punted() == [events.HostFrame("eth1", frame) for frame in frames]
    assert injector.delivered == []


@on_virtual_time
async def test_a_subnet_hit_with_no_neighbor_goes_to_the_owners_agent_which_can_answer():
    injector = Injector()
    pinging = asyncio.create_task(
        injector.bench.rack.ping(SOURCE, injector.bench.rack.host(TARGET).config.gateways[4])
    )
    await injector.send()
    [routed] = await injector.punted(B)
    await injector.sessions[B].send(
        [events.RoutedPacket("", icmp.echo_reply(ip.Packet.parse(routed.packet)).encode())]
    )
    assert (await pinging).received == 1


@on_virtual_time
async def test_a_host_cannot_spoof_or_reach_an_inband_port_even_by_a_default_route():
    injector = Injector()
    bench = injector.bench
    default = "", "0.0.0.0/0", bench.fabric.host_port(TARGET).system_port, injector.target
    for write in routing_writes([default]):
        bench.write(A, *write)
    good = injector.frame()
    dropped = await injector.send(
        injector.frame(source=bench.rack.host(f"{A}:eth2").address(4)),
        injector.frame(source=injector.host.config.gateways[4]),
        injector.frame(destination=bench.fabric.ids.inband_address(bench.id(B))),
        injector.frame(size=9000),
        bytes(6) + good[6:],
        good[:12] + b"\x81\x00" + good[14:],
        good[:20] + b"\xff" + good[21:],
        good[:9],
    )
    expected = {"inband-protected": 1, "oversize": 1, "wrong-mac": 1, "unknown-protocol": 1}
    assert dropped == expected | {"source-address": 2, "malformed": 2}
    assert (injector.delivered, await injector.punted(), await injector.punted(B)) == ([], [], [])


@on_virtual_time
async def test_one_hosts_flood_is_policed_and_its_neighbor_is_still_heard():
    injector = Injector()
    assert await injector.send(*[injector.frame(ttl=1)] * (PUNTS_PER_S // 2 + 100)) == {"punt-policer": 100}
    injector.host.send_lldp("gpu-1")
    assert await injector.send() == {"punt-policer": 100}
    injector.bench.rack.host(f"{A}:eth2").send_lldp("gpu-2")
    await injector.send()
    assert (await injector.punted())[-1].port == "eth2"


@pytest.mark.parametrize(
    "options", [{"count": 0}, {"size": 27}, {"size": 70000}, {"dscp": 64}, {"version": 6}]
)
@on_virtual_time
async def test_an_impossible_ping_is_refused(options):
    with pytest.raises(BadInput, match=r"out of range|no IPv6 address"):
        await Bench().rack.ping(SOURCE, TARGET, **options)
