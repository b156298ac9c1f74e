"""Trees to and from JSON (RFC 7951), and gNMI's plainer variant of it."""

from typing import Any

from lxml import etree

from ddcos.base.wording import quoted
from ddcos.config.data.paths import path_of
from ddcos.config.data.refusals import (
    bad_value,
    missing_key,
    not_configuration,
    refusal,
    repeated,
    repeated_value,
    unknown_member,
)
from ddcos.config.data.tree import Key, Path, Trail, Tree, path_along, trail_of
from ddcos.config.schema.nodes import ANYDATA, CONTAINER, LEAF, LEAF_LIST, LIST, Node


class _Reader:
    def __init__(self, state: bool, lenient: bool) -> None:
        self.state = state
        self.lenient = lenient

    def leaf(self, node: Node, value: Any, parent: Trail) -> Any:
        try:
            return node.type.from_json(value, self.lenient)
        except ValueError as error:
            raise bad_value(node, path_along((parent, node.member, None)), error) from None

    def member(self, node: Node, value: Any, parent: Trail) -> Any:
        if node.kind is LEAF:
            return self.leaf(node, value, parent)
        place = parent, node.member, None
        if node.kind is CONTAINER:
            return self.members(node, value, place)
        if node.kind is ANYDATA:
            return value
        if not isinstance(value, list | tuple):
            if not self.lenient:
                raise refusal(node, path_along(place), "invalid-value", f"{node.name} must be a JSON array")
            value = [value]
        if node.kind is LEAF_LIST:
            items = tuple(self.leaf(node, item, parent) for item in value)
            if node.config and len(set(items)) < len(items):
                raise repeated_value(node, path_along(place))
            return items
        entries: dict[Key, Tree] = {}
        for given in value:
            key = self.key(node, given, place) if node.keys else (len(entries),)
            if key in entries:
                raise repeated(node, path_along((parent, node.member, key)))
            entries[key] = self.members(node, given, (parent, node.member, key))
        return entries

    def key(self, node: Node, given: Any, place: Trail) -> Key:
        key = []
        for leaf in node.keys:
            value = given.get(leaf.member, given.get(leaf.qualified)) if isinstance(given, dict) else None
            if value is None:
                raise missing_key(leaf, path_along(place))
            key.append(self.leaf(leaf, value, place))
        return tuple(key)

    def members(self, node: Node, given: Any, place: Trail) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise refusal(
                node, path_along(place), "invalid-value", f"{node.name or 'the data'} must be a JSON object"
            )
        tree: dict[str, Any] = {}
        for name, value in given.items():
            child = node.spellings.get(name)
            if child is None:
                raise unknown_member(node, path_along(place), name)
            member = child.member
            if not (child.config or self.state):
                raise not_configuration(child, path_along((place, member, None)))
            if member in tree:
                raise repeated(child, path_along((place, member, None)))
            if child.kind is LEAF:
                tree[member] = self.leaf(child, value, place)
            elif (value := self.member(child, value, place)) or child.presence or child.kind is ANYDATA:
                tree[member] = value
        return tree


def from_json(node: Node, obj: Any, path: Path = (), state: bool = False, lenient: bool = False) -> Any:
    """The tree form of the JSON value of `node`; of one entry, if `path` ends in a key."""
    reader = _Reader(state or not node.config, lenient)
    if node.parent is None:
        return reader.members(node, obj, None)
    path = path or path_of(node)
    key = path[-1].key
    if key is None:
        return reader.member(node, obj, trail_of(path[:-1]))
    if node.kind is not LIST:
        return reader.leaf(node, obj, trail_of(path[:-1]))
    entry = reader.members(node, obj[0] if isinstance(obj, list) and len(obj) == 1 else obj, trail_of(path))
    for leaf, value in zip(node.keys, key, strict=False):
        if entry.setdefault(leaf.member, value) != value:
            message = f"the key {leaf.name} is {quoted(entry[leaf.member])} in the value but not in the path"
            raise refusal(node, path, "invalid-value", message)
    return entry


def _members(node: Node, tree: Tree, qualify: bool, ietf: bool) -> dict[str, Any]:
    result = {}
    for member, child in node.children.items():
        if member in tree:
            value = tree[member]
            if child.kind is not LEAF or not child.type.json_as_is:
                value = to_json(child, value, qualify=False, ietf=ietf)
            if ietf:
                result[child.qualified if qualify else member] = value
            else:
                result[child.name if node.spellings.get(child.name) is child else member] = value
    return result


def to_json(node: Node, value: Any, entry: bool = False, qualify: bool = True, ietf: bool = True) -> Any:
    """The JSON value of `node`, or of one `entry` of it. `qualify` names the module of the top members."""
    if node.kind is LEAF or (entry and node.kind is LEAF_LIST):
        return node.type.to_json(value, ietf)
    if node.kind is CONTAINER or entry:
        return _members(node, value, qualify, ietf)
    if node.kind is LIST:
        return [_members(node, value[key], qualify, ietf) for key in node.ordered_keys(value)]
    if node.kind is LEAF_LIST:
        return [node.type.to_json(item, ietf) for item in value]
    return etree.tostring(value, encoding="unicode") if isinstance(value, etree._Element) else value
