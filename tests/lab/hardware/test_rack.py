import asyncio
import gc
import random
import weakref

import pytest
from msgspec.structs import replace

from ddcos.base.errors import BadInput
from ddcos.packets import arp, ethernet, ip, lldp, nd
from ddcos.sdk.chip import Cause, ChipUnavailable
from ddcos.sdk.events import (
    ChipLost,
    ChipReturned,
    HostFrame,
    InbandMessage,
    LinkChanged,
    LinkErrors,
    LinkMessage,
    LinkPeer,
    PortChanged,
)
from ddcos.sdk.tables import BlockKey, FabricLink, Table, Tables, Write
from ddcos_lab import virtual_time
from ddcos_lab.hardware import Rack
from ddcos_lab.hardware.chip.session import MAX_UNREAD_EVENTS
from tests.lab.hardware.bench import A, B, Bench, on_virtual_time, paths, plan

NCF = "ncf-1-1"


async def attend(bench, box):
    session = bench.rack.session(box)
    await session.events()
    return session


async def heard(session, within_s=0.01):
    try:
        return list(await asyncio.wait_for(session.events(), within_s))
    except TimeoutError:
        return []


def test_virtual_time_jumps_and_notices_a_wait_that_cannot_end():
    async def a_year():
        asyncio.get_running_loop().stall(1e7)
        await asyncio.sleep(2e7)
        return asyncio.get_running_loop().time()

    assert virtual_time.run(a_year()) == pytest.approx(3e7)
    with pytest.raises(virtual_time.Stalled):
        virtual_time.run(asyncio.Event().wait())


@on_virtual_time
async def test_a_link_reports_each_change_of_its_far_end():
    bench = Bench()
    rack, session, peer = bench.rack, await attend(bench, A), LinkPeer(bench.id(NCF), 0)
    bench.write(NCF, Table.FABRIC_LINKS, 0, FabricLink(isolated=True))
    rack.fail_one_way(f"{NCF}:fab1")
    rack.cut(f"{A}:fab1")
    rack.mend(f"{A}:fab1")
    bench.write(NCF, Table.FABRIC_LINKS, 0, FabricLink(enabled=False))
    states = [(True, peer, True), (True, None), (False, None), (True, peer, True), (False, None)]
    assert await session.events() == [LinkChanged(0, *state) for state in states]
    assert (rack.links_in_service(), rack.lit(f"{A}:fab1")) == (159, True)


@on_virtual_time
async def test_cables_can_be_swapped_back_and_plugged_anywhere():
    bench = Bench()
    rack, session = bench.rack, await attend(bench, A)
    rack.swap(f"{A}:fab1", f"{B}:fab21")
    assert (rack.far_end(f"{A}:fab1"), rack.far_end(f"{NCF}:fab1")) == ("ncf-1-2:fab21", f"{B}:fab21")
    rack.swap(f"{A}:fab1", f"{B}:fab21")
    assert (rack.far_end(f"{A}:fab1"), rack.links_in_service()) == (f"{NCF}:fab1", 160)
    rack.plug(f"{A}:fab1", f"{A}:fab2")
    assert rack.far_end(f"{NCF}:fab2") is None
    assert (await session.events())[-1] == LinkChanged(1, True, LinkPeer(bench.id(A), 0), False)


@pytest.mark.parametrize("end", ["ncp-9-9:fab1", f"{A}:fab41", f"{A}:fab0", f"{NCF}:fab96", f"{NCF}:eth1", A])
@on_virtual_time
async def test_an_end_that_is_not_there_is_bad_input(end):
    with pytest.raises(BadInput):
        Rack.from_fabric(plan()).cut(end)


@on_virtual_time
async def test_no_other_chip_keeps_in_memory_what_a_power_cycle_lost():
    bench = Bench()
    assert (await bench.rack.ping(f"{A}:eth1", f"{B}:eth1")).received == 1
    lost = weakref.ref(bench.chips[A].pipeline)
    bench.rack.power_off(A)
    bench.rack.power_on(A)
    await bench.run()
    gc.collect()
    assert lost() is None


