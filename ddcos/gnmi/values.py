"""Reads the value of an update or a replace, in the forms that real clients send, into tree form."""

import base64
from decimal import Decimal
from typing import Any

from ddcos import config
from ddcos.config import DataError, Node, NodeKind
from ddcos.gnmi.errors import invalid, unimplemented
from ddcos.gnmi.path import Path

_MAX_DECIMAL_PRECISION = 18


def read_value(node: Node, steps: config.Path, update: Any, path: Path) -> Any:
    kind = update.val.WhichOneof("value")
    if kind is None:
        if update.HasField("value"):
            raise unimplemented(f"{path}: the deprecated field `value` is unsupported; use `val`")
        raise invalid(f"{path}: the update has no value; to remove a node, use delete")
    if kind in ("json_val", "json_ietf_val"):
        document = _unwrapped(node, _parse(node, getattr(update.val, kind), path))
    elif kind == "leaflist_val":
        document = [_scalar(node, element, path) for element in update.val.leaflist_val.element]
    else:
        document = _scalar(node, update.val, path)
    if node.kind is NodeKind.LIST:
        whole_list = steps[-1].key is None
        if whole_list and not isinstance(document, list):
            raise invalid(f"{path}: give the entry's keys in the path, or the whole list as an array")
        if not whole_list and isinstance(document, list) and len(document) == 1:
            document = document[0]
    return config.from_json(node, document, path=steps, lenient=True)


def _parse(node: Node, data: bytes, path: Path) -> Any:
    """pygnmi sends a Python string as it is, with no quotes, so bare text is taken as a leaf's value."""
    bare = node.kind is NodeKind.LEAF and data.lstrip()[:1] not in (b'"', b"{", b"[") and data != b"null"
    if bare and node.type.base == "string":
        return _text(data, path)
    try:
        return config.parse_json(data)
    except DataError as error:
        if bare:
            return _text(data, path)
        raise DataError(error.tag, f"the value for {path} is not JSON: {error.message}") from None


def _text(data: bytes, path: Path) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise invalid(f"{path}: the value is not UTF-8") from None


def _unwrapped(node: Node, document: Any) -> Any:
    """Clients raised on RESTCONF wrap a value in an object that names the node again."""
    if isinstance(document, dict) and len(document) == 1:
        [(name, inner)] = document.items()
        if name in (node.name, f"{node.module}:{node.name}") and node.child(name) is None:
            return inner
    return document


def _scalar(node: Node, typed: Any, path: Path) -> Any:
    kind = typed.WhichOneof("value")
    base = node.type.base if node.kind in (NodeKind.LEAF, NodeKind.LEAF_LIST) else None
    if kind == "bytes_val" and base == "binary":
        return base64.b64encode(typed.bytes_val).decode()
    if kind == "bool_val" and base == "empty" and typed.bool_val:
        return [None]
    if kind in ("string_val", "int_val", "uint_val", "bool_val"):
        return getattr(typed, kind)
    if kind in ("double_val", "float_val"):
        # Single precision holds seven digits; more would show its binary rounding.
        digits = repr(typed.double_val) if kind == "double_val" else f"{typed.float_val:.7g}"
        return format(Decimal(digits).normalize(), "f")
    if kind == "decimal_val":
        if typed.decimal_val.precision > _MAX_DECIMAL_PRECISION:
            raise invalid(f"{path}: a decimal has at most {_MAX_DECIMAL_PRECISION} fraction digits")
        return format(Decimal(typed.decimal_val.digits).scaleb(-typed.decimal_val.precision), "f")
    raise unimplemented(f"{path}: {kind or 'an empty element'} is unsupported here; send JSON or a scalar")
