"""Small cases of congestion, each on both fabrics."""

import statistics
from collections import Counter
from collections.abc import Sequence

from benchmarks.studies import rig
from benchmarks.studies.rig import Rows, build, flows, run, time_us
from ddcos.base.errors import Refused
from ddcos_lab.sim.programming import SimFaults
from ddcos_lab.sim.results import Result
from ddcos_lab.sim.settings import Balance, FabricKind
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.summary import amount, size
from ddcos_lab.sim.traffic import PlacedJob

SEEDS = 64
_NAMES = {FabricKind.DDC: "DDC", FabricKind.ECMP: "ECMP"}


def two_uplinks_of_100g(ncps: int) -> Snapshot:
    ports = [{"select": f"ncp-1-[1-{ncps}]:eth[1-36]", "speed": "100g"}]
    return build(ncps, 2, 1, link_gbps=100, ports=ports)


def paced(snapshot: Snapshot, *wanted: tuple[str, str, int]) -> list[PlacedJob]:
    """Flows that would each take 4 ms at their rate on the wire."""
    rates = [(source, destination, gbps * rig.PAYLOAD_SHARE) for source, destination, gbps in wanted]
    return [flows(snapshot, [(one, other)], gbps * 125 * 4000, limit_gbps=gbps) for one, other, gbps in rates]


def wire_gbps(result: Result) -> tuple[int, ...]:
    return tuple(round(job.goodput_gbps / rig.PAYLOAD_SHARE) for job in result.jobs)


def _outcomes(snapshot: Snapshot, jobs: Sequence[PlacedJob]) -> Rows:
    yield "Fabric", f"Seeds, of {SEEDS}", "Gb/s of each flow"
    for name, fabric, balance in (
        ("DDC", FabricKind.DDC, Balance.FLOW),
        ("ECMP", FabricKind.ECMP, Balance.FLOW),
        ("Packet spraying", FabricKind.ECMP, Balance.PACKET),
    ):
        runs = (
            run(snapshot, *jobs, fabric=fabric, balance=balance, queue_pairs=1, seed=n) for n in range(SEEDS)
        )
        for rates, count in Counter(map(wire_gbps, runs)).most_common():
            yield name, str(count), ", ".join(map(str, rates))


def three_flows() -> Rows:
    """Flows of 70, 30 and 70 Gb/s over two 100G uplinks.

    They fit only if the large ones take different uplinks, which under ECMP is a matter of chance. Rates are
    on the wire, as means over each flow's life.
    """
    snapshot = two_uplinks_of_100g(2)
    return _outcomes(snapshot, paced(snapshot, ("1:1", "2:1", 70), ("1:2", "2:2", 30), ("1:3", "2:3", 70)))


def one_spine_port() -> Rows:
    """Two leaves each send 80 Gb/s to different hosts on a third, over 100G links and two spines.

    Neither leaf sees congestion on its uplinks. If both choose the same spine, they meet at its port to the
    third leaf.
    """
    snapshot = two_uplinks_of_100g(3)
    return _outcomes(snapshot, paced(snapshot, ("1:1", "3:1", 80), ("2:1", "3:2", 80)))


def incast() -> Rows:
    """Two hosts on different leaves send 128 MB each to one 200G port, which takes at least 10,455 µs.

    One is held to 180 Gb/s, so that they do not send in step. Without PFC the DDC holds the excess in the
    ingress NCPs' HBM, while the last leaf overflows and go-back-N sends much more than was lost.
    """
    yield "Fabric", "PFC", "DCQCN", "Time, µs", "Drops", "Sent again", "Pause time, µs", "Deepest queue"
    snapshot = build(3, 2)
    jobs = flows(snapshot, [("1:1", "3:1")], 128e6), flows(snapshot, [("2:1", "3:1")], 128e6, limit_gbps=180)
    for fabric, name in _NAMES.items():
        for pfc, dcqcn in ((True, False), (False, False), (True, True), (False, True)):
            result = run(snapshot, *jobs, fabric=fabric, pfc=pfc, dcqcn=dcqcn, queue_pairs=1)
            figures = time_us(result), result.drops, result.retransmitted, result.pause_us
            switches = ("on" if each else "off" for each in (pfc, dcqcn))
            yield name, *switches, *map(amount, figures), size(result.deepest_queue_bytes)


def victim_run(snapshot: Snapshot, source: str, fabric: FabricKind, seed: int = 0) -> Result:
    """The victim is the first job. It begins once the incast's pauses have spread."""
    senders = [(f"{ncp}:{port}", "3:1") for ncp in (1, 2) for port in range(1, 9)]
    jobs = flows(snapshot, [(source, "3:2")], 8e6, start_us=1500), flows(snapshot, senders, 16e6)
    return run(snapshot, *jobs, fabric=fabric, seed=seed, queue_pairs=1)


