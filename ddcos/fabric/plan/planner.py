"""The planned fabric: a pure function of the intent, which refuses what cannot be built."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ddcos.documents.problems import KeyPath, Malformed, Unbuildable, at
from ddcos.fabric.intent.model import HostsIntent, Intent, PortIntent, TenantIntent
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.addressing import check_addresses
from ddcos.fabric.plan.bgp import BoxBgp, plan_sessions
from ddcos.fabric.plan.box_plan import BoxPlan, HostSidePlan
from ddcos.fabric.plan.nameplates import Nameplates
from ddcos.fabric.plan.names import Names
from ddcos.fabric.plan.places import Lane, host_cages
from ddcos.fabric.plan.ports import LinkSettings, PlannedPort, PortTable
from ddcos.fabric.plan.qos import check_qos, expand_qos
from ddcos.fabric.plan.routing import BoxRoutes, PlannedRoute, StaticRouting, plan_routes
from ddcos.fabric.plan.sharing import Sharing
from ddcos.fabric.plan.sizing import size_topology
from ddcos.fabric.plan.topology import PlannedBox, Topology
from ddcos.fabric.qos.headroom import LinkParameters
from ddcos.platform.ids import IdPlan, Role
from ddcos.platform.model import PortMode
from ddcos.sdk.tables import DEFAULT_TABLE, INBAND_VOQS


class JobTenant(NamedTuple):
    name: str
    ports: Mapping[str, Sequence[str]]
    """By NCP."""
    uses: Sequence[str]


def _agreeing(like: "Fabric | None", intent: Intent, *keys: str) -> "Fabric | None":
    return like if like and all(getattr(like.intent, key) == getattr(intent, key) for key in keys) else None


class Fabric:
    """Raises `Malformed` or `Unbuildable`. It never changes, and no look-up can fail the plan."""

    def __init__(self, intent: Intent, like: "Fabric | None" = None) -> None:
        """`like` makes no difference but to the time: the stages whose inputs it shares are taken from it."""
        self.intent = intent
        self.name = intent.name
        alike = _agreeing(like, intent, "topology", "platforms", "boxes")
        self._sized: Topology = alike._sized if alike else size_topology(intent)
        self.topology = self._sized
        self.ids: IdPlan = self.topology.ids
        self.boxes: Mapping[str, PlannedBox] = self.topology.boxes
        self.hostnames = self.topology.nameplates.hostnames
        self.qos = expand_qos(intent.qos)
        alike = _agreeing(alike, intent, "hosts", "ports", "tenants", "qos")
        self._ports: PortTable = alike._ports.again() if alike else PortTable(intent, self.topology)
        self.names = Names(self.topology, self._ports)
        self.links_with_settings: Mapping[Endpoint, LinkSettings] = self._ports.links
        if not alike:
            self._check_hostnames()
            self._check_breakouts()
            check_addresses(self._ports, self.topology)
            check_qos(intent.qos, self.qos, self.topology, self._ports)
        self._static: StaticRouting = plan_routes(intent, self._ports, like._static if like else None)
        self.route_tables = self._static.tables
        """The tenant of each of the intent's routes."""
        self._sessions = plan_sessions(intent, self._ports)
        self.sharing = Sharing(intent)
        self.check_sharing()
        self._protect_from_peers()
        self._check_table_sizes()
        self._check_timers()
        self.drained_boxes, self.drained_links = self._drained()
        self._box_plans: dict[str, BoxPlan] = {}

    @property
    def host_port_count(self) -> int:
        return self._ports.count

    @property
    def voqs_per_ncp(self) -> int:
        return self.host_port_count * self.ids.voqs_per_port + self.ids.ncp_count * INBAND_VOQS

    @property
    def speedup(self) -> float:
        """An NCP's cabled fabric bandwidth ÷ that of its host ports at the default speed."""
        topology, ncp = self.topology, self.topology.ncp_platform
        fabric_gbps = topology.ncfs_per_pod * topology.links_per_ncf * ncp.fabric_speed_gbps
        mode = self._ports.default_mode
        return fabric_gbps / (ncp.host_ports * mode.channels * mode.speed_gbps)

    @property
    def usual_wire(self) -> LinkParameters:
        """The speed, MTU and cable length that most host ports have."""
        lanes = (lane for box in self.topology.ncps for lane in self._ports.box_lanes(box.name))
        return Counter(map(self._ports.wire, lanes)).most_common(1)[0][0]

    @property
    def busiest_ncp_gbps(self) -> int:
        """The most host bandwidth that any one NCP has."""
        ports = self._ports
        return max(
            sum(ports.mode(lane.box, lane.cage).speed_gbps for lane in ports.box_lanes(box.name))
            for box in self.topology.ncps
        )

    def host_ports(self, box: str) -> Mapping[str, PlannedPort]:
        """By name, in front-panel order; empty for an NCF."""
        return self._ports.of_box(box).by_name

    def all_host_ports(self) -> Iterator[PlannedPort]:
        for box in self.topology.ncps:
            yield from self.host_ports(box.name).values()

    def next_hops(self, box: str) -> BoxRoutes:
        return self._static.routes.get(box, {})

    def routes(self, box: str) -> tuple[PlannedRoute, ...]:
        """The same, route by route."""
        return tuple(
            PlannedRoute(tenant, prefix, port, address)
            for (tenant, port, address), prefixes in self.next_hops(box).items()
            for prefix in prefixes
        )

    def discards(self, box: str) -> dict[str, tuple[str, ...]]:
        """The prefixes that each table drops. Every NCP with a port in the table is given them."""
        tables = self._ports.of_box(box).tables
        return {table: prefixes for table, prefixes in self._static.discards.items() if table in tables}

    def bgp(self, box: str) -> BoxBgp | None:
        """None for a box without peers."""
        if self.intent.bgp is None or box not in self._sessions:
            return None
        return BoxBgp(self.intent.bgp.asn, tuple(self._sessions[box]), self._pools)

    @cached_property
    def _pools(self) -> tuple[str, ...]:
        entries: tuple[HostsIntent | PortIntent, ...] = (self.intent.hosts, *self.intent.ports)
        return tuple(sorted({pool for each in entries for pool in (each.ipv4_pool, each.ipv6_pool) if pool}))

    def box_plan(self, name: str) -> BoxPlan:
        if name not in self._box_plans:
            intent, box, hostnames = self.intent, self.boxes[name], self.hostnames.by_slot
            plate, cabling = self.topology.nameplates[name], self.topology.cabling(name)
            named = filter(hostnames.__contains__, cabling.neighbors) if hostnames else ()
            settings, drained_links = self._links_by_box
            self._box_plans[name] = BoxPlan(
                box=box,
                fabric=self.name,
                ids=self.ids,
                timers=intent.timers,
                min_capacity=intent.topology.min_capacity,
                system=intent.system,
                hostname=plate.hostname,
                location=plate.location,
                neighbors=tuple((peer, hostnames[peer]) for peer in named),
                cabling=cabling,
                link_settings=settings.get(name, {}),
                drained=name in self.drained_boxes,
                drained_links=frozenset(drained_links.get(name, ())),
                host_side=self._host_side(name) if box.role is Role.NCP else None,
            )
        return self._box_plans[name]

    def _host_side(self, box: str) -> HostSidePlan:
        ports = self._ports.of_box(box)
        tenants = {name: self.sharing.uses.get(name, ()) for name in sorted(ports.tables) if name}
        return HostSidePlan(ports, self.qos, tenants, self.next_hops(box), self.discards(box), self.bgp(box))

    @cached_property
    def _links_by_box(self) -> tuple[Mapping[str, Mapping[int, LinkSettings]], Mapping[str, set[int]]]:
        settings: defaultdict[str, dict[int, LinkSettings]] = defaultdict(dict)
        drained: defaultdict[str, set[int]] = defaultdict(set)
        for end, own in self.links_with_settings.items():
            settings[end.box][end.link] = own
        for end in (*self.drained_links, *filter(None, map(self.topology.peer, self.drained_links))):
            drained[end.box].add(end.link)
        return settings, drained

    def boxes_unlike(self, other: "Fabric") -> list[str]:
        """Every box that the two plan differently, found without building any box's ports."""
        return [
            box
            for box in {**other.boxes, **self.boxes}
            if box not in self.boxes or box not in other.boxes or self.box_plan(box) != other.box_plan(box)
        ]

    def is_pooled(self, port: PlannedPort, family: str) -> bool:
        """Whether a pool decides the port's `ipv4` or `ipv6`, and not a setting of its own."""
        position = self._ports.origins.get((Lane(port.box, port.cage, port.channel), family))
        return position is None or bool(self.intent.ports[position].pool(family))

    def named_like(self, other: "Fabric") -> "Fabric":
        """The same plan, in which the boxes that `other` has too go by its names for them."""
        ours, theirs = self.topology.nameplates, other.topology.nameplates
        plates = Nameplates({box: theirs[box] if box in other.boxes else ours[box] for box in self.boxes})
        named = copy.copy(self)
        named.topology, named.hostnames = replace(self.topology, nameplates=plates), plates.hostnames
        named.names, named._box_plans = Names(named.topology, self._ports), {}
        return named

    def with_job_tenants(self, jobs: Sequence[JobTenant]) -> "Fabric":
        """The same plan with more tenants, made without planning again. What it lacks is left out.

        Its intent is for reading only: no file may give a tenant such a name.
        """
        known = {DEFAULT_TABLE, *(tenant.name for tenant in self.intent.tenants)}
        tenants, moved = [], dict[Lane, str]()
        for job in jobs:
            ports = [
                port
                for box, names in job.ports.items()
                if box in self.boxes
                for port in filter(None, map(self.host_ports(box).get, names))
            ]
            moved |= {Lane(port.box, port.cage, port.channel): job.name for port in ports}
            ends, uses = (
                tuple(str(port.endpoint) for port in ports),
                tuple(sorted(known.intersection(job.uses))),
            )
            tenants.append(TenantIntent.model_construct(name=job.name, ports=ends, uses=uses))
        laid = copy.copy(self)
        laid.intent = self.intent.model_copy(update={"tenants": (*self.intent.tenants, *tenants)})
        laid._ports, laid._box_plans = self._ports.with_tenants(moved), {}
        laid.names, laid.sharing = Names(self.topology, laid._ports), Sharing(laid.intent)
        laid._protect_from_peers()
        return laid

    def check_sharing(self) -> None:
        self.sharing.check_overlaps(self.all_host_ports(), self._static, self._sessions)

    def _protect_from_peers(self) -> None:
        if not self._sessions:
            return
        unpooled = (
            port
            for port in self.all_host_ports()
            if not (self.is_pooled(port, "ipv4") and self.is_pooled(port, "ipv6"))
        )
        kept = self.sharing.kept_from_peers(unpooled, self._static, self._sessions)
        self._sessions = {
            box: [each.protecting(kept.get(each.tenant, ())) for each in own]
            for box, own in self._sessions.items()
        }

    def link_settings(self, end: Endpoint) -> LinkSettings:
        return self.links_with_settings.get(end, LinkSettings())

    def host_port(self, text: str) -> PlannedPort:
        """The one host port that a user's text names."""
        return self.names.port(text)

    def endpoint(self, text: str) -> Endpoint:
        """The one host or fabric port that a user's text names."""
        return self.names.end(text)

    def entry_ends(self, position: int) -> list[Endpoint]:
        """The ports of an entry of `ports`. Later entries may have renamed its hosts, or taken channels."""
        ends: list[Endpoint] = []
        for place in self._ports.selected[position]:
            if isinstance(place, Endpoint):
                ends.append(place)
            else:
                ends += (self._ports.port(lane).endpoint for lane in self._ports.remaining_lanes(place))
        return ends

    def check_new(self, before: "Fabric | None" = None) -> None:
        """Refuses what a stored intent may hold but new input may not, unless `before` had it too."""
        flaws = self._ports.flaws()
        known = before._ports.flaws() if before and flaws else {}
        for flaw, problem in flaws.items():
            if flaw not in known:
                raise problem

    def _check_hostnames(self) -> None:
        for box, name in self.hostnames.by_slot.items():
            if name != box and self._ports.hosts.has(label := name.partition(".")[0]):
                reason = f"{label} is a server under 'ports', and cannot also be {box}; rename one"
                raise Malformed(reason, ("boxes",))

    def _check_breakouts(self) -> None:
        ids, ncp = self.ids, self.topology.ncp_platform
        cages = len(self.topology.ncps) * ids.host_cages
        inband_voqs = ids.ncp_count * INBAND_VOQS
        spare = (ncp.voqs - inband_voqs) // ids.voqs_per_port - cages
        added = 0
        for (box, cage), mode, path in self._broken_out():
            if ids.port_offset(cage, mode.channels) is None:
                reason = (
                    f"{box}:eth{cage} cannot be {mode}: each of {ids.ncp_count} NCP slots has"
                    f" {ids.system_ports_per_ncp} of the {ncp.system_ports:,} system ports"
                )
                fix = "use fewer channels, or lower topology.max-pods"
                if last := sum(ids.port_offset(each, mode.channels) is not None for each in range(1, cage)):
                    fix = f"{mode} fits on eth1 to eth{last}"
                raise Unbuildable(f"{reason}; {fix}", path)
            added += mode.channels - 1
            if added > spare:
                reason = (
                    f"{self.host_port_count:,} host ports × {ids.voqs_per_port} + {inband_voqs} in-band need"
                    f" {self.voqs_per_ncp:,} VOQs, but an NCP has {ncp.voqs:,}"
                )
                raise Unbuildable(f"{reason}; breakouts can add at most {spare:,} ports", path)

    def _broken_out(self) -> Iterator[tuple[tuple[str, int], PortMode, KeyPath]]:
        """Cages, with their modes and where the intent gives them."""
        ports = self._ports
        for box in self.topology.ncps if ports.default_mode.channels > 1 else ():
            for cage in host_cages(box):
                if (box.name, cage) not in ports.modes:
                    yield (box.name, cage), ports.default_mode, ("hosts", "breakout")
        for place, mode in ports.modes.items():
            yield place, mode, ("ports", ports.origins[Lane(*place, 1), "mode"], "breakout")

    def _check_table_sizes(self) -> None:
        ncp, subnets = self.topology.ncp_platform, self.host_port_count * len(self._ports.pools)
        if subnets > ncp.neighbors:
            reason = f"the hosts need {subnets:,} neighbour entries, but {ncp.name} has {ncp.neighbors:,}"
            raise Unbuildable(f"{reason}; use one address family, or fewer ports", ("hosts",))
        behind = (prefixes for hops in self._static.routes.values() for prefixes in hops.values())
        static = sum(map(len, (*behind, *self._static.discards.values())))
        if subnets + static > ncp.routes:
            reason = (
                f"{subnets:,} subnets and {static:,} static next hops exceed the {ncp.routes:,} routes of"
                f" {ncp.name}"
            )
            raise Unbuildable(f"{reason}; remove {subnets + static - ncp.routes:,}", ("routes",))

    def _check_timers(self) -> None:
        timers = self.intent.timers
        if timers.grace_s < 2 * timers.keepalive_s:
            reason = f"one late keepalive would outlast a grace of {timers.grace_s:g} s"
            raise Unbuildable(
                f"{reason}; set grace-s to {2 * timers.keepalive_s:g} or more", ("timers", "grace-s")
            )

    def _drained(self) -> tuple[frozenset[str], frozenset[Endpoint]]:
        boxes, links = set(), set()
        for position, selector in enumerate(self.intent.drained):
            with at("drained", position):
                for place in self._ports.places((selector,)):
                    if isinstance(place, PlannedBox):
                        boxes.add(place.name)
                    elif isinstance(place, Endpoint):
                        links.add(place)
                    else:
                        raise Malformed(
                            "only boxes and fabric ports drain; set 'enabled: false' on a host port"
                        )
        return frozenset(boxes), frozenset(links)
