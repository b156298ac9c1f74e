"""The engine against closed forms, the flow-level model, the virtual chip and htsim."""

import asyncio
import statistics
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.studies import rig
from benchmarks.studies.rig import Rows, build, flows, line_us, run, time_us
from ddcos.fabric.plan.planner import Fabric
from ddcos_lab import virtual_time
from ddcos_lab.chaos.world import ChaosFabric
from ddcos_lab.sim.framing import ROCE_HEADER_BYTES
from ddcos_lab.sim.programming import SimFaults
from ddcos_lab.sim.results import Result
from ddcos_lab.sim.settings import Balance, ClosShape, FabricKind
from ddcos_lab.sim.snapshot import Snapshot, read_snapshot
from ddcos_lab.sim.summary import amount
from ddcos_lab.sim.traffic import PlacedJob

CABLES_M = (1, 30, 300, 2000)
UNEVEN_INCAST = "incast,hosts=40,size=8MB"
"""35 senders on one NCP, and 4 on another."""


class Case(NamedTuple):
    name: str
    snapshot: Snapshot
    work: str | PlacedJob
    closed_form_us: float


def closed_form_cases() -> Iterator[Case]:
    small, size = build(4, 2), 16_000_000
    yield Case("One flow of 16 MB", small, flows(small, [("1:1", "2:1")], size), line_us(size, 200))
    for senders in (2, 8, 100):
        work = f"incast,hosts={senders + 1},size=8MB"
        yield Case(f"{senders}-to-1, 8 MB each", small, work, line_us(senders * 8e6, 200))
    for ranks in (8, 64):
        work = f"all-reduce,hosts={ranks},size=16MB,ring=random"
        yield Case(
            f"Ring all-reduce, {ranks} ranks", small, work, line_us(2 * (ranks - 1) / ranks * size, 200)
        )
    for lost in (0, 2, 8, 20):
        snapshot = build(2, 40, faults=SimFaults(dead=(f"ncf-1-[1-{lost}]",) if lost else ()))
        job = flows(
            snapshot, [(f"{n}:{port}", f"{3 - n}:{port}") for n in (1, 2) for port in range(1, 37)], size
        )
        by_links_us = 36 * size / ((40 - lost) * 200 * rig.CELL_SHARE * 125)
        yield Case(
            f"Full load, {lost} of 40 planes lost", snapshot, job, max(line_us(size, 200), by_links_us)
        )


def closed_form_cases_800g(ncfs: int = 40) -> Iterator[Case]:
    """Each NCP has 160 links of 100G, which with 40 NCFs is a half cage to each."""
    whole, size = build(2, ncfs, platform=rig.NCP_800G), 32_000_000
    one, eight = [("1:1", "2:1")], [(f"1:{n}", "2:1") for n in range(1, 9)]
    yield Case("800G: one flow of 64 MB", whole, flows(whole, one, 64e6), line_us(64e6, 800))
    yield Case("800G: 8-to-1, 8 MB each", whole, flows(whole, eight, 8e6), line_us(64e6, 800))
    ring = "all-reduce,hosts=8,size=256MB,ring=random"
    yield Case("800G: ring all-reduce, 8 ranks", whole, ring, line_us(2 * 7 / 8 * 256e6, 800))
    half = f"ncf-1-[1-{ncfs // 2}]"
    for name, links, faults in (
        ("160 links", 160, None),
        ("a lane of every cage cut", 140, SimFaults(cut=("ncp-1-[1-2]:fab[1-20].3",))),
        ("a chip lost in half of the NCFs", 120, SimFaults(cut=(f"{half}:chip2",))),
        ("half of the NCFs lost", 80, SimFaults(dead=(half,))),
    ):
        snapshot = build(2, ncfs, platform=rig.NCP_800G, faults=faults) if faults else whole
        pairs = [(f"{n}:{port}", f"{3 - n}:{port}") for n in (1, 2) for port in range(1, 19)]
        expected_us = max(line_us(size, 800), 18 * size / (links * 100 * rig.CELL_SHARE * 125))
        yield Case(f"800G: full load, {name}", snapshot, flows(snapshot, pairs, size), expected_us)