@on_virtual_time
async def test_a_power_cycle_loses_the_tables_and_the_chip_boots_isolated():
    bench = Bench()
    session, neighbor = await attend(bench, A), await attend(bench, NCF)
    bench.rack.power_off(A)
    assert [type(event) for event in await session.events()] == [ChipLost]
    with pytest.raises(ChipUnavailable, match="powered off"):
        await session.read_back()
    bench.rack.power_on(A)
    returned, *links = await session.events()
    assert (returned, len(links), await session.read_back()) == (ChipReturned(), 40, Tables())
    assert (await neighbor.events())[-1] == LinkChanged(19, True, None, True)
    assert bench.chips[A].in_service == 0


@on_virtual_time
async def test_a_new_session_replaces_the_old():
    bench = Bench()
    old = await attend(bench, A)
    waiting = asyncio.create_task(old.events())
    await asyncio.sleep(0)
    new = await attend(bench, A)
    with pytest.raises(ChipUnavailable, match="replaced"):
        await waiting
    await old.close()
    bench.rack.cut(f"{A}:eth1")
    assert await new.events() == [PortChanged("eth1", False)]


@on_virtual_time
async def test_boxes_can_be_added_replaced_and_removed():
    rack = Rack.from_fabric(plan(ncps=2))
    rack.unplug(f"{A}:fab1")
    rack.extend(plan(ncps=3))
    assert (rack.far_end("ncp-1-3:fab1"), rack.far_end(f"{A}:fab1")) == (f"{NCF}:fab41", None)
    rack.chips[B].faults.fans.add(1)
    assert [fan.ok for fan in (await rack.session(B).sensors()).fans] == [True, False, True, True]
    rack.replace_box(B, "NEW-1")
    session = rack.session(B)
    assert (await session.describe()).serial == "NEW-1"
    assert all(fan.ok for fan in (await session.sensors()).fans)
    rack.remove_box(B)
    assert (rack.far_end(f"{NCF}:fab21"), B in rack.chips, rack.idle) == (None, False, True)


@on_virtual_time
async def test_a_write_can_fail_with_half_of_its_block_landed():
    bench = Bench()
    chip, key, session = bench.chips[A], BlockKey(bench.id(B)), await attend(bench, A)
    write = Write(Table.NEIGHBORS, key, chip.tables.neighbors[key])
    chip.faults.fail_write(after=1)
    done, failed = await session.apply([write, write])
    assert (done, failed.cause, len(chip.tables.neighbors[key])) == (None, Cause.HARDWARE, 18)
    assert (await session.apply([write]), len(chip.tables.neighbors[key])) == ([None], 36)


@pytest.mark.parametrize("landed", range(4))
@on_virtual_time
async def test_a_chip_can_stop_after_any_write(landed):
    rack = Rack.from_fabric(plan(ncps=2))
    session = rack.session(A)
    rack.chips[A].faults.stop_after(landed)
    with pytest.raises(ChipUnavailable):
        await session.apply([Write(Table.FABRIC_LINKS, link, FabricLink()) for link in range(3)])
    rack.chips[A].resume()
    assert (list((await session.read_back()).fabric_links), rack.chips[A].writes) == (
        list(range(landed)),
        landed,
    )


@on_virtual_time
async def test_bit_errors_are_reported_each_second_on_an_isolated_link_until_they_stop():
    bench = Bench()
    bench.write(A, Table.FABRIC_LINKS, 0, FabricLink(isolated=True))
    session = await attend(bench, A)
    bench.rack.set_ber(f"{NCF}:fab1", 1e-9)
    for _ in range(3):
        [report] = await heard(session, 1.1)
        assert report.crc_errors / report.cells == pytest.approx(256 * 8e-9, rel=0.02)
    bench.rack.set_ber(f"{NCF}:fab1", 0)
    assert await heard(session, 5) == []


