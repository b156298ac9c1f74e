"""`trace`: follows one packet through the chips' tables as read back. It sends nothing."""

from collections.abc import Generator, Iterator, Mapping
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.base.wording import counted, routing_table
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.packets.ip import version_of
from ddcos.platform.ids import Role
from ddcos.sdk.fib import locate_prefix
from ddcos.sdk.forwarding import Forwarding, Match, Way
from ddcos.sdk.tables import (
    Discard,
    HostPort,
    Neighbor,
    RouterInterface,
    SystemPort,
    ToInterface,
    TrafficClass,
)
from ddcos.views.graph import Graph, sprays_in_use
from ddcos.views.narrowing import RouteFilter
from ddcos.views.readback import NO_FIB, ChipDump, read_chips
from ddcos.views.reading import Connect, ask, read_states
from ddcos.views.routes import KnownPaths, read_paths
from ddcos.views.state import ALARMS, EGRESS_VOQS, PORTS, BoxState, PortReading, VoqReading

MAX_LINKS_CROSSED = 4


class Step(BaseModel):
    stage: str = Field(
        description="ingress, class, route, neighbor, system-port, voq, links, encap, egress or destination."
    )
    box: str
    ok: bool
    known: bool = Field(description="False where a box could not be read: the packet may pass or not.")
    text: str


class Trace(BaseModel):
    ok: bool
    verdict: Literal["delivered", "handed-on", "stops", "unknown"] = Field(
        description="`handed-on`: to a route's next hop, for an address outside the fabric."
    )
    ends_at: list[str] = Field(description="The ports by which the packet leaves the fabric.")
    source: str
    address: str
    dscp: int
    steps: list[Step] = Field(description="With ECMP, those from `route` on are repeated for each way.")
    stops_at: Step | None
    pairs: list["Trace"] = Field(
        default=[],
        description="If several pairs of ports were named, each one's. The rest is then the worst's.",
    )


class _Stop(Exception):
    def __init__(self, stage: str, box: str, text: str, known: bool = True) -> None:
        self.step = Step(stage=stage, box=box, ok=False, known=known, text=text)


def _passed(stage: str, box: str, text: str) -> Step:
    return Step(stage=stage, box=box, ok=True, known=True, text=text)


def _label(port: PlannedPort) -> str:
    return f"{port.endpoint} ({port.host})" if port.host else str(port.endpoint)


def _unused(known: KnownPaths, vrf: str, address: str, match: Match | None) -> str:
    """The longest prefix that would have taken the packet, if one of its paths could be used."""
    for prefix in RouteFilter.of(address).prefixes:
        key, bit = locate_prefix(vrf, prefix)
        if match and key == match.key:
            break
        if paths := known.get(key, {}).get(bit):
            why = "the chip does not hold it" if paths[0].active else paths[0].reason
            return f"; {prefix} is not used, since {why}"
    return ""


async def trace(
    plan: Fabric,
    connect: Connect,
    source: PlannedPort,
    address: str,
    dscp: int | None,
    meant: PlannedPort | None = None,
) -> Trace:
    """`meant` is the port where the packet must arrive, if it has one."""
    if dscp is None:
        dscp = next((each.dscp[0] for each in plan.qos.classes if each.lossless and each.dscp), 0)
    first = await read_chips(connect, [source.box])
    ends = {source.box}
    known: KnownPaths = {}
    if (chip := first.found.get(source.box)) and (
        interface := chip.tables.router_interfaces.get(source.name)
    ):
        around = RouteFilter.of(address).prefixes
        said = await ask(connect, [source.box], lambda _, client: read_paths(client, around))
        known = said.found.get(source.box, {})
        forwarding = Forwarding(chip.tables)
        match = forwarding.match(interface.vrf, address)
        hops = forwarding.ways(match.target, address) if match else []
        ends |= {plan.ids.box_name(hop.owner) for hop in hops if hop.owner is not None} & plan.boxes.keys()
    pods = {plan.boxes[name].slot.group for name in ends}
    between = [
        name
        for name, box in plan.boxes.items()
        if (box.role is Role.NCF and box.slot.group in pods) or (box.role is Role.SPINE and len(pods) > 1)
    ]
    others = await read_chips(connect, [*(ends - {source.box}), *between] if len(ends) > 1 else [])
    states = await read_states(connect, ends & {*first.found, *others.found}, *PORTS, *ALARMS, *EGRESS_VOQS)
    walk = _Walk(
        plan, first.found | others.found, states.found, first.missing | others.missing | states.missing, meant
    )
    steps = list(walk.from_port(source, address, dscp, known))
    stop = min((step for step in steps if not step.ok), key=lambda step: not step.known, default=None)
    arrived: Literal["handed-on", "delivered"] = "handed-on" if walk.handed_on else "delivered"
    return Trace(
        ok=not stop,
        verdict=arrived if stop is None else "stops" if stop.known else "unknown",
        ends_at=walk.ends_at,
        source=str(source.endpoint),
        address=address,
        dscp=dscp,
        steps=steps,
        stops_at=stop,
    )


