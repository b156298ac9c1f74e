import asyncio
import random

import pytest
from msgspec.structs import replace

from ddcos.fabric.qos.headroom import FRAME_OVERHEAD_BYTES
from ddcos.packets import ethernet, ip, pfc
from ddcos.sdk.events import PfcStorm
from ddcos.sdk.tables import Table
from tests.lab.hardware.bench import ROCE, A, B, Bench, C, on_virtual_time, plan

D = "ncp-1-4"
VICTIM = f"{B}:eth1"
SENDERS = [f"{box}:eth{port}" for box in (A, C) for port in range(1, 5)]
SIZE = 9000
ONE_FLOW = 250
"""Packets: enough to pass XOFF and a lossy VOQ's limit."""


def incast(bench, packets=ONE_FLOW, dscp=26):
    return [bench.flow(sender, VICTIM, packets, size=SIZE, dscp=dscp) for sender in SENDERS]


def gbps(*flows):
    arrivals = [flow() for flow in flows]
    seconds = max(each.last_at for each in arrivals) - min(each.first_at for each in arrivals)
    return (sum(each.packets for each in arrivals) - 1) * (SIZE + FRAME_OVERHEAD_BYTES) * 8e-9 / seconds


def watch(bench, end, wanted):
    """The times at which the chip sends a port's host the frames that are wanted."""
    times = []
    bench.rack.tap(end, lambda frame, inward, at: times.append(at) if not inward and wanted(frame) else None)
    return times


def is_pause(frame):
    return ethernet.Frame.parse(frame).ethertype == ethernet.MAC_CONTROL


def set_headroom(bench, headroom_bytes):
    for box, name in (sender.split(":") for sender in SENDERS):
        port = bench.chips[box].tables.ports[name]
        pfc = tuple(replace(each, headroom_bytes=headroom_bytes) for each in port.pfc)
        bench.write(box, Table.PORTS, name, replace(port, pfc=pfc))


@pytest.mark.parametrize("rate_scale", [1, 0.001])
@on_virtual_time
async def test_a_lossless_incast_drops_nothing_marks_before_it_pauses_and_spares_a_bystander(rate_scale):
    bench = Bench(rate_scale=rate_scale)
    marks = watch(bench, VICTIM, lambda frame: ip.IpHeader.parse(frame[14:]).ecn == ip.CE)
    pauses = [watch(bench, sender, is_pause) for sender in SENDERS]
    marked_at_first_pause = []
    bench.rack.tap(
        SENDERS[0],
        lambda frame, inward, at: (
            inward or marked_at_first_pause.append(bench.chips[A].read_counters().voqs[0].ecn_marks)
        ),
    )
    flows, bystander = incast(bench), bench.flow(f"{A}:eth9", f"{B}:eth9", ONE_FLOW, size=SIZE)
    ledger = await bench.run()
    assert (ledger.dropped, ledger.queued) == ({}, 0)
    assert [(flow().packets, flow().out_of_order) for flow in flows] == [(ONE_FLOW, 0)] * 8
    assert marks and all(pauses) and marked_at_first_pause[0] > 0
    assert gbps(*flows) == pytest.approx(200 * rate_scale, rel=0.01)
    assert (gbps(bystander), bystander().marked) == (pytest.approx(200 * rate_scale, rel=0.03), 0)
    assert bench.port(f"{A}:eth9").classes[ROCE].pause_frames_sent == 0
    assert bench.port(SENDERS[0]).classes[ROCE].pause_frames_sent == len(pauses[0])


@on_virtual_time
async def test_too_little_headroom_drops():
    bench = Bench()
    set_headroom(bench, 10_000)
    flows = incast(bench)
    dropped = (await bench.run()).dropped
    assert dropped == {"headroom-exceeded": 8 * ONE_FLOW - sum(flow().packets for flow in flows)}
    assert bench.port(SENDERS[0]).classes[ROCE].in_drops > 0


@pytest.mark.parametrize(("speed", "metres"), [("200g", 73), ("100g", 73), ("200g", 1000)])
@on_virtual_time
async def test_derived_headroom_holds_for_any_speed_and_cable_with_traffic_both_ways(speed, metres):
    bench = Bench(plan(ports=[{"select": "ncp-1-[1,3]:eth[1-4]", "speed": speed, "cable-length-m": metres}]))
    incast(bench, 400)
    bench.flow(f"{D}:eth1", SENDERS[0], 1000, size=SIZE)
    assert (await bench.run()).dropped == {}
    assert bench.port(SENDERS[0]).classes[ROCE].pause_frames_sent > 0


