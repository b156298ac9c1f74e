"""Paths as text (RFC 7951 §6.11, RFC 7950 §9.13), and errors that name one."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from ddcos.config.errors import DataError
from ddcos.config.schema import LEAF_LIST, LIST, Node, Schema
from ddcos.config.tree import Key, Path, Step
from ddcos.wording import quoted

MAX_PATH_CHARACTERS = 8192

_NAME = r"(?:[A-Za-z_][\w.-]*:)?[A-Za-z_][\w.-]*"
_STEP = re.compile(rf"/({_NAME})", re.ASCII)
_LITERAL = r"""'[^']*'|"[^"]*\""""
_PREDICATE = re.compile(
    rf"\[\s*(?:({_NAME}|\.)\s*=\s*({_LITERAL}|concat\((?:{_LITERAL})(?:,(?:{_LITERAL}))+\))|([1-9]\d{{0,8}}))\s*\]",
    re.ASCII,
)


def refusal(
    node: Node, path: Path, tag: str, message: str, app_tag: str | None = None, **info: str
) -> DataError:
    """An error at `path`; `node` is any node of its schema."""
    details = {name.replace("_", "-"): value for name, value in info.items()}
    error = DataError(tag, message, path=path, app_tag=app_tag, info=details)
    error.where = format_path(node.schema, path)
    return error


def unknown_member(parent: Node, path: Path, name: str) -> DataError:
    bare = name.rpartition(":")[2][:200]
    by_name = {child.name: child for child in parent.children.values()}
    close = [by_name[match] for match in difflib.get_close_matches(bare, by_name, n=1)]
    hint = f"; did you mean {close[0].name} in {close[0].module} ({close[0].namespace})?" if close else ""
    message = f"the schema has no {quoted(name)} here{hint}"
    return refusal(parent, path, "unknown-element", message, bad_element=bare)


def bad_value(node: Node, path: Path, error: ValueError) -> DataError:
    message = f"the value is not valid: {getattr(error, 'reason', '')}" if node.deny_read else str(error)
    return refusal(node, path, "invalid-value", message, getattr(error, "app_tag", None))


def path_of(node: Node) -> Path:
    """The path to every instance of `node`."""
    return tuple(Step(ancestor.member) for ancestor in node.lineage)


def _literal(text: str) -> str:
    if "'" not in text:
        return f"'{text}'"
    if '"' not in text:
        return f'"{text}"'
    # XPath 1.0 has no escapes, so text with both quotes can only be spelt in pieces.
    return "concat(" + ',"\'",'.join(f"'{piece}'" for piece in text.split("'")) + ")"


def _spell(schema: Schema, path: Path, prefixes: dict[str, str] | None) -> str:
    def name_of(node: Node) -> str:
        if prefixes is None:
            return node.member
        prefix = schema.xml_prefixes[node.module]
        prefixes[prefix] = node.namespace
        return f"{prefix}:{node.name}"

    def value_of(leaf: Node, value: Any) -> str:
        if prefixes is None:
            return _literal(leaf.type.text(value))
        text, used = leaf.type.xml(value)
        prefixes.update(used)
        return _literal(text)

    parts = []
    node: Node | None = schema.root
    for name, key in path:
        node = schema.below(node, name) if node else None
        parts.append("/" + (name_of(node) if node else name.rpartition(":")[2]))
        if node is None or key is None:
            continue
        if node.kind is LEAF_LIST:
            parts.append(f"[.={value_of(node, key[0])}]")
        elif not node.keys:
            parts.append(f"[{key[0] + 1}]")
        for leaf, value in zip(node.keys, key, strict=False):
            if value is not None:
                parts.append(f"[{name_of(leaf)}={value_of(leaf, value)}]")
    return "".join(parts) or "/"


def format_path(schema: Schema, path: Path) -> str:
    return _spell(schema, path, None)


def xml_path(schema: Schema, path: Path) -> tuple[str, dict[str, str]]:
    """The path with XML prefixes, and their namespaces."""
    prefixes: dict[str, str] = {}
    return _spell(schema, path, prefixes), prefixes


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
        key = _key(node, (*path, Step(node.member)), found, prefixes) if found else None
        path = (*path, Step(node.member, key))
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
