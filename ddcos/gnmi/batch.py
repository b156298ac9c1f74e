"""Decodes streamed notifications quickly: a path is parsed once per process, then found by its bytes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ddcos.base.cache import AgingCache
from ddcos.gnmi.path import Elem, Path, join_messages
from ddcos.gnmi.stubs import gnmi_pb2

MAX_CACHED_PATHS = 200_000


@dataclass(frozen=True, slots=True)
class Batch:
    """One streamed message. Deletes name whole subtrees, and come before the updates."""

    timestamp_ns: int
    updates: list[tuple[Path, Any]]
    deletes: list[Path]
    sync: bool = False


def _response_with_opaque_paths() -> Any:
    """SubscribeResponse with its paths retyped as bytes, which on the wire look the same as messages."""
    pool: Any = descriptor_pool.DescriptorPool()
    added: set[str] = set()

    def add(file: Any) -> None:
        if file.name in added:
            return
        added.add(file.name)
        for dependency in file.dependencies:
            add(dependency)
        proto = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        for message in proto.message_type:
            for field in message.field:
                if field.type_name == ".gnmi.Path":
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")
        pool.Add(proto)

    add(gnmi_pb2.DESCRIPTOR)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("gnmi.SubscribeResponse"))


@lru_cache(maxsize=1024)
def _shared(elem: Elem) -> Elem:
    return elem


def _read_path(encoded: bytes) -> Path:
    read = join_messages(gnmi_pb2.Path(), gnmi_pb2.Path.FromString(encoded))
    return Path(map(_shared, read.elems), read.origin)


_Response = _response_with_opaque_paths()
_paths = AgingCache(_read_path, MAX_CACHED_PATHS)
"""A collector meets new paths for as long as the deepest VOQs move about."""
_SCALARS = frozenset({"uint_val", "string_val", "bool_val", "int_val", "double_val", "float_val"})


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


def decode_batch(encoded: bytes) -> Batch:
    response = _Response.FromString(encoded)
    notification = response.update
    # Two encoded messages, one after the other, parse as their merge: here, the whole path.
    prefix = notification.prefix
    return Batch(
        notification.timestamp,
        [(_paths[prefix + update.path], decode_value(update.val)) for update in notification.update],
        [_paths[prefix + path] for path in notification.delete],
        response.sync_response,
    )