@on_virtual_time
async def test_headroom_for_a_short_cable_fails_on_a_long_one():
    bench = Bench()
    bench.rack.follow(plan(ports=[{"select": "ncp-1-[1,3]:eth[1-4]", "cable-length-m": 1000}]))
    incast(bench)
    assert set((await bench.run()).dropped) == {"headroom-exceeded"}


@on_virtual_time
async def test_a_lossy_incast_drops_counts_and_never_pauses():
    bench = Bench()
    flows = incast(bench, dscp=0)
    lost = (await bench.run()).dropped["voq-full"]
    assert lost == 8 * ONE_FLOW - sum(flow().packets for flow in flows) > 0
    voqs = [voq for box in (A, C) for voq in bench.chips[box].read_counters().voqs]
    limit_bytes = bench.chips[A].tables.qos[0].classes[0].limit_bytes
    assert sum(voq.drops for voq in voqs) == lost
    assert all(limit_bytes - 2 * SIZE < voq.watermark_bytes <= limit_bytes for voq in voqs)
    port = bench.port(SENDERS[0])
    assert (port.roce_in_lossy_packets, port.classes[0].pause_frames_sent) == (ONE_FLOW, 0)
    await bench.run(30)
    assert bench.chips[A].read_counters().voqs[0].watermark_bytes == 0


@on_virtual_time
async def test_deep_queues_move_to_hbm_which_can_fill():
    bench = Bench()
    bench.chips[A].platform = replace(bench.chips[A].platform, hbm_bytes=500_000)
    incast(bench, 100)
    assert set((await bench.run()).dropped) == {"hbm-full"}
    assert (bench.chips[A].pipeline.hbm_bytes, bench.chips[A].pipeline.on_chip_bytes) == (0, 0)


@on_virtual_time
async def test_classes_share_a_port_by_weight_after_the_strict_one():
    bench = Bench(plan(qos={"profile": "moe"}))
    storage, bulk = (
        bench.flow(f"{box}:eth1", VICTIM, 400, size=SIZE, dscp=dscp) for box, dscp in ((A, 18), (C, 26))
    )
    strict = bench.flow(f"{D}:eth1", VICTIM, 200, size=SIZE, dscp=48, rate_gbps=110)
    await bench.run(120e-6)
    assert gbps(strict) == pytest.approx(110, rel=0.03)
    assert (gbps(storage), gbps(bulk)) == pytest.approx((30, 60), rel=0.1)


@on_virtual_time
async def test_a_hosts_pause_stops_credit_for_that_class_alone():
    bench = Bench()
    bench.rack.host(VICTIM).wire.send(pfc.frame("02:00:00:00:00:01", {0: 65535, ROCE: 65535}))
    await bench.run(5e-6)
    paused, other = (bench.flow(SENDERS[0], VICTIM, 20, dscp=dscp) for dscp in (26, 0))
    await bench.run(100e-6)
    credit = {voq.traffic_class: voq.credit_bytes for voq in bench.chips[A].read_counters().voqs}
    assert (paused(), credit[ROCE], other().packets) == (None, 0, 20)
    await bench.run()
    assert paused().packets == 20
    assert bench.port(VICTIM).classes[ROCE].pause_received_ns == pytest.approx(65535 * 512 / 200, abs=1)


@on_virtual_time
async def test_an_unbroken_storm_is_one_event_per_class_held_until_it_really_ends():
    bench = Bench(plan(qos={"profile": "moe"}), rate_scale=0.01)
    session, storms = bench.rack.session(B), []

    async def listen():
        while True:
            storms.extend(event for event in await session.events() if isinstance(event, PfcStorm))

    listener = asyncio.create_task(listen())
    bench.rack.host(VICTIM).storm()
    await bench.run(0.01)
    bench.flow(SENDERS[0], VICTIM, 400, size=SIZE)
    other = bench.flow(SENDERS[1], f"{B}:eth2", 100, size=SIZE)
    assert (await bench.run(10)).dropped == {"pfc-storm": 400}
    assert storms == [PfcStorm("eth1", index, True) for index in (2, 3, 4)]
    assert gbps(other) == pytest.approx(2, rel=0.03)
    assert bench.port(VICTIM).classes[ROCE].storm_drops == 400
    bench.rack.host(VICTIM).stop_storm()
    await bench.run(0.15)
    assert len(storms) == 3
    await bench.run(0.15)
    assert storms[3:] == [PfcStorm("eth1", index, False) for index in (2, 3, 4)]
    assert (await bench.rack.ping(SENDERS[0], VICTIM, dscp=26)).received == 1
    listener.cancel()


