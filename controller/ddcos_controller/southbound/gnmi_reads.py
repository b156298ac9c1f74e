"""Which paths to Get for an outline, and the tree that their values make. No I/O.

gNMI has no filter, so a few entries of a long list are named by key, and anything else is read whole.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ddcos.config import Node, NodeKind, Path, Schema, Segment, Tree, from_json
from ddcos_controller.southbound.driver import NAMED_ENTRIES, holds_secrets

_Members = dict[Node, "_Members"]


class Read(NamedTuple):
    path: Path
    outline: Tree | None
    """What is wanted of the node there. None stands for a key, which is read to see that its entry exists."""


def reads_for(root: Node, outline: Tree) -> list[Read]:
    reads = []
    for member, inner in outline.items():
        path = (Segment(member),)
        reads += _entries_below(root.children[member], path, inner) or [Read(path, inner)]
    return reads


def _entries_below(node: Node, path: Path, outline: Tree) -> list[Read]:
    """Reads of list entries that cover the outline; none if it has anything else.

    Other nodes would not do, since a box gives the default of one that is not set.
    """
    reads: list[Read] = []
    for member, inner in outline.items():
        child, found = node.children[member], []
        if child.kind is NodeKind.CONTAINER and not child.presence:
            found = _entries_below(child, (*path, Segment(member)), inner)
        elif child.kind is NodeKind.LIST and len(inner) <= NAMED_ENTRIES and not holds_secrets(child):
            for key, entry in inner.items():
                at = (*path, Segment(member, key))
                below = _entries_below(child, at, entry)
                found += (
                    [Read((*at, Segment(child.keys[0].member)), None), *below] if below else [Read(at, entry)]
                )
        if not found and child not in node.keys:
            return []
        reads += found
    return reads


def assemble(schema: Schema, reads: Sequence[Read], values: Sequence[Any]) -> Tree:
    """The tree of what was found: each value is the JSON at its read's path, or None."""
    tree: dict[Any, Any] = {}
    for (path, outline), value in zip(reads, values, strict=True):
        if value is None:
            continue
        node, place = reach(schema, tree, path[:-1] if outline is None else path)
        if outline is not None:
            place |= from_json(node, _pruned(node, value, _members(node, [outline])), path)
    return {member: part for member, part in tree.items() if part}


def reach(schema: Schema, tree: dict[Any, Any], path: Path) -> tuple[Node, dict[Any, Any]]:
    """The container or list entry at `path` of a tree that is being built, made if it is missing."""
    node = schema.root
    for name, key in path:
        tree, node = tree.setdefault(name, {}), node.children[name]
        if key:
            if key not in tree:
                tree[key] = {leaf.member: value for leaf, value in zip(node.keys, key, strict=True)}
            tree = tree[key]
    return node, tree


def _members(node: Node, trees: Sequence[Tree]) -> _Members:
    """Every member that any of the trees has, and likewise below each."""
    members: _Members = {}
    for member in {member for tree in trees for member in tree}:
        child, values = node.children[member], [tree[member] for tree in trees if member in tree]
        if child.kind is NodeKind.LIST:
            values = [entry for value in values for entry in value.values()]
        members[child] = _members(child, values) if child.children else {}
    return members


def _pruned(node: Node, value: Any, members: _Members) -> Any:
    """A node's JSON with only those members, so that the rest need not be parsed."""
    if members and isinstance(value, list):
        return [_pruned(node, entry, members) for entry in value]
    if not members or not isinstance(value, dict):
        return value
    return {
        name: _pruned(child, inner, members[child])
        for name, inner in value.items()
        if (child := node.spellings.get(name)) in members and child
    }
