"""Secrets that a datastore takes and never gives back, not even to an administrator.

Such a value is `$hidden$TAG$TEXT`, in a string leaf that is marked `nacm:default-deny-all`. It reads back as
`$hidden$TAG$`, so the tag tells which value a box has. Writing that form keeps the text, so a configuration
that was read can be written again.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ddcos.config.data.changes import NodeChange
from ddcos.config.data.editing import Edit, Op
from ddcos.config.data.refusals import refusal
from ddcos.config.data.tree import Path, Segment, Tree, get
from ddcos.config.schema.nodes import CONTAINER, LIST, Node, Schema

_HEAD = re.compile(r"\$hidden\$[A-Za-z0-9]{0,32}\$")


def write_only(tag: str, text: str) -> str:
    return f"$hidden${tag}${text}"


def revealed(value: str) -> str:
    """The text of a leaf, whether or not it is write-only."""
    head = _HEAD.match(value)
    return value[head.end() :] if head else value


def concealed(node: Node, value: Any) -> Any:
    """What a node's value reads back as."""
    if not node.has_secrets:
        return value
    if node.kind is LIST:
        return {key: conceal_members(node, entry) for key, entry in value.items()}
    if node.kind is CONTAINER:
        return conceal_members(node, value)
    head = isinstance(value, str) and _HEAD.match(value)
    return head[0] if head else value


def conceal_members(node: Node, tree: Tree) -> Tree:
    return {member: concealed(node.children[member], value) for member, value in tree.items()}


def keeping_edits(schema: Schema, changes: Iterable[NodeChange], *stored: Tree) -> list[Edit]:
    """Puts the stored text back wherever a change brings only a tag."""
    edits = []
    for change in changes:
        for node, path, head in _bare_tags(schema.node(change.path), change.path, change.new):
            held = (get(tree, path) for tree in stored)
            if not (whole := next((each for each in held if each and each.startswith(head)), None)):
                reason = "this stands for a secret that is not stored here; write the secret itself"
                raise refusal(node, path, "invalid-value", reason)
            edits.append(Edit(Op.MERGE, path, whole))
    return edits


def _bare_tags(node: Node, path: Path, value: Any) -> Iterator[tuple[Node, Path, str]]:
    if value is None or not node.has_secrets:
        return
    if node.kind is LIST and path[-1].key is None:
        for key, entry in value.items():
            yield from _bare_tags(node, (*path[:-1], Segment(node.member, key)), entry)
    elif node.children:
        for member, inner in value.items():
            yield from _bare_tags(node.children[member], (*path, Segment(member)), inner)
    elif isinstance(value, str) and _HEAD.fullmatch(value):
        yield node, path, value
