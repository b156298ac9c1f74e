"""The depth extension: only the leaves and leaf-lists that lie at most so many levels below a path.

A list and its entry are one level together, as they are one element of a path.
"""

from collections.abc import Iterator
from typing import Any

from ddcos.config import Path, Segment
from ddcos.gnmi.shape import NodeShape


def pruned(shape: NodeShape, value: Any, levels: int) -> Any:
    """One instance of `shape`, without what lies deeper."""
    if shape.height <= levels:
        return value
    if shape.scalar:  # a list without keys
        return {key: _members(shape.rows, row, levels) for key, row in value.items()}
    return _members(shape.children, value, levels)


def _members(children: dict[str, NodeShape], tree: Any, levels: int) -> dict[str, Any]:
    kept = {}
    for member, value in tree.items():
        child = children[member]
        if child.height < levels:
            kept[member] = value
        elif levels == 1:
            continue
        elif child.keys:
            kept[member] = {key: pruned(child, entry, levels - 1) for key, entry in value.items()}
        elif (inner := pruned(child, value, levels - 1)) or child.presence:
            kept[member] = inner
    return kept


def parts(shape: NodeShape, path: Path, levels: int) -> Iterator[Path]:
    """What must be read for `pruned` to have all that it keeps."""
    # A presence container may hold no leaf that would show it.
    if shape.height <= levels or shape.scalar or shape.presence:
        yield path
        return
    for child in shape.children.values():
        if levels > 1 or not child.height:
            yield from parts(child, (*path, Segment(child.member)), levels - 1)
