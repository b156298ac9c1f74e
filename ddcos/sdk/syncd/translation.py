"""Keeps the desired objects equal to what the tables need, translating again only what a write touches.

A unit is one translator with its arguments: one port, one neighbour, one prefix. Entries that claim the
same thing, from whichever owner, share a unit.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ddcos.packets.ip import address_bytes
from ddcos.sdk.forwarding import Prefix, prefix_key
from ddcos.sdk.syncd.sai_objects import SaiObject, with_dependencies
from ddcos.sdk.syncd.store import SaiStore
from ddcos.sdk.syncd.translate import inband, ports, qos, routing, switch
from ddcos.sdk.syncd.translate.view import View, own_prefixes
from ddcos.sdk.tables import BLOCK_TABLES, Table, Tables

Unit = tuple[Callable[..., list[SaiObject]], tuple[Any, ...]]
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
            return [(ports.host_port, (key,)), *((routing.route, each) for each in own_prefixes(item))]
        case Table.FABRIC_LINKS:
            return [(switch.fabric_link, (key,))]
        case Table.INBAND_PORTS:
            return [(inband.inband_port, (key,))]
        case Table.SYSTEM_PORTS:
            return [(ports.system_port, (item.id,))]
        case Table.NEIGHBORS:
            return [(routing.neighbor, (item.vrf, item.address, item.system_port))]
        case _:
            return [(routing.route, (item.vrf, item.prefix))]


class Translator:
    def __init__(self, store: SaiStore) -> None:
        self._store = store
        self.names: dict[Unit, tuple[str, ...]] = {}
        """The objects that each unit needs, in the order found."""
        self.leftovers: dict[Unit, set[str]] = {}
        """Objects that a unit needs no more, and that have yet to be removed or reset."""

    def update(self, view: View, before: Mapping[tuple[Table, Any], Any], everything: bool = False) -> None:
        """`before` holds the old value of each entry that was written."""
        store, tables = self._store, view.tables
        changed: dict[Table, list[Any]] = {table: [] for table in Table}
        stale = set() if IDENTITY in self.names else {IDENTITY}
        if everything:
            stale.update(self.names)
        for (table, key), old in before.items():
            for item in set(items(table, old)) ^ set(items(table, tables[table].get(key))):
                changed[table].append(item)
                stale.update(units(table, key, item))
        stale.update(_dependants(tables, changed))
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


def _dependants(tables: Tables, changed: Mapping[Table, list[Any]]) -> Iterable[Unit]:
    """Units whose own entries are as they were, but which look at one that changed."""
    if changed[Table.FABRIC_LINKS]:
        yield IDENTITY
    system_ports = {port.id for port in changed[Table.SYSTEM_PORTS]}
    system_ports |= {port.system_port for port in changed[Table.PORTS]}
    if changed[Table.QOS]:
        yield from ((ports.host_port, (name,)) for name in tables.ports)
        system_ports |= {port.id for block in tables.system_ports.values() for port in block}
        yield from ((ports.system_port, (id,)) for id in system_ports)
    prefixes = {prefix_key(*own) for port in changed[Table.PORTS] for own in own_prefixes(port)}
    prefixes |= {prefix_key(route.vrf, route.prefix) for route in changed[Table.ROUTES]}
    addresses = {(host.vrf, host.address) for host in changed[Table.NEIGHBORS]}
    if not (system_ports or prefixes or addresses):
        return
    hosts = [host for block in tables.neighbors.values() for host in block]
    if system_ports or prefixes:
        lengths = {prefix[1:3] for prefix in prefixes}
        for host in hosts:
            if host.system_port in system_ports or _within(host.vrf, host.address, prefixes, lengths):
                addresses.add((host.vrf, host.address))
    for host in hosts:
        if (host.vrf, host.address) in addresses:
            yield from units(Table.NEIGHBORS, None, host)
    for block in tables.routes.values():
        for route in block:
            address = route.via or route.prefix.partition("/")[0]
            if route.system_port in system_ports or (route.vrf, address) in addresses:
                yield from units(Table.ROUTES, None, route)


def _within(vrf: str, address: str, prefixes: set[Prefix], lengths: set[tuple[int, int]]) -> bool:
    packed = address_bytes(address)
    size, value = 8 * len(packed), int.from_bytes(packed)
    return any(
        bits == size and (vrf, bits, length, value >> bits - length) in prefixes for bits, length in lengths
    )
