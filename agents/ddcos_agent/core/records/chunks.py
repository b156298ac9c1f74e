"""The chunks of an NCP's record: immutable, compressed, and named by their hash.

They are values, so the agents of one process share equal ones. A chunk is found by its content alone: an
agent gets one only by holding its bytes or its entries.
"""

import enum
import hashlib
import re
import zlib
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from ipaddress import ip_address, ip_network
from typing import Annotated, Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import msgspec

from ddcos.base.masks import mask_of, members
from ddcos.sdk.fib import page_bits, whole_page
from ddcos.sdk.tables import BlockKey, Entry, FibKey, Neighbor, NextHop, SystemPort, Table
from ddcos_agent.core.inband.wire import DecodeError
from ddcos_agent.core.paths import ROUTE_PARTS, Protocol, Route, RoutePage, RoutePath, route_page, route_pages

NAME_BYTES = 16
MAX_CHUNK_BYTES = 1 << 20
MAX_UNPACKED_BYTES = 8 << 20
LEARNED_PARTS = 48
"""With the other kinds' parts they stay within the chunks that a record may have."""


class Kind(enum.StrEnum):
    SYSTEM_PORTS = "system_ports"
    NEIGHBORS = "neighbors"
    ROUTES = "routes"
    """Part 0 has the subnets, and the others the static routes with a next hop."""
    DISCARDS = "discards"
    LEARNED = "learned"
    STATUS = "status"


class NcpStatus(Entry, frozen=True):
    """What is small and urgent. Losses count as soon as this chunk arrives, before the rest of its record."""

    lost: tuple[NextHop, ...] = ()
    """Next hops that have died, though the neighbours may still list them."""
    drained: bool = False
    learning: bool = False
    """BGP is restarting, so the learned routes of the last record still stand (RFC 4724 §4.2)."""
    uses: tuple[tuple[str, str], ...] = ()


TABLES = {Kind.SYSTEM_PORTS: Table.SYSTEM_PORTS, Kind.NEIGHBORS: Table.NEIGHBORS}
"""The kinds that go into the chip as they are."""

_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")
_ENVELOPE = msgspec.msgpack.Decoder(tuple[str, int, int, msgspec.Raw])
_BITS_PER_LISTED = 64
_Bit = Annotated[int, msgspec.Meta(ge=0, lt=1 << page_bits(0))]
_PAGE = msgspec.msgpack.Decoder(tuple[str, int, int, bytes, tuple[tuple[RoutePath, bytes | list[_Bit]], ...]])
_ENTRIES: dict[str, msgspec.msgpack.Decoder[Any]] = {
    Kind.SYSTEM_PORTS: msgspec.msgpack.Decoder(tuple[SystemPort, ...]),
    Kind.NEIGHBORS: msgspec.msgpack.Decoder(tuple[Neighbor, ...]),
    Kind.ROUTES: msgspec.msgpack.Decoder(tuple[Route, ...]),
    Kind.DISCARDS: msgspec.msgpack.Decoder(tuple[bytes, ...]),
    Kind.LEARNED: msgspec.msgpack.Decoder(tuple[bytes, ...]),
    Kind.STATUS: msgspec.msgpack.Decoder(tuple[NcpStatus]),
}
_LAST_PARTS = {Kind.ROUTES: ROUTE_PARTS, Kind.LEARNED: LEARNED_PARTS - 1}


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=NAME_BYTES).digest()


class Chunk:
    """`kind` is None for one that newer software publishes: it is held, and not used."""

    def __init__(self, data: bytes, kind: Kind | None, key: BlockKey, entries: tuple[Any, ...]) -> None:
        self.data = data
        self.name = digest(data)
        self.kind = kind
        self.key = key
        self.entries = entries
        self.pages: tuple[RoutePage, ...] = ()
        ports: list[int] = []
        match kind:
            case Kind.SYSTEM_PORTS:
                ports = [entry.id for entry in entries]
            case Kind.NEIGHBORS | Kind.ROUTES:
                ports = [entry.system_port for entry in entries]
                self.pages = route_pages(key.owner, entries) if kind is Kind.ROUTES else ()
            case Kind.DISCARDS | Kind.LEARNED:
                self.pages = tuple([_unpack_page(key.owner, packed) for packed in entries])
                ports = [hop.system_port for page in self.pages for hop in page.next_hops]
        self.ports = (min(ports), max(ports)) if ports else None

    @cached_property
    def next_hops(self) -> frozenset[NextHop]:
        """Of a chunk of neighbours."""
        return as_next_hops(self.entries)

    @cached_property
    def routes(self) -> int:
        return sum(mask.bit_count() for page in self.pages for _, mask in page.paths)


def as_next_hops(neighbors: Iterable[Neighbor]) -> frozenset[NextHop]:
    """Each neighbour, and with no address each port that has one."""
    return frozenset(
        NextHop(each.vrf, each.system_port, address) for each in neighbors for address in (each.address, "")
    )


