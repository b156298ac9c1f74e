"""Evaluates XPath over one tree, within a budget."""

from __future__ import annotations

import math
import operator
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError
from ddcos.config.data.path_reader import parse_path
from ddcos.config.data.tree import Key, Path, Tree
from ddcos.config.schema.lexical import PatternTooCostly, matches
from ddcos.config.schema.nodes import LEAF, LEAF_LIST, LIST, Node, When
from ddcos.config.schema.types import EnumerationType, Type
from ddcos.config.xpath import strings
from ddcos.config.xpath.cursor import Cursor, named_children, passes
from ddcos.config.xpath.syntax import AxisStep, Expression, FuncCall, Location, OpChain, XPath, key_comparison

Result = list[Cursor] | str | float | bool

MAX_CONSTRAINT_STEPS = 20_000_000
_MAX_PATTERN_CHARACTERS = 1024
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_REVERSE_AXES = {"ancestor", "ancestor-or-self", "preceding", "preceding-sibling"}


@cache
def _identity_tested(xpath: XPath, context: Node) -> Node | None:
    """The leaf of a condition such as `derived-from(type, 'x')`, which every entry of a long list repeats."""
    match xpath.root:
        case FuncCall(
            "derived-from" | "derived-from-or-self",
            (Location(False, (AxisStep("child", predicates=()) as move,), None, ()), str()),
        ):
            found = named_children(context, move, xpath.namespace)
            return found[0] if len(found) == 1 and found[0].kind is LEAF else None
    return None


class XPathDocument:
    """A tree as XPath sees it. With `implicit`, defaults in use are in it too (RFC 7950 §6.4.1)."""

    def __init__(self, root: Node, tree: Tree, implicit: bool = True, state: bool = False) -> None:
        self.root = Cursor(root, tree)
        self.implicit = implicit
        self.state = state
        self.ranks: dict[int, dict[Any, int]] = {}
        self._deciding: set[tuple[Node, int]] = set()
        self._by_identity: dict[tuple[XPath, Node, str], bool] = {}

    def evaluate(self, xpath: XPath, context: Cursor, max_steps: int = MAX_CONSTRAINT_STEPS) -> Result:
        return _Evaluation(self, xpath, context, max_steps).value(xpath.root, context, 1, 1)

    def holds(self, xpath: XPath, context: Cursor, max_steps: int = MAX_CONSTRAINT_STEPS) -> bool:
        return _boolean(self.evaluate(xpath, context, max_steps))

    def false_when(self, parent: Cursor, node: Node) -> When | None:
        """The first `when` that forbids `node` under `parent`."""
        mark = (node, id(parent))
        if mark in self._deciding:  # a condition that asks whether its own node exists
            return node.whens[0]
        self._deciding.add(mark)
        try:
            for when in node.whens:
                if not self._allows(when, parent, node):
                    return when
            return None
        finally:
            self._deciding.discard(mark)

    def _allows(self, when: When, parent: Cursor, node: Node) -> bool:
        if not when.on_parent:
            # RFC 7950 §7.21.5: the node itself is stood in for by one with no value and no children.
            return self.holds(when.xpath, Cursor(node, None, parent))
        leaf = _identity_tested(when.xpath, parent.node)
        if leaf is None or leaf.member not in parent.value:
            return self.holds(when.xpath, parent)
        key = when.xpath, leaf, parent.value[leaf.member]
        if key not in self._by_identity:
            self._by_identity[key] = self.holds(when.xpath, parent)
        return self._by_identity[key]

    def implied(self, parent: Cursor, node: Node) -> bool:
        """Whether `node`, which is not set, exists all the same (RFC 7950 §7.6.1, §7.9.3)."""
        if not (self.implicit and node.implicit and (node.config or self.state)):
            return False
        for choice, case in node.cases:
            if case not in (choice.chosen(parent.value) or (choice.default,)):
                return False
        return not node.whens or self.false_when(parent, node) is None

    def instances(self, parent: Cursor, node: Node, ordered: bool = False) -> list[Cursor]:
        value = parent.value.get(node.member)
        if value is None:
            if not self.implied(parent, node):
                return []
            value = {} if node.default is None else node.default
        if node.kind is LIST:
            if ordered:
                return [Cursor(node, value[key], parent, key) for key in node.ordered_keys(value)]
            return [Cursor(node, entry, parent, key) for key, entry in value.items()]
        if node.kind is LEAF_LIST:
            return [Cursor(node, item, parent, (item,)) for item in value]
        return [Cursor(node, value, parent)]

    def at(self, path: Path) -> Cursor | None:
        """The one instance at `path`."""
        cursor = self.root
        for name, key in path:
            node = cursor.node.children[name]
            if node.kind is LIST:
                entry = cursor.value.get(name, {}).get(key)
                found = [] if entry is None else [Cursor(node, entry, cursor, key)]
            else:
                found = [c for c in self.instances(cursor, node) if key is None or c.key == key]
            if not found:
                return None
            cursor = found[0]
        return cursor

    def below(self, start: Cursor, node: Node) -> list[Cursor]:
        """Every instance of `node` under `start`."""
        found = [start]
        for step in node.lineage[start.node.depth :]:
            found = [child for parent in found for child in self.instances(parent, step)]
        return found

    def targets(self, cursor: Cursor, kind: Type) -> list[Cursor]:
        """What a leafref or instance-identifier points at."""
        if kind.leafref is not None:
            found = self.evaluate(kind.leafref.xpath, cursor)
            return [target for target in _nodes(found) if target.value == cursor.value]
        if kind.base == "instance-identifier":
            target = self.at(parse_path(cursor.node.schema, cursor.value))
            return [] if target is None else [target]
        return []


