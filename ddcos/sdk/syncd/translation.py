"""Keeps the desired objects equal to what the tables need, translating again only what a write touches.

A unit is one translator with its arguments: one port, one neighbour, one page of routes. Entries that
claim the same thing, from whichever owner, share a unit.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ddcos.sdk import fib
from ddcos.sdk.syncd.sai_objects import Reference, SaiObject, with_dependencies
from ddcos.sdk.syncd.store import SaiStore
from ddcos.sdk.syncd.translate import inband, ports, qos, routing, switch
from ddcos.sdk.syncd.translate.index import host_of
from ddcos.sdk.syncd.translate.view import View, own_prefixes
from ddcos.sdk.tables import BLOCK_TABLES, FibKey, FibPage, Table, ToInterface, ToNextHop

Unit = tuple[Callable[..., list[SaiObject]], tuple[Any, ...]]
Changed = Mapping[Table, list[tuple[Any, Any]]]
"""The entries that came or went, each with its key."""
IDENTITY: Unit = (switch.identity, ())


def items(table: Table, value: Any) -> tuple[Any, ...]:
    """A block's entries, or the one entry of any other table."""
    if value is None:
        return ()
    return value if table in BLOCK_TABLES else (value,)


def units(table: Table, key: Any, item: Any) -> list[Unit]:
    match table:
        case Table.IDENTITY:
            return [IDENTITY]
        case Table.QOS:
            return [(qos.qos, ())]
        case Table.PORTS:
            return [(ports.host_port, (key,))]
        case Table.ROUTER_INTERFACES:
            return [(routing.router_interface, (key,))]
        case Table.FABRIC_LINKS:
            return [(switch.fabric_link, (key,))]
        case Table.INBAND_PORTS:
            return [(inband.inband_port, (key,))]
        case Table.SYSTEM_PORTS:
            return [(ports.system_port, (item.id,))]
        case Table.NEIGHBORS:
            return [(routing.neighbor, (host_of(item),))]
        case Table.NEXT_HOPS:
            return [(routing.next_hop, (key,))]
        case Table.NEXT_HOP_GROUPS:
            return [(routing.next_hop_group, (key,))]
        case Table.FIB:
            return [(routing.fib_page, (key,))]
        case _:
            return []


