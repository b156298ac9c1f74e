"""The capacity floor of a settled fabric, counted in links that really carry cells."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ddcos.fabric.plan.topology import PlannedLink
from ddcos_agent.core.views import AlarmKind
from ddcos_lab.chaos import cabling
from ddcos_lab.chaos.violations import Invariant, Violation

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric

_ROUNDING = 1e-9
_ALARM_MARGIN = 0.1
"""The share of its links that an NCP regains, beyond the floor, before `low-capacity` must have cleared."""


def check_floor(world: "ChaosFabric") -> Iterator[Violation]:
    def chips(link: PlannedLink) -> tuple[str, str]:
        return world.end(link.lower).chip.name, world.end(link.upper).chip.name

    side_by_side = Counter(map(chips, cabling.in_service(world)))
    planned = Counter(chips(link)[0] for link in world.links)
    working = Counter(lower for lower, _ in side_by_side.elements())
    floors = {
        box: max(1, math.ceil(world.configs[box.partition(":")[0]].min_capacity * count - _ROUNDING))
        for box, count in planned.items()
    }
    for link in world.links if world.rx_errors else ():
        (box, far), errored = chips(link), str(link.lower) in world.rx_errors
        if not errored or box not in world.agents or not cabling.sound(world, link):
            continue
        if cabling.carries_data(world, link):
            if working[box] > floors[box] and side_by_side[box, far] > 1:
                yield Violation(Invariant.FLOOR, f"{link.lower} has errors and is still in service")
        elif working[box] < floors[box] and (far in world.agents or cabling.offered(world, link.upper)):
            yield Violation(Invariant.FLOOR, f"{link.lower} is isolated, yet {box} has {working[box]} links")
    for box in (ncp.name for ncp in world.fabric.topology.ncps):
        if box in world.agents and not world.configs[box].drained:
            raised = any(alarm.kind == AlarmKind.LOW_CAPACITY for alarm in world.agents[box].alarms())
            ample = min(planned[box], floors[box] + math.ceil(_ALARM_MARGIN * planned[box]))
            if working[box] >= ample if raised else working[box] < floors[box]:
                has = f"{box} has {working[box]} of its {planned[box]} links"
                yield Violation(Invariant.FLOOR, f"{has}, and {'raises' if raised else 'no'} low-capacity")