@on_virtual_time
async def test_a_link_can_come_up_with_a_burst_of_errors():
    bench = Bench()
    bench.rack.set_link_up_burst(f"{A}:fab1", 500)
    bench.rack.cut(f"{A}:fab1")
    bench.rack.mend(f"{A}:fab1")
    session = await attend(bench, A)
    assert not bench.rack.idle
    [report] = await session.events()
    assert (type(report), report.crc_errors, await heard(session, 5)) == (LinkErrors, 500, [])


@on_virtual_time
async def test_messages_can_be_lost_doubled_and_reordered_and_keep_the_rack_busy():
    bench = Bench()
    sender, receiver, fates = await attend(bench, A), await attend(bench, NCF), iter([[], [2.0], [0, 1.0]])
    bench.rack.interference = lambda kind, source, target: next(fates)
    await sender.send([LinkMessage(0, payload) for payload in (b"lost", b"late", b"twice")])
    payloads = []
    for _ in range(3):
        assert not bench.rack.idle
        payloads += [message.payload for message in await receiver.events()]
    assert (payloads, bench.rack.idle) == ([b"twice", b"twice", b"late"], True)


@pytest.mark.parametrize(
    ("box", "table", "spoil"),
    [
        (A, Table.INBAND_PORTS, lambda entry: None),
        (A, Table.INBAND_PORTS, lambda entry: replace(entry, encap_index=1)),
        (A, Table.INBAND_PORTS, lambda entry: replace(entry, system_port=0)),
        (B, Table.INBAND_PORTS, lambda entry: None),
        (A, Table.REACHABILITY, lambda links: None),
        (NCF, Table.REACHABILITY, lambda links: 1 << 40),
    ],
)
@on_virtual_time
async def test_inband_messages_need_every_entry_on_their_way(box, table, spoil):
    bench = Bench(plan(ncfs=2))
    bench.rack.power_off("ncf-1-2")
    sender, receiver, key = await attend(bench, A), await attend(bench, B), bench.id(B)
    await sender.send([InbandMessage(key, b"first")])
    bench.chips[box].corrupt(Write(table, key, spoil(bench.chips[box].tables[table][key])))
    await sender.send([InbandMessage(key, b"second")])
    assert await receiver.events() == [InbandMessage(bench.id(A), b"first")]
    assert (await sender.counters()).drops == {"inband-message-undeliverable": 1}
    assert bench.chips[A].cursors == {}


