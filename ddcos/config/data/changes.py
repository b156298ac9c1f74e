"""What differs between trees, found without looking into the subtrees that they share."""

from typing import Any

import msgspec

from ddcos.config.data.tree import (
    Entries,
    Path,
    Segment,
    Tree,
    differing_keys,
    item_order,
    patched,
    same,
    share_base,
)
from ddcos.config.schema.nodes import CONTAINER, LEAF_LIST, LIST, Node, Schema


class NodeChange(msgspec.Struct, frozen=True):
    """A node that was created, deleted or given another value.

    A leaf-list changes whole. So does a list that the user has reordered: its last step has no key.
    """

    path: Path
    old: Any
    new: Any

    @property
    def operation(self) -> str:
        return "create" if self.old is None else "delete" if self.new is None else "replace"


def _reordered(node: Node, old: Entries, new: Entries) -> bool:
    """Whether removing entries and appending others cannot explain the new order."""
    if not node.user_ordered or share_base(old, new):
        return False
    survivors = [key for key in old if key in new]
    return list(new)[: len(survivors)] != survivors


def _equal(node: Node, old: Any, new: Any) -> bool:
    if node.kind is not LEAF_LIST or old is None or new is None:
        return same(old, new)
    if not node.user_ordered:
        old, new = (sorted(items, key=item_order) for items in (old, new))
    return len(old) == len(new) and all(map(same, old, new))


def _compare(node: Node, old: Tree, new: Tree, path: Path, changes: list[NodeChange]) -> None:
    for member, child in node.children.items():
        before, after = old.get(member), new.get(member)
        if before is after:
            continue
        if child.kind is LIST and not _reordered(child, before or {}, after or {}):
            before, after = before or {}, after or {}
            for key in differing_keys(before, after):
                entry_path = (*path, Segment(member, key))
                if key in before and key in after:
                    _compare(child, before[key], after[key], entry_path, changes)
                else:
                    changes.append(NodeChange(entry_path, before.get(key), after.get(key)))
        elif child.kind is CONTAINER and before is not None and after is not None:
            _compare(child, before, after, (*path, Segment(member)), changes)
        elif child.kind is LIST or not _equal(child, before, after):
            changes.append(NodeChange((*path, Segment(member)), before, after))


def diff(schema: Schema, old: Tree, new: Tree) -> list[NodeChange]:
    """The topmost nodes that differ, in schema order."""
    changes: list[NodeChange] = []
    if old is not new:
        _compare(schema.root, old, new, (), changes)
    return changes


def rebase(node: Node, base: Tree, ours: Tree, theirs: Tree) -> Tree:
    """`theirs` with what `ours` changed since `base`; where both changed a thing, ours wins."""
    if ours is base or theirs is base:
        return theirs if ours is base else ours
    result = dict(theirs)
    for member, child in node.children.items():
        was, mine = base.get(member), ours.get(member)
        if mine is was:
            continue
        value = _rebase_member(child, was, mine, theirs.get(member))
        if value is None:
            result.pop(member, None)
        else:
            result[member] = value
            for rival in child.rivals:
                result.pop(rival, None)
    return result


def _rebase_object(node: Node, base: Tree | None, ours: Tree | None, theirs: Tree | None) -> Tree | None:
    if ours is None or theirs is None:
        return ours
    return rebase(node, base or {}, ours, theirs)


def _rebase_member(node: Node, base: Any, ours: Any, theirs: Any) -> Any:
    if node.kind is CONTAINER:
        if node.presence:
            return _rebase_object(node, base, ours, theirs)
        return rebase(node, base or {}, ours or {}, theirs or {}) or None
    if node.kind is LIST:
        base, ours, theirs = base or {}, ours or {}, theirs or {}
        keys = differing_keys(base, ours)
        updates = {key: _rebase_object(node, base.get(key), ours.get(key), theirs.get(key)) for key in keys}
        entries = patched(theirs, updates, node.user_ordered)
        if _reordered(node, base, ours):
            entries = {key: entries[key] for key in (*ours, *entries) if key in entries}
        return entries or None
    if node.kind is LEAF_LIST:
        was, mine, other = set(base or ()), ours or (), theirs or ()
        kept = [item for item in mine if item in other or item not in was]
        items = dict.fromkeys([*kept, *(item for item in other if item not in was)])
        return tuple(items if node.user_ordered else sorted(items, key=item_order)) or None
    return theirs if same(base, ours) else ours
