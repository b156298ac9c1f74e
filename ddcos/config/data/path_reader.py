"""Text to paths (RFC 7951 §6.11, RFC 7950 §9.13)."""

import re
from collections.abc import Mapping
from typing import Any

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError
from ddcos.config.data.refusals import bad_value, refusal, unknown_member
from ddcos.config.data.tree import Key, Path, Segment
from ddcos.config.schema.nodes import LEAF_LIST, LIST, Node, Schema

MAX_PATH_CHARACTERS = 8192

_NAME = r"(?:[A-Za-z_][\w.-]*:)?[A-Za-z_][\w.-]*"
_STEP = re.compile(rf"/({_NAME})", re.ASCII)
_LITERAL = r"""'[^']*'|"[^"]*\""""
_PREDICATE = re.compile(
    rf"\[\s*(?:({_NAME}|\.)\s*=\s*({_LITERAL}|concat\((?:{_LITERAL})(?:,(?:{_LITERAL}))+\))|([1-9]\d{{0,8}}))\s*\]",
    re.ASCII,
)


def _child(parent: Node, path: Path, name: str, prefixes: Mapping[Any, str] | None) -> Node:
    if prefixes is None:
        child = parent.child(name)
    else:
        prefix, _, bare = name.rpartition(":")
        child = parent.xml_children.get(f"{{{prefixes.get(prefix)}}}{bare}")
    if child is None:
        raise unknown_member(parent, path, name)
    return child


def _key(node: Node, path: Path, found: list[re.Match[str]], prefixes: Mapping[Any, str] | None) -> Key:
    if node.kind is LIST and not node.keys and len(found) == 1 and found[0][3]:
        return (int(found[0][3]) - 1,)
    leaves = (node,) if node.kind is LEAF_LIST else node.keys
    values: dict[Node, Any] = {}
    for match in found:
        leaf = node if match[1] in (".", None) else _child(node, path, match[1], prefixes)
        if match[3] or leaf not in leaves or leaf in values:
            raise refusal(node, path, "invalid-value", f"{quoted(match[0])} is no further key of {node.name}")
        text = "".join(piece[1:-1] for piece in re.findall(_LITERAL, match[2]))
        try:
            values[leaf] = leaf.type.parse(text, prefixes)
        except ValueError as error:
            raise bad_value(leaf, path, error) from None
    return tuple(values.get(leaf) for leaf in leaves)


def parse_path(schema: Schema, text: str, prefixes: Mapping[Any, str] | None = None) -> Path:
    """The path that `text` spells, with module names or the XML `prefixes`. A key left out is a wildcard."""
    if len(text) > MAX_PATH_CHARACTERS:
        raise DataError("too-big", f"a path may have at most {MAX_PATH_CHARACTERS} characters")
    text = text.strip()
    if text in ("", "/"):
        return ()
    text = text if text.startswith("/") else "/" + text
    node, at = schema.root, 0
    path: Path = ()
    while at < len(text):
        step = _STEP.match(text, at)
        if step is None:
            raise DataError("invalid-value", f"expected /name or [key='value'] at {quoted(text[at:])}")
        node, at = _child(node, path, step[1], prefixes), step.end()
        found = []
        while predicate := _PREDICATE.match(text, at):
            found.append(predicate)
            at = predicate.end()
        key = _key(node, (*path, Segment(node.member)), found, prefixes) if found else None
        path = (*path, Segment(node.member, key))
    return path


def parse_key(node: Node, path: Path, text: str, prefixes: Mapping[Any, str]) -> Key:
    """The key that predicates such as `[name='a']` spell (RFC 7950 §7.8.6)."""
    found, at, text = [], 0, text.strip()
    while predicate := _PREDICATE.match(text, at):
        found.append(predicate)
        at = predicate.end()
    key = _key(node, path, found, {**prefixes, "": node.namespace})
    if at < len(text) or None in key:
        raise refusal(node, path, "invalid-value", f"{quoted(text)} must give every key as [name='value']")
    return key
