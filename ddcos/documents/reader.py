"""Reads YAML or JSON as people save it, and remembers the line of every key.

Scalars stay text: the schema decides what is a number, so `no` can be a name and `010` is ten.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from ddcos.base.errors import BadInput
from ddcos.base.text import UNICODE, to_text
from ddcos.base.wording import quoted
from ddcos.documents.problems import DocumentError, KeyPath, Malformed

MAX_BYTES = 16 * 2**20
MAX_VALUES = 1_000_000
MAX_ALIASED_VALUES = 100_000
MAX_DEPTH = 16

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_PASTED_SPACES = re.compile("(?:^|(?<=[:-]))[ \xa0]+", re.MULTILINE)
"""Web pages hand out no-break spaces where YAML's syntax needs plain ones."""
_OPEN_QUOTE = re.compile(r"""[^"'#]*[:-] +(?:"[^"]*|'[^']*)""")
_JSON_ESCAPE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_JSON = msgspec.json.Decoder(float_hook=str)
_ENTRIES_OF_TEXT = list[dict[str, str | list[str]]]
"""What most long lists are. That is checked in C."""


class _Node(NamedTuple):
    value: Any
    line: int
    children: "dict[str | int, _Node] | None" = None
    size: int = 1


class ParsedDocument:
    """Dicts, lists and text. A key with no value counts as absent."""

    def __init__(self, data: bytes | str, name: str) -> None:
        self.name = name
        try:
            self._text = _decode(data)
            self.value: Any = _plain_json(self._text) or self._root.value
        except DocumentError as problem:
            problem.file, problem.line = name, problem.line or 1
            raise

    @cached_property
    def _root(self) -> _Node:
        return _parse(_json_as_yaml(self._text))

    @classmethod
    def read(cls, path: Path | str) -> "ParsedDocument":
        try:
            with open(path, "rb") as file:
                return cls(file.read(MAX_BYTES + 1), str(path))
        except OSError as error:
            raise Malformed(f"cannot read {path}: {error.strerror}; give the path of a YAML file") from None

    def line(self, path: KeyPath) -> int:
        """The line of a key, or of its nearest parent that the document has."""
        try:
            node = self._root
        except Malformed:  # JSON that YAML does not allow, such as a key with its colon on the next line
            return 1
        for key in path:
            if not node.children or key not in node.children:
                break
            node = node.children[key]
        return node.line

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds this document's name and a line to any `DocumentError` raised inside."""
        try:
            yield
        except DocumentError as problem:
            if problem.file is None:
                problem.file, problem.line = self.name, problem.line or self.line(problem.path)
            raise


def _decode(data: bytes | str) -> str:
    if len(data) > MAX_BYTES:
        raise Malformed(
            f"larger than the limit of {MAX_BYTES >> 20} MiB; shorten lists with ranges like [1-8]"
        )
    if isinstance(data, str):
        data = data.encode(errors="surrogatepass")
    try:
        text = to_text(data, "", UNICODE)  # YAML 1.2 §5.2 allows no other
    except BadInput:
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise Malformed("this is not UTF-8 text; save the file as UTF-8", line=line) from None
    text = text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if not (text.isascii() and text.replace("\n", "").isprintable()) and (control := _CONTROL.search(text)):
        line = text.count("\n", 0, control.start()) + 1
        raise Malformed(f"control character {control[0]!a}; remove it, or save as plain text", line=line)
    if "\xa0" in text:
        text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    return text


def _plain_json(text: str) -> Any:
    """What `_parse` would give, many times as fast, of JSON that it would not refuse. Otherwise None."""
    if not text.lstrip().startswith("{") or "\\u003" in text:  # which could hide a colon or a `<`
        return None
    if len(text) > MAX_VALUES and sum(map(text.count, ",:[{")) >= MAX_VALUES:
        return None
    try:
        value = _JSON.decode(text)
        again = msgspec.json.encode(value)
        # A key that was there twice has taken its colon with it.
        return _as_text(value, 1) if again.count(b":") == text.count(":") and b'"<<"' not in again else None
    except (ValueError, RecursionError):
        return None


def _as_text(value: Any, depth: int) -> Any:
    """`depth` is that of its members."""
    if not isinstance(value, dict | list):
        return value if isinstance(value, str) else json.dumps(value)
    if depth > MAX_DEPTH:
        raise ValueError
    if isinstance(value, dict):
        return {key: _as_text(each, depth + 1) for key, each in value.items() if each is not None}
    if depth + 2 <= MAX_DEPTH:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(value, _ENTRIES_OF_TEXT)
    return [_as_text(each, depth + 1) for each in value if each is not None]


