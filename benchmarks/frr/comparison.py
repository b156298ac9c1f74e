"""Runs the sides of the trial one after the other, and sets their costs side by side."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.frr import agents_apart, peer, whole_lab
from benchmarks.frr.trial import Costs

COLD_START_TIMES_LESS = 6
_NOTE = (
    "FRR {} is zebra and bgpd on every box, untuned but for a 180 s hold time. It programs a kernel, and our "
    "agents program a model. 'Agents apart' is the like for like: a process for each agent, launched with "
    "stored configuration, sharing nothing. 'Whole lab' is all that 'lab up' runs in a new folder. Its "
    "agents share one interpreter and its caches, so that ratio compares two emulations, not two boxes."
)
_LEARNING_NOTE = (
    "A chip that learns reachability repairs a cut link by itself. The CPU is what the agents spend on it "
    "afterwards, so it is not set beside FRR's."
)


def _figures(intent: Path, frr: Costs, learning: bool, note: str) -> Iterator[Figure]:
    def beside(name: str, value: float, peer_value: float, unit: str, most: float | None = None) -> Figure:
        return Figure(name, value, unit, most, None, "FRR", peer_value, note)

    chips = f"{'learning' if learning else 'programmed'} chips"
    with tempfile.TemporaryDirectory() as scratch:
        folder, name = Path(scratch, "lab"), f"whole lab, {chips}"
        start, memory_mib = whole_lab.cold_start(intent, folder, learning)
        most_s = frr.cold_start.cpu_s / COLD_START_TIMES_LESS
        yield beside(f"{name}: cold start, CPU", start.cpu_s, frr.cold_start.cpu_s, "s", most_s)
        yield beside(f"{name}: cold start, wall time", start.wall_s, frr.cold_start.wall_s, "s")
        yield beside(f"{name}: memory (PSS)", memory_mib, frr.memory_mib, "MiB")
        ours, name = agents_apart.costs(intent, folder, learning), f"agents apart, {chips}"
    yield beside(f"{name}: cold start, CPU", ours.cold_start.cpu_s, frr.cold_start.cpu_s, "s")
    yield Figure(f"{name}: of that, Python's start and imports", ours.launch_s, "s")
    yield beside(f"{name}: cold start, wall time", ours.cold_start.wall_s, frr.cold_start.wall_s, "s")
    yield beside(f"{name}: memory (PSS)", ours.memory_mib, frr.memory_mib, "MiB")
    cut, peer_cut = ours.cut_link, frr.cut_link
    if learning:
        yield Figure(f"{name}: cut link, CPU", 1000 * cut.cpu_s, "ms", note=_LEARNING_NOTE)
    else:
        yield beside(f"{name}: cut link, CPU", 1000 * cut.cpu_s, 1000 * peer_cut.cpu_s, "ms")
        yield beside(f"{name}: cut link, wall time", 1000 * cut.wall_s, 1000 * peer_cut.wall_s, "ms")


def compare(intent: Path) -> Iterator[Figure]:
    note, frr = _NOTE.format(peer.version()), peer.costs(intent)
    for learning in (False, True):
        yield from _figures(intent, frr, learning, note)
