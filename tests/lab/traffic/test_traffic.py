"""`lab traffic`: what the flow-level model puts on the chips' counters."""

import asyncio
import gc
import math
import tracemalloc

import pytest

from ddcos.fabric.loader import load_fabric
from ddcos_lab import virtual_time
from ddcos_lab.chaos.world import ChaosFabric
from ddcos_lab.sim.snapshot import read_snapshot
from ddcos_lab.traffic import rates, runner
from ddcos_lab.traffic.frames import send_flows
from ddcos_lab.traffic.pattern import PatternShape, TrafficPattern
from tests.support import EXAMPLES

SMALL, FEATURES = (load_fabric(EXAMPLES / name) for name in ("small.yaml", "features.yaml"))
TARGET = "ncp-1-1:eth1"
SENDERS = tuple(f"ncp-1-{box}:eth{port}" for box in (2, 3) for port in (1, 2, 3, 4))
LINE_PACKETS_PER_S = 200e9 / 8 / (4096 + 44 + 42)
"""RoCE's headers, and Ethernet's with a tag, the preamble and the gap."""


def everyone(fabric, shape, load=0.5):
    return TrafficPattern(
        shape, tuple(str(port.endpoint) for port in fabric.all_host_ports()), None, load, 26
    )


@pytest.fixture
def simulate(monkeypatch):
    async def at_once(function, *arguments):
        return function(*arguments)

    # Virtual time has no threads.
    monkeypatch.setattr(runner.asyncio, "to_thread", at_once)

    def run(fabric, scenario):
        async def in_world():
            async with ChaosFabric(fabric) as world:
                await world.settle()
                await scenario(world)

        virtual_time.run(in_world())

    return run


async def running(world, pattern, seconds=10):
    traffic = runner.Runner(world.rack, pattern, 1.0)
    await traffic.refresh()
    await asyncio.sleep(seconds)
    return traffic


def counted(world, end):
    box, _, port = end.partition(":")
    return world.rack.chips[box].read_counters().ports[port]


def test_all_to_all_loads_every_port_and_link_evenly_and_congests_nothing(simulate):
    async def scenario(world):
        await running(world, everyone(SMALL, PatternShape.ALL_TO_ALL))
        counters = world.rack.chips["ncp-1-1"].read_counters()
        each = pytest.approx(10 * 0.5 * LINE_PACKETS_PER_S, rel=0.01)
        assert [(port.in_packets, port.out_packets) for port in counters.ports.values()] == [
            (each, each)
        ] * 36
        cells_per_packet = math.ceil((4096 + 44 + 14) / (256 - SMALL.topology.ncp_platform.cell_header_bytes))
        cells = 36 * 5 * LINE_PACKETS_PER_S * 108 / 143 * cells_per_packet / 40
        assert [link.out_cells for link in counters.links.values()] == [pytest.approx(cells, rel=0.01)] * 40
        assert sum(voq.packets for voq in counters.voqs) == pytest.approx(
            36 * 5 * LINE_PACKETS_PER_S, rel=0.01
        )
        assert not any(voq.ecn_marks or voq.drops for voq in counters.voqs)
        assert not any(port.classes[3].pause_sent_ns for port in counters.ports.values())

    simulate(SMALL, scenario)


def test_a_modelled_incast_queues_marks_and_pauses_as_one_of_real_frames_does(simulate):
    def signs(world, seconds):
        (voq,) = (voq for voq in world.rack.chips["ncp-1-2"].read_counters().voqs if voq.traffic_class == 3)
        return (
            voq.watermark_bytes,
            voq.ecn_marks / voq.packets,
            counted(world, SENDERS[0]).classes[3].pause_sent_ns / 1e9 / seconds,
        )

    found = {}

    async def modelled(world):
        traffic = await running(world, TrafficPattern(PatternShape.INCAST, SENDERS, TARGET, 1.0, 26))
        assert traffic.summary.congested == (TARGET,)
        assert counted(world, TARGET).out_packets == pytest.approx(10 * LINE_PACKETS_PER_S, rel=0.01)
        found["model"] = signs(world, 10)

    async def frames(world):
        outcomes = await send_flows(world.rack, SENDERS, TARGET, 1200, 4140, 26, 1.0, lambda _: True)
        assert [each.received for each in outcomes] == [1200] * 8
        found["frames"] = signs(world, 8 * 1200 / LINE_PACKETS_PER_S)

    simulate(SMALL, modelled)
    simulate(SMALL, frames)
    (depth_bytes, marked, paused), real = found["model"], found["frames"]
    # The real flows end, and their hosts are not paused for the part that the queue takes in.
    steady = 1 - depth_bytes / (4 * 1200 * 4154)
    assert (depth_bytes, marked, paused * steady) == pytest.approx(real, rel=0.1)


