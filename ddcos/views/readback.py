"""Reads the chips' tables and the links' real peers afresh. What many chips share is fetched once."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from ddcos import readback
from ddcos.base.errors import DdcosError
from ddcos.base.masks import mask_of
from ddcos.fabric.intent.selectors import Endpoint, expand
from ddcos.gnmi.client import GnmiClient
from ddcos.sdk.chip import Capability
from ddcos.sdk.tables import (
    BLOCK_TABLES,
    DEFAULT_TABLE,
    BlockKey,
    FibKey,
    FibPage,
    LinkSet,
    Table,
    Tables,
    table_named,
)
from ddcos.views.links import naming
from ddcos.views.reading import Answers, Connect, ask, bare

_TABLE = "/ddcos-chip:tables/table[name={}]"
_OWN_TABLES = (Table.IDENTITY, Table.PORTS, Table.FABRIC_LINKS, Table.REACHABILITY)
SHARED_TABLES = (
    *(Table.QOS, Table.INBAND_PORTS, Table.SYSTEM_PORTS, Table.NEIGHBORS),
    *(Table.ROUTER_INTERFACES, Table.NEXT_HOPS, Table.NEXT_HOP_GROUPS, Table.FIB),
)
_TENANT = _TABLE.format(Table.FIB) + "/tenant[name={}]"
NO_FIB = "its release has no FIB to read, so upgrade it"
_FIRST_READ = (
    _TABLE.format("*") + "/digest",
    *(_TABLE.format(table) + "/packed" for table in _OWN_TABLES),
    "/ddcos-chip:chip",
)
_AGENTS_VIEW = (
    "/ddcos-fabric:fabric-state/busy",
    "/ddcos-fabric:fabric-state/links",
    "/ddcos-fabric:fabric-state/reachability/spray-set[ports=*]",
    "/ddcos-port:hosts/neighbor[port=*][address=*]",
)
_BLOCKS_PER_READ = 500


class SeenLink(msgspec.Struct, rename="kebab", gc=False):
    port: str
    state: str = ""
    reason: str = ""
    carrier: bool = False
    peer_switch_id: int | None = None
    peer_port: str = ""


class Host(msgspec.Struct, frozen=True):
    port: str
    address: str
    mac: str


@dataclass(slots=True)
class ChipDump:
    """One box's chips, and what its agent means them to hold. Tables are shared, so never change them."""

    tables: Tables = field(default_factory=Tables)
    links: dict[int, SeenLink] = field(default_factory=dict)
    learns: bool = False
    """It learns reachability itself, and has no such table to read."""
    busy: bool = False
    meant_sprays: dict[LinkSet, tuple[str, ...]] = field(default_factory=dict)
    hosts: set[Host] = field(default_factory=set)
    has_fib: bool = True
    """Release 0.1.0 has none. Nor are its ports read, which are laid out otherwise."""
    routing: dict[str, dict[FibKey, FibPage]] = field(default_factory=dict)
    """`tables.fib`, by tenant."""

    @property
    def in_lanes(self) -> bool:
        return any("." in link.port for link in islice(self.links.values(), 1))


@lru_cache(maxsize=4096)
def link_number(port: str) -> int:
    return Endpoint("", port).link


@lru_cache(maxsize=4096)
def _link_set(selectors: str, in_lanes: bool) -> LinkSet:
    layout = naming(in_lanes)
    return mask_of(link for part in selectors.split() for port in expand(part) for link in layout.links(port))


@lru_cache(maxsize=1024)
def _names(selectors: str) -> tuple[str, ...]:
    return tuple(sys.intern(name) for selector in selectors.split() for name in expand(selector))


async def read_chips(
    connect: Connect,
    names: Iterable[str],
    shared: Iterable[Table] = SHARED_TABLES,
    every_tenant: bool = False,
    links: bool = True,
) -> Answers[ChipDump]:
    """Of the tables that NCPs have in common, only those in `shared` are filled in.

    A chip looks up only in the tenants of its own router interfaces, so by default the FIB has no others.
    Without `links`, only the tables are read, and nothing of what the agent sees or means.
    """
    return await ask(connect, names, _Reader(tuple(shared), every_tenant, links).read)


