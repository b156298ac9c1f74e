"""What is outside the SAI library: cables, netdevs, and forwarding by the SAI objects and nothing else."""

import asyncio
import errno
import json
import os
import socket
from collections import defaultdict
from contextlib import suppress
from ipaddress import ip_address, ip_network

from ddcos.packets import ethernet, ip
from ddcos.packets.ethernet import Frame
from tests.ddcos.sdk.syncd.double.library import NULL

CPU, DROP, NO_ROUTE = "cpu", "drop", "trapped for want of a route"


class Cabling:
    def __init__(self, fabric=None):
        self.chips = {}
        self.far_ends = {}
        for lower, upper in fabric.topology.cables() if fabric else ():
            ends = [(end.box, f"fab{end.link + 1}") for end in (lower, upper)]
            self.far_ends.update([ends, ends[::-1]])
        self.cut_ends = set()

    def cut(self, end):
        box, port = end.split(":")
        self.cut_ends.add((box, port))
        self.chips[box].report_ports()

    def mend(self, end):
        box, port = end.split(":")
        self.cut_ends.discard((box, port))
        self.chips[box].report_ports()

    def peer(self, box, port):
        """The far chip and its port, while the link is up."""
        link, plus, lane = port.partition("+")
        far_box, far_link = self.far_ends.get((box, link), (None, ""))
        ends = [(box, port), (far_box, far_link + plus + lane)]
        if far_box in self.chips and self.cut_ends.isdisjoint([*ends, (box, link), (far_box, far_link)]):
            settings = [self.chips[box].setting(port, "ADMIN_STATE", "true") for box, port in ends]
            return (self.chips[far_box], ends[1][1]) if settings == ["true", "true"] else None
        return None

    def reaches(self, source, destination):
        """The end that receives cells decides whether a link carries them."""
        seen, rest = {source}, [source]
        while rest:
            chip = rest.pop()
            for port in chip.library.layout.links:
                far, far_port = self.peer(chip.name, port) or (None, None)
                if (
                    far is None
                    or far in seen
                    or "true" in (far.setting(far_port, "FABRIC_ISOLATE"), far.isolated)
                ):
                    continue
                seen.add(far)
                if not far.library.layout.ports:
                    rest.append(far)
        return destination in seen