def _boolean(value: Result) -> bool:
    return bool(value) and value == value  # NaN is false


def _nodes(value: Result) -> list[Cursor]:
    if not isinstance(value, list):
        raise DataError("invalid-value", f"the XPath needs nodes where it has {quoted(value)}")
    return value


def _too_costly(reason: str) -> DataError:
    message = f"the XPath {reason}; name the nodes and list keys that you want instead of searching"
    return DataError("resource-denied", message, app_tag="xpath-cost")


class _Evaluation:
    def __init__(self, document: XPathDocument, xpath: XPath, current: Cursor, max_steps: int) -> None:
        self.document = document
        self.xpath = xpath
        self.current = current
        self.max_steps = self.steps_left = max_steps

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise _too_costly(f"takes more than {self.max_steps:,} steps")

    def value(self, expression: Expression, context: Cursor, position: int, size: int) -> Result:
        self.spend(1)
        if isinstance(expression, Location):
            if expression.start is not None:
                found = _nodes(self.value(expression.start, context, position, size))
                found = self.filtered(found, expression.predicates)
            else:
                found = [self.document.root if expression.absolute else context]
            for move in expression.moves:
                found = self.moved(found, move)
            return found
        if isinstance(expression, OpChain):
            return self.chain(expression, context, position, size)
        if isinstance(expression, FuncCall):
            if expression.name in ("position", "last"):
                return float(position if expression.name == "position" else size)
            arguments = [self.value(argument, context, position, size) for argument in expression.arguments]
            return self.call(expression.name, arguments or [[context]])
        return expression

    def chain(self, chain: OpChain, context: Cursor, position: int, size: int) -> Result:
        left = self.value(chain.first, context, position, size)
        for sign, operand in chain.rest:
            if sign in ("or", "and") and _boolean(left) == (sign == "or"):
                return sign == "or"
            right = self.value(operand, context, position, size)
            if sign in ("or", "and"):
                left = _boolean(right)
            elif sign == "|":
                left = self.in_order(_nodes(left) + _nodes(right))
            elif sign in _COMPARISONS:
                left = self.compare(sign, left, right)
            else:
                left = strings.arithmetic(sign, self.number(left), self.number(right))
        return left

    # Location steps

    def moved(self, origins: list[Cursor], move: AxisStep) -> list[Cursor]:
        found: list[Cursor] = []
        for origin in origins:
            self.spend(1)
            if move.axis == "child" and origin.has_members:
                reached = self.children(origin, move)
            else:
                reached = [cursor for cursor in self.axis(origin, move.axis) if self.passes(cursor, move)]
            reached = self.filtered(reached, move.predicates)
            found += reversed(reached) if move.axis in _REVERSE_AXES else reached
        if len(origins) < 2 or move.axis == "self":
            return found
        level = origins[0].node.depth
        if move.axis == "child" and all(origin.node.depth == level for origin in origins):
            return found
        return self.in_order(found)

    def passes(self, cursor: Cursor, move: AxisStep) -> bool:
        return move.test in ("text()", "node()") if cursor.is_text else passes(cursor.node, move)

    def in_order(self, cursors: list[Cursor]) -> list[Cursor]:
        self.spend(3 * len(cursors))
        unique = {cursor.order(self.document.ranks): cursor for cursor in cursors}
        return [unique[order] for order in sorted(unique)]

    def filtered(self, cursors: list[Cursor], predicates: tuple[Expression, ...]) -> list[Cursor]:
        for predicate in predicates:
            kept = []
            for position, cursor in enumerate(cursors, 1):
                verdict = self.value(predicate, cursor, position, len(cursors))
                if verdict == position if isinstance(verdict, float) else verdict:
                    kept.append(cursor)
            cursors = kept
        return cursors

    def children(self, parent: Cursor, move: AxisStep) -> list[Cursor]:
        found: list[Cursor] = []
        for node in named_children(parent.node, move, self.xpath.namespace):
            key = self.only_key(node, move, parent) if node.keys and move.predicates else None
            if key is None:
                found += self.document.instances(parent, node, ordered=True)
            elif (entry := parent.value.get(node.member, {}).get(key)) is not None:
                found.append(Cursor(node, entry, parent, key))
        self.spend(len(found))
        return found

    def only_key(self, node: Node, move: AxisStep, parent: Cursor) -> Key | None:
        """The one entry that can pass the leading predicates, so that a long list need not be searched."""
        values: dict[Node, Any] = {}
        for predicate in move.predicates[: len(node.keys)]:
            sides = key_comparison(predicate)
            leaves = named_children(node, sides[0], self.xpath.namespace) if sides else []
            if sides is None or len(leaves) != 1 or not leaves[0].is_key:
                return None
            wanted = self.value(sides[1], parent, 1, 1)
            if isinstance(wanted, list) and len(wanted) > 1:
                return None
            if leaves[0].type.base == "union" and not leaves[0].type.json_as_is:
                return None  # one text may stand for two values
            try:
                prefixes = self.xpath.prefixes if isinstance(wanted, str) else None
                values[leaves[0]] = leaves[0].type.parse(self.string(wanted), prefixes)
            except ValueError:
                return None
        return tuple(values[leaf] for leaf in node.keys) if len(values) == len(node.keys) else None

    def all_children(self, cursor: Cursor) -> list[Cursor]:
        if cursor.has_members:
            present, implicit = cursor.value, self.document.implicit
            nodes = [n for n in cursor.node.children.values() if implicit or n.member in present]
            found = [c for node in nodes for c in self.document.instances(cursor, node, ordered=True)]
            self.spend(1 + len(found))
            return found
        if cursor.has_value and not cursor.is_text and self.text(cursor):
            return [Cursor(cursor.node, cursor.value, cursor, None, is_text=True)]
        return []

    def subtree(self, cursor: Cursor) -> Iterator[Cursor]:
        waiting = [cursor]
        while waiting:
            yield (cursor := waiting.pop())
            waiting += reversed(self.all_children(cursor))

    def axis(self, cursor: Cursor, axis: str) -> Iterator[Cursor]:
        """The nodes on an axis, nearest first."""
        parent = cursor.parent
        if axis == "self" or axis.endswith("-or-self"):
            yield cursor
        if axis == "child":
            yield from self.all_children(cursor)
        elif axis.startswith("descendant"):
            for child in self.all_children(cursor):
                yield from self.subtree(child)
        elif parent is None:
            return
        elif axis == "parent":
            yield parent
        elif axis.startswith("ancestor"):
            yield from self.axis(parent, "ancestor-or-self")
        elif axis.endswith("-sibling"):
            ranks, siblings = self.document.ranks, self.all_children(parent)
            self.spend(3 * len(siblings))
            own = cursor.order(ranks)
            if axis == "following-sibling":
                yield from (sibling for sibling in siblings if sibling.order(ranks) > own)
            else:
                yield from (sibling for sibling in reversed(siblings) if sibling.order(ranks) < own)
        elif axis in ("following", "preceding"):
            for sibling in self.axis(cursor, axis + "-sibling"):
                nodes = list(self.subtree(sibling))
                yield from nodes if axis == "following" else reversed(nodes)
            yield from self.axis(parent, axis)

    # Values

    def text(self, cursor: Cursor) -> str:
        if cursor.has_members:
            return "".join(self.text(c) for c in self.subtree(cursor) if c.is_text)
        text = cursor.node.type.text(cursor.value) if cursor.has_value else ""
        self.spend(1 + len(text) // 64)
        return text

    def string(self, value: Result) -> str:
        if isinstance(value, list):
            return self.text(value[0]) if value else ""
        if isinstance(value, bool):
            return "true" if value else "false"
        return value if isinstance(value, str) else strings.number_to_text(value)

    def number(self, value: Result) -> float:
        return float(value) if isinstance(value, bool | float) else strings.text_to_number(self.string(value))

    def as_value_of(self, cursor: Cursor, literal: str) -> str:
        """A literal in the leaf's canonical form, so that identities compare whatever their prefix."""
        if not cursor.has_value or not cursor.node.type.needs_prefixes:
            return literal
        try:
            return cursor.node.type.text(cursor.node.type.parse(literal, self.xpath.prefixes))
        except ValueError:
            return literal

    def compare(self, sign: str, left: Result, right: Result) -> bool:
        test, equality = _COMPARISONS[sign], sign in ("=", "!=")
        if isinstance(left, bool) or isinstance(right, bool):
            if equality or isinstance(left, list) or isinstance(right, list):
                return test(_boolean(left), _boolean(right))
        elif equality and isinstance(left, str) and isinstance(right, list):
            return self.compare(sign, right, left)
        elif equality and isinstance(left, list) and isinstance(right, str):
            return any(test(self.text(cursor), self.as_value_of(cursor, right)) for cursor in left)
        as_text = equality and not isinstance(left, float) and not isinstance(right, float)
        convert: Callable[[Result], Any] = self.string if as_text else self.number
        lefts, rights = (
            {convert([cursor]) for cursor in side} if isinstance(side, list) else {convert(side)}
            for side in (left, right)
        )
        if as_text and sign == "=":
            return not lefts.isdisjoint(rights)
        self.spend(len(lefts) * len(rights) // 8)
        return any(test(a, b) for a in lefts for b in rights)

    # Functions

    def call(self, name: str, arguments: list[Result]) -> Result:
        first = arguments[0]
        if name == "current":
            return [self.current]
        if name in ("true", "false"):
            return name == "true"
        if name in ("boolean", "not"):
            return _boolean(first) == (name == "boolean")
        if name == "number":
            return self.number(first)
        if name in strings.ROUNDINGS:
            return strings.ROUNDINGS[name](self.number(first))
        if name == "substring":
            return strings.substring(self.string(first), *map(self.number, arguments[1:]))
        if name in strings.STRING_FUNCTIONS or name == "re-match":
            texts = [self.string(argument) for argument in arguments]
            self.spend(sum(map(len, texts)) // 16)
            return self.re_match(*texts) if name == "re-match" else strings.STRING_FUNCTIONS[name](*texts)
        if name == "id":
            return []  # there is no DTD to declare ids
        return self.call_on_nodes(name, _nodes(first), self.string(arguments[1]) if arguments[1:] else "")

    def call_on_nodes(self, name: str, nodes: list[Cursor], text: str) -> Result:
        if name == "count":
            return float(len(nodes))
        if name == "sum":
            return sum((self.number([cursor]) for cursor in nodes), 0.0)
        if name.startswith("derived-from"):
            return any(self.derives(cursor, text, name.endswith("self")) for cursor in nodes)
        if name in ("name", "local-name", "namespace-uri"):
            if not nodes or nodes[0].is_text or nodes[0].parent is None:
                return ""
            node = nodes[0].node
            return {"name": node.qualified, "local-name": node.name, "namespace-uri": node.namespace}[name]
        kind = nodes[0].node.type.member_for(nodes[0].value) if nodes and nodes[0].has_value else Type()
        if name == "enum-value":
            numbers = kind.numbers if isinstance(kind, EnumerationType) else {}
            return float(numbers.get(nodes[0].value, math.nan)) if numbers else math.nan
        if name == "bit-is-set":
            return kind.base == "bits" and text in nodes[0].value.split()
        kind = nodes[0].node.type.branch_for(nodes[0].value) if nodes and nodes[0].has_value else kind
        if kind.leafref is None:
            return self.document.targets(nodes[0], kind) if nodes else []
        origin = nodes[0].parent if nodes[0].is_text and nodes[0].parent else nodes[0]
        inner = _Evaluation(self.document, kind.leafref.xpath, origin, self.max_steps)
        inner.steps_left = self.steps_left
        found = _nodes(inner.value(kind.leafref.xpath.root, origin, 1, 1))
        self.steps_left = inner.steps_left
        return [target for target in found if target.value == origin.value]

    def derives(self, cursor: Cursor, identity: str, or_self: bool) -> bool:
        schema = cursor.node.schema
        if not cursor.has_value or cursor.value not in schema.identities:
            return False
        prefix, _, name = identity.rpartition(":")
        module = schema.by_namespace.get(self.xpath.prefixes.get(prefix or None, ""))
        base = f"{module.name}:{name}" if module else identity
        return base in schema.identities[cursor.value] or (or_self and base == cursor.value)

    def re_match(self, text: str, pattern: str) -> bool:
        if len(pattern) > _MAX_PATTERN_CHARACTERS:
            raise _too_costly(f"has a pattern of more than {_MAX_PATTERN_CHARACTERS} characters")
        started_s = time.thread_time()
        try:
            verdict = matches(pattern, text)
        except PatternTooCostly:
            raise _too_costly("has a pattern that takes too long to match") from None
        except ValueError as error:
            raise DataError("invalid-value", f"re-match() with {quoted(pattern)}: {error}") from None
        # Backtracking cannot be counted from outside, so a microsecond is charged as a step.
        self.spend(int((time.thread_time() - started_s) * 1e6))
        return verdict
