"""Compares every entry on the host side of each chip, but for its routes, with what it should be."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

from msgspec import structs

from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.qos import lossless
from ddcos.platform.ids import Role
from ddcos.sdk.tables import Entry, Identity, Neighbor, SystemPort, Table
from ddcos.views.graph import Sprays
from ddcos.views.readback import ChipDump, Host
from ddcos_controller.assurance.verify import expected
from ddcos_controller.assurance.verify.findings import Difference, Fault, first_few

_Blocks = tuple[tuple[Any, ...], ...]


def _differences(
    actual: Mapping[Any, Entry], wanted: Mapping[Any, Entry], label: Callable[[Any, Any], str]
) -> list[Difference]:
    if actual == wanted:
        return []
    found = [(label(key, entry), "is missing") for key, entry in wanted.items() if key not in actual]
    for key, entry in actual.items():
        if key not in wanted:
            found.append((label(key, entry), "should not be there"))
        elif entry != wanted[key]:
            pairs = zip(
                entry.__struct_fields__, structs.astuple(entry), structs.astuple(wanted[key]), strict=True
            )
            wrong = (f"{name} is {has!r}, not {should!r}" for name, has, should in pairs if has != should)
            found.append((label(key, wanted[key]), "; ".join(wrong)))
    return first_few(found)


def _keyed(entries: Iterable[Any]) -> dict[Hashable, Any]:
    """A second entry under one key gets a key of its own, and so shows as extra."""
    found: dict[Hashable, Any] = {}
    for entry in entries:
        key = entry.id if isinstance(entry, SystemPort) else (entry.vrf, entry.address)
        found[(key, len(found)) if key in found else key] = entry
    return found


def _flat(blocks: _Blocks) -> Iterator[Any]:
    return (entry for block in blocks for entry in block)


class EntryCheck:
    def __init__(
        self,
        plan: Fabric,
        chips: Mapping[str, ChipDump],
        reach: Sprays,
        peering: Mapping[str, Collection[str]],
    ) -> None:
        """`peering` has each NCP's ports with a BGP session, whether or not the intent made it."""
        self._peering = peering
        self._plan = plan
        self._chips = chips
        self._reach = reach
        self._ncps = {box.switch_id: box.name for box in plan.topology.ncps}
        self._read = {ncp: name for ncp, name in self._ncps.items() if name in chips}
        self._ends = {port.system_port: port for port in plan.all_host_ports()}
        self._by_owner: dict[int, dict[int, _Blocks]] = {}
        # Equal tables and blocks are one object, so each is judged once, by its id.
        self._compared: dict[Hashable, list[Difference]] = {}
        self._wrong: dict[int, dict[int, list[Difference]]] = {}
        self._ports = {name: expected.host_ports(plan, name) for name in self._read.values()}
        self._wanted: dict[tuple[Table, int], dict[Hashable, Any]] = {}
        self._owner_faults: list[Fault] = []
        for ncp, name in self._read.items():
            self._wanted[Table.SYSTEM_PORTS, ncp] = _keyed(
                expected.system_ports(plan, name, self._ports[name])
            )
            self._wanted[Table.NEIGHBORS, ncp] = self._neighbors(ncp, name)

    def faults(self) -> Iterator[Fault]:
        yield from self._owner_faults
        for name, chip in self._chips.items():
            box = self._plan.boxes[name]
            held, ids = chip.tables.identity, self._plan.ids
            wanted = {
                index: Identity(ids.switch_id(box.slot, index + 1), box.role, ids, identity.isolated)
                for index, identity in held.items()
            }
            faults = [Fault(name, Table.IDENTITY, *d) for d in _differences(held, wanted, lambda *_: "")]
            if box.role is Role.NCP:
                faults += [*self._own_tables(name, chip), *self._blocks(name, chip)]
            yield from faults

    def _own_tables(self, name: str, chip: ChipDump) -> Iterator[Fault]:
        plan, tables = self._plan, chip.tables
        ports = dict(self._ports[name])
        for port, planned in plan.host_ports(name).items():
            # Where the intent is silent, an operator may shut a port on the box.
            if planned.enabled is None and port in tables.ports:
                ports[port] = structs.replace(ports[port], enabled=tables.ports[port].enabled)
        qos = lossless.derive_qos(plan.qos, plan.boxes[name].platform, plan.ids.voqs_per_port)
        inband = expected.inband_ports(plan.ids)
        bgp = plan.bgp(name)
        peering = {*self._peering.get(name, ()), *(each.port for each in (bgp.sessions if bgp else ()))}
        interfaces = expected.router_interfaces(plan, name, peering)
        for table, wanted in (
            ((Table.PORTS, ports), (Table.ROUTER_INTERFACES, interfaces)) if chip.has_fib else ()
        ):
            found = _differences(tables[table], wanted, lambda port, _: str(port))
            yield from (Fault(name, table, *difference) for difference in found)
        for table, found in (
            (Table.QOS, _differences(tables.qos, {0: qos}, lambda *_: "")),
            (
                Table.INBAND_PORTS,
                _differences(tables.inband_ports, inband, lambda ncp, _: plan.ids.box_name(ncp)),
            ),
        ):
            yield from (Fault(name, table, *difference) for difference in found)

    def _owned(self, table: Mapping[Any, tuple[Any, ...]]) -> dict[int, _Blocks]:
        if id(table) not in self._by_owner:
            owned: defaultdict[int, _Blocks] = defaultdict(tuple)
            for key in sorted(table):
                owned[key.owner] += (table[key],)
            self._by_owner[id(table)] = dict(owned)
        return self._by_owner[id(table)]

    def _blocks(self, name: str, chip: ChipDump) -> Iterator[Fault]:
        """A record comes in-band, so that of an NCP out of reach may rightly be old or gone."""
        own, reach = self._plan.boxes[name].switch_id, self._reach[name]
        for table in (Table.SYSTEM_PORTS, Table.NEIGHBORS):
            entries = chip.tables[table]
            if id(entries) not in self._wrong:
                self._wrong[id(entries)] = self._wrong_owners(table, entries)
            for owner, found in self._wrong[id(entries)].items():
                if owner == own or owner in reach or owner not in self._ncps:
                    yield from (Fault(name, table, *difference) for difference in found)

    def _wrong_owners(
        self, table: Table, entries: Mapping[Any, tuple[Any, ...]]
    ) -> dict[int, list[Difference]]:
        owned, wrong = self._owned(entries), {}
        for owner in (*self._read, *(owned.keys() - self._ncps.keys())):
            blocks = owned.get(owner, ())
            key = table, owner, *map(id, blocks)
            if key not in self._compared:
                wanted = self._wanted.get((table, owner), {})
                self._compared[key] = _differences(_keyed(_flat(blocks)), wanted, self._label)
            if self._compared[key]:
                wrong[owner] = self._compared[key]
        return wrong

    def _end(self, system_port: int) -> str:
        port = self._ends.get(system_port)
        return str(port.endpoint) if port else f"system port {system_port}"

    def _label(self, _: object, entry: SystemPort | Neighbor) -> str:
        if isinstance(entry, SystemPort):
            return f"{entry.id} ({self._end(entry.id) if entry.id in self._ends else entry.name})"
        tenant = f" in tenant {entry.vrf}" if entry.vrf else ""
        return f"{entry.address}{tenant} on {self._end(entry.system_port)}"

    def _neighbors(self, ncp: int, name: str) -> dict[Hashable, Any]:
        """Hosts are as their own NCP's agent heard them. Encap indexes are as most chips have them."""
        ports = self._plan.host_ports(name)
        owner_first = dict.fromkeys((name, *self._read.values()))  # so that it wins a tie
        copies = [self._owned(self._chips[each].tables.neighbors).get(ncp, ()) for each in owner_first]
        votes = Counter(tuple(map(id, blocks)) for blocks in copies)
        versions = {tuple(map(id, blocks)): blocks for blocks in copies}
        indexes: dict[tuple[int, str], int] = {}
        for version, _ in reversed(votes.most_common()):
            indexes |= {
                (each.system_port, each.address): each.encap_index for each in _flat(versions[version])
            }
        wanted, holders = [], dict[int, Host]()
        for host in sorted(self._chips[name].hosts, key=structs.astuple):
            if port := ports.get(host.port):
                index = indexes.get((port.system_port, host.address), 0)
                wanted.append(entry := Neighbor(port.tenant, host.address, host.mac, port.system_port, index))
                twin = holders.setdefault(index, host)
                if index and (twin.port, twin.mac) != (host.port, host.mac):
                    problem = f"shares encap index {index} with {twin.address} on {twin.port}"
                    self._owner_faults.append(Fault(name, Table.NEIGHBORS, self._label(None, entry), problem))
        return _keyed(wanted)
