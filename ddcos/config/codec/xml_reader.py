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
from ddcos.config.data.tree import Key, Path, Segment, Tree
from ddcos.config.schema.nodes import ANYDATA, LEAF, LEAF_LIST, LIST, Node


def child_node(parent: Node, element: Element, path: Path, state: bool) -> Node:
    tag = str(element.tag)
    node = parent.xml_children.get(tag)
    if node is None:
        namespace, _, name = tag.lstrip("{").rpartition("}")
        # What is written with no namespace inherits the envelope's, or has none.
        node = parent.child(name) if namespace in ("", NETCONF_NAMESPACE) else None
        if node is None and namespace not in (*parent.schema.by_namespace, "", NETCONF_NAMESPACE):
            message = f"no module has the namespace {quoted(namespace)} of {quoted(name)}"
            raise refusal(
                parent, path, "unknown-namespace", message, bad_element=name, bad_namespace=namespace
            )
        if node is None:
            raise unknown_member(parent, path, name)
    if not (node.config or state):
        raise not_configuration(node, (*path, Segment(node.member)))
    return node


def leaf_value(node: Node, element: Element, parent: Path) -> Any:
    if len(element):
        raise unknown_member(node, (*parent, Segment(node.member)), str(element[0].tag).rpartition("}")[2])
    kind, text = node.type, element.text or ""
    if kind.base != "string" and kind.base != "union":
        text = text.strip()
    try:
        return kind.parse(text, element.nsmap if kind.needs_prefixes else None)
    except ValueError as error:
        raise bad_value(node, (*parent, Segment(node.member)), error) from None


def entry_key(node: Node, element: Element, parent: Path) -> Key:
    key = []
    path = (*parent, Segment(node.member))
    for leaf in node.keys:
        for child in element:
            if node.xml_children.get(child.tag) is leaf or child.tag in (
                leaf.name,
                f"{{{NETCONF_NAMESPACE}}}{leaf.name}",
            ):
                key.append(leaf_value(leaf, child, path))
                break
        else:
            raise missing_key(leaf, path)
    return tuple(key)


def refuse_text(node: Node, element: Element, path: Path) -> None:
    if element.text and not element.text.isspace():
        message = f"{node.name or 'the data'} holds elements, not text"
        raise refusal(node, path, "bad-element", message, bad_element=node.name or "config")


def read_members(node: Node, element: Element, path: Path, state: bool) -> dict[str, Any]:
    refuse_text(node, element, path)
    tree: dict[str, Any] = {}
    leaf_lists = []
    for item in element:
        child = node.xml_children.get(item.tag)
        if child is None or not child.config:
            child = child_node(node, item, path, state)
        member, kind = child.member, child.kind
        if kind is LIST:
            entries = tree.setdefault(member, {})
            key = entry_key(child, item, path) if child.keys else (len(entries),)
            entry_path = (*path, Segment(member, key))
            if key in entries:
                raise repeated(child, entry_path)
            entries[key] = read_members(child, item, entry_path, state)
        elif kind is LEAF_LIST:
            if member not in tree:
                leaf_lists.append(child)
            tree.setdefault(member, []).append(leaf_value(child, item, path))
        elif member in tree:
            raise repeated(child, (*path, Segment(member)))
        elif kind is LEAF:
            tree[member] = leaf_value(child, item, path)
        elif kind is ANYDATA:
            tree[member] = item
        elif (inner := read_members(child, item, (*path, Segment(member)), state)) or child.presence:
            tree[member] = inner
    for child in leaf_lists:
        items = tree[child.member] = tuple(tree[child.member])
        if child.config and len(set(items)) < len(items):
            raise repeated_value(child, (*path, Segment(child.member)))
    return tree


def from_xml(node: Node, element: Element, state: bool = False) -> Tree:
    """The members of `node`, read from the children of `element`."""
    return read_members(node, element, path_of(node), state or not node.config)
