"""BGP-4 messages (RFC 4271) with four-octet AS numbers, for IPv4 and IPv6 unicast (RFC 4760).

Errors are handled as RFC 7606 asks: bad attributes withdraw their UPDATE's routes, and only a message whose
prefixes cannot be found raises `MalformedPacket`, which ends the session.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ddcos.packets.ethernet import MalformedPacket

PORT = 179
BFD_PORT = 3784

OPEN, UPDATE, NOTIFICATION, KEEPALIVE, ROUTE_REFRESH = range(1, 6)
HEADER_BYTES = 19
MAX_BYTES = 4096

GRACEFUL_SHUTDOWN = 0xFFFF0000
"""The community with which a router asks its peers to prefer other paths (RFC 8326)."""

Prefix = tuple[int, int]
"""A network's first address, and its length."""

_MARKER = b"\xff" * 16
_SMALLEST_BYTES = {OPEN: 29, UPDATE: 23, NOTIFICATION: 21, KEEPALIVE: 19, ROUTE_REFRESH: 23}
_FAMILIES = {32: b"\0\1\1", 128: b"\0\2\1"}
"""AFI and SAFI, by the bits in an address."""
_AS_TRANS = 23456

_ORIGIN, _AS_PATH, _NEXT_HOP, _MED, _LOCAL_PREF, _ATOMIC_AGGREGATE, _AGGREGATOR, _COMMUNITIES = range(1, 9)
_MP_REACH, _MP_UNREACH = 14, 15
_OPTIONAL, _TRANSITIVE, _EXTENDED_LENGTH = 0x80, 0x40, 0x10
_FLAGS = {
    **dict.fromkeys((_ORIGIN, _AS_PATH, _NEXT_HOP), _TRANSITIVE),
    **dict.fromkeys((_MED, _MP_REACH, _MP_UNREACH), _OPTIONAL),
    _COMMUNITIES: _OPTIONAL | _TRANSITIVE,
}
_UNREAD = (_LOCAL_PREF, _ATOMIC_AGGREGATE, _AGGREGATOR)
_AS_SET, _AS_SEQUENCE = 1, 2
_WORDS = [struct.Struct(f"!{count}I").unpack_from for count in range(256)]


class PathAttributes(NamedTuple):
    as_path: tuple[int, ...]
    origin: int = 0
    med: int = 0
    communities: tuple[int, ...] = ()
    uncounted: int = 0
    """How many of the path's numbers add nothing to its length: a set counts as one (RFC 4271 §9.1.2.2)."""


class Update(NamedTuple):
    """Prefixes are left as runs of NLRI, which whoever reads them checks."""

    withdrawn: list[bytes]
    announced: list[bytes]
    attributes: PathAttributes | None
    """None if nothing is announced."""
    end_of_rib: bool = False