def test_an_incast_with_a_lossy_dscp_drops_the_excess_and_is_counted_as_misplaced(simulate):
    async def scenario(world):
        await running(world, TrafficPattern(PatternShape.INCAST, SENDERS, TARGET, 1.0, 0))
        sender = counted(world, SENDERS[0])
        assert sender.in_discards == pytest.approx(7 / 8 * sender.in_packets, rel=0.01)
        assert sender.roce_in_lossy_packets == pytest.approx(10 * LINE_PACKETS_PER_S, rel=0.01)
        assert sender.classes[0].pause_sent_ns == 0

    simulate(SMALL, scenario)


def test_rates_follow_faults_and_storms_and_counters_stay_when_traffic_stops(simulate):
    async def growth(world, read):
        await asyncio.sleep(2)
        before = read()
        await asyncio.sleep(1)
        return read() - before

    async def scenario(world):
        def on_link(number):
            return lambda: world.rack.chips["ncp-1-1"].read_counters().links[number].out_cells

        traffic = await running(world, everyone(SMALL, PatternShape.ALL_TO_ALL, 0.3))
        healthy = await growth(world, on_link(39))
        await world.power_off("ncf-1-1")
        assert await growth(world, on_link(0)) == 0
        assert await growth(world, on_link(39)) == pytest.approx(2 * healthy, rel=0.01)
        assert world.rack.chips["ncf-1-1"].read_counters().links == {}

        world.rack.host(TARGET).storm([3])
        assert await growth(world, lambda: counted(world, TARGET).classes[3].out_packets) == 0
        assert counted(world, TARGET).classes[3].storm_drops > 0
        world.rack.host(TARGET).stop_storm()

        before = on_link(39)()
        traffic.stop()
        assert await growth(world, on_link(39)) == 0
        assert on_link(39)() == before
        assert not any(voq.depth_bytes for voq in world.rack.chips["ncp-1-1"].read_counters().voqs)

    simulate(SMALL, scenario)


@pytest.mark.parametrize("shape", [PatternShape.ALL_TO_ALL, PatternShape.RING])
def test_patterns_stay_within_tenants(simulate, shape):
    async def scenario(world):
        ends = tuple(f"ncp-1-{box}:eth{port}" for port in (1, 9) for box in (1, 2))
        traffic = await running(world, TrafficPattern(shape, ends, None, 0.5, 26))
        assert (traffic.summary.flows, traffic.summary.stranded_flows) == (4, 0)
        assert traffic.summary.carried_gbps == pytest.approx(traffic.summary.offered_gbps)

    simulate(FEATURES, scenario)


def test_a_large_fabric_counts_a_bounded_sample_of_voqs_that_covers_every_port(simulate, monkeypatch):
    monkeypatch.setattr(rates, "COUNTED_VOQS", 0)

    async def scenario(world):
        boxes, _ = rates.counter_rates(
            read_snapshot(world.rack), everyone(SMALL, PatternShape.ALL_TO_ALL), (), 1.0
        )
        samples = [box.voqs.keys for box in boxes.values() if box.voqs]
        assert [len(sample) for sample in samples] == [64] * 4
        assert len({key for sample in samples for key in sample}) == 144

    simulate(SMALL, scenario)


def test_memory_is_flat_however_often_the_rates_change(simulate):
    async def scenario(world):
        async def change(times):
            for _ in range(times):
                (await running(world, everyone(SMALL, PatternShape.ALL_TO_ALL), 0)).stop()
            await asyncio.sleep(1)
            gc.collect()
            only_traffic = [tracemalloc.Filter(True, "*/traffic/*", all_frames=True)]
            return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(only_traffic).traces)

        tracemalloc.start(4)
        try:
            early_bytes = await change(3)
            assert await change(10) < 1.2 * early_bytes
        finally:
            tracemalloc.stop()

    simulate(SMALL, scenario)
