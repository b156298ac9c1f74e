"""YANG's built-in types (RFC 7950 §9): text and JSON in, one canonical value, text and JSON out."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ddcos.base.text import NOT_IN_XML
from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError
from ddcos.config.data.path_reader import parse_path
from ddcos.config.data.paths import format_path, xml_path
from ddcos.config.data.tree import EMPTY, Value
from ddcos.config.schema.lexical import matcher
from ddcos.config.schema.nodes import Node, Schema
from ddcos.config.xpath.syntax import XPath

Prefixes = Mapping[Any, str]
"""XML prefixes and their namespaces; the key None is the default namespace."""

_INTEGER = re.compile(r"\s*([+-]?)0*([0-9]{1,20})\s*", re.ASCII)
_DECIMAL = re.compile(r"\s*([+-]?[0-9]{1,40})(?:\.([0-9]{1,40}))?\s*", re.ASCII)
_REMEMBERED_STRINGS = 32768


class BadValue(ValueError):
    """A value outside its type. `reason` does not repeat the value, which may be a secret."""

    def __init__(self, value: object, reason: str, app_tag: str | None = None) -> None:
        super().__init__(f"{quoted(value)} is not valid: {reason}")
        self.reason = reason
        self.app_tag = app_tag


@dataclass(frozen=True, slots=True)
class Bounds:
    """One `range` or `length` statement."""

    intervals: tuple[tuple[Any, Any], ...]
    message: str | None = None
    app_tag: str | None = None

    def check(self, measure: int | Decimal, value: object, what: str) -> None:
        for low, high in self.intervals:
            if low <= measure <= high:
                return
        allowed = " | ".join(f"{low}" if low == high else f"{low}..{high}" for low, high in self.intervals)
        raise BadValue(value, self.message or f"{what} must be in {allowed}", self.app_tag)


@dataclass(frozen=True, slots=True)
class StringPattern:
    expression: str
    inverted: bool
    message: str | None
    app_tag: str | None


@dataclass(frozen=True, slots=True)
class Leafref:
    xpath: XPath
    target: Node


def _one_of(names: Iterable[str]) -> str:
    listed = list(names)
    return "use one of " + ", ".join(listed[:12]) + (", ..." if len(listed) > 12 else "")


class Type:
    """A leafref has the class of its target's type, and `leafref` set."""

    base = "string"
    leafref: Leafref | None = None
    needs_prefixes = False
    requires_instance = False
    json_as_is = True

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        """The value of XML text or, with no `prefixes`, of text that names modules as JSON does."""
        return text

    def from_json(self, value: Any, lenient: bool = False) -> Value:
        if isinstance(value, str):
            return self.parse(value)
        if lenient and isinstance(value, int | float | Decimal):
            return self.parse(str(value).lower())
        raise BadValue(value, f"a value of type {self.base} is a JSON string")

    def to_json(self, value: Any, ietf: bool = True) -> Any:
        return value

    def text(self, value: Any) -> str:
        return str(value)

    def xml(self, value: Any) -> tuple[str, dict[str, str]]:
        """The text for XML, with the prefixes that it uses."""
        return self.text(value), {}

    def holds(self, value: Any) -> bool:
        try:
            parsed = self.parse(self.text(value))
        except (ValueError, TypeError):
            return False
        return type(parsed) is type(value)

    def member_for(self, value: Any) -> Type:
        return self

    def branches(self) -> tuple[Type, ...]:
        """The alternatives that a value may belong to; a leafref is one, whatever its target."""
        return (self,)

    def branch_for(self, value: Any) -> Type:
        branches = self.branches()
        return next((branch for branch in branches[:-1] if branch.holds(value)), branches[-1])


class IntegerType(Type):
    def __init__(self, base: str, bounds: Bounds) -> None:
        self.base = base
        self.bounds = bounds
        self.json_as_is = not base.endswith("64")

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        match = _INTEGER.fullmatch(text) if len(text) < 200 else None
        if match is None:
            raise BadValue(text, f"it must be a whole number ({self.base})")
        return self._checked(int(match[1] + match[2]))

    def _checked(self, number: int) -> int:
        self.bounds.check(number, number, "it")
        return number

    def from_json(self, value: Any, lenient: bool = False) -> Value:
        if type(value) is int and (self.json_as_is or lenient):
            return self._checked(value)
        if isinstance(value, str) and (lenient or not self.json_as_is):
            return self.parse(value)
        raise BadValue(value, f"a {self.base} is a whole JSON {'number' if self.json_as_is else 'string'}")

    def to_json(self, value: Any, ietf: bool = True) -> Any:
        return value if self.json_as_is or not ietf else str(value)


