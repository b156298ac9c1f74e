"""Which links carry cells and which ought to, by the true cabling and the chips' tables."""

import math
from typing import TYPE_CHECKING

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedLink
from ddcos.platform.ids import Role
from ddcos.sdk.tables import FabricLink

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric

_UNPROGRAMMED = FabricLink()


def gone(world: "ChaosFabric", box: str) -> bool:
    """Whether the box's agent has been away for longer than its peers wait."""
    return world.now - world.away_since.get(box, math.inf) > world.configs[box].timers.grace_s


def offered(world: "ChaosFabric", end: Endpoint) -> bool:
    """Whether this end hears the other, and its chip does not isolate the link."""
    own = world.end(end)
    chip = own.chip
    if not chip.identity or chip.identity.isolated or own.status().peer is None:
        return False
    return not chip.tables.fabric_links.get(own.index, _UNPROGRAMMED).isolated


def carries_data(world: "ChaosFabric", link: PlannedLink) -> bool:
    return all(offered(world, end) for end in link)


def as_planned(world: "ChaosFabric", link: PlannedLink) -> bool:
    return world.end(link.lower).far is world.end(link.upper)


def sound(world: "ChaosFabric", link: PlannedLink) -> bool:
    """Whether the link is plugged in as planned, works both ways, and is wanted at both ends."""
    if not as_planned(world, link) or not world.rack.lit(link.lower):
        return False
    lower, upper = (world.configs[end.box] for end in link)
    if not world.learning and (any(gone(world, end.box) for end in link) or lower.keys[0] not in upper.keys):
        return False
    settings = (lower.links[link.lower.link], upper.links[link.upper.link])
    return not (lower.drained or upper.drained or any(s.drained or not s.enabled for s in settings))


def searched(world: "ChaosFabric") -> bool:
    """Whether errors that no NCP knows of lose cells, so that NCPs rightly probe and avoid planes."""
    lowers = (
        Endpoint.parse(end) for end in world.rx_errors if world.learning and not end.startswith(Role.NCP)
    )
    return any(end.chip.in_service >> end.index & 1 for end in map(world.end, lowers))


def undecided(world: "ChaosFabric", link: PlannedLink, searching: bool) -> bool:
    """Links that may rightly be in service or not: with errors, or with no agent to steer one end."""
    errors = any(str(end) in world.rx_errors for end in link)
    if (errors or (searching and link.lower.box.startswith(Role.NCP))) and sound(world, link):
        return True
    chips = [world.end(end).chip for end in link]
    unsteered = [chip.box.name for chip in chips if chip.name not in world.agents and chip.powered]
    return any(world.learning or not gone(world, box) for box in unsteered) or len(unsteered) == 2


def in_service(world: "ChaosFabric") -> list[PlannedLink]:
    searching = searched(world)

    def expected(link: PlannedLink) -> bool:
        if undecided(world, link, searching):
            return carries_data(world, link) and as_planned(world, link)
        return sound(world, link)

    return [link for link in world.links if expected(link)]