def closed_forms() -> Rows:
    """Both models against closed forms.

    A 200G port carries 200 × 4,096 ÷ 4,182 = 195.9 Gb/s of payload, and a fabric link 200 × 4,096 ÷ 4,442 =
    184.4. The 800G boxes have links of 100G. The closed forms leave out latency, which is the whole of the
    difference.
    """
    yield "Case", "Closed form, µs", "Packet engine, µs", "Difference", "Flow-level model, µs"
    for name, snapshot, work, expected_us in chain(closed_form_cases(), closed_form_cases_800g()):
        packets_us, fluid_us = time_us(run(snapshot, work)), time_us(rig.run_flow_model(snapshot, work))
        yield (
            name,
            amount(expected_us),
            amount(packets_us),
            f"{packets_us / expected_us - 1:+.2%}",
            amount(fluid_us),
        )


def two_models() -> Rows:
    """The packet engine against the flow-level model, on 144 ports unless `hosts` is given.

    Gb/s is the mean goodput of a sending host. It differs where unequal groups of flows meet at a port: the
    flow-level model shares a port equally between flows, and the chips between ingress NCPs. The checkpoint
    differs too, since that model starts all links of a chain at once, and knows no pauses.
    """
    yield "Traffic", "Fault", "Packet engine, µs", "Flow-level, µs", "Packet engine, Gb/s", "Flow-level, Gb/s"
    for fault, cut in (("none", ()), ("half of one NCP's links", ("ncp-1-1:fab[1-10,21-30]",))):
        snapshot = build(4, 2, faults=SimFaults(cut=cut))
        works = ["permutation,size=32MB", "all-to-all,size=64MB", "incast,size=8MB"]
        for work in works if cut else (*works, UNEVEN_INCAST, "3fs-checkpoint,hosts=24"):
            both = run(snapshot, work), rig.run_flow_model(snapshot, work)
            figures = (*map(time_us, both), *(each.goodput_gbps for each in both))
            yield f"`{work}`", fault, *map(amount, figures)


class Incast(NamedTuple):
    drops: int
    marks: int
    pause_us: float


def incast_on_both(fabric: Fabric, senders: int, packets: int) -> tuple[Incast, Incast]:
    """On the virtual chips, frame by frame, and in the engine. The chips' hosts never send again."""
    sources = [f"{1 + n % 2}:{1 + n // 2}" for n in range(senders)]

    async def on_chips() -> tuple[Incast, Snapshot]:
        async with ChaosFabric(fabric) as world:
            await world.settle()
            rack = world.rack
            for source in sources:
                host = rack.host("ncp-1-" + source.replace(":", ":eth"))
                host.send_flow(rack.host("ncp-1-3:eth1").address(4), packets, 4096 + ROCE_HEADER_BYTES)
            await asyncio.sleep(0.1)
            counters = [chip.read_counters() for chip in rack.chips.values()]
            voqs = [voq for each in counters for voq in each.voqs]
            classes = [c for each in counters for port in each.ports.values() for c in port.classes.values()]
            paused_us = sum(each.pause_sent_ns for each in classes) / 1000
            found = Incast(sum(voq.drops for voq in voqs), sum(voq.ecn_marks for voq in voqs), paused_us)
            return found, read_snapshot(rack)

    chips, snapshot = virtual_time.run(on_chips())
    job = flows(snapshot, [(source, "3:1") for source in sources], packets * 4096)
    result = run(snapshot, job, retransmit=False)
    return chips, Incast(result.drops, result.ecn_marks, result.pause_us)


def incast_fabrics() -> dict[str, Fabric]:
    lossy = {"name": "roce", "lossless": False, "limit-bytes": 2_000_000}
    return {
        "lossless": rig.plan(3, 2),
        "lossy, 2 MB VOQs": rig.plan(3, 2, qos={"profile": "roce", "classes": [lossy]}),
    }


def virtual_chip() -> Rows:
    """Four hosts send 1,000 packets each to one port, through the lab's chips and in the engine.

    The two share a design and its constants but no code of the data path. So this finds mistakes in either,
    and says nothing of real chips.
    """
    yield "Class", "Run on", "Drops", "Marks", "Pause time, µs"
    for name, fabric in incast_fabrics().items():
        for where, found in zip(
            ("virtual chips", "packet engine"), incast_on_both(fabric, 4, 1000), strict=True
        ):
            yield name, where, *map(amount, found)


