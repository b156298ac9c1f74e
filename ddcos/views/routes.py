"""The routes that the chips hold, each with the reason that its agent gives for it."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from ddcos.base.errors import DdcosError
from ddcos.base.masks import members
from ddcos.base.wording import counted
from ddcos.gnmi.client import GnmiClient
from ddcos.readback import RibPath, unpack_rib
from ddcos.sdk import fib
from ddcos.sdk.forwarding import Forwarding
from ddcos.sdk.tables import DEFAULT_TABLE, NO_PORT, Discard, FibKey, Table, Target, ToInterface, table_named
from ddcos.views.readback import NO_FIB, ChipDump, read_chips
from ddcos.views.reading import ask, bare
from ddcos.views.rows import RouteRow, Shown
from ddcos.views.source import Source
from ddcos.views.tables import port_names

_RIB = "/ddcos-rib:rib/"
_TABLES = (Table.SYSTEM_PORTS, Table.ROUTER_INTERFACES, Table.NEXT_HOPS, Table.NEXT_HOP_GROUPS, Table.FIB)

KnownPaths = dict[FibKey, dict[int, tuple[RibPath, ...]]]
"""By page, and by bit in it."""


async def read_paths(client: GnmiClient, prefixes: Sequence[str], own_only: bool = False) -> KnownPaths:
    """To these prefixes in every table, or with none to all."""
    if not prefixes:
        text = await client.get(_RIB + ("packed-own" if own_only else "packed"), data_type="state")
        choices, pages = unpack_rib(text or "[[],[]]")
        return {key: {bit: choices[n] for n, mask in masks for bit in members(mask)} for key, masks in pages}
    known: KnownPaths = {}
    asked = (f"{_RIB}table[name=*]/route[prefix={prefix}]" for prefix in prefixes)
    for path, route in (await client.get_all(asked, data_type="state")).items():
        try:
            key, bit = fib.locate_prefix(table_named(path.key_values[0]), path.key_values[1])
            known.setdefault(key, {})[bit] = msgspec.convert(bare(route)["path"], tuple[RibPath, ...])
        except (KeyError, ValueError) as error:
            raise DdcosError(f"{client.address} sent a route that cannot be read: {error}") from None
    return known


async def routes(source: Source) -> Shown[RouteRow]:
    """Every NCP holds everyone's routes, so for the whole fabric each gives only its own."""
    whole, prefixes = source.whole_fabric, source.routes.prefixes
    chips = await read_chips(source.connect, source.ncps, _TABLES, every_tenant=not whole)
    old = {name: NO_FIB for name, chip in chips.found.items() if not chip.has_fib}
    names = (name for name, chip in chips.found.items() if chip.has_fib and chip.tables.identity)
    ribs = await ask(source.connect, names, lambda _, client: read_paths(client, prefixes, whole))
    listing = _Listing(source)
    for name, known in ribs.found.items():
        await asyncio.to_thread(listing.add, name, chips.found[name], known)
    notes = [f"Not in use: {counted(listing.hidden, 'path')}, which --all shows."] if listing.hidden else []
    if len(prefixes) == 1 and ribs.found and not listing.rows and not listing.hidden:
        address = prefixes[0].partition("/")[0]
        notes.append(f"No route to exactly {prefixes[0]}. '--prefix {address}' finds the longest match.")
    return Shown(items=listing.rows, missing=chips.missing | old | ribs.missing, notes=notes)


@dataclass
class _Listing:
    source: Source
    rows: list[RouteRow] = field(default_factory=list)
    hidden: int = 0
    _discards: set[tuple[str, str]] = field(default_factory=set)
    """Every NCP of a tenant has its discard routes, so the whole fabric shows each once."""

    def add(self, box: str, chip: ChipDump, known: KnownPaths) -> None:
        whole, forwarding = self.source.whole_fabric, Forwarding(chip.tables)
        ends = port_names(chip, whole)
        merged: dict[tuple[str, Target | None, tuple[RibPath, ...]], list[RibPath]] = {}
        for key, bit, target in self._places(chip, known):
            case = key.vrf, target, known.get(key, {}).get(bit, ())
            if case not in merged:
                merged[case] = [
                    path
                    for path in _as_in_chip(forwarding, *case)
                    if not whole
                    or (path.tenant == key.vrf and (path.system_port is None or path.system_port in ends))
                ]
            for path in merged[case]:
                self._add(box, key.vrf, fib.prefix_text(key, bit), path, ends)

    def _places(self, chip: ChipDump, known: KnownPaths) -> Iterator[tuple[FibKey, int, Target | None]]:
        pages, prefixes = chip.tables.fib, self.source.routes.prefixes
        if prefixes:
            for vrf in sorted({*chip.routing, *(() if self.source.whole_fabric else (k.vrf for k in known))}):
                for key, bit in (fib.locate_prefix(vrf, prefix) for prefix in prefixes):
                    target = fib.targets(pages[key]).get(bit) if key in pages else None
                    yield key, bit, target
                    if target is not None:
                        break
            return
        # For the whole fabric, only what the NCP says is its own is looked up: the rest is on other rows.
        for key in sorted(known.keys() if self.source.whole_fabric else known.keys() | pages.keys()):
            held, said = fib.targets(pages[key]) if key in pages else {}, known.get(key, {})
            bits = said.keys() if self.source.whole_fabric else said.keys() | held.keys()
            yield from ((key, bit, held.get(bit)) for bit in sorted(bits))

    def _add(self, box: str, vrf: str, prefix: str, path: RibPath, ends: dict[int, str]) -> None:
        port = path.system_port
        if port is None and self.source.whole_fabric:
            if (vrf, prefix) in self._discards:
                return
            self._discards.add((vrf, prefix))
        if not path.active and not self.source.routes.unused:
            self.hidden += 1
            return
        self.rows.append(
            RouteRow(
                box=box,
                tenant=vrf or None,
                prefix=prefix,
                protocol=path.protocol,
                via=path.next_hop,
                egress="drop" if port is None else ends.get(port, f"system port {port}"),
                system_port=NO_PORT if port is None else port,
                active=path.active,
                reason=path.reason,
                shared_from=None if path.tenant == vrf else path.tenant or DEFAULT_TABLE,
                local_preference=path.local_preference,
                as_path_length=path.as_path_length,
                origin=path.origin,
                med=path.med,
            )
        )


def _as_in_chip(
    forwarding: Forwarding, vrf: str, target: Target | None, paths: tuple[RibPath, ...]
) -> Iterator[RibPath]:
    """The chip decides what is active, whatever its agent says."""
    held: dict[tuple[int | None, str | None], str] = {}
    if isinstance(target, Discard):
        held[None, None] = vrf
    elif isinstance(target, ToInterface):
        held[target.system_port, None] = target.vrf
    elif target is not None:
        held = {(hop.system_port, hop.address): hop.vrf for hop in forwarding.next_hops(target)}
    for path in paths:
        if not path.active:
            yield path
        elif held.pop((path.system_port, path.next_hop), None) is None:
            yield msgspec.structs.replace(path, active=False, reason="chosen, but the chip does not hold it")
        else:
            yield path
    for way, tenant in held.items():
        yield RibPath("unknown", True, "the chip holds it, but its agent did not choose it", tenant, *way)
