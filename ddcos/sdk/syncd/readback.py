"""The tables as syncd really holds them: a noted entry counts only where the stored objects bear it out."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ddcos.sdk import fib
from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.store import SaiStore
from ddcos.sdk.syncd.translate.routing import destination, route_place
from ddcos.sdk.syncd.translate.switch import isolated_by_links
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.syncd.translation import IDENTITY, Translator, items, units
from ddcos.sdk.tables import (
    BLOCK_TABLES,
    DEFAULT_VRF,
    BlockKey,
    Discard,
    FabricLink,
    FibKey,
    Neighbor,
    Table,
    Tables,
    Target,
    ToGroup,
    ToNextHop,
)

STRAYS = BlockKey(0xFFFF)
"""The block, of no NCP, that shows neighbours which no entry accounts for."""
_JUDGED_WHOLE = (
    Table.QOS,
    Table.PORTS,
    Table.ROUTER_INTERFACES,
    Table.INBAND_PORTS,
    Table.SYSTEM_PORTS,
    Table.NEIGHBORS,
    Table.NEXT_HOPS,
    Table.NEXT_HOP_GROUPS,
)


def read_back(
    view: View, store: SaiStore, translation: Translator, leaving: Mapping[tuple[Table, Any], tuple[Any, ...]]
) -> Tables:
    """`leaving` holds withdrawn entries. Each is shown until the last of its objects is gone."""
    tables = view.tables.copy()
    if not store.pending:
        return tables
    for table in _JUDGED_WHOLE:
        keys = dict.fromkeys([*view.tables[table], *(key for each, key in leaving if each is table)])
        for key in keys:
            held = [
                *(
                    _held(store, translation, table, key, item)
                    for item in items(table, view.tables[table].get(key))
                ),
                *leaving.get((table, key), ()),
            ]
            if present := tuple(item for item in held if item is not None):
                tables[table][key] = present if table in BLOCK_TABLES else present[0]
            else:
                tables[table].pop(key, None)
    _read_isolation(view, store, translation, tables)
    withdrawn = (
        unit
        for (table, key), old in leaving.items()
        if table is not Table.FIB
        for item in old
        for unit in units(table, key, item)
    )
    explained = set(translation.left_over(withdrawn))
    _add_strays(tables, store, explained)
    _read_routes(view, store, tables, explained)
    return tables


def _read_isolation(view: View, store: SaiStore, translation: Translator, tables: Tables) -> None:
    for link, ports in view.inventory.links.items():
        noted = tables.fabric_links.get(link, FabricLink())
        # Any one lane that differs makes the link differ.
        for name in store.pending & ports.keys():
            stored = store.attributes(name)
            entry = FabricLink(stored.get("ADMIN_STATE") != "false", stored.get("FABRIC_ISOLATE") == "true")
            if entry != noted:
                tables.fabric_links[link] = entry
    if Feature.CHIP_ISOLATION in view.lacking:
        isolated = isolated_by_links(view) and not translation.missing([IDENTITY])
    else:
        isolated = store.attributes("switch isolation").get("SWITCH_ISOLATE") == "true"
    if not store.pending.isdisjoint(view.inventory.spare_links):
        # No table holds these ports. It is the identity that isolates them, so that is not in place.
        tables.identity.clear()
    elif tables.identity or not isolated:
        tables.identity[0] = replace(view.boot, isolated=isolated)


def _held(store: SaiStore, translation: Translator, table: Table, key: Any, item: Any) -> Any:
    missing = translation.missing(units(table, key, item))
    if table is Table.NEXT_HOP_GROUPS and translation.left_over(units(table, key, item)):
        return None
    if table in (Table.NEXT_HOPS, Table.NEXT_HOP_GROUPS):
        # It is there although its neighbour may differ.
        missing = [name for name in missing if name not in store.made]
    if not missing:
        return item
    if table is Table.NEIGHBORS and missing[0].startswith("neighbor ") and missing[0] in store.made:
        found = _neighbor(store.attributes(missing[0]), item)
        return None if found == item else found
    return None


def _neighbor(stored: Mapping[str, str], host: Neighbor) -> Neighbor:
    mac = stored.get("DST_MAC_ADDRESS", "00:00:00:00:00:00").lower()
    return replace(host, mac=mac, encap_index=int(stored.get("ENCAP_INDEX", 0)))


def _add_strays(tables: Tables, store: SaiStore, explained: set[str]) -> None:
    """Their tenant and port are not known, and read as the default VRF and port 0."""
    for name in sorted(store.pending - store.desired.keys() - explained):
        place = store.made.get(name)
        if place and place.kind is SaiType.NEIGHBOR_ENTRY:
            address, _ = values.entry_parts(place.kind, place.key)
            host = _neighbor(store.attributes(name), Neighbor(DEFAULT_VRF, address, "", 0, 0))
            tables.neighbors[STRAYS] = (*tables.neighbors.get(STRAYS, ()), host)


def _read_routes(view: View, store: SaiStore, tables: Tables, explained: set[str]) -> None:
    """Each route that differs is shown as it is stored. One to an unknown place reads as a discard."""
    differing = {name: place for name in store.pending - explained if (place := route_place(name))}
    if not differing:
        return
    possible = {
        *view.index.pages_to,
        *map(ToNextHop, view.tables.next_hops),
        *map(ToGroup, view.tables.next_hop_groups),
    }
    named = ((target, destination(view, target)) for target in possible)
    known = {store.resolve(reference): target for target, reference in named if reference}
    pages: dict[FibKey, dict[int, Target]] = {}
    for name, (key, bit) in differing.items():
        if key not in pages:
            pages[key] = fib.targets(tables.fib[key]) if key in tables.fib else {}
        wanted, stored = pages[key].pop(bit, None), store.attributes(name)
        # Another table's entry may want it, and then that entry shows the fault.
        if name in store.made and (wanted or name not in store.desired):
            forwards = stored.get("PACKET_ACTION", "FORWARD").endswith("FORWARD")
            found = known.get(stored.get("NEXT_HOP_ID", ""), Discard()) if forwards else Discard()
            if found != wanted:
                pages[key][bit] = found
    for key, targets in pages.items():
        masks: Counter[Target] = Counter()
        for bit, target in targets.items():
            masks[target] |= 1 << bit
        if page := fib.make_page(masks):
            tables.fib[key] = page
        else:
            tables.fib.pop(key, None)