class Translator:
    def __init__(self, store: SaiStore) -> None:
        self._store = store
        self._hops: dict[int, Reference] = {}
        """What the routes to each resolved next hop lead to."""
        self.names: dict[Unit, tuple[str, ...]] = {}
        """The objects that each unit needs, in the order found."""
        self.leftovers: dict[Unit, set[str]] = {}
        """Objects that a unit needs no more, and that have yet to be removed or reset."""

    def update(self, view: View, before: Mapping[tuple[Table, Any], Any], everything: bool = False) -> None:
        """`before` holds the old value of each entry that was written."""
        store, tables = self._store, view.tables
        stale = set(self.names) if everything else set()
        if IDENTITY not in self.names:
            stale.add(IDENTITY)
        changed: dict[Table, list[tuple[Any, Any]]] = {table: [] for table in Table}
        for (table, key), old in before.items():
            was, now = set(items(table, old)), set(items(table, tables[table].get(key)))
            for present, differing in ((False, was - now), (True, now - was)):
                for item in differing:
                    view.index.note(table, key, item, present)
                    changed[table].append((key, item))
                    stale.update(units(table, key, item))
        if changed[Table.PORTS] or changed[Table.ROUTER_INTERFACES]:
            view.ports_changed()
        stale.update(_hardware_dependants(view, changed), self._routing_dependants(view, changed, before))
        fresh = {unit: with_dependencies(unit[0](view, *unit[1])) for unit in stale}
        touched: set[str] = set()
        for unit, objects in fresh.items():
            old_names = self.names.pop(unit, ())
            store.release(old_names)
            touched.update(old_names, objects)
            if dropped := set(old_names) - objects.keys():
                self.leftovers.setdefault(unit, set()).update(dropped)
        for unit, objects in fresh.items():
            store.hold(objects)
            if objects:
                self.names[unit] = tuple(objects)
        store.compare(touched)

    def _routing_dependants(
        self, view: View, changed: Changed, before: Mapping[tuple[Table, Any], Any]
    ) -> Iterator[Unit]:
        """Units whose own entries are as they were, but which look at one that changed."""
        tables, index = view.tables, view.index
        names = {name for name, _ in (*changed[Table.PORTS], *changed[Table.ROUTER_INTERFACES])}
        local = (*(port for _, port in changed[Table.PORTS]), *filter(None, map(tables.ports.get, names)))
        system_ports = {port.system_port for port in local} | {
            port.id for _, port in changed[Table.SYSTEM_PORTS]
        }
        hosts = {host_of(neighbor) for _, neighbor in changed[Table.NEIGHBORS]}
        hosts.update(host for id in system_ports for host in index.hosts_on.get(id, ()))
        pages: set[FibKey] = set()
        if system_ports:
            vrfs = {each.vrf for _, each in (*changed[Table.ROUTER_INTERFACES], *changed[Table.SYSTEM_PORTS])}
            vrfs |= {tables.router_interfaces[name].vrf for name in names & tables.router_interfaces.keys()}
            vrfs |= {owned.port.vrf for id in system_ports if (owned := index.system_port(id))}
            subnets = (ToInterface(vrf, id) for vrf in vrfs for id in system_ports)
            pages.update(key for target in subnets for key in index.pages_to.get(target, ()))
        for host in hosts:
            keys = index.pages_to.get(ToInterface(host.vrf, host.system_port), ())
            pages.update(key for key in keys if key.length == key.address_bits)
        for _, interface in changed[Table.ROUTER_INTERFACES]:
            for key, bit in (fib.locate_prefix(interface.vrf, prefix) for prefix in own_prefixes(interface)):
                pages.add(key)
                hosts.update(index.hosts_within(key, 1 << bit))
        for key in {key for key, _ in changed[Table.FIB]}:
            hosts.update(index.hosts_within(key, _differing(before[Table.FIB, key], tables.fib.get(key))))
            if not key.length:
                names.update(name for name, each in tables.router_interfaces.items() if each.vrf == key.vrf)
        ids = {id for id, _ in changed[Table.NEXT_HOPS]}
        for id in ids.union(*(index.next_hop_ids.get(host, ()) for host in hosts)):
            yield routing.next_hop, (id,)
            yield from ((routing.next_hop_group, (group,)) for group in index.groups_with.get(id, ()))
            old, new = self._hops.pop(id, None), routing.destination(view, ToNextHop(id))
            if new:
                self._hops[id] = new
            if new != old:
                pages.update(index.pages_to.get(ToNextHop(id), ()))
        yield from ((routing.router_interface, (name,)) for name in names)
        yield from ((routing.neighbor, (host,)) for host in hosts)
        yield from ((routing.fib_page, (key,)) for key in pages)

    def prune(self) -> None:
        left = {unit: names & self._store.pending for unit, names in self.leftovers.items()}
        self.leftovers = {
            unit: rest for unit, names in left.items() if (rest := names - self._store.desired.keys())
        }

    def missing(self, units: Iterable[Unit]) -> list[str]:
        pending = self._store.pending
        return [name for unit in units for name in self.names.get(unit, ()) if name in pending]

    def left_over(self, units: Iterable[Unit]) -> list[str]:
        return [name for unit in units for name in sorted(self.leftovers.get(unit, ()))]


def _hardware_dependants(view: View, changed: Changed) -> Iterator[Unit]:
    if changed[Table.FABRIC_LINKS]:
        yield IDENTITY
    if changed[Table.IDENTITY]:
        yield from ((switch.fabric_link, (link,)) for link in view.tables.fabric_links)
    if changed[Table.QOS]:
        yield from ((ports.host_port, (name,)) for name in view.tables.ports)
        yield from ((ports.system_port, (id,)) for id in view.index.system_ports())


def _differing(old: FibPage | None, new: FibPage | None) -> int:
    """The mask of the prefixes that came, went or changed."""
    before, after = (dict(page.routes if page else ()) for page in (old, new))
    mask = 0
    for target in before.keys() | after.keys():
        mask |= before.get(target, 0) ^ after.get(target, 0)
    return mask
