"""What to send a box, given what the intent said, what it says now, and what the box has. No I/O.

The intent manages the leaves that it sets, and what `managed` adds. A managed leaf that has some other value
on the box is drift; any other leaf is the operator's, and goes only with an entry that the intent removes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ddcos.base.shared import common_ends
from ddcos.config import Node, NodeChange, NodeKind, Path, Segment, Tree, concealed, from_json
from ddcos_controller.intent.compile import Json
from ddcos_controller.southbound.driver import holds_secrets


class Drift(NamedTuple):
    path: Path
    actual: Any
    intended: Any


@dataclass(slots=True)
class ConfigDelta:
    changes: list[NodeChange] = field(default_factory=list)
    conflicts: list[Drift] = field(default_factory=list)
    """Drift that stands in the way of a change. It is not among `changes`."""


def trees(root: Node, old: Json, new: Json, whole: bool = False) -> tuple[Tree, Tree]:
    """Two compiled configurations as trees, with what they share cut out unless `whole`."""
    if whole and old == new:
        return (tree := from_json(root, new)), tree
    if not whole:
        old, new = _differing(root, old, new)
    return from_json(root, old), from_json(root, new)


def _differing(node: Node, old: dict[str, Any], new: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Works on plain JSON, where comparing is done in C, so that only differences are ever parsed."""
    kept: tuple[dict[str, Any], dict[str, Any]] = {}, {}
    for member in old | new:
        pair = old.get(member), new.get(member)
        child = node.child(member)
        assert child, f"the compiler wrote {member}, which the schema lacks"
        if pair[0] == pair[1] and child not in node.keys:
            continue
        if None not in pair and child.kind is NodeKind.CONTAINER:
            pair = _differing(child, old[member], new[member])
        elif None not in pair and child.kind is NodeKind.LIST:
            pair = _differing_entries(child, old[member], new[member])
        for side, value in zip(kept, pair, strict=True):
            if value is not None:
                side[member] = value
    return kept


def _differing_entries(node: Node, old: list[Any], new: list[Any]) -> tuple[list[Any], list[Any]]:
    names, (head, tail) = [key.member for key in node.keys], common_ends(old, new)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    removed = {tuple(entry[name] for name in names): entry for entry in old}
    before, after = [], []
    for entry in new:
        previous = removed.pop(tuple(entry[name] for name in names), None)
        if previous is None:
            after.append(entry)
        elif previous != entry:
            previous, entry = _differing(node, previous, entry)
            before.append(previous)
            after.append(entry)
    return [*before, *removed.values()], after


def reconcile(root: Node, old: Tree, new: Tree, actual: Tree, overwrite: bool = False) -> ConfigDelta:
    """The changes that carry `actual` from `old` to `new`. With `overwrite` they also undo all drift."""
    walk = _Walk(overwrite)
    walk.members(root, (), old, new, actual)
    return walk.delta


class _Walk:
    def __init__(self, overwrite: bool) -> None:
        self.delta = ConfigDelta()
        self._overwrite = overwrite

    def members(self, node: Node, path: Path, old: Tree, new: Tree, actual: Tree) -> None:
        for member in {**old, **new}:
            child = node.children[member]
            before, after, found = old.get(member), new.get(member), actual.get(member)
            if child.kind is NodeKind.LIST:
                before, after, found = before or {}, after or {}, found or {}
                strays = found if self._overwrite and holds_secrets(child) else {}
                for key in {**before, **after, **strays}:
                    entry = (*path, Segment(member, key))
                    self._subtree(child, entry, before.get(key), after.get(key), found.get(key))
            elif child.kind is not NodeKind.CONTAINER:
                if child not in node.keys:
                    self._leaf(child, (*path, Segment(member)), before, after, found)
            elif child.presence:
                self._subtree(child, (*path, Segment(member)), before, after, found)
            else:
                self.members(child, (*path, Segment(member)), before or {}, after or {}, found or {})

    def _subtree(
        self, node: Node, path: Path, old: Tree | None, new: Tree | None, actual: Tree | None
    ) -> None:
        """A list entry or a presence container: something that exists or does not."""
        if new is None:
            if actual is not None:
                self.delta.changes.append(NodeChange(path, actual, None))
        elif actual is None and (old is None or self._overwrite):
            self.delta.changes.append(NodeChange(path, None, new))
        elif old is None and actual is not None and actual.items() < new.items():
            # A blank box's bare port: one merge costs far less than a change for each leaf.
            self.delta.changes.append(NodeChange(path, actual, new))
        elif actual is None and node.kind is NodeKind.LIST:
            self.delta.conflicts.append(Drift(path, None, old))
        else:
            self.members(node, path, old or {}, new, actual or {})

    def _leaf(self, node: Node, path: Path, old: Any, new: Any, actual: Any) -> None:
        if _same(node, actual, new) or (new is None and not _same(node, actual, old)):
            return  # as wanted; or set by hand, and no longer managed
        if self._overwrite or _same(node, actual, old) or (old is None and actual == node.default):
            self.delta.changes.append(NodeChange(path, actual, new))
        elif not _same(node, old, new):
            self.delta.conflicts.append(Drift(path, actual, new if old is None else old))


def _same(node: Node, one: Any, other: Any) -> bool:
    if node.kind is NodeKind.LEAF_LIST and not node.user_ordered:
        return set(one or ()) == set(other or ())
    return bool(concealed(node, one) == concealed(node, other))


def outline(*parts: Mapping[str, Any]) -> dict[str, Any]:
    """A tree that has something wherever any of the parts has. Of two values for a leaf, the later counts."""
    joined: dict[Any, Any] = {}
    for part in parts:
        for name, value in part.items():
            known = joined.get(name)
            deeper = isinstance(known, Mapping) and known is not value
            joined[name] = outline(known, value) if deeper and known is not None else value
    return joined
