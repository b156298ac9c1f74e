"""A box's planned peers, and which NCPs may lie behind each: a path goes up, then down."""

from functools import lru_cache
from typing import NamedTuple

from ddcos.base.masks import SwitchSet, mask_of
from ddcos.platform.ids import IdPlan, Role
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.config import BoxConfig


class LinkBundle(NamedTuple):
    """The planned links to one peer."""

    switch_id: int
    links: LinkSet
    above: bool
    """The peer is further from the hosts than this box."""
    place: int
    """Its place among the peers on its side."""
    hears: SwitchSet
    """The destinations that this box may reach through it."""
    tells: SwitchSet
    """The destinations that it may reach through this box."""


@lru_cache(maxsize=4096)
def _below(plan: IdPlan, switch_id: int) -> SwitchSet:
    """The NCPs that a box reaches downward."""
    slot = plan.slot(switch_id)
    if slot is None:
        return 0
    if slot.role is Role.NCP:
        return 1 << switch_id
    if slot.role is Role.NCF:
        return mask_of(plan.ncp_ids[(slot.group - 1) * plan.ncp_slots : slot.group * plan.ncp_slots])
    return mask_of(plan.ncp_ids)


@lru_cache(maxsize=4096)
def _beyond(plan: IdPlan, switch_id: int) -> SwitchSet:
    """The NCPs that a box reaches upward."""
    return mask_of(plan.ncp_ids) & ~_below(plan, switch_id)


def bundles(config: BoxConfig, link_count: int) -> list[LinkBundle]:
    plan, own = config.plan, config.switch_id
    links: dict[int, LinkSet] = {}
    for link, link_config in config.links.items():
        if link_config.expected and link < link_count:
            peer = link_config.expected.switch_id
            links[peer] = links.get(peer, 0) | 1 << link
    found = []
    placed = {False: 0, True: 0}
    for peer in sorted(links):
        # Switch ids rise from NCPs to NCFs to spines.
        above = peer > own
        lower = own if above else peer
        upward, downward = _beyond(plan, lower), _below(plan, lower)
        hears, tells = (upward, downward) if above else (downward, upward)
        found.append(LinkBundle(peer, links[peer], above, placed[above], hears, tells))
        placed[above] += 1
    return found
