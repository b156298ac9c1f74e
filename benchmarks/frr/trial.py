"""The trial that both sides go through, and how a side that runs as a process reports its costs."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import psutil

from ddcos.base.errors import DdcosError
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable

QUIET_S = 1.5
"""A step's CPU is counted until no table has changed for this long."""
DEADLINE_S = 300
"""For one step."""
_REPO = Path(__file__).resolve().parents[2]


class Cost(msgspec.Struct, frozen=True):
    wall_s: float
    """From the action to the last change of any table."""
    cpu_s: float


class Costs(msgspec.Struct, frozen=True):
    cold_start: Cost
    memory_mib: float
    cut_link: Cost
    launch_s: float = 0
    """Of the cold start's CPU, what went on starting Python and importing."""


class Faults:
    """What is broken, and which cables work after each step."""

    def __init__(self, fabric: Fabric) -> None:
        cables = list(fabric.topology.cables())
        self.cut: PlannedCable = cables[0]
        self.at_start = frozenset(cables)
        self.after_cut = self.at_start - {self.cut}


def proportional_mib(of: Sequence[psutil.Process]) -> float:
    """PSS, which shares a page out among its users; 80 daemons have most of theirs in common."""
    return sum(int(process.memory_full_info().pss) for process in of) / 2**20


def run_side(module: str, *arguments: object, within: Sequence[str] = ()) -> Costs:
    """Runs a module that calls `be_side`."""
    command = [*within, sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=_REPO, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as side:
        assert side.stdout
        answer = side.stdout.readline()
    if not answer:
        raise DdcosError(f"{module} ended with status {side.returncode}; its error is on standard error")
    outcome: Costs | str = msgspec.json.decode(answer, type=Costs | str)
    if isinstance(outcome, str):
        raise DdcosError(outcome)
    return outcome


def _end_with_parent() -> None:
    """Standard input closes when the parent is done or gone, however it went."""
    os.read(0, 1)
    os._exit(0)


def be_side(run: Callable[[], Costs]) -> None:
    """Hands `run_side` the costs, or the reason that there are none."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    outcome: Costs | str
    try:
        outcome = run()
    except DdcosError as error:
        outcome = str(error)
    print(msgspec.json.encode(outcome).decode(), flush=True)
