"""Our side as a user meets it: `lab up` in a new folder, with controller, rollout and telemetry."""

import resource
import time
from collections.abc import Set
from pathlib import Path

from benchmarks import chips, labs
from benchmarks.frr import trial
from benchmarks.frr.trial import QUIET_S, Cost, Costs, Faults
from ddcos.fabric.loader import load_fabric
from ddcos.fabric.plan.topology import PlannedCable
from ddcos_lab.scripting import running_lab


def _commands_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def costs(intent: Path, folder: Path) -> Costs:
    """The cold start's wall time is that of `lab up`, and its CPU includes that command's own."""
    fabric = load_fabric(intent)
    faults, started, commands_s = Faults(fabric), time.monotonic(), _commands_cpu_s()
    with running_lab(folder, intent) as lab:
        ready_s, command_s = time.monotonic() - started, _commands_cpu_s() - commands_s
        every = labs.processes(lab)

        def cpu_once_quiet_s(working: Set[PlannedCable]) -> float:
            time.sleep(QUIET_S)
            spent_s = labs.cpu_s(every)
            chips.check(fabric, working, lab.json("lab", "tables", "--all"))
            return spent_s

        def step(working: Set[PlannedCable], *fault: object) -> Cost:
            before_s = labs.cpu_s(every)
            lab.ddcos("lab", *fault)
            wall_s = lab.json("lab", "wait")["convergence_s"]
            return Cost(wall_s, cpu_once_quiet_s(working) - before_s)

        return Costs(
            Cost(ready_s, command_s + cpu_once_quiet_s(faults.at_start)),
            trial.proportional_mib(every),
            step(faults.after_cut, "cut", faults.cut.lower),
            step(faults.after_loss, "power", "off", faults.spine),
        )
