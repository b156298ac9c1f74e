"""Decodes streamed notifications quickly: a message is read as a column of paths and a column of values.

Protobuf merges the repeats of a field that is declared singular, and joins their repeated members. So if
`update` is declared singular and its members repeated, one parse in C gives every path and every value, with
no object for each update. A path stays encoded until someone asks for it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ddcos.base.cache import AgingCache
from ddcos.gnmi.path import MAX_ELEMENTS, Elem, Path, join_messages
from ddcos.gnmi.stubs import gnmi_pb2

MAX_CACHED_PATHS = 200_000

_SCALARS = frozenset({"uint_val", "string_val", "bool_val", "int_val", "double_val", "float_val"})
_COLUMNS = {0x0A: "string_val", 0x10: "int_val", 0x18: "uint_val", 0x20: "bool_val"}
"""The common kinds of value, by the byte with which an encoded TypedValue begins."""
_DECLARED = {
    "Response": ("optional bytes update 1", "optional bool sync_response 3"),
    "Notification": (
        "optional int64 timestamp 1",
        "optional bytes prefix 2",
        "repeated bytes update 4",
        "repeated bytes delete 5",
    ),
    "Merged": ("optional Updates update 4",),
    "Updates": ("repeated bytes path 1", "repeated bytes val 3"),
    "Path": ("optional string origin 2", "repeated bytes elem 3"),
    "Values": (
        "repeated string string_val 1",
        "repeated int64 int_val 2",
        "repeated uint64 uint_val 3",
        "repeated bool bool_val 4",
    ),
}
"""Other readings of gnmi.proto's messages, with its numbers. On the wire, bytes look like a message."""


@dataclass(frozen=True, slots=True)
class Batch:
    """One streamed message. Deletes name whole subtrees, and come before the updates."""

    timestamp_ns: int
    paths: list[bytes]
    """Encoded, for `read_path`. There is one for each of `values`."""
    values: list[Any]
    deleted: list[bytes]
    sync: bool = False

    @property
    def updates(self) -> list[tuple[Path, Any]]:
        return [(_paths[path], value) for path, value in zip(self.paths, self.values, strict=True)]

    @property
    def deletes(self) -> list[Path]:
        return [_paths[path] for path in self.deleted]


def _classes(*names: str) -> Iterator[Any]:
    def field(label: str, kind: str, name: str, number: str) -> dict[str, Any]:
        typed = {"type_name": kind} if kind in _DECLARED else {"type": f"TYPE_{kind.upper()}"}
        return {"name": name, "number": int(number), "label": f"LABEL_{label.upper()}", **typed}

    file: Any = descriptor_pb2.FileDescriptorProto(name="columns.proto", syntax="proto3")
    for name, fields in _DECLARED.items():
        file.message_type.add(name=name, field=[field(*each.split()) for each in fields])
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return (message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names)


_Response, _Notification, _Merged, _Values, _Path = _classes(
    "Response", "Notification", "Merged", "Values", "Path"
)


@lru_cache(maxsize=1024)
def _read_elem(encoded: bytes) -> Elem:
    """A new path has few new elements, and those that are shared save memory too."""
    (elem,) = join_messages(
        gnmi_pb2.Path(), gnmi_pb2.Path(elem=[gnmi_pb2.PathElem.FromString(encoded)])
    ).elems
    return elem


def read_path(encoded: bytes) -> Path:
    parts = _Path.FromString(encoded)
    if 0 < len(parts.elem) <= MAX_ELEMENTS:
        return Path(map(_read_elem, parts.elem[:]), parts.origin)
    return join_messages(gnmi_pb2.Path(), gnmi_pb2.Path.FromString(encoded))


_paths = AgingCache(read_path, MAX_CACHED_PATHS)


def decode_value(typed: Any) -> Any:
    """A TypedValue as a Python value."""
    kind = typed.WhichOneof("value")
    if kind in _SCALARS:
        return getattr(typed, kind)
    if kind in ("json_val", "json_ietf_val"):
        return msgspec.json.decode(getattr(typed, kind))
    if kind == "leaflist_val":
        return [decode_value(element) for element in typed.leaflist_val.element]
    if kind == "decimal_val":
        return typed.decimal_val.digits / 10 ** min(typed.decimal_val.precision, 308)
    return getattr(typed, kind) if kind else None


def _values(encoded: list[bytes]) -> list[Any]:
    # Encoded messages, one after the other, parse as their merge.
    merged = _Values.FromString(b"".join(encoded))
    if len(merged.uint_val) == len(encoded):
        counters: list[int] = merged.uint_val[:]
        return counters
    rare = (decode_value(gnmi_pb2.TypedValue.FromString(each)) for each in encoded if each[0] not in _COLUMNS)
    columns = defaultdict[int, Iterator[Any]](lambda: rare)
    columns |= {tag: iter(getattr(merged, kind)[:]) for tag, kind in _COLUMNS.items()}
    return list(map(next, map(columns.__getitem__, map(itemgetter(0), encoded))))


def decode_batch(encoded: bytes) -> Batch:
    response = _Response.FromString(encoded)
    body = response.update
    notification, merged = _Notification.FromString(body), _Merged.FromString(body).update
    paths, values, deleted = merged.path[:], merged.val[:], notification.delete[:]
    if len(paths) == len(values) == len(notification.update) and all(values):
        values = _values(values)
    else:  # some update leaves out its path or its value, so the columns are out of step
        updates = list(map(gnmi_pb2.Update.FromString, notification.update))
        paths = [update.path.SerializeToString() for update in updates]
        values = [decode_value(update.val) for update in updates]
    if prefix := notification.prefix:
        paths, deleted = [prefix + path for path in paths], [prefix + path for path in deleted]
    return Batch(notification.timestamp, paths, values, deleted, response.sync_response)
