"""A rack whose tables the test writes itself, with no agent anywhere."""

import asyncio
import functools
from ipaddress import ip_interface

import yaml

from ddcos.fabric.loader import parse_fabric
from ddcos.fabric.qos import lossless
from ddcos.platform.ids import ENCAP_BASE, Role
from ddcos.sdk import tables
from ddcos.sdk.tables import BlockKey, Table, Write
from ddcos_lab import virtual_time
from ddcos_lab.hardware import Rack
from tests.ddcos.sdk.routing_writes import routing_writes
from tests.support import EXAMPLES

A, B, C = "ncp-1-1", "ncp-1-2", "ncp-1-3"
ROCE, ROCE_DSCP = 3, 26


def on_virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        virtual_time.run(test(*args, **kwargs))

    return run


def plan(example="small", ncps=None, ncfs=None, **changes):
    intent = yaml.safe_load((EXAMPLES / f"{example}.yaml").read_text()) | changes
    for role, count in (("ncp", ncps), ("ncf", ncfs)):
        if count:
            intent["topology"][role]["per-pod"] = count
    return parse_fabric(yaml.safe_dump(intent), example)


def paths(fabric, usable=lambda end: True):
    """Every box's up-then-down links to every NCP, found from the planned cables alone."""
    down, up = {name: {} for name in fabric.boxes}, {name: {} for name in fabric.boxes}
    for lower, upper in fabric.topology.cables():
        if usable(lower):
            down[upper.box][upper.link], up[lower.box][lower.link] = lower.box, upper.box
    found = {name: {} for name in fabric.boxes}
    for ncp in fabric.topology.ncps:
        reach = {ncp.name}
        for role, side in ((Role.NCF, down), (Role.SPINE, down), (Role.NCF, up), (Role.NCP, up)):
            for box in fabric.boxes.values():
                if box.role is role and box.name not in reach:
                    links = sum(1 << link for link, far in side[box.name].items() if far in reach)
                    if links:
                        found[box.name][ncp.switch_id] = links
                        reach.add(box.name)
    return found


class Bench:
    def __init__(self, fabric=None, **options):
        self.fabric = fabric = fabric or plan()
        self.rack = Rack.from_fabric(fabric, **options)
        self.chips = self.rack.chips
        self._reachability = {} if options.get("learning") else paths(fabric)
        self._shared = [write for box in fabric.topology.ncps for write in self._owned_by(box)]
        self._shared += routing_writes(route for box in fabric.topology.ncps for route in self._routes(box))
        for name in fabric.boxes:
            self.program(name)

    def id(self, box):
        return self.fabric.boxes[box].switch_id

    def write(self, box, table, key, value):
        assert self.chips[box].write(Write(table, key, value)) is None

    def program(self, name):
        fabric, box = self.fabric, self.fabric.boxes[name]
        self.write(name, Table.IDENTITY, 0, tables.Identity(box.switch_id, box.role, fabric.ids))
        for link in range(box.platform.fabric_ports):
            self.write(name, Table.FABRIC_LINKS, link, tables.FabricLink(isolated=False))
        for destination, links in self._reachability.get(name, {}).items():
            self.write(name, Table.REACHABILITY, destination, links)
        if box.role is not Role.NCP:
            return
        self.write(
            name, Table.QOS, 0, lossless.derive_qos(fabric.qos, box.platform, fabric.ids.voqs_per_port)
        )
        for write in self._shared:
            self.write(name, *write)
        for port in fabric.host_ports(name).values():
            addresses = tuple(subnet.ncp_interface for subnet in (port.ipv4, port.ipv6) if subnet)
            lanes = port.cage, port.channel, port.channels
            rest = port.system_port, *self._thresholds(port)
            self.write(
                name,
                Table.PORTS,
                port.name,
                tables.HostPort(port.name, *lanes, port.speed_gbps, port.mtu, True, *rest),
            )
            interface = tables.RouterInterface(port.name, port.tenant, addresses)
            self.write(name, Table.ROUTER_INTERFACES, port.name, interface)
            host = self.rack.host(port.endpoint)
            host.gateway_macs = dict.fromkeys((4, 6), fabric.ids.router_mac(box.switch_id))
            host.announcer.remove(host, 4, 6)

    def reconverge(self):
        for name, table in paths(self.fabric, self.rack.lit).items():
            if self.chips[name].powered:
                for destination in {*table, *self.chips[name].tables.reachability}:
                    self.write(name, Table.REACHABILITY, destination, table.get(destination))

    def flow(self, source, destination, packets, **options):
        """Starts a flow, and gives a function that tells what has arrived of it."""
        receiver = self.rack.host(destination)
        flow = self.rack.host(source).send_flow(receiver.address(4), packets, **options)
        return lambda: receiver.arrivals.get(flow.key)

    def port(self, end):
        box, port = end.split(":")
        return self.chips[box].read_counters().ports[port]

    async def run(self, seconds=2.0):
        """Lets time pass, and gives the ledger, which must balance."""
        await asyncio.sleep(seconds)
        ledger = self.rack.ledger()
        assert ledger.balanced, ledger
        return ledger

    def _thresholds(self, port):
        return lossless.derive_thresholds(self.fabric.qos, self.fabric.boxes[port.box].platform, port.wire)

    def _owned_by(self, box):
        ids, ports = self.fabric.ids, self.fabric.host_ports(box.name)
        system_ports, neighbors = [], []
        for port in ports.values():
            wire = port.speed_gbps, port.mtu, port.tenant, ids.voqs_per_port, self._thresholds(port).ecn
            system_ports.append(tables.SystemPort(port.system_port, port.name, *wire))
            mac = self.rack.host(port.endpoint).config.mac
            for subnet in filter(None, (port.ipv4, port.ipv6)):
                encap = ENCAP_BASE + 1 + len(neighbors)
                neighbors.append(tables.Neighbor(port.tenant, subnet.host, mac, port.system_port, encap))
        own = box.switch_id
        inband = ids.system_ports(own)[0], ids.inband_address(own), ids.router_mac(own), ENCAP_BASE
        return [
            Write(Table.INBAND_PORTS, own, tables.InbandPort(*inband)),
            Write(Table.SYSTEM_PORTS, BlockKey(own), tuple(system_ports)),
            Write(Table.NEIGHBORS, BlockKey(own), tuple(neighbors)),
        ]

    def _routes(self, box):
        ports = self.fabric.host_ports(box.name)
        for port in ports.values():
            for subnet in filter(None, (port.ipv4, port.ipv6)):
                yield port.tenant, str(ip_interface(subnet.ncp_interface).network), port.system_port, None
        for route in self.fabric.routes(box.name):
            yield route.tenant, route.prefix, ports[route.port].system_port, route.next_hop
