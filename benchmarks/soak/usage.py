"""Samples the memory, file handles and threads of the controller and the lab, and judges their growth."""

import asyncio
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import psutil

from benchmarks.figures import Figure
from benchmarks.soak.site import CONTROLLER, Site
from ddcos.cli.terminal import warn

LAB = "lab"
_SAMPLES = 600
_PRINTED = 60
_WINDOWS = 12
"""Growth is from the level of the first window of the second half to that of the last: of an hour, from
minutes 30 to 35 to minutes 55 to 60."""


@dataclass(frozen=True, slots=True)
class Resource:
    name: str
    unit: str
    flat_amount: float
    flat_share: float
    """Growth counts as flat up to this share of the first figure, or the amount if that is more."""


MEMORY = Resource("memory", "MiB", 10, 0.05)
HANDLES = Resource("file handles", "", 10, 0.02)
THREADS = Resource("threads", "", 8, 0.02)

Sample = dict[tuple[str, Resource], float]


def _processes(site: Site) -> dict[str, psutil.Process]:
    lab, controller = map(psutil.Process, site.inventory["pids"])
    return {CONTROLLER: controller, LAB: lab}


def _sample(parts: dict[str, psutil.Process]) -> Sample:
    sample: Sample = {}
    for part, process in parts.items():
        sample[part, MEMORY] = process.memory_info().rss / 2**20
        sample[part, HANDLES] = process.num_fds()
        sample[part, THREADS] = process.num_threads()
    return sample


async def watch(site: Site, seconds: float) -> list[Sample]:
    parts, samples, began = _processes(site), [], time.monotonic()
    for number in range(1, _SAMPLES + 1):
        await asyncio.sleep(began + seconds * number / _SAMPLES - time.monotonic())
        samples.append(now := _sample(parts))
        if number % (_SAMPLES // _PRINTED) == 0:
            used = "; ".join(
                f"{part} {now[part, MEMORY]:.1f} MiB, {now[part, HANDLES]} handles, "
                f"{now[part, THREADS]} threads"
                for part in parts
            )
            warn(f"{time.monotonic() - began:5.0f} s: {used}; {site.counts.total():,} acts")
    return samples


def _level(series: Sequence[float]) -> float:
    """The lower quartile. A leak raises it; `verify`, which connects to every box for a while, does not."""
    return statistics.quantiles(series)[0]


def figures(name: str, samples: Sequence[Sample]) -> Iterator[Figure]:
    window, half = len(samples) // _WINDOWS, len(samples) // 2
    for part, resource in samples[0]:
        series = [sample[part, resource] for sample in samples]
        first, last = _level(series[half : half + window]), _level(series[-window:])
        flat = max(resource.flat_amount, resource.flat_share * first)
        yield Figure(f"{name}: {part} {resource.name}", last, resource.unit)
        yield Figure(
            f"{name}: {part} {resource.name}, growth in the second half",
            last - first,
            resource.unit,
            at_most=flat,
        )