def victim() -> Rows:
    """PFC spreading to a victim, as the means of eight seeds.

    Sixteen hosts on two leaves send to one port, over four uplinks a leaf. The victim goes from one of those
    leaves to an idle port beside the congested one. In the DDC it has a VOQ of its own. That does not help
    one that shares a NIC and a class with the incast, since a pause stops the whole class on that port.
    """
    yield "Victim's sender", "Fabric", "Victim's Gb/s", "Pause time of hosts, µs", "Of switches, µs"
    snapshot = build(3, 4, 1)
    for name, source in (("takes no part in the incast", "1:9"), ("is one of its senders", "1:1")):
        for fabric, label in _NAMES.items():
            runs = [victim_run(snapshot, source, fabric, seed) for seed in range(8)]
            rows = [(r.jobs[0].goodput_gbps, r.host_pause_us, r.pause_us - r.host_pause_us) for r in runs]
            yield name, label, *(amount(statistics.fmean(column)) for column in zip(*rows, strict=True))


def rerouted(cut: bool) -> tuple[Snapshot, PlacedJob, PlacedJob]:
    """With the cuts, leaves 1 and 3 share no spine. Gives their traffic, and that of leaves 2 and 4."""
    snapshot = build(4, 2, 1, faults=SimFaults(cut=("ncp-1-1:fab2", "ncp-1-3:fab1") if cut else ()))
    odd, even = (
        flows(
            snapshot,
            [(f"{a}:{port}", f"{b}:{port}") for a, b in (ends, ends[::-1]) for port in range(1, 5)],
            32e6,
        )
        for ends in ((1, 3), (2, 4))
    )
    return snapshot, odd, even


def deadlock() -> Rows:
    """A PFC deadlock after rerouting, among four leaves and two spines.

    Leaf 1 loses its cable to spine 2, and leaf 3 its cable to spine 1. Paths between them now go down to leaf
    2 or 4 and up again, which closes a ring of buffers. No PFC watchdog is modelled; a real one would break
    the ring by dropping. A cell never goes through another NCP, so the DDC has neither the deadlock nor the
    detour.
    """
    yield "Fabric", "Cables", "Traffic", "Seeds that deadlock, of 16", "First seed's outcome"
    for fabric, cut, everything in (
        *((fabric, cut, True) for fabric in reversed(_NAMES) for cut in (False, True)),
        (FabricKind.DDC, True, False),
    ):
        snapshot, odd, even = rerouted(cut)
        cells = _NAMES[fabric], "two cut" if cut else "whole", "all" if everything else "between 2 and 4"
        try:
            runs = [run(snapshot, *[odd] * everything, even, fabric=fabric, seed=seed) for seed in range(16)]
        except Refused:
            yield *cells, "", "NCPs 1 and 3 have no way to each other"
            continue
        outcome = runs[0].stalled or f"done after {amount(time_us(runs[0]), 'µs')}"
        yield *cells, str(sum(bool(each.stalled) for each in runs)), outcome


def beside_bulk(snapshot: Snapshot, fabric: FabricKind, bulk_tokens: int | None, ranks: int = 32) -> Result:
    bulk = [f"deepep-normal,hosts={ranks},tokens={bulk_tokens}", f"incast,hosts={ranks},size=4MB"]
    return run(
        snapshot, f"deepep-low-latency,hosts={ranks},start=300", *bulk * bool(bulk_tokens), fabric=fabric
    )


def classes() -> Rows:
    """DeepEP's low-latency traffic beside bulk traffic, on 32 GPUs with 400G ports.

    The bulk is `deepep-normal` and a 31-to-1 incast of 4 MB each. The `moe` profile gives the low-latency
    traffic a class of its own, with weight 50 against the bulk's 30.
    """
    yield "Fabric", "Low-latency traffic", "Dispatch, µs", "Combine, µs", "Queueing p99, µs", "Bulk done, µs"
    shared, apart = (build(2, 2, platform=rig.NCP_400G, qos={"profile": p}) for p in ("pfc-only", "moe"))
    for fabric, label in _NAMES.items():
        for name, snapshot, tokens in (
            ("alone", apart, None),
            ("in the bulk's class (`pfc-only`)", shared, 4096),
            ("in its own class (`moe`)", apart, 4096),
        ):
            job, *bulk = beside_bulk(snapshot, fabric, tokens).jobs
            assert job.queueing_delay_us
            phases = (phase.duration_us for phase in job.phases)
            figures = *phases, job.queueing_delay_us.p99, max(map(time_us, bulk), default=None)
            yield label, name, *map(amount, figures)


STUDIES = (three_flows, one_spine_port, incast, victim, deadlock, classes)