class _Reader:
    def __init__(self, shared: tuple[Table, ...], every_tenant: bool, links: bool) -> None:
        self._first = _FIRST_READ + _AGENTS_VIEW * links
        self._shared = shared
        self._every_tenant = every_tenant
        self._tables: dict[tuple[Table, str], dict[Any, Any]] = {}
        self._blocks: dict[tuple[Table, str], tuple[Any, ...]] = {}
        self._fetching: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._begun: set[Table] = set()

    async def read(self, name: str, client: GnmiClient) -> ChipDump:
        chip = ChipDump()
        try:
            found = await client.get_all(self._first, data_type="state")
            digests = {path.key("name"): value for path, value in found.items() if path.names[-1] == "digest"}
            chip.has_fib = not digests or Table.FIB in digests
            for path, value in found.items():
                if chip.has_fib or path.key("name") != Table.PORTS:
                    _take(chip, path.names[-1], path.key("name"), value)
        except (msgspec.ValidationError, KeyError, ValueError) as error:
            raise DdcosError(f"{name} sent state that cannot be read: {error}") from None
        for table in self._shared:
            empty = readback.table_digest(table, {})
            if digests.get(table, empty) == empty:
                continue
            if table is Table.FIB:
                await self._fib(client, chip)
            else:
                setattr(chip.tables, table, await self._table(client, table, digests[table]))
        return chip

    async def _fib(self, client: GnmiClient, chip: ChipDump) -> None:
        local = {each.vrf for each in chip.tables.router_interfaces.values()}
        for path, digest in (await client.get_all([_TENANT.format("*") + "/digest"])).items():
            vrf = table_named(path.key_values[-1])
            if vrf not in local and not self._every_tenant:
                continue
            async with self._fetching[Table.FIB, digest]:
                pages = self._tables.get((Table.FIB, digest))
                if pages is None:
                    text = await client.get(_TENANT.format(vrf or DEFAULT_TABLE) + "/packed")
                    pages = self._keep_table(Table.FIB, readback.unpack_table(Table.FIB, text or "[]"))
            chip.routing[vrf] = pages
            chip.tables.fib.update(pages)

    async def _table(self, client: GnmiClient, table: Table, digest: str) -> dict[Any, Any]:
        # The first of a kind comes whole; one that differs from it mostly has the same blocks.
        if table in BLOCK_TABLES and table not in self._begun:
            async with self._fetching[table]:
                if table not in self._begun:
                    entries = await self._whole(client, table)
                    self._begun.add(table)
                    return entries
        async with self._fetching[table, digest]:
            if (table, digest) in self._tables:
                return self._tables[table, digest]
            return await (self._by_blocks if table in BLOCK_TABLES else self._whole)(client, table)

    async def _whole(self, client: GnmiClient, table: Table) -> dict[Any, Any]:
        entries = readback.unpack_table(table, await client.get(_TABLE.format(table) + "/packed") or "[]")
        if table in BLOCK_TABLES:
            entries = {key: self._keep(table, key, block) for key, block in entries.items()}
        return self._keep_table(table, entries)

    async def _by_blocks(self, client: GnmiClient, table: Table) -> dict[Any, Any]:
        block = _TABLE.format(table) + "/block[owner={}][part={}]"
        listed = await client.get_all([block.format("*", "*") + "/digest"])
        digests = {BlockKey(*map(int, path.key_values[1:])): digest for path, digest in listed.items()}
        entries = {key: self._blocks.get((table, digest), ()) for key, digest in digests.items()}
        unknown = [key for key, known in entries.items() if not known]
        if len(unknown) > _BLOCKS_PER_READ:
            return await self._whole(client, table)
        paths = [block.format(*key) + "/packed" for key in unknown]
        for path, text in (await client.get_all(paths)).items() if paths else ():
            key = BlockKey(*map(int, path.key_values[1:]))
            entries[key] = self._keep(table, key, readback.unpack_block(table, text))
        return self._keep_table(table, entries)

    def _keep_table(self, table: Table, entries: dict[Any, Any]) -> dict[Any, Any]:
        """Under the digest of what arrived, since the table may have changed between two reads."""
        return self._tables.setdefault((table, readback.table_digest(table, entries)), entries)

    def _keep(self, table: Table, key: BlockKey, block: tuple[Any, ...]) -> tuple[Any, ...]:
        return self._blocks.setdefault((table, readback.block_digest(table, key, block)), block)


def _take(chip: ChipDump, node: str, table: str | None, value: Any) -> None:
    if node == "packed":
        setattr(chip.tables, str(table), readback.unpack_table(Table(str(table)), value))
    elif node == "chip":
        chip.learns = Capability.PROGRAMMED_REACHABILITY not in bare(value).get("capability", ())
    elif node == "busy":
        chip.busy = value
    elif node == "links":
        chip.links = {
            link_number(each.port): each for each in msgspec.convert(bare(value)["link"], list[SeenLink])
        }
    elif node == "spray-set":
        spray = bare(value)
        chip.meant_sprays[_link_set(spray["ports"], chip.in_lanes)] = _names(spray["destinations"])
    elif node == "neighbor":
        chip.hosts.add(msgspec.convert(bare(value), Host))
