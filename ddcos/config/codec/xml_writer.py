"""Trees, and changes to them, as XML text in a stable order."""

from collections.abc import Iterable
from typing import Any

from lxml import etree

from ddcos.config.codec.xml_text import DEFAULT_NAMESPACE, NETCONF_NAMESPACE, YANG_NAMESPACE, escape
from ddcos.config.data.changes import NodeChange
from ddcos.config.data.tree import Path, Tree, same
from ddcos.config.data.views import Defaults, add_defaults, trim_defaults
from ddcos.config.schema.nodes import ANYDATA, CONTAINER, LEAF, LEAF_LIST, LIST, Node, Schema

_TAGGED = f' xmlns:wd="{DEFAULT_NAMESPACE}" wd:default="true"'


def _declaration(prefix: str, namespace: str) -> str:
    return f' xmlns{prefix and ":"}{prefix}="{escape(namespace)}"'


def _element(out: list[str], node: Node, value: Any, attributes: str, stored: Any = None) -> None:
    """One container, entry, leaf or leaf-list value. With `stored`, defaults not in it are tagged."""
    name = node.name
    if node.kind is LEAF or node.kind is LEAF_LIST:
        if node.type.needs_prefixes:
            text, prefixes = node.type.xml(value)
            attributes += "".join(_declaration(*item) for item in prefixes.items())
        else:
            text = node.type.text(value)
        out.append(f"<{name}{attributes}>{escape(text)}</{name}>" if text else f"<{name}{attributes}/>")
        return
    out.append(f"<{name}{attributes}>")
    if node.kind is not ANYDATA:
        _members(out, node, value, node.module, stored)
    elif isinstance(value, etree._Element):
        out.append(escape(value.text or ""))
        out += (etree.tostring(child, encoding="unicode") for child in value)
    else:
        out.append(escape(str(value)))
    out.append(f"</{name}>")


def _members(out: list[str], node: Node, tree: Tree, module: str, stored: Tree | None) -> None:
    for member, child in node.children.items():
        if member not in tree:
            continue
        value, kind = tree[member], child.kind
        attributes = "" if child.module == module else _declaration("", child.namespace)
        if stored is not None and member not in stored and same(value, child.default):
            attributes += _TAGGED
        if kind is LIST:
            for key in child.ordered_keys(value):
                below = None if stored is None else stored.get(member, {}).get(key, {})
                _element(out, child, value[key], attributes, below)
        elif kind is LEAF_LIST:
            for item in value:
                _element(out, child, item, attributes)
        elif kind is CONTAINER:
            if value or child.presence:
                _element(out, child, value, attributes, None if stored is None else stored.get(member, {}))
        elif value is not None:
            _element(out, child, value, attributes)


def to_xml(node: Node, tree: Tree, defaults: Defaults = Defaults.EXPLICIT, stored: Tree | None = None) -> str:
    """The members of `node`, with no element around them.

    For the report-all modes `tree` has its defaults already, since they are added before any filter, and
    `stored` tells which of them a client set. Without `stored`, tagging adds them to the whole tree.
    """
    if defaults == Defaults.TRIM:
        tree = trim_defaults(node, tree)
    if defaults != Defaults.REPORT_ALL_TAGGED:
        stored = None
    elif stored is None:
        stored, tree = tree, add_defaults(node.schema, tree) if node.parent is None else tree
    out: list[str] = []
    _members(out, node, tree, "", stored)
    return "".join(out)


def _change(out: list[str], node: Node, change: NodeChange, xmlns: str) -> None:
    def operation(name: str, insert: bool = False) -> str:
        last = f' xmlns:yang="{YANG_NAMESPACE}" yang:insert="last"' if insert else ""
        return f'{xmlns} xmlns:nc="{NETCONF_NAMESPACE}" nc:operation="{name}"{last}'

    key = change.path[-1].key
    if node.kind is LEAF_LIST or (node.kind is LIST and key is None):
        old, new = change.old or (), change.new or ()
        for gone in (item for item in old if item not in new):
            _element(out, node, _keys(node, gone) if node.kind is LIST else gone, operation("remove"))
        for item in new:
            _element(
                out, node, new[item] if node.kind is LIST else item, operation("replace", node.user_ordered)
            )
    elif change.new is not None:
        _element(out, node, change.new, xmlns)
    else:
        _element(out, node, change.old if node.kind is LEAF else _keys(node, key or ()), operation("remove"))


def _keys(node: Node, key: tuple[Any, ...]) -> Tree:
    return {leaf.member: value for leaf, value in zip(node.keys, key, strict=True)}


def changes_to_xml(schema: Schema, changes: Iterable[NodeChange]) -> str:
    """The content of a `<config>` that makes the changes when it is merged."""
    out: list[str] = []
    opened: Path = ()

    def move_to(path: Path) -> None:
        nonlocal opened
        while opened != path[: len(opened)]:
            out.append(f"</{schema.node(opened).name}>")
            opened = opened[:-1]
        while opened != path:
            opened = path[: len(opened) + 1]
            node = schema.node(opened)
            out.append(f"<{node.name}{xmlns_of(node)}>")
            _members(out, node, _keys(node, opened[-1].key or ()), node.module, None)

    def xmlns_of(node: Node) -> str:
        return "" if node.member == node.name else _declaration("", node.namespace)

    for change in changes:
        move_to(change.path[:-1])
        node = schema.node(change.path)
        _change(out, node, change, xmlns_of(node))
    move_to(())
    return "".join(out)