_chunks: WeakValueDictionary[bytes, Chunk] = WeakValueDictionary()
_chunks_by_entries: WeakValueDictionary[tuple[Kind, BlockKey, tuple[Any, ...]], Chunk] = WeakValueDictionary()
_packed: WeakKeyDictionary[RoutePage, bytes] = WeakKeyDictionary()
_unpacked: WeakValueDictionary[tuple[int, bytes], RoutePage] = WeakValueDictionary()


def make_chunk(kind: Kind, key: BlockKey, entries: tuple[Any, ...]) -> Chunk:
    chunk = _chunks_by_entries.get((kind, key, entries))
    if chunk is None:
        data = zlib.compress(msgspec.msgpack.encode((kind.value, key.owner, key.part, entries)))
        chunk = _chunks_by_entries[kind, key, entries] = Chunk(data, kind, key, entries)
    return chunk


def pack_page(page: RoutePage) -> bytes:
    """Pages are packed one by one, so that a changed chunk costs its reader only the pages that are new."""
    packed = _packed.get(page)
    if packed is None:
        paths = [(path, _pack_mask(mask)) for path, mask in page.paths]
        packed = _packed[page] = msgspec.msgpack.encode((*page.key[:3], _as_bytes(page.key.page), paths))
        if _is_sound(page.key, page.paths):
            _unpacked[page.owner, packed] = page
    return packed


def _pack_mask(mask: int) -> bytes | list[int]:
    """A thin one is a list of its bits, since a change to one page compresses its whole chunk again."""
    return members(mask) if _BITS_PER_LISTED * mask.bit_count() < mask.bit_length() else _as_bytes(mask)


def _unpack_mask(packed: bytes | list[int]) -> int:
    return int.from_bytes(packed, "little") if isinstance(packed, bytes) else mask_of(packed)


def _as_bytes(number: int) -> bytes:
    """MessagePack's integers are too small for a mask, and for the page of a long IPv6 prefix."""
    return number.to_bytes((number.bit_length() + 7) // 8, "little")


def _unpack_page(owner: int, packed: bytes) -> RoutePage:
    page = _unpacked.get((owner, packed))
    if page is None:
        vrf, address_bits, length, number, paths = _PAGE.decode(packed)
        key = FibKey(vrf, address_bits, length, int.from_bytes(number, "little"))
        masks = {path: _unpack_mask(mask) for path, mask in paths}
        if not _is_sound(key, masks.items()):
            raise ValueError("a bad page")
        page = _unpacked[owner, packed] = route_page(owner, key, masks)
    return page


def _is_sound(key: FibKey, paths: Collection[tuple[RoutePath, int]]) -> bool:
    whole = whole_page(key)
    return bool(paths) and all(0 < mask <= whole and _is_packable(key, path) for path, mask in paths)


def _is_packable(key: FibKey, path: RoutePath) -> bool:
    hop = path.next_hop
    if path.protocol is not Protocol.BGP:
        return path == RoutePath(Protocol.STATIC, None)
    return path.rank is not None and (hop is None or (hop.vrf == key.vrf and _is_address(hop.address)))


def read_chunk(data: bytes) -> Chunk:
    chunk = _chunks.get(data)
    if chunk is None:
        try:
            chunk = _chunks[data] = _parse(data)
        except (zlib.error, msgspec.DecodeError, ValueError, RecursionError):
            raise DecodeError("malformed-record") from None
    return chunk


def _parse(data: bytes) -> Chunk:
    inflater = zlib.decompressobj()
    unpacked = inflater.decompress(data, MAX_UNPACKED_BYTES)
    if not inflater.eof:
        raise DecodeError("oversized-record" if inflater.unconsumed_tail else "malformed-record")
    name, owner, part, raw = _ENVELOPE.decode(unpacked)
    if name not in _ENTRIES:
        return Chunk(data, None, BlockKey(owner, part), ())
    kind, entries = Kind(name), _ENTRIES[name].decode(raw)
    if not entries or not 0 <= part <= _LAST_PARTS.get(kind, 0):
        raise ValueError("no such block")
    if not all(map(_well_formed, entries)):
        raise ValueError("a bad entry")
    return Chunk(data, kind, BlockKey(owner, part), entries)


def _well_formed(entry: object) -> bool:
    match entry:
        case SystemPort():
            return entry.speed_gbps > 0 and entry.mtu > 0 and entry.voqs > 0
        case Neighbor():
            return _is_address(entry.address) and bool(_MAC.fullmatch(entry.mac))
        case Route():
            return (entry.via is None or _is_address(entry.via)) and str(
                ip_network(entry.prefix)
            ) == entry.prefix
    return True


@lru_cache(maxsize=1024)
def _is_address(text: str) -> bool:
    return "%" not in text and str(ip_address(text)) == text
