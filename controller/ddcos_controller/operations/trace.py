"""`trace`: follows one packet through the chips' tables as read back. It sends nothing."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel, Field

from ddcos.errors import BadInput
from ddcos.fabric.ids import Role
from ddcos.fabric.planner import Fabric
from ddcos.fabric.ports import PlannedPort
from ddcos.sdk.forwarding import Forwarding, NextHop
from ddcos.sdk.tables import HostPort, Neighbor, SystemPort, TrafficClass
from ddcos.wording import counted, ranges
from ddcos_controller.inventory import in_order
from ddcos_controller.operations.graph import Graph, link_names, sprays_in_use
from ddcos_controller.operations.readback import Chip, read_chips
from ddcos_controller.telemetry.reading import Connect, read_states
from ddcos_controller.telemetry.state import ALARMS, EGRESS_VOQS, PORTS, BoxState, Port, Voq

MAX_LINKS_CROSSED = 4


class Step(BaseModel):
    stage: str = Field(
        description="ingress, class, route, neighbor, system-port, voq, links, encap or egress."
    )
    box: str
    ok: bool
    text: str


class Trace(BaseModel):
    ok: bool
    source: str
    address: str
    dscp: int
    steps: list[Step] = Field(description="With ECMP, those from `route` on are repeated for each way.")
    stops_at: Step | None


class _Stop(Exception):
    def __init__(self, stage: str, box: str, text: str) -> None:
        self.step = Step(stage=stage, box=box, ok=False, text=text)


def _passed(stage: str, box: str, text: str) -> Step:
    return Step(stage=stage, box=box, ok=True, text=text)


def address_of(port: PlannedPort, source: PlannedPort, ipv6: bool) -> str:
    """The address of the host on a port, in a family that the source has too if there is one."""
    addresses = port.ipv6 if ipv6 else (source.ipv4 and port.ipv4) or port.ipv6 or port.ipv4
    if addresses is None:
        raise BadInput(f"{port.endpoint} has no {'IPv6 ' if ipv6 else ''}address; give it one in the intent")
    return addresses.host


async def trace(plan: Fabric, connect: Connect, source: PlannedPort, address: str, dscp: int | None) -> Trace:
    if dscp is None:
        dscp = next((each.dscp[0] for each in plan.qos.classes if each.lossless and each.dscp), 0)
    first = await read_chips(connect, [source.box])
    ends = {source.box}
    if (chip := first.found.get(source.box)) and (port := chip.tables.ports.get(source.name)):
        hops = Forwarding(chip.tables).lookup(port.vrf, address)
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
        plan, first.found | others.found, states.found, first.missing | others.missing | states.missing
    )
    steps = list(walk.from_port(source, address, dscp))
    stop = next((step for step in steps if not step.ok), None)
    return Trace(
        ok=not stop, source=str(source.endpoint), address=address, dscp=dscp, steps=steps, stops_at=stop
    )


class _Walk:
    def __init__(
        self,
        plan: Fabric,
        chips: Mapping[str, Chip],
        states: Mapping[str, BoxState],
        missing: Mapping[str, str],
    ) -> None:
        self._plan = plan
        self._chips = chips
        self._states = states
        self._missing = missing
        self._graph = Graph.from_chips(plan, chips)
        self._sprays = sprays_in_use(self._graph, chips)

    def from_port(self, source: PlannedPort, address: str, dscp: int) -> Iterator[Step]:
        box = source.box
        try:
            tables = self._chip("ingress", box).tables
            port = self._working("ingress", box, tables.ports.get(source.name), source.name)
            table = f"tenant {port.vrf}" if port.vrf else "the default table"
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
            hops = Forwarding(tables).lookup(port.vrf, address)
            if not hops:
                raise _Stop(
                    "route", box, f"{table} has no route to {address}{self._tenant_of(address, port.vrf)}"
                )
        except _Stop as stop:
            yield stop.step
            return
        for number, hop in enumerate(hops, 1):
            way = f"via {hop.route.via}" if hop.route.via else "connected"
            share = f" (ECMP way {number} of {len(hops)})" if len(hops) > 1 else ""
            yield _passed("route", box, f"{address} matches {hop.route.prefix}, {way}{share}")
            try:
                yield from self._to_port(box, hop, hop.route.via or address, queue)
            except _Stop as stop:
                yield stop.step

    def _tenant_of(self, address: str, vrf: str) -> str:
        for port in self._plan.all_host_ports():
            if port.tenant != vrf and any(each and each.host == address for each in (port.ipv4, port.ipv6)):
                where = f"tenant {port.tenant}" if port.tenant else "the default table"
                return f": {port.endpoint} is in {where}, and tenants are isolated"
        return ""

    def _chip(self, stage: str, box: str) -> Chip:
        if box in self._missing or box not in self._chips:
            raise _Stop(stage, box, f"it cannot be read: {self._missing.get(box, 'it is not in the intent')}")
        return self._chips[box]

    def _working(self, stage: str, box: str, port: HostPort | None, name: str) -> HostPort:
        if port is None:
            raise _Stop(stage, box, f"the chip has no entry for {name}")
        if self._states[box].ports.get(port.name, Port()).oper_status != "up":
            raise _Stop(stage, box, f"{port.name} {'has no carrier' if port.enabled else 'is disabled'}")
        return port

    def _to_port(self, box: str, hop: NextHop, address: str, queue: TrafficClass | None) -> Iterator[Step]:
        route, neighbor, port = hop.route, hop.neighbor, hop.port
        if neighbor is None:
            raise _Stop(
                "neighbor", box, f"{address} is not resolved: its host has not answered, or its port is down"
            )
        yield _passed("neighbor", box, f"{address} is {neighbor.mac}, encap index {neighbor.encap_index}")
        if port is None or hop.owner is None:
            raise _Stop("system-port", box, f"the chip has no system port {route.system_port}")
        far = self._plan.ids.box_name(hop.owner)
        if port.vrf != route.vrf:
            raise _Stop("system-port", box, f"{port.id} ({far}:{port.name}) is in another tenant")
        yield _passed(
            "system-port", box, f"{port.id} is {far}:{port.name}, {port.speed_gbps}G, MTU {port.mtu}"
        )
        index = queue.voq if queue else 0
        if index >= port.voqs:
            raise _Stop("voq", box, f"the class needs VOQ {index}, but system port {port.id} has {port.voqs}")
        held = self._states[box].egress_voqs.get((far, port.name), Voq())
        counts = f"{held.depth_bytes:,} B queued, {held.ecn_marks:,} ECN marks, {held.drops:,} drops"
        yield _passed("voq", box, f"VOQ {index} of {port.voqs}; the port's VOQs have {counts}")
        yield from self._cells(box, far, hop.owner)
        yield from self._egress(far, hop.owner, port, neighbor, lossless=bool(queue and queue.lossless))

    def _cells(self, source: str, destination: str, switch_id: int) -> Iterator[Step]:
        if source == destination:
            yield _passed("links", source, "the port is on this NCP, so no cell crosses the fabric")
            return
        holders = [source]
        for _ in range(MAX_LINKS_CROSSED):
            used = {box: self._spray(box, destination, switch_id) for box in holders}
            reached = in_order({far for links in used.values() for far in links})
            count = sum(links.bit_count() for each in used.values() for links in each.values())
            which = f" ({link_names(sum(used[holders[0]].values()))})" if len(holders) == 1 else ""
            derived = ", as derived from link peers" if self._chips[holders[0]].learns else ""
            yield _passed(
                "links",
                ranges(holders),
                f"sprayed over {counted(count, 'link')}{which} to {ranges(reached)}{derived}",
            )
            if not (holders := [box for box in reached if box != destination]):
                return
        raise _Stop(
            "links", ranges(holders), f"cells are still in the fabric after {MAX_LINKS_CROSSED} links: a loop"
        )

    def _spray(self, box: str, destination: str, switch_id: int) -> dict[str, int]:
        self._chip("links", box)
        listed = self._sprays[box].get(switch_id, 0)
        used = {far: links & listed for far, links in self._graph.neighbors[box].items() if links & listed}
        if not used:
            why = (
                f"{link_names(listed)} to {destination}: out of service"
                if listed
                else f"no link leads to {destination}"
            )
            raise _Stop("links", box, f"{why}; see 'ddcos show links'")
        for far, links in used.items():
            if far != destination and self._plan.boxes[far].role is Role.NCP:
                raise _Stop(
                    "links", box, f"cells for {destination} are sent over {link_names(links)} to {far}"
                )
        return used

    def _egress(
        self, box: str, switch_id: int, port: SystemPort, sent: Neighbor, lossless: bool
    ) -> Iterator[Step]:
        tables = self._chip("encap", box).tables
        own = (each for key, block in tables.neighbors.items() if key.owner == switch_id for each in block)
        found = {each.encap_index: each for each in own}.get(sent.encap_index)
        if found is None or (found.system_port, found.mac) != (port.id, sent.mac):
            held = f"is {found.mac} on system port {found.system_port}" if found else "is not in the chip"
            raise _Stop("encap", box, f"encap index {sent.encap_index} {held}")
        yield _passed("encap", box, f"encap index {sent.encap_index} gives {found.mac}")
        entry = next((each for each in tables.ports.values() if each.system_port == port.id), None)
        out = self._working("egress", box, entry, f"system port {port.id}")
        if out.vrf != port.vrf:
            raise _Stop("egress", box, f"{out.name} is in another tenant")
        if lossless and (storm := self._states[box].alarms.get(("pfc-storm", f"{box}:{out.name}"))):
            raise _Stop("egress", box, storm.text)
        yield _passed("egress", box, f"{out.name} is up at {out.speed_gbps}G")
