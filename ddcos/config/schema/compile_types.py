"""Turns a leaf's `type` statement, and the typedefs behind it, into a Type and a default."""

import copy
import re
from decimal import Decimal
from typing import Any

from ddcos.config.schema import types
from ddcos.config.schema.lexical import CANONICAL_FORMS
from ddcos.config.schema.nodes import LEAF_LIST, Node
from ddcos.config.schema.sources import Statement, YangSources, argument, unusable
from ddcos.config.xpath.analysis import Analysis


def _chain(statement: Statement) -> list[Statement]:
    """The type statements from the leaf's own down to the built-in one."""
    chain = [statement]
    while getattr(chain[-1], "i_typedef", None) is not None:
        chain.append(chain[-1].i_typedef.search_one("type"))
    return chain


def _bounds(chain: list[Statement], keyword: str, low: Any, high: Any) -> types.Bounds:
    """A restriction may only narrow its base, so the last one says all."""
    bounds = types.Bounds(((low, high),))
    for restriction in (s for link in reversed(chain) for s in link.search(keyword)):
        named = {"min": bounds.intervals[0][0], "max": bounds.intervals[-1][1]}
        intervals = []
        for interval in restriction.arg.split("|"):
            ends = [named[e] if e in named else type(low)(e) for e in map(str.strip, interval.split(".."))]
            intervals.append((ends[0], ends[-1]))
        bounds = types.Bounds(tuple(intervals), *error_texts(restriction))
    return bounds


def error_texts(statement: Statement) -> tuple[str | None, str | None]:
    message = argument(statement, "error-message")
    return message and " ".join(message.split()), argument(statement, "error-app-tag")


class TypeCompiler:
    def __init__(self, sources: YangSources, statements: dict[Node, Statement]) -> None:
        self.sources = sources
        self.statements = statements
        self._started: set[Node] = set()
        self._strings: dict[Any, types.Type] = {}

    def complete(self, leaf: Node) -> types.Type:
        """Gives the leaf its type, default and units."""
        if hasattr(leaf, "type"):
            return leaf.type
        statement = self.statements[leaf]
        if leaf in self._started:
            raise unusable(statement, "its leafrefs form a circle")
        self._started.add(leaf)
        chain = _chain(statement.search_one("type"))
        leaf.type = self._type(leaf, chain)
        holders = [statement, *(link.i_typedef for link in chain[:-1])]
        leaf.units = next(filter(None, (argument(holder, "units") for holder in holders)), None)
        defaults: list[Statement] = next(filter(None, (holder.search("default") for holder in holders)), [])
        if defaults and not (leaf.is_key or leaf.mandatory or leaf.min_elements):
            values = tuple(self._default(leaf, default) for default in defaults)
            leaf.default = values if leaf.kind is LEAF_LIST else values[0]
        return leaf.type

    def _default(self, leaf: Node, statement: Statement) -> Any:
        text = statement.arg
        # RFC 7950 §9.2.1: in a module, and only there, integers may be hexadecimal or octal.
        if isinstance(leaf.type, types.IntegerType) and re.fullmatch(r"[+-]?0(x[0-9a-fA-F]+|[0-7]+)", text):
            text = str(int(text, 16 if "x" in text else 8))
        try:
            return leaf.type.parse(text, self.sources.namespaces(statement))
        except ValueError as error:
            raise unusable(statement, str(error)) from None

    def _type(self, leaf: Node, chain: list[Statement]) -> types.Type:
        built_in, schema = chain[-1], leaf.schema
        base = built_in.arg
        required = (
            next(filter(None, (argument(link, "require-instance") for link in chain)), "true") == "true"
        )
        if base.startswith(("int", "uint")):
            span = 2 ** int(base.partition("int")[2])
            low = 0 if base[0] == "u" else -span // 2
            return types.IntegerType(base, _bounds(chain, "range", low, low + span - 1))
        match base:
            case "decimal64":
                digits = int(built_in.search_one("fraction-digits").arg)
                ends = (Decimal(end).scaleb(-digits) for end in (-(2**63), 2**63 - 1))
                return types.DecimalType(digits, _bounds(chain, "range", *ends))
            case "string":
                return self._string(chain)
            case "binary":
                return types.BinaryType(_bounds(chain, "length", 0, 2**64 - 1))
            case "boolean":
                return types.BooleanType()
            case "empty":
                return types.EmptyType()
            case "enumeration":
                return types.EnumerationType(self._numbered(chain, "enum", "value"))
            case "bits":
                return types.BitsType(self._numbered(chain, "bit", "position"))
            case "identityref":
                bases = {self.sources.qualified(b, b.arg) for b in built_in.search("base")}
                derived = (name for name, ancestors in schema.identities.items() if bases <= ancestors)
                return types.IdentityType(schema, leaf.module, derived)
            case "instance-identifier":
                return types.InstanceIdentifierType(schema, required)
            case "union":
                return types.UnionType(self._type(leaf, _chain(m)) for m in built_in.search("type"))
            case "leafref":
                return self._leafref(leaf, built_in.search_one("path"), required)
        raise unusable(built_in, "this type is not supported")

    def _string(self, chain: list[Statement]) -> types.Type:
        names = [f"{link.i_typedef.i_orig_module.i_modulename}:{link.i_typedef.arg}" for link in chain[:-1]]
        patterns = tuple(
            types.StringPattern(s.arg, argument(s, "modifier") == "invert-match", *error_texts(s))
            for link in reversed(chain)
            for s in link.search("pattern")
        )
        canonical = next((CANONICAL_FORMS[name] for name in names if name in CANONICAL_FORMS), None)
        name = names[0].partition(":")[2] if names else "string"
        recipe = (name, _bounds(chain, "length", 0, 2**64 - 1), patterns, canonical)
        return self._strings.setdefault(recipe, types.StringType(*recipe))

    def _numbered(self, chain: list[Statement], keyword: str, number_keyword: str) -> dict[str, int]:
        numbers: dict[str, int] = {}
        for item in chain[-1].search(keyword):
            numbers[item.arg] = int(argument(item, number_keyword) or max(numbers.values(), default=-1) + 1)
        for link in chain:
            if items := link.search(keyword):
                kept = {item.arg for item in items if self.sources.enabled(item)}
                numbers = {name: number for name, number in numbers.items() if name in kept}
        return numbers

    def _leafref(self, leaf: Node, path: Statement, required: bool) -> types.Type:
        xpath = self.sources.xpath(path, leaf.namespace)
        if "deref" in xpath.text.replace(" ", "").split("(")[:1]:
            raise unusable(path, "deref() in a leafref's path is not supported")
        targets = {node for node, _ in Analysis(xpath, leaf).result if node in self.statements}
        if len(targets) != 1:
            raise unusable(path, f"{leaf!r} refers to no leaf; load its module and enable its features")
        target = targets.pop()
        kind = copy.copy(self.complete(target))
        if isinstance(kind, types.UnionType):  # the target answers for its own references
            kind.members = tuple(map(copy.copy, kind.members))
            for member in kind.members:
                member.leafref, member.requires_instance = None, False
        if isinstance(kind, types.IdentityType):
            kind.module = leaf.module
        kind.leafref, kind.requires_instance = types.Leafref(xpath, target), required
        return kind