@on_virtual_time
async def test_an_agent_that_reads_nothing_costs_bounded_memory():
    bench = Bench()
    sender, receiver = await attend(bench, A), await attend(bench, NCF)
    await sender.send([LinkMessage(0, b"")] * (MAX_UNREAD_EVENTS + 5))
    assert (await receiver.counters()).drops == {"message-no-agent": 5}
    for _ in range(MAX_UNREAD_EVENTS // 2 + 1):
        bench.rack.cut(f"{A}:fab1")
        bench.rack.mend(f"{A}:fab1")
    events = await receiver.events()
    assert (events[1], len(events) < 200) == (ChipReturned(), True)


@pytest.mark.parametrize("seed", range(3))
@on_virtual_time
async def test_chips_learn_the_paths_that_the_cables_allow(seed):
    bench, chance = Bench(plan("two-stage"), learning=True), random.Random(seed)
    rack, cables = bench.rack, list(bench.fabric.topology.cables())
    for _ in range(12):
        pair = chance.choice(cables)
        act = chance.choice([rack.cut, rack.cut, rack.mend])
        for lower, upper in cables:
            if (lower.box, upper.box) == (pair.lower.box, pair.upper.box) and chance.random() < 0.99:
                act(lower)
        box = chance.choice(list(rack.chips))
        if not rack.chips[box].powered:
            rack.power_on(box)
            bench.program(box)
        elif chance.random() < 0.3:
            rack.power_off(box)
        assert {name: chip.reachability() for name, chip in rack.chips.items()} == paths(
            bench.fabric, rack.lit
        )
    assert {event.far_isolated for event in rack.chips[NCF].present_state()} == {None}


@on_virtual_time
async def test_an_ncps_hosts_announce_themselves_together_until_they_are_answered():
    bench = Bench(plan("features"))
    rack, session, mac = bench.rack, await attend(bench, A), bench.fabric.ids.router_mac(bench.id(A))
    for port in range(1, 37):
        rack.cut(f"{A}:eth{port}")
        rack.mend(f"{A}:eth{port}")
    await session.events()
    await asyncio.sleep(0.01)
    first, again = await session.events(), await session.events()
    assert (len(first), again, rack.idle) == (72, first, False)
    for event in again:
        frame = ethernet.Frame.parse(event.frame)
        if frame.ethertype == ethernet.ARP:
            answer = arp.reply(mac, arp.Arp.parse(frame.payload))
        else:
            packet = ip.Packet.parse(frame.payload)
            answer = nd.advertise(mac, nd.parse(packet).target, frame.source, packet.source, router=True)
        await session.send([HostFrame(event.port, answer)])
    assert (await heard(session, 200), rack.idle) == ([], True)


@on_virtual_time
async def test_a_host_answers_probes_for_its_own_addresses_only():
    bench = Bench(plan("features"))
    session, config = await attend(bench, A), bench.rack.host(f"{A}:eth1").config
    mac = bench.fabric.ids.router_mac(bench.id(A))
    probes = [
        arp.request(mac, config.gateways[4], "10.0.0.9"),
        arp.request(mac, config.gateways[4], config.addresses[4]),
        nd.solicit(mac, config.gateways[6], config.addresses[6]),
    ]
    await session.send([HostFrame("eth1", probe) for probe in probes])
    await asyncio.sleep(0.01)
    v4, v6 = (ethernet.Frame.parse(event.frame).payload for event in await session.events())
    assert arp.Arp.parse(v4)[:3] == (arp.REPLY, config.mac, config.addresses[4])
    assert nd.parse(ip.Packet.parse(v6)) == nd.Advertisement(config.addresses[6], config.mac, True)


@on_virtual_time
async def test_following_a_plan_changes_only_the_hosts_that_differ():
    bench = Bench()
    session = await attend(bench, A)
    ports = [{"select": f"{A}:eth2", "breakout": "2x100g"}, {"select": f"{A}:eth3", "host": "gpu-7:nic1"}]
    bench.rack.follow(plan(ports=ports))
    await asyncio.sleep(0.01)
    down, asked, named = await session.events()
    assert (down, asked.port, named.port) == (PortChanged("eth2", False), "eth3", "eth3")
    neighbor = lldp.Lldpdu.parse(ethernet.Frame.parse(named.frame).payload)
    assert (neighbor.system_name, neighbor.port_id) == ("gpu-7", "nic1")
    assert bench.rack.host(f"{A}:eth2/2").up is False


@on_virtual_time
async def test_swapped_hosts_are_cut_off_until_swapped_back():
    bench = Bench()
    ends = f"{A}:eth1", f"{A}:eth2"
    hosts = [bench.rack.host(end) for end in ends]
    bench.rack.swap(*ends)
    assert [bench.rack.host(end) for end in ends] == hosts[::-1]
    assert (await bench.rack.ping(f"{B}:eth1", hosts[0].address(4))).received == 0
    bench.rack.swap(*ends)
    assert (await bench.rack.ping(f"{B}:eth1", hosts[0].address(4))).received == 1


@on_virtual_time
async def test_anything_can_take_a_hosts_place_and_give_it_back():
    class Recorder(list):
        receive = carrier_changed = list.append

    bench, sink = Bench(), Recorder()
    wire = bench.rack.attach(f"{B}:eth1", sink)
    assert (await bench.rack.ping(f"{A}:eth1", f"{B}:eth1")).received == 0
    wire.send(b"runt")
    assert (await bench.run()).dropped == {"malformed": 1}
    bench.rack.detach(f"{B}:eth1")
    assert (await bench.rack.ping(f"{A}:eth1", f"{B}:eth1")).received == 1
    assert (sink[0], len(sink[1]), sink[2:]) == (True, 78, [False])
