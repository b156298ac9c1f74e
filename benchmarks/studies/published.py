"""Simulated figures beside those that Ruijie, DeepEP and 3FS publish, and HCCL's scale-out bytes."""

import statistics
from functools import cache

from benchmarks.studies import rig
from benchmarks.studies.rig import NCP_400G, Rows, build, flows, run, time_us
from ddcos_lab.sim.results import JobResult, gpu_utilisation
from ddcos_lab.sim.settings import ClosShape, FabricKind
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.summary import amount, percent, size

_GIB, _TIB = 2**30, 2**40
_COMPUTE_US = 5000


@cache
def _gpus() -> Snapshot:
    return build(16, 8, platform=NCP_400G, qos={"profile": "moe"})


def ruijie_all_to_all() -> Rows:
    """Ruijie reports about 20% more all-to-all bandwidth and 8% more GPU utilisation than with ECMP.

    Those figures are second-hand, measured on a chassis switch, and the test's shape is not known to us. Here
    the buffer is 32 MB, over five seeds, and compute is twice the DDC's communication time, with no overlap.
    The model gives less, probably because our baseline is non-blocking, runs no congestion control and loses
    no packets.
    """
    yield (
        "Leaves × hosts",
        "Queue pairs",
        "DDC busbw, GB/s",
        "ECMP busbw, GB/s",
        "Gain",
        "GPU utilisation",
        "Gain",
    )
    snapshot = build(8, 4)
    for leaves, width in ((2, 4), (2, 8), (4, 8), (8, 16)):
        work = f"all-to-all,size=32MB,on=ncp-1-[1-{leaves}]:eth[1-{width}]"
        ddc = run(snapshot, work).jobs[0]
        for pairs in (1, 4):
            choices = {"fabric": FabricKind.ECMP, "shape": ClosShape(36, width), "queue_pairs": pairs}
            ecmp_us = statistics.fmean(
                time_us(run(snapshot, work, seed=seed, **choices)) for seed in range(5)
            )
            busbw, gain = ddc.busbw_gb_per_s or 0, ecmp_us / time_us(ddc)
            ours, theirs = (gpu_utilisation(2 * time_us(ddc), each) for each in (time_us(ddc), ecmp_us))
            yield (
                *(
                    f"{leaves} × {width}",
                    str(pairs),
                    amount(busbw),
                    amount(busbw / gain),
                    f"{gain - 1:+z.0%}",
                ),
                *(f"{percent(ours)} against {percent(theirs)}", f"{ours / theirs - 1:+z.0%}"),
            )


def ruijie_uplinks() -> Rows:
    """Each of eight uplinks' share of 16 equal flows.

    Ruijie reports uneven load under ECMP.
    """
    yield "Fabric", *(f"Link {link}" for link in range(1, 9))
    snapshot = build(2, 8, 1)
    job = flows(snapshot, [(f"1:{port}", f"2:{port}") for port in range(1, 17)], 8e6, limit_gbps=50)
    for name, fabric, prefix, seed in (
        ("DDC", FabricKind.DDC, "ncp-1-1:fab", 0),
        *((f"ECMP, seed {seed}", FabricKind.ECMP, "leaf-1:up", seed) for seed in range(3)),
    ):
        sent = {
            each.link: each.bytes
            for each in run(snapshot, job, fabric=fabric, seed=seed, queue_pairs=1).links
        }
        loads = [sent.get(f"{prefix}{link}", 0) for link in range(1, 9)]
        yield name, *(percent(load / sum(loads)) for load in loads)


def ruijie_bandwidth() -> Rows:
    """GPU utilisation against the speed of the host port.

    The traffic is a 64 MB ring all-reduce among 32 ranks, after 5 ms of compute.
    """
    yield "Host port", "All-reduce, µs", "GPU utilisation"
    for speed in (100, 200, 400):
        ports = [{"select": "ncp-1-[1-2]:eth[1-18]", "speed": f"{speed}g"}]
        result = run(build(2, 2, platform=NCP_400G, ports=ports), "all-reduce,hosts=32,size=64MB,ring=random")
        yield f"{speed}G", amount(time_us(result)), percent(gpu_utilisation(_COMPUTE_US, time_us(result)))


