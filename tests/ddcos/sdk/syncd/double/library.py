"""A SAI library: objects, their references and their limits.

As `virtual_switch` it has the faults of syncd's own virtual switch, which a recorded session needs.
Otherwise it behaves as a chip should, and refuses more.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ddcos.sdk.syncd.sai import Access
from tests.ddcos.sdk.syncd.double.metadata import ATTRIBUTES, TYPES

NULL = "oid:0x0"
OWN_ENCAP_INDEX = "16908480"


@dataclass
class Layout:
    """What the vendor's configuration file says: lanes by port name, and core ports."""

    ports: dict[str, tuple[int, ...]]
    links: dict[str, int]
    """A port for each lane, as on DNX: `fab3` is that link's first, and `fab3+1` its second."""
    virtual_switch: bool = False
    limits: dict[str, int] = field(default_factory=dict)
    picks_encap_indexes: bool = False
    lacks: frozenset[str] = frozenset()
    """Full names of attributes that the library does not implement."""
    claims_everything: bool = False
    hardware_info: str | None = None
    """What a new switch must be given, if anything."""

    @classmethod
    def of(cls, board, **more):
        file = board.file
        ports = file.ports | ({"recycle": file.recycle} if file.recycle else {})
        links = {
            board.link_name(link) + (f"+{n}" if n else ""): lane
            for link, lanes in enumerate(board.link_lanes)
            for n, lane in enumerate(lanes)
        }
        return cls({name: port.lanes for name, port in ports.items()}, links, **more)


@dataclass(slots=True)
class Thing:
    type: str
    written: dict[str, str]
    innate: dict[str, str] = field(default_factory=dict)
    created: bool = False


def listed(items):
    return f"{len(items)}:{','.join(map(str, items)) or 'null'}"


def type_of(oid):
    return int(oid[4:], 16) >> 48 & 0xFF


def ids_in(key):
    return re.findall(r"oid:0x[0-9a-f]+", key)


