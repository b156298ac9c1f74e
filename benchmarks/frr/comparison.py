"""Runs the three sides of the trial one after the other, and sets their costs side by side."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.frr import agents_alone, peer, whole_lab
from benchmarks.frr.trial import Costs
from ddcos.cli.terminal import warn
from ddcos.fabric.loader import load_fabric

COLD_START_TIMES_LESS = 5
LOST_SPINE_TIMES_LESS = 20
_NOTE = (
    "FRR {} programs a kernel and our lab programs a model, which is less work. FRR runs two processes a box "
    "and talks over TCP, while our agents share one interpreter and pass messages in memory: the ratios "
    "compare labs, not boxes. Each figure is one run. FRR's are zebra and bgpd alone, untuned but for a "
    "180 s hold time, launched with their configuration on disk. 'Agents alone' is nearest to that: every "
    "agent and virtual chip, launched with stored configuration, and no controller or listener. "
    "'Whole lab' is all that 'lab up' in a new folder runs: also credentials, listeners, the controller, "
    "its first rollout and its telemetry, none of which FRR's figures have."
)


def _figures(side: str, ours: Costs, frr: Costs, note: str) -> Iterator[Figure]:
    def beside(name: str, value: float, peer_value: float, unit: str, times_less: int = 0) -> Figure:
        at_most = peer_value / times_less if times_less else None
        return Figure(f"{side}: {name}", value, unit, at_most, None, "FRR", peer_value, note)

    for name, cost, peer_cost, times_less in (
        ("cold start", ours.cold_start, frr.cold_start, COLD_START_TIMES_LESS),
        ("cut link", ours.cut_link, frr.cut_link, 0),
        ("lost spine", ours.lost_spine, frr.lost_spine, LOST_SPINE_TIMES_LESS),
    ):
        yield beside(f"{name}, CPU", cost.cpu_s, peer_cost.cpu_s, "CPU-s", times_less)
        yield beside(f"{name}, wall time", cost.wall_s, peer_cost.wall_s, "s")
    yield beside("memory (PSS)", ours.memory_mib, frr.memory_mib, "MiB")


def _told(side: str, costs: Costs) -> Costs:
    """No figure can be given until every side has run, and a later one may fail."""
    steps = {"cold start": costs.cold_start, "cut link": costs.cut_link, "lost spine": costs.lost_spine}
    spent = (f"{name} {cost.cpu_s:.3g} CPU-s in {cost.wall_s:.3g} s" for name, cost in steps.items())
    warn(f"  {side}: {'; '.join(spent)}; {costs.memory_mib:,.0f} MiB")
    return costs


def compare(intent: Path) -> Iterator[Figure]:
    note, topology = _NOTE.format(peer.version()), load_fabric(intent).topology
    shape = f"{topology.ncps_per_pod} × {topology.ncfs_per_pod}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "lab")
        whole = _told("whole lab", whole_lab.costs(intent, folder))
        alone = _told("agents alone", agents_alone.costs(intent, folder))
    frr = _told("FRR", peer.costs(intent))
    yield from _figures(f"{shape}, agents alone", alone, frr, note)
    yield from _figures(f"{shape}, whole lab", whole, frr, note)
