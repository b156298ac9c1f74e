"""Which constraints a change to each schema node can break. Worked out once for a schema."""

import enum
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ddcos.config.schema.nodes import Node, Schema
from ddcos.config.xpath.analysis import Analysis, Reach
from ddcos.config.xpath.syntax import Location, key_comparison


class Rule(enum.Enum):
    MUST = enum.auto()
    WHEN = enum.auto()
    REFERENCE = enum.auto()
    UNIQUE = enum.auto()


class Dependent(NamedTuple):
    """A rule on `node`, to be checked under the changed node's ancestor at `depth`."""

    rule: Rule
    node: Node
    depth: int


def _when_reads(node: Node) -> Reach:
    reads: Reach = set()
    for when in node.whens:
        reads |= Analysis(when.xpath, node.parent if when.on_parent and node.parent else node).reads
    return reads


def _with_causes(reads: Reach) -> Reach:
    """Adds what makes defaults and containers among `reads` come and go without being edited."""
    found, waiting = set(reads), list(reads)
    while waiting:
        read, depth = waiting.pop()
        causes: Reach = set()
        node: Node | None = read
        while node is not None and node.parent is not None and node.implicit:
            causes |= _when_reads(node)
            rivals = [rival for choice, _ in node.cases for case in choice.cases.values() for rival in case]
            causes |= {(rival, node.depth - 1) for rival in rivals}
            node = node.parent
        new = {(cause, min(depth, least)) for cause, least in causes} - found
        found |= new
        waiting += new
    return found


def _is_stored(leaf: Node) -> bool:
    """Whether its every value is in the tree, and so can be indexed."""
    return leaf.default is None


class Dependencies:
    def __init__(self, schema: Schema) -> None:
        self._readers: dict[Node, set[Dependent]] = {}
        self._affected: dict[Node, tuple[Dependent, ...]] = {}
        self._lost_targets: dict[Node, tuple[Node, ...]] = {}
        self.referrers: dict[Node, list[Node]] = {}
        """The leafrefs to each target that are found by value when it loses one."""
        self.anywhere: list[Dependent] = []
        for node in schema.root.walk():
            if node.config:
                for rule, reads in self._rules(node):
                    for read, depth in _with_causes(reads):
                        self._readers.setdefault(read, set()).add(Dependent(rule, node, depth))

    def _rules(self, node: Node) -> Iterator[tuple[Rule, Reach]]:
        for must in node.musts:
            yield Rule.MUST, Analysis(must.xpath, node).reads
        yield Rule.WHEN, _when_reads(node)
        for leaves in node.uniques:
            # A stored leaf is followed through the index; only a default can change unseen.
            unseen = {(leaf, node.depth - 1) for leaf in leaves if not _is_stored(leaf)}
            yield Rule.UNIQUE, _with_causes(unseen) - unseen
        for kind in node.type.branches() if hasattr(node, "type") else ():
            if not kind.requires_instance:
                continue
            if kind.leafref is None:
                self.anywhere.append(Dependent(Rule.REFERENCE, node, 0))
                continue
            xpath, target = kind.leafref.xpath, kind.leafref.target
            moves = xpath.root.moves if isinstance(xpath.root, Location) else ()
            compared = [key_comparison(predicate) for move in moves for predicate in move.predicates]
            if not (_is_stored(node) and _is_stored(target) and all(compared)):
                yield Rule.REFERENCE, Analysis(xpath, node).reads
                continue
            self.referrers.setdefault(target, []).append(node)
            for sides in filter(None, compared):
                yield Rule.REFERENCE, Analysis(xpath, node, sides[1]).reads

    def affected_by(self, changed: Node) -> tuple[Dependent, ...]:
        """The rules outside `changed` that read something at or below it."""
        if changed not in self._affected:
            found = {
                d for node in changed.walk() for d in self._readers.get(node, ()) if d.depth < changed.depth
            }
            ordered = sorted(found, key=lambda d: (repr(d.node), d.rule.value, d.depth))
            self._affected[changed] = (*ordered, *self.anywhere)
        return self._affected[changed]

    def targets_in(self, changed: Node) -> tuple[Node, ...]:
        if changed not in self._lost_targets:
            self._lost_targets[changed] = tuple(node for node in changed.walk() if node in self.referrers)
        return self._lost_targets[changed]


@cache
def dependencies_of(schema: Schema) -> Dependencies:
    return Dependencies(schema)