class Silicon:
    def __init__(self, name, syncd, cabling):
        self.name, self._syncd, self.cabling = name, syncd, cabling or Cabling()
        self.cabling.chips[name] = self
        self.make_tap = None
        """From a netdev's name to its file descriptor. Without it, a socket pair stands in for the netdev."""
        self.sent = defaultdict(list)
        """Frames that left each host port."""
        self._netdevs = {}
        self._up = set()
        self._tasks = set()

    @property
    def library(self):
        return self._syncd.core.library

    def spawn(self, work):
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    @property
    def busy(self):
        return bool(self._tasks)

    def reset(self):
        for task in self._tasks:
            task.cancel()
        for name in list(self._netdevs):
            self._drop_netdev(name)
        self._up.clear()

    def setting(self, port, name, default=None):
        key = self.library.ports.get(port)
        return self.library.things[key].written.get(name, default) if key else None

    @property
    def isolated(self):
        return self.library.read(self.library.switch, "SWITCH_ISOLATE")

    @property
    def switch_id(self):
        return self.library.switch and self.library.read(self.library.switch, "SWITCH_ID")

    def read(self, key, name):
        port = self.library.port_names.get(key)
        if name == "OPER_STATUS":
            return f"SAI_PORT_OPER_STATUS_{'UP' if port in self._up else 'DOWN'}"
        if name == "HOST_TX_READY_STATUS" and not self.library.layout.virtual_switch:
            far = self.cabling.peer(self.name, port)
            ends = [(self, port), far] if far else []
            shut = any("true" in (chip.setting(at, "FABRIC_ISOLATE"), chip.isolated) for chip, at in ends)
            return f"SAI_PORT_HOST_TX_READY_STATUS_{'READY' if far and not shut else 'NOT_READY'}"
        if name not in ("FABRIC_ATTACHED", "FABRIC_ATTACHED_SWITCH_ID", "FABRIC_ATTACHED_PORT_INDEX"):
            return None
        if self.library.layout.virtual_switch:
            return "true" if name == "FABRIC_ATTACHED" else str(int(port[3:]) - 1)
        far, far_port = self.cabling.peer(self.name, port) or (None, None)
        if name == "FABRIC_ATTACHED":
            return str(bool(far)).lower()
        return far and (
            far.switch_id if name.endswith("ID") else str(list(far.library.layout.links).index(far_port))
        )

    def follow(self, request):
        key, value, _ = request
        if "SAI_PORT_ATTR_ADMIN_STATE" in value:
            self.report_ports()
        if key.startswith("SAI_OBJECT_TYPE_HOSTIF:"):
            names = set(self._hostifs())
            for name in self._netdevs.keys() - names:
                self._drop_netdev(name)
            for name in names - self._netdevs.keys() if self.make_tap else ():
                self._add_netdev(name, self.make_tap(name))

    def report_ports(self):
        for port in self.library.layout.ports:
            up = (
                self.setting(port, "ADMIN_STATE") == "true" and (self.name, port) not in self.cabling.cut_ends
            )
            if up != (port in self._up):
                self._up ^= {port}
                state = f"SAI_PORT_OPER_STATUS_{'UP' if up else 'DOWN'}"
                change = {
                    "port_error_status": "21912",
                    "port_id": self.library.ports[port],
                    "port_state": state,
                }
                self._syncd.notify("port_state_change", [change])

    def _hostifs(self):
        ports = {key: port for port, key in self.library.ports.items()}
        return {each["NAME"]: ports[each["OBJ_ID"]] for each in self.library.of_type("HOSTIF").values()}

    def open_netdev(self, name, mtu):
        if name not in self._hostifs():
            raise OSError(errno.ENODEV, os.strerror(errno.ENODEV))
        if name in self._netdevs:
            self._drop_netdev(name)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._add_netdev(name, ours.detach())
        return theirs

    def _add_netdev(self, name, descriptor):
        os.set_blocking(descriptor, False)
        self._netdevs[name] = descriptor
        asyncio.get_running_loop().add_reader(descriptor, self._from_cpu, name)

    def _drop_netdev(self, name):
        asyncio.get_running_loop().remove_reader(self._netdevs[name])
        os.close(self._netdevs.pop(name))

    def _from_cpu(self, name):
        try:
            frame = os.read(self._netdevs[name], 65536)
        except ConnectionError:
            frame = b""
        if not frame:
            self._drop_netdev(name)
        elif (port := self._hostifs()[name]) == "recycle":
            self.receive(port, frame)
        else:
            self._transmit(port, frame)

    def _transmit(self, port, frame):
        if port == "recycle":
            self.receive(port, frame)
        elif port in self._up:
            self.sent[port].append(frame)
            self._syncd.count(self.library.ports[port], "SAI_PORT_STAT_IF_OUT_UCAST_PKTS")

    def _trap(self, trap, port, frame):
        traps = {each["TRAP_TYPE"] for each in self.library.of_type("HOSTIF_TRAP").values()}
        if f"SAI_HOSTIF_TRAP_TYPE_{trap}" in traps and self.library.of_type("HOSTIF_TABLE_ENTRY"):
            for name, behind in self._hostifs().items():
                if behind == port and name in self._netdevs:
                    with suppress(OSError):
                        os.write(self._netdevs[name], frame)

    def interface(self, port):
        key = self.library.ports.get(port)
        return next(
            (each for each in self.library.of_type("ROUTER_INTERFACE").values() if each["PORT_ID"] == key),
            None,
        )

    def receive(self, port, data):
        """A frame comes in at a host port, or round the recycle port."""
        frame, interface = Frame.parse(data), self.interface(port)
        if (
            port in self._up
            and port in (bridged := self.library.bridged())
            and frame.destination == ethernet.BROADCAST
        ):
            for other in set(bridged) - {port, "recycle"}:
                self._transmit(other, data)
        if port not in self._up or interface is None:
            return
        if frame.ethertype == ethernet.ARP:
            self._trap("ARP_REQUEST" if frame.payload[7] == 1 else "ARP_RESPONSE", port, data)
        elif frame.destination.upper() == interface["SRC_MAC_ADDRESS"]:
            packet = ip.Packet.parse(frame.payload)
            ways = self.lookup(interface["VIRTUAL_ROUTER_ID"], packet.destination)
            if ways in (CPU, NO_ROUTE):
                self._trap("IP2ME", port, data)
            elif ways != DROP and packet.ttl <= 1:
                self._trap("TTL_ERROR", port, data)
            elif ways != DROP:
                self._forward(*ways[0], packet._replace(ttl=packet.ttl - 1))

    def lookup(self, router, address):
        """CPU, DROP, or each way as the port or system port with the neighbour's attributes."""
        things, best, length = self.library.things, DROP, -1
        for key, route in self.library.of_type("ROUTE_ENTRY").items():
            fields = json.loads(key)
            network = ip_network(fields["dest"])
            if fields["vr"] == router and ip_address(address) in network and network.prefixlen > length:
                best, length = route, network.prefixlen
        neighbors = {
            (fields["ip"], fields["rif"]): (things[fields["rif"]].written, neighbor)
            for key, neighbor in self.library.of_type("NEIGHBOR_ENTRY").items()
            for fields in [json.loads(key)]
        }
        hosts = [
            (interface["PORT_ID"], neighbor)
            for (own, _), (interface, neighbor) in neighbors.items()
            if (own, interface["VIRTUAL_ROUTER_ID"], neighbor["NO_HOST_ROUTE"]) == (address, router, "false")
        ]
        if hosts:
            assert len(hosts) == 1 and length < ip_address(address).max_prefixlen, (
                "two host routes for one address"
            )
            return hosts
        if best != DROP and best["PACKET_ACTION"].endswith("TRAP"):
            return NO_ROUTE
        if best == DROP or best["PACKET_ACTION"].endswith("DROP") or (target := best["NEXT_HOP_ID"]) == NULL:
            return DROP
        if things[target].type in ("PORT", "ROUTER_INTERFACE"):
            return CPU
        members = self.library.of_type("NEXT_HOP_GROUP_MEMBER").values()
        hops = [each["NEXT_HOP_ID"] for each in members if each["NEXT_HOP_GROUP_ID"] == target]
        if things[target].type == "NEXT_HOP":
            hops = [target]
        found = (
            neighbors[things[hop].written["IP"], things[hop].written["ROUTER_INTERFACE_ID"]] for hop in hops
        )
        return [(interface["PORT_ID"], neighbor) for interface, neighbor in found] or DROP

    def _forward(self, port, neighbor, packet):
        owner = self
        if self.library.things[port].type == "SYSTEM_PORT":
            switch_id = self.library.config(port)["attached_switch_id"]
            owner = next((chip for chip in self.cabling.chips.values() if chip.switch_id == switch_id), None)
            if self.library.read(port, "ADMIN_STATE") != "true" or not self.cabling.reaches(self, owner):
                return
        owner.encapsulate(neighbor["ENCAP_INDEX"], packet)

    def encapsulate(self, index, packet):
        """The egress chip knows only the encap index."""
        for key, neighbor in self.library.of_type("NEIGHBOR_ENTRY").items():
            if (neighbor["ENCAP_INDEX"], neighbor["IS_LOCAL"]) == (index, "true"):
                interface = self.library.things[json.loads(key)["rif"]].written
                [port] = (port for port, oid in self.library.ports.items() if oid == interface["PORT_ID"])
                self._transmit(port, packet.frame(neighbor["DST_MAC_ADDRESS"], interface["SRC_MAC_ADDRESS"]))