class Library:
    def __init__(self, layout):
        self.layout = layout
        self.things = {}
        self.by_type = defaultdict(dict)
        self.uses = Counter()
        self.switch = None
        self.ports = {}
        """Ids by the layout's names."""
        self.port_names = {}
        self.last_index = 0
        self.fresh = []
        """Ids that the library has made itself, until syncd takes note of them."""
        self.live = lambda key, name: None

    def of_type(self, type):
        return {key: thing.written for key, thing in self.by_type[type].items()}

    def _add(self, key, thing):
        self.things[key] = self.by_type[thing.type][key] = thing

    def _innate(self, type, **attributes):
        self.last_index += 1
        key = f"oid:{int(self.switch[4:], 16) >> 56 << 56 | TYPES[type] << 48 | self.last_index:#x}"
        self._add(key, Thing(type, {}, attributes))
        self.fresh.append(key)
        return key

    def _queues(self, kind, count, first=0):
        return [
            self._innate("QUEUE", TYPE=f"SAI_QUEUE_TYPE_{kind}", INDEX=str(first + n)) for n in range(count)
        ]

    def _boot(self, switch):
        """Ids are drawn in the virtual switch's order, gaps included."""
        layout, virtual = self.layout, self.layout.virtual_switch
        cpu = self._innate("PORT")
        ports = {
            name: self._innate("PORT", HW_LANE_LIST=listed(lanes)) for name, lanes in layout.ports.items()
        }
        links = {
            name: self._innate("PORT", HW_LANE_LIST=listed([lane])) for name, lane in layout.links.items()
        }
        router, self.ports = self._innate("VIRTUAL_ROUTER"), ports | links
        self.port_names = {key: name for name, key in self.ports.items()}
        self.last_index += 2
        unicast, multicast, inner = (10, 10, 3) if virtual else (8, 1, 0)
        queues = {
            key: self._queues("UNICAST", unicast)
            + self._queues("MULTICAST", multicast, unicast if virtual else 0)
            for key in ports.values()
        }
        self.last_index += 32
        configs = json.loads(switch.written.get("SYSTEM_PORT_CONFIG_LIST", '{"list":[]}'))["list"]
        voqs = [self._queues("UNICAST_VOQ", int(config["num_voq"])) for config in configs]
        for key, own in queues.items():
            children = [[]] * inner + [own[n::unicast] for n in range(unicast)]
            groups = [self._innate("SCHEDULER_GROUP", CHILD_LIST=listed(each)) for each in children]
            self.things[key].innate.update(
                QOS_QUEUE_LIST=listed(own), QOS_SCHEDULER_GROUP_LIST=listed(groups)
            )
        for key in queues:
            groups = [self._innate("INGRESS_PRIORITY_GROUP") for _ in range(8)]
            self.things[key].innate["INGRESS_PRIORITY_GROUP_LIST"] = listed(groups)
        self.last_index += 16
        system_ports = []
        for config, own in zip(configs, voqs, strict=True):
            local = config["attached_switch_id"] == switch.written["SWITCH_ID"]
            behind = list(ports.values())[int(config["attached_core_port_index"]) - 1 :][:1]
            system_ports.append(
                self._innate(
                    "SYSTEM_PORT",
                    CONFIG_INFO=json.dumps(config, separators=(",", ":")),
                    TYPE=f"SAI_SYSTEM_PORT_TYPE_{'LOCAL' if local else 'REMOTE'}",
                    QOS_VOQ_LIST=listed(own),
                    QOS_NUMBER_OF_VOQS=config["num_voq"],
                    **({"PORT": behind[0]} if local and behind else {}),
                )
            )
        if not virtual:
            self._bridge(switch, ports.values())
        # A chip lists its ports in an order of its own.
        order = 1 if virtual else -1
        switch.innate.update(
            CPU_PORT=cpu,
            DEFAULT_VIRTUAL_ROUTER_ID=router,
            PORT_LIST=listed(list(ports.values())[::order]),
            FABRIC_PORT_LIST=listed(list(links.values())[::order]),
            SYSTEM_PORT_LIST=listed(system_ports[::order]),
            NUMBER_OF_ACTIVE_PORTS=str(len(ports)),
            NUMBER_OF_FABRIC_PORTS=str(len(links)),
            NUMBER_OF_SYSTEM_PORTS=str(len(configs)),
            AVAILABLE_IPV4_ROUTE_ENTRY="100000",
            AVAILABLE_IPV4_NEIGHBOR_ENTRY="4000",
            AVAILABLE_NEXT_HOP_GROUP_ENTRY="400",
        )

    def _bridge(self, switch, ports):
        """Every port starts as a member of the default VLAN."""
        switch.innate.update(
            DEFAULT_VLAN_ID=self._innate("VLAN"), DEFAULT_1Q_BRIDGE_ID=self._innate("BRIDGE")
        )
        self.uses[self._innate("BRIDGE_PORT", TYPE="SAI_BRIDGE_PORT_TYPE_1Q_ROUTER")] += 1
        switch.innate["DEFAULT_TRAP_GROUP"] = self._innate("HOSTIF_TRAP_GROUP")
        for port in ports:
            bridge_port = self._innate("BRIDGE_PORT", TYPE="SAI_BRIDGE_PORT_TYPE_PORT")
            self.things[self._innate("VLAN_MEMBER")].written.update(BRIDGE_PORT_ID=bridge_port, PORT=port)
            self.uses.update([bridge_port, port])

    def bridged(self):
        return [self.port_names[member["PORT"]] for member in self.of_type("VLAN_MEMBER").values()]

    def _refusal(self, type, name, value, place=0):
        known = ATTRIBUTES[type][name]
        if f"SAI_{type}_ATTR_{name}" in self.layout.lacks:
            return str(-0x30000 + place) if place else "ATTR_NOT_IMPLEMENTED_0"
        if known.access is Access.READ_ONLY:
            return "INVALID_PARAMETER"
        if known.type == "OBJECT_ID" and not (
            known.nullable if value == NULL else type_of(value) in known.targets
        ):
            return "INVALID_PARAMETER"
        if (
            known.limits
            and not self.layout.virtual_switch
            and not known.limits[0] <= int(value) <= known.limits[1]
        ):
            return "INVALID_ATTR_VALUE_0"
        return None

    def create(self, type, key, attributes):
        if any(known.mandatory and name not in attributes for name, known in ATTRIBUTES[type].items()):
            return "MANDATORY_ATTRIBUTE_MISSING"
        for place, (name, value) in enumerate(attributes.items()):
            if refusal := self._refusal(type, name, value, place):
                return refusal
        if type == "SWITCH" and self.switch:
            return "FAILURE"
        if key in self.things and key.startswith("{"):
            return "ITEM_ALREADY_EXISTS"
        if len(self.by_type[type]) >= self.layout.limits.get(type, 1 << 30):
            return "INSUFFICIENT_RESOURCES"
        thing = Thing(type, dict(attributes), created=True)
        if refusal := getattr(self, f"_admit_{type.lower()}", lambda *_: None)(key, thing):
            return refusal
        self._add(key, thing)
        self.uses.update(self._holds(key, thing))
        return "SUCCESS"

    def _admit_switch(self, key, thing):
        wanted = self.layout.hardware_info
        if wanted and thing.written.get("SWITCH_HARDWARE_INFO") != listed(wanted.encode()):
            return "FAILURE"
        self.switch = key
        self._boot(thing)
        return None

    def _admit_neighbor_entry(self, key, thing):
        written, remote = thing.written, thing.written.get("IS_LOCAL") == "false"
        port = self.things[json.loads(key)["rif"]].written["PORT_ID"]
        if remote != (self.things[port].type == "SYSTEM_PORT") or (remote and "ENCAP_INDEX" not in written):
            return "FAILURE"
        picks = self.layout.virtual_switch or (self.layout.picks_encap_indexes and not remote)
        if picks and written.get("ENCAP_IMPOSE_INDEX") != "true":
            written["ENCAP_INDEX"] = OWN_ENCAP_INDEX
        return None

    def _admit_router_interface(self, key, thing):
        taken = self.uses[f"interface on {thing.written['PORT_ID']}"]
        return "ITEM_ALREADY_EXISTS" if taken and not self.layout.virtual_switch else None

    def _admit_next_hop(self, key, thing):
        return None if self._holds(key, thing)[-1] in self.things else "INVALID_PARAMETER"

    def _admit_system_port(self, key, thing):
        if self.layout.virtual_switch:
            return None
        config = json.loads(thing.written["CONFIG_INFO"])
        if any(self.config(other)["port_id"] == config["port_id"] for other in self.by_type["SYSTEM_PORT"]):
            return "ITEM_ALREADY_EXISTS"
        thing.innate["QOS_VOQ_LIST"] = listed(self._queues("UNICAST_VOQ", int(config["num_voq"])))
        return None

    def config(self, system_port):
        return json.loads(self.read(system_port, "CONFIG_INFO"))

    def _holds(self, key, thing):
        held = [value for value in thing.written.values() if value.startswith("oid:")]
        if thing.type == "NEXT_HOP":
            fields = {
                "ip": thing.written["IP"],
                "rif": thing.written["ROUTER_INTERFACE_ID"],
                "switch_id": self.switch,
            }
            held.append(json.dumps(fields, separators=(",", ":")))
        elif thing.type == "ROUTER_INTERFACE":
            held.append(f"interface on {thing.written['PORT_ID']}")
        return held + ids_in(key) if key.startswith("{") else held

    def change(self, key, name, value):
        thing = self.things.get(key)
        if thing is None:
            return "ITEM_NOT_FOUND"
        if ATTRIBUTES[thing.type][name].access is Access.CREATE_ONLY:
            return "INVALID_PARAMETER"
        if refusal := self._refusal(thing.type, name, value):
            return refusal
        self.uses.subtract(self._holds(key, thing))
        thing.written[name] = value
        self.uses.update(self._holds(key, thing))
        return "SUCCESS"

    def remove(self, key):
        thing = self.things.get(key)
        if thing is None:
            return "ITEM_NOT_FOUND"
        voqs = ids_in(thing.innate.get("QOS_VOQ_LIST", ""))
        if self.uses[key] or any(set(self.things[voq].written.values()) - {NULL} for voq in voqs):
            return "OBJECT_IN_USE"
        self.uses.subtract(self._holds(key, thing))
        for each in (key, *voqs):
            del self.by_type[self.things.pop(each).type][each]
        return "SUCCESS"

    def read(self, key, name):
        thing = self.things[key]
        if name == "SYSTEM_PORT_LIST" and not self.layout.virtual_switch:
            return listed(list(self.by_type["SYSTEM_PORT"])[::-1])
        if held := {"VLAN": "VLAN_MEMBER", "BRIDGE": "BRIDGE_PORT"}.get(thing.type):
            return listed(list(self.by_type[held]))
        if name == "PAUSE_STATUS":
            return "false"
        return thing.written.get(name) or thing.innate.get(name) or self.live(key, name)
