"""XML to trees (RFC 7950 §7)."""

from typing import Any

from ddcos.base.wording import quoted
from ddcos.config.codec.parsing import Element
from ddcos.config.codec.xml_text import NETCONF_NAMESPACE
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
from ddcos.config.data.tree import Key, Trail, Tree, path_along, trail_of
from ddcos.config.schema.nodes import ANYDATA, LEAF, LEAF_LIST, LIST, Node


def child_node(parent: Node, element: Element, trail: Trail, state: bool) -> Node:
    tag = str(element.tag)
    node = parent.xml_children.get(tag)
    if node is None:
        namespace, _, name = tag.lstrip("{").rpartition("}")
        # What is written with no namespace inherits the envelope's, or has none.
        node = parent.child(name) if namespace in ("", NETCONF_NAMESPACE) else None
        if node is None and namespace not in (*parent.schema.by_namespace, "", NETCONF_NAMESPACE):
            message = f"no module has the namespace {quoted(namespace)} of {quoted(name)}"
            raise refusal(
                parent,
                path_along(trail),
                "unknown-namespace",
                message,
                bad_element=name,
                bad_namespace=namespace,
            )
        if node is None:
            raise unknown_member(parent, path_along(trail), name)
    if not (node.config or state):
        raise not_configuration(node, path_along(trail, node.member))
    return node


def leaf_value(node: Node, element: Element, parent: Trail) -> Any:
    if len(element):
        raise unknown_member(node, path_along(parent, node.member), str(element[0].tag).rpartition("}")[2])
    kind, text = node.type, element.text or ""
    if kind.base != "string" and kind.base != "union":
        text = text.strip()
    try:
        return kind.parse(text, element.nsmap if kind.needs_prefixes else None)
    except ValueError as error:
        raise bad_value(node, path_along(parent, node.member), error) from None


def entry_key(node: Node, element: Element, parent: Trail) -> Key:
    key = []
    trail = parent, node.member, None
    for leaf in node.keys:
        for child in element:
            if node.xml_children.get(child.tag) is leaf or child.tag in (
                leaf.name,
                f"{{{NETCONF_NAMESPACE}}}{leaf.name}",
            ):
                key.append(leaf_value(leaf, child, trail))
                break
        else:
            raise missing_key(leaf, path_along(trail))
    return tuple(key)


def refuse_text(node: Node, element: Element, trail: Trail) -> None:
    if (text := element.text) and not text.isspace():
        message = f"{node.name or 'the data'} holds elements, not text"
        raise refusal(node, path_along(trail), "bad-element", message, bad_element=node.name or "config")


def read_members(node: Node, element: Element, trail: Trail, state: bool) -> dict[str, Any]:
    """The key in `trail`, if there is one, was read from this element."""
    if element.text:
        refuse_text(node, element, trail)
    tree: dict[str, Any] = {}
    leaf_lists = []
    for item in element:
        child = node.xml_children.get(item.tag)
        if child is None or not child.config:
            child = child_node(node, item, trail, state)
        member, kind = child.member, child.kind
        if kind is LIST:
            entries = tree.setdefault(member, {})
            key = entry_key(child, item, trail) if child.keys else (len(entries),)
            if key in entries:
                raise repeated(child, path_along((trail, member, key)))
            entries[key] = read_members(child, item, (trail, member, key), state)
        elif kind is LEAF_LIST:
            if member not in tree:
                leaf_lists.append(child)
            tree.setdefault(member, []).append(leaf_value(child, item, trail))
        elif member in tree:
            raise repeated(child, path_along(trail, member))
        elif child.is_key and trail and trail[2]:
            tree[member] = trail[2][node.keys.index(child)]
        elif kind is LEAF:
            tree[member] = leaf_value(child, item, trail)
        elif kind is ANYDATA:
            tree[member] = item
        elif (inner := read_members(child, item, (trail, member, None), state)) or child.presence:
            tree[member] = inner
    for child in leaf_lists:
        items = tree[child.member] = tuple(tree[child.member])
        if child.config and len(set(items)) < len(items):
            raise repeated_value(child, path_along(trail, child.member))
    return tree


def from_xml(node: Node, element: Element, state: bool = False) -> Tree:
    """The members of `node`, read from the children of `element`."""
    return read_members(node, element, trail_of(path_of(node)), state or not node.config)
