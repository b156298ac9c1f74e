"""Writes notifications straight to protobuf bytes, which costs a fraction of building message objects.

Encoded fields simply follow one another, so a child's path is its parent's bytes and one more element.
The numbers are those of the fields in gnmi.proto.
"""

import base64
import struct
from collections.abc import Iterable
from typing import Any

import msgspec

from ddcos.gnmi.path import Elem

_REMEMBERED_LENGTHS = 1024


# A varint holds seven bits to a byte. Tables of two bytes halve the steps that a counter takes.
_MIDDLE_PAIR = [bytes((low | 0x80, high | 0x80)) for high in range(128) for low in range(128)]
_LAST_PAIR = [bytes((low | 0x80, high) if high else (low,)) for high in range(128) for low in range(128)]


def varint(number: int) -> bytes:
    out = b""
    while number > 0x3FFF:
        out += _MIDDLE_PAIR[number & 0x3FFF]
        number >>= 14
    return out + _LAST_PAIR[number]


class _Field(dict[int, bytes]):
    """A length-delimited field. Calling it wraps a payload; indexing it by a length gives the header."""

    def __init__(self, number: int) -> None:
        self._tag = varint(number << 3 | 2)

    def __missing__(self, length: int) -> bytes:
        header = self._tag + varint(length)
        if length < _REMEMBERED_LENGTHS:
            self[length] = header
        return header

    def __call__(self, payload: bytes) -> bytes:
        return self[len(payload)] + payload


_ELEM_NAME = _KEY_NAME = _UPDATE_PATH = _STRING = _ARRAY_ELEMENT = _NOTIFICATION = _Field(1)
_ELEM_KEY = _KEY_VALUE = _ORIGIN = _PREFIX = _Field(2)
_ELEM = _UPDATE_VALUE = _Field(3)
_TARGET = _UPDATE = _Field(4)
_DELETE = _BYTES = _Field(5)
_LEAF_LIST, _JSON, _JSON_IETF = _Field(8), _Field(10), _Field(11)
_TIMESTAMP, _INT, _UINT, _BOOL, _DOUBLE = b"\x08", b"\x10", b"\x18", b"\x20", b"\x71"

SYNC_RESPONSE = b"\x18\x01"


def elem(element: Elem) -> bytes:
    keys = (_ELEM_KEY(_KEY_NAME(key.encode()) + _KEY_VALUE(_utf8(value))) for key, value in element.keys)
    return _ELEM(_ELEM_NAME(element.name.encode()) + b"".join(keys))


def origin(name: str) -> bytes:
    return _ORIGIN(name.encode()) if name else b""


def prefix(origin_name: str, target: str) -> bytes:
    path = origin(origin_name) + (_TARGET(target.encode()) if target else b"")
    return _PREFIX(path) if path else b""


def update(path: bytes, value: bytes) -> bytes:
    body = _UPDATE_PATH[len(path)] + path + _UPDATE_VALUE[len(value)] + value
    return _UPDATE[len(body)] + body


def around(parent_bytes: int, child: bytes, value: bytes) -> tuple[bytes, bytes]:
    """What an `update` holds before and after its parent's path, if that has this length."""
    before, after = _UPDATE_PATH[parent_bytes + len(child)], child + _UPDATE_VALUE[len(value)] + value
    return _UPDATE[len(before) + parent_bytes + len(after)] + before, after


def delete(path: bytes) -> bytes:
    return _DELETE(path)


def notification(timestamp_ns: int, encoded_prefix: bytes, items: Iterable[bytes]) -> bytes:
    """A whole SubscribeResponse, or one notification of a GetResponse: it is field 1 of both."""
    return _NOTIFICATION(b"".join((_TIMESTAMP, varint(timestamp_ns), encoded_prefix, *items)))


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def string_value(text: str) -> bytes:
    encoded = text.encode("utf-8", "replace")
    return _STRING[len(encoded)] + encoded


def int_value(number: int) -> bytes:
    return _INT + varint(number % 2**64)


def uint_value(number: int) -> bytes:
    return _UINT + (_LAST_PAIR[number] if number <= 0x3FFF else varint(number))


def bool_value(truth: object) -> bytes:
    return _BOOL + (b"\x01" if truth else b"\x00")


def double_value(number: Any) -> bytes:
    return _DOUBLE + struct.pack("<d", float(number))


def binary_value(text: str) -> bytes:
    return _BYTES(base64.b64decode(text))


def leaf_list_value(elements: Iterable[bytes]) -> bytes:
    return _LEAF_LIST(b"".join(map(_ARRAY_ELEMENT, elements)))


def json_value(document: Any, ietf: bool) -> bytes:
    return (_JSON_IETF if ietf else _JSON)(msgspec.json.encode(document))
