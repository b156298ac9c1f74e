"""Edits (RFC 6241 §7.2) as a pure function from one tree to the next, sharing all that they leave alone."""

import enum
from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ddcos.config.data.errors import DataError
from ddcos.config.data.refusals import missing_key, not_configuration, refusal, unknown_member
from ddcos.config.data.tree import (
    Entries,
    Key,
    Path,
    Segment,
    Trail,
    Tree,
    item_order,
    natural_order,
    patched,
    path_along,
    same,
    trail_of,
)
from ddcos.config.schema.nodes import CONTAINER, LEAF, LEAF_LIST, LIST, Node, Schema


class Op(enum.StrEnum):
    MERGE = "merge"
    REPLACE = "replace"
    CREATE = "create"
    DELETE = "delete"
    REMOVE = "remove"
    NONE = "none"  # changes nothing, but the node must exist


@dataclass(frozen=True, slots=True)
class Edit:
    """`insert` is first, last, before or after; the last two go with the key of an `anchor`."""

    op: Op
    path: Path
    value: Any = None
    insert: str | None = None
    anchor: Key | None = None


def _items(node: Node, old: tuple[Any, ...] | None, items: Iterable[Any]) -> tuple[Any, ...] | None:
    unique = dict.fromkeys(items)
    new = tuple(unique if node.user_ordered else sorted(unique, key=item_order))
    return old if old is not None and len(old) == len(new) and all(map(same, old, new)) else new or None


def _combine(node: Node, old: Any, new: Any, replace: bool, parent: Trail) -> Any:
    """A member's value once `new` is merged into, or replaces, `old`; `old` itself if that is no change."""
    if node.kind is CONTAINER:
        members = _combine_members(node, old, new, replace, (parent, node.member, None))
        return members if members or node.presence else None
    if node.kind is LEAF_LIST:
        return _items(node, old, new if replace else (*(old or ()), *new))
    if node.kind is not LIST:
        return old if same(old, new) else new
    entries: Entries = old or {}
    updates: dict[Key, Tree | None] = {}
    for key, entry in new.items():
        before = entries.get(key)
        after = _combine_members(node, before, entry, replace, (parent, node.member, key))
        if after is not before:
            updates[key] = after
    if replace:
        if node.user_ordered and list(entries) != list(new):
            return {key: updates.get(key) or entries[key] for key in new} or None
        updates |= {key: None for key in entries if key not in new}
    return patched(entries, updates, node.user_ordered) or None


def _combine_members(node: Node, old: Tree | None, new: Tree, replace: bool, trail: Trail) -> Tree:
    before: Tree = {} if old is None else old
    result = {} if replace or old is None else dict(before)
    if node.keys and trail:
        for leaf, value in zip(node.keys, trail[2] or (), strict=True):
            if new.get(leaf.member, value) != value:
                raise _key_change(leaf, path_along(trail))
            result[leaf.member] = before.get(leaf.member, value)
    for member, given in new.items():
        child = node.children.get(member)
        if child is None:
            raise unknown_member(node, path_along(trail), member)
        if not child.config:
            raise not_configuration(child, path_along(trail, member))
        value = before.get(member)
        if value is None and child.kind is LEAF:
            value = given
        elif value is not given:
            value = _combine(child, value, given, replace, trail)
        if value is None:
            result.pop(member, None)
            continue
        result[member] = value
        for rival in child.rivals:  # RFC 7950 §7.9: choosing a case deletes the others
            if rival in new:
                message = f"{child.name} and {rival} are different cases of one choice; keep one"
                raise refusal(node, path_along(trail), "bad-element", message, bad_element=child.name)
            result.pop(rival, None)
    if old is not None and len(old) == len(result) and all(old.get(m) is v for m, v in result.items()):
        return old
    return result


def _key_change(leaf: Node, path: Path) -> DataError:
    message = f"the key {leaf.name} cannot be changed; delete the entry and create another"
    return refusal(leaf, path, "invalid-value", message)


def _check_existence(node: Node, edit: Edit, exists: bool) -> None:
    if exists and edit.op is Op.CREATE:
        raise refusal(node, edit.path, "data-exists", "it exists already; use merge or replace to change it")
    always_there = node.kind is CONTAINER and not node.presence
    if not exists and (edit.op is Op.DELETE or (edit.op is Op.NONE and not always_there)):
        hint = "use remove if that is no error" if edit.op is Op.DELETE else "create it first"
        raise refusal(node, edit.path, "data-missing", f"it does not exist; {hint}")


