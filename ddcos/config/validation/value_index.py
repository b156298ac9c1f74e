"""Where in a tree a leaf has a given value."""

from collections.abc import Iterable, Iterator
from typing import Any

from ddcos.config.data.changes import NodeChange
from ddcos.config.data.tree import Path, Segment, Tree, Value
from ddcos.config.schema.nodes import LEAF_LIST, LIST, Node


def occurrences(leaf: Node, path: Path, value: Any) -> Iterator[tuple[Path, Value]]:
    """The instances of `leaf` in `value`, which is what stands at `path` on the way to it."""
    if value is None:
        return
    node = leaf.lineage[len(path) - 1] if path else None
    if node is not None and node.kind is LIST and path[-1].key is None:
        for key, entry in value.items():
            yield from occurrences(leaf, (*path[:-1], Segment(node.member, key)), entry)
    elif node is not leaf:
        member = leaf.lineage[len(path)].member
        yield from occurrences(leaf, (*path, Segment(member)), value.get(member))
    elif leaf.kind is LEAF_LIST:
        yield from (((*path[:-1], Segment(leaf.member, (item,))), item) for item in value)
    else:
        yield path, value


class ValueIndex:
    """Indexes a leaf when it is first asked about, and from then on follows the changes."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._leaves: dict[Node, dict[Value, dict[Path, None]]] = {}

    def find(self, leaf: Node, value: Value) -> dict[Path, None]:
        if leaf not in self._leaves:
            self._leaves[leaf] = {}
            self._add(leaf, (), self.tree)
        return self._leaves[leaf].get(value, {})

    def _add(self, leaf: Node, at: Path, subtree: Any) -> None:
        for path, value in occurrences(leaf, at, subtree):
            self._leaves[leaf].setdefault(value, {})[path] = None

    def advance(self, tree: Tree, changes: Iterable[NodeChange]) -> None:
        self.tree = tree
        for change in changes if self._leaves else ():
            changed = next(iter(self._leaves)).schema.node(change.path)
            for leaf, places in self._leaves.items():
                if changed not in leaf.lineage:
                    continue
                for path, value in occurrences(leaf, change.path, change.old):
                    del places[value][path]
                    if not places[value]:
                        del places[value]
                self._add(leaf, change.path, change.new)