class DecimalType(Type):
    base = "decimal64"
    json_as_is = False

    def __init__(self, fraction_digits: int, bounds: Bounds) -> None:
        self.fraction_digits = fraction_digits
        self.bounds = bounds

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        match = _DECIMAL.fullmatch(text)
        fraction = (match[2] or "").rstrip("0") if match else ""
        if match is None or len(fraction) > self.fraction_digits:
            raise BadValue(text, f"it must be a number with at most {self.fraction_digits} decimals")
        number = Decimal(f"{match[1]}.{fraction or 0}") or Decimal("0.0")
        self.bounds.check(number, text, "it")
        return number

    def from_json(self, value: Any, lenient: bool = False) -> Value:
        if lenient and isinstance(value, float | Decimal) and abs(Decimal(str(value)).adjusted()) < 40:
            value = f"{Decimal(str(value)):f}"
        return super().from_json(value, lenient)

    def text(self, value: Any) -> str:
        whole, _, fraction = f"{value:.{self.fraction_digits}f}".partition(".")
        return f"{whole}.{fraction.rstrip('0') or 0}"

    def holds(self, value: Any) -> bool:
        return isinstance(value, Decimal) and super().holds(value) and Decimal(self.text(value)) == value

    def to_json(self, value: Any, ietf: bool = True) -> Any:
        return self.text(value) if ietf else float(value)


class StringType(Type):
    def __init__(
        self,
        name: str,
        length: Bounds,
        patterns: tuple[StringPattern, ...],
        canonical: Callable[[str], str] | None,
    ) -> None:
        self.name = name
        self.length = length
        self.patterns = patterns
        self.canonical = canonical
        self._known: dict[str, str] = {}

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        known = self._known.get(text)
        if known is not None:
            return known
        if NOT_IN_XML.search(text):
            raise BadValue(text, "it holds a control character")
        self.length.check(len(text), text, "its length")
        try:
            broken = None
            for pattern in self.patterns:
                if bool(matcher(pattern.expression)(text)) == pattern.inverted:
                    broken = pattern
                    break
            value = self.canonical(text) if self.canonical and not broken else text
        except ValueError as error:
            raise BadValue(text, str(error)) from None
        if broken:
            rule = f"it must {'not ' * broken.inverted}match the pattern {quoted(broken.expression)}"
            reason = rule if self.name == "string" else f"it is not of type {self.name}: {rule}"
            raise BadValue(text, broken.message or reason, broken.app_tag)
        # Boxes repeat the same names: remembering them saves matching, and shares the strings.
        if len(text) <= 64:
            if len(self._known) >= _REMEMBERED_STRINGS:
                self._known.clear()
            self._known[text] = value
        return value


class BinaryType(Type):
    base = "binary"

    def __init__(self, length: Bounds) -> None:
        self.length = length

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        try:
            octets = base64.b64decode("".join(text.split()), validate=True)
        except ValueError:
            raise BadValue(text, "it must be base64") from None
        self.length.check(len(octets), text, "its length in bytes")
        return base64.b64encode(octets).decode()


class BooleanType(Type):
    base = "boolean"

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        if text not in ("true", "false"):
            raise BadValue(text, "use true or false")
        return text == "true"

    def from_json(self, value: Any, lenient: bool = False) -> Value:
        if isinstance(value, bool):
            return value
        if lenient and isinstance(value, str):
            return self.parse(value)
        raise BadValue(value, "use JSON's true or false")

    def text(self, value: Any) -> str:
        return "true" if value else "false"


class EmptyType(Type):
    base = "empty"
    json_as_is = False

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        if text:
            raise BadValue(text, "this leaf takes no value")
        return EMPTY

    def from_json(self, value: Any, lenient: bool = False) -> Value:
        if value == [None] or (lenient and value is True):
            return EMPTY
        raise BadValue(value, "an empty leaf is [null] in JSON")

    def to_json(self, value: Any, ietf: bool = True) -> Any:
        return [None]

    def text(self, value: Any) -> str:
        return ""


class EnumerationType(Type):
    base = "enumeration"

    def __init__(self, numbers: dict[str, int]) -> None:
        self.numbers = numbers
        self._names = {name: name for name in numbers}

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        if text not in self._names:
            raise BadValue(text, _one_of(self.numbers))
        return self._names[text]