def _placed(node: Node, keys: Iterable[Key], key: Key, edit: Edit) -> list[Key]:
    order = list(keys)
    if edit.insert in ("before", "after") and edit.anchor not in order:
        message = f"there is no such entry to insert {edit.insert}"
        attribute = "key" if node.kind is LIST else "value"
        raise refusal(
            node,
            edit.path,
            "bad-attribute",
            message,
            "missing-instance",
            bad_attribute=attribute,
            bad_element=node.name,
        )
    if edit.anchor != key:
        order.remove(key)
        if edit.insert in ("before", "after") and edit.anchor is not None:
            order.insert(order.index(edit.anchor) + (edit.insert == "after"), key)
        else:
            order.insert(0 if edit.insert == "first" else len(order), key)
    return order


def _edit_item(node: Node, old: tuple[Any, ...] | None, key: Key, edit: Edit) -> Any:
    items, exists = old or (), key[0] in (old or ())
    _check_existence(node, edit, exists)
    if exists and edit.op in (Op.DELETE, Op.REMOVE):
        at = items.index(key[0])
        return (items[:at] + items[at + 1 :]) or None
    if edit.op in (Op.REMOVE, Op.NONE):
        return old
    if not exists:
        at = len(items) if node.user_ordered else bisect(items, natural_order(key), key=item_order)
        items = items[:at] + key + items[at:]
    if edit.insert:
        return _items(node, old, (item for (item,) in _placed(node, zip(items, strict=True), key, edit)))
    return items


def _edit_members(node: Node, old: Tree | None, edit: Edit, depth: int) -> Tree | None:
    """The container or entry at `edit.path[:depth]`, after the edit."""
    path = edit.path[:depth]
    if depth == len(edit.path):
        _check_existence(node, edit, old is not None)
        if edit.op in (Op.DELETE, Op.REMOVE, Op.NONE):
            return old if edit.op is Op.NONE else None
        return _combine_members(node, old, edit.value or {}, edit.op is Op.REPLACE, trail_of(path))
    member = edit.path[depth].name
    child = node.children.get(member)
    if child is None:
        raise unknown_member(node, path, member)
    if not child.config:
        raise not_configuration(child, edit.path)
    members = dict(zip((leaf.member for leaf in node.keys), path[-1].key or (), strict=True)) if path else {}
    if child.is_key and edit.op is not Op.NONE and edit.value != members[member]:
        raise _key_change(child, path)
    before = None if old is None else old.get(member)
    after = _edit_member(child, before, edit, depth + 1)
    if after is before and (old is not None or edit.op in (Op.REMOVE, Op.NONE)):
        return old
    members.update(old or {})
    if after is None:
        members.pop(member, None)
    else:
        members[member] = after
        for rival in child.rivals:
            members.pop(rival, None)
    return members


def _edit_member(node: Node, old: Any, edit: Edit, depth: int) -> Any:
    key, is_last = edit.path[depth - 1].key, depth == len(edit.path)
    if node.kind is CONTAINER and key is None:
        members = _edit_members(node, old, edit, depth)
        return members if members or node.presence else None
    if node.kind is LIST and (key is not None or not is_last):
        for index, leaf in enumerate(node.keys):
            if key is None or len(key) != len(node.keys) or key[index] is None:
                raise missing_key(leaf, (*edit.path[: depth - 1], Segment(node.member)))
        assert key is not None  # every configuration list has keys
        entries: Entries = old or {}
        before = entries.get(key)
        after = _edit_members(node, before, edit, depth)
        if after is not before:
            entries = patched(entries, {key: after}, node.user_ordered)
        if is_last and edit.insert and after is not None and edit.op is not Op.NONE:
            order = _placed(node, entries, key, edit)
            entries = entries if order == list(entries) else {k: entries[k] for k in order}
        return entries or None
    if not is_last or (key is not None and node.kind is not LEAF_LIST):
        raise refusal(
            node,
            edit.path[: depth - 1],
            "bad-element",
            f"{node.name} has no such entry or child",
            bad_element=node.name,
        )
    if key is not None:
        return _edit_item(node, old, key, edit)
    _check_existence(node, edit, old is not None)
    if edit.op in (Op.DELETE, Op.REMOVE, Op.NONE):
        return old if edit.op is Op.NONE else None
    return _combine(node, old, edit.value, edit.op is Op.REPLACE, trail_of(edit.path[:-1]))


def apply_edits(
    schema: Schema, tree: Tree, edits: Iterable[Edit], errors: list[DataError] | None = None
) -> Tree:
    """The tree after the edits, not yet validated. With `errors`, edits that fail are listed and skipped."""
    failed: set[Path] = set()
    for edit in edits:
        if failed and any(edit.path[:depth] in failed for depth in range(len(edit.path))):
            continue  # the content of something that could not be created
        try:
            edited = _edit_members(schema.root, tree, edit, 0)
            tree = {} if edited is None else edited
        except DataError as error:
            if errors is None:
                raise
            errors.append(error)
            failed.add(edit.path)
    return tree
