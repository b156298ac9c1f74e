"""The read-only OpenConfig view of interfaces: a table that says where each leaf is in ietf-interfaces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ddcos.config import Path, Segment, Tree
from ddcos.gnmi import wire
from ddcos.gnmi.shape import Encoder, NodeShape

MODULE = "openconfig-interfaces"
ORGANIZATION = "OpenConfig working group"
ORIGINS = ("openconfig", MODULE)
NATIVE_TOP = "ietf-interfaces:interfaces"
_TOP = f"{MODULE}:interfaces"


@dataclass(frozen=True, slots=True)
class _Type:
    scalar: Encoder
    wide: bool = False
    """64 bits, which RFC 7951 writes as a string."""


_TEXT, _BOOLEAN = _Type(wire.string_value), _Type(wire.bool_value)
_NUMBER, _UINT64 = _Type(wire.uint_value), _Type(wire.uint_value, wide=True)


@dataclass(frozen=True, slots=True)
class _Leaf:
    """`convert` gets those `sources` of a native entry that exist. With none, the leaf is absent."""

    type: _Type
    sources: tuple[str, ...]
    convert: Callable[..., Any] = lambda value: value


def _status(native: str) -> str:
    return native.upper().replace("-", "_")


def _nanoseconds(date_and_time: str) -> int:
    return max(0, round(datetime.fromisoformat(date_and_time).timestamp() * 1e6)) * 1000


def _counter(*names: str) -> _Leaf:
    return _Leaf(_UINT64, tuple(f"statistics/{name}" for name in names), lambda *counts: sum(counts))


def _counters(direction: str) -> dict[str, _Leaf]:
    packets = [f"{direction}-{cast}-pkts" for cast in ("unicast", "broadcast", "multicast")]
    same = [f"{direction}-octets", *packets, f"{direction}-discards", f"{direction}-errors"]
    return {f"{direction}-pkts": _counter(*packets)} | {name: _counter(name) for name in same}


_INTERFACE: dict[str, Any] = {
    "name": _Leaf(_TEXT, ("name",)),
    "state": {
        "name": _Leaf(_TEXT, ("name",)),
        "type": _Leaf(_TEXT, ("type",)),
        "mtu": _Leaf(_NUMBER, ("ietf-ip:ipv4/mtu",)),
        "description": _Leaf(_TEXT, ("description",)),
        "enabled": _Leaf(_BOOLEAN, ("enabled",)),
        "ifindex": _Leaf(_NUMBER, ("if-index",)),
        "admin-status": _Leaf(_TEXT, ("admin-status",), _status),
        "oper-status": _Leaf(_TEXT, ("oper-status",), _status),
        "last-change": _Leaf(_UINT64, ("last-change",), _nanoseconds),
        "counters": {
            **_counters("in"),
            "in-unknown-protos": _counter("in-unknown-protos"),
            **_counters("out"),
            "last-clear": _Leaf(_UINT64, ("statistics/discontinuity-time",), _nanoseconds),
        },
    },
}


def _shape(member: str, table: Any, key: str | None = None) -> NodeShape:
    name = member.rpartition(":")[2]
    if isinstance(table, _Leaf):
        wide = table.type.wide
        return NodeShape(
            name,
            MODULE,
            member,
            name,
            False,
            lambda v, ietf: str(v) if wide and ietf else v,
            table.type.scalar,
        )
    children = {
        child: below if isinstance(below, NodeShape) else _shape(child, below)
        for child, below in table.items()
    }

    def json(value: Tree, ietf: bool) -> Any:
        return _members(shape, value, ietf, f"{MODULE}:" if ietf else "")

    shape = NodeShape(
        name, MODULE, member, name, False, json, None, children, (children[key],) if key else ()
    )
    return shape


def _members(shape: NodeShape, tree: Tree, ietf: bool, qualifier: str = "") -> dict[str, Any]:
    def json(child: NodeShape, value: Any) -> Any:
        if child.keys:
            return [_members(child, entry, ietf) for entry in value.values()]
        return child.json(value, ietf) if child.scalar else _members(child, value, ietf)

    return {qualifier + c.name: json(c, tree[c.member]) for c in shape.children.values() if c.member in tree}


ROOT = _shape("", {_TOP: {"interface": _shape("interface", _INTERFACE, key="name")}})


def _sources(table: Any) -> Iterator[str]:
    if isinstance(table, _Leaf):
        yield from table.sources
    else:
        for below in table.values():
            yield from _sources(below)


def native_paths(native: NodeShape, steps: Path) -> list[Path]:
    """What must be read to fill that part of the view, leaving out what the native schema lacks."""
    table: Any = _INTERFACE
    for step in steps[2:]:
        table = table[step.name]
    entry = (Segment(NATIVE_TOP), Segment("interface", steps[1].key if len(steps) > 1 else None))
    paths = []
    for source in dict.fromkeys(_sources(table)):
        path = (*entry, *map(Segment, source.split("/")))
        shape: NodeShape | None = native
        for step in path:
            shape = shape.children.get(step.name) if shape else None
        if shape:
            paths.append(path)
    return paths


def _fill(table: dict[str, Any], entry: Tree) -> dict[str, Any]:
    filled = {}
    for name, below in table.items():
        if isinstance(below, _Leaf):
            values = [value for source in below.sources if (value := _at(entry, source)) is not None]
            if values:
                filled[name] = below.convert(*values)
        elif container := _fill(below, entry):
            filled[name] = container
    return filled


def _at(entry: Tree, source: str) -> Any:
    container, _, leaf = source.rpartition("/")
    return (entry.get(container, {}) if container else entry).get(leaf)


def project(native: Tree) -> Tree:
    entries = native.get(NATIVE_TOP, {}).get("interface", {})
    viewed = {key: _fill(_INTERFACE, entry) for key, entry in entries.items()}
    return {_TOP: {"interface": viewed}} if viewed else {}
