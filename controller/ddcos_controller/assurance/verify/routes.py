"""Judges each NCP's FIB: works out from all offers where every prefix should lead, and compares."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from ddcos.base.wording import routing_table, some
from ddcos.fabric.plan.planner import Fabric
from ddcos.sdk.tables import Table, Tables, Target
from ddcos.views.graph import Sprays
from ddcos.views.readback import ChipDump
from ddcos_controller.assurance.verify import expected
from ddcos_controller.assurance.verify.findings import Difference, Fault, first_few
from ddcos_controller.assurance.verify.lookup import (
    Exit,
    Network,
    PrefixMap,
    exits,
    fib_entries,
    network_of,
    network_text,
)
from ddcos_controller.assurance.verify.offers import Configured, Offer, Peering, RouteOrigin, planned_offers

_Exits = frozenset[Exit]
"""Empty for a discard."""
_DISCARD: _Exits = frozenset()


class _Outlook(NamedTuple):
    """What one NCP can know of the others."""

    unreached: frozenset[str]
    """Their next hops are dead to it. Their subnets may rightly be old or gone, since those come in-band."""
    unknown: frozenset[str]
    """It reaches them, but what they offer was not read."""


class RouteCheck:
    def __init__(
        self,
        plan: Fabric,
        chips: Mapping[str, ChipDump],
        reach: Sprays,
        peering: Mapping[str, Peering],
        unplanned: Configured,
    ) -> None:
        self._plan = plan
        self._chips = chips
        self._reach = reach
        self._peering = peering
        self._ncps = {box.switch_id: box.name for box in plan.topology.ncps}
        self._ends = {port.system_port: port for port in plan.all_host_ports()}
        self._heard = {(box, each.port, each.address) for box, chip in chips.items() for each in chip.hosts}
        self._by_tenant: defaultdict[str, dict[Network, tuple[int, ...]]] = defaultdict(dict)
        """With positions in `_offers`, which compare faster than offers do."""
        numbers: dict[Offer, int] = {}
        for box in self._ncps.values():
            configured = (*planned_offers(plan, box), *unplanned.get(box, ()))
            learned = peering[box].learned if box in peering else ()
            for offer, networks in (*((offer, [network]) for offer, network in configured), *learned):
                number, known = numbers.setdefault(offer, len(numbers)), self._by_tenant[offer.tenant]
                for network in networks:
                    known[network] = (*known.get(network, ()), number)
        self._offers = list(numbers)

    def faults(self) -> Iterator[Fault]:
        unread = {
            box for box in self._ncps.values() if box not in self._peering or self._peering[box].relearning
        }
        judged: dict[Hashable, list[Difference]] = {}
        for own, box in self._ncps.items():
            chip = self._chips.get(box)
            if chip is None or not chip.has_fib:
                continue
            yield from self._imports(box)
            reach, tables = self._reach[box], chip.tables
            unreached = frozenset(name for ncp, name in self._ncps.items() if ncp != own and ncp not in reach)
            outlook = _Outlook(unreached, frozenset(unread - unreached))
            for tenant in sorted({port.tenant for port in self._plan.host_ports(box).values()}):
                # Equal tables are one object, so each is judged once.
                parts = chip.routing.get(tenant), tables.next_hops, tables.next_hop_groups
                case = tenant, outlook, *(id(part) if part else 0 for part in parts)
                if case not in judged:
                    held = PrefixMap(fib_entries(chip.routing.get(tenant, {})))
                    found = first_few(self._differences(tenant, held, tables, outlook))
                    judged[case] = found or first_few(self._lookups(tenant, held, tables, outlook))
                yield from (Fault(box, Table.FIB, *difference) for difference in judged[case])

    def _imports(self, box: str) -> Iterator[Fault]:
        bgp = self._plan.bgp(box)
        if bgp is None or box not in self._peering:
            return
        for session in bgp.sessions:
            protected = _prefix_set(bgp.protected + session.protected)
            listed, peer = _prefix_set(session.imports), (session.port, session.address)
            wrong = (
                (_entry(session.tenant, network), f"is imported from {session.address}, against the intent")
                for offer, networks in self._peering[box].learned
                if offer.port and (offer.port.name, offer.via) == peer
                for network in networks
                if protected.longest(network) or not listed.longest(network)
            )
            yield from (Fault(box, Table.FIB, *difference) for difference in first_few(wrong))

    def _visible(self, tenant: str) -> dict[Network, tuple[int, ...]]:
        """A table has its partners' offers too, but for the discards of those that only use it."""
        found = dict(self._by_tenant[tenant])
        for partner in sorted(self._plan.sharing.partners(tenant)):
            used = partner in self._plan.sharing.uses.get(tenant, ())
            for network, numbers in self._by_tenant[partner].items():
                if kept := numbers if used else tuple(n for n in numbers if self._offers[n].port):
                    found[network] = found.get(network, ()) + kept
        return found

    def _strangers(self, tenant: str) -> set[str]:
        """The tenants that share a partner with this one, and must not reach it."""
        partners = self._plan.sharing.partners
        return {far for near in partners(tenant) for far in partners(near)} - partners(tenant) - {tenant}

    def _differences(
        self, tenant: str, held: PrefixMap[Target], tables: Tables, outlook: _Outlook
    ) -> Iterator[Difference]:
        visible, offers, unsure = self._visible(tenant), self._offers, outlook.unreached | outlook.unknown
        subnets = PrefixMap(
            (network, None)
            for network, numbers in visible.items()
            if any(offers[number].origin is RouteOrigin.SUBNET for number in numbers)
        )
        strangers = self._strangers(tenant)
        fences = {network for each in strangers for network in self._by_tenant[each]}
        peered = (self._plan.bgp(box) for box in unsure)
        any_fence = any(each.tenant in strangers for bgp in peered if bgp for each in bgp.sessions)

        @cache
        def problem(numbers: tuple[int, ...], target: Target | None, fence: bool, inside: bool) -> str | None:
            offered = [offers[n] for n in numbers if not (inside and offers[n].origin is RouteOrigin.BGP)]
            try:
                actual = None if target is None else exits(tables, target)
            except KeyError:
                return "leads to a next hop or group that the chip lacks"
            return self._problem(tenant, offered, actual, fence, outlook)

        wrong = []
        for network in visible.keys() | held.entries.keys():
            case = visible.get(network, ()), held.entries.get(network), any_fence or network in fences
            # No learned route may take a subnet's hosts.
            if text := problem(*case, bool(subnets.longest(network))):
                wrong.append((network, text))
        return ((_entry(tenant, network), text) for network, text in sorted(wrong))

    def _problem(
        self, tenant: str, offered: list[Offer], actual: _Exits | None, fence: bool, outlook: _Outlook
    ) -> str | None:
        for way in sorted(actual or ()):
            if not self._plan.sharing.joins(tenant, way.tenant):
                return f"leads into another tenant, to {self._text([way])}"
        unsure = outlook.unreached | outlook.unknown
        sure = [each for each in offered if each.box not in unsure]
        wanted = self._choice(tenant, sure)
        if actual == wanted or (actual == _DISCARD and wanted is None and fence):
            return None
        if actual == _DISCARD and any(each.port is None for each in offered if each not in sure):
            return None
        excused = {
            way for way in actual or () if self._owner(way) in (outlook.unknown if way.via else unsure)
        }
        if actual and excused and actual - excused in (frozenset(), wanted):
            return None
        if actual is None:
            return f"is missing; it should {self._does(wanted or _DISCARD)}"
        does = self._does(actual).replace(" ", "s ", 1)
        return (
            f"should not be there; it {does}"
            if wanted is None
            else f"{does}, but should {self._does(wanted)}"
        )

    def _choice(self, tenant: str, offered: Iterable[Offer]) -> _Exits | None:
        tiers: defaultdict[tuple[object, ...], set[Exit]] = defaultdict(set)
        for each in offered:
            if self._usable(each):
                routed = each.origin is not RouteOrigin.SUBNET
                announced = each.origin is RouteOrigin.BGP and each.port is None
                rank = routed, announced, each.tenant != tenant, each.origin, each.rank
                tiers[rank].update(filter(None, [each.exit]))
        return frozenset(tiers[min(tiers)]) if tiers else None

    def _usable(self, offer: Offer) -> bool:
        return not (offer.port and offer.via) or (offer.box, offer.port.name, offer.via) in self._heard

    def _lookups(
        self, tenant: str, held: PrefixMap[Target], tables: Tables, outlook: _Outlook
    ) -> Iterator[Difference]:
        """Looks addresses up as the chip would, which shows routes that are right alone but not together."""
        unsure, joins = outlook.unreached | outlook.unknown, self._plan.sharing.joins
        ways = cache(lambda target: exits(tables, target))
        for port in self._ends.values():
            for each in (
                expected.addresses(port) if joins(tenant, port.tenant) and port.box not in unsure else ()
            ):
                match = held.longest(network_of(each.host))
                if match and any(way.system_port != port.system_port for way in ways(held.entries[match])):
                    yield (
                        _entry(tenant, match),
                        f"takes the traffic for {each.host}, the host on {port.endpoint}",
                    )
        for stranger in sorted(self._strangers(tenant)):
            for network, numbers in self._by_tenant[stranger].items():
                match = held.longest(network)
                if match is None or match == network:
                    continue
                routers = [
                    way for way in ways(held.entries[match]) if way.via and joins(way.tenant, stranger)
                ]
                offered = (self._offers[number] for number in numbers)
                if routers and any(each.port and each.box not in unsure for each in offered):
                    reaches = f"{network_text(network)} of {routing_table(stranger)}"
                    yield (
                        _entry(tenant, match),
                        f"reaches {reaches} by way of the router {self._text(routers)}",
                    )

    def _owner(self, way: Exit) -> str | None:
        return self._ncps.get(self._plan.ids.owner(way.system_port))

    def _does(self, ways: _Exits) -> str:
        return f"lead to {self._text(ways)}" if ways else "discard its packets"

    def _text(self, ways: Collection[Exit]) -> str:
        def one(way: Exit) -> str:
            port = self._ends.get(way.system_port)
            end = str(port.endpoint) if port else f"system port {way.system_port}"
            return f"{way.via} on {end}" if way.via else end

        return some([one(way) for way in sorted(ways)])


def _prefix_set(prefixes: Iterable[str]) -> PrefixMap[None]:
    return PrefixMap((network_of(prefix), None) for prefix in prefixes)


def _entry(tenant: str, network: Network) -> str:
    return network_text(network) + (f" in tenant {tenant}" if tenant else "")
