"""XPath 1.0 text to a syntax tree. Knows nothing of schemas or data."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError

MAX_XPATH_CHARACTERS = 8192
MAX_XPATH_DEPTH = 32


@dataclass(frozen=True, slots=True)
class FuncCall:
    name: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class OpChain:
    """Operators of one precedence, applied from the left; flat, so that length costs no depth."""

    first: Expression
    rest: tuple[tuple[str, Expression], ...]


@dataclass(frozen=True, slots=True)
class AxisStep:
    """A location step. `test` is a name, `*`, or a node type such as `node()`."""

    axis: str
    test: str
    namespace: str | None = None
    predicates: tuple[Expression, ...] = ()


@dataclass(frozen=True, slots=True)
class Location:
    """Moves from the root, from the context node, or from `start` filtered by `predicates`."""

    absolute: bool
    moves: tuple[AxisStep, ...]
    start: Expression | None = None
    predicates: tuple[Expression, ...] = ()


Expression = str | float | FuncCall | OpChain | Location


@dataclass(frozen=True, slots=True, eq=False)
class XPath:
    """`namespace` is preferred for names with no prefix; `prefixes` also serves identities in literals."""

    text: str
    root: Expression
    prefixes: Mapping[Any, str]
    namespace: str | None


AXES = {
    *("ancestor", "ancestor-or-self", "attribute", "child", "descendant", "descendant-or-self", "following"),
    *("following-sibling", "namespace", "parent", "preceding", "preceding-sibling", "self"),
}
_NODE_TYPES = {"node", "text", "comment", "processing-instruction"}
_ARGUMENT_COUNTS = {
    name: counts
    for counts, names in {
        (0, 0): "last position true false current",
        (0, 1): "local-name namespace-uri name string string-length normalize-space number",
        (1, 1): "count id boolean not lang sum floor ceiling round deref enum-value",
        (2, 2): "starts-with contains substring-before substring-after re-match derived-from "
        "derived-from-or-self bit-is-set",
        (2, 3): "substring",
        (3, 3): "translate",
        (2, MAX_XPATH_CHARACTERS): "concat",
    }.items()
    for name in names.split()
}
_PRECEDENCE = (("or",), ("and",), ("=", "!="), ("<", "<=", ">", ">="), ("+", "-"), ("*", "div", "mod"))
_NCNAME = r"[^\W\d][\w.-]*"
_TOKEN = re.compile(
    rf"""\s*(?:(?P<literal>'[^']*'|"[^"]*")|(?P<number>[0-9]+(?:\.[0-9]*)?|\.[0-9]+)
    |(?P<name>{_NCNAME}(?::(?:{_NCNAME}|\*))?|\*)|(?P<sign>\.\.|::|//|!=|<=|>=|[()\[\].@,/|+=<>-]))""",
    re.VERBOSE,
)
_ANY_DEPTH = AxisStep("descendant-or-self", "node()")


class _Parser:
    def __init__(self, text: str, prefixes: Mapping[Any, str]) -> None:
        self.text = text
        self.prefixes = prefixes
        self.tokens: list[tuple[str, str]] = []
        self.at = self.depth = 0
        offset, end = 0, len(text.rstrip())
        while offset < end:
            match = _TOKEN.match(text, offset)
            if match is None or match.lastgroup is None:
                raise self.error(f"cannot read {quoted(text[offset:].strip())}")
            self.tokens.append((match.lastgroup, match[match.lastgroup]))
            offset = match.end()
        self.tokens += [("end", "")] * 2

    def error(self, reason: str) -> DataError:
        return DataError("invalid-value", f"the XPath {quoted(self.text)} is not valid: {reason}")

    def take(self, *texts: str) -> str | None:
        text = self.tokens[self.at][1]
        if text not in texts:
            return None
        self.at += 1
        return text

    def expect(self, text: str) -> None:
        if self.take(text) is None:
            raise self.unexpected(text or "the end")

    def unexpected(self, wanted: str) -> DataError:
        found = self.tokens[self.at][1]
        return self.error(f"expected {wanted}, found {quoted(found) if found else 'the end'}")

    def expression(self) -> Expression:
        self.depth += 1
        if self.depth > MAX_XPATH_DEPTH:
            raise DataError("too-big", f"an XPath may nest at most {MAX_XPATH_DEPTH} deep")
        result = self.chain(0)
        self.depth -= 1
        return result

    def chain(self, level: int) -> Expression:
        if level == len(_PRECEDENCE):
            return self.unary()
        first, rest = self.chain(level + 1), []
        while operator := self.take(*_PRECEDENCE[level]):
            rest.append((operator, self.chain(level + 1)))
        return OpChain(first, tuple(rest)) if rest else first

    def unary(self) -> Expression:
        signs = 0
        while self.take("-"):
            signs += 1
        first, rest = self.path(), []
        while self.take("|"):
            rest.append(("|", self.path()))
        union = OpChain(first, tuple(rest)) if rest else first
        return OpChain(union, (("*", (-1.0) ** signs),)) if signs else union

    def path(self) -> Expression:
        start = self.primary()
        if start is not None:
            predicates, moves = self.predicates(), self.moves([])
            return Location(False, moves, start, predicates) if predicates or moves else start
        kind, text = self.tokens[self.at]
        if text not in ("/", "//"):
            return Location(False, self.moves([self.move()]))
        kind, following = self.tokens[self.at + 1]
        if text == "/" and kind != "name" and following not in (".", "..", "@"):
            self.at += 1
            return Location(True, ())
        return Location(True, self.moves([]))

    def primary(self) -> Expression | None:
        kind, text = self.tokens[self.at]
        if kind in ("literal", "number"):
            self.at += 1
            return text[1:-1] if kind == "literal" else float(text)
        if self.take("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if kind != "name" or self.tokens[self.at + 1][1] != "(" or text in _NODE_TYPES:
            return None
        if text not in _ARGUMENT_COUNTS:
            raise self.error(f"there is no function {quoted(text)}")
        self.at += 2
        arguments = []
        if not self.take(")"):
            arguments.append(self.expression())
            while self.take(","):
                arguments.append(self.expression())
            self.expect(")")
        least, most = _ARGUMENT_COUNTS[text]
        if not least <= len(arguments) <= most:
            raise self.error(f"{text}() does not take {len(arguments)} arguments")
        return FuncCall(text, tuple(arguments))

    def moves(self, moves: list[AxisStep]) -> tuple[AxisStep, ...]:
        while slash := self.take("/", "//"):
            moves += [_ANY_DEPTH, self.move()] if slash == "//" else [self.move()]
        return tuple(moves)

    def move(self) -> AxisStep:
        if dots := self.take(".", ".."):
            return AxisStep("self" if dots == "." else "parent", "node()")
        axis = "attribute" if self.take("@") else "child"
        if axis == "child" and self.tokens[self.at + 1][1] == "::":
            axis = self.take(*AXES) or ""
            if not axis:
                raise self.unexpected("an axis")
            self.at += 1
        kind, text = self.tokens[self.at]
        if kind != "name":
            raise self.unexpected("a name")
        self.at += 1
        if text in _NODE_TYPES and self.take("("):
            if text == "processing-instruction" and self.tokens[self.at][0] == "literal":
                self.at += 1
            self.expect(")")
            return AxisStep(axis, text + "()", None, self.predicates())
        prefix, _, name = text.rpartition(":")
        if prefix and prefix not in self.prefixes:
            raise self.error(f"the prefix {quoted(prefix)} is not declared")
        return AxisStep(axis, name, self.prefixes[prefix] if prefix else None, self.predicates())

    def predicates(self) -> tuple[Expression, ...]:
        found = []
        while self.take("["):
            found.append(self.expression())
            self.expect("]")
        return tuple(found)


def parse_xpath(text: str, prefixes: Mapping[Any, str], namespace: str | None = None) -> XPath:
    if len(text) > MAX_XPATH_CHARACTERS:
        raise DataError("too-big", f"an XPath may have at most {MAX_XPATH_CHARACTERS} characters")
    parser = _Parser(text, prefixes)
    root = parser.expression()
    parser.expect("")
    return XPath(text, root, prefixes, namespace)


def parts(expression: Expression) -> Iterator[Expression]:
    """The expression and all inside it."""
    yield expression
    inner: list[Expression] = []
    if isinstance(expression, FuncCall):
        inner += expression.arguments
    elif isinstance(expression, OpChain):
        inner += [expression.first, *(operand for _, operand in expression.rest)]
    elif isinstance(expression, Location):
        inner += [] if expression.start is None else [expression.start]
        inner += [*expression.predicates, *(p for move in expression.moves for p in move.predicates)]
    for part in inner:
        yield from parts(part)


def key_comparison(predicate: Expression) -> tuple[AxisStep, Expression] | None:
    """The two sides of `[name = value]`, if the value is the same for every entry."""
    if not isinstance(predicate, OpChain) or len(predicate.rest) != 1 or predicate.rest[0][0] != "=":
        return None
    left, right = predicate.first, predicate.rest[0][1]
    if not isinstance(left, Location) or left.absolute or left.start is not None or len(left.moves) != 1:
        return None
    origin = right.start if isinstance(right, Location) else right
    fixed = isinstance(right, str) or (isinstance(origin, FuncCall) and origin.name == "current")
    move = left.moves[0]
    return (move, right) if fixed and move.axis == "child" and not move.predicates else None
