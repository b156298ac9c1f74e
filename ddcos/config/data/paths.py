"""Paths as text (RFC 7951 §6.11, RFC 7950 §9.13)."""

from typing import Any

from ddcos.config.data.tree import Path, Segment
from ddcos.config.schema.nodes import LEAF_LIST, Node, Schema


def path_of(node: Node) -> Path:
    """The path to every instance of `node`."""
    return tuple(Segment(ancestor.member) for ancestor in node.lineage)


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
