"""Our side as a user meets it: `lab up` in a new folder, with controller, rollout and telemetry."""

import time
from pathlib import Path

from benchmarks import chips, labs
from benchmarks.frr import trial
from benchmarks.frr.trial import QUIET_S, Cost, Faults
from ddcos.fabric.loader import load_fabric
from ddcos_lab.scripting import running_lab


def cold_start(intent: Path, folder: Path, learning: bool) -> tuple[Cost, float]:
    """With its memory in MiB. The wall time is that of `lab up`, and the CPU includes that command's own."""
    fabric, started, commands_s = load_fabric(intent), time.monotonic(), labs.commands_cpu_s()
    with running_lab(folder, intent, *["--learning-chips"] * learning) as lab:
        ready_s, command_s = time.monotonic() - started, labs.commands_cpu_s() - commands_s
        time.sleep(QUIET_S)
        every = labs.processes(lab)
        cost, memory_mib = Cost(ready_s, command_s + labs.cpu_s(every)), trial.proportional_mib(every)
        chips.check(fabric, Faults(fabric).at_start, lab.json("lab", "tables", "--all"), learning)
    return cost, memory_mib