def ruijie_delay() -> Rows:
    """GPU utilisation against delay: an 8 MB ring all-reduce among 8 ranks, after 5 ms of compute.

    Fixed delay hardly matters. Queueing does, since every step of the ring waits in the queue; the incast
    also takes bandwidth from that rank.
    """
    yield "Cause", "Fixed delay, µs", "Worst queueing, µs", "All-reduce, µs", "GPU utilisation"

    def row(cause: str, job: JobResult) -> tuple[str, ...]:
        assert job.queueing_delay_us
        figures = job.fixed_delay_us, job.queueing_delay_us.max, time_us(job)
        return cause, *map(amount, figures), percent(gpu_utilisation(_COMPUTE_US, time_us(job)))

    ring = "all-reduce,size=8MB,on=ncp-1-[1-2]:eth[1-4]"
    for cable_m in (3, 300):
        yield row(f"{cable_m} m host cables", run(build(2, 2, cable_m=cable_m), ring).jobs[0])
    snapshot = build(2, 2, cable_m=3)
    for senders in (2, 4, 8):
        noise = flows(snapshot, [(f"1:{9 + n}", "2:1") for n in range(senders)], 4e8 / senders)
        yield row(
            f"3 m, and a {senders}-to-1 incast on one rank", run(snapshot, f"{ring},start=500", noise).jobs[0]
        )


def ruijie_buffer() -> Rows:
    """Ruijie's 150 ms of buffer: two ports send to one with PFC off, and nothing is sent again.

    150 ms at 200G is 3.75 GB, and the derived limit is an eighth of the 8 GB of HBM. Shared among 36
    congested ports, 8 GB lasts 9 ms.
    """
    yield "VOQ limit", "2-to-1 burst, ms", "Deepest queue", "Longest wait, ms", "Drops"
    whole = {"profile": "roce", "classes": [{"name": "roce", "limit-bytes": 8_000_000_000}]}
    for limit, qos, burst_ms in (("1 GB (derived)", {}, 150), ("8 GB", whole, 150), ("8 GB", whole, 330)):
        snapshot = build(2, 2, qos=qos)
        job = flows(snapshot, [("1:1", "2:1"), ("1:2", "2:1")], burst_ms * 1000 / rig.line_us(1, 200))
        result = run(snapshot, job, pfc=False, retransmit=False)
        assert result.queueing_delay_us
        wait_ms = result.queueing_delay_us.max / 1000
        yield limit, str(burst_ms), size(result.deepest_queue_bytes), amount(wait_ms), amount(result.drops)


def _pair(values: list[float]) -> str:
    return " / ".join(f"{value:,.0f}" for value in values)


def _phases_us(job: JobResult) -> list[float]:
    return [phase.duration_us or 0 for phase in job.phases]


def deepep_normal() -> Rows:
    """DeepEP's normal kernels, with one 400G port a GPU. Pairs are dispatch / combine.

    Published figures are from github.com/deepseek-ai/DeepEP: the README of its first commit, then its page
    `legacy.md` ("later") and the README of version 2. The simulation has no kernels, so its rates are
    ceilings.

    A copy of a token is 7,392 B in dispatch and 14,336 B in combine. The benchmark's GB/s includes the copy
    for the token's own server, and so do ours, which is how they exceed a NIC's 49 GB/s. Version 2's figure
    for 16 ranks is above the bound of an H800's NVLink; its README names no NVLink speed for that row.
    """
    yield (
        *("Ranks", "Tokens", "Remote copies a token", "Dispatch MB a NIC", "NIC floor, µs"),
        *("GB/s at that floor", "GB/s with H800 NVLink", "First release", "Later", "Version 2"),
    )
    for ranks, tokens, *theirs in (
        (16, 4096, "43 / 43", "43 / 43", ""),
        (32, 4096, "44 / 47", "58 / 57", ""),
        (64, 4096, "46 / 45", "51 / 50", ""),
        (16, 8192, "", "", "90 / 81"),
        (32, 8192, "", "", "61 / 61"),
    ):
        work = f"deepep-normal,hosts={ranks},tokens={tokens}"
        job, on_h800 = (run(_gpus(), each).jobs[0] for each in (f"{work},nvlink-speed=1000000", work))
        rates = (_pair(_counted_gb_per_s(each, tokens)) for each in (job, on_h800))
        sent = job.facts["remote_copies_per_token"], job.phases[0].bytes / ranks / 1e6
        yield str(ranks), amount(tokens), *map(amount, sent), _pair(_phases_us(job)), *rates, *theirs


def _counted_gb_per_s(job: JobResult, tokens: int) -> list[float]:
    """As DeepEP's benchmark counts: a token's copy for its own server is included."""
    copies = tokens * job.facts["copies_per_token"]
    return [
        copies * job.facts[f"{phase.name}_bytes_per_copy"] / time / 1e3
        for phase, time in zip(job.phases, _phases_us(job), strict=True)
    ]