class BitsType(Type):
    base = "bits"

    def __init__(self, positions: dict[str, int]) -> None:
        self.positions = positions

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        names = text.split()
        if len(set(names)) < len(names) or not self.positions.keys() >= set(names):
            raise BadValue(text, f"for each bit, once, {_one_of(self.positions)}")
        return " ".join(sorted(names, key=self.positions.__getitem__))


class IdentityType(Type):
    base = "identityref"
    needs_prefixes = True

    def __init__(self, schema: Schema, module: str, identities: Iterable[str]) -> None:
        self.schema = schema
        self.module = module
        self.identities = {name: name for name in sorted(identities)}

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        prefix, _, name = text.rpartition(":")
        module = prefix or self.module
        if prefixes is not None:
            found = self.schema.by_namespace.get(prefixes.get(prefix or None, ""))
            if found is None:
                raise BadValue(text, "declare its prefix, with xmlns, as the namespace of a module")
            module = found.name
        if f"{module}:{name}" not in self.identities:
            alike = [known for known in self.identities if known.endswith(f":{name}")]
            raise BadValue(text, _one_of(alike or self.identities))
        return self.identities[f"{module}:{name}"]

    def from_json(self, value: Any, lenient: bool = False) -> Value:
        if lenient and isinstance(value, str) and ":" not in value:
            alike = [known for known in self.identities if known.endswith(f":{value}")]
            value = alike[0] if len(alike) == 1 else value
        return super().from_json(value)

    def xml(self, value: Any) -> tuple[str, dict[str, str]]:
        module, _, name = value.rpartition(":")
        module = module or self.module
        prefix = self.schema.xml_prefixes[module]
        return f"{prefix}:{name}", {prefix: self.schema.modules[module].namespace}


class InstanceIdentifierType(Type):
    base = "instance-identifier"
    needs_prefixes = True

    def __init__(self, schema: Schema, require_instance: bool) -> None:
        self.schema = schema
        self.requires_instance = require_instance

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        try:
            path = parse_path(self.schema, text, prefixes)
        except DataError as error:
            raise BadValue(text, error.message) from None
        for node, (_, key) in zip(self.schema.node(path).lineage, path, strict=True):
            if self.requires_instance and node.keys and (key is None or None in key):
                raise BadValue(text, f"give every key of {node.name}")
        if not text.lstrip().startswith("/"):
            raise BadValue(text, "it must be a path that starts with /")
        return format_path(self.schema, path)

    def xml(self, value: Any) -> tuple[str, dict[str, str]]:
        return xml_path(self.schema, parse_path(self.schema, value))


class UnionType(Type):
    base = "union"
    json_as_is = False

    def __init__(self, members: Iterable[Type]) -> None:
        self.members = tuple(branch for member in members for branch in member.branches())
        self.needs_prefixes = any(member.needs_prefixes for member in self.members)
        self.requires_instance = any(member.requires_instance for member in self.members)
        self.json_as_is = all(isinstance(member, StringType | EnumerationType) for member in self.members)

    def _first(self, given: Any, attempt: Callable[[Type], Value]) -> Value:
        reasons = []
        for member in self.members:
            try:
                return attempt(member)
            except BadValue as error:
                reasons.append(error.reason)
        raise BadValue(given, "it fits no member of the union: " + "; ".join(reasons))

    def parse(self, text: str, prefixes: Prefixes | None = None) -> Value:
        return self._first(text, lambda member: member.parse(text, prefixes))

    def from_json(self, value: Any, lenient: bool = False) -> Value:
        try:
            return self._first(value, lambda member: member.from_json(value))
        except BadValue:
            if not lenient:
                raise
        return self._first(value, lambda member: member.from_json(value, True))

    def member_for(self, value: Any) -> Type:
        member = next((member for member in self.members if member.holds(value)), self.members[-1])
        return member.member_for(value)

    def branches(self) -> tuple[Type, ...]:
        return self.members if self.leafref is None else (self,)

    def to_json(self, value: Any, ietf: bool = True) -> Any:
        return value if isinstance(value, str) else self.member_for(value).to_json(value, ietf)

    def text(self, value: Any) -> str:
        return value if isinstance(value, str) else self.member_for(value).text(value)

    def xml(self, value: Any) -> tuple[str, dict[str, str]]:
        return self.member_for(value).xml(value) if self.needs_prefixes else (self.text(value), {})
