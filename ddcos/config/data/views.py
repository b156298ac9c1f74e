"""Parts of a tree as readers ask for them: by path, with or without defaults, secrets or configuration."""

import enum
from collections.abc import Callable, Iterable
from typing import Any

from ddcos.config.data.selection import Selection
from ddcos.config.data.tree import Entries, Key, Path, Tree, patched, same
from ddcos.config.schema.nodes import CONTAINER, LEAF_LIST, LIST, Node, Schema
from ddcos.config.xpath.cursor import Cursor
from ddcos.config.xpath.evaluate import XPathDocument


class Defaults(enum.StrEnum):
    """RFC 6243's modes."""

    EXPLICIT = "explicit"
    TRIM = "trim"
    REPORT_ALL = "report-all"
    REPORT_ALL_TAGGED = "report-all-tagged"


def _wanted_entries(entries: Entries, wanted: Selection) -> Iterable[tuple[Key, Tree]]:
    keys = wanted.keys()
    if keys is None:
        return entries.items()
    if len(keys) < 2:
        return [(key, entries[key]) for key in keys if key in entries]
    return [(key, entry) for key, entry in entries.items() if key in keys]


def _with_keys(node: Node, entry: Tree, members: Tree) -> Tree:
    keyed = {}
    for leaf in node.keys:
        if leaf.member in entry:
            keyed[leaf.member] = entry[leaf.member]
    keyed.update(members)
    return keyed


def cut(node: Node, tree: Tree, wanted: Selection) -> Tree:
    """The wanted members of `tree`."""
    if wanted.all:
        return tree
    kept = {}
    for member, below in wanted.members.items():
        value = tree.get(member)
        if value is None:
            continue
        child = node.children[member]
        if below.all:
            kept[member] = value
            continue
        if child.kind is LIST:
            value = _cut_entries(child, value, below)
        elif child.kind is LEAF_LIST:
            value = tuple(item for item in value if below.entry((item,)))
        else:
            value = cut(child, value, below) if child.kind is CONTAINER else None
        if value:
            kept[member] = value
    return kept


def _cut_entries(node: Node, entries: Entries, wanted: Selection) -> Entries:
    alike, kept = wanted.every_entry, {}
    for key, entry in _wanted_entries(entries, wanted):
        if part := cut(node, entry, wanted.entry(key) if alike is None else alike):
            kept[key] = part if part is entry else _with_keys(node, entry, part)
    return kept


def select(schema: Schema, tree: Tree, paths: Iterable[Path] | None) -> Tree:
    """Only what is at `paths`, and the keys on the way there."""
    return cut(schema.root, tree, Selection.of(paths))


def merge(node: Node, a: Tree, b: Tree) -> Tree:
    """All that is in either; where both have a leaf or leaf-list, `b`'s."""
    if not a or not b:
        return a or b
    merged = {**a, **b}
    for member in a.keys() & b.keys():
        child, ours, theirs = node.children[member], a[member], b[member]
        if child.kind is CONTAINER:
            merged[member] = merge(child, ours, theirs)
        elif child.kind is LIST:
            updates = {key: merge(child, ours.get(key, {}), entry) for key, entry in theirs.items()}
            merged[member] = patched(ours, updates, child.user_ordered)
    return merged


def _without(
    node: Node, tree: Tree, concerns: Callable[[Node], bool], drop: Callable[[Node, Any], bool]
) -> Tree:
    kept = {}
    for member, value in tree.items():
        child = node.children[member]
        if concerns(child):
            if drop(child, value):
                continue
            if child.kind is LIST:
                value = {key: _without(child, entry, concerns, drop) for key, entry in value.items()}
            elif child.kind is CONTAINER:
                value = _without(child, value, concerns, drop)
                if not value and not child.presence:
                    continue
        kept[member] = value
    return kept


def trim_defaults(node: Node, tree: Tree) -> Tree:
    return _without(node, tree, lambda n: n.has_defaults, lambda n, value: same(n.default, value))


def hide_secrets(node: Node, tree: Tree) -> Tree:
    """Without what is marked `nacm:default-deny-all`."""
    return _without(node, tree, lambda n: n.has_secrets, lambda n, _: n.deny_read)


def state_only(node: Node, tree: Tree) -> Tree:
    """Only `config false` nodes, and the keys on the way to them."""
    kept = {}
    for member, value in tree.items():
        child = node.children[member]
        if not child.config:
            kept[member] = value
        elif child.has_state:
            if child.kind is LIST:
                entries = ((key, entry, state_only(child, entry)) for key, entry in value.items())
                value = {key: _with_keys(child, entry, state) for key, entry, state in entries if state}
            else:
                value = state_only(child, value)
            if value:
                kept[member] = value
    return kept


def defaults_below(document: XPathDocument, cursor: Cursor, wanted: Selection) -> Tree:
    """The cursor's members, with the wanted defaults that are in use."""
    tree: Tree = cursor.value
    added: dict[str, Any] = {}
    for member, node in cursor.node.children.items():
        if not node.has_defaults or member not in wanted:
            continue
        value, below = tree.get(member), wanted.child(member)
        if value is None and not document.implied(cursor, node):
            continue
        if node.kind is LIST:
            updates = {
                key: defaults_below(document, Cursor(node, entry, cursor, key), below.entry(key))
                for key, entry in _wanted_entries(tree[member], below)
            }
            added[member] = patched(tree[member], updates)
        elif node.kind is CONTAINER:
            if filled := defaults_below(document, Cursor(node, value or {}, cursor), below):
                added[member] = filled
        elif value is None:
            added[member] = node.default
    return {**tree, **added} if added else tree


def add_defaults(
    schema: Schema, tree: Tree, paths: Iterable[Path] | None = None, state: bool = False
) -> Tree:
    """A whole tree with the defaults in use, or only those under `paths`."""
    document = XPathDocument(schema.root, tree, state=state)
    return defaults_below(document, document.root, Selection.of(paths))