def deepep_low_latency() -> Rows:
    """DeepEP's low-latency kernels, in µs for 128 tokens a rank. The sources are as for the normal ones.

    A rank sends 1,024 messages of 7,408 B, then of 14,336 B. The first release sent everything through the
    NIC. A simulated phase ends when the busiest rank has all of its messages.
    """
    yield "Ranks", "All by NIC, simulated", "First release", "With NVLink, simulated", "Later"
    for ranks, first, later in (
        (8, "163 / 318", "77 / 114"),
        (16, "173 / 329", "118 / 195"),
        (32, "182 / 350", "155 / 273"),
        (64, "186 / 353", "173 / 314"),
        (128, "192 / 369", "192 / 369"),
        (256, "194 / 360", "194 / 360"),
    ):
        by_nic, mixed = (
            _pair(_phases_us(run(_gpus(), f"deepep-low-latency,hosts={ranks},nvlink={nvlink}").jobs[0]))
            for nvlink in ("no", "yes")
        )
        yield str(ranks), by_nic, first, mixed, later


def three_fs() -> Rows:
    """3FS, beside the README of github.com/deepseek-ai/3FS. Disks and CPUs take no time here.

    Reads are bound by the storage hosts, whose 360 ports of 200G could carry 8.0 TiB/s. GraySort is simulated
    with 25 MiB a client and scaled to 110.5 TiB; its number of replicas is not published, and its time is
    mostly the hosts'. KVCache is bound by the client's NIC.
    """
    yield "Benchmark", "Published", "Simulated", "Busiest receiving port", "Busiest fabric link"
    result = run(build(24, 10), f"3fs-read,hosts=860,storage=180,chunk=256KiB,size={180 * 256}KiB")
    rows = [
        (
            "Read, 180 nodes to 500 clients",
            "6.6 TiB/s",
            f"{result.bytes / time_us(result) * 1e6 / _TIB:.1f} TiB/s",
            result,
        )
    ]

    # Both phases are simulated with a small share of the data, and their time is scaled up.
    slow = [{"select": ["ncp-1-3:eth[15-18]", "ncp-1-[4-6]:eth[1-18]"], "speed": "200g"}]
    snapshot, share = build(6, 4, platform=NCP_400G, ports=slow), 25 * 2**20
    for replicas in (1, 3):
        result = run(
            snapshot, f"3fs-graysort,hosts=100,storage=25,size={share},chunk=256KiB,replicas={replicas}"
        )
        seconds = time_us(result) / 1e6 * 110.5 * _TIB / (50 * share)
        rows.append((f"GraySort, chains of {replicas}", "1,814 s", f"{seconds:,.0f} s", result))

    for speed, on in ((400, "ncp-1-[1-2]:eth[1-12]"), (200, "ncp-1-[1-2]:eth[1-8]+ncp-1-4:eth[1-8]")):
        result = run(snapshot, f"3fs-kvcache,storage=8,size=256MiB,misses=0,on={on}")
        rate = f"{256 * 2**20 / time_us(result) * 1e6 / _GIB:.1f} GiB/s"
        rows.append((f"KVCache, a {speed}G client", "40 GiB/s" if speed == 400 else "", rate, result))
    for *cells, result in rows:
        busiest = (max(each.utilisation for each in links) for links in (result.host_links, result.links))
        yield *cells, *map(percent, busiest)


def hccl() -> Rows:
    """40 MTIA 300 chips in racks of 16, 16 and 8, with a 1 GB buffer S.

    Each chip has two of its twelve 800G NICs, as four 400G ports, on this fabric. That split and the
    algorithms are assumed, from a second-hand description. With R racks and m chips in its own, a chip sends
    2(S ÷ m)(R − 1) ÷ R in all-reduce, (S ÷ 40)(R − 1) in all-gather, and S(40 − m) ÷ 40 in all-to-all. Pairs
    are for a chip in a full rack / in the short one.

    The published 940 GB/s is within a rack, and the 3.9× gain on 40 accelerators cannot be derived from
    public data. Neither is reproduced.
    """
    yield "Collective", "MB a chip, by formula", "MB a chip, sent", "Between racks, µs", "In all, µs"
    buffer = 1e9
    for collective, formula in (
        ("all-reduce", [2 * buffer / chips * 2 / 3 for chips in (16, 8)]),
        ("all-gather", [buffer / 40 * 2] * 2),
        ("all-to-all", [buffer * (40 - chips) / 40 for chips in (16, 8)]),
    ):
        job = run(_gpus(), f"hccl,hosts=160,size=1GB,collective={collective}").jobs[0]
        sent = [job.facts[f"{which}_scale_out_bytes"] for which in ("least", "most")]
        between_us = sum(phase.duration_us or 0 for phase in job.phases if phase.bytes)
        megabytes = (" / ".join(amount(each / 1e6) for each in sizes) for sizes in (formula, sent))
        yield collective, *megabytes, amount(between_us), amount(time_us(job))


STUDIES = (
    *(ruijie_all_to_all, ruijie_uplinks, ruijie_bandwidth, ruijie_delay, ruijie_buffer),
    *(deepep_normal, deepep_low_latency, three_fs, hccl),
)