@on_virtual_time
async def test_without_a_pfc_watchdog_the_credit_watchdog_empties_the_voq():
    bench = Bench(rate_scale=0.01)
    bench.write(B, Table.QOS, 0, replace(bench.chips[B].tables.qos[0], pfc_detect_ms=0))
    bench.rack.host(VICTIM).storm()
    await bench.run(0.01)
    bench.flow(SENDERS[0], VICTIM, 20)
    assert (await bench.run(0.45)).queued == 20
    assert (await bench.run(0.1))[2:] == (0, {"credit-watchdog": 20})


def meddle(seed):
    chance = random.Random(seed)
    return lambda kind, source, target: [chance.uniform(0, 5e-6) for _ in range(chance.choice([0, 1, 1, 2]))]


@on_virtual_time
async def test_lost_late_and_doubled_credits_cost_no_frame_and_none_is_spent_twice():
    bench = Bench()
    bench.rack.interference = meddle(1)
    flows = incast(bench, 100)
    assert (await bench.run())[2:] == (0, {})
    assert [(flow().packets, flow().out_of_order) for flow in flows] == [(100, 0)] * 8
    assert bench.chips[A].read_counters().voqs[0].credit_bytes == 400 * (SIZE + FRAME_OVERHEAD_BYTES)
    assert gbps(*flows) > 180


@on_virtual_time
async def test_an_ncf_dying_in_mid_spray_and_then_the_egress_ncp_leave_no_queue_waiting():
    bench = Bench()
    bench.rack.interference = meddle(2)
    incast(bench)
    await bench.run(50e-6)
    bench.rack.power_off("ncf-1-1")
    lost = (await bench.run(100e-6)).dropped
    assert 0 < lost["reassembly-timeout"] < 20
    assert (await bench.run(100e-6)).dropped == lost
    bench.rack.power_off(B)
    await bench.run(0.1)
    bench.rack.power_on(B)
    bench.program(B)
    ledger = await bench.run()
    assert ledger.queued == 0
    assert "credit-watchdog" not in ledger.dropped
    flows = incast(bench, 100)
    assert (await bench.run()).dropped == ledger.dropped
    assert gbps(*flows) > 180


@on_virtual_time
async def test_an_ncp_with_four_links_grants_what_they_carry_and_others_keep_their_rate():
    bench = Bench(plan(ncfs=40))
    for link in range(5, 41):
        bench.rack.cut(f"{B}:fab{link}")
    bench.reconverge()
    flows = [bench.flow(f"{(A, C)[n % 2]}:eth{n}", f"{B}:eth{n}", 150, size=SIZE) for n in range(1, 13)]
    bystander = bench.flow(f"{A}:eth20", f"{D}:eth20", 150, size=SIZE)
    for _ in range(20):
        await bench.run(5e-6)
        assert max(end.free_at for end in bench.chips["ncf-1-1"].links) - bench.rack.clock.now < 3e-6
    assert (await bench.run()).dropped == {}
    assert gbps(*flows) == pytest.approx(4 * 200 * 240 / 256, rel=0.02)
    assert gbps(bystander) == pytest.approx(200, rel=0.03)


@on_virtual_time
async def test_an_ncp_with_two_links_sends_what_they_carry_and_pauses_its_hosts():
    bench = Bench()
    for link in range(3, 41):
        bench.rack.cut(f"{A}:fab{link}")
    bench.reconverge()
    flows = [bench.flow(f"{A}:eth{n}", f"{B}:eth{n}", 400, size=SIZE) for n in range(1, 7)]
    assert (await bench.run()).dropped == {}
    assert gbps(*flows) == pytest.approx(2 * 200 * 240 / 256, rel=0.03)
    assert bench.port(f"{A}:eth1").classes[ROCE].pause_frames_sent > 0


def test_a_seed_replays_exactly():
    def trace(seed):
        frames = []

        @on_virtual_time
        async def run():
            bench = Bench(seed=seed)
            bench.rack.set_ber(f"{A}:fab1", 1e-4)
            bench.rack.tap(VICTIM, lambda frame, inward, at: frames.append((frame[:60], at)))
            incast(bench, 30)
            await bench.run()

        run()
        return frames

    assert trace(1) == trace(1) != trace(2)
