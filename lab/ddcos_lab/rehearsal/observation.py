"""Reads a twin's chips at one moment, and has the controller's own `verify` judge them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from ddcos import readback
from ddcos.base.masks import members
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos.sdk.tables import LinkSet
from ddcos.views.bgp import LearnedPaths, SeenSession
from ddcos.views.graph import Graph
from ddcos.views.readback import SHARED_TABLES, ChipDump, Host, SeenLink
from ddcos.views.reading import Answers
from ddcos.views.state import UP, BoxState, PortReading
from ddcos_agent.box_agent import BoxAgent
from ddcos_controller.assurance.bandwidth import NcpPair
from ddcos_controller.assurance.forecast import forecast
from ddcos_controller.assurance.verify import Verdict, judge
from ddcos_controller.assurance.verify.offers import Peering, learned_offer
from ddcos_controller.telemetry.view import link_of
from ddcos_lab.rehearsal.twin import Twin
from ddcos_lab.sim.snapshot import Snapshot, read_snapshot


@dataclass(frozen=True, slots=True)
class Observation:
    plan: Fabric
    chips: dict[str, ChipDump]
    verdict: Verdict
    snapshot: Snapshot
    links_in_service: int
    spoilt_links: frozenset[Endpoint]
    """In service although they have errors."""
    worst_pair: NcpPair | None
    serving: frozenset[str]
    """The largest set of NCPs that one of them reaches. The others' hosts are cut off."""
    sessions: frozenset[str]
    """Those that are established, on NCPs that are serving."""

    @property
    def working_ports(self) -> set[str]:
        boxes = self.snapshot.boxes
        return {port.endpoint for port in self.snapshot.ports if boxes[port.box].name in self.serving}


async def observe(twin: Twin) -> Observation:
    plan, shared = twin.plan, _SharedTables()
    chips = {name: await _dump(twin, name, shared) for name in plan.boxes if name in twin.running}
    ncps = {name: twin.running[name] for name in chips if plan.boxes[name].role is Role.NCP}
    peering = {name: _peering(plan, name, agent) for name, agent in ncps.items()}
    missing = {name: "it is dead" for name in plan.boxes if name not in chips}
    states = {name: _ports(agent) for name, agent in ncps.items()}
    verdict = judge(plan, Answers(chips, missing), states, Answers(peering, {}), {})

    graph = Graph.from_chips(plan, chips)
    undrained = {plan.boxes[name].switch_id: name for name in ncps if name not in plan.drained_boxes}
    reaches = (
        {name, *(undrained[each] for each in graph.derived[name] if each in undrained)}
        for name in undrained.values()
        if graph.far[name] or len(plan.topology.ncps) == 1
    )
    serving = frozenset(max(reaches, key=len, default=()))
    links = (chip.links[n] for chip in twin.rack.chips.values() for n in members(chip.in_service))
    spoilt = [(end.name, end.far.name) for end in links if end.far and end.worst_ber]
    return Observation(
        plan,
        chips,
        verdict,
        read_snapshot(twin.rack),
        twin.rack.links_in_service(),
        frozenset(link_of(*map(Endpoint.parse, pair)).lower for pair in spoilt),
        forecast(graph, not twin.learning).worst,
        serving,
        frozenset(
            f"{each.peer} on {name}:{each.port}"
            for name in serving
            for each in peering[name].sessions
            if each.state == "established"
        ),
    )


class _SharedTables:
    """`verify` judges each table once, by its identity."""

    def __init__(self) -> None:
        self._known: defaultdict[object, list[Any]] = defaultdict(list)

    def one(self, kind: object, table: dict[Any, Any]) -> Any:
        known = self._known[kind, len(table)]
        if table not in known:
            known.append(table)
        return known[known.index(table)]


async def _dump(twin: Twin, name: str, shared: _SharedTables) -> ChipDump:
    agent, ids = twin.running[name], twin.fabric.ids
    dump = ChipDump(await twin.hardware[name].read_back(), learns=twin.learning)
    local = {each.vrf for each in dump.tables.router_interfaces.values()}
    for vrf, pages in readback.by_tenant(dump.tables.fib).items():
        if vrf in local:
            dump.routing[vrf] = shared.one(("tenant", vrf), pages)
    for table in SHARED_TABLES:
        setattr(dump.tables, table, shared.one(table, dump.tables[table]))
    for view in agent.links():
        link = SeenLink(agent.layout.name(view.link), str(view.state), view.reason, view.carrier)
        if view.seen:
            link.peer_switch_id = view.seen.switch_id
            link.peer_port = ids.port_name(view.seen.switch_id, view.seen.link)
        dump.links[view.link] = link
    sprays: defaultdict[LinkSet, list[str]] = defaultdict(list)
    for destination, links in agent.reachability().items():
        sprays[links].append(ids.box_name(destination))
    dump.meant_sprays = {links: tuple(names) for links, names in sprays.items()}
    dump.hosts = {Host(host.port, host.address, host.mac) for host in agent.first.hosts()}
    return dump


def _ports(agent: BoxAgent) -> BoxState:
    names = agent.config.ports if agent.config else ()
    return BoxState(
        ports={n: PortReading(oper_status=UP if agent.first.port_up(n) else "down") for n in names}
    )


def _peering(plan: Fabric, box: str, agent: BoxAgent) -> Peering:
    ports, core = plan.host_ports(box), agent.first
    return Peering(
        [SeenSession(each.port, each.peer, each.asn, each.state.value) for each in core.bgp_sessions()],
        [
            learned_offer(ports[each.port], LearnedPaths(each.port, each.peer, *each.rank, each.prefixes))
            for each in core.bgp_learned()
        ],
    )
