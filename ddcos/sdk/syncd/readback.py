"""The tables as syncd really holds them: a noted entry counts only where the stored objects bear it out."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ddcos.sdk.syncd import sai, values
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.store import SaiStore
from ddcos.sdk.syncd.translate.switch import isolated_by_links
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.syncd.translation import IDENTITY, Translator, items, units
from ddcos.sdk.tables import BLOCK_TABLES, DEFAULT_VRF, BlockKey, FabricLink, Neighbor, Route, Table, Tables

STRAYS = BlockKey(0xFFFF)
"""The block, of no NCP, that shows routes and neighbours which no entry accounts for."""


def read_back(
    view: View, store: SaiStore, translation: Translator, leaving: Mapping[tuple[Table, Any], tuple[Any, ...]]
) -> Tables:
    """`leaving` holds withdrawn entries. Each is shown until the last of its objects is gone."""
    tables = view.tables.copy()
    if not store.pending:
        return tables
    for table in (Table.QOS, Table.PORTS, Table.INBAND_PORTS, *BLOCK_TABLES):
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
        unit for (table, key), old in leaving.items() for item in old for unit in units(table, key, item)
    )
    _add_strays(tables, store, set(translation.left_over(withdrawn)))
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
    if not missing:
        return item
    if table is Table.NEIGHBORS and store.desired[missing[0]].entry and missing[0] in store.made:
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
        if place and place.kind in sai.ENTRIES:
            address, _ = values.entry_parts(place.kind, place.key)
            if place.kind is SaiType.ROUTE_ENTRY:
                tables.routes[STRAYS] = (*tables.routes.get(STRAYS, ()), Route(DEFAULT_VRF, address, 0))
            else:
                host = _neighbor(store.attributes(name), Neighbor(DEFAULT_VRF, address, "", 0, 0))
                tables.neighbors[STRAYS] = (*tables.neighbors.get(STRAYS, ()), host)