class _Walk:
    def __init__(
        self,
        plan: Fabric,
        chips: Mapping[str, ChipDump],
        states: Mapping[str, BoxState],
        missing: Mapping[str, str],
        meant: PlannedPort | None,
    ) -> None:
        self.ends_at: list[str] = []
        self.handed_on = False
        self._meant = meant
        self._plan = plan
        self._chips = chips
        self._states = states
        self._missing = missing
        self._graph = Graph.from_chips(plan, chips)
        self._sprays = sprays_in_use(self._graph, chips)

    def from_port(self, source: PlannedPort, address: str, dscp: int, known: KnownPaths) -> Iterator[Step]:
        """`known` is what the source's agent says of the routes. It explains, and decides nothing."""
        box = source.box
        try:
            tables = self._ncp("ingress", box).tables
            port = self._working("ingress", box, tables.ports.get(source.name), source.name)
            interface = self._interface("ingress", box, port)
            self._sender(source, interface, address)
            vrf, table = interface.vrf, routing_table(interface.vrf)
            yield _passed(
                "ingress", box, f"{port.name} is up at {port.speed_gbps}G, MTU {port.mtu}, in {table}"
            )
            classes = tables.qos[0].classes if tables.qos else ()
            queue = next(
                (c for c in classes if dscp in c.dscp), next((c for c in classes if c.index == 0), None)
            )
            kind = (
                f"{queue.index} ({queue.name}), {'lossless' if queue.lossless else 'lossy'}"
                if queue
                else "0, lossy"
            )
            yield _passed("class", box, f"DSCP {dscp} is class {kind}")
            forwarding = Forwarding(tables)
            match = forwarding.match(vrf, address)
            unused = _unused(known, vrf, address, match)
            if match is None:
                raise _Stop("route", box, f"{table} has no route to {address}{self._elsewhere(vrf)}{unused}")
            hops = forwarding.ways(match.target, address)
            if not hops:
                raise _Stop("route", box, f"{address} matches {match.prefix}, {self._dropped(match)}{unused}")
        except _Stop as stop:
            yield stop.step
            return
        said = {
            (each.system_port, each.next_hop): each for each in known.get(match.key, {}).get(match.bit, ())
        }
        for number, hop in enumerate(hops, 1):
            way = f"via {hop.via}" if hop.via else "connected"
            way += f", in {routing_table(hop.vrf)}" if hop.vrf != vrf else ""
            if hop.via and (path := said.get((hop.system_port, hop.via))):
                way += f" ({path.protocol}: {path.reason})"
            share = f" (ECMP way {number} of {len(hops)})" if len(hops) > 1 else ""
            yield _passed("route", box, f"{address} matches {match.prefix}, {way}{share}{unused}")
            try:
                yield from self._to_port(box, match, hop, hop.via or address, queue)
            except _Stop as stop:
                yield stop.step

    def _dropped(self, match: Match) -> str:
        if not isinstance(match.target, Discard):
            return "whose next hops are not in the chip"
        return f"a discard route{self._elsewhere(match.key.vrf) or ', which drops it on purpose'}"

    def _sender(self, source: PlannedPort, interface: RouterInterface, address: str) -> None:
        """A packet needs a host to send it, and the chip drops one whose source is not the port's."""
        box, version = source.box, version_of(address)
        addresses = source.ipv4 if version == 4 else source.ipv6
        if addresses is None:
            raise _Stop("ingress", box, f"{source.name} has no IPv{version} address to send from")
        chip = self._chips[box]
        heard = [each.address for each in chip.hosts if each.port == source.name]
        if version not in map(version_of, heard):
            raise _Stop(
                "ingress",
                box,
                f"{source.name} is up, but its host has not answered at {addresses.host}",
                known=False,
            )
        port = chip.tables.ports[source.name]
        forwarding = Forwarding(chip.tables)
        back = forwarding.match(interface.vrf, addresses.host)
        ways = forwarding.ways(back.target, addresses.host) if back else []
        loose = not interface.strict_source and back and not isinstance(back.target, ToInterface)
        if not any(loose or way.system_port == port.system_port for way in ways):
            raise _Stop(
                "ingress", box, f"the source {addresses.host} is dropped: no route leads back to {port.name}"
            )

    def _elsewhere(self, vrf: str) -> str:
        """Why the destination cannot be reached from a routing table, if it is in another."""
        port = self._meant
        if port is None or self._plan.sharing.joins(vrf, port.tenant):
            return ""
        return f": {port.endpoint} is in {routing_table(port.tenant)}, and tenants are isolated"

    def _arrive(self, box: str, out: HostPort, match: Match, hop: Way) -> None:
        end, meant = f"{box}:{out.name}", self._meant
        self.ends_at.append(end)
        if meant and end != str(meant.endpoint):
            reached = self._plan.host_ports(box).get(out.name)
            raise _Stop(
                "destination",
                box,
                f"{match.prefix} takes it out of {_label(reached) if reached else end}, "
                f"not to {_label(meant)}{self._elsewhere(match.key.vrf)}",
            )
        self.handed_on |= meant is None and hop.via is not None

    def _chip(self, stage: str, box: str) -> ChipDump:
        if box in self._missing or box not in self._chips:
            why = self._missing.get(box, "it is not in the intent")
            raise _Stop(stage, box, f"it cannot be read: {why}", known=False)
        return self._chips[box]

    def _ncp(self, stage: str, box: str) -> ChipDump:
        chip = self._chip(stage, box)
        if not chip.has_fib:
            raise _Stop(stage, box, NO_FIB, known=False)
        return chip

    def _interface(self, stage: str, box: str, port: HostPort) -> RouterInterface:
        if interface := self._chips[box].tables.router_interfaces.get(port.name):
            return interface
        raise _Stop(stage, box, f"the chip has no router interface for {port.name}")

    def _working(self, stage: str, box: str, port: HostPort | None, name: str) -> HostPort:
        if port is None:
            raise _Stop(stage, box, f"the chip has no entry for {name}")
        if self._states[box].ports.get(port.name, PortReading()).oper_status != "up":
            raise _Stop(stage, box, f"{port.name} {'has no carrier' if port.enabled else 'is disabled'}")
        return port

    def _to_port(
        self, box: str, match: Match, hop: Way, address: str, queue: TrafficClass | None
    ) -> Iterator[Step]:
        neighbor, port = hop.neighbor, hop.port
        if neighbor is None and hop.owner is not None and self._is_gateway(hop.owner, hop.vrf, address):
            far = self._plan.ids.box_name(hop.owner)
            yield from self._cells(box, far, hop.owner)
            yield _passed("destination", far, f"{address} is this NCP's own address, and goes to its agent")
            return
        if neighbor is None:
            raise _Stop(
                "neighbor", box, f"{address} is not resolved: its host has not answered, or its port is down"
            )
        yield _passed("neighbor", box, f"{address} is {neighbor.mac}, encap index {neighbor.encap_index}")
        if port is None or hop.owner is None:
            raise _Stop("system-port", box, f"the chip has no system port {hop.system_port}")
        far = self._plan.ids.box_name(hop.owner)
        if port.vrf != hop.vrf:
            raise _Stop("system-port", box, f"{port.id} ({far}:{port.name}) is in another tenant")
        yield _passed(
            "system-port", box, f"{port.id} is {far}:{port.name}, {port.speed_gbps}G, MTU {port.mtu}"
        )
        index = queue.voq if queue else 0
        if index >= port.voqs:
            raise _Stop("voq", box, f"the class needs VOQ {index}, but system port {port.id} has {port.voqs}")
        held = self._states[box].egress_voqs.get((far, port.name), VoqReading())
        counts = f"{held.depth_bytes:,} B queued, {held.ecn_marks:,} ECN marks, {held.drops:,} drops"
        yield _passed("voq", box, f"VOQ {index} of {port.voqs}; the port's VOQs have {counts}")
        yield from self._cells(box, far, hop.owner)
        out = yield from self._egress(far, hop.owner, port, neighbor, lossless=bool(queue and queue.lossless))
        self._arrive(far, out, match, hop)

    def _is_gateway(self, owner: int, vrf: str, address: str) -> bool:
        box = self._plan.ids.box_name(owner)
        if self._meant:
            return False
        ports = self._ncp("neighbor", box).tables.router_interfaces.values()
        return any(
            port.vrf == vrf and each.partition("/")[0] == address for port in ports for each in port.addresses
        )

    def _cells(self, source: str, destination: str, switch_id: int) -> Iterator[Step]:
        if source == destination:
            yield _passed("links", source, "the port is on this NCP, so no cell crosses the fabric")
            return
        holders, graph = [source], self._graph
        for _ in range(MAX_LINKS_CROSSED):
            used = {chip: self._spray(chip, destination, switch_id) for chip in holders}
            reached = {far for links in used.values() for far in links}
            count = sum(links.bit_count() for each in used.values() for links in each.values())
            first = graph.box(holders[0])
            which = f" ({first.layout.text(sum(used[holders[0]].values()))})" if len(holders) == 1 else ""
            derived = ", as derived from link peers" if self._chips[first.name].learns else ""
            text = f"sprayed over {counted(count, 'link')}{which} to {graph.text(reached)}{derived}"
            yield _passed("links", graph.text(holders), text)
            if not (holders := [chip for chip in graph.far if chip in reached and chip != destination]):
                return
        problem = f"cells are still in the fabric after {MAX_LINKS_CROSSED} links: a loop"
        raise _Stop("links", graph.text(holders), problem)

    def _spray(self, chip: str, destination: str, switch_id: int) -> dict[str, int]:
        box, number = self._plan.topology.chips[chip][1:3]
        if number - 1 not in self._chip("links", box.name).tables.identity and box.platform.chips > 1:
            raise _Stop("links", chip, "it cannot be read: its agent has lost it", known=False)
        listed, names = self._sprays[chip].get(switch_id, 0), box.layout.text
        used = {far: links & listed for far, links in self._graph.neighbors[chip].items() if links & listed}
        if not used:
            why = (
                f"{names(listed)} to {destination}: out of service"
                if listed
                else f"no link leads to {destination}"
            )
            raise _Stop("links", chip, f"{why}; see 'ddcos show links'")
        for far, links in used.items():
            if far != destination and self._graph.box(far).role is Role.NCP:
                raise _Stop("links", chip, f"cells for {destination} are sent over {names(links)} to {far}")
        return used

    def _egress(
        self, box: str, switch_id: int, port: SystemPort, sent: Neighbor, lossless: bool
    ) -> Generator[Step, None, HostPort]:
        tables = self._ncp("encap", box).tables
        own = (each for key, block in tables.neighbors.items() if key.owner == switch_id for each in block)
        found = {each.encap_index: each for each in own}.get(sent.encap_index)
        if found is None or (found.system_port, found.mac) != (port.id, sent.mac):
            held = f"is {found.mac} on system port {found.system_port}" if found else "is not in the chip"
            raise _Stop("encap", box, f"encap index {sent.encap_index} {held}")
        yield _passed("encap", box, f"encap index {sent.encap_index} gives {found.mac}")
        entry = next((each for each in tables.ports.values() if each.system_port == port.id), None)
        out = self._working("egress", box, entry, f"system port {port.id}")
        if self._interface("egress", box, out).vrf != port.vrf:
            raise _Stop("egress", box, f"{out.name} is in another tenant")
        if lossless and (storm := self._states[box].alarms.get(("pfc-storm", f"{box}:{out.name}"))):
            raise _Stop("egress", box, storm.text)
        yield _passed("egress", box, f"{out.name} is up at {out.speed_gbps}G")
        return out
