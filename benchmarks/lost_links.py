"""How long a whole lab takes to repair a cut link or a lost box, where agents program reachability."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import chips, labs
from benchmarks.figures import Figure
from ddcos.base.errors import DdcosError
from ddcos.fabric.plan.planner import Fabric
from ddcos_lab.scripting import ScriptedLab

_CUTS, _LOSSES = 5, 3
_MOST_JUDGED = 136
"""Chips whose tables are checked after a fault: all of a pod's. More would swell the lab's memory."""
_NOTE = (
    "On programmed chips the agents write the reachability tables, which no real chip allows. A chip that "
    "learns reachability repairs a cut link or a lost NCF by itself, so that has no figure here."
)


class RepairTargets(NamedTuple):
    cut_ms: float
    worst_cut_ms: float
    lost_box_ms: float


def figures(lab: ScriptedLab, fabric: Fabric, name: str, targets: RepairTargets) -> Iterator[Figure]:
    """From the fault to the last table write. The faults are spread over the plan, so over both stages."""
    ask, cables = labs.asker(lab), list(fabric.topology.cables())
    judged = list(fabric.boxes)[:: -(-len(fabric.boxes) // _MOST_JUDGED)]

    def spread(count: int) -> list[int]:
        return [(len(cables) - 1) * n // (count - 1) for n in range(count)]

    def repair_ms(lost: str) -> float:
        if not (taken_s := float(ask("wait", timeout_s=600)["convergence_s"])):
            raise DdcosError(f"no chip was written to after the loss of {lost}")
        working = {cable for cable in cables if all(lost not in (end.box, str(end)) for end in cable)}
        chips.check(fabric, working, ask("tables", boxes=judged))
        return 1000 * taken_s

    cuts_ms, losses_ms = [], []
    for end in (str(cables[n].lower) for n in spread(_CUTS)):
        ask("cut", ends=[end], dry_run=False)
        cuts_ms.append(repair_ms(end))
        ask("mend", ends=[end], dry_run=False)
        ask("wait", timeout_s=600)
    for box in dict.fromkeys(cables[n].upper.box for n in spread(_LOSSES)):
        ask("power", boxes=[box], on=False, chip=None, dry_run=False)
        losses_ms.append(repair_ms(box))
        ask("power", boxes=[box], on=True, chip=None, dry_run=False)
        ask("wait", timeout_s=600)
    name = f"{name}, programmed chips"
    yield Figure(f"{name}: cut link", statistics.median(cuts_ms), "ms", targets.cut_ms, note=_NOTE)
    yield Figure(f"{name}: cut link, worst of {_CUTS}", max(cuts_ms), "ms", targets.worst_cut_ms)
    yield Figure(f"{name}: lost NCF, worst", max(losses_ms), "ms", targets.lost_box_ms)