class MessageReader:
    """Cuts a connection's bytes into messages."""

    def __init__(self) -> None:
        self._rest = b""

    def read(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The type and body of each message that is now whole."""
        data, at = self._rest + data, 0
        while len(data) - at >= HEADER_BYTES:
            size, kind = data[at + 16] << 8 | data[at + 17], data[at + 18]
            if not data.startswith(_MARKER, at):
                raise MalformedPacket("a BGP message does not begin with the marker")
            if kind not in _SMALLEST_BYTES:
                raise MalformedPacket(f"BGP has no message of type {kind}")
            if not _SMALLEST_BYTES[kind] <= size <= (HEADER_BYTES if kind == KEEPALIVE else MAX_BYTES):
                raise MalformedPacket(f"a BGP message of type {kind} cannot have {size} bytes")
            if at + size > len(data):
                break
            yield kind, data[at + HEADER_BYTES : at + size]
            at += size
        self._rest = data[at:]


def parse_update(body: bytes, address_bits: int) -> Update:
    """Routes of other families are left out."""
    start = 4 + int.from_bytes(body[:2])
    end = start + int.from_bytes(body[start - 2 : start])
    if end > len(body):
        raise MalformedPacket("an UPDATE is shorter than its parts")
    found, sound = _split_attributes(body, start, end)
    plain = body[end:]
    withdrawn, announced = [], []
    if address_bits == 32:
        if start > 4:
            withdrawn.append(body[2 : start - 2])
        if plain:
            announced.append(plain)
    if _MP_UNREACH in found:
        value = found[_MP_UNREACH]
        if len(value) < 3:
            raise MalformedPacket("MP_UNREACH_NLRI names no family")
        if value == _FAMILIES[address_bits] and len(found) == 1 and start == 4 and not plain:
            return Update([], [], None, end_of_rib=True)
        if value.startswith(_FAMILIES[address_bits]):
            withdrawn.append(value[3:])
    if _MP_REACH in found:
        value = found[_MP_REACH]
        if len(value) < 5 or len(value) < 5 + value[3]:
            raise MalformedPacket("MP_REACH_NLRI is shorter than its next hop")
        if value.startswith(_FAMILIES[address_bits]):
            if value[3] not in (address_bits // 8, 16, 32):
                raise MalformedPacket(f"a next hop cannot have {value[3]} bytes")
            announced.append(value[5 + value[3] :])
    elif not plain and not sound:
        # RFC 7606 §5.2: the prefixes may be in the part that cannot be read.
        raise MalformedPacket("an UPDATE has malformed attributes, and no prefixes to withdraw")
    if not announced:
        return Update(withdrawn, [], None, end_of_rib=address_bits == 32 and len(body) == 4)
    if sound and (not plain or len(found.get(_NEXT_HOP, b"")) == 4) and (attributes := _attributes(found)):
        return Update(withdrawn, announced, attributes)
    return Update(withdrawn + announced, [], None)


def _split_attributes(body: bytes, at: int, end: int) -> tuple[dict[int, bytes], bool]:
    """The first value of each type, and whether all were well framed and flagged."""
    found: dict[int, bytes] = {}
    sound = True
    while at + 3 <= end:
        flags, kind, size = body[at], body[at + 1], body[at + 2]
        at += 3
        if flags & _EXTENDED_LENGTH:
            if at == end:
                return found, False
            size = size << 8 | body[at]
            at += 1
        if at + size > end:
            if kind in (_MP_REACH, _MP_UNREACH):
                raise MalformedPacket("a multiprotocol attribute runs past the attributes' end")
            return found, False
        if kind in found:
            if kind in (_MP_REACH, _MP_UNREACH):
                raise MalformedPacket("an UPDATE has a multiprotocol attribute twice")
        else:
            found[kind] = body[at : at + size]
            if kind in _FLAGS:
                if flags & (_OPTIONAL | _TRANSITIVE) != _FLAGS[kind]:
                    sound = False
            elif not flags & _OPTIONAL and kind not in _UNREAD:
                raise MalformedPacket(f"there is no well-known attribute of type {kind}")
        at += size
    return found, sound and at == end


def _attributes(found: dict[int, bytes]) -> PathAttributes | None:
    origin, path, med = found.get(_ORIGIN), found.get(_AS_PATH), found.get(_MED, b"\0\0\0\0")
    if origin not in (b"\0", b"\1", b"\2") or not origin or path is None or len(med) != 4:
        return None
    numbers: tuple[int, ...] = ()
    at = uncounted = 0
    while at + 2 <= len(path):
        kind, count = path[at], path[at + 1]
        if kind not in (_AS_SEQUENCE, _AS_SET) or not count or at + 2 + 4 * count > len(path):
            return None
        numbers += _WORDS[count](path, at + 2)
        uncounted += count - 1 if kind == _AS_SET else 0
        at += 2 + 4 * count
    if at != len(path) or 0 in numbers:  # RFC 7607
        return None
    communities: tuple[int, ...] = ()
    if (value := found.get(_COMMUNITIES)) is not None:
        if not value or len(value) % 4:
            return None
        communities = struct.unpack(f"!{len(value) // 4}I", value)
    return PathAttributes(numbers, origin[0], int.from_bytes(med), communities, uncounted)


def read_prefixes(nlri: bytes, address_bits: int) -> Iterator[Prefix]:
    at = 0
    while at < len(nlri):
        length = nlri[at]
        size = (length + 7) >> 3
        at += 1 + size
        if length > address_bits or at > len(nlri):
            raise MalformedPacket("a prefix is too long, or cut short")
        yield int.from_bytes(nlri[at - size : at]) >> (-length & 7) << (address_bits - length), length


def encode_prefix(prefix: Prefix, address_bits: int) -> bytes:
    network, length = prefix
    size = (length + 7) >> 3
    return (length << 8 * size | network >> address_bits - 8 * size).to_bytes(1 + size)


def pack_prefixes(prefixes: Iterable[Prefix], address_bits: int) -> bytes:
    """As a box's state shows a peer's routes: NLRI, compressed."""
    return zlib.compress(b"".join(encode_prefix(prefix, address_bits) for prefix in prefixes), 1)


def unpack_prefixes(packed: bytes, address_bits: int) -> Iterator[Prefix]:
    try:
        return read_prefixes(zlib.decompress(packed), address_bits)
    except zlib.error as error:
        raise MalformedPacket(f"packed prefixes cannot be read: {error}") from None


def message(kind: int, body: bytes = b"") -> bytes:
    return _MARKER + struct.pack("!HB", HEADER_BYTES + len(body), kind) + body


def greeting(asn: int, identifier: int, address_bits: int) -> bytes:
    """OPEN and the KEEPALIVE that follows it. The hold time is zero, so no more need be sent.

    It offers the family, four-octet AS numbers (RFC 6793), and to receive all paths (RFC 7911).
    """
    family = _FAMILIES[address_bits]
    capabilities = b"\1\4" + family[:2] + b"\0" + family[2:] + b"\x41\4" + asn.to_bytes(4)
    capabilities += b"\x45\4" + family + b"\1"
    fields = (
        4,
        asn if asn < 1 << 16 else _AS_TRANS,
        0,
        identifier,
        2 + len(capabilities),
        2,
        len(capabilities),
    )
    return message(OPEN, struct.pack("!BHHIBBB", *fields) + capabilities) + message(KEEPALIVE)


def end_of_rib(address_bits: int) -> bytes:
    """RFC 4724 §2."""
    return _update(b"", b"" if address_bits == 32 else _attribute(_MP_UNREACH, _FAMILIES[address_bits]), b"")


def announcements(prefixes: Iterable[Prefix], attributes: PathAttributes, next_hop: bytes) -> Iterator[bytes]:
    address_bits, path = 8 * len(next_hop), attributes.as_path
    segments = (path[at : at + 255] for at in range(0, len(path), 255))
    shared = _attribute(_ORIGIN, bytes((attributes.origin,))) + _attribute(
        _AS_PATH,
        b"".join(struct.pack(f"!BB{len(each)}I", _AS_SEQUENCE, len(each), *each) for each in segments),
    )
    if address_bits == 32:
        shared += _attribute(_NEXT_HOP, next_hop)
    if attributes.med:
        shared += _attribute(_MED, attributes.med.to_bytes(4))
    if attributes.communities:
        shared += _attribute(_COMMUNITIES, b"".join(each.to_bytes(4) for each in attributes.communities))
    for nlri in _runs(prefixes, address_bits, len(shared)):
        if address_bits == 32:
            yield _update(b"", shared, nlri)
        else:
            reach = _FAMILIES[address_bits] + bytes((len(next_hop),)) + next_hop + b"\0" + nlri
            yield _update(b"", _attribute(_MP_REACH, reach) + shared, b"")


def withdrawals(prefixes: Iterable[Prefix], address_bits: int) -> Iterator[bytes]:
    for nlri in _runs(prefixes, address_bits, 0):
        if address_bits == 32:
            yield _update(nlri, b"", b"")
        else:
            yield _update(b"", _attribute(_MP_UNREACH, _FAMILIES[address_bits] + nlri), b"")


def _runs(prefixes: Iterable[Prefix], address_bits: int, attribute_bytes: int) -> Iterator[bytes]:
    """As much NLRI as fits in one message beside these attributes and a multiprotocol one."""
    room_bytes = MAX_BYTES - _SMALLEST_BYTES[UPDATE] - attribute_bytes - 25
    run = bytearray()
    for prefix in prefixes:
        encoded = encode_prefix(prefix, address_bits)
        if len(run) + len(encoded) > room_bytes:
            yield bytes(run)
            run.clear()
        run += encoded
    if run:
        yield bytes(run)


def _attribute(kind: int, value: bytes) -> bytes:
    if len(value) < 256:
        return bytes((_FLAGS[kind], kind, len(value))) + value
    return struct.pack("!BBH", _FLAGS[kind] | _EXTENDED_LENGTH, kind, len(value)) + value


def _update(withdrawn: bytes, attributes: bytes, nlri: bytes) -> bytes:
    return message(
        UPDATE, len(withdrawn).to_bytes(2) + withdrawn + len(attributes).to_bytes(2) + attributes + nlri
    )
