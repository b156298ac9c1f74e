"""YANG's constraints on a tree (RFC 7950 §8.1), with the errors of its §15. The codecs check types."""

from collections.abc import Iterable
from functools import cache

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError
from ddcos.config.data.paths import format_path
from ddcos.config.data.refusals import refusal
from ddcos.config.data.selection import EVERYTHING
from ddcos.config.data.tree import Segment, Tree, Value
from ddcos.config.data.views import defaults_below
from ddcos.config.schema.nodes import CONTAINER, LEAF, LEAF_LIST, Choice, Node, Schema
from ddcos.config.schema.types import Leafref, Type
from ddcos.config.xpath.cursor import Cursor
from ddcos.config.xpath.evaluate import XPathDocument
from ddcos.config.xpath.syntax import Location


@cache
def plain_scope(leaf: Node, reference: Leafref) -> int | None:
    """The depth of the ancestor under which any target will do; None if the path has predicates."""
    path = reference.xpath.root
    if not isinstance(path, Location) or any(move.predicates for move in path.moves):
        return None
    return 0 if path.absolute else leaf.depth - sum(move.axis == "parent" for move in path.moves)


def _in_force(cases: tuple[tuple[Choice, str], ...], members: Tree) -> bool:
    return all(any(node.member in members for node in choice.cases[case]) for choice, case in cases)


def _may_break_a_rule(node: Node, members: Tree) -> bool:
    if node.member in members or node.mandatory or node.min_elements:
        return True
    return node.implicit and all(
        case in (each.chosen(members) or (each.default,)) for each, case in node.cases
    )


