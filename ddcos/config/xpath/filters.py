"""XPath as a filter on what is read (RFC 6241 §8.9)."""

import copy
from collections.abc import Mapping
from typing import Any

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError
from ddcos.config.data.tree import Key, Path, Segment, Tree
from ddcos.config.data.views import select
from ddcos.config.schema.nodes import Node, Schema
from ddcos.config.xpath.cursor import named_children
from ddcos.config.xpath.evaluate import XPathDocument
from ddcos.config.xpath.syntax import (
    AxisStep,
    FuncCall,
    Location,
    OpChain,
    XPath,
    key_comparison,
    parse_xpath,
    parts,
)

MAX_FILTER_STEPS = 1_000_000

_DOWNWARD_AXES = ("child", "self", "descendant", "descendant-or-self", "attribute")


def _parse(schema: Schema, expression: str, prefixes: Mapping[Any, str]) -> XPath:
    """A module's name, or its own prefix, serves where the client declared none."""
    known: dict[Any, str] = {module.prefix: module.namespace for module in schema.modules.values()}
    known |= {module.name: module.namespace for module in schema.modules.values()}
    return parse_xpath(expression, known | dict(prefixes))


def xpath_filter(
    schema: Schema, tree: Tree, expression: str, nsmap: Mapping[Any, str], max_steps: int = MAX_FILTER_STEPS
) -> Tree:
    """The nodes that the expression selects, with all below them and the way to them."""
    document = XPathDocument(schema.root, tree, implicit=False)
    found = document.evaluate(_parse(schema, expression, nsmap), document.root, max_steps)
    if not isinstance(found, list):
        raise DataError("invalid-value", f"the filter {quoted(expression)} must select nodes, not a value")
    return select(schema, tree, [cursor.path for cursor in found])


def xpath_matches(
    schema: Schema,
    expression: str,
    nsmap: Mapping[Any, str],
    name: str,
    data: Tree,
    max_steps: int = MAX_FILTER_STEPS,
) -> bool:
    """Whether a notification, as the document's top element, passes a filter (RFC 5277 §3.6)."""
    root = copy.copy(schema.root)
    node = schema.notifications[name]
    root.children, root.xml_children = {name: node}, {f"{{{node.namespace}}}{node.name}": node}
    document = XPathDocument(root, {name: data}, implicit=False)
    return document.holds(_parse(schema, expression, nsmap), document.root, max_steps)


def _literal_key(node: Node, move: AxisStep, xpath: XPath) -> Key | None:
    values = {}
    for predicate in move.predicates:
        sides = key_comparison(predicate)
        leaves = named_children(node, sides[0], None) if sides else []
        if sides is None or not isinstance(sides[1], str) or len(leaves) != 1 or not leaves[0].is_key:
            return None
        if leaves[0].type.base == "union" and not leaves[0].type.json_as_is:
            return None
        try:
            values[leaves[0]] = leaves[0].type.parse(sides[1], xpath.prefixes)
        except ValueError:
            return None
    return tuple(values.get(leaf) for leaf in node.keys)


def xpath_paths(schema: Schema, expression: str, nsmap: Mapping[Any, str]) -> list[Path] | None:
    """Subtrees that hold all that the filter can look at; None if that may be anything."""
    xpath = _parse(schema, expression, nsmap)
    root = xpath.root
    is_union = isinstance(root, OpChain) and root.rest[0][0] == "|"
    branches = [root.first, *(b for _, b in root.rest)] if isinstance(root, OpChain) and is_union else [root]
    paths = []
    for branch in branches:
        if not isinstance(branch, Location) or branch.start is not None:
            return None
        for part in parts(branch):
            if isinstance(part, FuncCall) and part.name in ("current", "deref"):
                return None
            if isinstance(part, Location) and (
                (part.absolute and part is not branch)
                or any(m.axis not in _DOWNWARD_AXES for m in part.moves)
            ):
                return None
        node, path = schema.root, list[Segment]()
        for move in branch.moves:
            children = named_children(node, move, None) if move.axis == "child" else []
            if len(children) != 1:
                break
            node = children[0]
            key = _literal_key(node, move, xpath) if move.predicates else None
            path.append(Segment(node.member, key))
            if move.predicates and key is None:
                break
        paths.append(tuple(path))
    return paths
