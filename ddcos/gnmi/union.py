"""`union_replace`: replaces that may overlap, and whose contents are joined first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ddcos.config import Edit, Node, NodeKind, Op, Path, Schema, Segment, apply_edits, format_path
from ddcos.config.data.tree import get, same
from ddcos.gnmi.errors import invalid


def united(schema: Schema, replaces: Sequence[Edit]) -> list[Edit]:
    """Edits that leave, below each path, all that any of `replaces` gives there and nothing else."""
    edits = []
    replaced: set[Path] = set()
    for edit in sorted(replaces, key=_outermost_first):
        covered = not replaced.isdisjoint(_holders(edit.path))
        edits.append(replace(edit, op=Op.MERGE) if covered else edit)
        replaced.add(edit.path)
    # Where two disagree, on a value or on the case of a choice, the later has put out the earlier.
    union = apply_edits(schema, {}, edits)
    for edit in edits:
        lost = _lost(schema.node(edit.path), edit.path, edit.value, get(union, edit.path))
        if lost is not None:
            raise invalid(f"the union_replace operations disagree on {format_path(schema, lost)}")
    return edits


def _outermost_first(edit: Edit) -> tuple[int, bool]:
    return len(edit.path), bool(edit.path and edit.path[-1].key)


def _holders(path: Path) -> list[Path]:
    """The path and all that lie above it, whole lists among them."""
    whole_lists = [(*path[:depth], Segment(step.name)) for depth, step in enumerate(path) if step.key]
    return [path[:depth] for depth in range(len(path) + 1)] + whole_lists


def _lost(node: Node, path: Path, given: Any, kept: Any) -> Path | None:
    """The first place at which `kept` lacks what was given."""
    if node.kind is NodeKind.LEAF:
        return None if same(given, kept) else path
    if node.kind is NodeKind.LEAF_LIST:  # in gNMI it is one value
        order = tuple if node.user_ordered else frozenset
        return None if order(dict.fromkeys(given)) == order(kept or ()) else path
    is_entry = bool(path and path[-1].key)
    if kept is None and (is_entry or node.presence):
        return path
    for name, value in given.items():
        if node.kind is NodeKind.LIST and not is_entry:
            child, place = node, (*path[:-1], Segment(node.member, name))
        else:
            child, place = node.children[name], (*path, Segment(name))
        if (lost := _lost(child, place, value, kept.get(name) if kept else None)) is not None:
            return lost
    return None