class Checker:
    """The checks, each on one place, so that an edit can be followed by only those that it concerns."""

    def __init__(self, schema: Schema, tree: Tree) -> None:
        self.schema = schema
        self.document = XPathDocument(schema.root, tree)
        self._target_values: dict[tuple[Node, int], tuple[Tree, set[Value]]] = {}
        self._shapes: dict[tuple[object, ...], list[Node]] = {}

    def subtree(self, cursor: Cursor) -> None:
        """Everything about one instance and all below it."""
        node = cursor.node
        if node.musts:
            self.musts(cursor)
        if node.kind is LEAF or node.kind is LEAF_LIST:
            if node.type.requires_instance:
                self.reference(cursor)
            return
        members = cursor.value
        # Which members it has decides these two, and the entries of a long list have few such shapes.
        ruled = self._shapes.get(shape := (node, *members))
        if ruled is None:
            self.choices(cursor)
            ruled = [child for child in node.ruled if _may_break_a_rule(child, members)]
            if not any(choice.whens for choice in node.choices):
                self._shapes[shape] = ruled
        for child in ruled:
            self.member(cursor, child, deep=True)

    def member(self, parent: Cursor, node: Node, deep: bool) -> None:
        """Whether `node` may be, or must be, under `parent`. What is only implied is always checked deep."""
        value = parent.value.get(node.member)
        if value is None:
            if node.mandatory or node.min_elements:
                self._absence(parent, node)
            elif node.implicit:
                for cursor in self.document.instances(parent, node):
                    self.subtree(cursor)
            return
        if node.whens and (when := self.document.false_when(parent, node)):
            message = f"{node.name} is allowed only when {' '.join(when.xpath.text.split())}"
            raise self._error(parent, node, "unknown-element", message, bad_element=node.name)
        if node.min_elements or node.max_elements is not None:
            self._count(parent, node, len(value))
        if not deep:
            return
        if node.kind is CONTAINER or node.kind is LEAF:
            self.subtree(Cursor(node, value, parent))
            return
        cursors = self.document.instances(parent, node)
        for cursor in cursors:
            self.subtree(cursor)
        for leaves in node.uniques:
            self.unique(cursors, leaves)

    def _error(
        self, parent: Cursor, node: Node, tag: str, message: str, app_tag: str | None = None, **info: str
    ) -> DataError:
        return refusal(node, (*parent.path, Segment(node.member)), tag, message, app_tag, **info)

    def _absence(self, parent: Cursor, node: Node) -> None:
        if not _in_force(node.cases, parent.value) or (node.whens and self.document.false_when(parent, node)):
            return
        if node.mandatory:
            message = f"{node.name} is mandatory; set it"
            raise self._error(parent, node, "data-missing", message, bad_element=node.name)
        self._count(parent, node, 0)

    def _count(self, parent: Cursor, node: Node, count: int) -> None:
        if count < node.min_elements:
            message = f"{node.name} needs at least {node.min_elements} entries, and has {count}"
            raise self._error(parent, node, "operation-failed", message, "too-few-elements")
        if node.max_elements is not None and count > node.max_elements:
            message = f"{node.name} may have at most {node.max_elements} entries, and has {count}"
            raise self._error(parent, node, "operation-failed", message, "too-many-elements")

    def choices(self, cursor: Cursor) -> None:
        for choice in cursor.node.choices:
            chosen = choice.chosen(cursor.value)
            if len(chosen) > 1:
                message = f"{chosen[0]} and {chosen[1]} are different cases of {choice.name}; keep one"
                raise refusal(cursor.node, cursor.path, "bad-element", message, bad_element=chosen[1])
            if (
                choice.mandatory
                and not chosen
                and _in_force(choice.within, cursor.value)
                and all(self.document.holds(when.xpath, cursor) for when in choice.whens)
            ):
                message = f"the choice {choice.name} is mandatory; set one of {', '.join(choice.cases)}"
                raise refusal(
                    cursor.node,
                    cursor.path,
                    "data-missing",
                    message,
                    "missing-choice",
                    missing_choice=choice.name,
                )

    def musts(self, cursor: Cursor) -> None:
        for must in cursor.node.musts:
            if not self.document.holds(must.xpath, cursor):
                message = must.message or f"this must hold: {' '.join(must.xpath.text.split())}"
                raise refusal(
                    cursor.node, cursor.path, "operation-failed", message, must.app_tag or "must-violation"
                )

    def unique_values(self, entry: Cursor, leaves: tuple[Node, ...]) -> tuple[Value, ...] | None:
        found = [self.document.below(entry, leaf) for leaf in leaves]
        return tuple(cursors[0].value for cursors in found) if all(found) else None

    def unique(self, entries: Iterable[Cursor], leaves: tuple[Node, ...]) -> None:
        seen: dict[tuple[Value, ...], Cursor] = {}
        for entry in entries:
            values = self.unique_values(entry, leaves)
            if values is not None and (first := seen.setdefault(values, entry)) is not entry:
                names, other = ", ".join(leaf.name for leaf in leaves), format_path(self.schema, first.path)
                at = format_path(self.schema, self.document.below(entry, leaves[0])[0].path)
                message = f"{names} must be unique, but {other} has the same"
                raise refusal(
                    entry.node, entry.path, "operation-failed", message, "data-not-unique", non_unique=at
                )

    def reference(self, cursor: Cursor) -> None:
        branches = cursor.node.type.branches()
        if len(branches) > 1:  # RFC 7950 §9.12: a reference to nothing leaves the value to later members
            branches = tuple(branch for branch in branches if branch.holds(cursor.value))
        if any(not branch.requires_instance or self._resolves(cursor, branch) for branch in branches):
            return
        reference = branches[0].leafref if branches else None
        among = f" in {reference.target!r}" if reference else ""
        value = "its target" if cursor.node.deny_read else quoted(cursor.node.type.text(cursor.value))
        message = f"{value} does not exist{among}; create it, or remove this reference to it"
        raise refusal(cursor.node, cursor.path, "data-missing", message, "instance-required")

    def _resolves(self, cursor: Cursor, kind: Type) -> bool:
        depth = None if kind.leafref is None else plain_scope(cursor.node, kind.leafref)
        if kind.leafref is None or depth is None:
            return bool(self.document.targets(cursor, kind))
        scope, target = cursor, kind.leafref.target
        while scope.node.depth > depth and scope.parent is not None:
            scope = scope.parent
        holder = target.parent
        if (
            holder is not None
            and holder.parent is not None
            and holder.keys == (target,)
            and holder.depth > depth
        ):
            parents = self.document.below(scope, holder.parent)
            return any((cursor.value,) in parent.value.get(holder.member, ()) for parent in parents)
        if self.known_target(scope, target, cursor.value):
            return True
        mark = (target, id(scope.value))
        if mark not in self._target_values:  # the tree is kept with its values, so that its id is not reused
            self._target_values[mark] = (
                scope.value,
                {found.value for found in self.document.below(scope, target)},
            )
        return cursor.value in self._target_values[mark][1]

    def known_target(self, scope: Cursor, target: Node, value: Value) -> bool:
        """Whether a target is known to exist without a search; a checker with an index can tell."""
        return False


def validate(schema: Schema, tree: Tree) -> None:
    """Raises DataError for the first constraint that a whole configuration breaks."""
    checker = Checker(schema, tree)
    checker.subtree(checker.document.root)


def validate_input(node: Node, parameters: Tree, running: Tree) -> Tree:
    """An RPC's parameters, checked against the configuration that they may refer to, with their defaults."""
    checker = Checker(node.schema, running)
    cursor = Cursor(node, parameters, checker.document.root)
    checker.subtree(cursor)
    return defaults_below(checker.document, cursor, EVERYTHING)
