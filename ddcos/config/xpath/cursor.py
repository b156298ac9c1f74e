"""A place in a data tree that knows its parent: XPath's nodes."""

from __future__ import annotations

from typing import Any

from ddcos.config.data.tree import Key, Path, Segment, natural_order
from ddcos.config.schema.nodes import CONTAINER, LEAF, LEAF_LIST, LIST, Node
from ddcos.config.xpath.syntax import AxisStep


class Cursor:
    """One container, list entry, leaf or leaf-list value; or, with `is_text`, the text inside a leaf."""

    __slots__ = ("is_text", "key", "node", "parent", "value")

    def __init__(
        self,
        node: Node,
        value: Any,
        parent: Cursor | None = None,
        key: Key | None = None,
        is_text: bool = False,
    ) -> None:
        self.node = node
        self.value = value
        self.parent = parent
        self.key = key
        self.is_text = is_text

    @property
    def path(self) -> Path:
        if self.parent is None:
            return ()
        return self.parent.path if self.is_text else (*self.parent.path, Segment(self.node.member, self.key))

    @property
    def has_members(self) -> bool:
        return self.value is not None and (self.node.kind is CONTAINER or self.node.kind is LIST)

    @property
    def has_value(self) -> bool:
        return self.value is not None and (self.node.kind is LEAF or self.node.kind is LEAF_LIST)

    def order(self, ranks: dict[int, dict[Any, int]]) -> tuple[Any, ...]:
        """Its place in document order. `ranks` remembers positions in lists that the user orders."""
        parent, node = self.parent, self.node
        if parent is None:
            return ()
        rank: Any = 0
        if self.key is not None and node.kind is LIST and not node.user_ordered:
            rank = natural_order(self.key)
        elif self.key is not None:
            siblings = parent.value.get(node.member, node.default)
            if id(siblings) not in ranks:
                ranks[id(siblings)] = {sibling: index for index, sibling in enumerate(siblings)}
            rank = ranks[id(siblings)][self.key if node.kind is LIST else self.key[0]]
        return (
            *parent.order(ranks),
            node.position,
            self.value is not None,
            rank if self.value is not None else 0,
        )


def named_children(node: Node, move: AxisStep, preferred_namespace: str | None) -> list[Node]:
    """The children of `node` that pass a step's test. With no prefix, any module's will do."""
    if move.test != "*" and move.test[-1] != ")":
        child = node.xml_children.get(f"{{{move.namespace or preferred_namespace}}}{move.test}")
        if child is not None or move.namespace is not None:
            return [] if child is None else [child]
    return [child for child in node.children.values() if passes(child, move)]


def passes(node: Node, move: AxisStep) -> bool:
    if move.test == "node()":
        return True
    return (
        node.parent is not None and move.test in ("*", node.name) and move.namespace in (None, node.namespace)
    )
