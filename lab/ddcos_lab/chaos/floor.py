"""The capacity floor of a settled fabric, counted in cables that really carry cells."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ddcos_agent.core.views import AlarmKind
from ddcos_lab.chaos import cabling
from ddcos_lab.chaos.violations import Invariant, Violation

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric

_ROUNDING = 1e-9
_ALARM_MARGIN = 0.1
"""The share of its links that an NCP regains, beyond the floor, before `low-capacity` must have cleared."""


def check_floor(world: "ChaosFabric") -> Iterator[Violation]:
    cables, in_service = list(world.fabric.topology.cables()), cabling.in_service(world)
    planned = Counter(cable.lower.box for cable in cables)
    working = Counter(cable.lower.box for cable in in_service)
    floors = {
        box: max(1, math.ceil(world.configs[box].min_capacity * count - _ROUNDING))
        for box, count in planned.items()
    }
    side_by_side = Counter((cable.lower.box, cable.upper.box) for cable in in_service)
    for cable in cables if world.rx_errors else ():
        box, far, errored = cable.lower.box, cable.upper.box, str(cable.lower) in world.rx_errors
        if not errored or box not in world.agents or not cabling.sound(world, cable):
            continue
        if cabling.carries_data(world, cable):
            if working[box] > floors[box] and side_by_side[box, far] > 1:
                yield Violation(Invariant.FLOOR, f"{cable.lower} has errors and is still in service")
        elif working[box] < floors[box] and (far in world.agents or cabling.offered(world, cable.upper)):
            yield Violation(Invariant.FLOOR, f"{cable.lower} is isolated, yet {box} has {working[box]} links")
    for box in (ncp.name for ncp in world.fabric.topology.ncps):
        if box in world.agents and not world.configs[box].drained:
            raised = any(alarm.kind == AlarmKind.LOW_CAPACITY for alarm in world.agents[box].alarms())
            ample = min(planned[box], floors[box] + math.ceil(_ALARM_MARGIN * planned[box]))
            if working[box] >= ample if raised else working[box] < floors[box]:
                has = f"{box} has {working[box]} of its {planned[box]} links"
                yield Violation(Invariant.FLOOR, f"{has}, and {'raises' if raised else 'no'} low-capacity")
