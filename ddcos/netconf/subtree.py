"""Subtree filters (RFC 6241 §6): which paths one needs read, and what it selects from a tree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from lxml.etree import _Element as Element

from ddcos.config import Node, NodeKind, Path, Segment, Tree
from ddcos.netconf.limits import NetconfLimits
from ddcos.netconf.messages import protocol_error, split_name
from ddcos.netconf.names import BASE, NOTIFICATION

# A filter node that names no namespace inherits its envelope's, and then matches in every module.
_ANY_MODULE = ("", BASE, NOTIFICATION)
_Key = tuple[Any, ...]


@dataclass(slots=True)
class _Selector:
    """One filter element, applied to one schema node."""

    node: Node
    whole: bool = False
    conditions: list[list[tuple[Node, Any]]] = field(default_factory=list)
    """Its content-match nodes. Each must hold, for one of the leaves that it may name."""
    below: list["_Selector"] = field(default_factory=list)

    def key(self) -> _Key:
        """The list entry it asks for, with None for each key left open."""
        fixed = {leaf.member: value for (leaf, value), *others in self.conditions if not others}
        return tuple(fixed.get(leaf.member) for leaf in self.node.keys)

    def holds(self, tree: Tree) -> bool:
        return all(any(_has(tree, leaf, value) for leaf, value in either) for either in self.conditions)


class SubtreeFilter:
    """`members` are the nodes at the top of the trees to filter; `root` is their parent."""

    def __init__(
        self, element: Element, root: Node, members: Mapping[str, Node], limits: NetconfLimits
    ) -> None:
        if next(islice(element.iter(), limits.filter_elements, None), None) is not None:
            raise protocol_error("too-big", f"a filter may have at most {limits.filter_elements:,} elements")
        self._max_steps = limits.filter_steps
        self._steps = 0
        self._top = self._compile(root, members, element) if len(element) else None

    def paths(self) -> list[Path]:
        return list(dict.fromkeys(_paths(self._top, ()))) if self._top else []

    def apply(self, tree: Tree) -> Tree:
        self._steps = 0
        return (self._select([self._top], tree) if self._top else None) or {}

    def _compile(self, node: Node, members: Mapping[str, Node], element: Element) -> _Selector | None:
        """None if nothing can match."""
        selector = _Selector(node, whole=True)
        for child in element:
            namespace, name = split_name(child.tag)
            # An attribute match (§6.2.2) never holds: YANG data has no attributes.
            named = [
                member
                for member in members.values()
                if member.name == name and namespace in (member.namespace, *_ANY_MODULE) and not child.attrib
            ]
            text = (child.text or "").strip()
            if text and not len(child):
                either = [(leaf, value) for leaf in named if (value := _parse(leaf, text, child)) is not None]
                if not either:
                    return None
                selector.conditions.append(either)
            else:
                selector.whole = False
                selector.below += filter(None, (self._compile(n, n.children, child) for n in named))
        return selector if selector.whole or selector.below or selector.conditions else None

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._max_steps:
            message = f"the filter needs over {self._max_steps:,} steps; name list entries by their keys"
            raise protocol_error("resource-denied", message)

    def _select(self, selectors: Sequence[_Selector], tree: Tree) -> Tree | None:
        """What any of the selectors takes from one container or list entry."""
        self._spend(sum(1 + len(selector.conditions) for selector in selectors))
        live = [selector for selector in selectors if selector.holds(tree)]
        if any(selector.whole for selector in live):
            return tree
        found: dict[str, Any] = {}
        matched: dict[str, set[Any]] = {}
        groups: dict[str, list[_Selector]] = {}
        for selector in live:
            self._spend(len(selector.below))
            for leaf, value in (pair for either in selector.conditions for pair in either):
                if _has(tree, leaf, value):
                    matched.setdefault(leaf.member, set()).add(value)
            for child in selector.below:
                if child.node.member in tree:
                    groups.setdefault(child.node.member, []).append(child)
        for member, values in matched.items():
            held = tree[member]
            found[member] = tuple(item for item in held if item in values) if type(held) is tuple else held
        for member, group in groups.items():
            if (value := self._select_member(group, tree[member])) is not None:
                found[member] = value
        if not found:
            return None
        return {leaf.member: tree[leaf.member] for leaf in live[0].node.keys} | found

    def _select_member(self, selectors: Sequence[_Selector], value: Any) -> Any:
        node = selectors[0].node
        if any(selector.whole and not selector.conditions for selector in selectors):
            return value
        if node.kind is not NodeKind.LIST:
            return self._select(selectors, value)
        self._spend(len(selectors))
        keyed: dict[_Key, list[_Selector]] = {}
        general = []
        for selector in selectors:
            key = selector.key()
            if key and None not in key:
                keyed.setdefault(key, []).append(selector)
            else:
                general.append(selector)
        keys = value if general or node.user_ordered else [key for key in keyed if key in value]
        entries = ((key, self._select(general + keyed.get(key, []), value[key])) for key in keys)
        return {key: entry for key, entry in entries if entry is not None} or None


def _parse(leaf: Node, text: str, element: Element) -> Any:
    if leaf.kind not in (NodeKind.LEAF, NodeKind.LEAF_LIST):
        return None
    for prefixes in (element.nsmap, None):  # people also write an identity with its module's name
        try:
            return leaf.type.parse(text, prefixes)
        except ValueError:
            continue
    return None


def _has(tree: Tree, leaf: Node, value: Any) -> bool:
    held = tree.get(leaf.member)
    return value in (held or ()) if leaf.kind is NodeKind.LEAF_LIST else bool(held == value)


def _paths(selector: _Selector, path: Path) -> Iterator[Path]:
    if selector.whole:
        yield path
        return
    for either in selector.conditions:
        yield from ((*path, Segment(leaf.member)) for leaf, _ in either)
    for child in selector.below:
        if child.node.kind is NodeKind.LIST and not child.node.keys:
            yield (*path, Segment(child.node.member))
        else:
            yield from _paths(child, (*path, Segment(child.node.member, child.key() or None)))
