"""Results as rows of text with a column for each fabric, for the terminal and the report alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ddcos_lab.sim.results import Figures, JobResult, Result, Spread

_Column = TypeVar("_Column")
Row = list[str]


def amount(value: float | None, unit: str = "") -> str:
    if value is None:
        return "-"
    digits = 0 if abs(value) >= 1000 or isinstance(value, int) else 1 if abs(value) >= 10 else 2
    return f"{value:,.{digits}f} {unit}".rstrip()


def size(size_bytes: float) -> str:
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if size_bytes >= 0.9995 * 1000**power:
            return amount(size_bytes / 1000**power, unit)
    return f"{size_bytes:.0f} B"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _tail(spread: Spread | None) -> str:
    return f"{' / '.join(map(amount, (spread.p50, spread.p99, spread.max)))} µs" if spread else "-"


def _row(label: str, columns: Sequence[_Column], cell: Callable[[_Column], str]) -> Row:
    return [label, *map(cell, columns)]


def job_rows(jobs: Sequence[JobResult], by_packet: bool) -> Iterator[Row]:
    """One job, as it went on each fabric."""
    first = jobs[0]
    yield _row("Completion", jobs, _completion)
    yield _row("Goodput per sending host", jobs, lambda job: amount(job.goodput_gbps, "Gb/s"))
    if first.algbw_gb_per_s is not None:
        yield _row("algbw", jobs, lambda job: amount(job.algbw_gb_per_s, "GB/s"))
        yield _row("busbw", jobs, lambda job: amount(job.busbw_gb_per_s, "GB/s"))
    if first.gpu_utilisation is not None:
        yield _row("GPU utilisation", jobs, lambda job: percent(job.gpu_utilisation))
    for phases in zip(*(job.phases for job in jobs), strict=True) if len(first.phases) > 1 else ():
        label = f"Phase {phases[0].name} ({size(phases[0].bytes)})"
        yield _row(label, phases, lambda phase: amount(phase.duration_us, "µs"))
    yield _row("Flow time p50 / p99 / max", jobs, lambda job: _tail(job.flow_completion_us))
    if by_packet:
        yield _row("Fixed delay", jobs, lambda job: amount(job.fixed_delay_us, "µs"))
        yield _row("Queueing p50 / p99 / max", jobs, lambda job: _tail(job.queueing_delay_us))
        yield _row("Packets", jobs, lambda job: amount(job.packets))
        yield _row("Drops", jobs, lambda job: amount(job.drops))
        yield _row("ECN marks", jobs, lambda job: amount(job.ecn_marks))
    if any(job.out_of_order or job.retransmitted for job in jobs):
        yield _row("Out of order", jobs, lambda job: amount(job.out_of_order))
        yield _row("Sent again", jobs, lambda job: amount(job.retransmitted))


def fabric_rows(results: Sequence[Result]) -> Iterator[Row]:
    if len(results[0].jobs) > 1:
        yield _row("Completion of all", results, _completion)
    if results[0].model == "packet":
        yield _row("Pause time, all ports", results, lambda result: amount(result.pause_us, "µs"))
        yield _row("Deepest queue", results, lambda result: size(result.deepest_queue_bytes))
    yield _row("Uplink load mean / max", results, _uplinks)
    yield _row("Busiest link", results, _busiest)


def job_heading(job: JobResult) -> str:
    return (
        f"{job.workload}: {job.hosts:,} hosts, {job.flows:,} flow{'s' * (job.flows != 1)}, {size(job.bytes)},"
        f" class {job.traffic_class}"
    )


def verdict(results: Sequence[Result]) -> str | None:
    if len(results) < 2 or not (results[0].completion_us and results[1].completion_us and results[0].bytes):
        return None
    ddc, ecmp = results
    return (
        f"The leaf-spine gives {ecmp.goodput_gbps / ddc.goodput_gbps:.2f} of the DDC's goodput, and takes"
        f" {(ecmp.completion_us or 0) / (ddc.completion_us or 1):.2f} times as long."
    )


def _completion(figures: Figures) -> str:
    return "never" if figures.completion_us is None else amount(figures.completion_us, "µs")


def _uplinks(result: Result) -> str:
    return f"{percent(result.uplink_utilisation.mean)} / {percent(result.uplink_utilisation.max)}"


def _busiest(result: Result) -> str:
    link = max(result.links, key=lambda link: link.utilisation, default=None)
    return f"{link.link} {percent(link.utilisation)}" if link else "none used"
