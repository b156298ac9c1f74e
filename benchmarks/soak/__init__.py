"""A lab under traffic, faults, rollouts, jobs, BGP and clients: does anything grow, and is anything lost?

    python -m benchmarks.soak [--seconds S] [--seed N] [--fabric FILE] [--pace X] [--driver D]

The seed fixes what each actor chooses to do, but not how the actors interleave.
"""

import asyncio
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from benchmarks import labs
from benchmarks.figures import Figure
from benchmarks.soak import borders, changes, checks, clients, faults, jobs, layout, usage
from benchmarks.soak.ledger import Ledger, read_settings
from benchmarks.soak.site import Site
from ddcos.cli.terminal import warn
from ddcos_lab.scripting import ScriptedLab

RUNS = 1
SMALL = {"seconds": 60, "fabric": labs.EXAMPLES / "small.yaml", "pace": 3}
HOUR_S = 3600

_USERS = (changes, clients, jobs, borders)
_FIRST_KILL_SHARE = 0.01
_LISTED = 10


async def _load(site: Site, ledger: Ledger, seconds: float) -> list[usage.Sample]:
    """The controller is killed only outside the measured span, since a new process would hide a leak."""
    async with asyncio.TaskGroup() as group:
        for actor in chain(faults.actors(site), *(each.actors(site, ledger) for each in _USERS)):
            group.create_task(actor)
        await asyncio.sleep(_FIRST_KILL_SHARE * seconds)
        await faults.kill_controller(site)
        samples = await usage.watch(site, seconds)
        await faults.kill_controller(site)
        site.ending.set()
    return samples


async def _soak(lab: ScriptedLab, seconds: float, seed: int, pace: float) -> list[Figure]:
    async with Site.open(lab, seed, pace) as site:
        ledger = Ledger(read_settings(site.first_intent))
        await site.ddcos("lab", "traffic", "all-to-all")
        samples = await _load(site, ledger, seconds)
        problems = await checks.problems(site, ledger)
    name = f"soak, {site.fabric.name}"
    figures = list(usage.figures(name, samples))
    for activity in chain(faults.ACTIVITIES, *(each.ACTIVITIES for each in _USERS)):
        figures.append(Figure(f"{name}: {activity}", site.counts.pop(activity, 0), "", at_least=1))
    figures += [Figure(f"{name}: {activity}", count, "") for activity, count in sorted(site.counts.items())]
    for check, found in problems.items():
        figures.append(Figure(f"{name}: {check}", len(found), "", at_most=0))
        for problem in found[:_LISTED]:
            warn(f"{check}: {problem}")
    return figures


def measure(
    seconds: float = HOUR_S,
    seed: int = 1,
    fabric: Path = labs.EXAMPLES / "pod.yaml",
    pace: float = 1,
    driver: str = "gnmi",
) -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        labs.scratch_lab(layout.write_intent(fabric, Path(folder)), "--driver", driver) as (lab, _),
    ):
        figures = asyncio.run(_soak(lab, seconds, seed, pace))
    yield from figures