def worst_incast(cable_m: float, headroom_share: float = 1.0) -> tuple[int, Result]:
    """All 36 ports of one NCP pause, each behind frames that it is sending. Gives the headroom too."""
    snapshot = build(3, 2, mtu=4200, cable_m=cable_m)
    (pfc,) = snapshot.ports[0].pfc
    pfc = replace(pfc, headroom_bytes=round(pfc.headroom_bytes * headroom_share))
    snapshot = replace(snapshot, ports=tuple(replace(port, pfc=(pfc,)) for port in snapshot.ports))
    size = pfc.xoff_bytes * 1.5
    incast = flows(snapshot, [(f"1:{port}", "3:1") for port in range(1, 37)], size)
    back = flows(snapshot, [(f"2:{port}", f"1:{port}") for port in range(1, 37)], size)
    return pfc.headroom_bytes, run(snapshot, incast, back)


def headroom() -> Rows:
    """Whether the derived headroom is enough, and whether half of it would be.

    All 36 ports of an NCP send to one port while they also receive at line rate, so each pause waits behind a
    frame. An MTU of 4,200 makes the derived figure as tight as it gets for these packets. `ddcos plan`
    refuses half of it, so that is put into the simulator's copy of the tables.
    """
    yield "Cable, m", "Derived headroom, B", "Most used, B", "Drops", "Drops with half of it"
    for cable_m in CABLES_M:
        derived, result = worst_incast(cable_m)
        figures = (
            cable_m,
            derived,
            result.headroom_peak_bytes,
            result.drops,
            worst_incast(cable_m, 0.5)[1].drops,
        )
        yield list(map(amount, figures))


def ecmp_share(snapshot: Snapshot, work: str, leaf_hosts: int, seeds: int, **choices: object) -> float:
    """The mean, over seeds, of the leaf-spine's goodput ÷ the DDC's."""
    choices = {
        "fabric": FabricKind.ECMP,
        "shape": ClosShape(leaf_hosts, leaf_hosts),
        "queue_pairs": 1,
    } | choices
    return statistics.fmean(
        run(snapshot, work, seed=seed, **choices).goodput_gbps / run(snapshot, work, seed=seed).goodput_gbps
        for seed in range(seeds)
    )


def htsim() -> Rows:
    """ECMP beside htsim: 400G ports, as many spines as a leaf has hosts, means of three or five seeds.

    The last column is from separate runs of Broadcom's htsim (commit 841d9e7, NDP transport), which this does
    not repeat. Wider leaves lose less, since more traffic stays within a leaf. In all-to-all htsim loses
    more, probably because its run limits each flow to a window of two packets, where RoCE has none. Flowlets
    gain nothing, as an RDMA flow seldom leaves a gap.
    """
    yield "Traffic", "Leaves × hosts", "Leaf-spine", "Its goodput ÷ the DDC's", "htsim, ECMP ÷ spraying"
    snapshot, permutation = build(8, 4, platform=rig.NCP_400G), "permutation,hosts=128,size=8MB"
    for name, theirs, choices in (
        ("ECMP, 1 queue pair", "0.64", {}),
        ("ECMP, 1 queue pair, DCQCN", "", {"dcqcn": True}),
        ("ECMP, 4 queue pairs", "", {"queue_pairs": 4}),
        ("ECMP, 16 queue pairs", "", {"queue_pairs": 16}),
        ("Flowlets, DCQCN", "", {"balance": Balance.FLOWLET, "dcqcn": True}),
        ("Packet spraying", "", {"balance": Balance.PACKET}),
        ("Packet spraying, plain go-back-N", "", {"balance": Balance.PACKET, "reorder_packets": 0}),
    ):
        yield (
            "Permutation, 8 MB",
            "8 × 16",
            name,
            f"{ecmp_share(snapshot, permutation, 16, 5, **choices):.2f}",
            theirs,
        )
    share = ecmp_share(snapshot, permutation, 64, 5)
    yield "Permutation, 8 MB", "2 × 64", "ECMP, 1 queue pair", f"{share:.2f}", ""
    share = ecmp_share(snapshot, "all-to-all,hosts=128,size=12.8MB", 16, 3)
    yield "All-to-all, 100 kB a pair", "8 × 16", "ECMP, 1 queue pair", f"{share:.2f}", "0.83"
    share = ecmp_share(build(57, 40, platform=rig.NCP_400G), "permutation,hosts=1024,size=2MB", 32, 3)
    yield "Permutation, 2 MB", "32 × 32", "ECMP, 1 queue pair", f"{share:.2f}", "0.60"


STUDIES = (closed_forms, two_models, virtual_chip, headroom, htsim)