def _json_as_yaml(text: str) -> str:
    if text.lstrip().startswith("{"):
        # JSON is YAML, but for tabs around the document and characters escaped as surrogate pairs.
        with suppress(ValueError, RecursionError):
            json.loads(text)
            text = _JSON_ESCAPE.sub(_unescape_pair, text.replace("\t", " "))
    return text


def _unescape_pair(match: re.Match[str]) -> str:
    return match[0] if match[0] == "\\\\" else str(json.loads(f'"{match[0]}"'))


def _parse(text: str) -> _Node:
    try:
        roots = [root for root in _Builder(text).documents() if root.value is not None]
    except yaml.MarkedYAMLError as error:
        raise _syntax_problem(error, text.split("\n")) from None
    if len(roots) > 1:
        raise Malformed("a second document starts here; keep one per file", line=roots[1].line)
    if not roots:
        raise Malformed("the file is empty; start from one of the examples")
    return roots[0]


def _syntax_problem(error: yaml.MarkedYAMLError, lines: list[str]) -> Malformed:
    # A missing colon, quote or bracket is noticed later than where it belongs.
    noticed_late = any(word in (error.context or "") for word in ("simple key", "quoted", "flow"))
    mark = error.context_mark if noticed_late else error.problem_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    unclosed = next((n for n in range(index + 1) if _OPEN_QUOTE.fullmatch(lines[n][:1000])), None)
    stray = next((n for n in range(index + 1) if lines[n].lstrip().startswith(("```", "//"))), None)
    if stray is not None:
        index, fix = stray, "remove this line, or start it with '#' to make it a comment"
    elif unclosed is not None:
        index, fix = unclosed, "close the quote that opens on this line"
    elif "\t" in lines[index]:
        fix = "use spaces, not tabs"
    elif "simple key" in (error.context or ""):
        fix = "write 'key: value', with a colon and a space"
    elif noticed_late:
        seen = error.problem_mark.line + 1 if error.problem_mark else index + 1
        fix = (
            f"look for a missing quote, comma or bracket up to line {seen}, and quote any selector in"
            " brackets"
        )
    else:
        fix = "check the indentation and colons here and on the line above; quote text that holds ': '"
    return Malformed(f"broken YAML ({error.problem}); {fix}", line=index + 1)


class _Builder:
    """Builds values from parser events, counting them, so that no input can cost more than the limits."""

    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, Loader=_Loader)
        self._anchors: dict[str, _Node] = {}
        self._values = 0
        self._aliased = 0

    def documents(self) -> Iterator[_Node]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, 0)

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        self._values += 1
        if self._values > MAX_VALUES:
            raise Malformed(f"more than {MAX_VALUES:,} values; shorten lists with ranges", line=line)
        if depth > MAX_DEPTH:
            raise Malformed(f"nested more than {MAX_DEPTH} deep; check the brackets", line=line)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line)
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(None if not event.style and event.value in _NULLS else event.value, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [item for item in self._members(depth) if item.value is not None]
            size = 1 + sum(item.size for item in items)
            node = _Node([item.value for item in items], line, dict(enumerate(items)), size)
        else:
            node = self._mapping(line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _members(self, depth: int) -> Iterator[_Node]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self._node(event, depth + 1)

    def _alias(self, anchor: str, line: int) -> _Node:
        if anchor not in self._anchors:
            raise Malformed(f"alias {quoted(anchor)} has no anchor; define it first with '&'", line=line)
        node = self._anchors[anchor]
        self._aliased += node.size
        if self._aliased > MAX_ALIASED_VALUES:
            reason = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values; use ranges like [1-8]"
            raise Malformed(reason, line=line)
        return node._replace(line=line)

    def _mapping(self, line: int, depth: int) -> _Node:
        children: dict[str | int, _Node] = {}
        members = self._members(depth)
        for key in members:
            node = next(members)
            if not isinstance(key.value, str):
                raise Malformed("a key must be a word; write 'key: value'", line=key.line)
            if key.value in children:
                reason = f"duplicate key {quoted(key.value)}, first on line {children[key.value].line}"
                raise Malformed(f"{reason}; merge the two or remove one", line=key.line)
            children[key.value] = _Node(node.value, key.line, node.children, node.size)
        if merge := children.pop("<<", None):
            listed = isinstance(merge.value, list) and merge.children
            for source in listed.values() if listed else [merge]:
                if not isinstance(source.value, dict):
                    raise Malformed("'<<' merges mappings; give it an alias of one", line=merge.line)
                children = (source.children or {}) | children
        value = {key: node.value for key, node in children.items() if node.value is not None}
        return _Node(value, line, children, 1 + sum(node.size for node in children.values()))
