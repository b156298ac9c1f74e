"""Resolves a path against a schema into patterns, and a pattern against a tree into the nodes it names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ddcos import config
from ddcos.gnmi import wire
from ddcos.gnmi.errors import GnmiError, invalid
from ddcos.gnmi.path import ANY, ANY_DEPTH, Elem, Path
from ddcos.gnmi.shape import Key, NodeShape, entry_elems


@dataclass(frozen=True)
class Hop:
    shape: NodeShape
    spelling: str
    key: Key
    """One item for each key of a list; None matches any value."""

    @cached_property
    def elem(self) -> bytes:
        return wire.elem(Elem(self.spelling))


@dataclass(frozen=True)
class PathPattern:
    """One schema node, and which of its instances are meant. Only keys are still wildcards."""

    root: NodeShape
    hops: tuple[Hop, ...]

    @cached_property
    def shape(self) -> NodeShape:
        return self.hops[-1].shape if self.hops else self.root

    @cached_property
    def has_wildcard(self) -> bool:
        return any(None in hop.key for hop in self.hops)

    @cached_property
    def steps(self) -> config.Path:
        return tuple(
            config.Segment(hop.shape.member, hop.key if any(k is not None for k in hop.key) else None)
            for hop in self.hops
        )

    def find(self, tree: config.Tree, start: bytes = b"") -> dict[bytes, Any]:
        """The value of each instance, by its encoded path."""
        found: dict[bytes, Any] = {start: tree}
        for hop in self.hops:
            member = hop.shape.member
            if hop.key:
                found = {
                    path + entry_elems[hop.shape, hop.spelling, key]: parent[member][key]
                    for path, parent in found.items()
                    if member in parent
                    for key in _matching(hop.key, parent[member])
                }
            else:
                name = hop.elem
                found = {path + name: parent[member] for path, parent in found.items() if member in parent}
        return found

    def instances(self, tree: config.Tree) -> list[config.Path]:
        """The data layer's path to each instance."""
        found: list[tuple[config.Path, Any]] = [((), tree)]
        for hop in self.hops:
            member = hop.shape.member
            found = [
                ((*path, config.Segment(member, key)), parent[member] if key is None else parent[member][key])
                for path, parent in found
                if member in parent
                for key in (_matching(hop.key, parent[member]) if hop.key else [None])
            ]
        return [path for path, _ in found]


def _matching(wanted: Key, entries: Mapping[Key, Any]) -> list[Key]:
    if None not in wanted:
        return [wanted] if wanted in entries else []
    if wanted.count(None) == len(wanted):
        return list(entries)
    return [key for key in entries if keys_agree(wanted, key)]


def keys_agree(one: Key | None, other: Key | None) -> bool:
    return all(a is None or b is None or a == b for a, b in zip(one or (), other or (), strict=False))


def resolve(root: NodeShape, path: Path) -> list[PathPattern]:
    """Every topmost schema node that the path names; none if it lies outside the schema."""
    elems = path.elems
    if any(elem.name == ANY_DEPTH and elem.keys for elem in elems):
        raise invalid(f"{path}: {ANY_DEPTH} takes no keys")
    exact = not any(elem.name in (ANY, ANY_DEPTH) for elem in elems)

    def after_empty_matches(position: int) -> Iterator[int]:
        yield position
        while position < len(elems) and elems[position].name == ANY_DEPTH:
            position += 1
            yield position

    # A node is visited once for each set of keys above it, with every position in the path that can
    # reach it, so that many `...` cost no more than one.
    def search(shape: NodeShape, hops: tuple[Hop, ...], reached: set[int]) -> Iterator[PathPattern]:
        positions = sorted({later for position in reached for later in after_empty_matches(position)})
        if positions[-1] == len(elems):
            yield PathPattern(root, hops)
            return
        for child in shape.children.values():
            ways: dict[Key, set[int]] = {}
            spelling = child.spelling
            for position in positions:
                elem = elems[position]
                if elem.name == ANY_DEPTH:
                    ways.setdefault((None,) * len(child.keys), set()).add(position)
                elif elem.name == ANY or _names(elem.name, child, shape):
                    try:
                        ways.setdefault(_key(child, elem, path), set()).add(position + 1)
                    except GnmiError:
                        if exact:
                            raise
                    spelling = spelling if elem.name == ANY else elem.name
            for key, onward in ways.items():
                yield from search(child, (*hops, Hop(child, spelling, key)), onward)

    return list(search(root, (), {0}))


def _names(name: str, child: NodeShape, parent: NodeShape) -> bool:
    if name == child.name:
        # A bare name means the parent's own module first, as in RFC 7951.
        return child.member == name or name not in parent.children
    return name == f"{child.module}:{child.name}"


def _key(shape: NodeShape, elem: Elem, path: Path) -> Key:
    given = {name.rpartition(":")[2]: text for name, text in elem.keys}
    names = [leaf.name for leaf in shape.keys]
    if len(given) < len(elem.keys) or given.keys() - set(names):
        has = f"its keys are {', '.join(names)}" if names else "it takes no key"
        raise invalid(f"{path}: wrong key for {shape.name}; {has}")
    key = []
    for leaf in shape.keys:
        text = given.get(leaf.name, ANY)
        try:
            key.append(None if text == ANY else leaf.parse(text))
        except ValueError as error:
            raise invalid(f"{path}: key {leaf.name}: {error}") from None
    return tuple(key)
