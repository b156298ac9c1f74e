"""Which cables carry cells and which ought to, by the true cabling and the chips' tables."""

import math
from typing import TYPE_CHECKING

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedCable
from ddcos.platform.ids import Role
from ddcos.sdk.tables import FabricLink

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric


def gone(world: "ChaosFabric", box: str) -> bool:
    """Whether the box's agent has been away for longer than its peers wait."""
    return world.now - world.away_since.get(box, math.inf) > world.configs[box].timers.grace_s


def offered(world: "ChaosFabric", end: Endpoint) -> bool:
    """Whether this end hears the other, and its chip does not isolate the link."""
    chip = world.rack.chips[end.box]
    if not chip.identity or chip.identity.isolated or chip.links[end.link].status().peer is None:
        return False
    return not chip.tables.fabric_links.get(end.link, FabricLink()).isolated


def carries_data(world: "ChaosFabric", cable: PlannedCable) -> bool:
    return all(offered(world, end) for end in cable)


def sound(world: "ChaosFabric", cable: PlannedCable) -> bool:
    """Whether the cable is plugged in as planned, works both ways, and is wanted at both ends."""
    if world.rack.far_end(str(cable.lower)) != str(cable.upper) or not world.rack.lit(str(cable.lower)):
        return False
    lower, upper = (world.configs[end.box] for end in cable)
    if not world.learning and (any(gone(world, end.box) for end in cable) or lower.keys[0] not in upper.keys):
        return False
    settings = (lower.links[cable.lower.link], upper.links[cable.upper.link])
    return not (lower.drained or upper.drained or any(s.drained or not s.enabled for s in settings))


def searched(world: "ChaosFabric") -> bool:
    """Whether errors beyond the NCPs' own links lose cells, so that NCPs rightly probe and avoid planes."""
    lowers = (
        Endpoint.parse(end) for end in world.rx_errors if world.learning and not end.startswith(Role.NCP)
    )
    return any(world.rack.chips[end.box].in_service >> end.link & 1 for end in lowers)


def undecided(world: "ChaosFabric", cable: PlannedCable) -> bool:
    """Cables that may rightly be in service or not: with errors, or with no agent to steer one end."""
    errors = any(str(end) in world.rx_errors for end in cable)
    if (errors or (cable.lower.box.startswith(Role.NCP) and searched(world))) and sound(world, cable):
        return True
    unsteered = [
        end.box for end in cable if end.box not in world.agents and world.rack.chips[end.box].powered
    ]
    return any(world.learning or not gone(world, box) for box in unsteered) or len(unsteered) == 2


def in_service(world: "ChaosFabric") -> list[PlannedCable]:
    def expected(cable: PlannedCable) -> bool:
        if undecided(world, cable):
            return carries_data(world, cable) and world.rack.far_end(str(cable.lower)) == str(cable.upper)
        return sound(world, cable)

    return [cable for cable in world.fabric.topology.cables() if expected(cable)]
