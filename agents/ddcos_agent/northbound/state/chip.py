"""`/ddcos-chip:chip` and `/ddcos-chip:tables`: what the chip offers, and what is read back from it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ddcos import readback
from ddcos.config import Selection, Tree
from ddcos.sdk import fib
from ddcos.sdk.chip import Limits
from ddcos.sdk.tables import (
    BLOCK_TABLES,
    DEFAULT_TABLE,
    INBAND_VOQS,
    BlockKey,
    FibKey,
    FibPage,
    Neighbor,
    NextHop,
    SystemPort,
    Table,
    Tables,
    Target,
    ToGroup,
    ToInterface,
    ToNextHop,
)
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.rib import named_prefixes
from ddcos_agent.northbound.state.trees import keyed, present


class TableUsage(NamedTuple):
    name: str
    used: int
    limit: int


class ChipState:
    def __init__(self, agent: BoxAgent, readings: Readings) -> None:
        self._agent = agent
        self._readings = readings

    async def chip(self, wanted: Selection) -> Tree:
        description = self._agent.description
        state: dict[str, object] = {
            "platform": description.platform,
            "serial": description.serial,
            "backend": description.backend,
            "capability": tuple(sorted(map(str, description.capabilities))),
        }
        if "available" in wanted or "drops" in wanted:
            counters = await self._readings.counters()
            state["available"] = counters is not None
            drops = ({"reason": why, "count": n} for why, n in counters.drops.items()) if counters else ()
            state["drops"] = present({"drop": keyed(drops, "reason")})
        if "usage" in wanted:
            resources = (used._asdict() for used in usage(self._agent.first.tables(), description.limits))
            state["usage"] = present({"resource": keyed(resources, "name")})
        return present(state)

    async def tables(self, wanted: Selection) -> Tree | None:
        tables = await self._readings.tables()
        if tables is None:
            return None
        wanted = wanted.child("table")
        asked = ((table, wanted.entry((str(table),))) for table in Table)
        entries = (
            _table(table, tables[table], members, _is_named(wanted, str(table)))
            for table, members in asked
            if members
        )
        return present({"table": keyed(entries, "name")})


def usage(tables: Tables, limits: Limits) -> list[TableUsage]:
    """Of each table that this chip has."""
    inband = len(tables.inband_ports)
    voqs_per_port = tables.identity[0].plan.voqs_per_port if tables.identity else 0
    ports, groups = _count(tables.system_ports), tables.next_hop_groups.values()
    resources = (
        TableUsage("system-ports", ports + inband, limits.system_ports),
        TableUsage("voqs", ports * voqs_per_port + inband * INBAND_VOQS, limits.voqs),
        TableUsage("neighbors", _count(tables.neighbors), limits.neighbors),
        TableUsage("routes", fib.count(tables.fib), limits.routes),
        TableUsage("next-hop-groups", len(groups), limits.ecmp_groups),
        TableUsage("group-members", sum(len(group.members) for group in groups), limits.ecmp_members),
    )
    return [resource for resource in resources if resource.limit]


def _count(blocks: Mapping[BlockKey, tuple[Any, ...]]) -> int:
    return sum(map(len, blocks.values()))


def _is_named(wanted: Selection, first_key: object) -> bool:
    return any(key[0] == first_key for key in wanted.named_keys())


def _table(table: Table, entries: Mapping[Any, Any], wanted: Selection, named: bool) -> Tree:
    in_blocks = table in BLOCK_TABLES
    size = _count(entries) if in_blocks else fib.count(entries) if table is Table.FIB else len(entries)
    state: dict[str, object] = {"name": str(table), "entries": size}
    if "digest" in wanted:
        state["digest"] = readback.table_digest(table, entries)
    if named and "packed" in wanted:
        state["packed"] = readback.pack_table(entries)
    if named and in_blocks and (blocks := wanted.child("block")):
        state["block"] = {
            tuple(key): _block(table, key, block, members, _is_named(blocks, key.owner))
            for key, block in entries.items()
            if (members := blocks.entry(tuple(key)))
        }
    if named and table is Table.NEXT_HOPS and "next-hop" in wanted:
        state["next-hop"] = keyed((_next_hop(*item) for item in entries.items()), "id")
    if named and table is Table.NEXT_HOP_GROUPS and "group" in wanted:
        state["group"] = keyed(({"id": key, "member": each.members} for key, each in entries.items()), "id")
    if named and table is Table.FIB and (tenants := wanted.child("tenant")):
        state["tenant"] = keyed(_tenants(entries, tenants), "name")
    return present(state)


def _tenants(entries: Mapping[FibKey, FibPage], asked: Selection) -> Iterator[Tree]:
    for vrf, pages in readback.by_tenant(entries).items():
        name = vrf or DEFAULT_TABLE
        if wanted := asked.entry((name,)):
            size = fib.count(pages)
            state: dict[str, object] = {"name": name, "entries": size}
            if "digest" in wanted:
                state["digest"] = readback.table_digest(Table.FIB, pages)
            if "packed" in wanted.members:
                state["packed"] = readback.pack_table(pages)
            prefixes = named_prefixes(wanted, size, name)
            routes = (_route(*route) for prefix in prefixes for route in _routes(pages, vrf, prefix))
            yield present({**state, "route": keyed(routes, "prefix")})


def _routes(pages: Mapping[FibKey, FibPage], vrf: str, prefix: str | None) -> Iterator[tuple[str, Target]]:
    if prefix is None:
        for item in sorted(pages.items()):
            yield from fib.prefixes(*item)
        return
    with suppress(ValueError, KeyError):
        key, bit = fib.locate_prefix(vrf, prefix)
        yield prefix, fib.targets(pages[key])[bit]


def _block(table: Table, key: BlockKey, block: tuple[Any, ...], wanted: Selection, named: bool) -> Tree:
    state: dict[str, object] = {
        **key._asdict(),
        "digest": readback.block_digest(table, key, block),
        "entries": len(block),
    }
    if named and "packed" in wanted:
        state["packed"] = readback.pack_block(block)
    if named and table is Table.SYSTEM_PORTS and "system-port" in wanted:
        state["system-port"] = keyed(map(_system_port, block), "id")
    if named and table is Table.NEIGHBORS and "neighbor" in wanted:
        state["neighbor"] = keyed(map(_neighbor, block), "system-port", "address")
    return present(state)


def _system_port(port: SystemPort) -> Tree:
    sizes = {"speed-gbps": port.speed_gbps, "mtu": port.mtu, "voqs": port.voqs}
    return present({"id": port.id, "name": port.name, "tenant": port.vrf, **sizes})


def _neighbor(neighbor: Neighbor) -> Tree:
    way = {"system-port": neighbor.system_port, "encap-index": neighbor.encap_index}
    return present({"address": neighbor.address, "mac": neighbor.mac, "tenant": neighbor.vrf, **way})


def _next_hop(key: int, hop: NextHop) -> Tree:
    return present({"id": key, "system-port": hop.system_port, "address": hop.address, "tenant": hop.vrf})


def _route(prefix: str, target: Target) -> Tree:
    match target:
        case ToInterface():
            return {"prefix": prefix, "system-port": target.system_port}
        case ToNextHop():
            return {"prefix": prefix, "next-hop": target.id}
        case ToGroup():
            return {"prefix": prefix, "group": target.id}
    return {"prefix": prefix, "discard": True}
