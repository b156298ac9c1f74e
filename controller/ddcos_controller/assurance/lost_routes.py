"""What becomes of routes and BGP sessions when some NCPs leave the fabric."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import islice

from pydantic import BaseModel, Field

from ddcos.base.wording import counted, some
from ddcos.fabric.plan.planner import Fabric
from ddcos.views.readback import ChipDump, read_chips
from ddcos.views.reading import Connect, ask
from ddcos_controller.assurance.verify.lookup import Network, PrefixMap, network_text
from ddcos_controller.assurance.verify.offers import Offer, Peering, RouteOrigin, planned_offers, read_peering

MAX_LISTED = 100


class LostRoute(BaseModel):
    tenant: str | None
    prefix: str
    falls_back_to: str | None = Field(description="The shorter route that would then take its traffic.")


class LostSession(BaseModel):
    port: str
    peer: str
    asn: int
    accepted: int


class RouteForecast(BaseModel):
    sessions_lost: list[LostSession] = Field(
        default=[], description="The established BGP sessions whose routes would be out of use."
    )
    routes_moved: int = Field(default=0, description="Prefixes that lose a next hop, and keep another.")
    routes_lost: int = Field(default=0, description="Prefixes that lose their last next hop.")
    routes_unreachable: int = Field(default=0, description="Those of them that no shorter route covers.")
    lost_routes: list[LostRoute] = Field(
        default=[], description=f"The first {MAX_LISTED} of them, the unreachable first."
    )
    routes_unknown: list[str] = Field(
        default=[], description="NCPs with routes or peers that could not be read. None is counted on."
    )

    def route_objections(self) -> Iterator[str]:
        if self.routes_unreachable:
            named = some([each.prefix for each in self.lost_routes if not each.falls_back_to][:3])
            more = " and others" if self.routes_unreachable > 3 else ""
            verb = "may" if self.routes_unknown else "would"
            yield f"{counted(self.routes_unreachable, 'route')} {verb} have no way left: {named}{more}"


async def foresee_routes(
    plan: Fabric, connect: Connect, in_service: Collection[str], leaving: Collection[str]
) -> RouteForecast:
    routers = [box for box in in_service if plan.next_hops(box) or plan.bgp(box)]
    if not any(box in leaving for box in routers):
        return RouteForecast()
    chips = await read_chips(connect, routers, ())
    peering = await ask(connect, chips.found, partial(read_peering, plan))
    return await asyncio.to_thread(_forecast, plan, routers, leaving, chips.found, peering.found)


def _forecast(
    plan: Fabric,
    routers: Collection[str],
    leaving: Collection[str],
    chips: Mapping[str, ChipDump],
    peering: Mapping[str, Peering],
) -> RouteForecast:
    going: defaultdict[str, set[Network]] = defaultdict(set)
    staying: defaultdict[str, dict[Network, bool]] = defaultdict(dict)
    """Whether each forwards, or only discards."""
    for box in routers:
        for offer, networks in _working(plan, box, chips.get(box), peering.get(box)):
            if box in leaving:
                going[offer.tenant].update(networks if offer.port else ())
            elif box in peering:
                kept = staying[offer.tenant]
                kept |= {network: bool(offer.port) or kept.get(network, False) for network in networks}
    moved, lost = 0, []
    for tenant, prefixes in going.items():
        visible: dict[Network, bool] = {}
        for table in (*plan.sharing.uses.get(tenant, ()), tenant):
            visible |= staying[table]
        left = PrefixMap(visible.items())
        for network in prefixes:
            match = left.longest(network)
            if match == network and visible[network]:
                moved += 1
            else:
                lost.append((match if match and visible[match] else (), tenant, network))
    sessions = [
        LostSession(port=f"{box}:{each.port}", peer=each.peer, asn=each.asn, accepted=each.accepted)
        for box, own in peering.items()
        for each in own.sessions
        if box in leaving and each.state == "established"
    ]
    return RouteForecast(
        sessions_lost=sessions,
        routes_moved=moved,
        routes_lost=len(lost),
        routes_unreachable=sum(not match for match, _, _ in lost),
        lost_routes=[
            LostRoute(
                tenant=tenant or None,
                prefix=network_text(network),
                falls_back_to=network_text(match) if match else None,
            )
            for match, tenant, network in islice(sorted(lost), MAX_LISTED)
        ],
        routes_unknown=[box for box in routers if box not in peering],
    )


def _working(
    plan: Fabric, box: str, chip: ChipDump | None, peering: Peering | None
) -> Iterator[tuple[Offer, list[Network]]]:
    """Where the box cannot be read, its next hops may be alive."""
    heard = {(host.port, host.address) for host in chip.hosts} if chip else None
    planned = ((offer, [network]) for offer, network in planned_offers(plan, box))
    for offer, networks in (*planned, *(peering.learned if peering else ())):
        alive = heard is None or offer.port is None or (offer.port.name, offer.via) in heard
        if alive and offer.origin is not RouteOrigin.SUBNET:
            yield offer, networks
